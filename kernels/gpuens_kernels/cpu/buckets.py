"""Work on one feature of one node, laid out as contiguous bucket bytes.

Each run of bytes has room for a vector after it, so that loops over whole vectors need no tail.
"""

import numpy as np
from numba import int64, uint64

from gpuens_kernels.cpu import simd
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.cpu.workspace import LANES, Rows, Workspace
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import Ints, U8s
from gpuens_kernels.rules.bits import count_ones
from gpuens_kernels.rules.buckets import Span, Window, bucket_of, is_zoomed, window_for
from gpuens_kernels.rules.codes import MISSING
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset, reinterpret

#: Entry m lists the positions of the set bits of m, a byte each.
_SET_BITS = np.array(
    [int.from_bytes(bytes(bit for bit in range(8) if m >> bit & 1), "little") for m in range(256)], np.uint64
)


@inline
def pad(buckets: U8s, size: int, bucket: int) -> None:
    """Repeat one of the rows' buckets after the last, so that whole vectors have the same span."""
    simd.store(buckets, size, simd.splat(simd.load(buckets, 0, LANES), bucket))


@inline
def _span(buckets: U8s, size: int) -> Span:
    low = high = simd.load(buckets, 0, LANES)
    for i in range(LANES, size, LANES):
        vector = simd.load(buckets, i, LANES)
        low, high = simd.minimum(low, vector), simd.maximum(high, vector)
    highest = simd.largest(high)
    missing = highest == MISSING
    if missing:  # turned, the missing bucket is the lowest
        high = simd.splat(high, 0)
        for i in range(0, size, LANES):
            high = simd.maximum(high, simd.add(simd.load(buckets, i, LANES), simd.splat(high, 1)))
        highest = simd.largest(high) - 1
    return Span(simd.smallest(low), highest, missing)


@inline
def focus(job: Job, rows: Rows, feature: int, buckets: U8s) -> tuple[Window, Span]:
    """Turn gathered bins into buckets, which changes them only if the node zooms."""
    span = _span(buckets, rows.size)
    window = window_for(job.codes, feature, span)
    if is_zoomed(window):
        for i in range(rows.size):
            buckets[i] = bucket_of(job.codes, feature, window, int64(rows.ids[i]), int64(buckets[i]))
        pad(buckets, rows.size, buckets[0])
        span = _span(buckets, rows.size)
    return window, span


@inline
def turn_buckets(buckets: U8s, size: int) -> None:
    """Move the missing values to the lowest bucket."""
    for i in range(0, size, LANES):
        vector = simd.load(buckets, i, LANES)
        simd.store(buckets, i, simd.add(vector, simd.splat(vector, 1)))


@inline
def list_seen(work: Workspace) -> int:
    """Move the buckets marked in `work.seen` to the list `work.occupied`, and return its length."""
    count = 0
    for base in range(0, 256, LANES):
        marks = simd.load(work.seen, base, LANES)
        simd.store(work.seen, base, simd.splat(marks, 0))
        bits = simd.nonzero_bits(marks)
        for part in range(0, LANES, 8):
            byte = (bits >> part) & 255
            positions = pointers(_SET_BITS)[byte] + uint64((base + part) * 0x0101010101010101)
            reinterpret(offset(work.occupied, count), uint64)[0] = positions
            count += count_ones(byte)
    return count


@inline
def allowed_cuts(job: Job, work: Workspace, buckets: U8s, size: int) -> tuple[int, int]:
    """Return the first and last bucket after which a cut leaves `min_leaf` rows on both sides."""
    if job.min_leaf == 1:
        return 0, 255
    for i in range(size):
        work.counts[buckets[i]] += 1
    first, last, n_left = 0, -1, 0
    for bucket in range(256):
        n_left += work.counts[bucket]
        work.counts[bucket] = 0
        first += n_left < job.min_leaf
        last += size - n_left >= job.min_leaf
    return first, last


@inline
def left_bits(buckets: U8s, first: int, size: int, left: int) -> int:
    """Return a bit for each of up to 32 rows, from `first`, whose bucket is at most `left`."""
    vector = simd.load(buckets, first, LANES)
    return simd.nonzero_bits(simd.less(vector, simd.splat(vector, left + 1))) & ((1 << min(size - first, LANES)) - 1)


@inline
def sum_left(work: Workspace, pairs: Ints, buckets: U8s, size: int, left: int) -> tuple[int, int]:
    """Add up the pairs whose bucket is at most `left`, four at a time."""
    sums = simd.splat(simd.load(pairs, 0, 8), 0)
    for first in range(0, size, LANES):
        lefts = left_bits(buckets, first, size, left)
        for i in range(first, min(first + LANES, size), 4):
            mask = simd.load(work.masks, 8 * (lefts & 15), 8)
            sums = simd.add(sums, simd.bitwise_and(simd.load(pairs, 2 * i, 8), mask))
            lefts >>= 4
    weight = value = 0
    for lane in range(0, 8, 2):
        weight, value = weight + simd.element(sums, lane), value + simd.element(sums, lane + 1)
    return weight, value
