"""Resolve an estimator's tree parameters against the size of the data."""

import math
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gpuens.data.schema import Schema
from gpuens.data.targets import Targets
from gpuens.estimators.parameters import is_int
from gpuens.estimators.selectors import monotonic_directions
from gpuens.training.averaging import Recipe
from gpuens_kernels.interface import MAX_ROWS, Growth, Impurity

_IMPURITIES = {
    "entropy": Impurity.ENTROPY,
    "log_loss": Impurity.ENTROPY,
    "poisson": Impurity.POISSON,
    "absolute_error": Impurity.ABSOLUTE,
}


def resolve_recipe(params: dict[str, Any], schema: Schema, targets: Targets) -> Recipe:
    """`params` are a forest's, and "splitter"."""
    n_rows, n_leaves = len(targets.values), min(int(params["max_leaf_nodes"] or 0), MAX_ROWS)
    growth = Growth(
        max_depth=min(int(params["max_depth"] or MAX_ROWS), n_leaves - 1 if n_leaves else MAX_ROWS),
        min_samples_split=max(row_count(params["min_samples_split"], n_rows), 2),
        min_samples_leaf=row_count(params["min_samples_leaf"], n_rows),
        min_weight_fraction_leaf=float(params["min_weight_fraction_leaf"]),
        max_features=feature_count(params["max_features"], schema.n_columns),
        n_draws=_draw_count(params["bootstrap"], params["max_samples"], n_rows),
        random_cuts=params["splitter"] == "random",
        views=schema.views,
        directions=monotonic_directions(params["monotonic_cst"], schema, targets.n_classes),
    )
    return Recipe(
        growth,
        _IMPURITIES.get(params["criterion"], Impurity.SQUARED),
        n_leaves,
        float(params["min_impurity_decrease"]),
        float(params["ccp_alpha"]),
        balances=params.get("class_weight") == "balanced_subsample",
        seed=draw_seed(params["random_state"]),
    )


def draw_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**63, dtype=np.int64))


def _draw_count(bootstrap: bool, max_samples: float | None, n_rows: int) -> int:
    if max_samples is None:
        return n_rows if bootstrap else 0
    if not bootstrap:
        raise ValueError(f"max_samples={max_samples!r} needs bootstrap=True. Set that, or max_samples=None.")
    n_draws = max_samples if is_int(max_samples) else max(float(max_samples) * n_rows, 1)
    if n_draws > MAX_ROWS:
        raise ValueError(f"max_samples={max_samples!r} asks for more than the limit of {MAX_ROWS:,} draws.")
    return int(n_draws)


def row_count(value: float, n_rows: int) -> int:
    return min(int(value), MAX_ROWS + 1) if is_int(value) else math.ceil(value * n_rows)


def feature_count(value: str | float | None, n_columns: int) -> int:
    if value is None:
        return n_columns
    if isinstance(value, str):
        return max(math.isqrt(n_columns) if value == "sqrt" else n_columns.bit_length() - 1, 1)
    return min(int(value), n_columns) if is_int(value) else max(int(value * n_columns), 1)
