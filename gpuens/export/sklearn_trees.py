"""Trees as scikit-learn's own. This is the only module that uses its private `Tree` class."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import sklearn.tree
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED, Tree

from gpuens.data.schema import Schema
from gpuens.data.tables import read_table
from gpuens.export.ranks import is_blurred
from gpuens.model.boosted import Boosted
from gpuens.model.forest import Forest
from gpuens.model.nodes import Nodes, describe_tree


def sklearn_tree(forest: Forest, schema: Schema, index: int, columns: np.ndarray | None = None) -> Tree:
    """Return one tree, which takes these columns of X or all. Raise ValueError if it would route rows differently."""
    return _tree(describe_tree(forest, index), schema, index, forest.stage_of(index).singles, forest.n_classes, columns)


def partial_dependence(forest: Forest, schema: Schema, grid: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Do scikit-learn's "recursion" on a single tree, for raw values of some columns, which may be categories."""
    cells = np.full((len(grid), schema.n_columns), None)
    cells[:, columns] = grid
    numbers = replace(schema, names=None).encode(read_table(cells), "the tree")[:, columns]
    tree, means = (
        _tree(describe_tree(forest, 0), Schema(schema.n_columns, None, {}, {}), 0, True, (0,)),
        np.zeros(len(grid)),
    )
    tree.compute_partial_dependence(np.ascontiguousarray(numbers, np.float32), np.array(columns, np.intp), means)
    return means


def _tree(
    nodes: Nodes,
    schema: Schema,
    index: int,
    singles: bool,
    n_classes: tuple[int, ...],
    columns: np.ndarray | None = None,
) -> Tree:
    is_leaf, columns = nodes.tags < 0, np.arange(schema.n_columns) if columns is None else columns
    places = np.zeros(schema.width, int)
    places[columns] = np.arange(len(columns))
    fields = {
        "left_child": np.where(is_leaf, TREE_LEAF, np.arange(1, len(is_leaf) + 1)),
        "right_child": nodes.rights,
        "feature": np.where(is_leaf, TREE_UNDEFINED, places[nodes.tags.clip(0) >> 1]),
        "threshold": np.where(is_leaf, TREE_UNDEFINED, _thresholds(nodes, schema, index, singles)),
        "impurity": nodes.impurities,
        "n_node_samples": nodes.n_rows,
        "weighted_n_node_samples": nodes.weights,
        "missing_go_to_left": ~is_leaf & (nodes.tags & 1),
        "split_kind": np.where(is_leaf, -1, 0),
    }
    records = np.zeros(len(is_leaf), NODE_DTYPE)
    for name, column in fields.items():
        records[name] = column
    widths = np.maximum(n_classes, 1, dtype=np.intp)
    values = np.zeros((len(records), len(widths), widths.max()))
    for output, (begin, end) in enumerate(pairwise([0, *accumulate(widths)])):
        values[:, output, : end - begin] = nodes.values[:, begin:end]
    tree = Tree(len(columns), widths, len(widths), np.full(len(columns), -1, np.intp))
    tree.__setstate__({"max_depth": nodes.depths.max(), "node_count": len(records), "nodes": records, "values": values})
    return tree


def _thresholds(nodes: Nodes, schema: Schema, index: int, singles: bool) -> np.ndarray:
    """Return the thresholds, if they serve an X that has been rounded to float32."""
    columns, exact = np.where(nodes.tags < 0, -1, schema.sources[nodes.tags.clip(0) >> 1]), nodes.thresholds

    def refuse(splits: np.ndarray, reason: str) -> None:
        if splits.any():
            name = schema.label(int(columns[splits][0]))
            raise ValueError(f"Tree {index} cannot be a scikit-learn tree: it splits column {name} {reason}")

    refuse(np.isin(columns, list(schema.levels)), "by category, which that cannot hold. Encode the column as numbers.")
    refuse(
        (columns >= 0) & is_blurred(exact) & (not singles),
        "between values that float32 cannot tell apart, so rows would be routed differently. Shift or rescale the "
        "column, or fit on float32.",
    )
    return exact


class SklearnTrees(Sequence[Any]):
    """An array of fitted scikit-learn trees. Each is built when it is asked for, and is a copy."""

    def __init__(self, build: Callable[[int], Any], numbers: np.ndarray) -> None:
        self._build, self._numbers, self.shape = build, numbers, numbers.shape

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        numbers = self._numbers[index]
        if numbers.ndim == 0:
            return self._build(int(numbers))
        return SklearnTrees(self._build, numbers) if self.shape[1:] else list(map(self._build, numbers.tolist()))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.fromiter(self.ravel(), object).reshape(self.shape)

    def ravel(self) -> "SklearnTrees":
        return SklearnTrees(self._build, self._numbers.ravel())

    flatten, flat = ravel, property(ravel)

    def __repr__(self) -> str:
        return f"<{' x '.join(map(str, self.shape))} scikit-learn trees, built on demand>"


def fitted_tree(template: Any, tree: Tree, max_features: int, classes: list[np.ndarray]) -> Any:
    estimator = sklearn.clone(template)
    estimator.tree_, estimator.max_features_ = tree, max_features
    estimator.n_features_in_, estimator.n_outputs_ = tree.n_features, tree.n_outputs
    estimator.is_categorical_ = None
    if classes:
        estimator.classes_ = classes if classes[1:] else classes[0]
        estimator.n_classes_ = tree.n_classes if classes[1:] else len(classes[0])
    return estimator


def forest_trees(
    forest: Forest, schema: Schema, template: Any, max_features: int, classes: list[np.ndarray], subspaces: Any = None
) -> SklearnTrees:
    def build(index: int) -> Any:
        columns = None if subspaces is None else subspaces[index]
        return fitted_tree(template, sklearn_tree(forest, schema, index, columns), max_features, classes)

    return SklearnTrees(build, np.arange(len(forest.trees)))


def boosted_trees(model: Boosted, schema: Schema, template: Any, max_features: int) -> SklearnTrees:
    def build(index: int) -> Any:
        return fitted_tree(
            template, _tree(model.describe_tree(index), schema, index, model.singles, (0,)), max_features, []
        )

    return SklearnTrees(build, np.arange(len(model.trees)).reshape(model.n_rounds, -1))


def template_for(params: dict[str, Any], classify: bool, random_cuts: bool) -> Any:
    """Return the unfitted scikit-learn tree that has a forest's parameters."""
    name = ("ExtraTree" if random_cuts else "DecisionTree") + ("Classifier" if classify else "Regressor")
    template = getattr(sklearn.tree, name)()
    shared = template.get_params().keys() & params.keys() - {"class_weight", "categorical_features"}
    return template.set_params(**{key: params[key] for key in shared})
