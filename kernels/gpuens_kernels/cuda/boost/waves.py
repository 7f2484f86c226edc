"""Plan each wave, and partition its nodes. CPU counterparts: cpu/boost/rounds.py and shards.py."""

from typing import NamedTuple

from numba import cuda, int64

from gpuens_kernels.cuda.boost.lanes import own_blocks, own_threads, own_tree
from gpuens_kernels.cuda.device import WARP, block_size, lane, thread, warp
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.cuda.warp import ballot, lanes_before, reserve, warp_sum
from gpuens_kernels.jit import choice, inline
from gpuens_kernels.pointers import I32s, I64s, U8s, U32s
from gpuens_kernels.rules.bits import count_ones
from gpuens_kernels.rules.boost.rows import form_of, pack_row
from gpuens_kernels.rules.boost.splits import goes_right
from gpuens_kernels.rules.boost.tree import (
    BEGIN,
    CELLS,
    COLUMN,
    CUT,
    DEPTH,
    FIRST_TILE,
    LARGE_SLOT,
    N_ENTRIES,
    N_TILES,
    NODE,
    OWN_ROWS,
    ROWS,
    SMALL_SLOT,
    SUBTRACTS,
    TURN,
    Boost,
    Tree,
    all_planes,
    entry_at,
    node_at,
    part_of,
    slot_at,
)
from gpuens_kernels.rules.boost.waves import child_of, choose, is_searched, open_entry, settle, start_tree
from gpuens_kernels.rules.memory import atomic_add, offset
from gpuens_kernels.rules.table import coarse_at, is_sparse

#: A lane notes the sides of its rows in one word.
MOST_TILE_ROWS = 64 * 256


class Lists(NamedTuple):
    """Each node's rows, and the wave's *tiles*: the runs of them that one block takes."""

    by_column: U8s  # [stride, n_rows]  the bins again: one column fits the cache
    ids: U32s  # [n_lanes, 2, n_rows]  a node's rows are in the half that its depth selects, in any order
    tile_rows: int
    max_tiles: int
    owners: I32s  # [n_lanes, max_tiles]  each tile's entry


@inline
def ids_of(job: Boost, lists: Lists, tree: Tree, depth: int) -> U32s:
    return offset(lists.ids, (2 * tree.lane + (depth & 1)) * job.codes.n_rows)


@inline
def tile_at(job: Boost, lists: Lists, tree: Tree, tile: int) -> tuple[I64s, int, int]:
    """Return a tile's entry, and where it begins and ends."""
    entry = entry_at(job, tree, lists.owners[tree.lane * lists.max_tiles + tile])
    node = node_at(tree, entry[NODE])
    begin = node[BEGIN] + (tile - entry[FIRST_TILE]) * lists.tile_rows
    return entry, begin, min(begin + lists.tile_rows, node[BEGIN] + node[OWN_ROWS])


@inline
def _list_tiles(job: Boost, lists: Lists, tree: Tree, index: int) -> None:
    entry = entry_at(job, tree, index)
    count = (node_at(tree, entry[NODE])[OWN_ROWS] + lists.tile_rows - 1) // lists.tile_rows * is_searched(entry)
    first = atomic_add(tree.state, N_TILES, count)
    entry[FIRST_TILE] = first
    for tile in range(first, first + count):
        lists.owners[tree.lane * lists.max_tiles + tile] = index


@kernel(threads=32)
def start_trees(job: Boost, lists: Lists) -> None:
    """A block for each tree."""
    if thread() == 0:
        start_tree(job, own_tree(job))
        _list_tiles(job, lists, own_tree(job), 0)


@kernel(threads=256)
def plan_wave(job: Boost, lists: Lists) -> None:
    """A block for each tree: its threads stride over the last wave's children, and then over the next one's entries."""
    tree, child, index = own_tree(job), thread(), thread()
    while child < 2 * tree.state[N_ENTRIES]:
        settle(job, tree, child >> 1, child & 1)
        child += block_size()
    cuda.syncthreads()
    if thread() == 0:
        choose(job, tree)
        tree.state[N_TILES] = 0
    cuda.syncthreads()
    while index < tree.state[N_ENTRIES]:
        open_entry(job, tree, index)
        _list_tiles(job, lists, tree, index)
        index += block_size()


