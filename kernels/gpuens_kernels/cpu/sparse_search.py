"""Find the split of a node of a sparse table, in time that follows the entries of its drawn columns.

A column is searched on a short list of rows: those with an entry, and a few that stand for all the gaps. The sums on
either side of every cut are the node's own, so the dense search finds the same split. Several outputs and medians look
their rows' targets up, and so search the node's whole list.
"""

from typing import Any

from numba import int64

from gpuens_kernels.cpu.buckets import pad
from gpuens_kernels.cpu.search import note_usable, try_features
from gpuens_kernels.cpu.workspace import LANES, Rows
from gpuens_kernels.jit import choice, inline
from gpuens_kernels.rules.buckets import NO_GAIN, Split, goes_left, no_split
from gpuens_kernels.rules.draw import draw_for, features_wanted, keeps_drawing, next_entry
from gpuens_kernels.rules.gain import Totals
from gpuens_kernels.rules.table import find_entry

_ENTRIES_PER_LOOK_UP = 12  # that can be scanned in the time of one search of a row


@inline
def _stamp_columns(job: Any, work: Any, rows: Rows) -> int:
    """In a small node, give the columns that have entries a new stamp. Return the least stamp of any that may have."""
    sparse, stamps = job.codes.sparse, work.sparse.stamps
    if 2 * rows.size * job.n_columns > job.codes.n_rows * job.max_features + 8 * job.n_columns:
        return 0
    stamps[job.n_columns] = stamp = stamps[job.n_columns] + 1
    for place in range(rows.size):
        for entry in range(sparse.starts[rows.ids[place]], sparse.starts[rows.ids[place] + 1]):
            stamps[sparse.columns[entry]] = stamp
    return stamp


@inline
def _find_entries(job: Any, work: Any, rows: Rows, column: int) -> int:
    """Fill `found`, and return its length."""
    columns, found, count = work.sparse.columns, work.sparse.found, 0
    if rows.size * _ENTRIES_PER_LOOK_UP < columns.starts[column + 1] - columns.starts[column]:
        for place in range(rows.size):
            entry = find_entry(job.codes.sparse, int64(rows.ids[place]), column)
            found[count], count = place << 16 | job.codes.sparse.codes[max(entry, 0)], count + (entry >= 0)
        return count
    for entry in range(columns.starts[column], columns.starts[column + 1]):
        place = int64(work.sparse.places[columns.rows[entry]]) - 1
        found[count], count = place << 16 | columns.codes[entry], count + (place >= 0)
    return count


@inline
def _list(work: Any, place: int, row: int, weight: int, value: int, code: int) -> int:
    work.sparse.ids[place], work.buckets[place] = row, code >> 8 & 255
    work.sparse.pairs[2 * place], work.sparse.pairs[2 * place + 1] = weight, value
    return place + 1


@inline
def _list_entry(work: Any, rows: Rows, place: int, found: int) -> None:
    own = found >> 16
    _list(work, place, rows.ids[own], rows.pairs[2 * own], rows.pairs[2 * own + 1], found)


@inline
def _filled(job: Any, work: Any, rows: Rows, count: int, size: int, value: int, zero: int) -> Rows:
    """Add rows of no weight, until the gaps are as many as any rule that counts rows can tell apart."""
    while size < min(rows.size, count + max(job.min_leaf, 2)):
        size = _list(work, size, job.codes.n_rows, 0, value, zero)
    return Rows(size, work.sparse.ids, work.sparse.pairs)


@inline
def _short_pairs(job: Any, work: Any, rows: Rows, node: Totals, count: int, zero: int) -> Rows:
    weight, value = node.weight, node.value
    for place in range(count):
        _list_entry(work, rows, place, work.sparse.found[place])
        weight, value = weight - work.sparse.pairs[2 * place], value - work.sparse.pairs[2 * place + 1]
    size = _list(work, count, job.codes.n_rows, weight, value, zero) if count < rows.size else count
    return _filled(job, work, rows, count, size, 0, zero)


