"""Turn targets and weights into the fixed-point statistics that trees add up.

Each scale is a power of two, found from a maximum and an integer sum, so it does not depend on the order of the rows.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuens.data.notices import warn
from gpuens.data.targets import Targets
from gpuens.model.forest import Units
from gpuens_kernels.interface import Impurity, Statistics
from gpuens_kernels.plan import max_repeats

_SUM_BITS = 61  # a bit below the limit of `Statistics`, for rounding
_FEWEST_STEPS = 16


def _exponent_of_sum(magnitudes: np.ndarray) -> int:
    """Return an e such that the magnitudes sum to less than 2**e, and to not much less than half of that."""
    exponent = math.frexp(magnitudes.max())[1] - 31
    scaled = np.ldexp(magnitudes, -exponent)
    return exponent + int(np.ceil(scaled, out=scaled).sum(dtype=np.int64)).bit_length()


def _sum_bits(n_rows: int, n_draws: int) -> int:
    """Return the bits that a sum over all rows may take, leaving room for the bootstrap's repeats."""
    return _SUM_BITS - (max_repeats(n_draws, n_rows) - 1).bit_length()


def _rounded(scaled: np.ndarray, what: str) -> np.ndarray:
    """Round to integers in place, and say so if that blurs most of the numbers."""
    n_small = np.count_nonzero((scaled < _FEWEST_STEPS) & (scaled > -_FEWEST_STEPS))
    if n_small and 2 * n_small > scaled.size + np.count_nonzero(scaled == 0):
        message = f"A few {what} are so large that most others are lost in the trees' sums, which hold about 17 digits."
        warn(f"{message} Look for placeholders such as 1e20.", RuntimeWarning)
    return np.rint(scaled, out=scaled)


class _Weights(NamedTuple):
    counts: np.ndarray
    unit: float  # a count of 1 in the user's terms
    bits: int  # that a sum over all rows may take


def _integer_weights(targets: Targets, bits: int, fine: bool) -> _Weights:
    """Equal weights are 1, unless they must be `fine` enough to be scaled again."""
    n_rows, weights = len(targets.values), targets.weights
    if weights is None and not fine:
        return _Weights(np.ones(n_rows, np.int32), targets.weight_unit, bits)
    weights = np.ones(n_rows) if weights is None else weights
    shift = bits - _exponent_of_sum(weights)
    counts = _rounded(np.ldexp(weights, shift), "weights").astype(np.int64)
    if counts.min() == 0:
        counts = np.maximum(counts, weights > 0)  # a positive weight never becomes "no row"
    return _Weights(counts, targets.weight_unit * math.ldexp(1.0, -shift), bits)


def _pairs(weights: np.ndarray, values: np.ndarray | int, dtype: np.dtype | type) -> np.ndarray:
    pairs = np.empty((len(weights), 2), dtype)
    pairs[:, 0], pairs[:, 1] = weights, values
    return pairs


def _class_statistics(targets: Targets, impurity: Impurity, weights: _Weights) -> tuple[Statistics, float]:
    counts, (n_classes, *others) = weights.counts, targets.n_classes
    # Each output's impurity is below ln(n_classes), so below 2**5, for each unit of weight.
    headroom = 5 + len(others).bit_length()
    gain_scale = math.ldexp(1.0, weights.bits - headroom - int(counts.sum(dtype=np.int64)).bit_length())
    to_impurity = 1 / math.log(2) if impurity is Impurity.ENTROPY else 1.0 if others or n_classes > 2 else 2.0
    if others:
        owners = np.repeat(np.arange(len(others) + 1, dtype=np.int32), targets.n_classes)
        planes, centres = targets.planes.astype(np.float64, order="C"), np.zeros(len(others) + 1)
        pairs = _pairs(counts, 1, np.int64)
        return Statistics(impurity, pairs, len(owners), gain_scale, planes, centres, owners=owners), to_impurity
    statistics = Statistics(impurity, _pairs(counts, targets.values[:, 0], counts.dtype), n_classes, gain_scale)
    weigh_classes(statistics, targets.values[:, 0], counts)
    return statistics, to_impurity


def weigh_classes(statistics: Statistics, labels: np.ndarray, counts: np.ndarray) -> None:
    """Give the rows of one output whole weights, in place. They must sum to no more than they did."""
    statistics.pairs[:, 0] = counts
    if statistics.n_classes <= 2:
        np.multiply(statistics.pairs[:, 0], labels, out=statistics.pairs[:, 1])


def _centres(targets: np.ndarray, impurity: Impurity) -> np.ndarray:
    if impurity is not Impurity.POISSON:
        return np.partition(targets, len(targets) // 2, axis=0)[len(targets) // 2].copy()
    if targets.min() < 0:
        raise ValueError(f"Some value(s) of y are negative, such as {targets.min()}; criterion='poisson' needs y >= 0.")
    if not targets.any(axis=0).all():
        raise ValueError("Sum of y is not strictly positive which is necessary for Poisson regression.")
    return np.zeros(targets.shape[1])


def _regression_statistics(targets: Targets, impurity: Impurity, weights: _Weights) -> tuple[Statistics, float]:
    exact = np.add(targets.values, 0.0, order="C")  # contiguous, writable and free of -0.0, as the kernels expect
    counts, centres = weights.counts[:, None], _centres(exact, impurity)
    values = exact - centres
    exponent = math.frexp(np.abs(values).max())[1]
    values = np.ldexp(values, -exponent) * counts  # scaled first, so that the product cannot overflow
    shift = weights.bits - _exponent_of_sum(np.abs(values))
    values = _rounded(np.ldexp(values, shift), "targets" if targets.weights is None else "weighted targets")
    unit = math.ldexp(1.0, exponent - shift)
    if impurity is Impurity.SQUARED:
        gain_scale, to_impurity = (
            math.ldexp(1.0, weights.bits - _exponent_of_sum(values * values / counts.clip(1))),
            unit * unit,
        )
    elif impurity is Impurity.POISSON:  # the logarithm of a ratio of means is below 2**7
        values, gain_scale, to_impurity = np.maximum(values, exact > 0), 2.0**-7, unit
    else:
        gain_scale, to_impurity = 1.0, unit
    if len(centres) == 1 and impurity is not Impurity.ABSOLUTE:
        pairs = _pairs(weights.counts, values[:, 0], np.int64)
        return Statistics(impurity, pairs, 0, gain_scale, exact, centres, unit), to_impurity
    pairs, owners = _pairs(weights.counts, 1, np.int64), np.arange(len(centres), dtype=np.int32)
    return Statistics(
        impurity, pairs, 0, gain_scale, exact, centres, unit, owners, values.astype(np.int64)
    ), to_impurity


def make_statistics(targets: Targets, impurity: Impurity, n_draws: int, balances: bool) -> tuple[Statistics, Units]:
    """Describe the rows. If each tree `balances` its own classes, their weights leave room for that."""
    weights = _integer_weights(targets, _sum_bits(len(targets.values), n_draws), fine=balances)
    describe = _class_statistics if targets.classes else _regression_statistics
    statistics, to_impurity = describe(targets, impurity, weights)
    return statistics, Units(weights.unit, to_impurity / targets.values.shape[1], statistics.gain_scale)
