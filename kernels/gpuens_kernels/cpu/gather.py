"""Copy the bins of a node's rows to `Workspace.buckets`, in a contiguous run for each feature in `Workspace.gathered`.

Every loop takes four rows at a time, and so may read up to three row ids past the node's end.
"""

from numba import uint32

from gpuens_kernels.cpu import simd
from gpuens_kernels.cpu.buckets import pad
from gpuens_kernels.cpu.compiler import prefetch
from gpuens_kernels.cpu.workspace import MAX_TRANSPOSED, Rows, Workspace
from gpuens_kernels.interface import Codes
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import U8s, U32s
from gpuens_kernels.rules.memory import offset, reinterpret

_LARGE_SHARE = 32  # a node with this share of the rows has about two in each cache line of a column
_UNCACHED_ROWS, _AHEAD = 2**13, 48
_COLUMNS_PER_FEATURE = 8  # transposing this many columns costs as much as picking out one


@inline
def _run(work: Workspace, member: int, pitch: int) -> U32s:
    return reinterpret(offset(work.buckets, member * pitch), uint32)


@inline
def _four_rows(codes: Codes, rows: Rows, first: int) -> tuple[U8s, U8s, U8s, U8s]:
    """A large node is not in the nearest caches, so its later rows are asked for now."""
    bins, stride, ids = codes.coarse, codes.stride, offset(rows.ids, first)
    if first + _AHEAD < rows.size * (rows.size >= _UNCACHED_ROWS):
        for later in range(_AHEAD, _AHEAD + 4):
            prefetch(bins, ids[later] * stride)
            prefetch(bins, ids[later] * stride + stride - 1)
    return (
        offset(bins, ids[0] * stride),
        offset(bins, ids[1] * stride),
        offset(bins, ids[2] * stride),
        offset(bins, ids[3] * stride),
    )


@inline
def _from_columns(codes: Codes, work: Workspace, rows: Rows, count: int, pitch: int) -> None:
    for member in range(count):
        column, run = offset(work.by_column, work.gathered[member] * codes.n_rows), _run(work, member, pitch)
        for four in range((rows.size + 3) >> 2):
            ids = offset(rows.ids, 4 * four)
            run[four] = column[ids[0]] | column[ids[1]] << 8 | column[ids[2]] << 16 | column[ids[3]] << 24


@inline
def _from_rows(codes: Codes, work: Workspace, rows: Rows, count: int, pitch: int) -> None:
    for four in range((rows.size + 3) >> 2):
        a, b, c, d = _four_rows(codes, rows, 4 * four)
        for member in range(count):
            column = work.gathered[member]
            _run(work, member, pitch)[four] = a[column] | b[column] << 8 | c[column] << 16 | d[column] << 24


@inline
def _from_transposed_rows(codes: Codes, work: Workspace, rows: Rows, count: int, pitch: int) -> None:
    for four in range((rows.size + 3) >> 2):
        a, b, c, d = _four_rows(codes, rows, 4 * four)
        column = 0
        while column < codes.stride:
            even = simd.interleave(simd.load(a, column, 16), simd.load(c, column, 16))
            odd = simd.interleave(simd.load(b, column, 16), simd.load(d, column, 16))
            simd.store(work.transposed, 4 * column, simd.interleave(even, odd))
            column += 16
        for member in range(count):
            _run(work, member, pitch)[four] = reinterpret(work.transposed, uint32)[work.gathered[member]]


@inline
def gather(codes: Codes, work: Workspace, rows: Rows, count: int, pitch: int) -> None:
    """Fill `count` runs that start `pitch` bytes apart, in the way that suits the node's size and the table's width."""
    large = rows.size * _LARGE_SHARE >= codes.n_rows
    if max(codes.stride, 16) <= min(count * (2 if large else _COLUMNS_PER_FEATURE), MAX_TRANSPOSED):
        _from_transposed_rows(codes, work, rows, count, pitch)
    elif large:
        _from_columns(codes, work, rows, count, pitch)
    else:
        _from_rows(codes, work, rows, count, pitch)
    for member in range(count):
        buckets = offset(work.buckets, member * pitch)
        pad(buckets, rows.size, buckets[0])
