"""What `Job.extras` demands of the cuts of one node.

A split on a monotonic column must give its children values that are within the node's bounds and in that column's
order. The middle of those two values then bounds each child, and a leaf is clipped to its bounds. Until a node is
finished, its own slot holds them.
"""

from math import inf
from typing import Any, NamedTuple

from numba import int32

from gpuens_kernels.jit import choice, inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.bits import bits_float, float_bits
from gpuens_kernels.rules.job import Job


class Guard(NamedTuple):
    min_weight: float  # of each side
    logarithmic: bool
    monotonic: bool
    lower: float
    upper: float
    direction: int  # of the feature being tried


@inline
def _guard(job: Job, tree_weight: int, nodes: I64s, slot: int, depth: int) -> Any:
    extras: Any = job.extras
    lower, upper = -inf, inf
    if extras.monotonic and depth > 0:
        lower, upper = bits_float(nodes[2 * slot]), bits_float(nodes[2 * slot + 1])
    min_weight = extras.min_weight_fraction * tree_weight
    return Guard(min_weight, extras.logarithmic, extras.monotonic, lower, upper, int32(0))


@inline
def _no_guard(job: Job, tree_weight: int, nodes: I64s, slot: int, depth: int) -> Any:
    return None


#: (job, tree's weight, nodes, slot, depth) -> a node's Guard, or None in a job with no extras.
guard_for = choice(_no_guard, extras=_guard)


@inline
def _option_monotonic(job: Job) -> bool:
    extras: Any = job.extras
    return extras.monotonic


@inline
def _never(job: Job) -> bool:
    return False


is_monotonic = choice(_never, extras=_option_monotonic)


@inline
def aimed_guard(job: Job, guard: Any, feature: int) -> Guard:
    extras: Any = job.extras
    direction = extras.directions[feature] if guard.monotonic else int32(0)
    return Guard(guard.min_weight, guard.logarithmic, guard.monotonic, guard.lower, guard.upper, direction)


@inline
def is_heavy(guard: Any, left_weight: int, weight: int) -> bool:
    return min(left_weight, weight - left_weight) >= guard.min_weight


@inline
def is_in_order(guard: Any, left: float, right: float) -> bool:
    """Tell whether children may have these values."""
    within = guard.lower <= min(left, right) and max(left, right) <= guard.upper
    return within and (right - left) * guard.direction >= 0.0


@inline
def bound_children(guard: Guard, nodes: I64s, child: int, left: float, right: float) -> None:
    """Write the bounds of children that have these values. The guard is aimed at the feature of the split."""
    middle = 0.5 * (left + right)
    for side in range(2):
        towards = guard.direction if side else -guard.direction
        nodes[2 * (child + side)] = float_bits(middle if towards > 0 else guard.lower)
        nodes[2 * (child + side) + 1] = float_bits(middle if towards < 0 else guard.upper)
