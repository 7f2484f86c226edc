"""Nodes scored by absolute error, whose leaves are weighted medians.

For each output, a node ranks its rows by target once. A *side* is the set of rows in some buckets, with a cursor on its
median's rank. As buckets join a side the cursor moves a little, so one sweep scores all cuts of a feature.
"""

from typing import Any, NamedTuple

from numba import int64

from gpuens_kernels.cpu.buckets import allowed_cuts, list_seen
from gpuens_kernels.cpu.pairs import has_one_target, total_pairs
from gpuens_kernels.cpu.workspace import Rows, Workspace
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s, I64s, U8s, U32s
from gpuens_kernels.rules.bits import float_bits
from gpuens_kernels.rules.buckets import NO_GAIN, Cut, Span, no_cut
from gpuens_kernels.rules.gain import Totals, clipped, scale_for
from gpuens_kernels.rules.guard import Guard, is_heavy, is_in_order
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import counted_gain, write_listed_leaf, write_part, write_scalar_leaf
from gpuens_kernels.rules.planes import row_amount


class _Ranked(NamedTuple):
    """One output of a node's rows, in the order of its targets."""

    size: int
    places: U32s  # in the node
    pairs: I64s  # (weight, weight × target)
    ids: U32s  # by place
    targets: F64s  # by row, `stride` apart
    stride: int


class _Side(NamedTuple):
    weight: int
    value: int
    cursor: int  # the ranks below this hold at least half of the side's weight, and no fewer do
    lower_weight: int  # of those ranks
    lower_value: int


@inline
def _ranked(job: Job, work: Workspace, rows: Rows, output: int) -> _Ranked:
    places, pairs = offset(work.by_target, output * rows.size), offset(work.target_pairs, 2 * output * rows.size)
    return _Ranked(rows.size, places, pairs, rows.ids, offset(job.targets, output), int64(job.n_outputs))


@inline
def _target(ranked: _Ranked, place: int) -> float:
    return ranked.targets[ranked.ids[place] * ranked.stride]


