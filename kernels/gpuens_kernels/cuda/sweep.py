"""A warp tries every cut of one feature, with histograms in shared memory. CPU counterpart: cpu/pairs.py, classes.py.

Lane i owns buckets 8i to 8i + 7, and bucket 8i + j is cell 32j + i of a plane, so the lanes use different banks.
The scratch planes are zero between calls. Classes and outputs are added in turn, so any number needs the same four.
"""

from numba import int32, int64

from gpuens_kernels.cuda.device import WARP, add_in_shared, lane
from gpuens_kernels.cuda.leaves import Summary
from gpuens_kernels.cuda.rows import Rows, View, bucket_in, end_of_class, entry_of, plane_amount
from gpuens_kernels.cuda.tiled import COUNTS, VALUES, WEIGHTS, Probe
from gpuens_kernels.cuda.warp import ballot, from_lane, lowest_bit, running_sum, sync_warp, warp_max, warp_min
from gpuens_kernels.jit import choice, inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.bits import bits_float, float_bits, select
from gpuens_kernels.rules.buckets import NO_GAIN, Cut, no_cut, turned
from gpuens_kernels.rules.gain import Totals, aimed, class_gain, class_totals, pair_gain, pair_totals, term
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.planes import count_planes, plane_score, planes_gain

_WEIGHT, _VALUE, _LEFT_TERMS, _RIGHT_TERMS = range(0, 1024, 256)  # where each scratch plane starts
_SCORES = _LEFT_TERMS  # for several outputs: the bits of a float at each cut


def scratch_words(job: Job) -> int:
    """Return the shared memory that one warp needs to search a node."""
    last_plane = _RIGHT_TERMS if job.many_classes else _SCORES if job.planes else _VALUE
    return 0 if job.random_cuts else last_plane + 256


@inline
def _cell(bucket: int) -> int:
    return ((bucket & 7) << 5) | (bucket >> 3)


@inline
def _own_cell(buckets: int) -> int:
    """Return the cell of the first of this lane's buckets in an 8-bit set."""
    return int32((lowest_bit(buckets) << 5) + lane())


@inline
def _without_first(buckets: int) -> int:
    return int32(buckets & (buckets - 1))


@inline
def _copy_plane(probe: Probe, plane: int, turn: int, cells: I64s) -> None:
    for j in range(8):
        cells[32 * j + lane()] = probe.planes[plane * 256 + turned(8 * lane() + j, -turn)]


@inline
def _add_rows(job: Job, rows: Rows, view: View, begin: int, end: int, cells: I64s, what: int) -> None:
    """Add the rows' COUNTS or WEIGHTS to a plane, or with VALUES, their weights to it and their values to the next."""
    sync_warp()
    i = int32(begin + lane())
    while i < int32(end):
        entry = entry_of(rows, i)
        cell = _cell(bucket_in(job.codes, rows, entry, view))
        add_in_shared(cells, cell, 1 if what == COUNTS else rows.pairs[2 * entry])
        if what == VALUES:
            add_in_shared(cells, cell + 256, rows.pairs[2 * entry + 1])
        i = int32(i + WARP)
    sync_warp()


@inline
def _occupied(cells: I64s) -> tuple[int, int]:
    """Return the set of this lane's buckets that are not empty, and the sum of all lower lanes' buckets."""
    buckets = total = 0
    for j in range(8):
        amount = cells[32 * j + lane()]
        buckets |= (amount != 0) << j
        total += amount
    return int32(buckets), running_sum(total) - total


@inline
def _own_sum(cells: I64s, buckets: int) -> int:
    total = 0
    while buckets:
        total += cells[_own_cell(buckets)]
        buckets = _without_first(buckets)
    return total


@inline
def _allowed_cuts(job: Job, rows: Rows, probe: Probe, view: View, scratch: I64s) -> int:
    """Return the set of this lane's buckets after which a cut leaves `min_leaf` rows on both sides."""
    if job.min_leaf == 1:
        return 255
    if probe.exists:
        _copy_plane(probe, COUNTS, view.turn, scratch)
    else:
        _add_rows(job, rows, view, 0, rows.size, scratch, COUNTS)
    allowed, n_left = 0, _occupied(scratch)[1]
    for j in range(8):
        n_left += scratch[32 * j + lane()]
        scratch[32 * j + lane()] = 0
        allowed |= (min(n_left, rows.size - n_left) >= job.min_leaf) << j
    return allowed


@inline
def _fill_pairs(
    job: Job, rows: Rows, summary: Summary, probe: Probe, view: View, scratch: I64s
) -> tuple[Totals, int, int, int]:
    """Return the node's totals, this lane's occupied buckets, and the weight and value of lower lanes."""
    if probe.exists:
        _copy_plane(probe, WEIGHTS, view.turn, scratch)
        _copy_plane(probe, VALUES, view.turn, offset(scratch, _VALUE))
    else:
        _add_rows(job, rows, view, 0, rows.size, scratch, VALUES)
    buckets, weight = _occupied(scratch)
    value = _occupied(offset(scratch, _VALUE))[1]
    return pair_totals(aimed(job, summary.scale, view.feature), summary.weight, summary.value), buckets, weight, value


@inline
def _fold_class(summary: Summary, buckets: int, scratch: I64s) -> int:
    """Move one class's histogram into the terms of each cut. Return its term in the whole node."""
    own = _own_sum(offset(scratch, _VALUE), buckets)
    through = running_sum(own)
    left, total = through - own, from_lane(through, WARP - 1)
    while buckets:
        cell = _own_cell(buckets)
        left += scratch[_VALUE + cell]
        scratch[_VALUE + cell] = 0
        scratch[_LEFT_TERMS + cell] += term(summary.scale, left)
        scratch[_RIGHT_TERMS + cell] += term(summary.scale, total - left)
        buckets = _without_first(buckets)
    return term(summary.scale, total)


