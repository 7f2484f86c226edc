"""Random forests and extra trees."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gpuens.data.arrays import to_host
from gpuens.data.targets import Targets, check_same_outputs
from gpuens.estimators.averaged import AveragedClassifier, AveragedRegressor, AveragedTrees, make_trainer, shape_of
from gpuens.estimators.base import Ensemble, check_more_members
from gpuens.estimators.growth import feature_count
from gpuens.estimators.parameters import (
    CLASS_CRITERION,
    PARAMETERS,
    REGRESSION_CRITERION,
    check_parameters,
    class_weight_parameter,
    documented,
)
from gpuens.model.forest import Forest
from gpuens.model.nodes import decision_paths
from gpuens.training.out_of_bag import check_same_rows, score_out_of_bag


@dataclass(eq=False, repr=False)
class _Forest(Ensemble, AveragedTrees):
    n_estimators: int = 100
    _: KW_ONLY
    max_features: str | int | float | None = 1.0
    bootstrap: bool = True
    max_samples: int | float | None = None
    oob_score: bool | Callable[..., float] = False
    warm_start: bool = False
    verbose: int = 0

    _fixed: ClassVar[dict[str, Any]] = {"splitter": "best"}
    _oob_attribute: ClassVar[str]
    _saved: ClassVar[tuple[str, ...]] = ("oob_score_",)
    _without_code: ClassVar[dict[str, Any]] = {"oob_score": True}
    _attributes: ClassVar[dict[str, str]] = {
        "estimators_": "The trees as scikit-learn's own, each built when it is asked for.",
        "estimator_": "An unfitted scikit-learn tree with the forest's parameters.",
        "estimators_samples_": "The rows that each tree drew, with repeats.",
        "oob_score_": "With oob_score, the score of the out-of-bag predictions.",
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. If this fails or is interrupted, the estimator stays as it was.

        X is an [n_rows, n_columns] array, frame, sparse matrix or device array. Its columns may hold numbers, text,
        categories or times, and missing values. y has one target, or several, for each row. sample_weight multiplies
        each row's say in splits and leaves; rows of weight 0 are left out altogether.
        """
        return self._fit_atomically(X, y, sample_weight)

    def _train(self, X: Any, y: Any, sample_weight: Any) -> None:
        check_parameters(self)
        if self.oob_score and not self.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")
        continues, n_trees = bool(self.warm_start) and self.__sklearn_is_fitted__(), int(self.n_estimators)
        params = self._all_parameters()
        X, targets = self._prepare(X, y, sample_weight, shape_of(params, many=True), continues=continues)
        earlier = self._forest_to_continue(targets) if continues else None
        trainer = make_trainer(self, params, X, targets, n_trees - (len(earlier.trees) if earlier else 0))
        forest = earlier or Forest.empty(targets.n_classes, X.shape[1])
        if n_trees > len(forest.trees):
            forest = trainer.extend(forest, n_trees, bool(self.verbose))
        self._adopt(forest, targets.classes, trainer.backend.name)
        self._forget("oob_score_", self._oob_attribute)
        if self.oob_score:
            metric, backend, X = self.oob_score if callable(self.oob_score) else None, trainer.backend, trainer.X
            del trainer  # with its codes
            means, self.oob_score_ = score_out_of_bag(forest, backend, X, targets, metric)
            setattr(self, self._oob_attribute, means)

    def _forest_to_continue(self, targets: Targets) -> Forest:
        check_same_outputs(self._classes, self.n_outputs_, targets)
        if self.oob_score:
            check_same_rows(self._forest, targets)
        check_more_members(self.n_estimators, len(self._forest.trees))
        return self._forest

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

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew, with repeats. They are drawn again at each access, not stored."""
        check_is_fitted(self)
        return self._forest.drawn_rows()


@dataclass(eq=False, repr=False, kw_only=True)
class _ForestClassifier(AveragedClassifier, _Forest):
    criterion: str = "gini"
    max_features: str | int | float | None = "sqrt"
    class_weight: dict[Any, float] | list[dict[Any, float]] | str | None = None

    _oob_attribute: ClassVar[str] = "oob_decision_function_"
    _parameters: ClassVar = PARAMETERS | {
        "criterion": CLASS_CRITERION,
        "class_weight": class_weight_parameter("balanced", "balanced_subsample"),
    }
    _attributes: ClassVar = {
        _oob_attribute: "With oob_score, each training row's probabilities from the trees that did not draw it.",
    }


@dataclass(eq=False, repr=False, kw_only=True)
class _ForestRegressor(AveragedRegressor, _Forest):
    max_features: str | int | float | None = 1.0

    _oob_attribute: ClassVar[str] = "oob_prediction_"
    _parameters: ClassVar = PARAMETERS | {"criterion": REGRESSION_CRITERION}
    _attributes: ClassVar = {
        _oob_attribute: "With oob_score, each training row's prediction from the trees that did not draw it.",
    }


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
