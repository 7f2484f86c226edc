"""Encode a table on the device. CPU counterpart: cpu/binning.py."""

from typing import Any

import numpy as np
import scipy.sparse
from numba import cuda, float64

from gpuens_kernels import needs
from gpuens_kernels.cuda.device import block, grid_thread, grid_threads, shared_words, thread
from gpuens_kernels.cuda.limits import Limits
from gpuens_kernels.cuda.runtime import Gpu
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.interface import MAX_MAGNITUDE, Codes, Table
from gpuens_kernels.plan import (
    checked_table,
    dense,
    empty_codes,
    float_type,
    knot_bits_for,
    row_stride,
    runs,
    with_arrays,
)
from gpuens_kernels.pointers import Floats, I64s
from gpuens_kernels.rules.bits import bits_float
from gpuens_kernels.rules.codes import advance_segment, code_in_segment, knots_per_column
from gpuens_kernels.rules.edges import SCRATCH_WORDS, choose_edges, describe_bin, link_wide_bins
from gpuens_kernels.rules.memory import offset, reinterpret

_WHOLE_COPIES = 6  # as sent, transposed, and with some rows left out; and as much again to sort its columns
_LONG_COLUMN = 2**17  # from here on, sorting columns one by one is faster: only then does CuPy use a radix sort
_POSITIVE_NAN = 0x7FF8 << 48
_DESCRIBE_SHARED = 8 * (256 + SCRATCH_WORDS + 1)


def bin_table(gpu: Gpu, limits: Limits, X: Any, rows: np.ndarray | None, max_bins: int | None) -> Table:
    """Implement `Backend.bin` with dense codes. X is sent whole if that is easy, and else a few columns at a time."""
    n_rows, n_columns, dtype = X.shape[0] if rows is None else len(rows), X.shape[1], float_type(X.dtype)
    gpu.require(n_codes := needs.dense_codes(n_rows, n_columns, max_bins), "the codes of X")
    spare, column_bytes = limits.room - n_codes, X.shape[0] * np.dtype(dtype).itemsize
    group_width = max(min(limits.stream_bytes, spare // needs.COLUMN_COPIES) // column_bytes, 1)
    is_whole = not scipy.sparse.issparse(X) and _WHOLE_COPIES * column_bytes * n_columns < spare
    X, parts = X.tocsc() if scipy.sparse.issparse(X) else X, runs(n_columns, n_columns if is_whole else group_width)
    knot_bits = knot_bits_for(n_rows, n_columns, max_bins)
    codes = empty_codes(gpu.arrays, n_rows, n_columns, row_stride(n_columns), max_bins, knot_bits)
    codes.coarse.fill(0)  # rows are copied by whole words, padding included
    counts = gpu.arrays.empty((n_columns, 2), np.int64)
    for part in parts:
        values = gpu.upload(dense(X[:, part]), dtype)
        if rows is not None:
            values = values.take(gpu.arrays.asarray(rows), axis=0)
        _encode(gpu, codes, counts, values, part.start, group_width)
        del values
    return checked_table(codes, codes.knots[:, 0].get(), codes.knots[:, -1].get(), counts.get())


def load_table(gpu: Gpu, table: Table) -> Table:
    """Implement `Backend.load`."""
    codes, n_columns = table.codes, len(table.n_bins)
    if codes.sparse is None:
        padding = (0, 0), (0, row_stride(n_columns) - n_columns)
        codes = codes._replace(stride=row_stride(n_columns), coarse=np.pad(codes.coarse, padding))
    return Table(with_arrays(codes, gpu.copy), table.varying, table.n_bins)


def _encode(gpu: Gpu, codes: Codes, counts: Any, X: Any, first_column: int, group_width: int) -> None:
    """Encode the columns from `first_column` on, whose values are X. They are sorted `group_width` at a time."""
    n_rows, n_columns = X.shape
    for group in runs(n_columns, group_width):
        ordered = gpu.arrays.empty((group.stop - group.start, n_rows), X.dtype)
        blocks = gpu.blocks_for(ordered.size, copy_columns.threads)
        gpu.launch(copy_columns, blocks, X, n_rows, n_columns, group.start, ordered.size, ordered)
        for part in ordered if n_rows >= _LONG_COLUMN else [ordered]:
            part.sort()
        column = first_column + group.start
        gpu.launch(describe_columns, len(ordered), codes, counts, column, ordered, shared=_DESCRIBE_SHARED)
        del ordered, part
    gpu.launch(encode_cells, gpu.blocks_for(X.size, encode_cells.threads), codes, X, first_column, n_columns)


@kernel(threads=256)
def copy_columns(X: Floats, n_rows: int, n_columns: int, first_column: int, size: int, columns: Floats) -> None:
    """Transpose some columns of X, ready to be sorted. Threads stride over the `size` cells of `columns`.

    Every NaN becomes a positive one. Those that 0/0 makes on x86 are negative, and CuPy 14.2 sorts them first.
    """
    cell = grid_thread()
    while cell < size:
        column = cell // n_rows
        value = X[(cell - column * n_rows) * n_columns + first_column + column]
        columns[cell] = value if value == value else bits_float(_POSITIVE_NAN)
        cell += grid_threads()


@kernel(threads=256)
def describe_columns(codes: Codes, counts: I64s, first_column: int, ordered: Floats) -> None:
    """Choose the bins and knots of sorted columns.

    Mapping  a block per column; thread 0 finds the edges, then each of the 256 threads describes one bin
    Layout   ordered [blocks, n_rows];  shared: edges [256], scratch, the number of bins
    """
    column, values = first_column + block(), offset(ordered, block() * codes.n_rows)
    edges, n_bins = shared_words(), offset(shared_words(), 256 + SCRATCH_WORDS)
    knots = offset(codes.knots, column * knots_per_column(codes.knot_bits))
    if thread() == 0:
        n_bins[0] = choose_edges(values, codes.n_rows, codes.max_bins, edges, reinterpret(offset(edges, 256), float64))
        counts[2 * column], counts[2 * column + 1] = edges[n_bins[0]], n_bins[0]
    cuda.syncthreads()
    describe_bin(values, edges, n_bins[0], thread(), codes.knot_bits, knots, offset(codes.centres, column * 256))
    cuda.syncthreads()
    if thread() == 0:
        link_wide_bins(knots, codes.knot_bits, 256, offset(codes.next_wide, column * 256))


@kernel(threads=256)
def encode_cells(codes: Codes, X: Floats, first_column: int, n_columns: int) -> None:
    """Write both bytes of every code. Threads stride over the cells of X, which is [n_rows, n_columns]."""
    cell = grid_thread()
    while cell < codes.n_rows * n_columns:
        row = cell // n_columns
        column, value = first_column + cell - row * n_columns, float64(X[cell])
        knots = offset(codes.knots, column * knots_per_column(codes.knot_bits))
        segment, step = 0, 128 << codes.knot_bits
        if max(-knots[0], knots[256 << codes.knot_bits]) > MAX_MAGNITUDE:
            value = bits_float(_POSITIVE_NAN)  # the host reports the column
        while step:
            segment = advance_segment(knots, value, segment, step)
            step >>= 1
        code = code_in_segment(knots, codes.knot_bits, value, segment)
        codes.coarse[row * codes.stride + column] = code >> 8
        if codes.has_fine:
            codes.fine[column * codes.n_rows + row] = code & 255
        cell += grid_threads()
