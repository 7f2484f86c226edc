"""Score a forest on its training rows, each with the trees that did not draw it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuens.data.notices import warn
from gpuens.data.targets import Targets
from gpuens.model.forest import Forest
from gpuens.model.outputs import joined, likeliest
from gpuens_kernels.cpu.sample import drawn_rows
from gpuens_kernels.interface import Backend


def check_same_rows(forest: Forest, targets: Targets) -> None:
    """Raise unless earlier trees drew from as many rows, in the same places. Else their bootstraps mean nothing."""
    for fit in forest.bootstraps:
        if (
            not fit.n_draws
            or fit.n_rows != len(targets.values)
            or not np.array_equal(np.asarray(fit.rows), np.asarray(targets.rows))
        ):
            raise ValueError(
                "oob_score with warm_start needs every fit to have bootstrap=True and the same rows, with zero weights "
                f"in the same places. An earlier fit had {fit.n_rows} rows of positive weight and bootstrap="
                f"{bool(fit.n_draws)}; this one has {len(targets.values)}."
            )


def in_bag(forest: Forest, tree: int, slots: np.ndarray, caller: str) -> np.ndarray:
    """Return which rows a tree drew, given the slots that they reach. Raise unless its leaves hold just those."""
    rows, drawn = drawn_rows(forest.stage_of(tree).bootstraps, tree), np.zeros(len(slots), bool)
    drawn[rows.clip(max=len(slots) - 1)] = True
    counts, nodes = np.bincount(slots[drawn], minlength=len(forest.trees[tree])), forest.trees[tree]
    reached = np.flatnonzero(counts)
    is_whole = rows.max() < len(slots) and len(reached) == np.count_nonzero(nodes["feature"] >= 0) + 1
    if not (is_whole and np.array_equal(counts[reached], ~nodes["feature"][reached])):
        raise ValueError(f"{caller} needs the rows that the trees were grown on, in the same order, and X has others.")
    return drawn


def score_out_of_bag(
    forest: Forest, backend: Backend, X: Any, targets: Targets, metric: Callable[..., float] | None
) -> tuple[np.ndarray, float]:
    """Return each row's prediction, NaN if every tree drew it, and the unweighted score of the rest that took part."""
    means, scored = forest.means_of(forest.out_of_bag_sums(backend, X, forest.bootstraps))
    if not scored.all():
        message = f"Some inputs do not have OOB scores: every tree drew {np.count_nonzero(~scored)} of the rows."
        warn(f"{message} They are NaN, and left out of oob_score_. Use more trees.")
    return _stacked(means), score_means(means, scored, targets, metric)


def score_means(
    means: list[np.ndarray], scored: np.ndarray, targets: Targets, metric: Callable[..., float] | None
) -> float:
    """Score the result of `Forest.means_of`: by accuracy, R² or the metric."""
    from sklearn.metrics import r2_score  # slow to import

    kept = slice(None) if targets.rows is None else targets.rows
    truth, predicted = targets.values[scored[kept]], [output[kept][scored[kept]] for output in means]
    if not truth.size:
        return float("nan")
    if not targets.classes:
        return (metric or r2_score)(joined(list(truth.T)), joined(predicted))
    if metric is None:  # with several outputs, all of a row's must be right
        return float((truth == np.column_stack([output.argmax(axis=1) for output in predicted])).all(axis=1).mean())
    labels = [classes[column] for classes, column in zip(targets.classes, truth.T, strict=True)]
    return metric(joined(labels), likeliest(targets.classes, predicted))


def _stacked(means: list[np.ndarray]) -> np.ndarray:
    """Put several outputs along a last axis. Those that have fewer classes are padded with zeros."""
    if len(means) == 1 or means[0].ndim == 1:
        return joined(means)
    most = max(output.shape[1] for output in means)
    return np.stack([np.pad(output, ((0, 0), (0, most - output.shape[1]))) for output in means], axis=-1)
