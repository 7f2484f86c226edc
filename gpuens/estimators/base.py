"""What all estimators share: the steps of a fit, and the way X reaches the trees."""

import copy
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuens.data.arrays import device_of, to_host
from gpuens.data.devices import Resources, predict_backend
from gpuens.data.notices import warn
from gpuens.data.schema import Schema, TreeShape, learn_schema
from gpuens.data.tables import RawTable, read_table
from gpuens.data.targets import Targets, check_targets
from gpuens.estimators.parameters import Parameter
from gpuens.estimators.selectors import marked_columns
from gpuens.model.additive import Additive
from gpuens.model.leaves import leaf_numbers
from gpuens_kernels.cuda.memory import device_memory
from gpuens_kernels.interface import Backend, Trees, ValueOutOfRange


@dataclass(eq=False, repr=False, kw_only=True)
class TreeEstimator(BaseEstimator):
    categorical_features: Any = None
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None
    device: str = "auto"
    memory_limit: float | None = None

    _parameters: ClassVar[dict[str, Parameter]]
    _saved: ClassVar[tuple[str, ...]] = ()  # the fitted attributes that a file holds, beside the trees
    _without_code: ClassVar[dict[str, Any]] = {}  # what a file holds for parameters that are functions
    _takes_several_outputs: ClassVar[bool] = False
    _takes_device_arrays: ClassVar[bool] = True
    _attributes: ClassVar[dict[str, str]] = {
        "device_": "Where the fit ran: 'cpu' or 'cuda:N'. The model itself is on the host.",
        "is_categorical_": "Which columns are categories, or None if none is.",
        "n_features_in_": "The number of columns seen in the fit.",
        "feature_names_in_": "Their names, if X was a frame with string names.",
        "n_outputs_": "The number of targets.",
    }

    def _fit_atomically(self, *arguments: Any) -> Self:
        fitted = copy.copy(self)
        with device_memory(self.memory_limit), fitted._naming_columns():
            fitted._train(*arguments)
        self.__dict__ = fitted.__dict__
        return self

    def _train(self, X: Any, y: Any, sample_weight: Any) -> None:
        """Set every fitted attribute."""
        raise NotImplementedError

    @property
    def _resources(self) -> Resources:
        return Resources(self.device, self.n_jobs, self.memory_limit)

    @property
    def _trees(self) -> Trees:
        raise NotImplementedError

    def _additive(self) -> Additive:
        """Return the trees as a sum, which leaves out what `init` guesses."""
        raise NotImplementedError

    def _check_loaded(self) -> None:
        """Raise if the attributes from a file do not suit its trees."""

    def _forget(self, *names: str) -> None:
        for name in names:
            self.__dict__.pop(name, None)

    def _marked(self) -> Any:
        return self.categorical_features

    def _class_weight(self) -> Any:
        return getattr(self, "class_weight", None)

    def _targets(self, table: RawTable, y: Any, sample_weight: Any) -> Targets:
        classify, class_weight = isinstance(self, ClassifierMixin), self._class_weight()
        targets = check_targets(y, sample_weight, table.shape[0], classify=classify, class_weight=class_weight)
        if (n_outputs := targets.values.shape[1]) > 1 and not self._takes_several_outputs:
            raise ValueError(f"y should be a 1d array for {type(self).__name__}, but it has {n_outputs} columns.")
        return targets

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, shape: TreeShape, *, continues: bool = False
    ) -> tuple[Any, Targets]:
        """Check everything that was given. Set the schema, unless the fit continues another."""
        table = read_table(X)
        targets = self._targets(table, y, sample_weight)
        return self._numbers(table, targets, shape, continues), targets

    def _numbers(self, table: RawTable, targets: Targets, shape: TreeShape, continues: bool) -> Any:
        if continues:
            return self._schema.encode(table, type(self).__name__, self.n_jobs)
        marked = marked_columns(self._marked(), table.names, table.shape[1])
        self._schema: Schema
        self._schema, X = learn_schema(table, marked, targets, shape, self.n_jobs)
        return X

    def _describe(self, classes: list[np.ndarray], n_outputs: int, device: str) -> None:
        """Set the attributes that follow from the schema and the targets."""
        self._classes, self.device_ = classes, device
        self.n_features_in_, self.n_outputs_ = self._schema.n_columns, n_outputs
        self._forget("feature_names_in_")
        if self._schema.has_text_names:
            self.feature_names_in_ = np.array(self._schema.names, object)
        if classes:
            self.classes_ = classes if classes[1:] else classes[0]
            self.n_classes_ = list(map(len, classes)) if classes[1:] else len(classes[0])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator to one file, for `gpuens.load`. An earlier file stays whole if this fails."""
        from gpuens.estimators.saving import save  # which imports the estimators

        check_is_fitted(self)
        save(self, path)

    @property
    def is_categorical_(self) -> np.ndarray | None:
        """Which columns are categories, or None if none is."""
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), list(self._schema.levels)) if self._schema.levels else None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "device_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @contextmanager
    def _naming_columns(self) -> Iterator[None]:
        try:
            yield
        except ValueOutOfRange as error:
            raise ValueOutOfRange(self._schema.label(error.args[0])) from None

    def _encoded(self, X: Any) -> Any:
        if not self.__sklearn_is_fitted__():  # the full check costs as much as predicting a row
            check_is_fitted(self)
        X = self._schema.encode(read_table(X), type(self).__name__, self.n_jobs)
        return X.tocsr() if scipy.sparse.issparse(X) else X

    def _walk(self, X: Any, operation: Callable[[Backend, Any], Any], n_bytes: int = 0) -> Any:
        X = self._encoded(X)
        with device_of(X), self._naming_columns():
            return operation(predict_backend(self._resources, X, self._trees, n_bytes=n_bytes), X)

    def _leaves(self, X: Any) -> Any:
        return self._walk(X, lambda backend, rows: leaf_numbers(backend, self._trees, rows))


class Ensemble:
    """A sequence of its `estimators_`."""

    estimators_: Any

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __bool__(self) -> bool:
        return True  # whether or not it has a length yet


def check_more_members(wanted: int, kept: int) -> None:
    """Check the `n_estimators` of a warm start."""
    if wanted < kept:
        raise ValueError(f"n_estimators={wanted} is fewer than the {kept} trees or rounds that warm_start keeps.")
    if wanted == kept:
        warn("Warm-start fitting without increasing n_estimators does not fit new trees.")


class Classifier(ClassifierMixin):
    _attributes: ClassVar = {
        "classes_": "The sorted labels, or a list of them for several outputs.",
        "n_classes_": "Their number, or a list of numbers.",
    }

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict(X)`."""
        return self._score_of(self.predict(X), y, sample_weight)

    def _score_of(self, predicted: Any, y: Any, sample_weight: Any) -> float:
        from sklearn.metrics import accuracy_score  # slow to import, and most fits are never scored

        return accuracy_score(to_host(y), to_host(predicted), sample_weight=to_host(sample_weight))


class Regressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R² of `predict(X)`."""
        return self._score_of(self.predict(X), y, sample_weight)

    def _score_of(self, predicted: Any, y: Any, sample_weight: Any) -> float:
        from sklearn.metrics import r2_score  # slow to import, and most fits are never scored

        return r2_score(to_host(y), to_host(predicted), sample_weight=to_host(sample_weight))
