"""Draw rows by weight, for AdaBoost.R2. Each row's count is Poisson, which needs no search and no shuffle."""

import numpy as np

from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.rules.exp import exp
from gpuens_kernels.rules.random import derive, fraction

_PIECE = 500.0  # of a mean, beyond which the chance of no draw would underflow. The rest is not left to chance.


def draw_counts(shares: np.ndarray, seed: int, round_: int) -> np.ndarray:
    """Return how often each row is drawn, with mean share × rows. The heaviest is drawn at least once."""
    counts = np.empty_like(shares)
    compiled(_draw)(shares, seed, round_, counts)
    counts[shares.argmax()] = max(counts[shares.argmax()], 1)
    return counts


def _draw(shares: np.ndarray, seed: int, round_: int, counts: np.ndarray) -> None:
    key = derive(seed, ~round_)
    for row in range(len(shares)):
        counts[row] = exp(-min(shares[row] * len(shares), _PIECE))
    for row in range(len(shares)):
        mean, chance, bits = shares[row] * len(shares), counts[row], derive(key, row)
        rest, piece = fraction(bits) - chance, min(mean, _PIECE)
        count = 0
        for step in range(1, 5):  # with no branch, which most rows would mispredict
            count, chance = count + (rest >= 0), chance * piece * (1 / step)
            rest -= chance
        while rest >= 0 and chance > 0:
            count += 1
            chance *= piece / count
            rest -= chance
        counts[row] = count + np.floor(mean - piece)
