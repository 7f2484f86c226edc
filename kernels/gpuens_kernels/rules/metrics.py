"""The metrics that are a mean over rows. Early stopping compares them, so both devices must get the same bits.

Row r belongs to *strand* r mod STRANDS. A device adds up each strand in the order of its rows, and the host adds those.
"""

from math import inf, nan

from gpuens_kernels.interface import Truth
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s
from gpuens_kernels.rules.bits import select, square_root
from gpuens_kernels.rules.exp import exp
from gpuens_kernels.rules.log import log
from gpuens_kernels.rules.memory import offset

STRANDS = 2**15
SQUARED, SQUARED_LOG, ABSOLUTE, RELATIVE, PSEUDO_HUBER, QUANTILE, LOG_LOSS, ERROR = range(8)
#: These take logarithms of the prediction. POISSON leaves out ln y!, which no prediction changes.
POISSON, GAMMA, GAMMA_DEVIANCE, TWEEDIE = range(8, 12)
_LEAST_SHARE = 1e-16


@inline
def _ln(x: float) -> float:
    return select(x > 0.0, log(x), select(x == 0.0, -inf, nan))


@inline
def _surprise(share: float) -> float:
    return -log(max(share, _LEAST_SHARE))


@inline
def _of_positives(kind: int, power: float, y: float, p: float) -> float:
    ln_p = _ln(p)
    if kind == POISSON:
        return p - select(y == 0.0, 0.0, y * ln_p)
    if kind == GAMMA:
        return y / p + ln_p
    if kind == GAMMA_DEVIANCE:
        return 2.0 * (ln_p - _ln(y) + y / p - 1.0)
    return select(p > 0.0, exp((1.0 - power) * ln_p) * (p / (2.0 - power) - y / (1.0 - power)), nan)


@inline
def _of_number(kind: int, parameter: float, y: float, p: float) -> float:
    if kind == LOG_LOSS:
        if y * (1.0 - y) == 0.0:  # a class needs only one logarithm
            return _surprise(abs(1.0 - y - p))
        return y * _surprise(p) + (1.0 - y) * _surprise(1.0 - p)
    if kind >= POISSON:
        return _of_positives(kind, parameter, y, p)
    error = _ln(1.0 + p) - _ln(1.0 + y) if kind == SQUARED_LOG else p - y
    if kind <= SQUARED_LOG:
        return error * error
    if kind <= RELATIVE:
        return abs(error / y if kind == RELATIVE else error)
    if kind == PSEUDO_HUBER:
        return parameter * parameter * (square_root(1.0 + (error / parameter) * (error / parameter)) - 1.0)
    if kind == QUANTILE:
        return error * select(y < p, 1.0 - parameter, -parameter)
    return select(select(p > parameter, 1.0, 0.0) != y, 1.0, 0.0)


@inline
def _of_classes(kind: int, label: int, shares: F64s, n_classes: int) -> float:
    if kind == LOG_LOSS:
        return _surprise(shares[label])
    likeliest = 0
    for other in range(1, n_classes):
        likeliest = other if shares[other] > shares[likeliest] else likeliest
    return select(likeliest != label, 1.0, 0.0)


@inline
def row_metric(truth: Truth, kind: int, parameter: float, predictions: F64s, width: int, row: int) -> float:
    """Return a row's weight times the sum of its targets' losses. `predictions` is [n_rows, width]."""
    own, targets, total = offset(predictions, row * width), offset(truth.targets, row * truth.n_targets), 0.0
    if width > truth.n_targets:
        total = _of_classes(kind, int(targets[0]), own, width)
    else:
        for index in range(width):
            total += _of_number(kind, parameter, targets[index], own[index])
    return total * truth.weights[row] if truth.weighted else total
