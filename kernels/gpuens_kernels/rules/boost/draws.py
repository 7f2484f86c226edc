"""What chance decides in a node: which features it may split, and how it ranks their cuts."""

from numba import int64

from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.boost.tree import COLUMN, DEPTH, KEY, PARENT, ROOT, Boost, Tree, node_at
from gpuens_kernels.rules.random import cut_bits, derive, fraction, shuffled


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
def _drawn(key: int, place: int, wanted: int, size: int) -> int:
    if place >= 0 and wanted < size:
        place = shuffled(key, 0, place, size)
    return place if place < wanted else -1


@inline
def tree_place(job: Boost, tree: Tree, position: int) -> int:
    """Return a feature's place in the tree's draw, or −1."""
    return _drawn(derive(node_at(tree, ROOT)[KEY], 2), position, job.shape.tree_features, int64(job.n_varying))


@inline
def node_place(job: Boost, tree: Tree, node: I64s, position: int, in_tree: int) -> int:
    """Return a feature's place in the node's draw, or −1 if it need not be searched.

    Classic boosting searches beyond the draw, in case no drawn feature can be cut.
    """
    shape = job.shape
    if job.problem.classic:
        return shuffled(node[KEY], 0, position, int64(job.n_varying))
    if not _may_interact(job, tree, node, job.varying[position]):
        return -1
    place = _drawn(
        derive(node_at(tree, ROOT)[KEY], 3 + node[DEPTH]), in_tree, shape.level_features, shape.tree_features
    )
    return _drawn(node[KEY], place, shape.node_features, shape.level_features)


@inline
def jittered(job: Boost, key: int, position: int, bin_: int, gain: float) -> float:
    """Return the figure by which the node with this key ranks a cut. It has the sign of the gain."""
    return gain * (1.0 - job.shape.jitter * fraction(derive(cut_bits(key, position), bin_)))
