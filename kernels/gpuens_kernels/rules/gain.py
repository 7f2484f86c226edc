"""The gain of a cut: how much weight × impurity it removes.

Every input is an integer sum, so it cannot depend on the order of the rows. The few float operations that follow are
in a fixed order, never fused, and symmetric in the two sides, so both devices get the same bits.
"""

from typing import Any, NamedTuple

from gpuens_kernels.jit import choice, inline
from gpuens_kernels.pointers import F64s
from gpuens_kernels.rules.bits import bit_length, power_of_two
from gpuens_kernels.rules.buckets import NO_GAIN
from gpuens_kernels.rules.guard import Guard, aimed_guard, is_heavy, is_in_order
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
    guard: Guard | None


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
def _gini_scale(job: Job, weight: int, guard: Guard | None) -> Scale:
    shift = max(bit_length(weight) - 31, 0)  # squares of 31 bits fit; unweighted counts lose nothing
    return Scale(None, shift, 1.0, power_of_two(2 * shift), guard)


@inline
def _entropy_scale(job: Job, weight: int, guard: Guard | None) -> Scale:
    shift = 56 - bit_length(weight)  # ln w is below 2**6
    return Scale(job.logs, 0, power_of_two(shift), power_of_two(-shift), guard)


@inline
def _gini_term(scale: Scale, weight: int) -> int:
    return (weight >> scale.shift) * (weight >> scale.shift)


@inline
def _entropy_term(scale: Scale, weight: int) -> int:
    logs: F64s = scale.logs
    return int((logs[weight] if weight < LOG_TABLE_SIZE else weight_log_weight(weight)) * scale.to_term)


scale_for = choice(_gini_scale, logs=_entropy_scale)
term = choice(_gini_term, logs=_entropy_term)


@inline
def _aimed(job: Job, scale: Scale, feature: int) -> Scale:
    return Scale(scale.logs, scale.shift, scale.to_term, scale.to_gain, aimed_guard(job, scale.guard, feature))


@inline
def _unaimed(job: Job, scale: Scale, feature: int) -> Scale:
    return scale


#: (job, scale, feature) -> the scale with which to score that feature's cuts.
aimed = choice(_unaimed, extras=_aimed)


@inline
def _clipped(scale: Scale, value: float) -> float:
    guard: Any = scale.guard
    return min(max(value, guard.lower), guard.upper)


@inline
def _unclipped(scale: Scale, value: float) -> float:
    return value


#: (scale, a leaf's mean or median) -> that within the node's bounds.
clipped = choice(_unclipped, guard=_clipped)


@inline
def _if_heavy(scale: Scale, node: Totals, weight: int, gain: float) -> float:
    return gain if is_heavy(scale.guard, weight, node.weight) else NO_GAIN


@inline
def _whatever_the_weight(scale: Scale, node: Totals, weight: int, gain: float) -> float:
    return gain


if_heavy = choice(_whatever_the_weight, guard=_if_heavy)


@inline
def _gini_totals(scale: Scale, weight: int, terms: int) -> Totals:
    return Totals(scale, weight, terms, terms / weight)


@inline
def _gini_gain(scale: Scale, node: Totals, weight: int, left_terms: int, right_terms: int) -> float:
    """Return Σl²/L + Σr²/R − Σn²/N, over the classes' weights on the left, on the right and in the node."""
    left, right = float(weight), float(node.weight - weight)
    children = (left_terms * right + right_terms * left) / (left * right)
    return if_heavy(scale, node, weight, (children - node.constant) * scale.to_gain)


@inline
def _entropy_totals(scale: Scale, weight: int, terms: int) -> Totals:
    return Totals(scale, weight, terms, float(terms - term(scale, weight)))


@inline
def _entropy_gain(scale: Scale, node: Totals, weight: int, left_terms: int, right_terms: int) -> float:
    """Return N H(node) − L H(left) − R H(right), where W H = W ln W − Σ w ln w."""
    children = left_terms + right_terms - term(scale, weight) - term(scale, node.weight - weight)
    return if_heavy(scale, node, weight, (children - node.constant) * scale.to_gain)


#: (scale, weight, terms) -> Totals, for more than two classes.
class_totals = choice(_gini_totals, logs=_entropy_totals)
#: (scale, node, left weight, left terms, right terms) -> gain.
class_gain = choice(_gini_gain, logs=_entropy_gain)


@inline
def _mean_totals(scale: Scale, weight: int, value: int) -> Totals:
    return Totals(scale, weight, value, 1.0 / weight)


@inline
def _mean_gain(scale: Scale, node: Totals, weight: int, value: int) -> float:
    """Return (L R / N) × (left mean − right mean)², the fall in squared error. For two classes it is half of gini's."""
    left, right = float(weight), float(node.weight - weight)
    difference = scaled_difference(node.weight, node.value, weight, value)
    return if_heavy(scale, node, weight, difference * difference / (left * right) * node.constant)


@inline
def value_log_ratio(weight: int, value: int, mean: float) -> float:
    """Return v ln(v / (w × mean)), which is 0 at v = 0."""
    return value * log(max(value, 1) / weight / mean)


@inline
def log_gain(node_weight: int, node_value: int, weight: int, value: int) -> float:
    """Return the fall in half the Poisson deviance. Summed over the indicators of all classes, it is entropy's."""
    mean = max(node_value, 1) / node_weight
    return value_log_ratio(weight, value, mean) + value_log_ratio(node_weight - weight, node_value - value, mean)


@inline
def poisson_gain(node_weight: int, node_value: int, weight: int, value: int) -> float:
    """A side whose targets are all 0 would predict 0, whose deviance on any other row is infinite."""
    return log_gain(node_weight, node_value, weight, value) if 0 < value < node_value else NO_GAIN


@inline
def scaled_difference(node_weight: int, node_value: int, weight: int, value: int) -> float:
    """Return L R × (left mean − right mean)."""
    return value * float(node_weight - weight) - (node_value - value) * float(weight)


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
pair_totals = choice(_mean_totals, logs=_binary_entropy_totals)
_plain_gain = choice(_mean_gain, logs=_binary_entropy_gain)


@inline
def _unguarded_gain(scale: Scale, node: Totals, weight: int, value: int) -> float:
    return _plain_gain(scale, node, weight, value)


@inline
def _guarded_gain(scale: Scale, node: Totals, weight: int, value: int) -> float:
    guard: Any = scale.guard
    if guard.direction != 0 and not is_in_order(guard, value / weight, (node.value - value) / (node.weight - weight)):
        return NO_GAIN
    if guard.logarithmic:
        return if_heavy(scale, node, weight, poisson_gain(node.weight, node.value, weight, value))
    return _plain_gain(scale, node, weight, value)


#: (scale, node, left weight, left value) -> gain.
pair_gain = choice(_unguarded_gain, guard=_guarded_gain)
