"""What a warp finds out about a node before any search, and how it finishes one as a leaf."""

from typing import NamedTuple

from numba import int64

from gpuens_kernels.cuda.batch import Batch, Node
from gpuens_kernels.cuda.device import WARP, lane
from gpuens_kernels.cuda.rows import Rows, end_of_class, entry_of, sum_pairs, value_at
from gpuens_kernels.cuda.tiled import VALUES, WEIGHTS, Probe, sum_plane
from gpuens_kernels.cuda.warp import ballot
from gpuens_kernels.jit import either, inline
from gpuens_kernels.rules.gain import Scale, scale_for
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.nodes import write_class_leaf, write_mean_leaf, write_mixed_leaf


class Summary(NamedTuple):
    scale: Scale
    weight: int
    value: int  # meaningless with more than two classes
    pure: bool


@inline
def _row(rows: Rows, i: int) -> int:
    return int64(rows.ids[entry_of(rows, i)])


@inline
def _one_target(job: Job, rows: Rows, weight: int, value: int) -> bool:
    if job.n_classes:
        return value == 0 or value == weight
    target, first = job.targets[_row(rows, 0)], 1
    while first < rows.size:
        i = first + lane()
        if ballot(i < rows.size and job.targets[_row(rows, i)] != target):
            return False
        first += WARP
    return True


@inline
def _one_class(job: Job, rows: Rows, weight: int, value: int) -> bool:
    return value_at(rows, 0) == value_at(rows, rows.size - 1)


_is_pure = either("many_classes", _one_class, _one_target)


@inline
def summarise(job: Job, batch: Batch, node: Node, rows: Rows, probe: Probe) -> Summary:
    """Total a node, from any of its histograms if it has them."""
    if probe.exists:
        weight, value = sum_plane(probe, WEIGHTS, 0, 255), sum_plane(probe, VALUES, 0, 255)
    else:
        weight, value = sum_pairs(rows, 0, rows.size)
    return Summary(scale_for(job, weight, batch.weights[node.tree]), weight, value, _is_pure(job, rows, weight, value))


@inline
def _record_mean(job: Job, batch: Batch, node: Node, rows: Rows, summary: Summary) -> None:
    if lane() == 0:
        write_mean_leaf(job, batch.nodes, node.slot, summary.weight, summary.value, summary.pure, _row(rows, 0))
        batch.used[node.slot] = 1


@inline
def _record_classes(job: Job, batch: Batch, node: Node, rows: Rows, summary: Summary) -> None:
    begin, count = 0, 0
    while begin < rows.size and not summary.pure:
        end = end_of_class(rows, begin)
        weight = sum_pairs(rows, begin, end)[0]
        if lane() == 0:
            write_class_leaf(batch.nodes, node.free + count, value_at(rows, begin), weight, summary.weight)
            batch.used[node.free + count] = 1
        begin, count = end, count + 1
    if lane() == 0:
        if summary.pure:
            write_class_leaf(batch.nodes, node.slot, value_at(rows, 0), 1, 1)
        else:
            write_mixed_leaf(batch.nodes, node.slot, node.free, count)
        batch.used[node.slot] = 1


#: (job, batch, node, rows, summary). A whole warp calls this.
record_leaf = either("many_classes", _record_classes, _record_mean)
