"""Nodes whose rows are (weight, class) pairs, with the rows of each class together in a *run*.

Nothing here costs more because of classes that the node lacks, so their number has no small limit.
"""

from numba import int64

from gpuens_kernels.cpu.buckets import allowed_cuts, sum_left
from gpuens_kernels.cpu.ranking import cut_after, keep_best, rank_few, rank_many, ranked_row
from gpuens_kernels.cpu.workspace import LANES, MAX_SORTED, SUMS, Rows, Workspace
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, U8s
from gpuens_kernels.rules.buckets import NO_GAIN, Cut, Span, no_cut, turned_range
from gpuens_kernels.rules.gain import Totals, class_gain, class_totals, scale_for, term
from gpuens_kernels.rules.guard import Guard
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import write_listed_leaf, write_part

_SHORT_RUN = 12  # rows
_CELLS_PER_ROW = 4  # a histogram of this many cells costs as much as sorting and moving one row


@inline
def _run(work: Workspace, rows: Rows, run: int) -> tuple[int, int, int, int]:
    """Return a run's first row, its end, its class and its weight."""
    begin = int64(work.run_ends[run])
    weight = work.run_weights[run + 1] - work.run_weights[run]
    return begin, int64(work.run_ends[run + 1]), int64(rows.pairs[2 * begin + 1]), weight


@inline
def summarise(job: Job, work: Workspace, rows: Rows, guard: Guard | None) -> tuple[Totals, bool]:
    """Find a node's runs. Return its totals, and whether it holds one class."""
    run, weight = 0, 0
    previous = -1
    for i in range(rows.size):
        label = int64(rows.pairs[2 * i + 1])
        run += label != previous
        previous = label
        weight += rows.pairs[2 * i]
        work.run_ends[run], work.run_weights[run] = i + 1, weight
    work.n_runs[0] = run
    scale, terms = scale_for(job, weight, guard), 0
    for index in range(run):
        terms += term(scale, _run(work, rows, index)[3])
    return class_totals(scale, weight, terms), run == 1


@inline
def write_leaf(
    job: Job, work: Workspace, rows: Rows, node: Totals, pure: bool, nodes: I64s, slot: int, free: int
) -> int:
    """Write a leaf, and return the next free slot."""
    if pure:
        write_listed_leaf(nodes, slot, rows.pairs[1], 0, rows.size, node.weight)
        return free
    n_runs = work.n_runs[0]
    write_listed_leaf(nodes, slot, free, n_runs, rows.size, node.weight)
    for run in range(n_runs):
        _, _, label, weight = _run(work, rows, run)
        write_part(nodes, free + run, label, weight / node.weight, 0)
    return free + n_runs


@inline
def _best_of_ranked(job: Job, work: Workspace, rows: Rows, node: Totals) -> Cut:
    """Move the rows left one at a time, updating the terms of each one's class."""
    for run in range(work.n_runs[0]):
        _, _, label, total = _run(work, rows, run)
        work.classes[2 * label], work.classes[2 * label + 1] = 0, total
    scale, best, best_rank = node.scale, NO_GAIN, 0
    weight, left_terms, right_terms = 0, 0, node.value
    for rank in range(rows.size - job.min_leaf):
        i = ranked_row(work, rank)
        moved, sides = int64(rows.pairs[2 * i]), offset(work.classes, 2 * rows.pairs[2 * i + 1])
        left, right = sides[0], sides[1]
        sides[0], sides[1] = left + moved, right - moved
        weight += moved
        left_terms += term(scale, left + moved) - term(scale, left)
        right_terms += term(scale, right - moved) - term(scale, right)
        gain = class_gain(scale, node, weight, left_terms, right_terms)
        best, best_rank = keep_best(job, work, rank, gain, best, best_rank)
    return cut_after(work, best_rank, best)


@inline
def _fold_classes(work: Workspace, rows: Rows, node: Totals, buckets: U8s, lowest: int, highest: int) -> None:
    """Fill `work.sums` from a histogram of each class in turn."""
    weights, left_terms, right_terms = work.sums, offset(work.sums, 256), offset(work.sums, 512)
    for bucket in range(lowest, highest + 1):
        weights[bucket] = left_terms[bucket] = right_terms[bucket] = 0
    for run in range(work.n_runs[0]):
        begin, end, _, total = _run(work, rows, run)
        for i in range(begin, end):
            work.cells[buckets[i]] += rows.pairs[2 * i]
        left = 0
        for bucket in range(lowest, highest + 1):
            left += work.cells[bucket]
            work.cells[bucket] = 0
            weights[bucket] += left
            left_terms[bucket] += term(node.scale, left)
            right_terms[bucket] += term(node.scale, total - left)


@inline
def _best_of_sums(work: Workspace, node: Totals, first: int, last: int) -> Cut:
    best = no_cut()
    for bucket in range(first, last + 1):  # an empty bucket repeats the gain before it, and so never wins
        gain = class_gain(node.scale, node, work.sums[bucket], work.sums[256 + bucket], work.sums[512 + bucket])
        if gain > best.gain:
            best = Cut(gain, bucket, bucket)
    right = best.left + 1
    while best.gain > NO_GAIN and work.sums[right] == work.sums[best.left]:
        right += 1
    return Cut(best.gain, best.left, right)


@inline
def best_cut(job: Job, work: Workspace, rows: Rows, node: Totals, buckets: U8s, span: Span, turn: int) -> Cut:
    """Return the best cut between turned buckets; of equal ones, the first."""
    lowest, highest = turned_range(span, turn)
    if rows.size <= LANES:
        rank_few(work, buckets, rows.size)
    elif rows.size <= MAX_SORTED and rows.size * _CELLS_PER_ROW < (highest - lowest) * work.n_runs[0]:
        rank_many(work, buckets, rows.size)
    else:
        first, last = allowed_cuts(job, work, buckets, rows.size)
        _fold_classes(work, rows, node, buckets, lowest, highest)
        return _best_of_sums(work, node, max(first, lowest), min(last, highest - 1))
    return _best_of_ranked(job, work, rows, node)


@inline
def _left_weights(work: Workspace, rows: Rows, buckets: U8s, left: int) -> None:
    """Set work.sums[i] to the weight left of a cut among the first i rows."""
    weight = work.sums[0] = 0
    for i in range(rows.size):
        weight += rows.pairs[2 * i] & ((int64(buckets[i]) - left - 1) >> 63)
        work.sums[i + 1] = weight


@inline
def sums_of_cut(job: Job, work: Workspace, rows: Rows, node: Totals, buckets: U8s, left: int) -> tuple[int, int, int]:
    """Return what `gain_of_sums` needs to know of the cut after turned bucket `left`."""
    short_runs = rows.size < min(_SHORT_RUN * work.n_runs[0], SUMS)  # a loop for each would end unpredictably
    if short_runs:
        _left_weights(work, rows, buckets, left)
    weight = left_terms = right_terms = 0
    for run in range(work.n_runs[0]):
        begin, end, _, total = _run(work, rows, run)
        if short_runs:
            share = work.sums[end] - work.sums[begin]
        else:
            share = sum_left(work, offset(rows.pairs, 2 * begin), offset(buckets, begin), end - begin, left)[0]
        weight += share
        left_terms += term(node.scale, share)
        right_terms += term(node.scale, total - share)
    return weight, left_terms, right_terms


@inline
def gain_of_sums(job: Job, node: Totals, sums: I64s) -> float:
    return class_gain(node.scale, node, sums[0], sums[1], sums[2])
