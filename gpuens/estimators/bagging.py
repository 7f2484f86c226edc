"""Bagging. The engine grows decision trees, all in one batch; scikit-learn's own bagging fits any other member."""

import copy
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpuens.data.arrays import to_host
from gpuens.data.schema import Schema
from gpuens.data.tables import RawTable, read_table
from gpuens.estimators.averaged import AveragedClassifier, AveragedRegressor
from gpuens.estimators.growth import feature_count
from gpuens.estimators.members import check_other_member, marked_categories, member_parameter, tree_parameters
from gpuens.estimators.parameters import PARAMETERS, Parameter, documented, is_fraction, is_int
from gpuens.estimators.resampled import Resampled
from gpuens.model.packing import expect
from gpuens.training.averaging import Trainer
from gpuens_kernels.cpu.sample import drawn_rows
from gpuens_kernels.interface import Bootstraps

_PARAMETERS = PARAMETERS | {
    "estimator": member_parameter("a decision tree"),
    "n_estimators": PARAMETERS["n_estimators"]._replace(meaning="The number of members."),
    "max_features": Parameter(
        "an int of at least 1 or a float in (0, 1]",
        lambda value: is_int(value, 1) or is_fraction(value),
        "The columns that each member draws. A float is a share of them, rounded down.",
    ),
    "bootstrap": PARAMETERS["bootstrap"]._replace(meaning="Whether rows are drawn with replacement."),
    "bootstrap_features": PARAMETERS["bootstrap"]._replace(meaning="Whether columns are."),
}


