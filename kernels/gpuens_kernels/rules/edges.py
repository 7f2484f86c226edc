"""Choose a column's bins and knots from its sorted values, by binary searches alone.

A column with at most 255 values gets a bin for each. Any other starts as one bin and is bisected: first the bin with
the most rows at its median, which gives quantiles and isolates frequent values; then the widest bin at the middle of
its range, which resolves tails and puts an edge in every large gap.
"""

from numba import float64, int64

from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s, Floats, I64s, U8s
from gpuens_kernels.rules.codes import MISSING, N_BINS
from gpuens_kernels.rules.memory import offset, reinterpret

_BINS_BY_COUNT = 208  # of every 255
SCRATCH_WORDS = 2 * 256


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
def _precedes(priority: float, key: int, other_priority: float, other_key: int) -> bool:
    """A bin waits on a heap as its *key*, begin << 8 | number. Of equal priorities, the leftmost goes first."""
    return (priority > other_priority) | ((priority == other_priority) & (key < other_key))


@inline
def _rise(keys: I64s, priorities: F64s, hole: int, key: int, priority: float) -> None:
    while hole and _precedes(priority, key, priorities[(hole - 1) >> 1], keys[(hole - 1) >> 1]):
        keys[hole], priorities[hole], hole = keys[(hole - 1) >> 1], priorities[(hole - 1) >> 1], (hole - 1) >> 1
    keys[hole], priorities[hole] = key, priority


@inline
def _replace_first(keys: I64s, priorities: F64s, size: int, key: int, priority: float) -> None:
    hole = 0
    while 2 * hole + 1 < size:
        left, right = 2 * hole + 1, min(2 * hole + 2, size - 1)
        child = left + _precedes(priorities[right], keys[right], priorities[left], keys[left])
        keys[hole], priorities[hole], hole = keys[child], priorities[child], child
    _rise(keys, priorities, hole, key, priority)


@inline
def _priority(values: Floats, begin: int, end: int, by_count: bool) -> float:
    width = float64(values[end - 1]) - float64(values[begin])
    return (float(end - begin) if by_count else width) if width > 0.0 else 0.0


@inline
def _bisect(values: Floats, n_present: int, max_bins: int, edges: I64s, scratch: F64s) -> None:
    """Make `max_bins` bins of a column that has more values than that.

    Bins are numbered as they are made, and `successors` has the key of the bin after each.
    """
    keys, priorities, successors = edges, scratch, reinterpret(offset(scratch, 256), int64)
    keys[0], successors[0], counted = 0, n_present << 8, (max_bins * _BINS_BY_COUNT + N_BINS - 1) // N_BINS
    for n_bins in range(1, max_bins):
        for index in range(n_bins * (n_bins == counted)):
            key = keys[index]
            _rise(keys, priorities, index, key, _priority(values, key >> 8, successors[key & 255] >> 8, False))
        key, by_count = keys[0], n_bins < counted
        begin, end = key >> 8, successors[key & 255] >> 8
        cut = _median_cut(values, begin, end) if by_count else _midrange_cut(values, begin, end)
        successors[n_bins], successors[key & 255] = successors[key & 255], cut << 8 | n_bins
        _replace_first(keys, priorities, n_bins, key, _priority(values, begin, cut, by_count))
        _rise(keys, priorities, n_bins, cut << 8 | n_bins, _priority(values, cut, end, by_count))
    key = 0
    for index in range(max_bins + 1):
        edges[index], key = key >> 8, successors[key & 255]


@inline
def choose_edges(values: Floats, n_rows: int, max_bins: int, edges: I64s, scratch: F64s) -> int:
    """Return the number of bins, having set `edges` so that bin b is values[edges[b]:edges[b + 1]].

    `values` is sorted with NaN last. `edges` has 256 entries, and `scratch` has SCRATCH_WORDS.
    """
    n_present = _first_above(values, 0, n_rows, float("inf"))
    n_bins = 0
    edges[0] = 0
    while edges[n_bins] < n_present and n_bins < max_bins:
        edges[n_bins + 1] = _next_value(values, edges[n_bins], n_present)
        n_bins += 1
    if edges[n_bins] < n_present:
        _bisect(values, n_present, max_bins, edges, scratch)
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
