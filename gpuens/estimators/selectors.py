"""Parameters that pick out columns of X."""

import json
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

import numpy as np

from gpuens.data.columns import Kind
from gpuens.data.schema import Schema
from gpuens.estimators.parameters import is_directions, is_int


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
    return _directions("monotonic_cst", constraints, schema)[schema.sources]


def _directions(parameter: str, constraints: Any, schema: Schema) -> np.ndarray:
    directions = np.zeros(schema.n_columns, np.int32)
    if isinstance(constraints, dict):
        for key, direction in constraints.items():
            directions[_position(parameter, key, schema.names, schema.n_columns)] = direction
    elif len(constraints) == schema.n_columns:
        directions[:] = constraints
    else:
        raise ValueError(
            f"{parameter} has shape {len(constraints)} but the input data X has {schema.n_columns} features."
        )
    for index in np.flatnonzero(directions).tolist():
        if schema.kinds.get(index) is Kind.LEVELS:
            raise ValueError(f"{parameter} constrains column {schema.label(index)}, whose categories have no order.")
    return directions


def _literal(parameter: str, text: str, accepts: Callable[[Any], bool]) -> Any:
    with suppress(SyntaxError, TypeError, ValueError):
        if accepts(value := json.loads(text.replace("(", "[").replace(",)", "]").replace(")", "]"))):
            return value
    raise ValueError(f"{parameter}={text!r} is not a list of the right form. Pass the list itself.")


def spelt_directions(constraints: Any, schema: Schema) -> np.ndarray:
    """Resolve `monotone_constraints` to `Shape.directions`."""
    name = "monotone_constraints"
    if isinstance(constraints, str):
        constraints = _literal(name, constraints, is_directions)
    directions = _directions(name, {} if constraints is None else constraints, schema)
    for column in schema.origins[schema.n_columns :, 1].tolist():
        if directions[column]:
            raise ValueError(
                f"{name} cannot hold for {schema.label(column)}, which the model combines with a category."
            )
    return directions[schema.origins[:, 0]]


def interaction_groups(constraints: Any, schema: Schema) -> np.ndarray:
    """Resolve `interaction_constraints` to `Shape.groups`."""
    name = "interaction_constraints"
    if isinstance(constraints, str):
        constraints = _literal(name, constraints, lambda groups: all(isinstance(group, list) for group in groups))
    bits = np.zeros((schema.n_columns, -(-len(constraints or ()) // 64)), np.uint64)
    for index, group in enumerate(constraints or ()):
        for key in group:
            bits[_position(name, key, schema.names, schema.n_columns), index // 64] |= np.uint64(1 << index % 64)
    return (bits[schema.origins[:, 0]] & bits[schema.origins[:, 1]]).view(np.int64)