@dataclass(eq=False, repr=False)
class _Bagging(Resampled):
    estimator: Any = None
    n_estimators: int = 10
    _: KW_ONLY
    max_features: int | float = 1.0
    bootstrap_features: bool = False

    _parameters: ClassVar = _PARAMETERS
    _saved: ClassVar[tuple[str, ...]] = ("oob_score_", "_grown_as", "_subspaces")
    _attributes: ClassVar[dict[str, str]] = {
        "estimators_": "The members, which take their own columns. Trees are scikit-learn's, built when asked for.",
        "estimator_": "An unfitted member.",
        "estimators_features_": "The columns that each member drew.",
    }

    def _marked(self) -> Any:
        return marked_categories(self)

    def _class_weight(self) -> Any:
        return self._grown_as["class_weight"]

    def _train(self, X: Any, y: Any, sample_weight: Any) -> None:
        self._check_parameters()
        params = tree_parameters(self, None)
        if self._continues and bool(params) != bool(self._grown_as):
            raise ValueError("warm_start cannot mix decision trees and other members.")
        self._grown_as: Any = params
        if params is None:
            self._fit_others(X, y, sample_weight)
            return
        self._forget("_members")
        params = params | {"bootstrap": True, "max_samples": self.max_samples, "random_state": self.random_state}
        self._grow(params, X, y, sample_weight)

    def _adjust(self, trainer: Trainer) -> None:
        """Draw without replacement if asked, and give each tree its columns."""
        growth, n_rows, n_columns = trainer.recipe.growth, len(trainer.targets.values), self._schema.n_columns
        if not self.bootstrap:
            if growth.n_draws > n_rows:
                raise ValueError(f"max_samples must be <= n_samples, {n_rows}, if bootstrap=False.")
            growth = growth._replace(n_draws=growth.n_draws % n_rows, pastes=growth.n_draws < n_rows)
        if self.max_features > n_columns:
            raise ValueError(f"max_features must be <= n_features, {n_columns}.")
        size, kept = feature_count(self.max_features, n_columns), self._subspaces if self._continues else []
        added = [self._drawn_columns(trainer.recipe.seed, tree, size) for tree in range(len(kept), self.n_estimators)]
        self._subspaces: list[np.ndarray] = [*kept, *added]
        if added and (size < n_columns or self.bootstrap_features):
            growth = growth._replace(
                subspaces=np.array(added[:1] * len(kept) + added, np.int32),
                max_features=feature_count(self._grown_as["max_features"], size),
            )
        trainer.recipe = trainer.recipe._replace(growth=growth)

    def _drawn_columns(self, seed: int, tree: int, size: int) -> np.ndarray:
        if size == self._schema.n_columns and not self.bootstrap_features:
            return np.arange(size)
        draws = Bootstraps(seed ^ 1, range(0), size, self._schema.n_columns, None, pastes=not self.bootstrap_features)
        return np.sort(drawn_rows(draws, tree))

    def _fit_others(self, X: Any, y: Any, sample_weight: Any) -> None:
        import sklearn.ensemble  # slow to import

        check_other_member(self)
        table, y = read_table(X), to_host(y)
        n_outputs = np.shape(y)[1] if np.ndim(y) == 2 else 1
        if self.oob_score and n_outputs > 1:
            raise ValueError("oob_score with several outputs needs decision trees as members.")
        kind = sklearn.ensemble.BaggingClassifier if is_classifier(self) else sklearn.ensemble.BaggingRegressor
        members = copy.deepcopy(self._members) if self._continues else kind()
        params = {name: getattr(self, name) for name in members.get_params(deep=False)}
        members.set_params(**params | {"oob_score": bool(self.oob_score)})
        if not self._continues:
            self._schema = Schema(table.shape[1], table.names, {}, {})
        self._members: Any = members.fit(self._for_others(table), y, sample_weight=to_host(sample_weight))
        self._forget("_forest", "_subspaces", "oob_score_", self._oob_attribute)
        self._describe([members.classes_] if is_classifier(self) else [], n_outputs, "cpu")
        if self.oob_score:
            self._score_others(np.ravel(y))

    def _score_others(self, y: np.ndarray) -> None:
        """Leave out the rows that every member drew, which scikit-learn scores as 0."""
        means, samples = getattr(self._members, self._oob_attribute), self._members.estimators_samples_
        scored = sum(np.bincount(rows, minlength=len(y)) > 0 for rows in samples) < np.array(len(samples))
        means[~scored] = np.nan
        setattr(self, self._oob_attribute, means)
        predicted = self._classes[0][means[scored].argmax(axis=1)] if self._classes else means[scored]
        metric = self.oob_score if callable(self.oob_score) else lambda truth, given: self._score_of(given, truth, None)
        self.oob_score_ = metric(y[scored], predicted) if scored.any() else np.nan

    def _for_others(self, table: RawTable) -> Any:
        table = self._schema.aligned(table, type(self).__name__)
        return table.cells.to_numpy() if table.names else table.on_host()

    def _answer(self, method: str, X: Any) -> Any:
        check_is_fitted(self)
        if self._grown_as:
            return getattr(AveragedClassifier if is_classifier(self) else AveragedRegressor, method)(self, X)
        return getattr(self._members, method)(self._for_others(read_table(X)))

    def predict(self, X: Any) -> Any:
        """Return the members' mean prediction, or likeliest class. With trees, device input gets device output."""
        return self._answer("predict", X)

    def _check_loaded(self) -> None:
        expect(self._grown_as and len(self._subspaces) == len(self._trees), "members")

    @property
    def estimator_(self) -> Any:
        """An unfitted member."""
        from gpuens.export.sklearn_trees import template_for  # slow to import

        check_is_fitted(self)
        return template_for(self._grown_as, is_classifier(self), False) if self._grown_as else self._members.estimator_

    @property
    def estimators_(self) -> Sequence[Any]:
        """The members. Asking for a tree that scikit-learn would route differently raises ValueError."""
        from gpuens.export.sklearn_trees import forest_trees  # slow to import

        template = self.estimator_
        if not self._grown_as:
            return self._members.estimators_
        positions = [np.arange(len(classes)) for classes in self._classes]
        max_features = feature_count(self._grown_as["max_features"], len(self._subspaces[-1]))
        return forest_trees(self._forest, self._schema, template, max_features, positions, self._subspaces)

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """The columns that each member drew."""
        check_is_fitted(self)
        return list(map(np.array, self._subspaces if self._grown_as else self._members.estimators_features_))

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member drew, with repeats."""
        return self._members.estimators_samples_ if hasattr(self, "_members") else super().estimators_samples_

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the impurity that a tree's splits remove, averaged over trees."""
        if hasattr(self, "_members"):
            raise AttributeError("feature_importances_ needs decision trees as members.")
        return super().feature_importances_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if tree_parameters(self, None) is None:
            member = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = member.allow_nan, member.sparse
        return tags


@documented
class BaggingClassifier(_Bagging, AveragedClassifier):
    """Bagging for classification: each member is fitted to its own sample of the rows and columns."""

    _takes_several_outputs: ClassVar[bool] = False
    _attributes: ClassVar = {"oob_decision_function_": "With oob_score, the out-of-bag probabilities."}

    def predict_proba(self, X: Any) -> Any:
        """Return the members' mean probabilities or, if they have none, the shares of their votes."""
        return self._answer("predict_proba", X)

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba(X)`."""
        return self._answer("predict_log_proba", X)

    @available_if(lambda self: hasattr(getattr(self, "_members", self.estimator), "decision_function"))
    def decision_function(self, X: Any) -> Any:
        """Return the members' mean `decision_function`."""
        return self._answer("decision_function", X)


@documented
class BaggingRegressor(_Bagging, AveragedRegressor):
    """Bagging for regression: each member is fitted to its own sample of the rows and columns."""

    _attributes: ClassVar = {"oob_prediction_": "With oob_score, the out-of-bag predictions."}
