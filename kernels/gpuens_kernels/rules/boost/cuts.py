"""What a cut of a feature gains. Sums are in the units of the tree's histograms."""

import math
from typing import NamedTuple

from numba import int32, int64

from gpuens_kernels.jit import choice, inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.bits import clamp, power_of_two, select, square_root
from gpuens_kernels.rules.boost.rows import Form, planes_of, scales_of
from gpuens_kernels.rules.boost.tree import (
    DEPTH,
    LOWER,
    SHIFT_G,
    SHIFT_H,
    SUM_G,
    SUM_H,
    UPPER,
    Boost,
    Tree,
    plane_size,
    reals,
)
from gpuens_kernels.rules.codes import MISSING
from gpuens_kernels.rules.memory import offset

NOT_ALLOWED = -1.0
_LEAST_GAIN = 1e-300  # a classic tree may try a split that gains nothing
_ROUNDING = 1.0 + 2.0**-46  # a gain below this share of the node's own score is noise


class Sums(NamedTuple):
    g: int
    h: int
    n: int  # rows, if they are counted


class Bins(NamedTuple):
    """One column's histogram. Each cell but that of missing values holds the sum of the bins up to its own.

    In a sparse table, the cells from the gaps' bin on lack the node's total. So a column with no entries is all zeros.
    """

    cells: I64s
    plane: int  # from one word of a cell to the next
    size: int
    gaps: int | None  # their bin
    total: int  # where it is, counted from `cells`


class Units(NamedTuple):
    g: float  # a gradient of 1
    h: float
    total: float  # the tree's hessian
    step: float  # a leaf of 1
    noise: float  # about what a cut gains by chance: the variance of normal gradients of their mean size, per hessian


class Scoring(NamedTuple):
    """What the cuts of one feature in one node are judged by."""

    plain: bool  # no L1, bound or direction applies
    l1: float
    l2: float
    min_weight: float
    min_rows: int
    min_gain: float
    lower: float
    upper: float
    direction: int


@inline
def units_of(job: Boost, tree: Tree) -> Units:
    (g, h), to_h = scales_of(job, tree), power_of_two(-tree.state[SHIFT_H])
    g, h = g * power_of_two(-tree.state[SHIFT_G]), h * to_h
    size, total = tree.state[SUM_G] * power_of_two(-tree.state[SHIFT_G]), tree.state[SUM_H] * to_h
    noise = (
        math.pi
        / 2
        * size
        * size
        / (total * job.problem.all_rows * job.problem.subsample * square_root(float(job.sizes.n_parts)))
    )
    return Units(g, h, total, g / h, noise)


@inline
def in_gain_units(job: Boost, units: Units, amount: float) -> float:
    return amount * (units.total * units.step if job.problem.classic else units.g) * units.step


_gap_bin = choice(lambda codes, column: None, sparse=lambda codes, column: int64(codes.sparse.zeros[column] >> 8))
missing_cell = choice(lambda bins: MISSING, gaps=lambda bins: -1)
_word = choice(
    lambda bins, at, plane: bins.cells[at + plane],
    gaps=lambda bins, at, plane: bins.cells[at + plane] + select(at >= bins.gaps, bins.cells[bins.total + plane], 0),
)


@inline
def bins_of(job: Boost, slot: I64s, position: int) -> Bins:
    home, column = int64(job.homes[position]), job.varying[position]
    return Bins(offset(slot, home), plane_size(job), int64(job.n_bins[column]), _gap_bin(job.codes, column), -home)


@inline
def part_bins(form: Form, bins: Bins, part: int) -> Bins:
    return Bins(offset(bins.cells, part * planes_of(form) * bins.plane), bins.plane, bins.size, bins.gaps, bins.total)


@inline
def read_cell(form: Form, bins: Bins, at: int) -> Sums:
    word, count = _word(bins, at, 0), _word(bins, at, (2 - form.packed) * bins.plane) if form.counted else 0
    if form.packed:
        return Sums(int64(int32(word >> 32)), int64(int32(word)), count)
    return Sums(word, _word(bins, at, bins.plane), count)


@inline
def plus(first: Sums, second: Sums) -> Sums:
    return Sums(first.g + second.g, first.h + second.h, first.n + second.n)


@inline
def turned_sums(form: Form, bins: Bins, turn: int) -> Sums:
    """Return what missing values add to the left."""
    missing = read_cell(form, bins, missing_cell(bins))
    return Sums(turn * missing.g, turn * missing.h, turn * missing.n)


@inline
def left_sums(form: Form, bins: Bins, turned: int) -> Sums:
    return plus(turned_sums(form, bins, turned >> 8), read_cell(form, bins, turned & 255))


@inline
def node_sums(form: Form, bins: Bins) -> Sums:
    return left_sums(form, bins, 255 + bins.size)


@inline
def has_missing(form: Form, bins: Bins) -> bool:
    return read_cell(form, bins, missing_cell(bins)).h != 0


