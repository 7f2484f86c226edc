"""The 16-byte nodes of a finished tree: writing them, and routing a raw value through them.

    kind         value                feature                      child
    split        threshold            2 × column + missing_left    the left child; the right one follows it
    plain leaf   amount of output 0   ~rows                        weight
    listed leaf  first | n << 32      ~rows                        weight | LISTED
    part         amount               ~output                      loss

A listed leaf has n *parts* from slot `first` on, and adds each one's amount to its output. With n = 0 it adds 1 to
output number `first`. A weight is the float32 of its integer sum; a loss is that of weight × impurity × `gain_scale`.
Under absolute error, the children of a split are followed by parts that hold its own medians and losses.

Children and parts come in the order in which a left-first, depth-first walk creates them. Compiled code sees a node as
two int64 words.
"""

from numba import int32, int64, uint32

from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s, I64s
from gpuens_kernels.rules.bits import bits_float, float_bits, single_bits
from gpuens_kernels.rules.buckets import MISSING_LEFT, MISSING_UNSEEN, Split, threshold_of
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset, reinterpret

LISTED = 1 << 31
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
def listing(first: int, count: int) -> float:
    """Return the value of a listed leaf."""
    return bits_float(int64(first) | (int64(count) << 32))


@inline
def listed_parts(value: float) -> tuple[int, int]:
    """Undo `listing`."""
    return float_bits(value) & _LOW_WORD, float_bits(value) >> 32


@inline
def write_split(
    job: Job, nodes: I64s, slot: int, split: Split, child: int, n_left: int, n_right: int, tree_weight: int
) -> None:
    missing_left = split.missing == MISSING_LEFT or (split.missing == MISSING_UNSEEN and n_left > n_right)
    value = max(split.gain, 0.0) / tree_weight if job.surveys else threshold_of(job.codes, split)
    write_node(nodes, slot, value, 2 * split.feature + missing_left, child)


@inline
def write_listed_leaf(nodes: I64s, slot: int, first: int, count: int, n_rows: int, weight: int) -> None:
    write_node(nodes, slot, listing(first, count), ~int64(n_rows), single_bits(weight) | LISTED)


@inline
def write_part(nodes: I64s, slot: int, output: int, amount: float, loss: int) -> None:
    write_node(nodes, slot, amount, ~int64(output), single_bits(loss))


@inline
def write_scalar_leaf(nodes: I64s, slot: int, free: int, amount: float, n_rows: int, weight: int, loss: int) -> int:
    """Write the leaf of one regression target, or the share of the second of two classes. Return its parts."""
    if loss == 0:
        write_node(nodes, slot, amount, ~int64(n_rows), single_bits(weight))
        return 0
    write_listed_leaf(nodes, slot, free, 1, n_rows, weight)
    write_part(nodes, free, 0, amount, loss)
    return 1


@inline
def counted_gain(job: Job, gain: float) -> int:
    """Return a gain or a loss as an integer that can be added in any order."""
    return int(max(gain, 0.0) * job.gain_scale)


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
    value, _, weight = read_node(nodes, slot)
    if weight < LISTED:
        outputs[0] += value
        return
    first, count = listed_parts(value)
    if count == 0:
        outputs[first] += 1.0
    for part in range(first, first + count):
        amount, output, _ = read_node(nodes, part)
        outputs[~output] += amount
