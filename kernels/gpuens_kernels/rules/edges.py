"""Choose a column's bins and knots from its sorted values, by binary searches alone.

A column with at most 255 values gets a bin for each. Any other starts as one bin and is bisected: first the bin with
the most rows at its median, which gives quantiles and isolates frequent values; then the widest bin at the middle of
its range, which resolves tails and puts an edge in every large gap.
"""

from numba import float64

from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s, Floats, I64s, U8s
from gpuens_kernels.rules.bits import float_bits
from gpuens_kernels.rules.codes import MISSING, N_BINS

_BINS_BY_COUNT = 208  # of every 255


@inline
def _first_above(values: Floats, begin: int, end: int, limit: float) -> int:
    """Return the first position in [begin, end) whose value is above `limit` or NaN, or else `end`."""
    while begin < end:
        middle = (begin + end) >> 1
        if values[middle] <= limit:
            begin = middle + 1
        else:
            end = middle
    return begin


@inline
def _next_value(values: Floats, position: int, end: int) -> int:
    """Return where the run of equal values at `position` ends."""
    if position + 1 < end and values[position + 1] == values[position]:
        return _first_above(values, position + 2, end, values[position])
    return position + 1


@inline
def _median_cut(values: Floats, begin: int, end: int) -> int:
    """Return the change of value nearest to the middle of a bin that holds several values."""
    middle = (begin + end) >> 1
    after = _next_value(values, middle, end)
    before, high = begin, middle
    while before < high:
        probe = (before + high) >> 1
        if values[probe] < values[middle]:
            before = probe + 1
        else:
            high = probe
    return before if after == end or (before > begin and middle - before <= after - middle) else after


@inline
def _midrange_cut(values: Floats, begin: int, end: int) -> int:
    low, high = float64(values[begin]), float64(values[end - 1])
    middle = low + 0.5 * (high - low)
    return _first_above(values, begin, end, middle if middle < high else low)


@inline
def _first_highest(priorities: F64s, count: int) -> int:
    """Compare their bits, which order as they do, so that a CPU can use vectors."""
    highest, first = 0, count
    for index in range(count):
        highest = max(highest, float_bits(priorities[index] + 0.0))
    for index in range(count):
        first = min(first, index if float_bits(priorities[index] + 0.0) == highest else count)
    return min(first, count - 1)


@inline
def _bisect(values: Floats, n_present: int, max_bins: int, edges: I64s, priorities: F64s) -> None:
    """Make `max_bins` bins of a column that has more values than that."""
    edges[0], edges[1], priorities[0] = 0, n_present, n_present
    chosen, counted = 0, (max_bins * _BINS_BY_COUNT + N_BINS - 1) // N_BINS
    for n_bins in range(1, max_bins):
        begin, end = edges[chosen], edges[chosen + 1]
        cut = _median_cut(values, begin, end) if n_bins < counted else _midrange_cut(values, begin, end)
        for back in range(n_bins - chosen):
            edges[n_bins + 1 - back] = edges[n_bins - back]
        for back in range(n_bins - chosen):
            priorities[n_bins - back] = priorities[n_bins - 1 - back]
        edges[chosen + 1] = cut

        by_count = n_bins + 1 < counted
        first, last = (0, n_bins) if n_bins + 1 == counted else (chosen, chosen + 1)
        for index in range(first, last + 1):
            width = float64(values[edges[index + 1] - 1]) - float64(values[edges[index]])
            priorities[index] = edges[index + 1] - edges[index] if by_count and width > 0.0 else width
        chosen = _first_highest(priorities, n_bins + 1)


@inline
def choose_edges(values: Floats, n_rows: int, max_bins: int, edges: I64s, priorities: F64s) -> int:
    """Return the number of bins, having set `edges` so that bin b is values[edges[b]:edges[b + 1]].

    `values` is sorted with NaN last. `edges` and the scratch space `priorities` have 256 entries.
    """
    n_present = _first_above(values, 0, n_rows, float("inf"))
    n_bins = 0
    edges[0] = 0
    while edges[n_bins] < n_present and n_bins < max_bins:
        edges[n_bins + 1] = _next_value(values, edges[n_bins], n_present)
        n_bins += 1
    if edges[n_bins] < n_present:
        _bisect(values, n_present, max_bins, edges, priorities)
    return n_bins


@inline
def describe_bin(
    values: Floats, edges: I64s, n_bins: int, index: int, knot_bits: int, knots: F64s, centres: F64s
) -> None:
    """Write the knots and the centre of bin `index`, which may be one of the 256 that is not in use."""
    if index < n_bins:
        begin, end = edges[index], edges[index + 1]
    else:
        end = max(edges[n_bins], 1)
        begin = end - 1
    size = 1 << knot_bits
    position = begin
    for _ in range(size):
        if position < end:
            position = _next_value(values, position, end)
    too_many = position < end

    position = begin
    for knot in range(size):
        # Adding zero turns -0.0, which sorts anywhere among the zeros, into 0.0.
        knots[1 + (index << knot_bits) + knot] = values[position] + 0.0 if n_bins else 0.0
        position = min(_next_value(values, position, end), end - 1)
        if too_many and knot + 1 < size:
            position = max(position, begin + (end - 1 - begin) * (knot + 1) // (size - 1))
    low, high = knots[1 + (index << knot_bits)], knots[(index + 1) << knot_bits]
    centres[index] = low + 0.5 * (high - low)
    if index == 0:
        knots[0] = low


@inline
def link_wide_bins(knots: F64s, knot_bits: int, n_bins: int, next_wide: U8s) -> None:
    """Fill in `Codes.next_wide` for a column's first bins, once their knots are known."""
    nearest = MISSING
    for back in range(n_bins):
        index = n_bins - 1 - back
        if knots[1 + (index << knot_bits)] < knots[(index + 1) << knot_bits]:
            nearest = index
        next_wide[index] = nearest