@inline
def scoring_for(job: Boost, units: Units, node: I64s, position: int) -> Scoring:
    shape, direction = job.shape, int64(job.shape.directions[job.varying[position]])
    plain = shape.l1 == 0.0 and direction == 0 and min(-reals(node)[LOWER], reals(node)[UPPER]) > 1e308
    chance = shape.significance * units.noise * (node[DEPTH] - 1)
    return Scoring(
        plain,
        shape.l1 * units.g,
        min(shape.l2 * units.h, 1e100),
        max(shape.min_weight * units.h * job.sizes.n_parts, shape.min_weight_fraction * units.total, 1.0),
        shape.min_leaf if shape.min_leaf > 1 else 0,
        max(in_gain_units(job, units, shape.min_gain), chance, 0.0 if job.problem.classic else _LEAST_GAIN),
        reals(node)[LOWER] * units.step,
        reals(node)[UPPER] * units.step,
        direction,
    )


@inline
def newton_step(g: float, h: float, l1: float, l2: float, lower: float, upper: float) -> float:
    """Return the w in [lower, upper] that minimises g w + (h + l2) w² / 2 + l1 |w|."""
    return clamp((clamp(g, -l1, l1) - g) / (h + l2), lower, upper)


@inline
def step_for(scoring: Scoring, g: float, h: float) -> float:
    return newton_step(g, h, scoring.l1, scoring.l2, scoring.lower, scoring.upper)


@inline
def _removed(scoring: Scoring, g: float, h: float, step: float) -> float:
    """Return twice what a step takes off that sum."""
    return -(2.0 * (g * step + scoring.l1 * abs(step)) + (h + scoring.l2) * step * step)


@inline
def spread_terms(l2: float, node: Sums, left: Sums) -> tuple[float, float]:
    """Return (a r − b l)² and l r: see `_plain_gain`."""
    left_h, right_h = float(left.h) + l2, float(node.h - left.h) + l2
    difference = float(left.g) * right_h - float(node.g - left.g) * left_h
    return difference * difference, left_h * right_h


@inline
def _penalty(l2: float, node: Sums) -> float:
    return float(node.g) * float(node.g) * (l2 / (node.h + l2))


@inline
def _plain_gain(l2: float, node: Sums, left: Sums) -> float:
    """With sides (a, l) and (b, r), l2 included, a²/l + b²/r = (a r − b l)² / (l r (l + r)) + (a + b)² / (l + r).

    The first term is the one that varies. It cannot cancel, and is 0 for equal means.
    """
    square, product = spread_terms(l2, node, left)
    return (square / product - _penalty(l2, node)) * (1.0 / (node.h + 2.0 * l2))


@inline
def least_spread(l2: float, node: Sums, gain: float) -> float:
    """Return a little less than the ratio of `spread_terms` at which a cut gains this much."""
    return (gain * (node.h + 2.0 * l2) + _penalty(l2, node)) * (1.0 - 1e-9)


@inline
def _bounded_gain(scoring: Scoring, node: Sums, left: Sums) -> float:
    a, b, left_h, right_h = float(left.g), float(node.g - left.g), float(left.h), float(node.h - left.h)
    low, high = step_for(scoring, a, left_h), step_for(scoring, b, right_h)
    own = _removed(scoring, float(node.g), float(node.h), step_for(scoring, float(node.g), float(node.h)))
    gain = _removed(scoring, a, left_h, low) + _removed(scoring, b, right_h, high) - max(own, own * _ROUNDING)
    return select((high - low) * scoring.direction >= 0.0, gain, NOT_ALLOWED)


@inline
def part_gain(scoring: Scoring, plain: bool, node: Sums, left: Sums) -> float:
    """Return what a cut gains in one part, as XGBoost counts it."""
    return _plain_gain(scoring.l2, node, left) if plain else _bounded_gain(scoring, node, left)


@inline
def judged(scoring: Scoring, gain: float, node: Sums, left: Sums) -> float:
    """Return a cut's gain if it may be made, and else NOT_ALLOWED. Gain and sums are those of all parts."""
    # No gain reaches NaN. Where rows are not counted, this leaves a loop over the bins with tests of floats alone.
    least = select(min(left.n, node.n - left.n) >= scoring.min_rows, scoring.min_gain, math.nan)
    is_heavy = (float(left.h) >= scoring.min_weight) & (float(node.h - left.h) >= scoring.min_weight)
    return select(is_heavy & (gain >= least), gain, NOT_ALLOWED)


@inline
def sides_of(job: Boost, form: Form, bins: Bins, turned: int) -> tuple[Sums, Sums]:
    """Return the sums of a node and of the left of a cut, over all parts."""
    node = left = Sums(0, 0, 0)
    for part in range(job.sizes.n_parts):
        own = part_bins(form, bins, part)
        node, left = plus(node, node_sums(form, own)), plus(left, left_sums(form, own, turned))
    return node, left


@inline
def cut_gain(job: Boost, scoring: Scoring, form: Form, bins: Bins, turned: int) -> float:
    """Judge one cut."""
    gain, node, left = 0.0, Sums(0, 0, 0), Sums(0, 0, 0)
    for part in range(job.sizes.n_parts):
        own = part_bins(form, bins, part)
        own_node, own_left = node_sums(form, own), left_sums(form, own, turned)
        gain += part_gain(scoring, scoring.plain, own_node, own_left)
        node, left = plus(node, own_node), plus(left, own_left)
    return judged(scoring, gain, node, left)
