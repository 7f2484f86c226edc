"""Train an ensemble whose trees are independent and whose prediction is their mean."""

from typing import Any

from gpuens.data.targets import Targets
from gpuens.model.forest import Forest
from gpuens.training.monitoring import progress_bar
from gpuens.training.statistics import class_statistics, regression_statistics
from gpuens_kernels.interface import Backend, Bootstraps, Growth


def add_trees(
    forest: Forest, backend: Backend, X: Any, targets: Targets, growth: Growth, n_trees: int, seed: int, verbose: bool
) -> Forest:
    """Return `forest` grown to `n_trees` trees, on the rows that `targets` keeps."""
    table = backend.bin(X, targets.rows)
    if targets.n_classes:
        statistics = class_statistics(targets.values, targets.n_classes, targets.weights, growth.n_draws)
    else:
        statistics = regression_statistics(targets.values, targets.weights, growth.n_draws)
    trees = range(len(forest.trees), n_trees)
    with progress_bar(len(trees), backend.name, verbose) as progress:
        grown = backend.grow(table, statistics, growth, seed, trees, progress)
    return forest.extended(grown, Bootstraps(seed, trees, growth.n_draws, len(targets.values), targets.rows))
