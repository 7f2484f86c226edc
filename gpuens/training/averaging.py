"""Train an ensemble whose trees are independent and whose prediction is their mean."""

import math
from typing import Any

import numpy as np

from gpuens.data.targets import Targets
from gpuens.model.forest import Forest
from gpuens.training.statistics import class_statistics, regression_statistics
from gpuens_kernels.interface import Backend, Growth, Trees


def fit_forest(backend: Backend, X: Any, targets: Targets, growth: Growth, n_trees: int, seed: int) -> Forest:
    """Grow `n_trees` trees on the rows that `targets` keeps."""
    table = backend.bin(X, targets.rows)
    if targets.n_classes:
        statistics = class_statistics(targets.values, targets.n_classes, targets.weights, growth.n_draws)
    else:
        statistics = regression_statistics(targets.values, targets.weights, growth.n_draws)
    grown = backend.grow(table, statistics, growth, seed, range(n_trees))
    return Forest(Trees(grown.trees), targets.n_classes, _importances(grown.gains))


def _importances(gains: np.ndarray) -> np.ndarray:
    """Average each tree's shares of its gain. They are added as integers, so no processor rounds differently."""
    shares = gains / np.maximum(gains.sum(axis=1, keepdims=True), 1)
    totals = (shares * math.ldexp(1.0, 62 - len(gains).bit_length())).astype(np.int64).sum(axis=0)
    return totals / max(totals.sum(), 1)
