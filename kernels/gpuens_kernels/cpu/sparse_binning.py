"""Encode a sparse table in time and memory that follow its entries. The codes are those of the dense table."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numba import float64

from gpuens_kernels.cpu.binning import find_segments
from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.cpu.threads import Queue, share
from gpuens_kernels.interface import MAX_MAGNITUDE, Codes, Sparse, SparseColumns, Table
from gpuens_kernels.jit import inline
from gpuens_kernels.plan import checked_table, float_type, knot_bits_for, runs
from gpuens_kernels.pointers import F64s, Floats, I64s
from gpuens_kernels.rules.bits import bit_length
from gpuens_kernels.rules.codes import N_BINS, code_in_segment, knots_per_column
from gpuens_kernels.rules.edges import SCRATCH_WORDS, choose_edges, describe_bin, link_wide_bins
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.table import column_knots, first_bin

_TASK_COLUMNS = 1024
_BLOCK = 256
_SLACK = 256  # bins after the last column's, which a search may read and ignore


class _Scratch(NamedTuple):
    whole: Floats  # [n_rows]  a sorted column with its gaps; zeros between uses
    edges: I64s
    reals: F64s
    knots: F64s  # for all 256 bins
    segments: I64s


def bin_sparse(X: Any, rows: np.ndarray | None, max_bins: int | None, n_threads: int) -> Table:
    """Implement `Backend.bin` with sparse codes."""
    X = (X if rows is None else X[rows]).tocsc()
    X = X if X.has_sorted_indices else X.sorted_indices()
    values, starts = np.require(X.data, float_type(X.dtype), ["C", "W"]), X.indptr.astype(np.int64)
    ordered = values.copy()
    for column in np.flatnonzero(np.diff(starts) > 1).tolist():
        ordered[starts[column] : starts[column + 1]].sort()
    entries = SparseColumns(starts, X.indices.astype(np.int32), np.zeros(len(values), np.uint16))
    codes = _empty_codes(X.shape[0], starts, ordered, max_bins)
    counts, ranges = np.empty((X.shape[1], 2), np.int64), np.empty((X.shape[1], 2))

    def encode(parts: Queue[slice]) -> None:
        whole, knots = np.zeros(codes.n_rows, values.dtype), np.empty(knots_per_column(codes.knot_bits))
        scratch = _Scratch(whole, np.empty(256, np.int64), np.empty(SCRATCH_WORDS), knots, np.empty(_BLOCK, np.int64))
        for part in parts:
            arrays = values, ordered, counts, ranges
            compiled(_encode_columns, values.dtype)(codes, entries, scratch, part.start, part.stop, *arrays)

    share(runs(X.shape[1], _TASK_COLUMNS), encode, n_threads)
    return checked_table(_with_rows(codes, entries), ranges[:, 0], ranges[:, 1], counts)._replace(by_column=entries)


def _empty_codes(n_rows: int, starts: np.ndarray, ordered: np.ndarray, max_bins: int | None) -> Codes:
    """Give each column room for its distinct values and zero."""
    n_columns, knot_bits = len(starts) - 1, knot_bits_for(n_rows, len(starts) - 1, max_bins)
    n_changes = np.diff(np.flatnonzero(ordered[1:] != ordered[:-1]).searchsorted(starts))
    first_bins = np.cumsum(np.append(1, np.minimum(n_changes + 2, max_bins or N_BINS) + 1))
    size, none = first_bins[-1] + _SLACK, np.empty(0, np.int64)
    return Codes(
        n_rows,
        max_bins or N_BINS,
        not max_bins,
        0,
        knot_bits,
        coarse=np.empty((n_rows, 0), np.uint8),
        fine=np.empty((n_columns, 0), np.uint8),
        knots=np.zeros((size << knot_bits) + n_columns),
        centres=np.zeros(size * (not max_bins)),  # boosters read neither of these
        next_wide=np.zeros(size * (not max_bins), np.uint8),
        sparse=Sparse(first_bins, np.zeros(n_columns, np.uint16), none, none.astype(np.int32), none.astype(np.uint16)),
    )


def _with_rows(codes: Codes, entries: SparseColumns) -> Codes:
    assert codes.sparse is not None
    shape = codes.n_rows + 1, len(entries.starts) - 1
    by_row = scipy.sparse.csc_array((entries.codes, entries.rows, entries.starts), shape).tocsr()
    starts, columns = by_row.indptr.astype(np.int64), by_row.indices.astype(np.int32, copy=False)
    return codes._replace(sparse=codes.sparse._replace(starts=starts, columns=columns, codes=by_row.data))


@inline
def _spread(ordered: Floats, count: int, whole: Floats, n_rows: int, clears: bool) -> None:
    """Put sorted entries on either side of the gaps, or take them away."""
    for entry in range(count):
        whole[entry if ordered[entry] < 0 else n_rows - count + entry] = 0.0 if clears else ordered[entry]


@inline
def _describe(codes: Codes, scratch: _Scratch, column: int, n_bins: int) -> None:
    """Write the column's tables. The scratch's knots go on as far as a search looks."""
    bits, knots, first = codes.knot_bits, scratch.knots, first_bin(codes, column)
    for index in range(n_bins + 1):
        describe_bin(scratch.whole, scratch.edges, n_bins, index, bits, knots, scratch.reals)
    for knot in range((n_bins + 1 << bits) + 1):
        column_knots(codes, column)[knot] = knots[knot]
    for knot in range(n_bins + 1 << bits, 1 << bit_length(max((n_bins << bits) - 1, 0))):
        knots[knot + 1] = knots[knot]
    if codes.has_fine:
        link_wide_bins(knots, bits, n_bins + 1, offset(codes.next_wide, first))
        for index in range(n_bins + 1):
            codes.centres[first + index] = scratch.reals[index]


@inline
def _encode(codes: Codes, scratch: _Scratch, n_bins: int, values: Floats, count: int, encoded: Any) -> None:
    for begin in range(0, count, _BLOCK):
        size = min(count - begin, _BLOCK)
        find_segments(scratch.knots, n_bins << codes.knot_bits, offset(values, begin), size, scratch.segments)
        for i in range(size):
            encoded[begin + i] = code_in_segment(
                scratch.knots, codes.knot_bits, float64(values[begin + i]), scratch.segments[i]
            )


def _encode_columns(
    table: Any,
    columns: SparseColumns,
    arrays: _Scratch,
    first: int,
    end: int,
    values: np.ndarray,
    ordered: np.ndarray,
    counts: np.ndarray,
    ranges: np.ndarray,
) -> None:
    codes, entries, scratch = pointers(table), pointers(columns), pointers(arrays)
    for column in range(first, end):
        start, count = entries.starts[column], entries.starts[column + 1] - entries.starts[column]
        _spread(offset(pointers(ordered), start), count, scratch.whole, codes.n_rows, False)
        n_bins = choose_edges(scratch.whole, codes.n_rows, codes.max_bins, scratch.edges, scratch.reals)
        _describe(codes, scratch, column, n_bins)
        _spread(offset(pointers(ordered), start), count, scratch.whole, codes.n_rows, True)
        counts[column, 0], counts[column, 1] = scratch.edges[n_bins], n_bins
        ranges[column, 0], ranges[column, 1] = scratch.knots[0], scratch.knots[n_bins + 1 << codes.knot_bits]
        if max(-ranges[column, 0], ranges[column, 1]) <= MAX_MAGNITUDE:  # or the caller reports it
            _encode(codes, scratch, n_bins, offset(pointers(values), start), count, offset(entries.codes, start))
            _encode(
                codes, scratch, n_bins, scratch.whole, min(codes.n_rows - count, 1), offset(codes.sparse.zeros, column)
            )
