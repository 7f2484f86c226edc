"""A node's rows, in global or in shared memory, and the passes that a warp makes over them."""

from typing import NamedTuple

from numba import int32, int64

from gpuens_kernels.cuda.device import WARP, lane
from gpuens_kernels.cuda.warp import ballot, lowest_bit, warp_min, warp_sum
from gpuens_kernels.interface import Codes
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, U8s, U16s, U32s
from gpuens_kernels.rules.buckets import Span, Split, Window, bucket_of, goes_left, turned
from gpuens_kernels.rules.codes import MISSING
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.planes import row_amount
from gpuens_kernels.rules.table import coarse_at


class Rows(NamedTuple):
    """Row i of the node is entry order[i] of `ids`, `pairs` and `staged`, or entry i if it is not `indirect`."""

    size: int
    ids: U32s
    pairs: I64s
    indirect: bool
    order: U16s
    staged_stride: int  # 0 if the bins are read from the table
    staged: U8s


class View(NamedTuple):
    """One way to give each row a bucket."""

    feature: int
    window: Window
    turn: int


@inline
def make_view(feature: int, window: Window, turn: int) -> View:
    return View(int32(feature), window, int32(turn))


@inline
def with_turn(view: View, turn: int) -> View:
    return make_view(view.feature, view.window, turn)


@inline
def entry_of(rows: Rows, i: int) -> int:
    return int32(rows.order[i]) if rows.indirect else int32(i)


@inline
def value_at(rows: Rows, i: int) -> int:
    return rows.pairs[2 * entry_of(rows, i) + 1]


@inline
def row_at(rows: Rows, i: int) -> int:
    return int64(rows.ids[entry_of(rows, i)])


@inline
def plane_amount(job: Job, rows: Rows, entry: int, plane: int) -> int:
    return row_amount(job, int64(rows.ids[entry]), rows.pairs[2 * entry], rows.pairs[2 * entry + 1], plane)


@inline
def bin_of(codes: Codes, rows: Rows, entry: int, feature: int) -> int:
    if rows.staged_stride:
        return int32(rows.staged[int32(entry * rows.staged_stride + feature)])
    return int32(coarse_at(codes, int64(rows.ids[entry]), feature))


@inline
def bucket_in(codes: Codes, rows: Rows, entry: int, view: View) -> int:
    coarse = bin_of(codes, rows, entry, view.feature)
    return turned(bucket_of(codes, view.feature, view.window, int64(rows.ids[entry]), coarse), view.turn)


@inline
def is_left(codes: Codes, rows: Rows, entry: int, split: Split) -> bool:
    return goes_left(codes, split, int64(rows.ids[entry]), bin_of(codes, rows, entry, split.feature))


@inline
def empty_span() -> Span:
    return Span(int32(MISSING), int32(-1), False)


@inline
def widened(span: Span, bucket: int) -> Span:
    """Return the span with one more row in it."""
    highest = max(span.highest, int32(turned(bucket, 1) - 1))
    return Span(min(span.lowest, int32(bucket)), highest, span.missing | (bucket == MISSING))


@inline
def span_of_share(codes: Codes, rows: Rows, view: View, first: int, step: int) -> Span:
    """Return the span of every `step`th row, from `first`."""
    span, i = empty_span(), int32(first)
    while i < rows.size:
        span = widened(span, bucket_in(codes, rows, entry_of(rows, i), view))
        i = int32(i + step)
    return span


@inline
def span_of_lanes(span: Span) -> Span:
    """Join the lanes' spans."""
    return Span(warp_min(span.lowest), int32(-warp_min(-span.highest)), ballot(span.missing) != 0)


@inline
def end_of_class(rows: Rows, begin: int) -> int:
    """Return where the class of row `begin` ends."""
    label, first = value_at(rows, begin), int32(begin)
    while True:
        i = int32(first + lane())
        others = ballot(i >= rows.size or value_at(rows, i) != label)
        if others:
            return int32(first + lowest_bit(others))
        first = int32(first + WARP)


@inline
def sum_pairs(rows: Rows, begin: int, end: int) -> tuple[int, int]:
    """Return the sums of the weights and of the values."""
    together = end - begin > 8  # every lane adds a few rows sooner than the warp can join its sums
    weight = value = 0
    i = int32(begin + lane() if together else begin)
    while i < end:
        entry = entry_of(rows, i)
        weight += rows.pairs[2 * entry]
        value += rows.pairs[2 * entry + 1]
        i = int32(i + (WARP if together else 1))
    return (warp_sum(weight), warp_sum(value)) if together else (weight, value)
