"""Accept X, on the host or on a GPU."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from gpuens_kernels.cuda import runtime
from gpuens_kernels.interface import MAX_COLUMNS, MAX_ROWS

_NUMERIC_KINDS = "biuf"


def is_on_gpu(array: Any) -> bool:
    return not isinstance(array, np.ndarray) and hasattr(array, "__cuda_array_interface__")


def array_library(array: Any) -> Any:
    """Return CuPy or NumPy, whichever `array` belongs to."""
    return runtime.library() if is_on_gpu(array) else np


def device_of(array: Any) -> AbstractContextManager[Any]:
    """Return the context in which CuPy can compute with a checked array."""
    return runtime.library().cuda.Device(array.device.id) if is_on_gpu(array) else nullcontext()


def to_host(array: Any) -> Any:
    """Copy a device array to the host, and leave anything else as it is."""
    return runtime.device_array(array).get() if is_on_gpu(array) else array


def check_features(estimator: BaseEstimator, X: Any, *, fitting: bool) -> Any:
    """Return X as a 2-D NumPy or CuPy array of numbers, and record or check its columns.

    A numeric array is not copied. Its values are checked by the kernels, which read them anyway.
    """
    if is_on_gpu(X):
        X = runtime.device_array(X)
        if X.ndim != 2 or X.size == 0 or X.dtype.kind not in _NUMERIC_KINDS:
            raise ValueError(f"X must be a non-empty 2-D array of real numbers; got shape {X.shape} of {X.dtype}.")
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in _NUMERIC_KINDS
    dtypes = [np.float64, np.float32]
    skip = is_plain or is_on_gpu(X)
    X = validate_data(estimator, X, reset=fitting, skip_check_array=skip, dtype=dtypes, ensure_all_finite=False)
    if X.shape[0] > MAX_ROWS or X.shape[1] > MAX_COLUMNS:
        raise ValueError(f"X has shape {X.shape}; the limits are {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns.")
    return X
