"""Give a node the best of its features' cuts, and route rows through it."""

from numba import int64

from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.boost.cuts import (
    NOT_ALLOWED,
    Bins,
    bins_of,
    cut_gain,
    has_missing,
    read_cell,
    scoring_for,
    sides_of,
    step_for,
    units_of,
)
from gpuens_kernels.rules.boost.rows import Form, form_of
from gpuens_kernels.rules.boost.tree import (
    CHILD,
    COLUMN,
    CUT,
    CUT_GAIN,
    CUT_PLACE,
    CUT_TURNED,
    CUT_WORDS,
    DEPTH,
    GAIN,
    IDLE,
    KEPT,
    MIDDLE,
    ROOT,
    ROWS,
    THRESHOLD,
    TURN,
    Boost,
    Tree,
    node_at,
    reals,
)
from gpuens_kernels.rules.buckets import Split, threshold_of
from gpuens_kernels.rules.codes import MISSING, MISSING_CODE
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.table import coarse_at, column_knots

_MOST_IDLE = 2  # splits in a row that gain nothing, which classic trees try so that they can learn an exact XOR


@inline
def may_split(job: Boost, node: I64s) -> bool:
    return node[DEPTH] < job.shape.max_depth and node[ROWS] >= job.shape.min_split


@inline
def best_position(job: Boost, cuts: I64s) -> int:
    """Return the feature with the best cut, or −1. Ties go to the first that was drawn."""
    best, best_gain, best_place, last_drawn = -1, NOT_ALLOWED, 0, job.shape.node_features - 1
    for position in range(job.n_varying):
        gain, place = reals(cuts)[position * CUT_WORDS + CUT_GAIN], cuts[position * CUT_WORDS + CUT_PLACE]
        if place >= 0 and gain >= 0.0:
            by_gain = max(place, best_place) <= last_drawn and gain != best_gain
            if best < 0 or (gain > best_gain if by_gain else place < best_place):
                best, best_gain, best_place = position, gain, place
    return best


@inline
def _place_threshold(job: Boost, node: I64s, last_left: int, first_right: int) -> None:
    """Cut midway between two bins' rows, as nearly as a threshold between two bins can."""
    codes, column = job.codes, node[COLUMN]
    knots = column_knots(codes, column)
    point = 0.5 * knots[(last_left + 1) << codes.knot_bits] + 0.5 * knots[1 + (first_right << codes.knot_bits)]
    if first_right >= job.n_bins[column]:
        last_left = MISSING - 1
    while last_left + 1 < first_right and knots[(last_left + 2) << codes.knot_bits] <= point:
        last_left += 1
    split = Split(0.0, column, (last_left << 8) + 255, min((last_left + 1) << 8, MISSING_CODE), 0, point)
    node[CUT], reals(node)[THRESHOLD] = last_left, threshold_of(codes, split)


@inline
def _next_occupied(form: Form, bins: Bins, bin_: int) -> int:
    """Return the first bin after this one that has rows, or the number of bins."""
    weight, step = read_cell(form, bins, bin_).h, 128
    while step:
        bin_ += step * (bin_ + step < bins.size and read_cell(form, bins, bin_ + step).h == weight)
        step >>= 1
    return bin_ + 1


@inline
def make_split(job: Boost, tree: Tree, node: I64s, slot: I64s, position: int, turned: int) -> None:
    """Record a cut, if it may be made. Missing values that a node, or a level, lacks follow its larger hessian."""
    form, units, bins = form_of(job, tree), units_of(job, tree), bins_of(job, slot, position)
    (whole, left), scoring = sides_of(job, form, bins, turned), scoring_for(job, units, node, position)
    gain = cut_gain(job, scoring, form, bins, turned)
    if gain < 0.0:
        return
    low = step_for(scoring, float(left.g), float(left.h))
    high = step_for(scoring, float(whole.g - left.g), float(whole.h - left.h))
    node[COLUMN], reals(node)[GAIN], reals(node)[MIDDLE] = job.varying[position], gain, 0.5 * (low + high) / units.step
    node[TURN] = turned >> 8 if job.shape.symmetric or has_missing(form, bins) else int64(2 * left.h > whole.h)
    last_left = turned & 255
    _place_threshold(
        job, node, last_left, last_left + 1 if job.shape.symmetric else _next_occupied(form, bins, last_left)
    )


@inline
def choose_split(job: Boost, tree: Tree, node: I64s, slot: I64s, cuts: I64s) -> bool:
    """Record a node's best split, if any is worth making, and tell whether one is."""
    position = best_position(job, cuts)
    cut = offset(cuts, position * CUT_WORDS)
    if position < 0 or (reals(cut)[CUT_GAIN] == 0.0 and node[IDLE] == _MOST_IDLE):
        return False
    make_split(job, tree, node, slot, position, cut[CUT_TURNED])
    return True


@inline
def goes_right(bin_: int, cut: int, turn: int) -> bool:
    return (bin_ + turn) & 255 > cut + turn


@inline
def find_leaf(job: Boost, tree: Tree, row: int) -> int:
    leaf = ROOT
    while node_at(tree, leaf)[KEPT]:
        node = node_at(tree, leaf)
        leaf = node[CHILD] + goes_right(coarse_at(job.codes, row, node[COLUMN]), node[CUT], node[TURN])
    return leaf
