"""Arrays on the host and on a GPU."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from gpuens_kernels.cuda import runtime

_DLPACK_CUDA = 2, 13  # device memory, and managed memory


def is_on_gpu(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return False
    if hasattr(type(array), "__dlpack_device__") and hasattr(array, "ndim"):
        return array.__dlpack_device__()[0] in _DLPACK_CUDA
    return hasattr(array, "__cuda_array_interface__")


def array_library(array: Any) -> Any:
    """Return CuPy or NumPy, whichever `array` belongs to."""
    return runtime.library() if is_on_gpu(array) else np


def device_of(array: Any) -> AbstractContextManager[Any]:
    """Return the context in which CuPy can compute with a checked array."""
    return runtime.library().cuda.Device(array.device.id) if is_on_gpu(array) else nullcontext()


def adopted(array: Any) -> Any:
    """View a tensor or a device array as a NumPy or CuPy one, and leave anything else as it is."""
    if hasattr(type(array), "requires_grad"):  # PyTorch shares no tensor that is part of a graph
        array = array.detach()
    if is_on_gpu(array):
        return runtime.device_array(array)
    if hasattr(type(array), "__dlpack__") and hasattr(array, "ndim") and not isinstance(array, np.ndarray):
        return np.from_dlpack(array)
    return array


def to_host(array: Any) -> Any:
    """Copy a device array to the host, and leave anything else but a tensor as it is."""
    if type(array) is np.ndarray:
        return array
    array = adopted(array)
    if not is_on_gpu(array):
        return array
    with device_of(array):  # whose stream orders the copy
        return array.get()


def take_rows(matrix: Any, rows: np.ndarray | None) -> Any:
    """Return some rows of a NumPy, CuPy or SciPy matrix, or for None all of it."""
    if rows is None or not is_on_gpu(matrix):
        return matrix if rows is None else matrix[rows]
    with device_of(matrix):
        return matrix.take(array_library(matrix).asarray(rows), axis=0)
