"""What forests and single trees share: their parameters, the steps of a fit, and the way X reaches the trees."""

import copy
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuens.data.arrays import array_library, device_of, to_host
from gpuens.data.devices import count_threads, fit_backend, predict_backend
from gpuens.data.schema import Schema, TreeShape, learn_schema
from gpuens.data.tables import read_table
from gpuens.data.targets import Targets, check_targets
from gpuens.estimators.growth import feature_count, resolve_recipe
from gpuens.estimators.parameters import Parameter, fields
from gpuens.estimators.selectors import marked_columns
from gpuens.model.forest import Forest
from gpuens.model.outputs import joined, likeliest
from gpuens.training.averaging import Trainer, require_room
from gpuens_kernels.interface import Backend, ValueOutOfRange

_DEEP = 16  # levels in which a tree can undo a poor order of categories


@dataclass(eq=False, repr=False, kw_only=True)
class AveragedTrees(BaseEstimator):
    criterion: str = "squared_error"
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: str | int | float | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    categorical_features: Any = None
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None
    device: str = "auto"

    _parameters: ClassVar[dict[str, Parameter]]
    _fixed: ClassVar[dict[str, Any]]  # the parameters that other estimators of this family have
    _attributes: ClassVar[dict[str, str]] = {
        "device_": "Where the fit ran: 'cpu' or 'cuda:N'. The model itself is on the host.",
        "feature_importances_": "Each column's share of the impurity that a tree's splits remove, averaged over trees.",
        "is_categorical_": "Which columns are categories, or None if none is.",
        "n_features_in_": "The number of columns seen in the fit.",
        "feature_names_in_": "Their names, if X was a frame with string names.",
        "n_outputs_": "The number of targets.",
    }

    def _fit_atomically(self, X: Any, y: Any, sample_weight: Any) -> Self:
        fitted = copy.copy(self)
        with fitted._naming_columns():
            fitted._train(X, y, sample_weight)
        self.__dict__ = fitted.__dict__
        return self

    def _train(self, X: Any, y: Any, sample_weight: Any) -> None:
        """Set every fitted attribute."""
        raise NotImplementedError

    def _prepare(self, X: Any, y: Any, sample_weight: Any, *, continues: bool = False) -> tuple[Any, Targets]:
        """Check everything that was given. Set the schema, unless the fit continues another."""
        table, classify = read_table(X), isinstance(self, ClassifierMixin)
        class_weight = getattr(self, "class_weight", None)
        targets = check_targets(y, sample_weight, table.shape[0], classify=classify, class_weight=class_weight)
        if continues:
            return self._schema.encode(table, type(self).__name__), targets
        marked = marked_columns(self.categorical_features, table.names, table.shape[1])
        limits = (self.max_depth or inf) / _DEEP, (self.max_leaf_nodes or inf) / 2**_DEEP
        shape = TreeShape(many=hasattr(self, "n_estimators"), deep=min(limits) >= 1)
        self._schema: Schema
        self._schema, X = learn_schema(table, marked, targets, shape)
        return X, targets

    def _trainer(self, X: Any, targets: Targets, n_trees: int) -> Trainer:
        params = self._fixed | {name: getattr(self, name) for name in fields(self)}
        work = len(targets.values) * feature_count(self.max_features, self._schema.n_columns) * n_trees
        backend, n_threads = fit_backend(self._fit_device(), self.n_jobs, X, work), count_threads(self.n_jobs)
        require_room(X.shape, targets.values.shape[1], n_trees, n_threads * (backend.name == "cpu"))
        recipe = resolve_recipe(params, self._schema, targets)
        return Trainer(backend, to_host(X) if backend.name == "cpu" else X, targets, recipe, n_threads)

    def _fit_device(self) -> str:
        if self.criterion != "absolute_error":
            return self.device
        if self.device.startswith("cuda"):
            raise ValueError(
                f"criterion='absolute_error' runs on the CPU only, not {self.device!r}. Use device='auto'."
            )
        return "cpu"

    def _adopt(self, forest: Forest, classes: list[np.ndarray], device: str) -> None:
        """Set the attributes that follow from a forest and the schema."""
        self._forest, self._classes, self.device_ = forest, classes, device
        self.n_features_in_, self.n_outputs_ = self._schema.n_columns, len(forest.n_classes)
        self.__dict__.pop("feature_names_in_", None)
        if self._schema.has_text_names:
            self.feature_names_in_ = np.array(self._schema.names, object)
        if classes:
            self.classes_ = classes if classes[1:] else classes[0]
            self.n_classes_ = list(forest.n_classes) if classes[1:] else forest.n_classes[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator to one file, for `gpuens.load`. An earlier file stays whole if this fails."""
        from gpuens.estimators.saving import save  # which imports the estimators

        check_is_fitted(self)
        save(self, path)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the impurity that a tree's splits remove, averaged over trees."""
        check_is_fitted(self)
        return np.bincount(self._schema.sources, self._forest.importances())

    @property
    def is_categorical_(self) -> np.ndarray | None:
        """Which columns are categories, or None if none is."""
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), list(self._schema.levels)) if self._schema.levels else None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_forest")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.multi_output = True
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = True
        return tags

    @contextmanager
    def _naming_columns(self) -> Iterator[None]:
        try:
            yield
        except ValueOutOfRange as error:
            raise ValueOutOfRange(self._schema.label(error.args[0])) from None

    def _walk(self, X: Any, operation: Callable[[Forest, Backend, Any], Any]) -> Any:
        if not self.__sklearn_is_fitted__():  # the full check costs as much as predicting a row
            check_is_fitted(self)
        X = self._schema.encode(read_table(X), type(self).__name__)
        X = X.tocsr() if scipy.sparse.issparse(X) else X
        with device_of(X), self._naming_columns():
            return operation(self._forest, predict_backend(self.device, self.n_jobs, X, self._forest.trees), X)


class AveragedClassifier(ClassifierMixin, AveragedTrees):
    _attributes: ClassVar = AveragedTrees._attributes | {
        "classes_": "The sorted labels, or a list of them for several outputs.",
        "n_classes_": "Their number, or a list of numbers.",
    }

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of a row's leaf, averaged over trees: an array, or a list for several outputs.

        Device input gets device output.
        """
        outputs = self._walk(X, Forest.mean)
        return outputs if outputs[1:] else outputs[0]

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba(X)`. NumPy's and CuPy's may differ in the last bit."""
        outputs = self._walk(X, Forest.mean)
        with device_of(outputs[0]), np.errstate(divide="ignore"):
            outputs = [array_library(output).log(output) for output in outputs]
        return outputs if outputs[1:] else outputs[0]

    def predict(self, X: Any) -> Any:
        """Return each row's likeliest class. Device input gets device output, unless the labels are not numbers."""
        return self._walk(X, lambda *inputs: likeliest(self._classes, Forest.mean(*inputs)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict(X)`."""
        from sklearn.metrics import accuracy_score  # slow to import, and most fits are never scored

        return accuracy_score(to_host(y), to_host(self.predict(X)), sample_weight=to_host(sample_weight))


class AveragedRegressor(RegressorMixin, AveragedTrees):
    def predict(self, X: Any) -> Any:
        """Return the value of a row's leaf, averaged over trees. Device input gets device output."""
        return self._walk(X, lambda *inputs: joined(Forest.mean(*inputs)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R² of `predict(X)`."""
        from sklearn.metrics import r2_score  # slow to import, and most fits are never scored

        return r2_score(to_host(y), to_host(self.predict(X)), sample_weight=to_host(sample_weight))
