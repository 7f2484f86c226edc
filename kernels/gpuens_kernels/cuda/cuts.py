"""The gain of one given cut, with no histogram of its own. CPU counterpart: `sums_of_cut`."""

from typing import NamedTuple

from numba import int32

from gpuens_kernels.cuda.device import WARP, lane
from gpuens_kernels.cuda.leaves import Summary
from gpuens_kernels.cuda.rows import Rows, View, bucket_in, end_of_class, entry_of, plane_amount, value_at
from gpuens_kernels.cuda.tiled import COUNTS, VALUES, WEIGHTS, Probe, sum_plane
from gpuens_kernels.cuda.warp import warp_sum
from gpuens_kernels.jit import choice, inline
from gpuens_kernels.rules.buckets import NO_GAIN
from gpuens_kernels.rules.gain import aimed, class_gain, class_totals, pair_gain, pair_totals, term
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.planes import count_planes, plane_score, planes_gain


class _Terms(NamedTuple):
    """Sums over the classes seen so far."""

    left_weight: int
    left: int
    right: int
    whole: int


@inline
def _with_class(summary: Summary, terms: _Terms, left: int, total: int) -> _Terms:
    scale = summary.scale
    return _Terms(
        terms.left_weight + left,
        terms.left + term(scale, left),
        terms.right + term(scale, total - left),
        terms.whole + term(scale, total),
    )


@inline
def _gain_of_terms(summary: Summary, terms: _Terms) -> float:
    node = class_totals(summary.scale, summary.weight, terms.whole)
    return class_gain(summary.scale, node, terms.left_weight, terms.left, terms.right)


@inline
def _gain_of_pair(job: Job, summary: Summary, view: View, weight: int, value: int) -> float:
    scale = aimed(job, summary.scale, view.feature)
    return pair_gain(scale, pair_totals(scale, summary.weight, summary.value), weight, value)


@inline
def _if_allowed(job: Job, rows: Rows, n_left: int, gain: float) -> float:
    return gain if min(n_left, rows.size - n_left) >= job.min_leaf else NO_GAIN


@inline
def _sum_left(
    job: Job, rows: Rows, view: View, left: int, first: int, end: int, step: int
) -> tuple[int, int, int, int]:
    """Of every `step`th row, return the count, weight and value of those on the left, and the weight of all."""
    i, count = int32(first), int32(0)
    weight = value = total = 0
    while i < int32(end):
        entry = entry_of(rows, i)
        row_weight, row_value = rows.pairs[2 * entry], rows.pairs[2 * entry + 1]
        total += row_weight
        if bucket_in(job.codes, rows, entry, view) <= int32(left):
            count, weight, value = int32(count + 1), weight + row_weight, value + row_value
        i = int32(i + step)
    return count, weight, value, total


@inline
def _lane_pairs(job: Job, rows: Rows, summary: Summary, view: View, left: int) -> float:
    n_left, weight, value, _ = _sum_left(job, rows, view, left, 0, rows.size, 1)
    return _if_allowed(job, rows, n_left, _gain_of_pair(job, summary, view, weight, value))


@inline
def _lane_classes(job: Job, rows: Rows, summary: Summary, view: View, left: int) -> float:
    terms, label, n_left = _Terms(0, 0, 0, 0), int32(value_at(rows, 0)), int32(0)
    share = total = 0
    for i in range(rows.size):
        entry = entry_of(rows, i)
        if int32(rows.pairs[2 * entry + 1]) != label:
            terms, label = _with_class(summary, terms, share, total), int32(rows.pairs[2 * entry + 1])
            share = total = 0
        total += rows.pairs[2 * entry]
        if bucket_in(job.codes, rows, entry, view) <= int32(left):
            n_left, share = int32(n_left + 1), share + rows.pairs[2 * entry]
    return _if_allowed(job, rows, n_left, _gain_of_terms(summary, _with_class(summary, terms, share, total)))


