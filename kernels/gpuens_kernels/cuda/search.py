"""Search features of a node: a warp to each feature or, in a tiny node, a lane to each cut.

CPU counterpart: cpu/search.py.
"""

from typing import NamedTuple

from numba import int64, uint32

from gpuens_kernels.cuda.batch import Batch, Node, pack_split, unpack_split
from gpuens_kernels.cuda.cuts import lane_cut, warp_gain
from gpuens_kernels.cuda.device import WARP, lane
from gpuens_kernels.cuda.leaves import Summary
from gpuens_kernels.cuda.rows import Rows, View, bucket_in, entry_of, span_of_lanes, span_of_share
from gpuens_kernels.cuda.sweep import best_cut
from gpuens_kernels.cuda.tiled import Probe, probe_span, probe_window
from gpuens_kernels.cuda.warp import ballot, from_lane, lowest_bit, warp_max, warp_min
from gpuens_kernels.jit import either, inline
from gpuens_kernels.pointers import I32s, I64s
from gpuens_kernels.rules.buckets import (
    NO_GAIN,
    Cut,
    Span,
    Split,
    is_usable,
    is_zoomed,
    make_split,
    n_turns,
    no_split,
    random_cut,
    whole_column,
    window_for,
)
from gpuens_kernels.rules.codes import MISSING
from gpuens_kernels.rules.draw import Draw, draw_for, entry_at
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.random import cut_bits


class Search(NamedTuple):
    """A node that is to be split."""

    rows: Rows
    summary: Summary
    key: int
    draw: Draw
    features: I32s


@inline
def start_search(job: Job, batch: Batch, node: Node, rows: Rows, summary: Summary) -> Search:
    return Search(rows, summary, node.key, draw_for(job, node.key), offset(batch.features, node.tree * job.n_varying))


@inline
def _survey(job: Job, search: Search, position: int, together: bool) -> tuple[View, Span]:
    """Find the window and span of the feature at a position, with the whole warp or with this lane alone."""
    feature = int64(search.features[entry_at(job, search.draw, position)])
    first, step = (lane(), WARP) if together else (0, 1)
    view = View(feature, whole_column(), 0)
    span = span_of_share(job.codes, search.rows, view, first, step)
    span = span_of_lanes(span) if together else span
    view = View(feature, window_for(job.codes, feature, span), 0)
    if is_zoomed(view.window):
        span = span_of_share(job.codes, search.rows, view, first, step)
        span = span_of_lanes(span) if together else span
    return view, span


@inline
def _warp_all_cuts(
    job: Job, search: Search, probe: Probe, position: int, view: View, span: Span, scratch: I64s, best: Split
) -> Split:
    for turn in range(n_turns(span)):
        cut = best_cut(job, search.rows, search.summary, probe, View(view.feature, view.window, turn), scratch, best.gain)
        if cut.gain > best.gain:
            best = make_split(view.feature, view.window, span, turn, cut, float("nan"))
    return best


@inline
def _warp_random_cut(
    job: Job, search: Search, probe: Probe, position: int, view: View, span: Span, scratch: I64s, best: Split
) -> Split:
    left, turn, point = random_cut(job.codes, view.feature, view.window, span, cut_bits(search.key, position))
    gain = warp_gain(job, search.rows, search.summary, probe, View(view.feature, view.window, turn), left)
    if gain > best.gain:
        return make_split(view.feature, view.window, span, turn, Cut(gain, left, left + 1), point)
    return best


_warp_cuts = either("random_cuts", _warp_random_cut, _warp_all_cuts)


@inline
def try_feature(job: Job, search: Search, probe: Probe, position: int, scratch: I64s, best: Split) -> tuple[Split, bool]:
    """Return the better of `best` and the split of the feature at a position, and whether that feature is usable."""
    if probe.exists:
        feature = int64(search.features[entry_at(job, search.draw, position)])
        view, span = View(feature, probe_window(probe), 0), probe_span(probe)
    else:
        view, span = _survey(job, search, position, True)
    if not is_usable(span):
        return best, False
    return _warp_cuts(job, search, probe, position, view, span, scratch, best), True


@inline
def _lane_row_cut(job: Job, search: Search, position: int, i: int, view: View, span: Span) -> tuple[Split, int]:
    """Return the split just after row i, and its rank among the feature's splits of equal gain."""
    best, rank = no_split(), 0
    bucket = bucket_in(job.codes, search.rows, entry_of(search.rows, i), view)
    for turn in range(0 if bucket == MISSING else n_turns(span)):
        cut = lane_cut(job, search.rows, search.summary, View(view.feature, view.window, turn), bucket + turn)
        if cut.gain > best.gain:
            best, rank = make_split(view.feature, view.window, span, turn, cut, float("nan")), (turn << 8) + bucket
    return best, rank


@inline
def _lane_random_cut(job: Job, search: Search, position: int, i: int, view: View, span: Span) -> tuple[Split, int]:
    left, turn, point = random_cut(job.codes, view.feature, view.window, span, cut_bits(search.key, position))
    gain = lane_cut(job, search.rows, search.summary, View(view.feature, view.window, turn), left).gain
    return make_split(view.feature, view.window, span, turn, Cut(gain, left, left + 1), point), 0


@inline
def _one_cut(job: Job, n_rows: int) -> int:
    return 1


@inline
def _cut_per_row(job: Job, n_rows: int) -> int:
    return n_rows


_lane_split = either("random_cuts", _lane_random_cut, _lane_row_cut)
_cuts_per_feature = either("random_cuts", _one_cut, _cut_per_row)


@inline
def try_tiny(job: Job, search: Search, first: int, stop: int) -> tuple[Split, bool]:
    """Return the best split of the features at positions [first, stop), and whether any is usable.

    Each lane takes one cut of one feature and reads all the rows for it, so a node of four rows still fills the warp.
    """
    per_feature = _cuts_per_feature(job, search.rows.size)
    best, best_position, best_rank, found = no_split(), 0, 0, False
    item = lane()
    while item < (stop - first) * per_feature:
        position = first + item // per_feature
        view, span = _survey(job, search, position, False)
        if is_usable(span):
            found = True
            split, rank = _lane_split(job, search, position, item % per_feature, view, span)
            if split.gain > best.gain or (split.gain == best.gain and position == best_position and rank < best_rank):
                best, best_position, best_rank = split, position, rank
        item += WARP
    return _best_of_lanes(best, best_position, best_rank), ballot(found) != 0


@inline
def _best_of_lanes(split: Split, position: int, rank: int) -> Split:
    """Give every lane the split of highest gain; of equal ones, that of the lowest position and then rank."""
    leading = split.gain == warp_max(split.gain)
    leaders = ballot(leading)
    if leaders & (leaders - 1):
        leading &= position == warp_min(position if leading else 0x7FFFFFFF)
        leaders = ballot(leading & (rank == warp_min(rank if leading else 0x7FFFFFFF)))
    winner = lowest_bit(leaders)
    gain, place, point = pack_split(split)
    return unpack_split(from_lane(gain, winner), from_lane(place, winner), from_lane(point, winner))
