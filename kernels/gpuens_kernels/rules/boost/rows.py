"""What one row brings to a round: whether it is sampled, its derivatives in fixed point, and its loss.

Derivatives are found as floats, with their largest magnitudes. Those give the powers of two that turn them into
integers whose sums stay below 2**61. A histogram then adds a row's *words*: usually one, which packs the gradient and
the hessian rounded so that each sums to 31 bits; else two, in full. A last word may count the rows. A packed
word takes the gradient's place, and what rounding left over takes the hessian's. A tree's parts share their scales.
"""

from typing import NamedTuple

from numba import int32, int64, uint32

from gpuens_kernels.boosting import GIVEN, HUBER, LOGISTIC, SOFTMAX, Problem
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s
from gpuens_kernels.rules.bits import bit_length, float_bits, power_of_two, select
from gpuens_kernels.rules.boost.losses import classic_loss, derivatives
from gpuens_kernels.rules.boost.tree import (
    DELTA,
    MAX_G,
    MAX_H,
    MAX_LOSS,
    N_NONZERO,
    PACKED,
    ROUND,
    SHIFT_G,
    SHIFT_H,
    SUM_EXPONENTS,
    SUM_G,
    SUM_H,
    Boost,
    Tree,
    reals,
)
from gpuens_kernels.rules.links import exp_total
from gpuens_kernels.rules.log import log
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.random import below, derive, fraction

PACKED_BITS = 30  # of a sum of magnitudes, before rounding
_MOST_PACKED_PAIRS = 2**26
_TYPICAL_BITS = 3  # that packing must leave the geometric mean of a regression's gradients
_MAGNITUDE = 2**63 - 1


class Sample(NamedTuple):
    """Each row is in it by chance, except that one always is and one never."""

    share: float
    key: int
    always: int
    never: int
    first_row: int  # of those at hand


class Form(NamedTuple):
    """How a tree's rows become words."""

    packed: bool
    counted: bool
    shift_g: int
    shift_h: int


@inline
def sample_for(problem: Problem, round_: int) -> Sample:
    key, n_rows = derive(problem.seed, ~round_), problem.all_rows
    always = below(key, n_rows)
    never = (always + 1 + below(key << 32, n_rows - 1)) % n_rows
    return Sample(problem.subsample, key, always, never, problem.first_row)


@inline
def current_sample(job: Boost) -> Sample:
    return sample_for(job.problem, job.clock[ROUND])


@inline
def is_sampled(sample: Sample, row: int) -> bool:
    if sample.share >= 1.0:
        return True
    row += sample.first_row
    return (row == sample.always) | ((row != sample.never) & (fraction(derive(sample.key, row)) < sample.share))


@inline
def weight_of(problem: Problem, row: int) -> float:
    return problem.weights[row] if problem.weighted else 1.0


@inline
def weight_shift(n_rows: int) -> int:
    return 60 - bit_length(n_rows)


@inline
def fixed_weight(job: Boost, row: int) -> int:
    return max(int(weight_of(job.problem, row) * power_of_two(weight_shift(job.problem.all_rows))), 1)


@inline
def residual_of(job: Boost, tree: Tree, row: int) -> float:
    return job.problem.targets[tree.output * job.codes.n_rows + row] - tree.scores[row]


@inline
def normaliser(scores: F64s, stride: int, count: int) -> float:
    """Return ln Σ e**score."""
    highest, total = exp_total(scores, stride, count)
    return highest + log(total)


@inline
def parameter_of(job: Boost, tree: Tree) -> float:
    return reals(tree.state)[DELTA] if job.problem.loss == HUBER else job.problem.parameter


@inline
def derive_row(job: Boost, tree: Tree, loss: int, parameter: float, row: int) -> tuple[int, int]:
    """Write a row's pair as floats. Return the bits of their magnitudes, which have the same order."""
    problem, cell = job.problem, tree.output * job.codes.n_rows + row
    if loss == GIVEN:
        g, h = job.given[cell], job.given[cell + problem.n_outputs * job.codes.n_rows]
    elif loss == SOFTMAX:
        is_class = select(problem.targets[row] == tree.output, 1.0, 0.0)
        g, h = derivatives(SOFTMAX, 0.0, tree.scores[row] - job.normalisers[row], is_class)
    else:
        g, h = derivatives(loss, parameter, tree.scores[row], problem.targets[cell])
    weight = weight_of(problem, row)
    g_bits, h_bits = float_bits(g * weight), float_bits(select(problem.classic, 1.0, h) * weight)
    tree.pairs[row], tree.pairs[job.codes.n_rows + row] = g_bits, h_bits
    return g_bits & _MAGNITUDE, h_bits & _MAGNITUDE


