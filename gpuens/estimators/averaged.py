"""What forests, bagged trees and single trees share: predicting the mean of leaves, and the parameters of trees."""

from dataclasses import dataclass
from math import inf
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuens.data.arrays import array_library, device_of, to_host
from gpuens.data.devices import count_threads, fit_backend
from gpuens.data.schema import TreeShape
from gpuens.data.targets import Targets
from gpuens.estimators.base import Classifier, Regressor, TreeEstimator
from gpuens.estimators.growth import feature_count, resolve_recipe
from gpuens.estimators.parameters import fields
from gpuens.model.additive import Additive
from gpuens.model.forest import Forest
from gpuens.model.outputs import joined, likeliest
from gpuens.training.averaging import Trainer, require_room
from gpuens_kernels import needs
from gpuens_kernels.interface import Backend, Trees

_DEEP = 16  # levels in which a tree can undo a poor order of categories


class Averaging(TreeEstimator):
    _takes_several_outputs: ClassVar[bool] = True
    _attributes: ClassVar[dict[str, str]] = {
        "feature_importances_": "Each column's share of the impurity that a tree's splits remove, averaged over trees."
    }

    def _adopt(self, forest: Forest, classes: list[np.ndarray], device: str) -> None:
        self._forest = forest
        self._describe(classes, len(forest.n_classes), device)

    @property
    def _trees(self) -> Trees:
        return self._forest.trees

    def _additive(self) -> Additive:
        return self._forest.additive(self._schema, self._classes)

    def _mean(self, backend: Backend, X: Any) -> list[Any]:
        return self._forest.mean(backend, X)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the impurity that a tree's splits remove, averaged over trees."""
        check_is_fitted(self)
        return np.bincount(self._schema.sources, self._forest.importances())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._takes_several_outputs
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = self._takes_several_outputs
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class AveragedTrees(Averaging):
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

    _fixed: ClassVar[dict[str, Any]]  # the parameters that other estimators of this family have

    def _all_parameters(self) -> dict[str, Any]:
        return self._fixed | {name: getattr(self, name) for name in fields(self)}


def shape_of(params: dict[str, Any], many: bool) -> TreeShape:
    limits = (params["max_depth"] or inf) / _DEEP, (params["max_leaf_nodes"] or inf) / 2**_DEEP
    return TreeShape(many, deep=min(limits) >= 1)


def make_trainer(owner: TreeEstimator, params: dict[str, Any], X: Any, targets: Targets, n_trees: int) -> Trainer:
    """Bin X on the owner's device, for trees with a forest's parameters."""
    device = owner.device
    if params["criterion"] == "absolute_error":
        if device.startswith("cuda"):
            raise ValueError(f"criterion='absolute_error' runs on the CPU only, not {device!r}. Use device='auto'.")
        device = "cpu"
    work = len(targets.values) * feature_count(params["max_features"], owner._schema.n_columns) * n_trees
    n_bytes, n_threads = needs.forest(X, *targets.values.shape), count_threads(owner.n_jobs)
    backend = fit_backend(owner._resources._replace(device=device), X, work, n_bytes)
    require_room(X, targets.values.shape[1], n_trees, n_threads * (backend.name == "cpu"))
    recipe = resolve_recipe(params, owner._schema, targets)
    return Trainer(backend, to_host(X) if backend.name == "cpu" else X, targets, recipe, n_threads)


class AveragedClassifier(Classifier, Averaging):
    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of a row's leaf, averaged over trees: an array, or a list for several outputs.

        Device input gets device output.
        """
        outputs = self._walk(X, self._mean)
        return outputs if outputs[1:] else outputs[0]

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba(X)`. NumPy's and CuPy's may differ in the last bit."""
        outputs = self._walk(X, self._mean)
        with device_of(outputs[0]), np.errstate(divide="ignore"):
            outputs = [array_library(output).log(output) for output in outputs]
        return outputs if outputs[1:] else outputs[0]

    def predict(self, X: Any) -> Any:
        """Return each row's likeliest class. Device input gets device output, unless the labels are not numbers."""
        return self._walk(X, lambda *inputs: likeliest(self._classes, self._mean(*inputs)))


class AveragedRegressor(Regressor, Averaging):
    def predict(self, X: Any) -> Any:
        """Return the value of a row's leaf, averaged over trees. Device input gets device output."""
        return self._walk(X, lambda *inputs: joined(self._mean(*inputs)))
