"""Give the classes equal weight within each tree's own bootstrap."""

import numpy as np

from gpuens.data.targets import Targets, balancing_factors
from gpuens_kernels.cpu.sample import class_totals
from gpuens_kernels.interface import Bootstraps, Statistics


def class_factors(targets: Targets, statistics: Statistics, bootstraps: Bootstraps, n_threads: int) -> np.ndarray:
    """Return `Growth.class_factors`.

    With one output a tree keeps its total weight. With several, each factor is at most 1, so that no product overflows.
    """
    totals = class_totals(bootstraps, targets.planes, statistics.pairs[:, 0], statistics.n_classes, n_threads)
    factors = totals.astype(np.float64)
    for tree in factors:
        for output in np.split(tree, np.cumsum(targets.n_classes[:-1], dtype=int)):
            output[:] = balancing_factors(output)
            output /= output.max() if len(targets.classes) > 1 else 1
    return factors
