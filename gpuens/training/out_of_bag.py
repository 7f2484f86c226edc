"""Score a forest on its training rows, each with the trees that did not draw it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from gpuens.data.notices import warn
from gpuens.data.targets import Targets
from gpuens.model.forest import Forest
from gpuens.model.outputs import joined, likeliest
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
    from sklearn.metrics import r2_score  # slow to import

    means, scored = forest.out_of_bag_mean(backend, X.tocsr() if scipy.sparse.issparse(X) else X)
    if not scored.all():
        message = f"Some inputs do not have OOB scores: every tree drew {np.count_nonzero(~scored)} of the rows."
        warn(f"{message} They are NaN, and left out of oob_score_. Use more trees.")
    kept = slice(None) if targets.rows is None else targets.rows
    truth, predicted = targets.values[scored[kept]], [output[kept][scored[kept]] for output in means]
    if not truth.size:
        score = float("nan")
    elif not targets.classes:
        score = (metric or r2_score)(joined(list(truth.T)), joined(predicted))
    elif metric is None:  # with several outputs, all of a row's must be right
        score = float((truth == np.column_stack([output.argmax(axis=1) for output in predicted])).all(axis=1).mean())
    else:
        labels = [classes[column] for classes, column in zip(targets.classes, truth.T, strict=True)]
        score = metric(joined(labels), likeliest(targets.classes, predicted))
    return _stacked(means), score


def _stacked(means: list[np.ndarray]) -> np.ndarray:
    """Put several outputs along a last axis. Those that have fewer classes are padded with zeros."""
    if len(means) == 1 or means[0].ndim == 1:
        return joined(means)
    most = max(output.shape[1] for output in means)
    return np.stack([np.pad(output, ((0, 0), (0, most - output.shape[1]))) for output in means], axis=-1)
