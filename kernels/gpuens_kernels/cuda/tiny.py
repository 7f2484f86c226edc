"""Search a tiny node with no histogram: each lane takes one cut of one feature, and reads all the rows for it.

So a node of four rows and eight features still fills a warp. An extra tree has one cut for each feature; any other has
one just after each row.
"""

from numba import int32, uint32

from gpuens_kernels.cuda.batch import pack_split, unpack_split
from gpuens_kernels.cuda.cuts import lane_gain
from gpuens_kernels.cuda.device import WARP, lane
from gpuens_kernels.cuda.rows import View, bucket_in, entry_of, make_view, with_turn
from gpuens_kernels.cuda.search import Search, draw_cut, survey
from gpuens_kernels.cuda.warp import ballot, from_lane, lowest_bit, warp_max, warp_min
from gpuens_kernels.jit import choice, inline
from gpuens_kernels.rules.buckets import (
    NO_GAIN,
    Cut,
    Span,
    Split,
    Window,
    first_code,
    is_usable,
    is_zoomed,
    make_random_split,
    make_split,
    n_turns,
    no_split,
    whole_column,
)
from gpuens_kernels.rules.codes import MISSING
from gpuens_kernels.rules.job import Job

_LAST = 0x7FFFFFFF


@inline
def _gain(job: Job, search: Search, view: View, left: int) -> float:
    """The usual case gets a copy of the loop to itself, in which a bucket is just a byte of shared memory."""
    if search.rows.staged_stride and not is_zoomed(view.window) and view.turn == 0:
        return lane_gain(job, search.rows, search.summary, make_view(view.feature, whole_column(), 0), left)
    return lane_gain(job, search.rows, search.summary, view, left)


@inline
def _split_after_row(job: Job, search: Search, position: int, i: int, view: View, span: Span) -> tuple[Split, int]:
    """Return the best split just after row i, and its rank among the feature's splits of equal gain."""
    bucket = bucket_in(job.codes, search.rows, entry_of(search.rows, i), view)
    best, best_turn = NO_GAIN, int32(0)
    for turn in range(int32(0 if bucket == MISSING else n_turns(span))):
        gain = _gain(job, search, with_turn(view, turn), bucket + turn)
        if gain > best:
            best, best_turn = gain, turn
    cut = Cut(best, bucket + best_turn, bucket + best_turn + 1)
    return make_split(view.feature, view.window, span, best_turn, cut, float("nan")), int32((best_turn << 8) + bucket)


@inline
def _random_split(job: Job, search: Search, position: int, i: int, view: View, span: Span) -> tuple[Split, int]:
    cut = draw_cut(job, search, position, view, span)
    gain = _gain(job, search, with_turn(view, cut.turn), cut.left) if cut.separates else NO_GAIN
    return make_random_split(view.feature, view.window, span, cut, gain), int32(0)


@inline
def _best_of_lanes(split: Split, position: int, rank: int) -> tuple[Split, int]:
    """Give every lane the split of highest gain (of equal ones, the first by position and then rank), and its lane."""
    leading = split.gain == warp_max(split.gain)
    leaders = ballot(leading)
    if leaders & (leaders - 1):
        leading &= position == warp_min(position if leading else _LAST)
        leaders = ballot(leading & (rank == warp_min(rank if leading else _LAST)))
    winner = lowest_bit(leaders)
    gain, place, point = pack_split(split)
    return unpack_split(from_lane(gain, winner), from_lane(place, winner), from_lane(point, winner)), winner


@inline
def _up_to_next_row(job: Job, search: Search, split: Split, window: Window) -> Split:
    """Move a split's `first_right` past the empty buckets that follow its cut."""
    view, nearest, i = make_view(split.feature, window, 0), int32(MISSING), int32(lane())
    while i < search.rows.size:
        bucket = bucket_in(job.codes, search.rows, entry_of(search.rows, i), view)
        if first_code(window, bucket) > split.last_left:
            nearest = min(nearest, bucket)
        i = int32(i + WARP)
    nearest = warp_min(nearest)
    first_right = split.first_right if nearest == MISSING else int32(first_code(window, nearest))
    return Split(split.gain, split.feature, split.last_left, first_right, split.missing, split.point)


@inline
def _as_drawn(job: Job, search: Search, split: Split, window: Window) -> Split:
    return split


@inline
def _one_cut(job: Job, n_rows: int) -> int:
    return 1


@inline
def _cut_per_row(job: Job, n_rows: int) -> int:
    return n_rows


_cuts_per_feature = choice(_cut_per_row, random_cuts=_one_cut)
_lane_split = choice(_split_after_row, random_cuts=_random_split)
_completed = choice(_up_to_next_row, random_cuts=_as_drawn)


@inline
def try_tiny(job: Job, search: Search, first: int, stop: int) -> tuple[Split, bool]:
    """Return the best split of the features at positions [first, stop), and whether any of them is usable."""
    per_feature = uint32(_cuts_per_feature(job, search.rows.size))
    best, best_position, best_rank, window, found = no_split(), int32(0), int32(0), whole_column(), False
    position, i = int32(first + uint32(lane()) // per_feature), int32(uint32(lane()) % per_feature)
    while position < stop:
        view, span = survey(job, search, position, False)
        if is_usable(span):
            found = True
            split, rank = _lane_split(job, search, position, i, view, span)
            if split.gain > best.gain or (split.gain == best.gain and position == best_position and rank < best_rank):
                best, best_position, best_rank, window = split, position, rank, view.window
        item = uint32(i + WARP)
        position, i = int32(position + item // per_feature), int32(item % per_feature)
    best, winner = _best_of_lanes(best, best_position, best_rank)
    window = Window(int32(from_lane(window.base, winner)), int32(from_lane(window.shift, winner)))
    return _completed(job, search, best, window), ballot(found) != 0
