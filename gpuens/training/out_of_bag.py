"""Score a forest on its training rows, each with the trees that did not draw it."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuens.data.targets import Targets
from gpuens.model.forest import Forest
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


def score_out_of_bag(
    forest: Forest, backend: Backend, X: Any, targets: Targets, metric: Callable[..., float] | None
) -> tuple[np.ndarray, float]:
    """Return each row's prediction, NaN if every tree drew it, and the unweighted score of the rest that took part."""
    from sklearn.metrics import accuracy_score, r2_score  # slow to import

    means, scored = forest.out_of_bag_mean(backend, X)
    if not scored.all():
        message = f"Some inputs do not have OOB scores: every tree drew {np.count_nonzero(~scored)} of the rows."
        warnings.warn(f"{message} They are NaN, and left out of oob_score_. Use more trees.", UserWarning, stacklevel=3)
    kept = slice(None) if targets.rows is None else targets.rows
    truth, predicted = targets.values[scored[kept]], means[kept][scored[kept]]
    if not truth.size:
        return means, float("nan")
    if targets.classes is None:
        return means, (metric or r2_score)(truth, predicted)
    if metric is None:
        return means, accuracy_score(truth, predicted.argmax(axis=1))
    return means, metric(targets.classes[truth], targets.classes[predicted.argmax(axis=1)])
