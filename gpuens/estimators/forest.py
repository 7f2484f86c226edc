"""Random forests and extra trees."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gpuens.data.arrays import to_host
from gpuens.estimators.averaged import AveragedClassifier, AveragedRegressor, AveragedTrees
from gpuens.estimators.growth import feature_count
from gpuens.estimators.parameters import (
    CLASS_CRITERION,
    PARAMETERS,
    REGRESSION_CRITERION,
    class_weight_parameter,
    documented,
)
from gpuens.estimators.resampled import Resampled
from gpuens.model.nodes import decision_paths
from gpuens.model.outputs import joined
from gpuens.training.averaging import Trainer
from gpuens.training.quantiles import learn_neighbours
from gpuens_kernels.interface import Backend


@dataclass(eq=False, repr=False)
class _Forest(Resampled, AveragedTrees):
    n_estimators: int = 100
    _: KW_ONLY
    max_features: str | int | float | None = 1.0

    _fixed: ClassVar[dict[str, Any]] = {"splitter": "best"}
    _attributes: ClassVar[dict[str, str]] = {
        "estimators_": "The trees as scikit-learn's own, each built when it is asked for.",
        "estimator_": "An unfitted scikit-learn tree with the forest's parameters.",
    }

    def _train(self, X: Any, y: Any, sample_weight: Any) -> None:
        self._check_parameters()
        self._grow(self._all_parameters(), X, y, sample_weight)

    def apply(self, X: Any) -> Any:
        """Return the [n_rows, n_estimators] leaves that the rows reach, numbered as in `estimators_`.

        Device input gets device output.
        """
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[scipy.sparse.csr_matrix, np.ndarray]:
        """Return a sparse matrix, on the host, of the nodes that each row passes, and each tree's first column."""
        leaves = to_host(self.apply(X))
        return decision_paths(self._forest, leaves)

    @property
    def estimator_(self) -> Any:
        """An unfitted scikit-learn tree with the forest's parameters."""
        from gpuens.export.sklearn_trees import template_for  # slow to import

        check_is_fitted(self)
        return template_for(self.get_params(deep=False), is_classifier(self), self._fixed["splitter"] == "random")

    @property
    def estimators_(self) -> Sequence[Any]:
        """The trees as scikit-learn's own. Asking for one that would route rows differently raises ValueError."""
        from gpuens.export.sklearn_trees import forest_trees  # slow to import

        template = self.estimator_
        positions = [np.arange(len(classes), dtype=float) for classes in self._classes]  # as in scikit-learn's forests
        max_features = feature_count(self.max_features, self.n_features_in_)
        return forest_trees(self._forest, self._schema, template, max_features, positions)


@dataclass(eq=False, repr=False, kw_only=True)
class _ForestClassifier(AveragedClassifier, _Forest):
    criterion: str = "gini"
    max_features: str | int | float | None = "sqrt"
    class_weight: dict[Any, float] | list[dict[Any, float]] | str | None = None

    _parameters: ClassVar = PARAMETERS | {
        "criterion": CLASS_CRITERION,
        "class_weight": class_weight_parameter("balanced", "balanced_subsample"),
    }
    _attributes: ClassVar = {
        "oob_decision_function_": "With oob_score, each training row's probabilities from trees that did not draw it.",
    }


@dataclass(eq=False, repr=False, kw_only=True)
class _ForestRegressor(AveragedRegressor, _Forest):
    max_features: str | int | float | None = 1.0
    quantiles: bool = False

    _parameters: ClassVar = PARAMETERS | {
        "criterion": REGRESSION_CRITERION,
        "quantiles": PARAMETERS["bootstrap"]._replace(
            meaning="Whether to keep the training targets for predict_quantiles, at 4 bytes for each row of each tree."
        ),
    }
    _attributes: ClassVar = {
        "oob_prediction_": "With oob_score, each training row's prediction from the trees that did not draw it.",
    }

    def _learn_more(self, trainer: Trainer) -> None:
        self._forget("_neighbours")
        if self.quantiles:
            self._neighbours = learn_neighbours(self._forest, trainer)

    def predict_quantiles(self, X: Any, quantiles: Any) -> Any:
        """Return [n_rows, n_quantiles] quantiles of the target, calibrated out of bag. It needs `quantiles=True`.

        Several outputs add a middle axis, and a single number takes away the last. Device input gets device output.
        """
        check_is_fitted(self)
        if "_neighbours" not in vars(self):
            raise ValueError("predict_quantiles needs the training targets. Fit with quantiles=True to keep them.")
        levels = np.asarray(to_host(quantiles))
        if levels.dtype.kind not in "iuf" or levels.ndim > 1 or not levels.size or not (abs(levels - 0.5) <= 0.5).all():
            raise ValueError(f"quantiles must be a number from 0 to 1, or a list of them. Got {quantiles!r} instead.")

        def predict(backend: Backend, rows: Any) -> Any:
            result = joined([own.quantiles(backend, self._trees, rows, levels.ravel()) for own in self._neighbours])
            return result.reshape(*result.shape[:-1], *levels.shape)

        return self._walk(X, predict, self._neighbours[0].members.nbytes + 8 * sum(map(len, self._trees)))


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

    _fixed: ClassVar[dict[str, Any]] = {"splitter": "random"}


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesRegressor(_ForestRegressor):
    """Extremely randomised trees for regression: each node takes the best of one random cut per drawn column."""

    bootstrap: bool = False

    _fixed: ClassVar[dict[str, Any]] = {"splitter": "random"}
