"""Sort a node's rows by bucket, into `Workspace.ranked`."""

from numba import int64

from gpuens_kernels.cpu import simd
from gpuens_kernels.cpu.buckets import list_seen
from gpuens_kernels.cpu.workspace import LANES, Workspace
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import U8s
from gpuens_kernels.rules.bits import bits_float, float_bits, select
from gpuens_kernels.rules.buckets import NO_GAIN, Cut
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset


@inline
def ranked_row(work: Workspace, rank: int) -> int:
    """Return the index, within the node, of the row at `rank`."""
    return work.ranked[rank] & 0xFFFFFF


@inline
def _ranked_bucket(work: Workspace, rank: int) -> int:
    return int64(work.ranked[rank]) >> 24


@inline
def keep_best(job: Job, work: Workspace, rank: int, gain: float, best: float, best_rank: int) -> tuple[float, int]:
    """Prefer the cut after `rank` if it is allowed and better. There is no branch here for a predictor to miss."""
    allowed = (_ranked_bucket(work, rank) - _ranked_bucket(work, rank + 1)) & (job.min_leaf - rank - 2)  # if negative
    gain += bits_float(~(allowed >> 63) & float_bits(NO_GAIN))
    return select(gain > best, gain, best), select(gain > best, rank, best_rank)


@inline
def cut_after(work: Workspace, rank: int, gain: float) -> Cut:
    return Cut(gain, _ranked_bucket(work, rank), _ranked_bucket(work, rank + 1))


@inline
def rank_few(work: Workspace, buckets: U8s, size: int) -> None:
    """Sort up to 32 rows by counting, for all of them at once, the rows that come before."""
    keys, ranks = work.keys, offset(work.keys, LANES)
    mine = simd.widen(simd.load(buckets, 0, LANES), simd.load(keys, 0, LANES))
    mine = simd.add(simd.multiply(mine, simd.splat(mine, LANES)), simd.lane_numbers(mine))  # no two are equal
    simd.store(keys, 0, mine)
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
