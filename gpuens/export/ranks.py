"""Get float64 columns past scikit-learn's trees, which round them to float32."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuens.model.forest import leaf_width
from gpuens_kernels.cpu.flat import unflatten

_MOST_RANKS = 2**23


def is_blurred(thresholds: np.ndarray) -> np.ndarray:
    """Tell which thresholds have numbers on both sides that round to one float32."""
    with np.errstate(over="ignore"):
        same = thresholds.astype(np.float32) == np.nextafter(thresholds, np.inf).astype(np.float32)
    return same & np.isfinite(thresholds)


def _edges(ranks: np.ndarray) -> np.ndarray:
    """Return the largest float64 that rounds to each of these."""
    middles = (ranks + np.nextafter(ranks.astype(np.float32), np.inf)) / 2
    return np.where(middles.astype(np.float32) == ranks, middles, np.nextafter(middles, 0))


def with_ranks(model: Any) -> tuple[Any, Any] | None:
    """Return a transformer that counts the thresholds below each value of a blurred column, from 1; and a copy of the
    model that splits those counts. Return None if no column needs it."""
    from sklearn.compose import ColumnTransformer  # slow to import
    from sklearn.preprocessing import FunctionTransformer

    forest = model._forest
    if all(stage.singles for stage in forest.stages):
        return None
    flat = forest.flat()
    columns, steps = np.where(np.isfinite(flat.thresholds), flat.tags[flat.tags >= 0] >> 1, -1), {}
    for column in np.unique(columns[is_blurred(flat.thresholds)]).tolist():
        cuts, places = np.unique(flat.thresholds[columns == column], return_inverse=True)
        if len(cuts) >= _MOST_RANKS:
            return None
        knots = np.column_stack([cuts, np.nextafter(cuts, np.inf)]).ravel()
        steps[column] = FunctionTransformer(partial(np.interp, xp=knots, fp=np.arange(3, len(knots) + 3) // 2))
        flat.thresholds[columns == column] = _edges(places + 1.0)
    if not steps:
        return None
    each = [(f"x{column}", steps.get(column, "passthrough"), [column]) for column in range(model.n_features_in_)]
    transformer, ranked = ColumnTransformer(each).fit(np.zeros((1, len(each)))), copy.copy(model)
    ranked._forest = replace(forest, trees=unflatten(flat, forest.annotations, leaf_width(forest.n_classes)))
    if "feature_names_in_" in vars(ranked):
        transformer.feature_names_in_ = vars(ranked).pop("feature_names_in_").copy()
    return transformer, ranked
