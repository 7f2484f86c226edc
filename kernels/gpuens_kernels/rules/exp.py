"""An exponential made of IEEE operations in a fixed order: the two devices' own differ in the last bit."""

from gpuens_kernels.jit import inline
from gpuens_kernels.rules.bits import bits_float, clamp, float_bits

_LIMIT = 700.0
_LOG2_E = 1.4426950408889634
_LN2_HIGH, _LN2_LOW = (
    0.6931471803691238,
    1.9082149292705877e-10,
)  # the first has only 32 bits, so its multiples are exact
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the low bits


@inline
def exp(x: float) -> float:
    """Return e**x to within a few units in the last place, for x clamped to ±700.

    With x = k ln 2 + r and |r| < 0.347, Taylor's series for e**r is exact to 2**-53 after 14 terms.
    """
    x = clamp(x, -_LIMIT, _LIMIT)
    rounded = x * _LOG2_E + _ROUNDER
    r = x - (rounded - _ROUNDER) * _LN2_HIGH - (rounded - _ROUNDER) * _LN2_LOW
    q = r * r
    even = 1 / 2 + q * (1 / 24 + q * (1 / 720 + q * (1 / 40320 + q * (1 / 3628800 + q * (1 / 479001600)))))
    odd = 1 / 6 + q * (1 / 120 + q * (1 / 5040 + q * (1 / 362880 + q * (1 / 39916800 + q * (1 / 6227020800)))))
    return (1.0 + (r + q * (even + r * odd))) * bits_float((float_bits(rounded) + 1023) << 52)
