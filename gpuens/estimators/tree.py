"""Single decision trees.

They are subclasses of scikit-learn's, so that `plot_tree`, `export_text` and other tools accept them. Importing those
takes a while, so `gpuens` imports this module on demand.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse
import sklearn.tree
from sklearn.base import clone
from sklearn.utils import Bunch, metadata_routing
from sklearn.utils.validation import check_is_fitted

from gpuens.data.arrays import to_host
from gpuens.estimators.averaged import AveragedClassifier, AveragedRegressor, AveragedTrees, make_trainer, shape_of
from gpuens.estimators.parameters import (
    CLASS_CRITERION,
    PARAMETERS,
    REGRESSION_CRITERION,
    check_parameters,
    class_weight_parameter,
    documented,
)
from gpuens.export.sklearn_trees import partial_dependence, sklearn_tree
from gpuens.model.forest import Forest
from gpuens.model.nodes import decision_paths, describe_tree
from gpuens.training.averaging import Trainer
from gpuens_kernels.cpu.links import link

#: Tools read `tree_` once for each node. It is kept here, where no pickle or copy of an estimator takes it along.
_exported: WeakKeyDictionary[Forest, Any] = WeakKeyDictionary()


@dataclass(eq=False, repr=False, kw_only=True)
class _Tree(AveragedTrees):
    splitter: str = "best"

    __metadata_request__fit: ClassVar = {"check_input": metadata_routing.UNUSED}
    _fixed: ClassVar[dict[str, Any]] = {"bootstrap": False, "max_samples": None}
    _saved: ClassVar[tuple[str, ...]] = ("max_features_",)
    _attributes: ClassVar[dict[str, str]] = {
        "tree_": "The tree as scikit-learn's structure, built when it is first asked for.",
        "max_features_": "The number of columns that each node drew.",
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. The arguments are those of a forest's `fit`; input is checked whatever `check_input` says."""
        return self._fit_atomically(X, y, sample_weight)

    def _train(self, X: Any, y: Any, sample_weight: Any) -> None:
        self._grow(X, y, sample_weight)

    def _grow(self, X: Any, y: Any, sample_weight: Any) -> Trainer:
        check_parameters(self)
        params = self._all_parameters()
        X, targets = self._prepare(X, y, sample_weight, shape_of(params, many=False))
        trainer = make_trainer(self, params, X, targets, 1)
        forest = trainer.extend(Forest.empty(targets.n_classes, X.shape[1]), 1, verbose=False)
        self._adopt(forest, targets.classes, trainer.backend.name)
        self.max_features_ = trainer.recipe.growth.max_features
        return trainer

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Return `ccp_alphas`, at which a tree of this data loses splits, and its leaves' `impurities` then."""
        whole = clone(self).set_params(ccp_alpha=0.0)
        with whole._naming_columns():
            alphas, lost = whole._grow(X, y, sample_weight).pruning_path()
        nodes = describe_tree(whole._forest, 0)
        of_leaves = np.average(nodes.impurities[nodes.tags < 0], weights=nodes.weights[nodes.tags < 0])
        return Bunch(ccp_alphas=np.append(0.0, alphas), impurities=np.append(of_leaves, lost).cumsum())

    def apply(self, X: Any, check_input: bool = True) -> Any:
        """Return the leaf that each row reaches, numbered as in `tree_`. Device input gets device output."""
        return self._leaves(X)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> scipy.sparse.csr_matrix:
        """Return a sparse matrix, on the host, of the nodes that each row passes."""
        leaves = to_host(self._leaves(X))
        return decision_paths(self._forest, leaves)[0]

    def get_depth(self) -> int:
        """Return the most splits between the root and a leaf."""
        check_is_fitted(self)
        return int(link(self._forest.flat().tags)[1].max())

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        check_is_fitted(self)
        return len(self._forest.flat().sizes)

    @property
    def tree_(self) -> Any:
        """The tree as scikit-learn's structure. It raises ValueError if that would route rows differently."""
        check_is_fitted(self)
        if self._forest not in _exported:
            _exported[self._forest] = sklearn_tree(self._forest, self._schema, 0)
        return _exported[self._forest]


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class DecisionTreeClassifier(AveragedClassifier, _Tree, sklearn.tree.DecisionTreeClassifier):
    """A decision tree for classification."""

    criterion: str = "gini"
    class_weight: dict[Any, float] | list[dict[Any, float]] | str | None = None

    _parameters: ClassVar = PARAMETERS | {
        "criterion": CLASS_CRITERION,
        "class_weight": class_weight_parameter("balanced"),
    }

    def predict(self, X: Any, check_input: bool = True) -> Any:
        """Return each row's likeliest class. Device input gets device output, unless the labels are not numbers."""
        return super().predict(X)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Return each class's share of a row's leaf: an array, or a list for several outputs."""
        return super().predict_proba(X)


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class DecisionTreeRegressor(AveragedRegressor, _Tree, sklearn.tree.DecisionTreeRegressor):
    """A decision tree for regression."""

    _parameters: ClassVar = PARAMETERS | {"criterion": REGRESSION_CRITERION}

    def predict(self, X: Any, check_input: bool = True) -> Any:
        """Return the value of each row's leaf. Device input gets device output."""
        return super().predict(X)

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> np.ndarray:
        return partial_dependence(self._forest, self._schema, grid, target_features)
