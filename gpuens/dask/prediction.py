"""Predict each partition where it lies."""

from typing import Any

import dask
import dask.array
import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuens.data.arrays import to_host


def predict(model: Any, X: Any) -> Any:
    """Return `model.predict` of a Dask array as a lazy array, or of a Dask frame as a lazy series with its index.

    With several outputs, a frame gives a frame.
    """
    check_is_fitted(model)
    classes, width = getattr(model, "classes_", None), getattr(model, "n_outputs_", 1)
    labels = np.empty(0) if classes is None else np.concatenate(classes) if isinstance(classes, list) else classes
    return _lazily(model, "predict", X, labels.dtype, None if width == 1 else list(range(width)))


def predict_proba(model: Any, X: Any) -> Any:
    """Return `model.predict_proba` of a Dask array as a lazy array, or of a Dask frame as one with a column a class."""
    check_is_fitted(model)
    if not hasattr(model, "predict_proba") or isinstance(model.classes_, list):
        raise ValueError(f"This {type(model).__name__} has no predict_proba that gives one array.")
    width = getattr(model, "n_outputs_", 1)
    return _lazily(model, "predict_proba", X, np.dtype(float), list(model.classes_ if width == 1 else range(width)))


def _lazily(model: Any, method: str, X: Any, dtype: np.dtype, columns: list[Any] | None) -> Any:
    if not dask.is_dask_collection(X) or X.ndim != 2:
        raise TypeError(f"X must be a 2-D Dask array or a Dask frame, not {type(X).__name__}.")
    shared, empty = dask.delayed(model, traverse=False), np.empty((0, len(columns)) if columns else 0, dtype)
    if not isinstance(X, dask.array.Array):
        return X.map_partitions(_of_frame, shared, method, empty, columns, meta=_framed(empty, X._meta.index, columns))
    X, axes = X.rechunk({1: -1}), {"chunks": (X.chunks[0], empty.shape[1:])} if columns else {"drop_axis": 1}
    return X.map_blocks(_of_array, shared, method, dask.delayed(empty), dtype=dtype, meta=empty, **axes)


def _of_array(part: Any, model: Any, method: str, empty: np.ndarray) -> np.ndarray:
    return to_host(getattr(model, method)(part)) if part.shape[0] else empty


def _of_frame(part: Any, model: Any, method: str, empty: np.ndarray, columns: list[Any] | None) -> Any:
    return _framed(_of_array(part, model, method, empty), part.index, columns)


def _framed(values: np.ndarray, index: Any, columns: list[Any] | None) -> Any:
    import pandas as pd

    index = index.to_pandas() if hasattr(index, "to_pandas") else index  # from cuDF
    return pd.DataFrame(values, index, columns) if columns else pd.Series(values, index, name="prediction")
