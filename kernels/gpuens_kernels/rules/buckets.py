"""The candidate cuts of one feature in one node, and the threshold that a chosen cut becomes.

A node's rows fall into at most 256 buckets, and a cut lies between two of them. Usually a bucket is a bin. Where the
node spans at most four bins, it *zooms*: 255 buckets then cover that span, down to one code each.

Missing values have the last bucket, and so go right of every cut. To try them on the left, every bucket is *turned*:
one is added, modulo 256. No search needs to know more about missing values than that.

Numba widens integers to 64 bits. The casts to int32 here save a GPU registers and instructions.
"""

from typing import NamedTuple

from numba import int32

from gpuens_kernels.interface import Codes
from gpuens_kernels.jit import inline
from gpuens_kernels.rules.bits import bit_length
from gpuens_kernels.rules.codes import MISSING, MISSING_CODE, segment_mask, value_of
from gpuens_kernels.rules.random import fraction
from gpuens_kernels.rules.singles import edge_above, edge_below
from gpuens_kernels.rules.table import column_knots, fine_at, first_bin, is_sparse

_ZOOM_BINS = 4
#: No value has one of the first 15 codes of its bin. Skipping some keeps zoomed buckets clear of the missing one.
_UNUSED_CODES = 4

NO_GAIN = float("-inf")
#: Where a split sends missing values. Unseen ones follow the child with more rows.
MISSING_RIGHT, MISSING_LEFT, MISSING_UNSEEN = range(3)


class Window(NamedTuple):
    """A present value's bucket is (code − base) >> shift."""

    base: int
    shift: int


class Span(NamedTuple):
    """The buckets that a node's rows occupy, before turning. With no value present, lowest > highest."""

    lowest: int
    highest: int
    missing: bool


class Cut(NamedTuple):
    """A cut between two turned buckets."""

    gain: float
    left: int
    right: int


class Split(NamedTuple):
    """A cut in terms of codes: no row of the node has a code between `last_left` and `first_right`."""

    gain: float
    feature: int
    last_left: int
    first_right: int
    missing: int
    point: float  # where an extra tree's draw fell; NaN puts the threshold midway


class RandomCut(NamedTuple):
    """An extra tree's cut, after turned bucket `left`."""

    left: int
    turn: int
    point: float
    separates: bool  # False if all rows are on its left


@inline
def no_cut() -> Cut:
    return Cut(NO_GAIN, 0, 0)


@inline
def no_split() -> Split:
    return Split(NO_GAIN, int32(0), int32(0), int32(0), int32(0), 0.0)


@inline
def whole_column() -> Window:
    """Return the window whose buckets are the bins."""
    return Window(int32(0), int32(8))


@inline
def is_zoomed(window: Window) -> bool:
    return window.shift < 8


@inline
def window_for(codes: Codes, feature: int, bins: Span) -> Window:
    """Return the window of a node that occupies `bins`. Zooming is pointless if each of them holds one value."""
    width = bins.highest - bins.lowest
    if 0 <= width < _ZOOM_BINS and codes.next_wide[first_bin(codes, feature) + bins.lowest] <= bins.highest:
        return Window(int32((bins.lowest << 8) + _UNUSED_CODES), int32(bit_length(width)))
    return whole_column()


@inline
def bucket_of(codes: Codes, feature: int, window: Window, row: int, coarse: int) -> int:
    """Return the bucket of a row whose bin is `coarse`. Only a zoomed window reads the fine byte."""
    if is_zoomed(window) and coarse != MISSING:
        code = (coarse << 8) + fine_at(codes, row, feature)
        return int32((code - window.base) >> window.shift)
    return int32(coarse)


@inline
def turned(bucket: int, turn: int) -> int:
    return int32((bucket + turn) & 255)


@inline
def is_usable(span: Span) -> bool:
    """Tell whether the rows differ in this feature at all."""
    return span.lowest < span.highest or (span.missing and span.lowest == span.highest)


@inline
def n_turns(span: Span) -> int:
    """Return how many sides there are to try for the missing values."""
    return 2 if span.missing and span.lowest < span.highest else 1


