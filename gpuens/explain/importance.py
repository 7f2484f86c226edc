"""Importances that are read from the trees."""

from typing import Any

import numpy as np

from gpuens.estimators.access import tree_model
from gpuens.model.nodes import outline


def importances(model: Any, kind: str = "gain") -> np.ndarray:
    """Return each original column's share of the model's total "gain", its "split" count or its "cover".

    Gain is the loss that splits remove. Cover is the training weight that passes through them: for `BoostedTrees*`,
    the hessian. AdaBoost's gain and cover are weighted by the members' say. The shares sum to 1, or to 0 if no tree
    has a split. All three favour columns with many distinct values; `oob_permutation_importance` does not.
    """
    if kind not in ("gain", "split", "cover"):
        raise ValueError(f"kind must be 'gain', 'split' or 'cover'. Got {kind!r} instead.")
    additive = tree_model(model, "importances")._additive()
    is_boosted, schema = hasattr(model, "_boosted"), additive.schema
    if kind == "gain" and not hasattr(model, "importance_type"):
        return model.feature_importances_
    if kind == "gain":
        columns, gains, *_ = model._boosted.split_figures()
        totals = np.bincount(columns, gains, schema.width)
    else:
        totals = np.zeros(schema.width)
        for trees, flat in additive.batches():
            nodes, is_split = outline(flat), flat.tags >= 0
            owners = (nodes.depths == 0).cumsum() - 1
            says = 1 if additive.says is None else additive.says[trees][owners]
            covers = nodes.weights if is_boosted else nodes.weights / nodes.weights[nodes.depths == 0][owners] * says
            totals += np.bincount(flat.tags[is_split] >> 1, covers[is_split] if kind == "cover" else None, schema.width)
    return schema.by_column(totals) / (totals.sum() or 1)