@inline
def _sum_plane_left(job: Job, rows: Rows, view: View, left: int, plane: int, first: int, step: int) -> tuple[int, int]:
    """Of every `step`th row, return a plane's sum on the left and in all."""
    i, amount, total = int32(first), 0, 0
    while i < rows.size:
        entry = entry_of(rows, i)
        own = plane_amount(job, rows, entry, plane)
        total += own
        if own != 0 and bucket_in(job.codes, rows, entry, view) <= int32(left):
            amount += own
        i = int32(i + step)
    return amount, total


@inline
def _lane_planes(job: Job, rows: Rows, summary: Summary, view: View, left: int) -> float:
    n_left, weight, _, _ = _sum_left(job, rows, view, left, 0, rows.size, 1)
    scores = 0.0
    for plane in range(count_planes(job)):
        amount, total = _sum_plane_left(job, rows, view, left, plane, 0, 1)
        scores += plane_score(job, summary.weight, total, weight, amount)
    return _if_allowed(job, rows, n_left, planes_gain(job, summary.scale, summary.weight, weight, scores))


#: (job, rows, summary, view, left) -> the gain of the cut after turned bucket `left`. One lane reads all the rows.
lane_gain = choice(_lane_pairs, many_classes=_lane_classes, planes=_lane_planes)


@inline
def _checked(job: Job, rows: Rows, probe: Probe, view: View, left: int, count: int, gain: float) -> float:
    if job.min_leaf == 1:  # a random cut always has a row on each side
        return gain
    return _if_allowed(job, rows, sum_plane(probe, COUNTS, view.turn, left) if probe.exists else warp_sum(count), gain)


@inline
def _warp_pairs(job: Job, rows: Rows, summary: Summary, probe: Probe, view: View, left: int) -> float:
    if probe.exists:
        count = 0
        weight, value = sum_plane(probe, WEIGHTS, view.turn, left), sum_plane(probe, VALUES, view.turn, left)
    else:
        count, weight, value, _ = _sum_left(job, rows, view, left, lane(), rows.size, WARP)
        weight, value = warp_sum(weight), warp_sum(value)
    return _checked(job, rows, probe, view, left, count, _gain_of_pair(job, summary, view, weight, value))


@inline
def _warp_classes(job: Job, rows: Rows, summary: Summary, probe: Probe, view: View, left: int) -> float:
    terms = _Terms(0, 0, 0, 0)
    count = done = 0  # classes of a histogram, or else rows
    while done < (job.n_classes if probe.exists else rows.size):
        if probe.exists:
            share, total = sum_plane(probe, VALUES + done, view.turn, left), sum_plane(probe, VALUES + done, 0, 255)
            done += 1
        else:
            end = end_of_class(rows, done)
            more, share, _, total = _sum_left(job, rows, view, left, done + lane(), end, WARP)
            count, share, total, done = count + more, warp_sum(share), warp_sum(total), end
        terms = _with_class(summary, terms, share, total)
    return _checked(job, rows, probe, view, left, count, _gain_of_terms(summary, terms))


@inline
def _warp_planes(job: Job, rows: Rows, summary: Summary, probe: Probe, view: View, left: int) -> float:
    count, weight, _, _ = _sum_left(job, rows, view, left, lane(), rows.size, WARP)
    weight, scores = warp_sum(weight), 0.0
    for plane in range(count_planes(job)):
        amount, total = _sum_plane_left(job, rows, view, left, plane, lane(), WARP)
        scores += plane_score(job, summary.weight, warp_sum(total), weight, warp_sum(amount))
    return _checked(
        job, rows, probe, view, left, count, planes_gain(job, summary.scale, summary.weight, weight, scores)
    )


#: (job, rows, summary, probe, view, left) -> the gain of a random cut. The warp shares the rows.
warp_gain = choice(_warp_pairs, many_classes=_warp_classes, planes=_warp_planes)