@inline
def scale_shift(count: int, largest: int) -> int:
    """Return the exponent of the scale for numbers whose largest magnitude has these bits."""
    return min(61 - bit_length(count) + 1022 - (largest >> 52), 1000) if largest else 0


@inline
def scales_of(job: Boost, tree: Tree) -> tuple[float, float]:
    """Return what a gradient and a hessian are multiplied by."""
    n_pairs, state = job.problem.all_rows * job.sizes.n_parts, tree.state
    return power_of_two(scale_shift(n_pairs, state[MAX_G])), power_of_two(scale_shift(n_pairs, state[MAX_H]))


@inline
def to_fixed(number: float) -> int:
    """What is not finite becomes 0, and the host reports it."""
    return int(select(abs(number) < 2.0**62, number, 0.0))


@inline
def fix_row(job: Boost, tree: Tree, scales: tuple[float, float], sample: Sample, row: int) -> tuple[int, int, int]:
    """Turn a row's pair into integers. Return |gradient|, the hessian, and the exponent of the first or 0."""
    sampled, scaled = is_sampled(sample, row), reals(tree.pairs)[row] * scales[0]
    g = select(sampled, to_fixed(scaled), 0)
    h = select(sampled, max(to_fixed(reals(tree.pairs)[job.codes.n_rows + row] * scales[1]), 1), 0)
    tree.pairs[row], tree.pairs[job.codes.n_rows + row] = g, h
    return abs(g), h, select(g != 0, (float_bits(scaled) >> 52) & 2047, 0)


@inline
def choose_form(job: Boost, tree: Tree) -> None:
    """Pack the words, unless that would blur the typical row. A classifier's small gradients hardly matter."""
    state = tree.state
    shift_g = max(bit_length(state[SUM_G]) - PACKED_BITS, 0)
    is_sharp = state[SUM_EXPONENTS] >= state[N_NONZERO] * (1023 + shift_g + _TYPICAL_BITS)
    are_few = job.problem.all_rows * job.sizes.n_parts <= _MOST_PACKED_PAIRS
    if (is_sharp or job.problem.loss >= LOGISTIC) and not job.problem.uneven and are_few:
        state[PACKED], state[SHIFT_G], state[SHIFT_H] = 1, shift_g, max(bit_length(state[SUM_H]) - PACKED_BITS, 0)


@inline
def form_of(job: Boost, tree: Tree) -> Form:
    return Form(tree.state[PACKED] != 0, job.shape.min_leaf > 1, tree.state[SHIFT_G], tree.state[SHIFT_H])


@inline
def planes_of(form: Form) -> int:
    """Return the planes of one part."""
    return 2 - form.packed + form.counted


@inline
def pack_row(job: Boost, tree: Tree, form: Form, row: int) -> None:
    """A sampled row never rounds to no row."""
    g, h = tree.pairs[row], tree.pairs[job.codes.n_rows + row]
    rounded_g = (g + (1 << form.shift_g >> 1)) >> form.shift_g
    rounded_h = max((h + (1 << form.shift_h >> 1)) >> form.shift_h, min(h, 1))
    tree.pairs[row] = (rounded_g << 32) + rounded_h
    tree.pairs[job.codes.n_rows + row] = (g - (rounded_g << form.shift_g) << 32) + int64(
        uint32(h - (rounded_h << form.shift_h))
    )


@inline
def full_pair(job: Boost, tree: Tree, form: Form, row: int) -> tuple[int, int]:
    """Undo `pack_row`, if the form is packed."""
    word, rest = tree.pairs[row], tree.pairs[job.codes.n_rows + row]
    if not form.packed:
        return word, rest
    return (word >> 32 << form.shift_g) + (rest >> 32), (int64(uint32(word)) << form.shift_h) + int64(int32(rest))


@inline
def row_word(job: Boost, tree: Tree, form: Form, plane: int, row: int) -> int:
    return tree.pairs[plane * job.codes.n_rows + row] if plane < 2 - form.packed else 1


@inline
def fixed_loss(job: Boost, tree: Tree, loss: float) -> int:
    return to_fixed(loss * power_of_two(scale_shift(job.problem.all_rows, tree.state[MAX_LOSS])))


@inline
def row_loss(problem: Problem, parameter: float, scores: F64s, n_rows: int, row: int) -> float:
    """Return a row's weighted loss in classic boosting."""
    score, target = scores[row], problem.targets[row]
    if problem.loss == SOFTMAX:
        score = scores[int(target) * n_rows + row] - normaliser(offset(scores, row), n_rows, problem.n_outputs)
    return classic_loss(problem.loss, parameter, score, target) * weight_of(problem, row)
