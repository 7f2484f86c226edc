"""Each loss of a score f and a target y, and its derivatives by f. With r = f − y and the parameter a:

    SQUARED       r² / 2                         POISSON      e**f − y f, with its hessian raised by e**a
    ABSOLUTE      |r|                            GAMMA        y e**−f + f
    QUANTILE      (1 − a) r, or −a r if r < 0    TWEEDIE      e**((2 − a) f) / (2 − a) − y e**((1 − a) f) / (1 − a)
    HUBER         r² / 2, or a (|r| − a / 2)     LOGISTIC     ln(1 + e**f) − y f
    PSEUDO_HUBER  a² (√(1 + r² / a²) − 1)        EXPONENTIAL  e**((1 − 2 y) f)
    SOFTMAX       ln Σ e**f − f of the class; f is given less that first term, and the hessian is doubled

The raised hessians are XGBoost's. Losses whose leaves are quantiles have a hessian of 1.
"""

from gpuens_kernels.boosting import (
    ABSOLUTE,
    EXPONENTIAL,
    GAMMA,
    HUBER,
    LOGISTIC,
    POISSON,
    PSEUDO_HUBER,
    QUANTILE,
    SOFTMAX,
    SQUARED,
)
from gpuens_kernels.jit import inline
from gpuens_kernels.rules.bits import clamp, select, square_root
from gpuens_kernels.rules.exp import exp
from gpuens_kernels.rules.log import log


@inline
def derivatives(loss: int, a: float, f: float, y: float) -> tuple[float, float]:
    """Return the gradient and the hessian."""
    if loss == SQUARED:
        return f - y, 1.0
    if loss == LOGISTIC:
        odds = exp(-f)
        p = 1.0 / (1.0 + odds)
        return (1.0 - y - y * odds) * p, odds * p * p
    if loss == SOFTMAX:
        p = exp(f)
        return p - y, 2.0 * p * abs(1.0 - p)
    if loss == ABSOLUTE:
        return select(f > y, 1.0, -1.0), 1.0
    if loss == QUANTILE:
        return select(f > y, 1.0 - a, -a), 1.0
    if loss == HUBER:
        return clamp(f - y, -a, a), 1.0
    if loss == PSEUDO_HUBER:
        scale = 1.0 + ((f - y) / a) * ((f - y) / a)
        return (f - y) / square_root(scale), 1.0 / (scale * square_root(scale))
    if loss == EXPONENTIAL:
        error = exp((1.0 - 2.0 * y) * f)
        return (1.0 - 2.0 * y) * error, error
    power = 1.0 if loss == POISSON else 2.0 if loss == GAMMA else a
    mean, target = exp((2.0 - power) * f), y * exp((1.0 - power) * f)
    return mean - target, exp(f + a) if loss == POISSON else (2.0 - power) * mean - (1.0 - power) * target


@inline
def classic_loss(loss: int, a: float, f: float, y: float) -> float:
    """Return one of the losses that classic boosting has. For SOFTMAX, f is the score of the row's class."""
    error = abs(f - y)
    if loss == LOGISTIC:
        return max(f, 0.0) - y * f + log(1.0 + exp(-abs(f)))
    if loss == SOFTMAX:
        return abs(f)
    if loss == EXPONENTIAL:
        return exp((1.0 - 2.0 * y) * f)
    if loss == ABSOLUTE:
        return error
    if loss == QUANTILE:
        return error * select(f > y, 1.0 - a, a)
    return a * (error - 0.5 * a) if loss == HUBER and error > a else 0.5 * error * error
