"""Nodes whose rows are (weight, value) pairs: regression, and two classes."""

from numba import int64

from gpuens_kernels.cpu import simd
from gpuens_kernels.cpu.buckets import allowed_cuts, list_seen, sum_left
from gpuens_kernels.cpu.ranking import cut_after, keep_best, rank_few, ranked_row
from gpuens_kernels.cpu.workspace import LANES, Rows, Workspace
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, Ints, U8s
from gpuens_kernels.rules.bits import select
from gpuens_kernels.rules.buckets import NO_GAIN, Cut, Span, turned_range
from gpuens_kernels.rules.gain import Totals, clipped, pair_gain, pair_totals, scale_for
from gpuens_kernels.rules.guard import Guard
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.leaves import leaf_amount, row_loss
from gpuens_kernels.rules.nodes import write_scalar_leaf
from gpuens_kernels.rules.planes import targets_differ

_DENSE_ROWS = 4  # with this many rows for each bucket of the span, it pays to visit them all


@inline
def total_pairs(rows: Rows) -> tuple[int, int]:
    weight = value = 0
    for i in range(rows.size):
        weight += rows.pairs[2 * i]
        value += rows.pairs[2 * i + 1]
    return weight, value


@inline
def has_one_target(job: Job, rows: Rows) -> bool:
    same = 1
    while same < rows.size and not targets_differ(job, int64(rows.ids[same]), int64(rows.ids[0])):
        same += 1
    return same == rows.size


@inline
def summarise(job: Job, work: Workspace, rows: Rows, guard: Guard | None) -> tuple[Totals, bool]:
    """Return a node's totals, and whether all its rows have one target."""
    weight, value = total_pairs(rows)
    pure = (value == 0) | (value == weight) if job.n_classes else has_one_target(job, rows)
    return pair_totals(scale_for(job, weight, guard), weight, value), pure


@inline
def write_leaf(
    job: Job, work: Workspace, rows: Rows, node: Totals, pure: bool, nodes: I64s, slot: int, free: int
) -> int:
    """Write a leaf, and return the next free slot."""
    mean, loss = node.value / node.weight, 0
    for i in range(0 if pure or job.n_classes else rows.size):
        loss += row_loss(job, rows.pairs[2 * i], rows.pairs[2 * i + 1], mean)
    amount = leaf_amount(job, 0, clipped(node.scale, mean), pure, int64(rows.ids[0]))
    return free + write_scalar_leaf(nodes, slot, free, amount, rows.size, node.weight, loss)


@inline
def child_values(job: Job, work: Workspace, rows: Rows, node: Totals, left: Rows) -> tuple[float, float]:
    """Return what monotonic constraints compare, for a node whose left child has the given rows."""
    weight, value = total_pairs(left)
    return value / weight, (node.value - value) / (node.weight - weight)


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
def _add_pair(cells: Ints, cell: int, pairs: Ints, i: int) -> None:
    simd.store(cells, 2 * cell, simd.add(simd.load(cells, 2 * cell, 2), simd.load(pairs, 2 * i, 2)))


@inline
def _fill_sparse(work: Workspace, rows: Rows, buckets: U8s) -> int:
    """Fill `work.cells` and `work.occupied`, touching only occupied buckets. Return their number."""
    for i in range(rows.size):
        bucket = int64(buckets[i])
        _add_pair(work.cells, bucket, rows.pairs, i)
        work.seen[bucket] = 1
    return list_seen(work)


@inline
def _fill_dense(work: Workspace, rows: Rows, buckets: U8s, lowest: int, highest: int) -> int:
    """Do the same through four copies of each cell, so that rows of one bucket do not wait for each other."""
    whole = rows.size & -4
    for i in range(0, whole, 4):
        for copy in range(4):
            _add_pair(work.copies, 4 * int64(buckets[i + copy]) + copy, rows.pairs, i + copy)
    for i in range(whole, rows.size):
        _add_pair(work.copies, 4 * int64(buckets[i]), rows.pairs, i)
    count = 0
    for bucket in range(lowest, highest + 1):
        for copy in range(4):
            _add_pair(work.cells, bucket, work.copies, 4 * bucket + copy)
        simd.store(work.copies, 8 * bucket, simd.splat(simd.load(work.copies, 0, 8), 0))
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
    lowest, highest = turned_range(span, turn)
    dense = rows.size >= _DENSE_ROWS * (highest - lowest + 2)
    if rows.size <= LANES and not dense:
        rank_few(work, buckets, rows.size)
        return _best_of_ranked(job, work, rows, node)
    first, last = allowed_cuts(job, work, buckets, rows.size)
    n_occupied = _fill_dense(work, rows, buckets, lowest, highest) if dense else _fill_sparse(work, rows, buckets)
    return _best_of_histogram(work, node, n_occupied, first, min(last, highest - 1))


@inline
def sums_of_cut(job: Job, work: Workspace, rows: Rows, node: Totals, buckets: U8s, left: int) -> tuple[int, int, int]:
    """Return what `gain_of_sums` needs to know of the cut after turned bucket `left`."""
    weight, value = sum_left(work, rows.pairs, buckets, rows.size, left)
    return weight, value, 0


@inline
def gain_of_sums(job: Job, node: Totals, sums: I64s) -> float:
    return pair_gain(node.scale, node, sums[0], sums[1])