@inline
def _fill_classes(
    job: Job, rows: Rows, summary: Summary, probe: Probe, view: View, scratch: I64s
) -> tuple[Totals, int, int, int]:
    if probe.exists:
        _copy_plane(probe, WEIGHTS, view.turn, scratch)
    else:
        _add_rows(job, rows, view, 0, rows.size, scratch, WEIGHTS)
    buckets, weight = _occupied(scratch)
    terms = done = 0  # classes of a histogram, or else rows
    while done < (job.n_classes if probe.exists else rows.size):
        if probe.exists:
            _copy_plane(probe, VALUES + done, view.turn, offset(scratch, _VALUE))
            done += 1
        else:
            end = end_of_class(rows, done)
            _add_rows(job, rows, view, done, end, offset(scratch, _VALUE), WEIGHTS)
            done = end
        terms += _fold_class(summary, buckets, scratch)
    return class_totals(summary.scale, summary.weight, terms), buckets, weight, 0


@inline
def _add_plane(job: Job, rows: Rows, view: View, plane: int, cells: I64s) -> None:
    sync_warp()
    i = int32(lane())
    while i < rows.size:
        entry = entry_of(rows, i)
        amount = plane_amount(job, rows, entry, plane)
        if amount:
            add_in_shared(cells, _cell(bucket_in(job.codes, rows, entry, view)), amount)
        i = int32(i + WARP)
    sync_warp()


@inline
def _fold_plane(job: Job, summary: Summary, buckets: int, weight: int, scratch: I64s) -> None:
    """Move one plane's histogram into the scores of each cut. `weight` is that of lower lanes."""
    own = _own_sum(offset(scratch, _VALUE), buckets)
    through = running_sum(own)
    amount, total = through - own, from_lane(through, WARP - 1)
    while buckets:
        cell = _own_cell(buckets)
        weight, amount = weight + scratch[_WEIGHT + cell], amount + scratch[_VALUE + cell]
        scratch[_VALUE + cell] = 0
        if weight < summary.weight:
            score = plane_score(job, summary.weight, total, weight, amount)
            scratch[_SCORES + cell] = float_bits(bits_float(scratch[_SCORES + cell]) + score)
        buckets = _without_first(buckets)


@inline
def _fill_planes(
    job: Job, rows: Rows, summary: Summary, probe: Probe, view: View, scratch: I64s
) -> tuple[Totals, int, int, int]:
    _add_rows(job, rows, view, 0, rows.size, scratch, WEIGHTS)
    buckets, weight = _occupied(scratch)
    for plane in range(count_planes(job)):
        _add_plane(job, rows, view, plane, offset(scratch, _VALUE))
        _fold_plane(job, summary, buckets, weight, scratch)
    return Totals(summary.scale, summary.weight, 0, 0.0), buckets, weight, 0


@inline
def _take_pair(job: Job, node: Totals, scratch: I64s, cell: int, weight: int, value: int) -> tuple[float, int]:
    """Clear a cell, and return the gain of the cut after it and the value left of that."""
    value += scratch[_VALUE + cell]
    scratch[_VALUE + cell] = 0
    return pair_gain(node.scale, node, weight, value) if weight < node.weight else NO_GAIN, value


@inline
def _take_terms(job: Job, node: Totals, scratch: I64s, cell: int, weight: int, value: int) -> tuple[float, int]:
    left, right = scratch[_LEFT_TERMS + cell], scratch[_RIGHT_TERMS + cell]
    scratch[_LEFT_TERMS + cell] = scratch[_RIGHT_TERMS + cell] = 0
    return class_gain(node.scale, node, weight, left, right) if weight < node.weight else NO_GAIN, 0


@inline
def _take_scores(job: Job, node: Totals, scratch: I64s, cell: int, weight: int, value: int) -> tuple[float, int]:
    scores = bits_float(scratch[_SCORES + cell])
    scratch[_SCORES + cell] = 0
    return planes_gain(job, node.scale, node.weight, weight, scores) if weight < node.weight else NO_GAIN, 0


_fill = choice(_fill_pairs, many_classes=_fill_classes, planes=_fill_planes)
_take = choice(_take_pair, many_classes=_take_terms, planes=_take_scores)


@inline
def best_cut(job: Job, rows: Rows, summary: Summary, probe: Probe, view: View, scratch: I64s, to_beat: float) -> Cut:
    """Return the first of the best cuts, if it is better than `to_beat`."""
    allowed = int32(_allowed_cuts(job, rows, probe, view, scratch))
    node, occupied, weight, value = _fill(job, rows, summary, probe, view, scratch)
    best, best_j, buckets = to_beat, int32(0), occupied
    while buckets:
        cell = _own_cell(buckets)
        weight += scratch[_WEIGHT + cell]
        scratch[_WEIGHT + cell] = 0
        gain, value = _take(job, node, scratch, cell, weight, value)
        if gain > best and allowed >> (cell >> 5) & 1:
            best, best_j = gain, int32(cell >> 5)
        buckets = _without_first(buckets)
    if not ballot(best > to_beat):
        return no_cut()
    gain = warp_max(best)
    left = from_lane(8 * lane() + best_j, lowest_bit(ballot(best == gain)))
    later = occupied & -(1 << min(max(left + 1 - 8 * lane(), 0), 8))
    return Cut(gain, left, int64(warp_min(select(later != 0, 8 * lane() + lowest_bit(later), 255))))
