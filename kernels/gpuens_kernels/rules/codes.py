"""The map between a column's values and 16-bit codes.

A code's high byte is its bin, 0 to 254, or 255 for a missing value. Each bin has 2**knot_bits knots, which are values
of the column: its lowest, its highest, and between them all the others or, if there are too many, evenly ranked ones.
The bin's 256 codes are divided into one segment per knot, and a knot has its segment's last code:

    code    0 ...... 15 | 16 ..... 31 | 32 ..... 47 | ...
    value        knots[1]      knots[2]      knots[3]

`value_of` interpolates between knots and never decreases. A value's code is the first whose `value_of` reaches it, so
`x <= value_of(c)` exactly when the code of x is at most c. That is why a threshold routes rows as their codes did.
There is one exception: if `value_of(c)` lies in an earlier float32 cell than `value_of(c + 1)`, code c takes the rest
of its cell too.
"""

from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s
from gpuens_kernels.rules.bits import float_below, power_of_two, select
from gpuens_kernels.rules.singles import edge_above

N_BINS = 255
MISSING = 255  # the bin, and the bucket, of missing values
MISSING_CODE = MISSING << 8


def choose_knot_bits(n_rows: int, n_columns: int) -> int:
    """Allow up to 16 knots a bin: fewer if the rows cannot fill them, or if the table of knots would pass 1 MiB."""
    if n_rows <= N_BINS:
        return 0
    return max(1, min(4, (n_rows // 64).bit_length(), (512 // n_columns).bit_length() - 1))


@inline
def knots_per_column(knot_bits: int) -> int:
    """Return the length of a column's knots. The first repeats the minimum; unused ones repeat the maximum."""
    return (256 << knot_bits) + 1


@inline
def segment_mask(knot_bits: int) -> int:
    """Return the bits of a code that count within its segment."""
    return 255 >> knot_bits


@inline
def _interpolate(low: float, high: float, steps_below: int, knot_bits: int) -> float:
    if steps_below == 0 or low == high:
        return high
    value = high - (high - low) * (steps_below * power_of_two(knot_bits - 8))
    return value if value < high else float_below(high)  # only a knot's own code may have its value


@inline
def value_of(knots: F64s, knot_bits: int, code: int) -> float:
    """Return the largest value that has `code` or a lower one."""
    segment = code >> (8 - knot_bits)
    return _interpolate(knots[segment], knots[segment + 1], ~code & segment_mask(knot_bits), knot_bits)


@inline
def advance_segment(knots: F64s, value: float, segment: int, step: int) -> int:
    """Take one step of the binary search for a value's segment. Start at 0, and halve the step down to 1."""
    return select(knots[segment + step] < value, segment + step, segment)


@inline
def _value_below(low: float, high: float, steps_below: int, knot_bits: int) -> float:
    """Return the value of the code before."""
    return _interpolate(low, high, steps_below + 1, knot_bits) if steps_below < segment_mask(knot_bits) else low


@inline
def code_in_segment(knots: F64s, knot_bits: int, value: float, segment: int) -> int:
    """Return the code of a training value, given its segment."""
    if value != value:
        return MISSING_CODE
    low, high, mask = knots[segment], knots[segment + 1], segment_mask(knot_bits)
    steps = 0
    if value < high:
        # The division is almost always right; the loops make it agree with `value_of` to the last bit.
        steps = min(int((high - value) / (high - low) * (mask + 1)), mask)
        while _interpolate(low, high, steps, knot_bits) < value:
            steps -= 1
        below = _value_below(low, high, steps, knot_bits)
        while steps < mask and below >= value:
            steps += 1
            below = _value_below(low, high, steps, knot_bits)
        if value <= edge_above(below) and low < value and edge_above(below) < _interpolate(low, high, steps, knot_bits):
            steps += 1
    return (segment << (8 - knot_bits)) + mask - steps
