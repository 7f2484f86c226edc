"""Build the histograms of a sparse table. Each member takes its own columns, and touches only those with entries."""

from typing import Any

from numba import int64

from gpuens_kernels.cpu.boost.histograms import accumulate
from gpuens_kernels.cpu.boost.shards import rows_of
from gpuens_kernels.cpu.compiler import prefetch
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I32s, I64s, U32s
from gpuens_kernels.rules.boost.rows import form_of, planes_of, row_word
from gpuens_kernels.rules.boost.tree import (
    CHILD,
    LARGE_SLOT,
    NODE,
    SUBTRACTS,
    Tree,
    all_planes,
    entry_at,
    node_at,
    part_of,
    plane_size,
    slot_at,
)
from gpuens_kernels.rules.boost.waves import is_built, slot_of
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.table import cell_of_entry

_AHEAD = 4  # rows


@inline
def marks_of(team: Any, slot: int) -> I32s:
    return offset(team.sparse.marks, slot * team.sparse.n_columns)


@inline
def _own_columns(team: Any, job: Any, member: int) -> tuple[int, int]:
    first, end = team.bundles.first_owned[member], team.bundles.first_owned[member + 1]
    return (int64(job.varying[first]), int64(job.varying[end - 1]) + 1) if first < end else (0, 0)


@inline
def _clear(job: Any, cells: I64s, marks: I32s, first: int, end: int) -> None:
    first_bins = job.codes.sparse.first_bins
    for column in range(first, end):
        for plane in range(marks[column]):
            for cell in range(first_bins[column], first_bins[column + 1]):
                cells[plane * plane_size(job) + cell] = 0
        marks[column] = 0


@inline
def _first_entry(sparse: Any, row: int, column: int) -> int:
    """Return where a row's entries from this column on begin."""
    place, count = sparse.starts[row], sparse.starts[row + 1] - sparse.starts[row]
    while count * column:
        is_before = sparse.columns[place + (count >> 1)] < column
        place, count = place + is_before * ((count >> 1) + 1), count - is_before >> 1
    return place


@inline
def _add_rows(
    job: Any, tree: Tree, plane: int, rows: U32s, count: int, cells: I64s, marks: I32s, first: int, end: int
) -> int:
    """Return the rows' total."""
    sparse, form, total = job.codes.sparse, form_of(job, tree), 0
    part, word_number = part_of(job, tree, plane // planes_of(form)), plane % planes_of(form)
    for place in range(count):
        prefetch(sparse.starts, rows[place + 3 * _AHEAD])
        for step in range(0, 64, 16):
            prefetch(sparse.columns, sparse.starts[rows[place + 2 * _AHEAD]] + step)
            prefetch(sparse.codes, sparse.starts[rows[place + 2 * _AHEAD]] + step)
        row, later = int64(rows[place]), int64(rows[place + 1])
        for entry in range(_first_entry(sparse, later, first), _first_entry(sparse, later, end)):
            prefetch(cells, cell_of_entry(sparse, entry))
        word = row_word(job, part, form, word_number, row)
        for entry in range(_first_entry(sparse, row, first), _first_entry(sparse, row, end)):
            cells[cell_of_entry(sparse, entry)] += word
            marks[sparse.columns[entry]] = plane + 1
        total += word
    return total


@inline
def _add_columns(team: Any, job: Any, tree: Tree, plane: int, cells: I64s, marks: I32s, first: int, end: int) -> int:
    """Do `_add_rows` for the root, whose cells are then written in order. The words of other rows are zeros."""
    entries, form, total = team.sparse.columns, form_of(job, tree), 0
    part, word_number = part_of(job, tree, plane // planes_of(form)), plane % planes_of(form)
    for column in range(first, end):
        own, marks[column] = offset(cells, job.codes.sparse.first_bins[column]), plane + 1
        for entry in range(entries.starts[column], entries.starts[column + 1]):
            own[(entries.codes[entry] >> 8) + 1 & 255] += row_word(job, part, form, word_number, entries.rows[entry])
    for row in range(job.codes.n_rows):
        total += row_word(job, part, form, word_number, row)
    return total


@inline
def _complete(job: Any, cells: I64s, marks: I32s, first: int, end: int, subtracts: bool, parent: I64s) -> None:
    """Make `Bins` of the marked columns."""
    for column in range(first, end):
        for plane in range(marks[column]):
            home, size = plane * plane_size(job) + job.codes.sparse.first_bins[column] + 1, int64(job.n_bins[column])
            stored = 0
            for cell in range(home - 1, home + size):
                stored += cells[cell]
            cells[home + (job.codes.sparse.zeros[column] >> 8)] -= stored
            accumulate(offset(cells, home), size, -1, subtracts, offset(parent, home))


@inline
def build(team: Any, job: Any, tree: Tree, index: int, member: int, by_rows: bool) -> None:
    """Do a member's share, which leaves its `Bins` complete once member 0 has written the totals."""
    entry, (first, end) = entry_at(job, tree, index), _own_columns(team, job, member)
    parent = slot_at(job, tree, entry[LARGE_SLOT])
    for side in range(2):
        if is_built(job, tree, entry, side):
            cells, marks = slot_at(job, tree, slot_of(tree, entry, side)), marks_of(team, slot_of(tree, entry, side))
            _clear(job, cells, marks, first, end)
            for plane in range(all_planes(job, tree)):
                start, total = plane * plane_size(job), 0
                by_columns = entry[NODE] == 0 and not form_of(job, tree).counted
                if by_columns:
                    total = _add_columns(team, job, tree, plane, offset(cells, start), marks, first, end)
                for shard in range(0 if by_columns else team.size):
                    rows, count = rows_of(job, team, tree, shard, node_at(tree, entry[NODE])[CHILD] + side)
                    total += _add_rows(job, tree, plane, rows, count, offset(cells, start), marks, first, end)
                if member == 0:
                    parent[start] -= total * entry[SUBTRACTS]
                    cells[start] = total
            _complete(job, cells, marks, first, end, entry[SUBTRACTS] != 0, parent)
