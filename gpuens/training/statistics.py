"""Turn targets and weights into the fixed-point statistics that trees add up.

Each scale is a power of two, found from a maximum and an integer sum, so it does not depend on the order of the rows.
"""

import math
import warnings

import numpy as np

from gpuens_kernels.interface import Statistics
from gpuens_kernels.plan import max_repeats

_SUM_BITS = 61  # a bit below the limit of `Statistics`, for rounding
_FEWEST_STEPS = 16


def _exponent_of_sum(magnitudes: np.ndarray) -> int:
    """Return an e such that the magnitudes sum to less than 2**e, and to not much less than half of that."""
    exponent = math.frexp(magnitudes.max())[1] - 31
    return exponent + int(np.ceil(np.ldexp(magnitudes, -exponent)).astype(np.int64).sum()).bit_length()


def _sum_bits(n_rows: int, n_draws: int) -> int:
    """Return the bits that a sum over all rows may take, leaving room for the bootstrap's repeats."""
    return _SUM_BITS - (max_repeats(n_draws, n_rows) - 1).bit_length()


def _rounded(scaled: np.ndarray, what: str) -> np.ndarray:
    """Round to integers, and say so if that blurs most of the numbers."""
    if 2 * np.count_nonzero((np.abs(scaled) < _FEWEST_STEPS) & (scaled != 0)) > np.count_nonzero(scaled):
        message = f"A few {what} are so large that most others are lost in the trees' sums, which hold about 17 digits."
        warnings.warn(f"{message} Look for placeholders such as 1e20.", RuntimeWarning, stacklevel=2)
    return np.rint(scaled)


def _integer_weights(weights: np.ndarray | None, n_rows: int, bits: int) -> np.ndarray:
    if weights is None:
        return np.ones(n_rows, np.int32)
    scaled = _rounded(np.ldexp(weights, bits - _exponent_of_sum(weights)), "weights")
    return np.maximum(scaled, 1).astype(np.int64)  # a positive weight never becomes "no row"


def _pairs(weights: np.ndarray, values: np.ndarray, dtype: np.dtype | type) -> np.ndarray:
    pairs = np.empty((len(weights), 2), dtype)
    pairs[:, 0], pairs[:, 1] = weights, values
    return pairs


def class_statistics(labels: np.ndarray, n_classes: int, weights: np.ndarray | None, n_draws: int) -> Statistics:
    """Describe rows that have class numbers and, optionally, positive weights."""
    bits = _sum_bits(len(labels), n_draws)
    counts = _integer_weights(weights, len(labels), bits)
    pairs = _pairs(counts, labels if n_classes > 2 else counts * labels, counts.dtype)
    # Impurity is below ln(n_classes), so below 2**5, for each unit of weight.
    gain_scale = math.ldexp(1.0, bits - 5 - int(counts.sum(dtype=np.int64)).bit_length())
    return Statistics(pairs, n_classes, targets=np.empty(0), centre=0.0, unit=1.0, gain_scale=gain_scale)


def regression_statistics(targets: np.ndarray, weights: np.ndarray | None, n_draws: int) -> Statistics:
    """Describe rows that have float64 targets and, optionally, positive weights."""
    bits = _sum_bits(len(targets), n_draws)
    counts = _integer_weights(weights, len(targets), bits)
    targets = targets + 0.0  # a copy that is contiguous, writable and free of -0.0, as the kernels expect
    centre = float(np.partition(targets, len(targets) // 2)[len(targets) // 2])
    values = targets - centre
    exponent = math.frexp(np.abs(values).max())[1]
    values = np.ldexp(values, -exponent) * counts  # scaled first, so that the product cannot overflow
    shift = bits - _exponent_of_sum(np.abs(values))
    values = _rounded(np.ldexp(values, shift), "targets" if weights is None else "weighted targets")
    gain_scale = math.ldexp(1.0, bits - _exponent_of_sum(values * values / counts))
    unit = math.ldexp(1.0, exponent - shift)
    return Statistics(_pairs(counts, values, np.int64), 0, targets, centre, unit, gain_scale)
