"""The device's work lists: the open nodes of one depth, from all trees, and the subtrees that wait for a block."""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from gpuens_kernels.cuda.batch import (
    NODE_WORDS,
    SPLIT_WORDS,
    Batch,
    Node,
    child_of,
    load_node,
    load_split,
    make_node,
    record_split,
    store_node,
)
from gpuens_kernels.cuda.device import WARP, grid_warp, grid_warps, lane
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.cuda.warp import reserve
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, U32s
from gpuens_kernels.rules.buckets import NO_GAIN
from gpuens_kernels.rules.draw import may_split
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.random import root_key

OPEN, TILES, TILED, SLABS = range(4)  # `Level.counts`
#: A *piece* is a run of one node's entries: a tile for the partition, or a slab for the histograms.
OWNER, BEGIN, END, FIRST_PIECE, END_PIECE, PIECE_WORDS = range(6)
HISTOGRAM, LAST_TILE, LINK_WORDS = range(3)
#: The same, for the raw kernels.
CONSTANTS = {
    "TILES": TILES,
    "SLABS": SLABS,
    "OWNER": OWNER,
    "BEGIN": BEGIN,
    "END": END,
    "FIRST_PIECE": FIRST_PIECE,
    "END_PIECE": END_PIECE,
    "PIECE_WORDS": PIECE_WORDS,
}


class Tiers(NamedTuple):
    """`Limits`, as they apply to one batch."""

    subtree_rows: int
    tiled_rows: int
    tile_rows: int
    slab_rows: int


class Level(NamedTuple):
    counts: I64s  # [4]  the length of each list
    nodes: I64s  # [open, NODE_WORDS]
    links: I64s  # [open, LINK_WORDS]  a node's place among the tiled ones, or −1; its last tile
    splits: I64s  # [open, SPLIT_WORDS]
    tiles: I64s  # [tiles, PIECE_WORDS]  owned by open nodes
    tiled: I64s  # [tiled]  open nodes that get their histograms from many blocks
    slabs: I64s  # [slabs, PIECE_WORDS]  owned by tiled nodes


class Subtrees(NamedTuple):
    count: I64s  # [1]
    nodes: I64s  # [count, NODE_WORDS]


def empty_level(arrays: Any, n_entries: int, tiers: Tiers) -> Level:
    """Allocate lists that are long enough for any level: its nodes do not overlap, and each is above a known size."""
    n_open, n_tiled = n_entries // (tiers.subtree_rows + 1), n_entries // (tiers.tiled_rows + 1)
    return Level(
        counts=arrays.zeros(4, np.int64),
        nodes=arrays.empty((n_open, NODE_WORDS), np.int64),
        links=arrays.empty((n_open, LINK_WORDS), np.int64),
        splits=arrays.empty((n_open, SPLIT_WORDS), np.int64),
        tiles=arrays.empty((n_entries // tiers.tile_rows + n_open, PIECE_WORDS), np.int64),
        tiled=arrays.empty(n_tiled, np.int64),
        slabs=arrays.empty((n_entries // tiers.slab_rows + n_tiled, PIECE_WORDS), np.int64),
    )


@inline
def _cut_into_pieces(pieces: I64s, counts: I64s, counter: int, size: int, owner: int, node: Node) -> int:
    """List a node's pieces, and return the last."""
    count = (node.end - node.begin + size - 1) // size
    first = reserve(counts, counter, count)
    part = lane()
    while part < count:
        words, begin = offset(pieces, (first + part) * PIECE_WORDS), node.begin + part * size
        words[OWNER], words[BEGIN], words[END] = owner, begin, min(begin + size, node.end)
        words[FIRST_PIECE], words[END_PIECE] = first, first + count
        part += WARP
    return first + count - 1


@inline
def _enlist(job: Job, tiers: Tiers, level: Level, subtrees: Subtrees, node: Node) -> None:
    """Put a node on the lists of its tier. A whole warp calls this."""
    size = node.end - node.begin
    if size <= tiers.subtree_rows:
        index = reserve(subtrees.count, 0, 1)
        if lane() == 0:
            store_node(subtrees.nodes, index, node)
        return
    index, histogram = reserve(level.counts, OPEN, 1), -1
    last_tile = _cut_into_pieces(level.tiles, level.counts, TILES, tiers.tile_rows, index, node)
    if size > tiers.tiled_rows and may_split(job, size, node.depth, node.key):
        histogram = reserve(level.counts, TILED, 1)
        _cut_into_pieces(level.slabs, level.counts, SLABS, tiers.slab_rows, histogram, node)
    if lane() == 0:
        store_node(level.nodes, index, node)
        level.links[index * LINK_WORDS + HISTOGRAM], level.links[index * LINK_WORDS + LAST_TILE] = histogram, last_tile
        if histogram >= 0:
            level.tiled[histogram] = index


@kernel(threads=128)
def enlist_roots(job: Job, batch: Batch, tiers: Tiers, level: Level, subtrees: Subtrees) -> None:
    """Make the first level. Warps stride over the trees."""
    tree = grid_warp()
    while tree < batch.n_trees:
        begin, key = batch.bounds[tree], root_key(job.seed, batch.first_tree + tree)
        slot = batch.slots_per_row * begin
        root = make_node(begin, batch.bounds[tree + 1], 0, tree, slot, slot + 1, key)
        _enlist(job, tiers, level, subtrees, root)
        tree += grid_warps()


@kernel(threads=128)
def enlist_children(
    job: Job, batch: Batch, tiers: Tiers, parents: Level, lefts: U32s, level: Level, subtrees: Subtrees
) -> None:
    """Record a partitioned level's splits, and make the next level of their children.

    Mapping  warps stride over both sides of every open node of `parents`
    Layout   lefts [tiles]: the running count of rows that went left
    """
    item = grid_warp()
    while item < 2 * parents.counts[OPEN]:
        index, side = item >> 1, item & 1
        node, split = load_node(parents.nodes, index), load_split(parents.splits, index)
        if split.gain > NO_GAIN:
            last = parents.links[index * LINK_WORDS + LAST_TILE]
            first = parents.tiles[last * PIECE_WORDS + FIRST_PIECE]
            n_left = int64(lefts[last]) - (int64(lefts[first - 1]) if first else 0)
            if side == 0 and lane() == 0:
                record_split(job, batch, node, split, n_left)
            _enlist(job, tiers, level, subtrees, child_of(job, node, n_left, side))
        item += grid_warps()
