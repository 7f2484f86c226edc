"""Accept X in any container, without yet looking at what its columns mean."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_array

from gpuens.data import columns
from gpuens.data.arrays import adopted, is_on_gpu, to_host
from gpuens.data.remote import Remote
from gpuens_kernels.interface import MAX_COLUMNS, MAX_ROWS
from gpuens_kernels.plan import float_type

_NUMERIC_KINDS = "biuf"
_SHORT_ROWS = 1024


@dataclass(frozen=True)
class RawTable:
    """`cells` is a narwhals frame, a 2-D NumPy or CuPy array, a SciPy sparse matrix, or `Remote`."""

    cells: Any
    names: tuple[Hashable, ...] | None = None  # of a frame's columns

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape

    def selected(self, names: Sequence[Hashable]) -> "RawTable":
        """Return some of a frame's columns, in another order."""
        places = {name: place for place, name in enumerate(self.names or ())}
        return RawTable(self.cells[:, [places[name] for name in names]], tuple(names))

    def numbers(self) -> Any:
        """Return the table as one matrix of numbers if it plainly is one, or else None."""
        if self.names is None:
            return self.cells if self.cells.dtype.kind in _NUMERIC_KINDS else None
        frame = self.cells.to_native()  # it may be one block already, and its columns are slow to take one by one
        if self.cells.implementation.is_polars():
            return _short_polars(frame)
        is_plain = all(dtype is not None for dtype in self._plain)
        return frame.to_numpy(np.result_type(*map(float_type, set(self._plain)))) if is_plain else None

    @cached_property
    def _plain(self) -> list[np.dtype | None]:
        """The dtype of each column that pandas holds as NumPy numbers. Those are read in half of narwhals's time."""
        dtypes = self.cells.to_native().dtypes if self.cells.implementation.is_pandas() else [None] * self.shape[1]
        return [dtype if isinstance(dtype, np.dtype) and dtype.kind in _NUMERIC_KINDS else None for dtype in dtypes]

    def on_host(self) -> Any:
        """Return the table as another library's estimator takes it."""
        return self.cells.to_native() if self.names else to_host(self.cells)

    def column(self, index: int, as_levels: bool) -> columns.Column:
        if self.names is None:
            return columns.from_array(to_host(self.cells[:, index]), as_levels)
        if self._plain[index] is not None and not as_levels:
            return columns.from_array(self.cells.to_native()[self.names[index]].to_numpy(), False)
        return columns.from_series(self.cells.get_column(self.names[index]), as_levels)


def _short_polars(frame: Any) -> np.ndarray | None:
    """Spare a few rows the cost of reading each column in general. The frame's own `to_numpy` hangs after a fork."""
    if len(frame) > _SHORT_ROWS or not set(map(str, set(frame.dtypes))) <= {"Float32", "Float64", "Int32", "Int64"}:
        return None
    return np.array([column.to_numpy() for column in frame.get_columns()]).T


def read_table(X: Any) -> RawTable:
    """Check the shape of X. A numeric array is not copied; its values are checked by the kernels, which read them."""
    table = RawTable(X) if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind != "c" else _converted(X)
    for size, what in zip(table.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(f"Found array with 0 {what}(s) (shape={table.shape}) while a minimum of 1 is required.")
    if table.shape[0] > MAX_ROWS or table.shape[1] > MAX_COLUMNS:
        raise ValueError(f"X has shape {table.shape}; the limits are {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns.")
    return table


def _converted(X: Any) -> RawTable:
    if scipy.sparse.issparse(X):
        if not (X.format == "csr" and X.ndim == 2 and X.dtype.kind == "f"):  # checking takes longer than a row does
            X = check_array(X, accept_sparse=["csr", "csc"], ensure_all_finite=False, ensure_min_samples=0)
        if not X.has_canonical_format:
            (X := X.copy()).sum_duplicates()
        return RawTable(X)
    if isinstance(X, Remote):
        return RawTable(X, X.names)
    if (frame := _frame(X)) is not None:
        return RawTable(frame, tuple(frame.columns))
    X = adopted(X)
    if is_on_gpu(X):
        if X.ndim != 2 or X.dtype.kind not in _NUMERIC_KINDS:
            raise ValueError(f"X must be a 2-D array of real numbers; got shape {X.shape} of {X.dtype}.")
        return RawTable(X)
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(float_type(X.dtype) if X.dtype.kind in _NUMERIC_KINDS else object), np.nan)
    array = np.asarray(X)
    if array.dtype.kind in "US" and isinstance(X, list | tuple):  # NumPy has spelt out the numbers and NaN among them
        array = np.array(X, object)
    return RawTable(check_array(array, dtype=None, ensure_all_finite=False, ensure_min_samples=0))


def _frame(X: Any) -> nw.DataFrame[Any] | None:
    if nw.dependencies.is_pandas_dataframe(X) and not X.columns.is_unique:
        repeated = [name for name, count in Counter(X.columns).items() if count > 1]
        raise ValueError(f"X has several columns named {repeated[0]!r}. Columns are matched by name, so rename them.")
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("X is a lazy frame. Collect it first, or for a Dask frame use gpuens.dask.")
    return frame if isinstance(frame, nw.DataFrame) else None
