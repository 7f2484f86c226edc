"""From a row's scores to its prediction."""

from math import inf

from gpuens_kernels.boosting import TO_EXP, TO_MEDIAN, TO_SIGMOID
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s
from gpuens_kernels.rules.exp import exp


@inline
def sigmoid(score: float) -> float:
    return 1.0 / (1.0 + exp(-score))


@inline
def exp_total(scores: F64s, stride: int, count: int) -> tuple[float, float]:
    """Return the highest score, and the sum of e**(score − highest)."""
    highest, total = scores[0], 0.0
    for index in range(1, count):
        highest = max(highest, scores[index * stride])
    for index in range(count):
        total += exp(scores[index * stride] - highest)
    return highest, total


@inline
def _weighted_median(values: F64s, weights: F64s, count: int) -> float:
    """Return the least value that has half of the weight at or below it, by narrowing a range about it."""
    low, high, start, found = -inf, inf, 0, True
    while found:
        found, pivot, start = False, 0.0, (5 * start + count // 2 + 1) % count  # pivots in order could take long
        for step in range(count):
            value = values[start + step - count * (start + step >= count)]
            if not found and low < value and value < high:
                found, pivot = True, value
        balance = 0.0
        for index in range(count * found):
            balance += weights[index] if values[index] <= pivot else -weights[index]
        if found:
            low, high = (low, pivot) if balance >= 0.0 else (pivot, high)
    return high


@inline
def link_row(link: int, scores: F64s, width: int, weights: F64s) -> None:
    """Replace a row's scores. A median, which alone reads `weights`, replaces the first."""
    if link == TO_MEDIAN:
        scores[0] = _weighted_median(scores, weights, width)
    elif link in (TO_EXP, TO_SIGMOID):
        for index in range(width):
            scores[index] = exp(scores[index]) if link == TO_EXP else sigmoid(scores[index])
    else:
        highest, total = exp_total(scores, 1, width)
        for index in range(width):
            scores[index] = exp(scores[index] - highest) / total
