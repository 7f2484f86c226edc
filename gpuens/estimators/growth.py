"""Resolve an estimator's tree parameters against the size of the data."""

import math
from typing import Any

from gpuens.estimators.parameters import is_int
from gpuens_kernels.interface import MAX_ROWS, Growth


def resolve_growth(estimator: Any, n_rows: int, n_columns: int) -> Growth:
    return Growth(
        max_depth=min(int(estimator.max_depth or MAX_ROWS), MAX_ROWS),
        min_samples_split=max(_row_count(estimator.min_samples_split, n_rows), 2),
        min_samples_leaf=_row_count(estimator.min_samples_leaf, n_rows),
        min_weight_fraction_leaf=float(estimator.min_weight_fraction_leaf),
        max_features=_feature_count(estimator.max_features, n_columns),
        n_draws=_draw_count(estimator.bootstrap, estimator.max_samples, n_rows),
        entropy=estimator.criterion in ("entropy", "log_loss"),
        random_cuts=estimator._random_cuts,
    )


def _draw_count(bootstrap: bool, max_samples: float | None, n_rows: int) -> int:
    if max_samples is None:
        return n_rows if bootstrap else 0
    if not bootstrap:
        raise ValueError(f"max_samples={max_samples!r} needs bootstrap=True. Set that, or max_samples=None.")
    n_draws = max_samples if is_int(max_samples) else max(float(max_samples) * n_rows, 1)
    if n_draws > MAX_ROWS:
        raise ValueError(f"max_samples={max_samples!r} asks for more than the limit of {MAX_ROWS:,} draws.")
    return int(n_draws)


def _row_count(value: float, n_rows: int) -> int:
    return min(int(value), MAX_ROWS + 1) if is_int(value) else math.ceil(value * n_rows)


def _feature_count(value: str | float | None, n_columns: int) -> int:
    if value is None:
        return n_columns
    if isinstance(value, str):
        return max(math.isqrt(n_columns) if value == "sqrt" else n_columns.bit_length() - 1, 1)
    return min(int(value), n_columns) if is_int(value) else max(int(value * n_columns), 1)
