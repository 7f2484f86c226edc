"""Nodes whose rows are (weight, value) pairs: regression, and two classes."""

from numba import int64

from gpuens_kernels.cpu import simd
from gpuens_kernels.cpu.buckets import allowed_cuts, list_seen, sum_left
from gpuens_kernels.cpu.ranking import cut_after, keep_best, rank_few, ranked_row
from gpuens_kernels.cpu.workspace import LANES, Rows, Workspace
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, U8s
from gpuens_kernels.rules.bits import select
from gpuens_kernels.rules.buckets import NO_GAIN, Cut, Span, turned_range
from gpuens_kernels.rules.gain import Totals, pair_gain, pair_totals, scale_for
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.nodes import write_mean_leaf

_FULL_HISTOGRAM_ROWS = 1024  # from here on, finding the occupied buckets afterwards is cheaper than marking them


@inline
def summarise(job: Job, work: Workspace, rows: Rows) -> tuple[Totals, bool]:
    """Return a node's totals, and whether all its rows have one target."""
    weight = value = 0
    for i in range(rows.size):
        weight += rows.pairs[2 * i]
        value += rows.pairs[2 * i + 1]
    if job.n_classes:
        pure = (value == 0) | (value == weight)
    else:
        same = 1
        while same < rows.size and job.targets[rows.ids[same]] == job.targets[rows.ids[0]]:
            same += 1
        pure = same == rows.size
    return pair_totals(scale_for(job, weight), weight, value), pure


@inline
def write_leaf(
    job: Job, work: Workspace, rows: Rows, node: Totals, pure: bool, nodes: I64s, slot: int, free: int
) -> int:
    """Write a leaf, and return the next free slot."""
    write_mean_leaf(job, nodes, slot, node.weight, node.value, pure, int64(rows.ids[0]))
    return free


@inline
def _best_of_ranked(job: Job, work: Workspace, rows: Rows, node: Totals) -> Cut:
    best, best_rank = NO_GAIN, 0
    weight = value = 0
    for rank in range(rows.size - job.min_leaf):
        i = ranked_row(work, rank)
        weight += rows.pairs[2 * i]
        value += rows.pairs[2 * i + 1]
        best, best_rank = keep_best(job, work, rank, pair_gain(node.scale, node, weight, value), best, best_rank)
    return cut_after(work, best_rank, best)


@inline
def _add_row(work: Workspace, rows: Rows, i: int, bucket: int) -> None:
    simd.store(work.cells, 2 * bucket, simd.add(simd.load(work.cells, 2 * bucket, 2), simd.load(rows.pairs, 2 * i, 2)))


@inline
def _fill_histogram(work: Workspace, rows: Rows, buckets: U8s, lowest: int, highest: int) -> int:
    """Fill `work.cells` and `work.occupied`, and return the number of occupied buckets."""
    if rows.size < _FULL_HISTOGRAM_ROWS:
        for i in range(rows.size):
            bucket = int64(buckets[i])
            _add_row(work, rows, i, bucket)
            work.seen[bucket] = 1
        return list_seen(work)
    for i in range(rows.size):
        _add_row(work, rows, i, int64(buckets[i]))
    count = 0
    for bucket in range(lowest, highest + 1):
        work.occupied[count] = bucket
        count += work.cells[2 * bucket] != 0
    return count


@inline
def _best_of_histogram(work: Workspace, node: Totals, n_occupied: int, first: int, last: int) -> Cut:
    """Sweep the histogram, and leave it zero."""
    best, best_index = NO_GAIN, 0
    weight = value = 0
    for index in range(n_occupied):
        bucket = int64(work.occupied[index])
        weight += work.cells[2 * bucket]
        value += work.cells[2 * bucket + 1]
        work.cells[2 * bucket] = work.cells[2 * bucket + 1] = 0
        if first <= bucket <= last:
            gain = pair_gain(node.scale, node, weight, value)
            best_index = select(gain > best, index, best_index)
            best = select(gain > best, gain, best)
    return Cut(best, int64(work.occupied[best_index]), int64(work.occupied[best_index + 1]))


@inline
def best_cut(job: Job, work: Workspace, rows: Rows, node: Totals, buckets: U8s, span: Span, turn: int) -> Cut:
    """Return the best cut between turned buckets; of equal ones, the first."""
    if rows.size <= LANES:
        rank_few(work, buckets, rows.size)
        return _best_of_ranked(job, work, rows, node)
    lowest, highest = turned_range(span, turn)
    first, last = allowed_cuts(job, work, buckets, rows.size)
    n_occupied = _fill_histogram(work, rows, buckets, lowest, highest)
    return _best_of_histogram(work, node, n_occupied, first, min(last, highest - 1))


@inline
def sums_of_cut(job: Job, work: Workspace, rows: Rows, node: Totals, buckets: U8s, left: int) -> tuple[int, int, int]:
    """Return what `gain_of_sums` needs to know of the cut after turned bucket `left`."""
    weight, value = sum_left(work, rows.pairs, buckets, rows.size, left)
    return weight, value, 0


@inline
def gain_of_sums(job: Job, node: Totals, sums: I64s) -> float:
    return pair_gain(node.scale, node, sums[0], sums[1])
