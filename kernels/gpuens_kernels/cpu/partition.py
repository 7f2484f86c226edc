"""Divide a node's rows between its children."""

from numba import int64

from gpuens_kernels.cpu import simd
from gpuens_kernels.cpu.buckets import bins_for
from gpuens_kernels.cpu.workspace import Rows, Workspace
from gpuens_kernels.jit import inline
from gpuens_kernels.rules.bits import select
from gpuens_kernels.rules.buckets import Split, goes_left
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset


@inline
def partition(job: Job, work: Workspace, rows: Rows, split: Split, children: Rows) -> int:
    """Copy the left rows, then the right ones, to `children` in their order. Return how many went left."""
    bins, stride, column_stride = bins_for(job, work, rows.size)
    column = offset(bins, split.feature * column_stride)
    sides, n_left = work.buckets, 0
    for i in range(rows.size):
        row = int64(rows.ids[i])
        is_left = goes_left(job.codes, split, row, int64(column[row * stride]))
        sides[i] = is_left
        n_left += is_left
    left = 0
    for i in range(rows.size):
        side = int64(sides[i])
        place = select(side != 0, left, n_left + i - left)
        children.ids[place] = rows.ids[i]
        simd.store(children.pairs, 2 * place, simd.load(rows.pairs, 2 * i, 2))
        left += side
    return n_left
