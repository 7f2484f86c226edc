"""Build the histograms of a node's children. Members share large nodes by rows, and small ones by bundles."""

from numba import int64

from gpuens_kernels.cpu import simd
from gpuens_kernels.cpu.boost.adding import GROUP, VECTOR_WORDS, add_rows
from gpuens_kernels.cpu.boost.shards import Team, rows_of
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.boost.cuts import bins_of
from gpuens_kernels.rules.boost.tree import (
    CELLS,
    CHILD,
    LARGE_SLOT,
    NODE,
    ROWS,
    SUBTRACTS,
    Boost,
    Tree,
    all_planes,
    entry_at,
    node_at,
    plane_size,
    slot_at,
)
from gpuens_kernels.rules.boost.waves import child_of, is_built, slot_of
from gpuens_kernels.rules.codes import MISSING
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.table import is_sparse

_SHARED_ROWS = 512  # for each member: with fewer, adding up the members' histograms costs more than it saves


@inline
def is_shared_by_rows(job: Boost, team: Team, tree: Tree, entry: I64s, side: int) -> bool:
    is_large = team.size > 1 and child_of(tree, entry, side)[ROWS] >= _SHARED_ROWS * team.size
    return (
        is_large
        and not is_sparse(job.codes)
        and team.bundles.size < 2 * GROUP * team.size
        and is_built(job, tree, entry, side)
    )


@inline
def _clear(cells: I64s, size: int) -> None:
    cells[MISSING] = 0
    for cell in range(size):
        cells[cell] = 0


@inline
def _merge(cells: I64s, other: I64s, size: int) -> None:
    cells[MISSING] += other[MISSING]
    for cell in range(size):
        cells[cell] += other[cell]


@inline
def _shard_cells(job: Boost, team: Team, tree: Tree, shard: int, index: int, side: int) -> I64s:
    return offset(
        team.cells, ((side * job.sizes.wave + index) * team.size + shard) * all_planes(job, tree) * plane_size(job)
    )


@inline
def build(team: Team, job: Boost, tree: Tree, index: int, member: int, by_rows: bool) -> None:
    """Do a member's share: first `by_rows` if any child is shared so, and then for its own bundles."""
    entry, owned = entry_at(job, tree, index), team.bundles.first_owned
    first, end = (0, team.bundles.size) if by_rows else (int64(owned[member]), int64(owned[member + 1]))
    for side in range(2):
        is_shared = is_shared_by_rows(job, team, tree, entry, side)
        if not (is_shared if by_rows else is_built(job, tree, entry, side)):
            continue
        cells = (
            _shard_cells(job, team, tree, member, index, side)
            if by_rows
            else slot_at(job, tree, slot_of(tree, entry, side))
        )
        for plane in range(all_planes(job, tree)):
            for bundle in range(first, end):
                start, size = plane * plane_size(job) + CELLS * bundle, int64(team.bundles.n_codes[bundle])
                _clear(offset(cells, start), size)
                for shard in range(team.size if is_shared and not by_rows else 0):
                    _merge(offset(cells, start), offset(_shard_cells(job, team, tree, shard, index, side), start), size)
        for shard in range(member * by_rows, member + 1 if by_rows else 0 if is_shared else team.size):
            rows, count = rows_of(job, team, tree, shard, node_at(tree, entry[NODE])[CHILD] + side)
            add_rows(
                job, team.bundles, tree, rows, count, cells, first, end, offset(team.vectors, member * VECTOR_WORDS)
            )


@inline
def _unbundle(job: Boost, team: Team, bundle: int, plane: I64s) -> None:
    """Write the cells of a bundle's joined columns."""
    bundles, joined, total = team.bundles, offset(plane, CELLS * bundle), 0
    for code in range(bundles.n_codes[bundle]):
        total += joined[code]
    for strand in range(bundles.first_strands[bundle], bundles.first_strands[bundle + 1]):
        bins, rest = bins_of(job, plane, bundles.positions[strand]), 0
        _clear(bins.cells, bins.size)
        for other in range(bundles.first_others[strand], bundles.first_others[strand + 1]):
            bins.cells[bundles.others[2 * other + 1]] += joined[bundles.others[2 * other]]
            rest += joined[bundles.others[2 * other]]
        bins.cells[bundles.usual_bins[strand]] = total - rest


@inline
def accumulate(cells: I64s, size: int, missing: int, subtracts: bool, parent: I64s) -> None:
    """Turn a column's cells into running sums, and take these from its parent's if it `subtracts`."""
    total = 0
    for bin_ in range(0, size - 7, 8):
        own = simd.running_sums(simd.load(cells, bin_, 8))
        sums, total = simd.add(own, simd.splat(own, total)), total + simd.element(own, 7)
        simd.store(cells, bin_, sums)
        if subtracts:
            simd.store(parent, bin_, simd.subtract(simd.load(parent, bin_, 8), sums))
    for bin_ in range(size & -8, size):
        total += cells[bin_]
        cells[bin_] = total
        if subtracts:
            parent[bin_] -= total
    if subtracts:
        parent[missing] -= cells[missing]


@inline
def complete(team: Team, job: Boost, tree: Tree, entry: I64s, bundle: int) -> None:
    """Make `Bins` of a bundle's drawn columns, in both children."""
    bundles, parent = team.bundles, slot_at(job, tree, entry[LARGE_SLOT])
    first, end = bundles.first_strands[bundle], bundles.first_strands[bundle + 1]
    for side in range(2):
        for plane in range(all_planes(job, tree) * is_built(job, tree, entry, side)):
            cells = offset(slot_at(job, tree, slot_of(tree, entry, side)), plane * plane_size(job))
            if end - first > 1:
                _unbundle(job, team, bundle, cells)
            for strand in range(first, end):
                if team.places[strand] >= 0:
                    bins = bins_of(job, cells, bundles.positions[strand])
                    above = offset(parent, plane * plane_size(job) + job.homes[bundles.positions[strand]])
                    accumulate(bins.cells, bins.size, MISSING, entry[SUBTRACTS] != 0, above)
