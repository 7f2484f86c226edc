"""Random forests and extra trees."""

import copy
import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from gpuens.data.arrays import array_library, check_features, device_of, is_on_gpu, to_host
from gpuens.data.devices import fit_backend, predict_backend
from gpuens.data.targets import check_targets
from gpuens.estimators.parameters import PARAMETERS, Parameter, check_parameters, documented, is_int, one_of
from gpuens.training.averaging import fit_forest
from gpuens_kernels.interface import MAX_ROWS, Growth


@dataclass(eq=False, repr=False)
class _Forest(BaseEstimator):
    n_estimators: int = 100
    _: KW_ONLY
    criterion: str = "squared_error"
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    max_features: str | int | float | None = 1.0
    bootstrap: bool = True
    max_samples: int | float | None = None
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None
    device: str = "auto"

    _random_cuts: ClassVar[bool] = False
    _parameters: ClassVar[dict[str, Parameter]]
    _attributes: ClassVar[dict[str, str]] = {
        "device_": "Where the fit ran: 'cpu' or 'cuda:N'. The model itself is on the host.",
        "feature_importances_": "Each column's share of the impurity that a tree's splits remove, averaged over trees.",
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
        fitted = copy.copy(self)
        X = check_features(fitted, X, fitting=True)
        targets = check_targets(y, sample_weight, X.shape[0], classify=isinstance(self, ClassifierMixin))
        n_rows, n_trees = len(targets.values), int(self.n_estimators)
        growth = self._growth(n_rows, X.shape[1])
        backend = fit_backend(self.device, self.n_jobs, X, n_rows * growth.max_features * n_trees)
        seed = int(check_random_state(self.random_state).randint(2**63, dtype=np.int64))
        forest = fit_forest(backend, to_host(X) if backend.name == "cpu" else X, targets, growth, n_trees, seed)

        results = {"_forest": forest, "device_": backend.name, "n_outputs_": 1}
        if targets.classes is not None:
            results |= {"classes_": targets.classes, "n_classes_": targets.n_classes}
        self.__dict__ = vars(fitted) | results
        return self

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the impurity that a tree's splits remove, averaged over trees."""
        check_is_fitted(self)
        return self._forest.importances.copy()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_forest")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _growth(self, n_rows: int, n_columns: int) -> Growth:
        """Resolve the parameters against the size of the data."""
        return Growth(
            max_depth=min(int(self.max_depth or MAX_ROWS), MAX_ROWS),
            min_samples_split=max(_row_count(self.min_samples_split, n_rows), 2),
            min_samples_leaf=_row_count(self.min_samples_leaf, n_rows),
            max_features=_feature_count(self.max_features, n_columns),
            n_draws=self._draw_count(n_rows),
            entropy=self.criterion in ("entropy", "log_loss"),
            random_cuts=self._random_cuts,
        )

    def _draw_count(self, n_rows: int) -> int:
        if self.max_samples is None:
            return n_rows if self.bootstrap else 0
        if not self.bootstrap:
            raise ValueError(f"max_samples={self.max_samples!r} needs bootstrap=True. Set that, or max_samples=None.")
        n_draws = self.max_samples if is_int(self.max_samples) else max(float(self.max_samples) * n_rows, 1)
        if n_draws > MAX_ROWS:
            raise ValueError(f"max_samples={self.max_samples!r} asks for more than the limit of {MAX_ROWS:,} draws.")
        return int(n_draws)

    def _mean_of_trees(self, X: Any) -> Any:
        if not self.__sklearn_is_fitted__():  # the full check costs as much as predicting a row
            check_is_fitted(self)
        X = check_features(self, X, fitting=False)
        with device_of(X):
            return self._forest.mean(predict_backend(self.device, self.n_jobs, X, self._forest.trees), X)


def _row_count(value: float, n_rows: int) -> int:
    return min(int(value), MAX_ROWS + 1) if is_int(value) else math.ceil(value * n_rows)


def _feature_count(value: str | float | None, n_columns: int) -> int:
    if value is None:
        return n_columns
    if isinstance(value, str):
        return max(math.isqrt(n_columns) if value == "sqrt" else n_columns.bit_length() - 1, 1)
    return min(int(value), n_columns) if is_int(value) else max(int(value * n_columns), 1)


@dataclass(eq=False, repr=False, kw_only=True)
class _ForestClassifier(ClassifierMixin, _Forest):
    criterion: str = "gini"
    max_features: str | int | float | None = "sqrt"

    _parameters: ClassVar = PARAMETERS | {
        "criterion": one_of("gini", "entropy", "log_loss", meaning="The impurity. The last two are the same.")
    }
    _attributes: ClassVar = _Forest._attributes | {"classes_": "The sorted labels.", "n_classes_": "Their number."}

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of a row's leaf, averaged over the trees. Device input gets device output."""
        return self._mean_of_trees(X)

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
