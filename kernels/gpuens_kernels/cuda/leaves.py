"""What a warp finds out about a node before any search, and what it writes once the node's fate is known."""

from typing import NamedTuple

from numba import int64

from gpuens_kernels.cuda.batch import Batch, Node
from gpuens_kernels.cuda.device import WARP, lane
from gpuens_kernels.cuda.rows import Rows, end_of_class, entry_of, is_left, plane_amount, row_at, sum_pairs, value_at
from gpuens_kernels.cuda.tiled import VALUES, WEIGHTS, Probe, sum_plane
from gpuens_kernels.cuda.warp import ballot, warp_sum
from gpuens_kernels.jit import choice, inline
from gpuens_kernels.rules.buckets import Split
from gpuens_kernels.rules.gain import Scale, clipped, scale_for
from gpuens_kernels.rules.guard import aimed_guard, bound_children, guard_for, is_monotonic
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.leaves import leaf_amount, row_loss
from gpuens_kernels.rules.nodes import write_listed_leaf, write_part, write_scalar_leaf
from gpuens_kernels.rules.planes import count_planes, targets_differ


class Summary(NamedTuple):
    scale: Scale
    weight: int
    value: int  # meaningful only for rows that are pairs
    pure: bool


@inline
def _same_targets(job: Job, rows: Rows, weight: int, value: int) -> bool:
    row, first = row_at(rows, 0), 1
    while first < rows.size:
        i = first + lane()
        if ballot(i < rows.size and targets_differ(job, row_at(rows, i), row)):
            return False
        first += WARP
    return True


@inline
def _one_target(job: Job, rows: Rows, weight: int, value: int) -> bool:
    return value == 0 or value == weight if job.n_classes else _same_targets(job, rows, weight, value)


@inline
def _one_class(job: Job, rows: Rows, weight: int, value: int) -> bool:
    return value_at(rows, 0) == value_at(rows, rows.size - 1)


_is_pure = choice(_one_target, many_classes=_one_class, planes=_same_targets)


@inline
def summarise(job: Job, batch: Batch, node: Node, rows: Rows, probe: Probe) -> Summary:
    """Total a node, from any of its histograms if it has them."""
    if probe.exists:
        weight, value = sum_plane(probe, WEIGHTS, 0, 255), sum_plane(probe, VALUES, 0, 255)
    else:
        weight, value = sum_pairs(rows, 0, rows.size)
    guard = guard_for(job, batch.weights[node.tree], batch.nodes, node.slot, node.depth)
    return Summary(scale_for(job, weight, guard), weight, value, _is_pure(job, rows, weight, value))


@inline
def _own_value(job: Job, rows: Rows, entry: int, plane: int) -> int:
    return rows.pairs[2 * entry + 1]


_amount = choice(_own_value, planes=plane_amount)


@inline
def _loss(job: Job, rows: Rows, summary: Summary, plane: int, mean: float) -> int:
    if summary.pure or job.n_classes:
        return 0
    loss, i = 0, lane()
    while i < rows.size:
        entry = entry_of(rows, i)
        loss += row_loss(job, rows.pairs[2 * entry], _amount(job, rows, entry, plane), mean)
        i += WARP
    return warp_sum(loss)


@inline
def _record_mean(job: Job, batch: Batch, node: Node, rows: Rows, summary: Summary) -> None:
    mean = summary.value / summary.weight
    loss = _loss(job, rows, summary, 0, mean)
    if lane() == 0:
        amount = leaf_amount(job, 0, clipped(summary.scale, mean), summary.pure, row_at(rows, 0))
        if write_scalar_leaf(batch.nodes, node.slot, node.free, amount, rows.size, summary.weight, loss):
            batch.used[node.free] = 1
        batch.used[node.slot] = 1


@inline
def _record_part(batch: Batch, slot: int, output: int, amount: float, loss: int) -> None:
    if lane() == 0:
        write_part(batch.nodes, slot, output, amount, loss)
        batch.used[slot] = 1


@inline
def _record_listed(batch: Batch, node: Node, summary: Summary, first: int, count: int) -> None:
    if lane() == 0:
        write_listed_leaf(batch.nodes, node.slot, first, count, node.end - node.begin, summary.weight)
        batch.used[node.slot] = 1


@inline
def _record_classes(job: Job, batch: Batch, node: Node, rows: Rows, summary: Summary) -> None:
    begin, count = 0, 0
    while begin < rows.size and not summary.pure:
        end = end_of_class(rows, begin)
        share = sum_pairs(rows, begin, end)[0] / summary.weight
        _record_part(batch, node.free + count, value_at(rows, begin), share, 0)
        begin, count = end, count + 1
    _record_listed(batch, node, summary, value_at(rows, 0) if summary.pure else int64(node.free), count)


@inline
def _record_planes(job: Job, batch: Batch, node: Node, rows: Rows, summary: Summary) -> None:
    count = 0
    for plane in range(count_planes(job)):
        total, i = 0, lane()
        while i < rows.size:
            total += plane_amount(job, rows, entry_of(rows, i), plane)
            i += WARP
        total = warp_sum(total)
        if job.n_classes == 0 or total != 0:
            mean = total / summary.weight
            amount = leaf_amount(job, plane, mean, summary.pure, row_at(rows, 0))
            _record_part(batch, node.free + count, plane, amount, _loss(job, rows, summary, plane, mean))
            count += 1
    _record_listed(batch, node, summary, node.free, count)


#: (job, batch, node, rows, summary). A whole warp calls this.
record_leaf = choice(_record_mean, many_classes=_record_classes, planes=_record_planes)


@inline
def _bound(job: Job, batch: Batch, node: Node, rows: Rows, summary: Summary, split: Split) -> None:
    if not is_monotonic(job):
        return
    guard, left, right = aimed_guard(job, summary.scale.guard, split.feature), 0.0, 0.0
    if guard.direction:
        weight, value, i = 0, 0, lane()
        while i < rows.size:
            entry = entry_of(rows, i)
            if is_left(job.codes, rows, entry, split):
                weight, value = weight + rows.pairs[2 * entry], value + rows.pairs[2 * entry + 1]
            i += WARP
        weight, value = warp_sum(weight), warp_sum(value)
        left, right = value / weight, (summary.value - value) / (summary.weight - weight)
    if lane() == 0:
        bound_children(guard, batch.nodes, node.free, left, right)


@inline
def _unbounded(job: Job, batch: Batch, node: Node, rows: Rows, summary: Summary, split: Split) -> None:
    pass


#: (job, batch, node, rows, summary, split). A whole warp calls this, to give a split's children their bounds.
pass_bounds_on = choice(_unbounded, planes=_unbounded, many_classes=_unbounded, extras=_bound)
