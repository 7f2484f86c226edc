"""What forests and bagging share: growing independent trees on samples, and scoring them out of bag."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gpuens.data.targets import Targets, check_same_outputs
from gpuens.estimators.averaged import Averaging, make_trainer, shape_of
from gpuens.estimators.base import Ensemble, check_more_members
from gpuens.estimators.parameters import check_parameters
from gpuens.model.forest import Forest
from gpuens.training.averaging import Trainer
from gpuens.training.out_of_bag import check_same_rows, score_out_of_bag


@dataclass(eq=False, repr=False, kw_only=True)
class Resampled(Ensemble, Averaging):
    if TYPE_CHECKING:  # each family puts this field in its own place
        n_estimators: int
    bootstrap: bool = True
    max_samples: int | float | None = None
    oob_score: bool | Callable[..., float] = False
    warm_start: bool = False
    verbose: int = 0

    _saved: ClassVar[tuple[str, ...]] = ("oob_score_",)
    _without_code: ClassVar[dict[str, Any]] = {"oob_score": True}
    _attributes: ClassVar[dict[str, str]] = {
        "estimators_samples_": "The rows that each member drew, with repeats.",
        "oob_score_": "With oob_score, the score of the out-of-bag predictions.",
    }

    @property
    def _oob_attribute(self) -> str:
        return "oob_decision_function_" if is_classifier(self) else "oob_prediction_"

    @property
    def _continues(self) -> bool:
        return bool(self.warm_start) and self.__sklearn_is_fitted__()

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. If this fails or is interrupted, the estimator stays as it was.

        X is an [n_rows, n_columns] array, frame, sparse matrix or device array. Its columns may hold numbers, text,
        categories or times, and missing values. y has one target, or several, for each row. sample_weight multiplies
        each row's say in splits and leaves; rows of weight 0 are left out altogether.
        """
        return self._fit_atomically(X, y, sample_weight)

    def _check_parameters(self) -> None:
        check_parameters(self)
        if self.oob_score and not self.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")

    def _adjust(self, trainer: Trainer) -> None:
        """Change what the parameters of a forest have set up."""

    def _learn_more(self, trainer: Trainer) -> None:
        """Learn what else the grown trees are to predict."""

    def _grow(self, params: dict[str, Any], X: Any, y: Any, sample_weight: Any) -> None:
        continues, n_trees = self._continues, int(self.n_estimators)
        X, targets = self._prepare(X, y, sample_weight, shape_of(params, many=True), continues=continues)
        earlier = self._forest_to_continue(targets) if continues else None
        trainer = make_trainer(self, params, X, targets, n_trees - (len(earlier.trees) if earlier else 0))
        self._adjust(trainer)
        forest = earlier or Forest.empty(targets.n_classes, X.shape[1])
        if n_trees > len(forest.trees):
            forest = trainer.extend(forest, n_trees, bool(self.verbose))
        self._adopt(forest, targets.classes, trainer.backend.name)
        self._learn_more(trainer)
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

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew, with repeats. They are drawn again at each access, not stored."""
        check_is_fitted(self)
        return self._forest.drawn_rows()
