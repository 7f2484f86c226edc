"""Random forests and extra trees."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from gpuens.data.arrays import array_library, check_features, device_of, is_on_gpu, to_host
from gpuens.data.devices import fit_backend, predict_backend
from gpuens.data.targets import Targets, check_targets
from gpuens.estimators.growth import resolve_growth
from gpuens.estimators.parameters import (
    CLASS_WEIGHT,
    PARAMETERS,
    Parameter,
    check_parameters,
    documented,
    one_of,
)
from gpuens.model.forest import Forest
from gpuens.training.averaging import add_trees
from gpuens.training.out_of_bag import check_same_rows, score_out_of_bag


@dataclass(eq=False, repr=False)
class _Forest(BaseEstimator):
    n_estimators: int = 100
    _: KW_ONLY
    criterion: str = "squared_error"
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: str | int | float | None = 1.0
    bootstrap: bool = True
    max_samples: int | float | None = None
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None
    device: str = "auto"
    oob_score: bool | Callable[..., float] = False
    warm_start: bool = False
    verbose: int = 0

    _random_cuts: ClassVar[bool] = False
    _oob_attribute: ClassVar[str]
    _parameters: ClassVar[dict[str, Parameter]]
    _attributes: ClassVar[dict[str, str]] = {
        "device_": "Where the fit ran: 'cpu' or 'cuda:N'. The model itself is on the host.",
        "feature_importances_": "Each column's share of the impurity that a tree's splits remove, averaged over trees.",
        "estimators_samples_": "The rows that each tree drew, with repeats.",
        "oob_score_": "With oob_score, the score of the out-of-bag predictions.",
        "n_features_in_": "The number of columns seen in the fit.",
        "feature_names_in_": "Their names, if X was a frame with string names.",
        "n_outputs_": "The number of targets, which is 1.",
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. If this fails or is interrupted, the estimator stays as it was.

        X is an [n_rows, n_columns] array, frame or CuPy array of numbers, with NaN for missing values. y has a
        target for each row. sample_weight multiplies each row's say in splits and leaves; rows of weight 0 are left
        out altogether.
        """
        check_parameters(self)
        if self.oob_score and not self.bootstrap:
            raise ValueError("Out of bag estimation is only available if bootstrap=True.")
        fitted, continues = copy.copy(self), bool(self.warm_start) and self.__sklearn_is_fitted__()
        X = check_features(fitted, X, fitting=not continues)
        classify, class_weight = isinstance(self, ClassifierMixin), getattr(self, "class_weight", None)
        targets = check_targets(y, sample_weight, X.shape[0], classify=classify, class_weight=class_weight)
        forest = self._forest_to_continue(targets) if continues else Forest.empty(targets.n_classes, X.shape[1])
        fitted._train(forest, X, targets)
        self.__dict__ = fitted.__dict__
        return self

    def _forest_to_continue(self, targets: Targets) -> Forest:
        n_trees = len(self._forest.trees)
        if self.n_estimators < n_trees:
            raise ValueError(
                f"n_estimators={self.n_estimators} is fewer than the {n_trees} trees that warm_start keeps."
            )
        if targets.classes is not None and not np.array_equal(targets.classes, self.classes_):
            raise ValueError(f"warm_start needs the earlier fit's classes, {self.classes_}; y has {targets.classes}.")
        if self.oob_score:
            check_same_rows(self._forest, targets)
        if self.n_estimators == n_trees:
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=3)
        return self._forest

    def _train(self, forest: Forest, X: Any, targets: Targets) -> None:
        """Set every fitted attribute but those of X."""
        n_rows, n_trees = len(targets.values), int(self.n_estimators)
        growth, n_new = resolve_growth(self, n_rows, X.shape[1]), n_trees - len(forest.trees)
        backend = fit_backend(self.device, self.n_jobs, X, n_rows * growth.max_features * n_new)
        X = to_host(X) if backend.name == "cpu" else X
        if n_new:
            seed = int(check_random_state(self.random_state).randint(2**63, dtype=np.int64))
            forest = add_trees(forest, backend, X, targets, growth, n_trees, seed, bool(self.verbose))
        self._forest: Forest = forest
        self.device_, self.n_outputs_ = backend.name, 1
        if targets.classes is not None:
            self.classes_: np.ndarray = targets.classes
            self.n_classes_ = targets.n_classes
        for stale in "oob_score_", self._oob_attribute:
            self.__dict__.pop(stale, None)
        if self.oob_score:
            metric = self.oob_score if callable(self.oob_score) else None
            means, self.oob_score_ = score_out_of_bag(forest, backend, X, targets, metric)
            setattr(self, self._oob_attribute, means)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew, with repeats. They are drawn again at each access, not stored."""
        check_is_fitted(self)
        return self._forest.drawn_rows()

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the impurity that a tree's splits remove, averaged over trees."""
        check_is_fitted(self)
        return self._forest.importances()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_forest")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _mean_of_trees(self, X: Any) -> Any:
        if not self.__sklearn_is_fitted__():  # the full check costs as much as predicting a row
            check_is_fitted(self)
        X = check_features(self, X, fitting=False)
        with device_of(X):
            return self._forest.mean(predict_backend(self.device, self.n_jobs, X, self._forest.trees), X)