@inline
def _sort_places(ranked: _Ranked) -> None:
    """Shell's sort, which needs no memory."""
    gap = ranked.size
    while gap > 1:
        gap = max(gap * 4 // 9, 1)
        for start in range(gap, ranked.size):
            place, rank = ranked.places[start], start
            while rank >= gap and _target(ranked, ranked.places[rank - gap]) > _target(ranked, place):
                ranked.places[rank] = ranked.places[rank - gap]
                rank -= gap
            ranked.places[rank] = place


@inline
def _loss(ranked: _Ranked, side: _Side) -> float:
    """Return Σ weight × |target − median|."""
    median = ranked.pairs[2 * side.cursor - 1] / ranked.pairs[2 * side.cursor - 2]
    return median * (2 * side.lower_weight - side.weight) + (side.value - 2 * side.lower_value)


@inline
def _median(ranked: _Ranked, side: _Side, buckets: U8s, low: int, high: int) -> float:
    """Return the median of the side that has the buckets from `low` to `high`. An even division gives a midpoint."""
    rank, median = side.cursor, _target(ranked, ranked.places[side.cursor - 1])
    if 2 * side.lower_weight > side.weight:
        return median
    while not low <= buckets[ranked.places[rank]] <= high:
        rank += 1
    return 0.5 * (median + _target(ranked, ranked.places[rank]))


@inline
def _side_of(ranked: _Ranked, buckets: U8s, low: int, high: int) -> _Side:
    """Find a side from nothing."""
    weight = value = 0
    for rank in range(ranked.size):
        member = (low <= buckets[ranked.places[rank]]) & (buckets[ranked.places[rank]] <= high)
        weight, value = weight + member * ranked.pairs[2 * rank], value + member * ranked.pairs[2 * rank + 1]
    cursor = lower_weight = lower_value = 0
    while 2 * lower_weight < weight:
        member = (low <= buckets[ranked.places[cursor]]) & (buckets[ranked.places[cursor]] <= high)
        lower_weight += member * ranked.pairs[2 * cursor]
        lower_value += member * ranked.pairs[2 * cursor + 1]
        cursor += 1
    return _Side(weight, value, cursor, lower_weight, lower_value)


@inline
def _describe(job: Job, work: Workspace, rows: Rows, output: int) -> tuple[float, float]:
    """Return the median and the loss of a whole node."""
    ranked = _ranked(job, work, rows, output)
    side = _side_of(ranked, work.buckets, 0, 255)  # any bytes will do
    return _median(ranked, side, work.buckets, 0, 255), _loss(ranked, side)


@inline
def summarise(job: Job, work: Workspace, rows: Rows, guard: Guard | None) -> tuple[Totals, bool]:
    """Rank the rows, and note each output's median and loss. The totals' constant is the sum of the losses."""
    total, pure = 0.0, has_one_target(job, rows)
    for output in range(job.n_outputs):
        ranked = _ranked(job, work, rows, output)
        for i in range(rows.size):
            ranked.places[i] = i
        if output:  # the rows are in the first one's order
            _sort_places(ranked)
        for rank in range(rows.size):
            i = ranked.places[rank]
            ranked.pairs[2 * rank] = rows.pairs[2 * i]
            ranked.pairs[2 * rank + 1] = row_amount(job, int64(rows.ids[i]), 0, rows.pairs[2 * i + 1], output)
        work.medians[2 * output], loss = _describe(job, work, rows, output)
        work.medians[2 * output + 1] = 0.0 if pure else loss
        total += loss
    weight = total_pairs(rows)[0]
    return Totals(scale_for(job, weight, guard), weight, 0, total), pure


@inline
def write_medians(job: Job, work: Workspace, nodes: I64s, free: int) -> int:
    """Write a part for each output of the node, and return the next free slot."""
    for output in range(job.n_outputs):
        write_part(
            nodes, free + output, output, work.medians[2 * output], counted_gain(job, work.medians[2 * output + 1])
        )
    return free + job.n_outputs


@inline
def write_leaf(
    job: Job, work: Workspace, rows: Rows, node: Totals, pure: bool, nodes: I64s, slot: int, free: int
) -> int:
    """Write a leaf, and return the next free slot."""
    if job.n_outputs == 1:
        loss = counted_gain(job, work.medians[1])
        return free + write_scalar_leaf(
            nodes, slot, free, clipped(node.scale, work.medians[0]), rows.size, node.weight, loss
        )
    write_listed_leaf(nodes, slot, free, job.n_outputs, rows.size, node.weight)
    return write_medians(job, work, nodes, free)


@inline
def child_values(job: Job, work: Workspace, rows: Rows, node: Totals, left: Rows) -> tuple[float, float]:
    """Return what monotonic constraints compare, for a node that `work.sides` divides."""
    ranked, sides = _ranked(job, work, rows, 0), work.buckets
    for i in range(rows.size):
        sides[i] = ~work.sides[i >> 5] >> (i & 31) & 1
    lower, upper = _side_of(ranked, sides, 0, 0), _side_of(ranked, sides, 1, 1)
    return _median(ranked, lower, sides, 0, 0), _median(ranked, upper, sides, 1, 1)


@inline
def _cross(ranked: _Ranked, rank: int, sign: int, bucket: int, lowers: I64s) -> tuple[int, int]:
    """Let the cursor pass one rank, forwards or backwards. Return the change to the lower sums of its bucket."""
    weight, value = sign * ranked.pairs[2 * rank], sign * ranked.pairs[2 * rank + 1]
    lowers[2 * bucket] += weight
    lowers[2 * bucket + 1] += value
    return weight, value


@inline
def _joined(work: Workspace, ranked: _Ranked, buckets: U8s, side: _Side, joining: int, low: int, high: int) -> _Side:
    """Add a bucket to a side, which then has those from `low` to `high`."""
    lowers, cursor = work.copies, side.cursor  # each bucket's sums below the cursor
    total = side.weight + work.cells[2 * joining]
    lower_weight, lower_value = side.lower_weight + lowers[2 * joining], side.lower_value + lowers[2 * joining + 1]
    for sign in (-1, 1):  # back to below half of the weight, and then just up to it
        while (2 * lower_weight < total) == (sign > 0):
            rank = cursor + min(sign, 0)
            bucket = int64(buckets[ranked.places[rank]])
            weight, value = _cross(ranked, rank, sign, bucket, lowers)
            member = (low <= bucket) & (bucket <= high)
            cursor, lower_weight, lower_value = (
                cursor + sign,
                lower_weight + member * weight,
                lower_value + member * value,
            )
    return _Side(total, side.value + work.cells[2 * joining + 1], cursor, lower_weight, lower_value)


@inline
def _sweep(work: Workspace, ranked: _Ranked, buckets: U8s, n_occupied: int, right: int, monotonic: bool) -> None:
    """Add the loss of one side of every cut to `work.cut_notes`, and note that side's median there."""
    side = _Side(0, 0, 0, 0, 0)
    for step in range(n_occupied - 1):
        index = n_occupied - 1 - step if right else step
        bucket, notes = int64(work.occupied[index]), offset(work.cut_notes, 3 * (index - right))
        low, high = (bucket, 255) if right else (0, bucket)
        side = _joined(work, ranked, buckets, side, bucket, low, high)
        notes[0] += _loss(ranked, side)
        if monotonic:
            notes[1 + right] = _median(ranked, side, buckets, low, high)
    for index in range(n_occupied):
        bucket = int64(work.occupied[index])
        work.copies[2 * bucket] = work.copies[2 * bucket + 1] = 0


@inline
def _gain(node: Totals, weight: int, loss: float, left_median: float, right_median: float) -> float:
    guard: Any = node.scale.guard
    in_order = guard.direction == 0 or is_in_order(guard, left_median, right_median)
    return node.constant - loss if in_order and is_heavy(guard, weight, node.weight) else NO_GAIN


@inline
def best_cut(job: Job, work: Workspace, rows: Rows, node: Totals, buckets: U8s, span: Span, turn: int) -> Cut:
    """Return the best cut between turned buckets; of equal ones, the first."""
    guard: Any = node.scale.guard
    for i in range(rows.size):
        work.seen[buckets[i]] = 1
    n_occupied = list_seen(work)
    for index in range(n_occupied):
        work.cut_notes[3 * index] = 0.0
    for output in range(job.n_outputs):
        ranked = _ranked(job, work, rows, output)
        for index in range(n_occupied):
            bucket = int64(work.occupied[index])
            work.cells[2 * bucket] = work.cells[2 * bucket + 1] = 0
        for rank in range(rows.size):
            _cross(ranked, rank, 1, int64(buckets[ranked.places[rank]]), work.cells)
        for right in range(2):
            _sweep(work, ranked, buckets, n_occupied, right, guard.direction != 0)
    first, last = allowed_cuts(job, work, buckets, rows.size)
    best, weight = no_cut(), 0
    for index in range(n_occupied - 1):
        bucket, notes = int64(work.occupied[index]), offset(work.cut_notes, 3 * index)
        weight += work.cells[2 * bucket]
        gain = _gain(node, weight, notes[0], notes[1], notes[2])
        if first <= bucket <= last and gain > best.gain:
            best = Cut(gain, bucket, int64(work.occupied[index + 1]))
    return best


@inline
def sums_of_cut(job: Job, work: Workspace, rows: Rows, node: Totals, buckets: U8s, left: int) -> tuple[int, int, int]:
    """Return the bits of the gain of the cut after turned bucket `left`."""
    weight, loss, left_median, right_median = 0, 0.0, 0.0, 0.0
    for output in range(job.n_outputs):
        ranked = _ranked(job, work, rows, output)
        lower, upper = _side_of(ranked, buckets, 0, left), _side_of(ranked, buckets, left + 1, 255)
        weight, loss = lower.weight, loss + _loss(ranked, lower) + _loss(ranked, upper)
        left_median = _median(ranked, lower, buckets, 0, left)
        right_median = _median(ranked, upper, buckets, left + 1, 255)
    return float_bits(_gain(node, weight, loss, left_median, right_median)), 0, 0
