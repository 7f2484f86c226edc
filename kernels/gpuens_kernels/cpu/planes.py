"""Nodes whose rows have several outputs, scored by their means."""

from numba import int64

from gpuens_kernels.cpu.buckets import allowed_cuts, list_seen
from gpuens_kernels.cpu.pairs import has_one_target, total_pairs
from gpuens_kernels.cpu.workspace import Rows, Workspace
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, U8s
from gpuens_kernels.rules.bits import bits_float, float_bits
from gpuens_kernels.rules.buckets import NO_GAIN, Cut, Span, no_cut
from gpuens_kernels.rules.gain import Totals, scale_for
from gpuens_kernels.rules.guard import Guard
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.leaves import leaf_amount, row_loss
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import write_listed_leaf, write_part
from gpuens_kernels.rules.planes import count_planes, plane_score, planes_gain, row_amount, row_entry


@inline
def _add_row(job: Job, rows: Rows, i: int, sums: I64s) -> None:
    for output in range(job.n_outputs):
        plane, amount = row_entry(job, int64(rows.ids[i]), rows.pairs[2 * i], rows.pairs[2 * i + 1], output)
        sums[plane] += amount


@inline
def summarise(job: Job, work: Workspace, rows: Rows, guard: Guard | None) -> tuple[Totals, bool]:
    """Total each plane, and list those that the node has in `work.present`. The totals' value is their number."""
    for plane in range(count_planes(job)):
        work.plane_totals[plane] = 0
    for i in range(rows.size):
        _add_row(job, rows, i, work.plane_totals)
    weight, n_present = total_pairs(rows)[0], 0
    for plane in range(count_planes(job)):
        work.present[n_present] = plane
        n_present += job.n_classes == 0 or work.plane_totals[plane] != 0
    return Totals(scale_for(job, weight, guard), weight, n_present, 0.0), has_one_target(job, rows)


@inline
def write_leaf(
    job: Job, work: Workspace, rows: Rows, node: Totals, pure: bool, nodes: I64s, slot: int, free: int
) -> int:
    """Write a leaf, and return the next free slot."""
    write_listed_leaf(nodes, slot, free, node.value, rows.size, node.weight)
    for index in range(node.value):
        plane = work.present[index]
        mean, loss = work.plane_totals[plane] / node.weight, 0
        for i in range(0 if pure or job.n_classes else rows.size):
            weight = rows.pairs[2 * i]
            loss += row_loss(
                job, weight, row_amount(job, int64(rows.ids[i]), weight, rows.pairs[2 * i + 1], plane), mean
            )
        write_part(nodes, free + index, plane, leaf_amount(job, plane, mean, pure, int64(rows.ids[0])), loss)
    return free + node.value


@inline
def _move_left(job: Job, work: Workspace, node: Totals, bucket: int) -> None:
    """Empty one bucket of the histogram into `work.plane_lefts`."""
    cells = offset(work.plane_cells, bucket * count_planes(job))
    for index in range(node.value):
        plane = work.present[index]
        work.plane_lefts[plane] += cells[plane]
        cells[plane] = 0


@inline
def _clear_left(work: Workspace, node: Totals) -> None:
    for index in range(node.value):
        work.plane_lefts[work.present[index]] = 0


@inline
def _gain(job: Job, work: Workspace, node: Totals, weight: int) -> float:
    scores = 0.0
    for index in range(node.value):
        plane = work.present[index]
        scores += plane_score(job, node.weight, work.plane_totals[plane], weight, work.plane_lefts[plane])
    return planes_gain(job, node.scale, node.weight, weight, scores)


@inline
def best_cut(job: Job, work: Workspace, rows: Rows, node: Totals, buckets: U8s, span: Span, turn: int) -> Cut:
    """Return the best cut between turned buckets; of equal ones, the first."""
    first, last = allowed_cuts(job, work, buckets, rows.size)
    for i in range(rows.size):
        bucket = int64(buckets[i])
        work.cells[bucket] += rows.pairs[2 * i]
        work.seen[bucket] = 1
        _add_row(job, rows, i, offset(work.plane_cells, bucket * count_planes(job)))
    _clear_left(work, node)
    best, weight = no_cut(), 0
    for index in range(list_seen(work)):
        bucket = int64(work.occupied[index])
        weight += work.cells[bucket]
        work.cells[bucket] = 0
        _move_left(job, work, node, bucket)
        gain = _gain(job, work, node, weight) if first <= bucket <= last and weight < node.weight else NO_GAIN
        if gain > best.gain:
            best = Cut(gain, bucket, int64(work.occupied[index + 1]))
    return best


@inline
def sums_of_cut(job: Job, work: Workspace, rows: Rows, node: Totals, buckets: U8s, left: int) -> tuple[int, int, int]:
    """Return the bits of the gain of the cut after turned bucket `left`."""
    weight = 0
    for i in range(rows.size):  # into two buckets, because a branch would be unpredictable
        side = int64(buckets[i] > left)
        weight += rows.pairs[2 * i] * (1 - side)
        _add_row(job, rows, i, offset(work.plane_cells, side * count_planes(job)))
    _clear_left(work, node)
    _move_left(job, work, node, 0)
    gain = _gain(job, work, node, weight)
    _move_left(job, work, node, 1)
    return float_bits(gain), 0, 0


@inline
def gain_of_sums(job: Job, node: Totals, sums: I64s) -> float:
    return bits_float(sums[0])
