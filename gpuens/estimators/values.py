"""Parameters, labels and names as JSON, and back. Nothing that is read can run code."""

import importlib
from collections.abc import Collection
from typing import Any

import numpy as np

#: The estimators that a parameter may be. Only their own parameters are kept.
_LIBRARIES = {"gpuens": "gpuens", "sklearn": "sklearn.tree"}
_TREES = {kind + task for kind in ("DecisionTree", "ExtraTree") for task in ("Classifier", "Regressor")}


def to_json(value: Any) -> Any:
    """Tag each container with its type. Raise TypeError for anything that is not plain data."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return {"time": [value.dtype.str, int(value.astype(np.int64))]}
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, dict):
        return {"dict": [[to_json(key), to_json(entry)] for key, entry in value.items()]}
    if isinstance(value, np.random.RandomState):
        return {"random_state": to_json(value.get_state(legacy=True))}
    if isinstance(value, np.ndarray):
        return {"array": [value.dtype.str, [to_json(entry) for entry in value]]}
    if isinstance(value, Collection):
        entries = [to_json(entry) for entry in value]
        return {"tuple": entries} if isinstance(value, tuple) else entries
    library, name = type(value).__module__.partition(".")[0], type(value).__name__
    if library in _LIBRARIES and name in _TREES:
        return {"tree": [library, name, to_json(value.get_params())]}
    raise TypeError(repr(value))


def from_json(value: Any) -> Any:
    match value:
        case list():
            return [from_json(entry) for entry in value]
        case {"tuple": entries}:
            return tuple(from_json(entries))
        case {"dict": pairs}:
            return dict(from_json(pairs))
        case {"bytes": digits}:
            return bytes.fromhex(digits)
        case {"time": [str(dtype), int(count)]} if np.dtype(dtype).kind in "mM":
            return np.array(count).astype(dtype)[()]
        case {"array": [str(dtype), entries]} if np.dtype(dtype).kind in "biufmMOSU":
            return np.fromiter(from_json(entries), dtype)
        case {"random_state": state}:
            name, keys, position, *gauss = from_json(state)
            if not 0 <= position <= len(keys):
                raise ValueError("it has a wrong random state")
            generator = np.random.RandomState()
            generator.set_state((name, keys, position, *gauss))
            return generator
        case {"tree": [str(library), str(name), params]} if library in _LIBRARIES and name in _TREES:
            tree = getattr(importlib.import_module(_LIBRARIES[library]), name)()
            return tree.set_params(**{key: entry for key, entry in from_json(params).items() if hasattr(tree, key)})
        case dict():
            raise ValueError(f"it has a value of the unknown kind {list(value)}")
    return value