@inline
def _short_classes(job: Any, work: Any, rows: Rows, node: Totals, count: int, zero: int) -> Rows:
    """Each run has its entries, and then one row for its gaps. This sets `run_ends`."""
    tallies, found, size, label = work.sparse.tallies, work.sparse.found, 0, 0
    for index in range(count):
        label = int64(rows.pairs[2 * (found[index] >> 16) + 1])
        tallies[2 * label] += 1
        tallies[2 * label + 1] += rows.pairs[2 * (found[index] >> 16)]
    for run in range(work.n_runs[0]):
        label = int64(rows.pairs[2 * work.sparse.run_ends[run] + 1])
        rest = work.run_weights[run + 1] - work.run_weights[run] - tallies[2 * label + 1]
        tallies[2 * label + 1], size = size, size + tallies[2 * label]  # now where its next entry goes
        work.run_ends[run + 1] = size = _list(work, size, job.codes.n_rows, rest, label, zero) if rest else size
    for index in range(count):
        cursor = 2 * rows.pairs[2 * (found[index] >> 16) + 1] + 1
        _list_entry(work, rows, tallies[cursor], found[index])
        tallies[cursor] += 1
    short = _filled(job, work, rows, count, size, label, zero)
    work.run_ends[work.n_runs[0]] = short.size
    for run in range(work.n_runs[0]):
        label = int64(rows.pairs[2 * work.sparse.run_ends[run] + 1])
        tallies[2 * label] = tallies[2 * label + 1] = 0
    return short


@inline
def _all_rows(job: Any, work: Any, rows: Rows, node: Totals, count: int, zero: int) -> Rows:
    for place in range(rows.size):
        work.buckets[place] = zero >> 8
    for index in range(count):
        work.buckets[work.sparse.found[index] >> 16] = work.sparse.found[index] >> 8 & 255
    return rows


_rows_to_search = choice(_short_pairs, planes=_all_rows, many_classes=_short_classes)


@inline
def _mark_sides(job: Any, work: Any, rows: Rows, split: Split) -> None:
    gaps_left = goes_left(job.codes, split, job.codes.n_rows, int64(job.codes.sparse.zeros[split.feature]) >> 8)
    for first in range(0, rows.size, LANES):
        work.sides[first >> 5] = ((1 << min(rows.size - first, LANES)) - 1) * gaps_left
    for index in range(_find_entries(job, work, rows, split.feature)):
        place, coarse = work.sparse.found[index] >> 16, work.sparse.found[index] >> 8 & 255
        work.sides[place >> 5] ^= (goes_left(job.codes, split, int64(rows.ids[place]), coarse) != gaps_left) << (
            place & 31
        )


@inline
def best_split(job: Any, work: Any, rows: Rows, node: Totals, key: int) -> Split:
    """Do as the dense `best_split`."""
    (entry, step), wanted, stamp = draw_for(job, key), features_wanted(job, rows.size), _stamp_columns(job, work, rows)
    for place in range(rows.size):
        work.sparse.places[rows.ids[place]] = place + 1
    for run in range(work.n_runs[0] + 1):
        work.sparse.run_ends[run] = work.run_ends[run]
    best, position, found = no_split(), 0, False
    while keeps_drawing(job, position, wanted, found) and not work.stop[0]:
        work.gathered[0] = column = work.features[entry]
        count = _find_entries(job, work, rows, column) if work.sparse.stamps[column] >= stamp else 0
        if count:
            searched = _rows_to_search(job, work, rows, node, count, int64(job.codes.sparse.zeros[column]))
            pad(work.buckets, searched.size, work.buckets[0])
            n_usable = note_usable(job, work, searched, 1)
            best, found = try_features(job, work, searched, node, key, position, n_usable, best), found | (n_usable > 0)
        entry, position = next_entry(job, entry, step), position + 1
    if best.gain > NO_GAIN:
        _mark_sides(job, work, rows, best)
    for place in range(rows.size):
        work.sparse.places[rows.ids[place]] = 0
    for run in range(work.n_runs[0] + 1):
        work.run_ends[run] = work.sparse.run_ends[run]
    return best