@inline
def _clear_slots(job: Boost, tree: Tree) -> None:
    """Warps stride over the columns of the histograms that are to be built."""
    (item, step), n_columns = own_threads(job), all_planes(job, tree) * job.sizes.width
    while item >> 5 < 2 * tree.state[N_ENTRIES] * n_columns:
        child, column = (item >> 5) // n_columns, (item >> 5) % n_columns
        entry = entry_at(job, tree, child >> 1)
        if is_searched(entry) and not (child & 1 and entry[SUBTRACTS]):
            cells = slot_at(job, tree, entry[LARGE_SLOT if child & 1 else SMALL_SLOT])
            for part in range(256 // WARP):
                cells[CELLS * column + WARP * part + lane()] = 0
            if is_sparse(job.codes) and 256 + lane() < CELLS:
                cells[CELLS * column + 256 + lane()] = 0
        item += step


@inline
def _row_at(ids: U32s, entry: I64s, place: int) -> int:
    return int64(ids[place]) if entry[NODE] else place


@inline
def _enter_row(job: Boost, tree: Tree, row: int) -> bool:
    """Pack a row's pairs, as the first wave meets it. Tell whether it is sampled."""
    form, is_sampled = form_of(job, tree), tree.pairs[job.codes.n_rows + row] != 0
    for part in range(job.sizes.n_parts * form.packed):
        pack_row(job, part_of(job, tree, part), form, row)
    return is_sampled


_bin_at = choice(
    lambda codes, lists, row, column: int64(lists.by_column[column * codes.n_rows + row]),
    sparse=lambda codes, lists, row, column: coarse_at(codes, row, column),
)


@inline
def _partition_run(job: Boost, lists: Lists, tree: Tree, entry: I64s, begin: int, end: int) -> None:
    """A warp reserves room for its rows at both ends of their node, and moves them there."""
    node, n_steps = node_at(tree, entry[NODE]), (end - begin + WARP - 1) >> 5
    source, target = ids_of(job, lists, tree, node[DEPTH]), ids_of(job, lists, tree, node[DEPTH] + 1)
    column, cut, turn, sides, n_right = node[COLUMN], node[CUT], node[TURN], 0, 0
    for step in range(n_steps):
        if begin + WARP * step + lane() < end:
            row = _row_at(source, entry, begin + WARP * step + lane())
            is_right = (
                goes_right(_bin_at(job.codes, lists, row, column), cut, turn)
                if entry[NODE]
                else not _enter_row(job, tree, row)
            )
            sides, n_right = sides | int64(is_right) << step, n_right + is_right
    n_right = warp_sum(n_right)
    left = node[BEGIN] + reserve(child_of(tree, entry, 0), OWN_ROWS, end - begin - n_right)
    right = node[BEGIN] + node[OWN_ROWS] - n_right - reserve(child_of(tree, entry, 1), OWN_ROWS, n_right)
    if lane() < 2:
        atomic_add(child_of(tree, entry, lane()), ROWS, n_right if lane() else end - begin - n_right)
    for step in range(n_steps):
        is_right = (sides >> step) & 1 != 0
        rights = ballot(is_right)
        if begin + WARP * step + lane() < end:
            place = right + lanes_before(rights) if is_right else left + lanes_before(~rights)
            target[place] = _row_at(source, entry, begin + WARP * step + lane())
        left, right = left + WARP - count_ones(rights), right + count_ones(rights)


@kernel(threads=256)
def partition_wave(job: Boost, lists: Lists) -> None:
    """A tree's blocks stride over its tiles, and each of their warps takes an equal run of a tile."""
    tree, (tile, step) = own_tree(job), own_blocks(job)
    _clear_slots(job, tree)
    while tile < tree.state[N_TILES]:
        entry, begin, end = tile_at(job, lists, tree, tile)
        share = (end - begin + block_size() - 1) // block_size() * WARP
        if begin + warp() * share < end:
            _partition_run(job, lists, tree, entry, begin + warp() * share, min(begin + (warp() + 1) * share, end))
        tile += step
