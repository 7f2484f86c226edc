"""Which rows a tree sees, which nodes it splits, and which features each of them tries.

Each tree shuffles the columns once. A node walks that list from a random start with a random step that visits every
entry, so its order is uniform, and the feature at any position is known without looking at the others.
"""

from typing import NamedTuple

from numba import int32, uint64

from gpuens_kernels.jit import either, inline
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.random import below, draw_bits, shuffled


class Draw(NamedTuple):
    """Position p of a node's order is entry (start + p × step) mod n_varying of its tree's list."""

    start: int
    step: int


@inline
def _repeat_class(job: Job, weight: int, label: int, count: int) -> tuple[int, int]:
    return weight * min(count, job.max_repeats), label


@inline
def _repeat_pair(job: Job, weight: int, value: int, count: int) -> tuple[int, int]:
    return weight * min(count, job.max_repeats), value * min(count, job.max_repeats)


#: (job, weight, value, count) -> the pair of a row that the bootstrap drew `count` times.
repeated = either("many_classes", _repeat_class, _repeat_pair)


@inline
def may_split(job: Job, n_rows: int, depth: int) -> bool:
    """Apply the stopping rules that need no look at the rows."""
    return n_rows >= job.min_split and depth < job.max_depth


@inline
def listed_feature(job: Job, tree: int, entry: int) -> int:
    """Return one entry of a tree's shuffled list of columns."""
    return job.varying[shuffled(job.seed, tree, entry, job.n_varying)]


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
    """Return how many features a node tries. Two rows can be split in one way only, so the first feature wins."""
    return job.max_features if n_rows > 2 else 1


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
