"""Which rows a tree sees, which nodes it splits, and which features each of them tries.

Each tree shuffles the columns once. A node walks that list from a random start with a random step that visits every
entry, so its order is uniform, and the feature at any position is known without looking at the others.
"""

from typing import NamedTuple

from numba import int32, int64, uint64

from gpuens_kernels.jit import choice, inline
from gpuens_kernels.pointers import Ints
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.pruning import is_kept
from gpuens_kernels.rules.random import below, draw_bits, shuffled


class Draw(NamedTuple):
    """Position p of a node's order is entry (start + p × step) mod n_varying of its tree's list."""

    start: int
    step: int


@inline
def _balanced(job: Job, tree: int, weight: int, label: int) -> int:
    if job.balances:
        return max(int(weight * job.class_factors[(tree - job.first_tree) * job.n_classes + label]), 1)
    return weight


@inline
def _class_row(job: Job, tree: int, row: int, weight: int, label: int, repeats: int) -> tuple[int, int]:
    return _balanced(job, tree, weight * repeats, label), label


@inline
def _pair_row(job: Job, tree: int, row: int, weight: int, value: int, repeats: int) -> tuple[int, int]:
    if job.balances:
        weight = _balanced(job, tree, weight * repeats, int64(value != 0))
        return weight, weight if value else 0
    return weight * repeats, value * repeats


@inline
def _planes_row(job: Job, tree: int, row: int, weight: int, one: int, repeats: int) -> tuple[int, int]:
    weight *= repeats
    for output in range(job.n_outputs if job.balances else 0):
        weight = _balanced(job, tree, weight, int(job.targets[row * job.n_outputs + output]))
    return weight, repeats


_row_in_tree = choice(_pair_row, many_classes=_class_row, planes=_planes_row)


@inline
def drawn_pair(job: Job, tree: int, pairs: Ints, row: int, count: int) -> tuple[int, int]:
    """Return the pair of a row in a tree that drew it `count` times."""
    return _row_in_tree(job, tree, row, int64(pairs[2 * row]), int64(pairs[2 * row + 1]), min(count, job.max_repeats))


@inline
def may_split(job: Job, n_rows: int, depth: int, key: int) -> bool:
    """Apply the stopping rules that need no look at the rows."""
    return n_rows >= job.min_split and depth < job.max_depth and is_kept(job, key)


@inline
def listed_feature(job: Job, tree: int, entry: int) -> int:
    """Return one entry of a tree's shuffled list of columns."""
    return job.varying[tree % job.n_views * job.n_varying + shuffled(job.seed, tree, entry, job.n_varying)]


@inline
def draw_for(job: Job, key: int) -> Draw:
    bits = draw_bits(key)
    return Draw(int32(below(bits, job.n_varying)), job.steps[below(bits << 32, job.n_steps)])


@inline
def entry_at(job: Job, draw: Draw, position: int) -> int:
    return int32(uint64(draw.start + position * draw.step) % uint64(job.n_varying))


@inline
def next_entry(job: Job, entry: int, step: int) -> int:
    entry += step
    return entry - job.n_varying if entry >= job.n_varying else entry


@inline
def features_wanted(job: Job, n_rows: int) -> int:
    """Return how many features a node tries."""
    return job.max_features if n_rows > 2 else job.features_for_two


@inline
def cut_may_fail(job: Job, n_rows: int) -> bool:
    """Tell whether an extra tree may draw a cut that separates nothing, and so perhaps stop early.

    scikit-learn's always may. The leaves that stay mixed smooth its probabilities, which is worth a fifth of the log
    loss on some tables with missing values. But a node that tries all features, or only one, has nothing to gain.
    """
    return 1 < features_wanted(job, n_rows) < job.n_varying


@inline
def keeps_drawing(job: Job, position: int, wanted: int, found_usable: bool) -> bool:
    """Go past the wanted features only while all have been constant in the node, as scikit-learn does."""
    return position < wanted or (not found_usable and position < job.n_varying)
