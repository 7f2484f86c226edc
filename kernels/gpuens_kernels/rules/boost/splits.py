"""Give a node the best of its features' cuts, and route rows through it."""

from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.boost.cuts import NOT_ALLOWED, Units
from gpuens_kernels.rules.boost.tree import (
    CHILD,
    COLUMN,
    CUT,
    CUT_GAIN,
    CUT_LEFT,
    CUT_PLACE,
    CUT_RIGHT,
    CUT_STEPS,
    CUT_TURN,
    CUT_WORDS,
    DEPTH,
    GAIN,
    IDLE,
    KEPT,
    MIDDLE,
    ROOT,
    ROWS,
    TURN,
    VALUE,
    Boost,
    Tree,
    node_at,
    reals,
)
from gpuens_kernels.rules.buckets import Split, threshold_of
from gpuens_kernels.rules.codes import MISSING, MISSING_CODE, knots_per_column
from gpuens_kernels.rules.memory import offset

_MOST_IDLE = 2  # splits in a row that gain nothing, which classic trees try so that they can learn an exact XOR


@inline
def may_split(job: Boost, node: I64s) -> bool:
    return node[DEPTH] < job.shape.max_depth and node[ROWS] >= job.shape.min_split


@inline
def in_gain_units(job: Boost, units: Units, amount: float) -> float:
    return amount * (units.total * (units.g / units.h) if job.problem.classic else units.g) * (units.g / units.h)


@inline
def _best_position(job: Boost, cuts: I64s) -> int:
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
    """Cut midway between the node's rows, as nearly as a threshold between two bins can."""
    codes, column = job.codes, node[COLUMN]
    knots = offset(codes.knots, column * knots_per_column(codes.knot_bits))
    point = 0.5 * knots[(last_left + 1) << codes.knot_bits] + 0.5 * knots[1 + (first_right << codes.knot_bits)]
    if first_right >= job.n_bins[column]:
        last_left = MISSING - 1
    while last_left + 1 < first_right and knots[(last_left + 2) << codes.knot_bits] <= point:
        last_left += 1
    split = Split(0.0, column, (last_left << 8) + 255, min((last_left + 1) << 8, MISSING_CODE), 0, point)
    node[CUT], reals(node)[VALUE] = last_left, threshold_of(codes, split)


@inline
def choose_split(job: Boost, units: Units, node: I64s, cuts: I64s) -> bool:
    """Record a node's best split, and tell whether it is worth making."""
    position = _best_position(job, cuts)
    if position < 0:
        return False
    cut = offset(cuts, position * CUT_WORDS)
    gain = reals(cut)[CUT_GAIN]
    if gain < in_gain_units(job, units, job.shape.min_gain):
        return False
    if gain == 0.0 and (not job.problem.classic or node[IDLE] == _MOST_IDLE):
        return False
    node[COLUMN], node[TURN] = job.varying[position], cut[CUT_TURN]
    _place_threshold(job, node, cut[CUT_LEFT], cut[CUT_RIGHT])
    reals(node)[GAIN], reals(node)[MIDDLE] = gain, 0.5 * reals(cut)[CUT_STEPS] * (units.h / units.g)
    return True


@inline
def goes_right(bin_: int, cut: int, turn: int) -> bool:
    return (bin_ + turn) & 255 > cut + turn


@inline
def find_leaf(job: Boost, tree: Tree, row: int) -> int:
    leaf, bins = ROOT, offset(job.codes.coarse, row * job.codes.stride)
    while node_at(tree, leaf)[KEPT]:
        node = node_at(tree, leaf)
        leaf = node[CHILD] + goes_right(bins[node[COLUMN]], node[CUT], node[TURN])
    return leaf
