"""Parameters that pick out columns of X."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from gpuens.data.columns import Kind
from gpuens.data.schema import Schema
from gpuens.estimators.parameters import is_int


def _position(parameter: str, key: Any, names: tuple[Hashable, ...] | None, n_columns: int) -> int:
    if is_int(key, 0) and key < n_columns:
        return int(key)
    if isinstance(key, str) and key in (names or ()):
        return (names or ()).index(key)
    allowed = f"positions from 0 to {n_columns - 1}" + (" and the names in X" if names else ", as X has no names")
    raise ValueError(f"{parameter} has {key!r}, which is not a column. It can take {allowed}.")


def marked_columns(selection: Any, names: tuple[Hashable, ...] | None, n_columns: int) -> set[int]:
    """Resolve `categorical_features`."""
    keys = [] if selection is None or isinstance(selection, str) else list(selection)
    if not keys or not all(isinstance(key, bool | np.bool_) for key in keys):
        return {_position("categorical_features", key, names, n_columns) for key in keys}
    if len(keys) != n_columns:
        raise ValueError(f"categorical_features is a mask of {len(keys)} entries, but X has {n_columns} columns.")
    return set(np.flatnonzero(keys).tolist())


def monotonic_directions(constraints: Any, schema: Schema, n_classes: tuple[int, ...]) -> np.ndarray:
    """Resolve `monotonic_cst` to `Growth.directions`."""
    if constraints is None:
        return np.empty(0, np.int32)
    if len(n_classes) > 1 or n_classes[0] > 2:
        problem = "multiple outputs" if len(n_classes) > 1 else "multiclass classification"
        raise ValueError(f"Monotonicity constraints are not supported with {problem}.")
    directions = np.zeros(schema.n_columns, np.int32)
    if isinstance(constraints, dict):
        for key, direction in constraints.items():
            directions[_position("monotonic_cst", key, schema.names, schema.n_columns)] = direction
    elif len(constraints) == schema.n_columns:
        directions[:] = constraints
    else:
        raise ValueError(
            f"monotonic_cst has shape {len(constraints)} but the input data X has {schema.n_columns} features."
        )
    for index in np.flatnonzero(directions).tolist():
        if schema.kinds.get(index) is Kind.LEVELS:
            raise ValueError(f"monotonic_cst constrains column {schema.label(index)}, whose categories have no order.")
    return directions[schema.sources]
