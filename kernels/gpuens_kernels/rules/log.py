"""A logarithm made of IEEE operations in a fixed order: the two devices' own differ in the last bit."""

from gpuens_kernels.jit import inline
from gpuens_kernels.rules.bits import bits_float, float_bits

_LN2 = 0.6931471805599453
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD


@inline
def log(x: float) -> float:
    """Return ln x for a positive, normal x, to within a few units in the last place.

    With x = m × 2**e and m in [√½, √2), ln m = 2 atanh(z) for z = (m − 1) / (m + 1). As |z| < 0.172, the series
    is exact to 2**-53 after ten terms.
    """
    exponent = (float_bits(x) - _BITS_OF_ROOT_HALF) >> 52
    mantissa = bits_float(float_bits(x) - (exponent << 52))
    z = (mantissa - 1.0) / (mantissa + 1.0)
    q = z * z
    tail = 2 / 13 + q * (2 / 15 + q * (2 / 17 + q * (2 / 19)))
    series = 2.0 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9 + q * (2 / 11 + q * tail)))))
    return exponent * _LN2 + z * series