@dataclass(eq=False, repr=False, kw_only=True)
class _ForestClassifier(ClassifierMixin, _Forest):
    criterion: str = "gini"
    max_features: str | int | float | None = "sqrt"
    class_weight: dict[Any, float] | str | None = None

    _oob_attribute: ClassVar[str] = "oob_decision_function_"
    _parameters: ClassVar = PARAMETERS | {
        "criterion": one_of("gini", "entropy", "log_loss", meaning="The impurity. The last two are the same."),
        "class_weight": CLASS_WEIGHT,
    }
    _attributes: ClassVar = _Forest._attributes | {
        "classes_": "The sorted labels.",
        "n_classes_": "Their number.",
        _oob_attribute: "With oob_score, each training row's probabilities from the trees that did not draw it.",
    }

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of a row's leaf, averaged over the trees. Device input gets device output."""
        return self._mean_of_trees(X)

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba(X)`. NumPy's and CuPy's may differ in the last bit."""
        probabilities = self._mean_of_trees(X)
        with device_of(probabilities), np.errstate(divide="ignore"):
            return array_library(probabilities).log(probabilities)

    def predict(self, X: Any) -> Any:
        """Return each row's likeliest class. Device input gets device output, unless the labels are not numbers."""
        probabilities = self._mean_of_trees(X)
        with device_of(probabilities):
            best = probabilities.argmax(axis=1)
            if is_on_gpu(best) and self.classes_.dtype.kind in "biuf":
                return array_library(best).asarray(self.classes_).take(best)
            return self.classes_.take(to_host(best))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict(X)`."""
        from sklearn.metrics import accuracy_score  # slow to import, and most fits are never scored

        return accuracy_score(to_host(y), to_host(self.predict(X)), sample_weight=to_host(sample_weight))


class _ForestRegressor(RegressorMixin, _Forest):
    _oob_attribute: ClassVar[str] = "oob_prediction_"
    _attributes: ClassVar = _Forest._attributes | {
        _oob_attribute: "With oob_score, each training row's prediction from the trees that did not draw it."
    }
    _parameters: ClassVar = PARAMETERS | {"criterion": one_of("squared_error", meaning="The impurity.")}

    def predict(self, X: Any) -> Any:
        """Return the mean target of a row's leaf, averaged over the trees. Device input gets device output."""
        return self._mean_of_trees(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R² of `predict(X)`."""
        from sklearn.metrics import r2_score  # slow to import, and most fits are never scored

        return r2_score(to_host(y), to_host(self.predict(X)), sample_weight=to_host(sample_weight))


@documented
class RandomForestClassifier(_ForestClassifier):
    """A random forest for classification: each node takes the best cut of its drawn columns."""


@documented
class RandomForestRegressor(_ForestRegressor):
    """A random forest for regression: each node takes the best cut of its drawn columns."""


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesClassifier(_ForestClassifier):
    """Extremely randomised trees for classification: each node takes the best of one random cut per drawn column."""

    bootstrap: bool = False

    _random_cuts: ClassVar[bool] = True


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesRegressor(_ForestRegressor):
    """Extremely randomised trees for regression: each node takes the best of one random cut per drawn column."""

    bootstrap: bool = False

    _random_cuts: ClassVar[bool] = True
