"""What a forest's training rows tell, each through the trees that did not draw it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils import Bunch, check_random_state

from gpuens.data.arrays import device_of, take_rows, to_host
from gpuens.data.devices import held_rows, predict_backend
from gpuens.data.targets import Targets, check_targets, with_classes
from gpuens.estimators.access import tree_model
from gpuens.estimators.parameters import is_int
from gpuens.estimators.resampled import Resampled
from gpuens.model.forest import Forest
from gpuens.training.out_of_bag import in_bag, score_means
from gpuens_kernels.interface import Backend, Trees

_CURVE_POINTS = 100


class _Training(NamedTuple):
    forest: Forest
    backend: Backend
    X: Any  # encoded, and with the back end
    targets: Targets
    metric: Callable[..., float] | None

    def score(self, sums: np.ndarray) -> float:
        return score_means(*self.forest.means_of(sums), self.targets, self.metric)

    def score_on(self, X: Any) -> float:
        return self.score(self.forest.out_of_bag_sums(self.backend, X, self.forest.bootstraps))


def oob_permutation_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    n_repeats: int = 5,
    metric: Callable[..., float] | None = None,
    random_state: Any = 0,
) -> Bunch:
    """Return how far the out-of-bag score falls when each column is shuffled. X and y are those of the fit.

    The model is a forest or bagged trees that drew samples. The score is that of `oob_score_`, or else
    `metric(y_true, y_pred)`, which must be higher when better. As in scikit-learn, the result has `importances`,
    [n_columns, n_repeats], and their `importances_mean` and `importances_std`.
    """
    if not is_int(n_repeats, 1):
        raise ValueError(f"n_repeats must be an int of at least 1. Got {n_repeats!r} instead.")
    training = _training(model, X, y, metric, "oob_permutation_importance", n_repeats)
    schema, random, X = model._schema, check_random_state(random_state), training.X
    is_used = np.zeros(schema.width, bool)
    for tree in training.forest.trees:
        is_used[tree["feature"][tree["feature"] >= 0] >> 1] = True
    whole, falls = training.score_on(X), np.zeros((schema.n_columns, n_repeats))
    rows = np.arange(X.shape[0]) if training.targets.rows is None else training.targets.rows
    with device_of(X):
        X = X.tocsc(copy=True) if scipy.sparse.issparse(X) else X.copy()
        for column in np.unique(schema.sources[is_used]).tolist():
            places = np.flatnonzero(is_used & (schema.sources == column)).tolist()
            for repeat in range(n_repeats):
                order, undoing = np.arange(X.shape[0]), np.arange(X.shape[0])
                order[rows] = random.permutation(rows)
                undoing[order] = np.arange(len(order))
                _reorder(X, places, order, undoing)
                falls[column, repeat] = whole - training.score_on(X)
                _reorder(X, places, undoing, order)
    return Bunch(importances_mean=falls.mean(axis=1), importances_std=falls.std(axis=1), importances=falls)


def _reorder(X: Any, columns: list[int], order: np.ndarray, inverse: np.ndarray) -> None:
    """Give row i the values that row order[i] has in these columns, in place."""
    for column in columns:
        if scipy.sparse.issparse(X):
            rows = X.indices[X.indptr[column] : X.indptr[column + 1]]
            rows[:] = inverse[rows]
        else:
            X[:, column] = take_rows(X[:, column], order)


def oob_curve(model: Any, X: Any, y: Any, *, metric: Callable[..., float] | None = None) -> Bunch:
    """Return the out-of-bag `scores` of the first `n_trees` trees, at up to 100 counts. X and y are those of the fit.

    Each score is of the rows that one of those trees left out.
    """
    training = _training(model, X, y, metric, "oob_curve", 0)
    forest, n_trees = training.forest, len(training.forest.trees)
    counts, scores = np.unique(np.linspace(1, n_trees, _CURVE_POINTS).round().astype(int)), []
    sums: Any = 0.0
    for first, end in zip([0, *counts[:-1]], counts, strict=True):
        parts = [
            fit._replace(trees=range(max(first, fit.trees.start), min(end, fit.trees.stop)))
            for fit in forest.bootstraps
        ]
        sums = sums + forest.out_of_bag_sums(training.backend, training.X, parts)
        scores.append(training.score(sums))
    return Bunch(n_trees=counts, scores=np.array(scores))


def _training(model: Any, X: Any, y: Any, metric: Any, caller: str, n_repeats: int) -> _Training:
    """Check that the model left rows out, and that these are its rows."""
    if metric is not None and not callable(metric):
        raise ValueError(f"metric must be a function of (y_true, y_pred) that is higher when better. Got {metric!r}.")
    is_resampled = isinstance(tree_model(model, caller), Resampled)
    if not (is_resampled and all(fit.n_draws for fit in model._forest.bootstraps)):
        raise ValueError(
            f"{caller} needs a forest or bagging with bootstrap=True; this {type(model).__name__} has no out-of-bag "
            "rows. Score it on held-out data, with sklearn.inspection.permutation_importance for importances."
        )
    forest, X = model._forest, model._encoded(X)
    backend = predict_backend(model._resources, X, forest.trees, 1 + n_repeats * X.shape[1])
    X = held_rows(backend, X, None)
    with model._naming_columns():
        slots = to_host(backend.apply(Trees(forest.trees[fit.trees.start] for fit in forest.bootstraps), X))
    for fit, own in zip(forest.bootstraps, slots.T, strict=True):
        in_bag(forest, fit.trees.start, own, caller)
    last, targets = forest.bootstraps[-1], check_targets(y, None, X.shape[0], classify=bool(model._classes))
    if targets.values.shape[1] != model.n_outputs_ or (last.rows is None and last.n_rows != X.shape[0]):
        raise ValueError(f"{caller} needs the X and y of the fit, and these have other shapes.")
    targets = with_classes(targets, model._classes)
    if last.rows is not None:
        targets = targets._replace(values=targets.values[last.rows], rows=last.rows)
    return _Training(forest, backend, X, targets, metric or (model.oob_score if callable(model.oob_score) else None))
