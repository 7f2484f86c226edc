"""Search one feature of a node with a warp. CPU counterpart: cpu/search.py."""

from typing import NamedTuple

from numba import int32

from gpuens_kernels.cuda.batch import Batch, Node
from gpuens_kernels.cuda.cuts import warp_gain
from gpuens_kernels.cuda.device import WARP, lane
from gpuens_kernels.cuda.leaves import Summary
from gpuens_kernels.cuda.rows import Rows, View, make_view, span_of_lanes, span_of_share, with_turn
from gpuens_kernels.cuda.sweep import best_cut
from gpuens_kernels.cuda.tiled import Probe, probe_span, probe_window
from gpuens_kernels.jit import choice, inline
from gpuens_kernels.pointers import I32s, I64s
from gpuens_kernels.rules.buckets import (
    RandomCut,
    Span,
    Split,
    is_usable,
    is_zoomed,
    make_random_split,
    make_split,
    n_turns,
    random_cut,
    whole_column,
    window_for,
)
from gpuens_kernels.rules.draw import Draw, cut_may_fail, draw_for, entry_at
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
def survey(job: Job, search: Search, position: int, together: bool) -> tuple[View, Span]:
    """Find the window and span of the feature at a position, with the whole warp or with this lane alone."""
    feature = search.features[entry_at(job, search.draw, position)]
    first, step = (lane(), WARP) if together else (0, 1)
    view = make_view(feature, whole_column(), 0)
    span = span_of_share(job.codes, search.rows, view, first, step)
    span = span_of_lanes(span) if together else span
    view = make_view(feature, window_for(job.codes, feature, span), 0)
    if is_zoomed(view.window):
        span = span_of_share(job.codes, search.rows, view, first, step)
        span = span_of_lanes(span) if together else span
    return view, span


@inline
def _warp_all_cuts(
    job: Job, search: Search, probe: Probe, position: int, view: View, span: Span, scratch: I64s, best: Split
) -> Split:
    for turn in range(int32(n_turns(span))):
        cut = best_cut(job, search.rows, search.summary, probe, with_turn(view, turn), scratch, best.gain)
        if cut.gain > best.gain:
            best = make_split(view.feature, view.window, span, turn, cut, float("nan"))
    return best


@inline
def draw_cut(job: Job, search: Search, position: int, view: View, span: Span) -> RandomCut:
    bits = cut_bits(search.key, position)
    return random_cut(job.codes, view.feature, view.window, span, bits, cut_may_fail(job, search.rows.size))


@inline
def _warp_random_cut(
    job: Job, search: Search, probe: Probe, position: int, view: View, span: Span, scratch: I64s, best: Split
) -> Split:
    cut = draw_cut(job, search, position, view, span)
    if not cut.separates:
        return best
    gain = warp_gain(job, search.rows, search.summary, probe, with_turn(view, cut.turn), cut.left)
    return make_random_split(view.feature, view.window, span, cut, gain) if gain > best.gain else best


_warp_cuts = choice(_warp_all_cuts, random_cuts=_warp_random_cut)


@inline
def try_feature(
    job: Job, search: Search, probe: Probe, position: int, scratch: I64s, best: Split
) -> tuple[Split, bool]:
    """Return the better of `best` and the split of the feature at a position, and whether that feature is usable."""
    if probe.exists:
        feature = search.features[entry_at(job, search.draw, position)]
        view, span = make_view(feature, probe_window(probe), 0), probe_span(probe)
    else:
        view, span = survey(job, search, position, True)
    if not is_usable(span):
        return best, False
    return _warp_cuts(job, search, probe, position, view, span, scratch, best), True
