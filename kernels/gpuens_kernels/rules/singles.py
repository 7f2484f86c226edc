"""The *cells* of float32: runs of float64 numbers that round to the same float32.

scikit-learn's trees round X to float32 before they compare it. A threshold on the upper edge of a cell routes every
number the same way with or without that rounding, so codes and thresholds keep to such edges wherever they can.
Beyond the normal range of float32 these functions find no true edge, which is harmless: an export checks for itself.
"""

from math import inf

from gpuens_kernels.jit import inline
from gpuens_kernels.rules.bits import bits_float, float_bits

_CELL = 1 << 29  # float64 numbers
_EDGE_OF_ZERO = 2.0**-150


@inline
def _rounded_bits(number: float) -> int:
    bits = float_bits(number)
    return (bits + (_CELL // 2 - 1) + ((bits >> 29) & 1)) & -_CELL


@inline
def _upper_edge(centre: int) -> float:
    reach = _CELL // 2 - ((centre >> 29) & 1)  # a tie goes to the even cell
    return bits_float(centre + reach if centre >= 0 else centre - reach)


@inline
def edge_above(number: float) -> float:
    """Return the largest number in the same cell."""
    return _EDGE_OF_ZERO if abs(number) <= _EDGE_OF_ZERO else _upper_edge(_rounded_bits(number))


@inline
def edge_below(number: float) -> float:
    """Return the largest number in the cell before, or −∞ near zero."""
    centre = _rounded_bits(number)
    return _upper_edge(centre - _CELL if centre >= 0 else centre + _CELL) if abs(number) > _EDGE_OF_ZERO else -inf