@inline
def turned_range(span: Span, turn: int) -> tuple[int, int]:
    """Return the lowest and highest turned bucket, the missing one included."""
    if turn:
        return 0, span.highest + 1
    return span.lowest, MISSING if span.missing else span.highest


@inline
def first_code(window: Window, bucket: int) -> int:
    return window.base + (bucket << window.shift)


@inline
def _last_code(window: Window, bucket: int) -> int:
    return first_code(window, bucket + 1) - 1


@inline
def _position(codes: Codes, feature: int, window: Window, bucket: int) -> float:
    """Return the value that stands for a bucket."""
    if is_zoomed(window):
        return value_of(column_knots(codes, feature), codes.knot_bits, _last_code(window, bucket))
    return codes.centres[first_bin(codes, feature) + bucket]


@inline
def random_cut(codes: Codes, feature: int, window: Window, span: Span, bits: int, may_fail: bool) -> RandomCut:
    """Draw a point that is uniform in value, and a side for missing values.

    If the rows have just one value besides missing ones, sending those left separates nothing. With `may_fail`, that
    side is drawn all the same: see `draw.cut_may_fail`.
    """
    low, high = _position(codes, feature, window, span.lowest), _position(codes, feature, window, span.highest)
    point = low + fraction(bits) * (high - low)
    bucket = 0
    for level in range(4):  # a four-way search of fixed length: few loads wait for each other, and no branch does
        step, passed = 64 >> 2 * level, 0
        for part in range(1, 4):
            probe, is_cut_short = bucket + part * step, is_zoomed(window) or is_sparse(codes)
            passed += _position(codes, feature, window, min(probe, span.highest) if is_cut_short else probe) <= point
        bucket += passed * step
    bucket = max(min(bucket, span.highest - 1), span.lowest)
    several = span.lowest < span.highest
    turn = bits & 1 if span.missing and (several or may_fail) else 0
    return RandomCut(int32(bucket + turn), turn, point, several or turn == 0)


@inline
def make_split(feature: int, window: Window, span: Span, turn: int, cut: Cut, point: float) -> Split:
    """Restate a cut in codes."""
    left = cut.left - turn
    first_right = MISSING_CODE if left == span.highest else first_code(window, cut.right - turn)
    missing = turn if span.missing else MISSING_UNSEEN
    return Split(cut.gain, int32(feature), int32(_last_code(window, left)), int32(first_right), int32(missing), point)


@inline
def make_random_split(feature: int, window: Window, span: Span, cut: RandomCut, gain: float) -> Split:
    return make_split(feature, window, span, cut.turn, Cut(gain, cut.left, cut.left + 1), cut.point)


@inline
def goes_left(codes: Codes, split: Split, row: int, coarse: int) -> bool:
    """Route a training row whose bin is `coarse`. Only a cut inside a bin reads the fine byte."""
    code = coarse << 8
    if split.last_left & 255 != 255:
        code += fine_at(codes, row, split.feature)
    turn = 256 if split.missing == MISSING_LEFT else 0
    return (code + turn) & 0xFFFF <= split.last_left + turn


@inline
def threshold_of(codes: Codes, split: Split) -> float:
    """Return a number t such that `x <= t` routes the node's rows exactly as `goes_left` does.

    It is the edge of a float32 cell, unless the codes on its two sides are too close for that.
    """
    if split.first_right == MISSING_CODE:
        return float("inf")
    knots, knot_bits = column_knots(codes, split.feature), codes.knot_bits
    first_right = max(split.first_right, (split.first_right & 0xFF00) + segment_mask(knot_bits))
    low, high = value_of(knots, knot_bits, split.last_left), value_of(knots, knot_bits, first_right)
    point = low + 0.5 * (high - low) if split.point != split.point else split.point
    point = max(low, min(point, value_of(knots, knot_bits, first_right - 1)))
    if edge_above(point) < high:
        return edge_above(point)
    return edge_below(point) if low <= edge_below(point) else point
