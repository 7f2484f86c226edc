"""Which features a node may split, and what a cut of one gains. Sums are in the units of the tree's histograms."""

from typing import NamedTuple

from numba import int32, int64

from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.bits import clamp, power_of_two, select
from gpuens_kernels.rules.boost.rows import Form, scales_of
from gpuens_kernels.rules.boost.tree import (
    COLUMN,
    CUT_GAIN,
    CUT_LEFT,
    CUT_RIGHT,
    CUT_STEPS,
    CUT_TURN,
    DEPTH,
    KEY,
    LOWER,
    PARENT,
    ROOT,
    SHIFT_G,
    SHIFT_H,
    SUM_H,
    UPPER,
    Boost,
    Tree,
    node_at,
    reals,
)
from gpuens_kernels.rules.codes import MISSING
from gpuens_kernels.rules.random import derive, shuffled

NOT_ALLOWED = -1.0
_ROUNDING = 1.0 + 2.0**-46  # a gain below this share of the node's own score is noise


class Sums(NamedTuple):
    g: int
    h: int
    n: int  # rows, if they are counted


class Bins(NamedTuple):
    """One column's histogram."""

    cells: I64s
    plane: int  # from one word of a cell to the next
    size: int


class Units(NamedTuple):
    g: float  # a gradient of 1
    h: float
    total: float  # the tree's hessian


class Scoring(NamedTuple):
    """What the cuts of one feature in one node are judged by."""

    plain: bool  # no L1, bound or direction applies
    l1: float
    l2: float
    min_weight: float
    min_rows: int
    lower: float
    upper: float
    direction: int


@inline
def units_of(job: Boost, tree: Tree) -> Units:
    (g, h), to_h = scales_of(job, tree), power_of_two(-tree.state[SHIFT_H])
    return Units(g * power_of_two(-tree.state[SHIFT_G]), h * to_h, tree.state[SUM_H] * to_h)


@inline
def read_sums(packed: bool, counted: bool, bins: Bins, at: int) -> Sums:
    cells, count = bins.cells, bins.cells[at + (2 - packed) * bins.plane] if counted else 0
    if packed:
        return Sums(int64(int32(cells[at] >> 32)), int64(int32(cells[at])), count)
    return Sums(cells[at], cells[at + bins.plane], count)


@inline
def read_cell(form: Form, bins: Bins, at: int) -> Sums:
    return read_sums(form.packed, form.counted, bins, at)


@inline
def plus(first: Sums, second: Sums) -> Sums:
    return Sums(first.g + second.g, first.h + second.h, first.n + second.n)


@inline
def scoring_for(job: Boost, units: Units, node: I64s, column: int) -> Scoring:
    shape, direction = job.shape, job.shape.directions[column]
    lower, upper = reals(node)[LOWER] * (units.g / units.h), reals(node)[UPPER] * (units.g / units.h)
    plain = shape.l1 == 0.0 and direction == 0 and min(-reals(node)[LOWER], reals(node)[UPPER]) > 1e308
    min_weight = max(shape.min_weight * units.h, shape.min_weight_fraction * units.total, 1.0)
    min_rows = shape.min_leaf if shape.min_leaf > 1 else 0
    return Scoring(
        plain, shape.l1 * units.g, min(shape.l2 * units.h, 1e100), min_weight, min_rows, lower, upper, direction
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
def cut_score(scoring: Scoring, plain: bool, node: Sums, left: Sums) -> float:
    """Return a number that rises with a cut's gain, and is negative if the cut is not allowed.

    With sides (a, l) and (b, r), l2 included, a²/l + b²/r = (a r − b l)² / (l r (l + r)) + (a + b)² / (l + r). A plain
    score is the part of that which varies; it cannot cancel, and is 0 for equal means.
    """
    a, b, left_h, right_h = float(left.g), float(node.g - left.g), float(left.h), float(node.h - left.h)
    allowed = (left_h >= scoring.min_weight) & (right_h >= scoring.min_weight)
    allowed &= (left.n >= scoring.min_rows) & (node.n - left.n >= scoring.min_rows)
    if plain:
        difference = a * (right_h + scoring.l2) - b * (left_h + scoring.l2)
        return select(allowed, difference * difference / ((left_h + scoring.l2) * (right_h + scoring.l2)), NOT_ALLOWED)
    low, high = step_for(scoring, a, left_h), step_for(scoring, b, right_h)
    own = _removed(scoring, float(node.g), float(node.h), step_for(scoring, float(node.g), float(node.h)))
    gain = _removed(scoring, a, left_h, low) + _removed(scoring, b, right_h, high) - max(own, own * _ROUNDING)
    return select(allowed & ((high - low) * scoring.direction >= 0.0) & (gain > 0.0), gain, NOT_ALLOWED)


@inline
def write_cut(
    cut: I64s, scoring: Scoring, form: Form, bins: Bins, score: float, turned: int, node: Sums, left: Sums
) -> None:
    """Record a feature's best cut, bin + 256 × turn, whose gain is XGBoost's. Ties go to the lowest such number.

    Missing values that the node lacks will follow its larger hessian.
    """
    if scoring.plain and score >= 0.0:
        penalty = float(node.g) * float(node.g) * (scoring.l2 / (node.h + scoring.l2))
        score = (score - penalty) / (node.h + 2.0 * scoring.l2)
    reals(cut)[CUT_GAIN], first_right = score, (turned & 255) + 1
    if score >= 0.0:
        while first_right < bins.size and read_cell(form, bins, first_right).h == 0:
            first_right += 1
        cut[CUT_LEFT], cut[CUT_RIGHT] = turned & 255, first_right
        cut[CUT_TURN] = turned >> 8 if read_cell(form, bins, MISSING).h else int64(2 * left.h > node.h)
        low = step_for(scoring, float(left.g), float(left.h))
        reals(cut)[CUT_STEPS] = low + step_for(scoring, float(node.g - left.g), float(node.h - left.h))


@inline
def _may_interact(job: Boost, tree: Tree, node: I64s, column: int) -> bool:
    """Tell whether a column is on the node's path, or shares a group with all that are."""
    shape = job.shape
    allowed = shape.n_group_words == 0 or node[PARENT] == 0
    for word in range(shape.n_group_words):
        shared, above = shape.groups[column * shape.n_group_words + word], node[PARENT]
        while above:
            other = node_at(tree, above)[COLUMN]
            shared &= shape.groups[other * shape.n_group_words + word]
            allowed, above = allowed or other == column, node_at(tree, above)[PARENT]
        allowed = allowed or shared != 0
    return allowed


@inline
def drawn_place(job: Boost, tree: Tree, node: I64s, position: int) -> int:
    """Return a feature's place in the node's draw, or −1 if it need not be searched.

    Classic boosting searches beyond the draw, in case no drawn feature can be cut.
    """
    shape, size = job.shape, int64(job.n_varying)
    if not _may_interact(job, tree, node, job.varying[position]):
        return -1
    for stage in range(3):
        wanted = shape.tree_features if stage == 0 else shape.level_features if stage == 1 else shape.node_features
        if wanted < size or (stage == 2 and job.problem.classic):
            key = node[KEY] if stage == 2 else derive(node_at(tree, ROOT)[KEY], 2 + stage * (1 + node[DEPTH]))
            position = shuffled(key, 0, position, size)
        if position >= wanted and not job.problem.classic:
            return -1
        size = wanted
    return position
