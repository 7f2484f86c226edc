"""The memory of a batch of trees, and the nodes that wait in it.

A node is a range of *entries*, each a row id and its pair. All trees' entries lie back to back, in two halves: a node
at an even depth is in the first, and its children take the same range of the second.

With s = `Job.slots_per_row`, a tree with n entries owns sn slots for its finished nodes, and a node with n entries
owns the sn − 2 that start at its `free`. So every node knows its slot with no counter, and dropping the unused slots
leaves the CPU's order.
"""

from typing import NamedTuple

from numba import int32, int64, uint32

from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I32s, I64s, U8s, U32s
from gpuens_kernels.rules.bits import bits_float, float_bits
from gpuens_kernels.rules.buckets import Split
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import atomic_add, offset
from gpuens_kernels.rules.nodes import counted_gain, write_split
from gpuens_kernels.rules.random import child_key

NODE_WORDS = 4
SPLIT_WORDS = 3
_LOW_WORD = 0xFFFFFFFF


class Batch(NamedTuple):
    """It has fewer than 2**32 slots."""

    first_tree: int
    n_trees: int
    n_entries: int
    slots_per_row: int
    bounds: I64s  # [n_trees + 1]  each tree's first entry
    weights: I64s  # [n_trees]  each tree's, if the job needs them
    ids: U32s  # [2, n_entries]
    pairs: I64s  # [2, n_entries, 2]
    features: I32s  # [n_trees, n_varying]  each tree's shuffled columns
    nodes: I64s  # [slots, 2]
    used: U8s  # [slots]
    gains: I64s  # [n_trees, n_columns]


class Node(NamedTuple):
    """A node that is not yet a split or a leaf."""

    begin: int
    end: int
    depth: int
    tree: int  # within the batch
    slot: int
    free: int
    key: int


@inline
def make_node(begin: int, end: int, depth: int, tree: int, slot: int, free: int, key: int) -> Node:
    """Return a node whose fields take no more registers than they need."""
    return Node(int32(begin), int32(end), int32(depth), int32(tree), uint32(slot), uint32(free), key)


@inline
def _two(low: int, high: int) -> int:
    return int64(low) | (int64(high) << 32)


@inline
def _halves(word: int) -> tuple[int, int]:
    return word & _LOW_WORD, (word >> 32) & _LOW_WORD


@inline
def store_node(table: I64s, index: int, node: Node) -> None:
    words = offset(table, index * NODE_WORDS)
    words[0], words[1] = _two(node.begin, node.end), _two(node.depth, node.tree)
    words[2], words[3] = _two(node.slot, node.free), node.key


@inline
def load_node(table: I64s, index: int) -> Node:
    words = offset(table, index * NODE_WORDS)
    (begin, end), (depth, tree), (slot, free) = _halves(words[0]), _halves(words[1]), _halves(words[2])
    return make_node(begin, end, depth, tree, slot, free, words[3])


@inline
def pack_split(split: Split) -> tuple[int, int, int]:
    """Return a split as three words, to store or to pass between lanes."""
    place = _two(split.last_left | (split.first_right << 16), split.missing | (split.feature << 2))
    return float_bits(split.gain), place, float_bits(split.point)


@inline
def unpack_split(gain: int, place: int, point: int) -> Split:
    cut, feature = _halves(place)
    codes = int32(cut & 0xFFFF), int32(cut >> 16)
    return Split(bits_float(gain), int32(feature >> 2), codes[0], codes[1], int32(feature & 3), bits_float(point))


@inline
def store_split(table: I64s, index: int, split: Split) -> None:
    words = offset(table, index * SPLIT_WORDS)
    words[0], words[1], words[2] = pack_split(split)


@inline
def load_split(table: I64s, index: int) -> Split:
    words = offset(table, index * SPLIT_WORDS)
    return unpack_split(words[0], words[1], words[2])


@inline
def child_of(job: Job, node: Node, n_left: int, side: int) -> Node:
    middle = node.begin + n_left
    begin, end, owned = (
        (middle, int64(node.end), job.slots_per_row * n_left) if side else (int64(node.begin), middle, 2)
    )
    free = int64(node.free)
    return make_node(begin, end, node.depth + 1, node.tree, free + side, free + owned, child_key(node.key, side))


@inline
def record_split(job: Job, batch: Batch, node: Node, split: Split, n_left: int) -> None:
    """Finish a node as a split. One thread calls this."""
    n_right, tree_weight = node.end - node.begin - n_left, batch.weights[node.tree]
    write_split(job, batch.nodes, node.slot, split, node.free, n_left, n_right, tree_weight)
    batch.used[node.slot] = 1
    atomic_add(batch.gains, node.tree * job.n_columns + split.feature, counted_gain(job, split.gain))
