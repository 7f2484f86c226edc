"""Build the histograms of a sparse table, in global memory. CPU counterpart: cpu/boost/sparse.py."""

from typing import Any

from numba import int64

from gpuens_kernels.cuda.boost.lanes import own_blocks, own_tree
from gpuens_kernels.cuda.boost.waves import Lists, ids_of, tile_at
from gpuens_kernels.cuda.device import WARP, lane, n_warps, warp
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, U32s
from gpuens_kernels.rules.boost.rows import form_of, planes_of, row_word
from gpuens_kernels.rules.boost.tree import (
    DEPTH,
    LARGE_SLOT,
    N_TILES,
    OWN_ROWS,
    SUBTRACTS,
    Boost,
    Tree,
    all_planes,
    part_of,
    plane_size,
    slot_at,
)
from gpuens_kernels.rules.boost.waves import begin_of, child_of, is_built, slot_of
from gpuens_kernels.rules.memory import atomic_add, offset
from gpuens_kernels.rules.table import cell_of_entry


@inline
def _add_rows(job: Any, tree: Tree, plane: int, ids: U32s, place: int, end: int, cells: I64s) -> int:
    """Return the total of this warp's rows."""
    sparse, form, total = job.codes.sparse, form_of(job, tree), 0
    part = part_of(job, tree, plane // planes_of(form))
    while place < end:
        row = int64(ids[place])
        word, entry = row_word(job, part, form, plane % planes_of(form), row), sparse.starts[row] + lane()
        while entry < sparse.starts[row + 1]:
            atomic_add(cells, cell_of_entry(sparse, entry), word)
            entry += WARP
        total, place = total + word, place + n_warps()
    return total


@kernel(threads=256)
def scatter_wave(job: Boost, lists: Lists) -> None:
    """A tree's blocks stride over its tiles, their warps over the rows, and lanes over a row's entries."""
    tree, (tile, step) = own_tree(job), own_blocks(job)
    while tile < tree.state[N_TILES]:
        entry, tile_begin, tile_end = tile_at(job, lists, tree, tile)
        for side in range(2):
            child, start = child_of(tree, entry, side), begin_of(tree, entry, side)
            begin, end = max(tile_begin, start) + warp(), min(tile_end, start + child[OWN_ROWS])
            for plane in range(all_planes(job, tree) * (begin < end and is_built(job, tree, entry, side))):
                cells = offset(slot_at(job, tree, slot_of(tree, entry, side)), plane * plane_size(job))
                total = _add_rows(job, tree, plane, ids_of(job, lists, tree, child[DEPTH]), begin, end, cells)
                if lane() == 0:
                    atomic_add(cells, 0, total)
                    if entry[SUBTRACTS]:
                        atomic_add(slot_at(job, tree, entry[LARGE_SLOT]), plane * plane_size(job), -total)
        tile += step
