"""A node's rows, in global or in shared memory, and the passes that a warp makes over them."""

from typing import NamedTuple

from numba import int64

from gpuens_kernels.cuda.device import WARP, lane
from gpuens_kernels.cuda.warp import ballot, lowest_bit, warp_min, warp_sum
from gpuens_kernels.interface import Codes
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, U8s, U16s, U32s
from gpuens_kernels.rules.buckets import Span, Window, bucket_of, empty_span, turned, widened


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
def entry_of(rows: Rows, i: int) -> int:
    return int64(rows.order[i]) if rows.indirect else i


@inline
def value_at(rows: Rows, i: int) -> int:
    return rows.pairs[2 * entry_of(rows, i) + 1]


@inline
def bin_of(codes: Codes, rows: Rows, entry: int, feature: int) -> int:
    if rows.staged_stride:
        return int64(rows.staged[entry * rows.staged_stride + feature])
    return int64(codes.coarse[int64(rows.ids[entry]) * codes.stride + feature])


@inline
def bucket_in(codes: Codes, rows: Rows, entry: int, view: View) -> int:
    coarse = bin_of(codes, rows, entry, view.feature)
    return turned(bucket_of(codes, view.feature, view.window, int64(rows.ids[entry]), coarse), view.turn)


@inline
def span_of_share(codes: Codes, rows: Rows, view: View, first: int, step: int) -> Span:
    """Return the span of every `step`th row, from `first`."""
    span, i = empty_span(), first
    while i < rows.size:
        span = widened(span, bucket_in(codes, rows, entry_of(rows, i), view))
        i += step
    return span


@inline
def span_of_lanes(span: Span) -> Span:
    """Join the lanes' spans."""
    return Span(warp_min(span.lowest), -warp_min(-span.highest), ballot(span.missing) != 0)


@inline
def end_of_class(rows: Rows, begin: int) -> int:
    """Return where the class of row `begin` ends."""
    label, others = value_at(rows, begin), 0
    while True:
        i = begin + lane()
        others = ballot(i >= rows.size or value_at(rows, i) != label)
        if others:
            return begin + lowest_bit(others)
        begin += WARP


@inline
def sum_pairs(rows: Rows, begin: int, end: int) -> tuple[int, int]:
    """Return the sums of the weights and of the values."""
    together = end - begin > 8  # every lane adds a few rows sooner than the warp can join its sums
    weight = value = 0
    i = begin + lane() if together else begin
    while i < end:
        entry = entry_of(rows, i)
        weight += rows.pairs[2 * entry]
        value += rows.pairs[2 * entry + 1]
        i += WARP if together else 1
    return (warp_sum(weight), warp_sum(value)) if together else (weight, value)
