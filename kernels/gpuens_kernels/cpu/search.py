"""Find the split of one node.

Several features go through each step before any goes through the next. Their cache misses and long chains of
arithmetic then overlap, and their bytes have left the store buffer by the time that they are read as vectors.
"""

from numba import int32, int64

from gpuens_kernels.cpu import kinds
from gpuens_kernels.cpu.buckets import focus, left_bits, turn_buckets
from gpuens_kernels.cpu.gather import gather
from gpuens_kernels.cpu.partition import mark_sides
from gpuens_kernels.cpu.workspace import LANES, MAX_GATHERED, NOTE_WORDS, Rows, Workspace
from gpuens_kernels.jit import choice, inline
from gpuens_kernels.pointers import U8s
from gpuens_kernels.rules.bits import bits_float, count_ones, float_bits, select
from gpuens_kernels.rules.buckets import (
    NO_GAIN,
    RandomCut,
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
from gpuens_kernels.rules.gain import Totals, aimed
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.random import cut_bits


@inline
def _pitch(rows: Rows) -> int:
    return (rows.size + 2 * LANES - 1) & -LANES


@inline
def note_usable(job: Job, work: Workspace, rows: Rows, count: int) -> int:
    """Write a note for each gathered feature that is usable, and return their number."""
    n_usable = 0
    for member in range(count):
        window, span = focus(job, rows, work.gathered[member], offset(work.buckets, member * _pitch(rows)))
        note = offset(work.notes, n_usable * NOTE_WORDS)
        note[0], note[1], note[2] = member, window.base, window.shift
        note[3], note[4], note[5] = span.lowest, span.highest, span.missing
        n_usable += is_usable(span)
    return n_usable


@inline
def _noted(work: Workspace, rows: Rows, index: int) -> tuple[int, int, U8s, Window, Span]:
    """Return a usable feature's place among the gathered ones, its column, its buckets, its window and its span."""
    note = offset(work.notes, index * NOTE_WORDS)
    buckets, window = offset(work.buckets, note[0] * _pitch(rows)), Window(int32(note[1]), int32(note[2]))
    return note[0], int64(work.gathered[note[0]]), buckets, window, Span(note[3], note[4], note[5] != 0)


@inline
def _note_cut(work: Workspace, index: int, cut: RandomCut) -> None:
    note = offset(work.notes, index * NOTE_WORDS)
    note[6], note[7], note[8], note[9] = cut.left, cut.turn, float_bits(cut.point), cut.separates


@inline
def _noted_cut(work: Workspace, index: int) -> RandomCut:
    note = offset(work.notes, index * NOTE_WORDS)
    return RandomCut(note[6], note[7], bits_float(note[8]), note[9] != 0)


@inline
def _aimed(job: Job, node: Totals, feature: int) -> Totals:
    return Totals(aimed(job, node.scale, feature), node.weight, node.value, node.constant)


@inline
def _try_all_cuts(
    job: Job, work: Workspace, rows: Rows, node: Totals, key: int, position: int, n_usable: int, best: Split
) -> Split:
    for index in range(n_usable):
        _, feature, buckets, window, span = _noted(work, rows, index)
        for turn in range(n_turns(span)):
            if turn:
                turn_buckets(buckets, rows.size)
            cut = kinds.best_cut(job, work, rows, _aimed(job, node, feature), buckets, span, turn)
            if cut.gain > best.gain:
                best = make_split(feature, window, span, turn, cut, float("nan"))
                mark_sides(work, buckets, rows.size, cut.left)
    return best


@inline
def _leaves_enough(job: Job, rows: Rows, buckets: U8s, left: int) -> bool:
    if job.min_leaf == 1:
        return True
    n_left = 0
    for first in range(0, rows.size, LANES):
        n_left += count_ones(left_bits(buckets, first, rows.size, left))
    return min(n_left, rows.size - n_left) >= job.min_leaf


@inline
def _try_random_cuts(
    job: Job, work: Workspace, rows: Rows, node: Totals, key: int, position: int, n_usable: int, best: Split
) -> Split:
    for index in range(n_usable):
        member, feature, _, window, span = _noted(work, rows, index)
        bits = cut_bits(key, position + member)
        _note_cut(work, index, random_cut(job.codes, feature, window, span, bits, cut_may_fail(job, rows.size)))
    n_valid = 0
    for index in range(n_usable):
        (_, feature, buckets, _, _), cut = _noted(work, rows, index), _noted_cut(work, index)
        if cut.turn:
            turn_buckets(buckets, rows.size)
        if cut.separates and _leaves_enough(job, rows, buckets, cut.left):
            sums = offset(work.cut_sums, 4 * n_valid)
            sums[0], sums[1], sums[2] = kinds.sums_of_cut(
                job, work, rows, _aimed(job, node, feature), buckets, cut.left
            )
            sums[3], n_valid = index, n_valid + 1
    best_gain, best_index = NO_GAIN, 0
    for valid in range(n_valid):
        sums, index = offset(work.cut_sums, 4 * valid), work.cut_sums[4 * valid + 3]
        gain = kinds.gain_of_sums(job, _aimed(job, node, _noted(work, rows, index)[1]), sums)
        best_gain, best_index = select(gain > best_gain, gain, best_gain), select(gain > best_gain, index, best_index)
    if best_gain > best.gain:
        (_, feature, buckets, window, span), cut = _noted(work, rows, best_index), _noted_cut(work, best_index)
        mark_sides(work, buckets, rows.size, cut.left)
        return make_random_split(feature, window, span, cut, best_gain)
    return best


try_features = choice(_try_all_cuts, random_cuts=_try_random_cuts)


@inline
def best_split(job: Job, work: Workspace, rows: Rows, node: Totals, key: int) -> Split:
    """Return the best split among the node's drawn features; of equal ones, the first drawn. Mark its sides."""
    entry, step = draw_for(job, key)
    wanted, pitch = features_wanted(job, rows.size), _pitch(rows)
    room = MAX_GATHERED if MAX_GATHERED * pitch <= work.bucket_bytes else work.bucket_bytes // pitch
    best, position, found = no_split(), 0, False
    while keeps_drawing(job, position, wanted, found) and not work.stop[0]:
        count = max(min(wanted - position, room), 1)
        for member in range(count):
            work.gathered[member] = work.features[entry]
            entry = next_entry(job, entry, step)
        gather(job.codes, work, rows, count, pitch)
        n_usable = note_usable(job, work, rows, count)
        best = try_features(job, work, rows, node, key, position, n_usable, best)
        position, found = position + count, found | (n_usable > 0)
    return best
