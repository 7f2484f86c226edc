"""Sort a node's rows by bucket, into `Workspace.ranked`."""

import numpy as np
from numba import int64

from gpuens_kernels.cpu import simd
from gpuens_kernels.cpu.buckets import list_seen
from gpuens_kernels.cpu.workspace import LANES, Workspace
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import U8s
from gpuens_kernels.rules.memory import offset


@inline
def ranked_row(work: Workspace, rank: int) -> tuple[int, int]:
    """Return the bucket, and the index within the node, of the row at `rank`."""
    entry = int64(work.ranked[rank])
    return entry >> 24, entry & 0xFFFFFF


@inline
def rank_few(work: Workspace, buckets: U8s, size: int) -> None:
    """Sort up to 32 rows by counting, for all of them at once, the rows that come before."""
    keys, ranks = work.keys, offset(work.keys, LANES)
    for i in range(LANES):
        keys[i] = np.int16(buckets[i] * LANES + i)
    mine = simd.load(keys, 0, LANES)
    before = simd.splat(mine, 0)
    for i in range(size):
        before = simd.subtract(before, simd.less(simd.splat(mine, keys[i]), mine))
    simd.store(ranks, 0, before)
    for i in range(size):
        work.ranked[ranks[i]] = (int64(buckets[i]) << 24) | i


@inline
def rank_many(work: Workspace, buckets: U8s, size: int) -> None:
    """Sort by counting the rows of each bucket."""
    for i in range(size):
        bucket = buckets[i]
        work.counts[bucket] += 1
        work.seen[bucket] = 1
    n_occupied, start = list_seen(work), 0
    for j in range(n_occupied):
        bucket = work.occupied[j]
        count = work.counts[bucket]
        work.counts[bucket] = start
        start += count
    for i in range(size):
        bucket = buckets[i]
        rank = work.counts[bucket]
        work.counts[bucket] = rank + 1
        work.ranked[rank] = (int64(bucket) << 24) | i
    for i in range(256):
        work.counts[i] = 0
