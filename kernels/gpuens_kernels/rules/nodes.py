"""The 16-byte nodes of a finished tree: writing them, and routing a raw value through them.

    kind        value        feature                      child
    split       threshold    2 × column + missing_left    the left child; the right one follows it
    leaf        amount       ~output                      0
    mixed leaf  n            −1                           the first of n leaves, one for each class it holds

A leaf adds its amount to one output. Children come in the order in which a left-first, depth-first walk creates them.
Compiled code sees a node as two int64 words.
"""

from numba import int32, int64, uint32

from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s, I64s
from gpuens_kernels.rules.bits import bits_float, float_bits
from gpuens_kernels.rules.buckets import MISSING_LEFT, MISSING_UNSEEN, Split, threshold_of
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset, reinterpret

_LOW_WORD = 0xFFFFFFFF


@inline
def write_node(nodes: I64s, slot: int, value: float, feature: int, child: int) -> None:
    nodes[2 * slot] = float_bits(value)
    nodes[2 * slot + 1] = (feature & _LOW_WORD) | (child << 32)


@inline
def read_node(nodes: I64s, slot: int) -> tuple[float, int, int]:
    """Return the value, feature and child."""
    halves = reinterpret(offset(nodes, 2 * slot + 1), int32)
    return bits_float(nodes[2 * slot]), int64(halves[0]), int64(uint32(halves[1]))


@inline
def write_split(job: Job, nodes: I64s, slot: int, split: Split, child: int, n_left: int, n_right: int) -> None:
    missing_left = split.missing == MISSING_LEFT or (split.missing == MISSING_UNSEEN and n_left > n_right)
    write_node(nodes, slot, threshold_of(job.codes, split), 2 * split.feature + missing_left, child)


@inline
def write_mean_leaf(job: Job, nodes: I64s, slot: int, weight: int, value: int, pure: bool, row: int) -> None:
    """Write the leaf of a regression, or the share of the second of two classes. `row` is any of its rows."""
    amount = job.targets[row] if pure and job.n_classes == 0 else job.centre + job.unit * (value / weight)
    write_node(nodes, slot, amount, ~0, 0)


@inline
def write_class_leaf(nodes: I64s, slot: int, label: int, class_weight: int, weight: int) -> None:
    write_node(nodes, slot, class_weight / weight, ~label, 0)


@inline
def write_mixed_leaf(nodes: I64s, slot: int, first: int, n_classes: int) -> None:
    write_node(nodes, slot, float(n_classes), -1, first)


@inline
def counted_gain(job: Job, split: Split) -> int:
    """Return a split's part in its column's importance, as an integer that can be added in any order."""
    return int(max(split.gain, 0.0) * job.gain_scale)


@inline
def column_of(feature: int) -> int:
    return feature >> 1


@inline
def next_node(x: float, threshold: float, feature: int, child: int, may_be_missing: bool) -> int:
    """Return the child of a split that the raw value `x` goes to."""
    return child + ((x > threshold) | (may_be_missing & (x != x) & (feature & 1 == 0)))


@inline
def add_leaf(nodes: I64s, slot: int, outputs: F64s) -> None:
    """Add a leaf of either kind to one row's outputs."""
    value, feature, child = read_node(nodes, slot)
    if child == 0:
        outputs[~feature] += value
    else:
        for part in range(child, child + int(value)):
            amount, output, _ = read_node(nodes, part)
            outputs[~output] += amount
