"""The gain of a cut: how much weight × impurity it removes.

Every input is an integer sum, so it cannot depend on the order of the rows. The few float operations that follow are
in a fixed order, never fused, and symmetric in the two sides, so both devices get the same bits.
"""

from typing import Any, NamedTuple

from gpuens_kernels.jit import either, inline
from gpuens_kernels.pointers import F64s
from gpuens_kernels.rules.bits import bit_length, power_of_two
from gpuens_kernels.rules.buckets import NO_GAIN
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.log import log

#: Entropy looks up w ln w for weights below this.
LOG_TABLE_SIZE = 4096


class Scale(NamedTuple):
    """How one node turns the weight of a class into an integer *term*.

    Gini and entropy both depend on a sum of terms over the classes. Integer terms let that sum be taken in any
    order, or be updated one row at a time.
    """

    logs: F64s | None  # the table of w ln w; None selects gini
    shift: int
    to_term: float
    to_gain: float
    min_weight: float | None  # of each side of a cut


class Totals(NamedTuple):
    """A node's sums, and what its gains have in common."""

    scale: Scale
    weight: int
    value: int  # the sum of the rows' values or, with more than two classes, of the classes' terms
    constant: float


@inline
def weight_log_weight(weight: int) -> float:
    return weight * log(float(max(weight, 1)))


@inline
def _share_of_tree(job: Job, tree_weight: int) -> float | None:
    fraction: Any = job.min_weight_fraction
    return fraction * tree_weight


@inline
def _no_minimum(job: Job, tree_weight: int) -> float | None:
    return None


_min_weight = either("min_weight_fraction", _share_of_tree, _no_minimum)


@inline
def _gini_scale(job: Job, weight: int, tree_weight: int) -> Scale:
    shift = max(bit_length(weight) - 31, 0)  # squares of 31 bits fit; unweighted counts lose nothing
    return Scale(None, shift, 1.0, power_of_two(2 * shift), _min_weight(job, tree_weight))


@inline
def _entropy_scale(job: Job, weight: int, tree_weight: int) -> Scale:
    shift = 56 - bit_length(weight)  # ln w is below 2**6
    return Scale(job.logs, 0, power_of_two(shift), power_of_two(-shift), _min_weight(job, tree_weight))


@inline
def _gini_term(scale: Scale, weight: int) -> int:
    return (weight >> scale.shift) * (weight >> scale.shift)


@inline
def _entropy_term(scale: Scale, weight: int) -> int:
    logs: F64s = scale.logs
    return int((logs[weight] if weight < LOG_TABLE_SIZE else weight_log_weight(weight)) * scale.to_term)


scale_for = either("logs", _entropy_scale, _gini_scale)
term = either("logs", _entropy_term, _gini_term)


@inline
def _if_heavy(scale: Scale, node: Totals, weight: int, gain: float) -> float:
    least: Any = scale.min_weight
    return gain if min(weight, node.weight - weight) >= least else NO_GAIN


@inline
def _whatever_the_weight(scale: Scale, node: Totals, weight: int, gain: float) -> float:
    return gain


_if_allowed = either("min_weight", _if_heavy, _whatever_the_weight)


@inline
def _gini_totals(scale: Scale, weight: int, terms: int) -> Totals:
    return Totals(scale, weight, terms, terms / weight)


@inline
def _gini_gain(scale: Scale, node: Totals, weight: int, left_terms: int, right_terms: int) -> float:
    """Return Σl²/L + Σr²/R − Σn²/N, over the classes' weights on the left, on the right and in the node."""
    left, right = float(weight), float(node.weight - weight)
    children = (left_terms * right + right_terms * left) / (left * right)
    return _if_allowed(scale, node, weight, (children - node.constant) * scale.to_gain)


@inline
def _entropy_totals(scale: Scale, weight: int, terms: int) -> Totals:
    return Totals(scale, weight, terms, float(terms - term(scale, weight)))


@inline
def _entropy_gain(scale: Scale, node: Totals, weight: int, left_terms: int, right_terms: int) -> float:
    """Return N H(node) − L H(left) − R H(right), where W H = W ln W − Σ w ln w."""
    children = left_terms + right_terms - term(scale, weight) - term(scale, node.weight - weight)
    return _if_allowed(scale, node, weight, (children - node.constant) * scale.to_gain)


#: (scale, weight, terms) -> Totals, for more than two classes.
class_totals = either("logs", _entropy_totals, _gini_totals)
#: (scale, node, left weight, left terms, right terms) -> gain.
class_gain = either("logs", _entropy_gain, _gini_gain)


@inline
def _mean_totals(scale: Scale, weight: int, value: int) -> Totals:
    return Totals(scale, weight, value, 1.0 / weight)


@inline
def _mean_gain(scale: Scale, node: Totals, weight: int, value: int) -> float:
    """Return (L R / N) × (left mean − right mean)², the fall in squared error. For two classes it is half of gini's."""
    left, right = float(weight), float(node.weight - weight)
    difference = value * right - (node.value - value) * left
    return _if_allowed(scale, node, weight, difference * difference / (left * right) * node.constant)


@inline
def _two_terms(scale: Scale, weight: int, value: int) -> int:
    return term(scale, value) + term(scale, weight - value)


@inline
def _binary_entropy_totals(scale: Scale, weight: int, value: int) -> Totals:
    return Totals(scale, weight, value, _entropy_totals(scale, weight, _two_terms(scale, weight, value)).constant)


@inline
def _binary_entropy_gain(scale: Scale, node: Totals, weight: int, value: int) -> float:
    right_terms = _two_terms(scale, node.weight - weight, node.value - value)
    return _entropy_gain(scale, node, weight, _two_terms(scale, weight, value), right_terms)


#: (scale, weight, value) -> Totals, for regression or two classes.
pair_totals = either("logs", _binary_entropy_totals, _mean_totals)
#: (scale, node, left weight, left value) -> gain.
pair_gain = either("logs", _binary_entropy_gain, _mean_gain)
