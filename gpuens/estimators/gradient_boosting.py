"""Friedman's gradient boosting, with scikit-learn's parameters."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from gpuens.data.arrays import to_host
from gpuens.data.targets import Targets
from gpuens.estimators.base import Ensemble, check_more_members
from gpuens.estimators.boosting import Boosting, BoostingClassifier, BoostingRegressor, Data, Measure
from gpuens.estimators.boosting_parameters import CLASSIC
from gpuens.estimators.growth import feature_count, row_count
from gpuens.estimators.parameters import check_parameters, documented, one_of
from gpuens.training.adaboost import member_outputs
from gpuens.training.boosting import Fit
from gpuens.training.metrics import squeezed
from gpuens.training.monitoring import counting_rounds
from gpuens.training.objectives import Objective, best_start, make_problem, to_scores, weighted_quantile
from gpuens_kernels import boosting
from gpuens_kernels.boosting import Shape
from gpuens_kernels.cpu.boost.results import mean_loss
from gpuens_kernels.interface import MAX_ROWS
from gpuens_kernels.rules.codes import N_BINS

_LOSSES = {
    "squared_error": boosting.SQUARED,
    "absolute_error": boosting.ABSOLUTE,
    "huber": boosting.HUBER,
    "quantile": boosting.QUANTILE,
    "log_loss": boosting.LOGISTIC,
    "exponential": boosting.EXPONENTIAL,
}
_OUT_OF_BAG = "oob_scores_", "oob_improvement_", "oob_score_"
_LOSS_CURVES = "train_score_", "validation_score_", *_OUT_OF_BAG


@dataclass(eq=False, repr=False, kw_only=True)
class _GradientBoosting(Ensemble, Boosting):
    loss: str = "squared_error"
    criterion: str = "deprecated"
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_depth: int | None = 3
    min_impurity_decrease: float = 0.0
    init: Any = None
    max_features: str | int | float | None = None
    max_leaf_nodes: int | None = None
    n_iter_no_change: int | None = None
    tol: float = 1e-4
    ccp_alpha: float = 0.0

    _saved: ClassVar[tuple[str, ...]] = ("_link_name", "_first_guess", "max_features_", *_LOSS_CURVES)
    _attributes: ClassVar[dict[str, str]] = {
        "feature_importances_": "Each column's share of the impurity that the splits remove.",
        "train_score_": "The loss on each round's sample, after that round.",
        "validation_score_": "With n_iter_no_change, the loss on the held-out rows after each round of the last fit.",
        "oob_scores_": "With subsample, the loss on the rows that each round left out.",
        "oob_improvement_": "Its fall from the round before.",
        "oob_score_": "The last of oob_scores_.",
        "init_": "The estimator that gives the first guess, or 'zero'.",
        "estimators_": "The [rounds, trees in a round] trees as scikit-learn's own, each built when it is asked for.",
        "max_features_": "The number of columns that each node drew.",
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, monitor: Callable[..., Any] | None = None) -> Self:
        """Boost. If this fails or is interrupted, the estimator stays as it was.

        X, y and sample_weight are as for a forest, with one target. After each round, `monitor(round, estimator,
        variables)` gets a copy that has the rounds so far; if it returns True, the fit stops.
        """
        return self._fit_atomically(X, y, sample_weight, monitor)

    def _train(self, X: Any, y: Any, sample_weight: Any, monitor: Any = None) -> None:
        earlier = self._earlier_to_continue()
        fit = self._start(X, y, sample_weight, earlier, holds_out=self.n_iter_no_change is not None)
        patience, n_rounds = int(self.n_iter_no_change or 0), int(self.n_estimators)
        best_losses = np.full(min(patience, n_rounds), np.inf)
        with counting_rounds(n_rounds - fit.earlier.n_rounds, fit.backend.name, bool(self.verbose)) as show:
            for index in fit.rounds(n_rounds, 1 if monitor else patience or n_rounds):
                show({"loss": self._factor * fit.added[-1].losses[0]})
                if monitor is not None and monitor(index, self._so_far(fit), {"i": index, "X": X, "y": y}):
                    break
                if patience:
                    loss = fit.watched["validation"].history["loss"][-1]
                    if not loss + self.tol < best_losses.max():
                        break
                    best_losses[index % len(best_losses)] = loss
        self._finish(fit)
        del self._first_scores

    def _begin(self, X: Any, y: Any, sample_weight: Any) -> Fit:
        return self._start(X, y, sample_weight, None, holds_out=False)

    def _watch_raw(self, fit: Fit, name: str, X: Any, y: Any, sample_weight: Any) -> None:
        self._watch(fit, name, Data(*self._read_other(X, y, sample_weight), self._margins(X, None)))

    def _start(self, X: Any, y: Any, sample_weight: Any, earlier: Any, holds_out: bool) -> Fit:
        check_parameters(self)
        if earlier is not None:
            check_more_members(self.n_estimators, earlier.n_estimators_)
        seed = self._seed(earlier)
        data, validation = self._read(X, y, sample_weight, earlier, seed, holds_out)
        objective = self._objective()
        if earlier is None:
            self._forget(*_LOSS_CURVES)
            self._first_guess = self._fitted_init(X, data.targets) if hasattr(self.init, "fit") else self.init
            start = best_start(objective, data.targets) * (self.init is None)
        model = self._empty_model(data.X, start, seed) if earlier is None else earlier._boosted
        data = data._replace(margins=self._margins(X, None))
        self.max_features_ = feature_count(self.max_features, data.X.shape[1])
        fit = self._start_fit(data, model, objective, N_BINS, data.X.shape[1])
        self._first_scores = np.array(to_host(fit.booster.scores)) if self.subsample < 1 else None
        if validation:
            self._watch(fit, "validation", validation._replace(margins=data.margins))
        return fit

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator to one file, for `gpuens.load`, unless `init` is an estimator."""
        if hasattr(vars(self).get("_first_guess"), "fit"):
            raise ValueError("A saved model cannot hold the fitted estimator in init. Use pickle or joblib.")
        super().save(path)

    def _fitted_init(self, X: Any, targets: Targets) -> Any:
        X, init = to_host(X), clone(self.init, safe=False)
        if not hasattr(init, method := "predict_proba" if targets.classes else "predict"):
            raise ValueError(f"The 'init' parameter of {type(self).__name__} must have `{method}`. Got {init!r}.")
        weights = {} if targets.weights is None else {"sample_weight": targets.weights * targets.weight_unit}
        if weights and not has_fit_parameter(init, "sample_weight"):
            raise ValueError(f"The initial estimator {type(init).__name__} does not support sample weights.")
        init.fit(X if targets.rows is None else _safe_indexing(X, targets.rows), targets.values[:, 0], **weights)
        return init

    def _margins(self, X: Any, given: Any) -> Any:
        if not hasattr(self._first_guess, "fit"):
            return None
        numbers = [np.arange(len(classes)) for classes in self._classes]
        guesses = member_outputs(self._first_guess, to_host(X), numbers, real=bool(numbers))
        first = int(self._link_name.endswith("logit"))  # of two classes, only the second has a score
        return to_scores(self._link_name, guesses.reshape(len(guesses), -1)[:, first:])

    def _objective(self) -> Objective:
        loss, n_classes = _LOSSES[self.loss], len(self._classes[0]) if self._classes else 0
        if loss == boosting.EXPONENTIAL and n_classes > 2:
            raise ValueError(f"loss='exponential' is only suitable for two classes, not {n_classes}. Use 'log_loss'.")
        return Objective(boosting.SOFTMAX if n_classes > 2 else loss, getattr(self, "alpha", 0.0), classic=True)

    @property
    def _factor(self) -> int:
        """scikit-learn reports twice these losses."""
        return 2 if self._objective().loss in (boosting.SQUARED, boosting.LOGISTIC) else 1

    def _shape(self, targets: Targets, n_varying: int, weight_unit: float) -> Shape:
        n_rows = len(targets.values)
        min_leaf = row_count(self.min_samples_leaf, n_rows)
        return Shape(
            rate=float(self.learning_rate),
            max_depth=min(int(self.max_depth or MAX_ROWS), MAX_ROWS),
            max_splits=min(int(self.max_leaf_nodes or 1), n_rows + 1) - 1,
            by_gain=True,
            symmetric=False,
            vector=False,
            min_split=max(row_count(self.min_samples_split, n_rows), 2 * min_leaf),
            min_leaf=min_leaf,
            min_weight=0.0,
            min_weight_fraction=float(self.min_weight_fraction_leaf),
            l1=0.0,
            l2=0.0,
            max_step=math.inf,
            min_gain=float(self.min_impurity_decrease),
            significance=0.0,
            jitter=0.0,
            price=float(self.ccp_alpha),
            tree_features=n_varying,
            level_features=n_varying,
            node_features=min(self.max_features_, n_varying),
            directions=np.zeros(self._schema.n_columns, np.int32),
            n_group_words=0,
            groups=np.empty(0, np.int64),
        )

    def _measure(self, targets: Targets) -> Measure:
        problem, factor = make_problem(self._objective(), targets, 1.0, 0)[0], self._factor

        def measure(scores: Any) -> dict[str, float]:
            scores, parameter = to_host(scores), problem.parameter
            if problem.loss == boosting.HUBER:
                parameter = weighted_quantile(np.abs(scores - targets.values)[:, 0], parameter, targets.weights)
            return {"loss": factor * mean_loss(problem, parameter, scores.T)}

        return measure

    def _finish(self, fit: Fit, n_added: int | None = None) -> None:
        super()._finish(fit, n_added)
        inside, outside, deltas = np.reshape([round_.losses for round_ in fit.added], (-1, 3)).T
        self.train_score_ = np.append(vars(self).get("train_score_", []), self._factor * inside)
        if fit.added:
            self._forget("validation_score_")
            if "validation" in fit.watched:
                self.validation_score_ = np.array(fit.watched["validation"].history["loss"])
        if self._first_scores is not None and fit.added:
            parameter = deltas[0] if self.loss == "huber" else fit.problem.parameter
            self._add_out_of_bag(fit, self._first_scores, self._factor * outside, parameter)
        elif fit.added:
            self._forget(*_OUT_OF_BAG)

    def _add_out_of_bag(self, fit: Fit, first_scores: np.ndarray, losses: np.ndarray, parameter: float) -> None:
        """`parameter` is the loss's in the first of the new rounds."""
        n_earlier = fit.earlier.n_rounds
        earlier, improvements = (vars(self).get(name, np.zeros(n_earlier)) for name in _OUT_OF_BAG[:2])
        if earlier.any():
            before = earlier[-1]
        else:
            before = self._factor * mean_loss(fit.problem, parameter, first_scores, n_earlier)
        self.oob_scores_, self.oob_score_ = np.append(earlier, losses), float(losses[-1])
        self.oob_improvement_ = np.append(improvements, -np.diff(losses, prepend=before))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the impurity that the splits remove."""
        check_is_fitted(self)
        columns, gains, _, tree_weights = self._boosted.split_figures()
        totals = np.bincount(columns, gains / tree_weights, self.n_features_in_)
        return totals / (totals.sum() or 1)

    @property
    def estimators_(self) -> Any:
        """The trees as scikit-learn's own. Asking for one that would route rows differently raises ValueError."""
        from gpuens.export.sklearn_trees import boosted_trees, template_for  # slow to import

        check_is_fitted(self)
        template = template_for(self.get_params(deep=False) | {"criterion": "squared_error"}, False, False)
        return boosted_trees(self._boosted, self._schema, template, self.max_features_)

    @property
    def init_(self) -> Any:
        """The estimator that gives the first guess, or "zero"."""
        from sklearn.dummy import DummyClassifier, DummyRegressor

        check_is_fitted(self)
        if self._first_guess is not None:
            return self._first_guess
        guess = self._linked(self._boosted.start[None].copy())[0]
        if not self._classes:
            return DummyRegressor(strategy="constant", constant=guess[0]).fit([[0]], guess)
        priors = guess if len(guess) > 1 else np.append(1 - guess, guess)
        return DummyClassifier().fit(priors[:, None], np.arange(len(priors)), priors)


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class GradientBoostingClassifier(BoostingClassifier, _GradientBoosting):
    """Gradient boosting for classification: each round fits regression trees to the loss's gradient."""

    loss: str = "log_loss"

    _parameters: ClassVar = CLASSIC | {"loss": one_of("log_loss", "exponential", meaning="The second is AdaBoost's.")}

    def _staged_scores(self, scores: Any) -> Any:
        return scores  # scikit-learn's keep their column

    def decision_function(self, X: Any) -> Any:
        """Return the scores: one for two classes, or else one for each."""
        return self._final(X, squeezed)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's probability. Device input gets device output."""
        return self._final(X, self._probabilities)

    def predict(self, X: Any) -> Any:
        """Return each row's likeliest class. Device input gets device output, unless the labels are not numbers."""
        return self._final(X, self._labels)

    def apply(self, X: Any) -> Any:
        """Return the [n_rows, rounds, trees in a round] leaves that the rows reach, numbered as in `estimators_`."""
        return self._leaves(X).reshape(-1, self.n_estimators_, self.n_trees_per_iteration_)


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class GradientBoostingRegressor(BoostingRegressor, _GradientBoosting):
    """Gradient boosting for regression: each round fits a tree to the loss's gradient."""

    alpha: float = 0.9

    _parameters: ClassVar = CLASSIC | {
        "loss": one_of("squared_error", "absolute_error", "huber", "quantile", meaning="The last two use alpha.")
    }

    def predict(self, X: Any) -> Any:
        """Return the predictions. Device input gets device output."""
        return self._final(X, self._predictions)

    def apply(self, X: Any) -> Any:
        """Return the [n_rows, rounds] leaves that the rows reach, numbered as in `estimators_`."""
        return self._leaves(X)
