"""Find the split of one node."""

from numba import int64

from gpuens_kernels.cpu import classes, pairs
from gpuens_kernels.cpu.buckets import focus, gather, turn_buckets
from gpuens_kernels.cpu.workspace import LANES, MAX_GATHERED, Rows, Workspace
from gpuens_kernels.jit import either, inline
from gpuens_kernels.pointers import U8s
from gpuens_kernels.rules.buckets import (
    Span,
    Split,
    Window,
    is_usable,
    make_random_split,
    make_split,
    n_turns,
    no_split,
    random_cut,
)
from gpuens_kernels.rules.draw import cut_may_fail, draw_for, features_wanted, keeps_drawing, next_entry
from gpuens_kernels.rules.gain import Totals
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.random import cut_bits

_best_cut = either("many_classes", classes.best_cut, pairs.best_cut)
_gain_of_cut = either("many_classes", classes.gain_of_cut, pairs.gain_of_cut)

#: A feature, its window and span, and its random bits.
Candidate = tuple[int, Window, Span, int]


@inline
def _try_all_cuts(
    job: Job, work: Workspace, rows: Rows, node: Totals, buckets: U8s, candidate: Candidate, best: Split
) -> Split:
    feature, window, span, _ = candidate
    for turn in range(n_turns(span)):
        if turn:
            turn_buckets(buckets, rows.size)
        cut = _best_cut(job, work, rows, node, buckets, span, turn)
        if cut.gain > best.gain:
            best = make_split(feature, window, span, turn, cut, float("nan"))
    return best


@inline
def _try_random_cut(
    job: Job, work: Workspace, rows: Rows, node: Totals, buckets: U8s, candidate: Candidate, best: Split
) -> Split:
    feature, window, span, bits = candidate
    cut = random_cut(job.codes, feature, window, span, bits, cut_may_fail(job, rows.size))
    if not cut.separates:
        return best
    if cut.turn:
        turn_buckets(buckets, rows.size)
    if job.min_leaf > 1:
        n_left = 0
        for i in range(rows.size):
            n_left += buckets[i] <= cut.left
        if min(n_left, rows.size - n_left) < job.min_leaf:
            return best
    gain = _gain_of_cut(job, work, rows, node, buckets, cut.left)
    return make_random_split(feature, window, span, cut, gain) if gain > best.gain else best


_try_feature = either("random_cuts", _try_random_cut, _try_all_cuts)


@inline
def best_split(job: Job, work: Workspace, rows: Rows, node: Totals, key: int) -> Split:
    """Return the best split among the node's drawn features; of equal ones, the first drawn.

    Several features are gathered before any is searched, so that their cache misses overlap and their bytes have left
    the store buffer by the time that they are read as vectors.
    """
    entry, step = draw_for(job, key)
    wanted = features_wanted(job, rows.size)
    pitch = (rows.size + 2 * LANES - 1) & -LANES
    best, position, found = no_split(), 0, False
    while keeps_drawing(job, position, wanted, found):
        count = 0
        while True:
            work.gathered[count] = work.features[entry]
            gather(job, work, rows, int64(work.features[entry]), offset(work.buckets, count * pitch))
            entry = next_entry(job, entry, step)
            count += 1
            if count >= min(wanted - position, MAX_GATHERED) or (count + 1) * pitch > work.bucket_bytes:
                break
        for member in range(count):
            feature, buckets = int64(work.gathered[member]), offset(work.buckets, member * pitch)
            window, span = focus(job, rows, feature, buckets)
            if is_usable(span):
                found = True
                candidate = feature, window, span, cut_bits(key, position + member)
                best = _try_feature(job, work, rows, node, buckets, candidate, best)
        position += count
    return best
