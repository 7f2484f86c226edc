"""Save fitted estimators, and load them. docs/saving.md defines the format."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError

import gpuens
from gpuens.data.columns import Kind
from gpuens.data.notices import warn
from gpuens.data.schema import MAX_VIEWS, Schema
from gpuens.estimators.base import TreeEstimator
from gpuens.estimators.boosting import Boosting
from gpuens.estimators.defaults import CHOSEN, SCALAR
from gpuens.estimators.parameters import fields
from gpuens.estimators.saving_members import pack_combined, unpack_combined
from gpuens.estimators.values import from_json, to_json
from gpuens.model.boosted import pack_boosted, unpack_boosted
from gpuens.model.files import NewerFormat, read_file, write_file
from gpuens.model.neighbours import pack_neighbours, unpack_neighbours
from gpuens.model.packing import Arrays, expect, is_count, pack_forest, unpack_forest
from gpuens.model.summaries import pack_summaries, unpack_summaries

_ARRAYS = "oob_prediction_", "oob_decision_function_"
#: What reading wrong types and shapes can raise.
_FAULTS = ArithmeticError, AttributeError, LookupError, RecursionError, SafetensorError, TypeError, ValueError


def _is_estimator(name: str) -> bool:
    return name in gpuens.__all__ and isinstance(getattr(gpuens, name), type)


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    try:
        description, arrays = _described(estimator)
    except TypeError as error:
        raise ValueError(f"A saved model cannot hold {error}, which is not plain data. Use pickle or joblib.") from None
    write_file(path, description | {"written_by": gpuens.__version__}, arrays)


def _described(estimator: Any) -> tuple[dict[str, Any], Arrays]:
    name = type(estimator).__name__
    if not _is_estimator(name) or type(estimator) is not getattr(gpuens, name):
        kind = "subclass" if hasattr(estimator, "save") else "foreign member"
        raise ValueError(f"save takes gpuens's own classes, not the {kind} {name}. Use pickle or joblib for it.")
    if not isinstance(estimator, TreeEstimator):
        return pack_combined(estimator, _described)
    schema = estimator._schema
    params, fitted = {key: getattr(estimator, key) for key in fields(estimator)}, vars(estimator)
    for key, stand_in in estimator._without_code.items():
        if any(map(callable, params[key] if isinstance(params[key], list | tuple) else [params[key]])):
            warn(f"A file holds no code, so {key} is saved as {stand_in}. The fit is whole.")
            params[key] = stand_in
    if "_members" in fitted:
        raise ValueError(
            f"A saved model cannot hold {type(params['estimator']).__name__} members. Use pickle or joblib."
        )
    kind = "forest" if "_forest" in fitted else "boosted"
    model, arrays = pack_forest(fitted["_forest"]) if kind == "forest" else pack_boosted(fitted["_boosted"])
    description = {
        "class": name,
        "params": {key: to_json(value) for key, value in params.items()},
        "attributes": {key: to_json(fitted[key]) for key in estimator._saved if key in fitted},
        "device": estimator.device_,
        "labels": to_json(estimator._classes),
        "names": to_json(schema.names),
        "columns": schema.n_columns,
        "shuffled": schema.shuffled,
        "views": schema.n_views,
        "blank": schema.blank,
        "kinds": [[index, kind.name, schema.levels.get(index)] for index, kind in schema.kinds.items()],
        kind: model,
    }
    arrays |= pack_summaries(schema.summaries) | pack_neighbours(fitted.get("_neighbours", ()))
    return description, arrays | {key: fitted[key] for key in _ARRAYS if key in fitted}


def load(path: str | os.PathLike[str]) -> Any:
    """Return the estimator that `save` wrote to a file. It needs no GPU, and runs no code from the file.

    A file that is cut, edited, of another kind or of a newer format raises ValueError.
    """
    content = Path(path).read_bytes()
    try:
        description, arrays = read_file(content)
        return _restored(_migrated(description) if arrays["gpuens_format"] < 2 else description, arrays)
    except NewerFormat as error:
        raise ValueError(f"{os.fspath(path)} {error}") from None
    except _FAULTS as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{os.fspath(path)} is not a whole gpuens model: {reason}.") from error


def _migrated(description: dict[str, Any]) -> dict[str, Any]:
    """Describe a file of format 1, which had no vector leaves and no parameter that was "auto", as format 2 does."""
    if "boosted" in description:
        description["boosted"]["vector"] = False
    if description["class"].startswith("BoostedTrees"):
        description["params"] |= {
            "multi_strategy": SCALAR,
            "random_strength": 0.0,
            "significance": 0.0,
            "target_statistics": False,
        }
        description["attributes"]["params_"] = to_json({name: description["params"][name] for name in CHOSEN})
    return description


def _restored(description: dict[str, Any], arrays: Arrays) -> Any:
    if not _is_estimator(description["class"]):
        raise NewerFormat(f"holds a {description['class']}, which this gpuens lacks. A newer one may have it.")
    if "members" in description:
        return unpack_combined(getattr(gpuens, description["class"]), description, arrays, _restored)
    estimator = getattr(gpuens, description["class"])(**{k: from_json(v) for k, v in description["params"].items()})
    classes, attributes = from_json(description["labels"]), description["attributes"]
    expect(all(isinstance(labels, np.ndarray) for labels in classes), "labels")
    expect(bool(classes) == hasattr(estimator, "predict_proba"), "labels")
    model: Any
    if isinstance(estimator, Boosting):
        model = unpack_boosted(description["boosted"], arrays)
        counts, width = list(map(len, classes)), model.n_columns
        expect(counts in ([], [model.n_outputs], [2] * model.n_outputs), "labels")
    else:
        model = unpack_forest(description["forest"], arrays)
        width = len(model.shares)
        expect(list(map(len, classes)) == [count for count in model.n_classes if count], "labels")
    estimator._schema = _schema(description, arrays, width)
    estimator._adopt(model, classes, str(description["device"]))
    vars(estimator).update({key: from_json(attributes[key]) for key in estimator._saved if key in attributes})
    if "neighbours.0.members" in arrays:
        estimator._neighbours = unpack_neighbours(arrays, model.trees, estimator.n_outputs_)
    estimator._check_loaded()
    vars(estimator).update({key: arrays[key].copy() for key in _ARRAYS if key in arrays})
    return estimator


def _schema(description: dict[str, Any], arrays: Arrays, width: int) -> Schema:
    """`width` is that of the matrix that the trees read."""
    n_columns, names, n_views = description["columns"], from_json(description["names"]), description["views"]
    kinds, shuffled = {index: Kind[kind] for index, kind, _ in description["kinds"]}, tuple(description["shuffled"])
    levels = {index: list(values) for index, _, values in description["kinds"] if kinds[index] is Kind.LEVELS}
    expect(is_count(n_columns, 1, width) and all(is_count(index, 0, n_columns - 1) for index in kinds), "columns")
    expect(is_count(n_views, 1, MAX_VIEWS) and n_columns + len(shuffled) * (n_views - 1) <= width, "views")
    expect(len(levels.keys() & shuffled) == len(shuffled), "views")
    expect(names is None or (isinstance(names, tuple) and len(set(names)) == len(names) == n_columns), "names")
    expect(all(len(set(values)) == len(values) for values in levels.values()), "levels")
    schema = Schema(n_columns, names, kinds, levels, shuffled, n_views, tuple(description["blank"]))
    schema = replace(schema, summaries=unpack_summaries(arrays, schema))
    expect(schema.width == width, "views or summaries")
    return schema
