"""Give each level of a symmetric tree one cut: that with the greatest gain over the nodes that may make it.

The other nodes pass all their rows to the left, so a level always has 2**depth nodes, in a row, which share a key.
Gains are added in the order of the nodes. Every node holds a histogram until the cut is known.
"""

from numba import int64

from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.boost.cuts import (
    NOT_ALLOWED,
    bins_of,
    cut_gain,
    has_missing,
    scoring_for,
    sides_of,
    units_of,
)
from gpuens_kernels.rules.boost.rows import form_of
from gpuens_kernels.rules.boost.splits import best_position, make_split, may_split
from gpuens_kernels.rules.boost.tree import (
    COLUMN,
    CUT,
    CUT_GAIN,
    CUT_TURNED,
    DEPTH,
    LEVEL_POSITION,
    LEVEL_START,
    N_PENDING,
    NODE,
    PASSES,
    ROWS,
    SLOT,
    Boost,
    Tree,
    cut_at,
    entry_at,
    node_at,
    reals,
    slot_at,
)


@inline
def new_level(job: Boost, tree: Tree) -> tuple[int, int]:
    """Return the first node of the level that this wave's children are in, and its end."""
    count = 1 << node_at(tree, entry_at(job, tree, 0)[NODE])[DEPTH] + 1
    return count + (count > 1), 2 * count + (count > 1)


@inline
def level_slot(tree: Tree, index: int) -> int:
    """Return a node's slot. A left sibling notes that of the smaller of the two, and a right one the other."""
    left = index - 1 | 1
    right_is_small = node_at(tree, left + 1)[ROWS] < node_at(tree, left)[ROWS]
    return node_at(tree, left + ((index > left) != right_is_small))[SLOT]


@inline
def level_cells(job: Boost, tree: Tree, index: int) -> I64s:
    return slot_at(job, tree, level_slot(tree, index))


@inline
def gain_in_node(job: Boost, tree: Tree, index: int, position: int, turned: int) -> float:
    node = node_at(tree, index)
    if not may_split(job, node):
        return NOT_ALLOWED
    scoring, slot = scoring_for(job, units_of(job, tree), node, position), level_cells(job, tree, index)
    return cut_gain(job, scoring, form_of(job, tree), bins_of(job, slot, position), turned)


@inline
def level_has_missing(job: Boost, tree: Tree, position: int) -> bool:
    (first, end), found = new_level(job, tree), False
    for index in range(first, end):
        bins = bins_of(job, level_cells(job, tree, index), position)
        found |= may_split(job, node_at(tree, index)) and has_missing(form_of(job, tree), bins)
    return found


@inline
def write_level_cut(job: Boost, tree: Tree, position: int, gain: float, turned: int, missing: bool) -> None:
    """Record a feature's best cut. Missing values that the level lacks will follow its larger hessian."""
    (first, end), cut, surplus = new_level(job, tree), cut_at(job, tree, 0, 0, position), 0
    for index in range(first, first if missing else end):
        if may_split(job, node_at(tree, index)):
            bins = bins_of(job, level_cells(job, tree, index), position)
            whole, left = sides_of(job, form_of(job, tree), bins, turned)
            surplus += 2 * left.h - whole.h
    reals(cut)[CUT_GAIN], cut[CUT_TURNED] = gain if gain > 0.0 else NOT_ALLOWED, turned + 256 * (surplus > 0)


@inline
def start_level(job: Boost, tree: Tree) -> None:
    """Choose the cut of the level that is now whole. If there is one, all its nodes are pending."""
    (first, end), position = new_level(job, tree), best_position(job, cut_at(job, tree, 0, 0, 0))
    tree.state[LEVEL_START], tree.state[LEVEL_POSITION] = first, position
    tree.state[N_PENDING] = (end - first) * (position >= 0)


@inline
def take_level_cut(job: Boost, tree: Tree, index: int) -> None:
    node, position = node_at(tree, index), tree.state[LEVEL_POSITION]
    turned = cut_at(job, tree, 0, 0, position)[CUT_TURNED]
    node[COLUMN], node[CUT] = int64(job.varying[position]), PASSES
    if may_split(job, node):
        make_split(job, tree, node, level_cells(job, tree, index), position, turned)
