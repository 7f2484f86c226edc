"""Trees as scikit-learn's own. This is the only module that uses its private `Tree` class."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, overload

import numpy as np
import sklearn.tree
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED, Tree

from gpuens.data.schema import Schema
from gpuens.model.forest import Forest
from gpuens.model.nodes import Nodes, describe_tree

_HAS_CATEGORIES = "split_kind" in NODE_DTYPE.names  # from scikit-learn 1.10


def sklearn_tree(forest: Forest, schema: Schema, index: int) -> Tree:
    """Return one tree, or raise ValueError if scikit-learn would route rows through it differently."""
    nodes = describe_tree(forest, index)
    is_leaf = nodes.tags < 0
    fields = {
        "left_child": np.where(is_leaf, TREE_LEAF, np.arange(1, len(is_leaf) + 1)),
        "right_child": nodes.rights,
        "feature": np.where(is_leaf, TREE_UNDEFINED, nodes.tags >> 1),
        "threshold": np.where(
            is_leaf, TREE_UNDEFINED, _thresholds(nodes, schema, index, forest.stage_of(index).singles)
        ),
        "impurity": nodes.impurities,
        "n_node_samples": nodes.n_rows,
        "weighted_n_node_samples": nodes.weights,
        "missing_go_to_left": ~is_leaf & (nodes.tags & 1),
    } | ({"split_kind": np.where(is_leaf, -1, 0)} if _HAS_CATEGORIES else {})
    records = np.zeros(len(is_leaf), NODE_DTYPE)
    for name, column in fields.items():
        records[name] = column
    widths = np.maximum(forest.n_classes, 1, dtype=np.intp)
    values = np.zeros((len(records), len(widths), widths.max()))
    for output, (begin, end) in enumerate(pairwise([0, *accumulate(widths)])):
        values[:, output, : end - begin] = nodes.values[:, begin:end]
    n_categories = [np.full(schema.n_columns, -1, np.intp)] if _HAS_CATEGORIES else []
    tree = Tree(schema.n_columns, widths, len(widths), *n_categories)
    tree.__setstate__({"max_depth": nodes.depths.max(), "node_count": len(records), "nodes": records, "values": values})
    return tree


def _thresholds(nodes: Nodes, schema: Schema, index: int, singles: bool) -> np.ndarray:
    """Return thresholds for an X that has been rounded to float32."""
    columns, exact = np.where(nodes.tags < 0, -1, schema.sources[nodes.tags.clip(0) >> 1]), nodes.thresholds

    def refuse(splits: np.ndarray, reason: str) -> None:
        if splits.any():
            name = schema.label(int(columns[splits][0]))
            raise ValueError(f"Tree {index} cannot be a scikit-learn tree: it splits column {name} {reason}")

    refuse(np.isin(columns, list(schema.levels)), "by category, which that cannot hold. Encode the column as numbers.")
    with np.errstate(over="ignore"):
        rounded, beyond = exact.astype(np.float32), np.nextafter(exact, np.inf).astype(np.float32)
        if singles:
            is_edge = rounded < beyond
            return np.where(is_edge | (rounded <= exact), rounded, np.nextafter(rounded, -np.inf))
    refuse(
        (columns >= 0) & (rounded == beyond) & np.isfinite(exact),
        "between values that float32 cannot tell apart, so rows would be routed differently. Shift or rescale the "
        "column, or fit on float32.",
    )
    return rounded


class SklearnTrees(Sequence[Any]):
    """A forest's trees as fitted scikit-learn estimators. Each is built when it is asked for, and is a copy."""

    def __init__(self, forest: Forest, schema: Schema, template: Any, max_features: int) -> None:
        self._forest, self._schema, self._template, self._max_features = forest, schema, template, max_features

    def __len__(self) -> int:
        return len(self._forest.trees)

    @overload
    def __getitem__(self, index: int) -> Any: ...

    @overload
    def __getitem__(self, index: slice) -> list[Any]: ...

    def __getitem__(self, index: int | slice) -> Any:
        numbers = range(len(self))[index]
        return [self._built(number) for number in numbers] if isinstance(numbers, range) else self._built(numbers)

    def __repr__(self) -> str:
        return f"<{len(self)} {type(self._template).__name__} objects, built on demand>"

    def _built(self, index: int) -> Any:
        estimator, n_classes = sklearn.clone(self._template), self._forest.n_classes
        estimator.tree_, estimator.max_features_ = sklearn_tree(self._forest, self._schema, index), self._max_features
        estimator.n_features_in_, estimator.n_outputs_ = self._schema.n_columns, len(n_classes)
        if _HAS_CATEGORIES:
            estimator.is_categorical_ = None
        if n_classes[0]:  # as in scikit-learn's forests, a tree's classes are positions in the forest's
            classes = [np.arange(count, dtype=float) for count in n_classes]
            estimator.classes_ = classes if classes[1:] else classes[0]
            estimator.n_classes_ = np.array(n_classes) if classes[1:] else n_classes[0]
        return estimator


def template_for(params: dict[str, Any], classify: bool, random_cuts: bool) -> Any:
    """Return the unfitted scikit-learn tree that has a forest's parameters."""
    name = ("ExtraTree" if random_cuts else "DecisionTree") + ("Classifier" if classify else "Regressor")
    template = getattr(sklearn.tree, name)()
    shared = template.get_params().keys() & params.keys() - {"class_weight", "categorical_features"}
    return template.set_params(**{key: params[key] for key in shared})
