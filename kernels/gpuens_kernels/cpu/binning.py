"""Encode a table, a few columns at a time, without ever copying all of it."""

from typing import Any

import numpy as np
from numba import float64, int64

from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.cpu.threads import Queue, share
from gpuens_kernels.interface import MAX_MAGNITUDE, Codes, Table
from gpuens_kernels.jit import inline
from gpuens_kernels.plan import checked_table, dense, empty_codes, float_type, knot_bits_for, runs
from gpuens_kernels.pointers import F64s, Floats, I64s, U8s
from gpuens_kernels.rules.bits import bit_length
from gpuens_kernels.rules.codes import MISSING, advance_segment, code_in_segment, knots_per_column
from gpuens_kernels.rules.edges import SCRATCH_WORDS, choose_edges, describe_bin, link_wide_bins
from gpuens_kernels.rules.memory import offset

_GROUP_BYTES_PER_ROW = 16  # a thread holds this much of each row twice: as given, and sorted
_GROUP_BYTES = 2**19  # or, of a short table, this much in all
_BOOSTER_BYTES_PER_ROW = 28  # that it takes later, with a byte a cell. All threads together keep within those
_COPY_CELLS = 2**14  # transposed at a time, so that their cache lines are fetched once
_BLOCK = 256  # rows whose searches advance together, hiding each other's latency


def bin_table(X: Any, rows: np.ndarray | None, max_bins: int | None, n_threads: int, all_columns: int = 0) -> Table:
    """Implement `Backend.bin` with dense codes. X may be some of `all_columns`."""
    n_rows, n_columns = X.shape[0] if rows is None else len(rows), X.shape[1]
    codes = empty_codes(
        np, n_rows, n_columns, n_columns, max_bins, knot_bits_for(n_rows, all_columns or n_columns, max_bins)
    )
    by_column = np.empty((n_columns, n_rows), np.uint8)
    counts = np.empty((n_columns, 2), np.int64)
    dtype = np.dtype(float_type(X.dtype))
    encode_columns = compiled(_encode_columns, dtype)

    def encode(groups: Queue[slice]) -> None:
        scratch = np.empty(256, np.int64), np.empty(SCRATCH_WORDS), np.empty(_BLOCK, np.int64)
        for group in groups:
            values = _columns(dense(X[:, group]), rows, n_rows, dtype)
            encode_columns(codes, by_column, counts, group.start, values, np.sort(values), *scratch)

    row_bytes = min(_GROUP_BYTES_PER_ROW, (n_columns + _BOOSTER_BYTES_PER_ROW) // (2 * n_threads))
    width = max(max(row_bytes if max_bins else _GROUP_BYTES_PER_ROW, _GROUP_BYTES // n_rows) // dtype.itemsize, 1)
    share(runs(n_columns, min(width, -(-n_columns // n_threads))), encode, n_threads)
    table = checked_table(codes, codes.knots[:, 0], codes.knots[:, -1], counts)
    fill_rows(codes, by_column, n_threads)
    return table._replace(by_column=by_column)


def fill_rows(codes: Codes, by_column: np.ndarray, n_threads: int) -> None:
    """Write `codes.coarse`."""

    def transpose(parts: Queue[slice]) -> None:
        for part in parts:
            compiled(_transpose)(by_column, codes.coarse, part.start, part.stop)

    share(runs(codes.n_rows, max(_BLOCK, 2**22 // len(by_column))), transpose, n_threads)


def _columns(X: np.ndarray, rows: np.ndarray | None, n_rows: int, dtype: np.dtype) -> np.ndarray:
    """Copy the chosen rows of X, transposed."""
    values = np.empty((X.shape[1], n_rows), dtype)
    for part in runs(n_rows, max(_COPY_CELLS // X.shape[1], 1)):
        values[:, part] = X[part if rows is None else rows[part]].T
    return values


def _encode_columns(
    table: Codes,
    by_column: np.ndarray,
    counts: np.ndarray,
    first: int,
    values: np.ndarray,
    ordered: np.ndarray,
    edges: np.ndarray,
    reals: np.ndarray,
    segments: np.ndarray,
) -> None:
    codes = pointers(table)
    for member in range(len(values)):
        column, start = first + member, member * codes.n_rows
        sorted_values = offset(pointers(ordered), start)
        knots = offset(codes.knots, column * knots_per_column(codes.knot_bits))
        centres = offset(codes.centres, column * 256)
        n_bins = choose_edges(sorted_values, codes.n_rows, codes.max_bins, pointers(edges), pointers(reals))
        counts[column, 0], counts[column, 1] = edges[n_bins], n_bins
        for index in range(256):
            describe_bin(sorted_values, pointers(edges), n_bins, index, codes.knot_bits, knots, centres)
        link_wide_bins(knots, codes.knot_bits, 256, offset(codes.next_wide, column * 256))
        if max(-knots[0], knots[256 << codes.knot_bits]) > MAX_MAGNITUDE:
            continue  # the caller reports it
        for begin in range(0, codes.n_rows, _BLOCK):
            cell = column * codes.n_rows + begin
            block, size = offset(pointers(values), start + begin), min(_BLOCK, codes.n_rows - begin)
            find_segments(knots, n_bins << codes.knot_bits, block, size, pointers(segments))
            coarse, fine = offset(pointers(by_column), cell), offset(codes.fine, cell)
            if codes.has_fine:
                _write_codes(knots, codes.knot_bits, block, size, pointers(segments), coarse, fine)
            else:
                for i in range(size):
                    coarse[i] = segments[i] >> codes.knot_bits if block[i] == block[i] else MISSING


@inline
def find_segments(knots: F64s, n_segments: int, values: Floats, size: int, segments: I64s) -> None:
    for i in range(size):
        segments[i] = 0
    step = (1 << bit_length(max(n_segments - 1, 0))) >> 1
    while step:
        for i in range(size):  # two steps at a time; one of length 0 changes nothing
            segment = advance_segment(knots, float64(values[i]), segments[i], step)
            segments[i] = advance_segment(knots, float64(values[i]), segment, step >> 1)
        step >>= 2


@inline
def _write_codes(
    knots: F64s, knot_bits: int, values: Floats, size: int, segments: I64s, coarse: U8s, fine: U8s
) -> None:
    for i in range(size):
        code = code_in_segment(knots, knot_bits, float64(values[i]), int64(segments[i]))
        coarse[i], fine[i] = code >> 8, code & 255


def _transpose(by_column: np.ndarray, by_row: np.ndarray, begin: int, end: int) -> None:
    n_columns, n_rows = by_column.shape
    source, target = pointers(by_column), pointers(by_row)
    for first in range(begin, end, 64):
        for column in range(n_columns):
            for row in range(first, min(first + 64, end)):
                target[row * n_columns + column] = source[column * n_rows + row]
