"""Gather a row's *pool*, the training rows near its leaves, and find the pool's quantiles.

A team of `n_lanes` shares one row: one CPU thread, or a warp. `total` adds an integer over the team.
"""

from collections.abc import Callable

from numba import int32, int64

from gpuens_kernels.interface import Pools
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I32s, I64s
from gpuens_kernels.rules.memory import offset

_GOLDEN = 40503  # of 2**16: spreads the trees' first picks evenly


@inline
def gather(pools: Pools, slots: I64s, pool: I32s, lane: int, n_lanes: int) -> int:
    """Return the pool's size. Its weights follow the room for its ranks. A tree whose slot is −1 takes no part.

    Of too many neighbours, a tree gives evenly spaced ones.
    """
    size = 0
    for tree in range(pools.n_trees):
        span = offset(pools.spans, 2 * (pools.roots[tree] + max(slots[tree], 0)))
        members, count = offset(pools.members, pools.firsts[tree] + span[0]), int64(span[1]) * (slots[tree] >= 0)
        picks = min(count, pools.most_picks)
        stride = (count << 16) // picks if count > picks else 1 << 16
        first = stride * (tree * _GOLDEN & 0xFFFF) >> 16
        for pick in range(lane, picks, n_lanes):
            pool[size + pick] = rank = members[first + pick * stride >> 16]
            if pools.weighted:
                pool[pools.n_trees * pools.most_picks + size + pick] = pools.weights[rank]
        size += picks
    return size


@inline
def weight_up_to(pools: Pools, pool: I32s, size: int, rank: int, lane: int, n_lanes: int) -> int:
    """Return this lane's part of it."""
    weights, limit, weight, count = offset(pool, pools.n_trees * pools.most_picks), int32(rank), 0, int32(0)
    if pools.weighted:
        for place in range(lane, size, n_lanes):
            weight += weights[place] * (pool[place] <= limit)
    else:
        for place in range(lane, size, n_lanes):
            count = int32(count + (pool[place] <= limit))
    return weight + count


@inline
def quantile_rank(
    pools: Pools, pool: I32s, size: int, level: float, lane: int, n_lanes: int, total: Callable[[int], int]
) -> int:
    """Return the least rank in the pool that has this share of the weight at or below it."""
    low, high = 0, pools.n_ranks - 1
    wanted = max(level * total(weight_up_to(pools, pool, size, high, lane, n_lanes)), 1.0)
    while low < high:
        middle = (low + high) >> 1
        is_enough = total(weight_up_to(pools, pool, size, middle, lane, n_lanes)) >= wanted
        low, high = (low, middle) if is_enough else (middle + 1, high)
    return low
