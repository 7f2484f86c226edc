"""Divide a node's rows between its children."""

from numba import int64

from gpuens_kernels.cpu import simd
from gpuens_kernels.cpu.buckets import left_bits
from gpuens_kernels.cpu.workspace import LANES, Rows, Workspace
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import U8s
from gpuens_kernels.rules.bits import count_ones, select


@inline
def mark_sides(work: Workspace, buckets: U8s, size: int, left: int) -> None:
    """Set a bit of `work.sides` for each row whose bucket is at most `left`."""
    for word in range((size + LANES - 1) >> 5):
        work.sides[word] = left_bits(buckets, word * LANES, size, left)


@inline
def partition(work: Workspace, rows: Rows, children: Rows) -> int:
    """Copy the rows marked in `work.sides`, then the others, to `children` in order. Return how many are marked."""
    n_left = 0
    for word in range((rows.size + LANES - 1) >> 5):
        n_left += count_ones(work.sides[word])
    left, right = 0, n_left
    for first in range(0, rows.size, LANES):
        bits = int64(work.sides[first >> 5])
        for i in range(first, min(first + LANES, rows.size)):
            place = select(bits & 1 != 0, left, right)
            children.ids[place] = rows.ids[i]
            simd.store(children.pairs, 2 * place, simd.load(rows.pairs, 2 * i, 2))
            left, right, bits = left + (bits & 1), right + (~bits & 1), bits >> 1
    return n_left
