"""Models as Treelite's. They are written in its version 4 format, since its builder takes several calls for a node."""

import struct
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuens.estimators.access import whole_sum
from gpuens.model.additive import Additive
from gpuens.model.nodes import Nodes, each_tree

_FLOAT64, _AT_MOST = 3, 3  # Treelite's numbers for a type and a comparison
_BINARY, _REGRESSION, _MULTICLASS = range(3)
_POSTPROCESSORS = {
    "none": "identity",
    "log": "exponential",
    "logit": "sigmoid",
    "half logit": "sigmoid",
    "softmax": "softmax",
    "votes": "softmax",
    "shares": "identity_multiclass",
}


class _Layout(NamedTuple):
    """Treelite's scores are [targets, most classes]."""

    task: int
    n_classes: list[int]  # of each target; 1 if it has a single score
    factor: float  # on leaves and on the start


def to_treelite(model: Any) -> Any:
    """Return a `treelite.Model` that gives `predict` of a regressor, and the probabilities of a classifier.

    It reads float64 numbers. For a table with categories, times or sparse gaps, `to_encoder(model)` makes those.
    """
    additive = whole_sum(model, "to_treelite")
    if additive.link == "median":
        raise ValueError("Treelite adds trees up, and cannot express AdaBoostRegressor's weighted median. Use to_onnx.")
    import treelite

    layout = _layout(additive)
    with tempfile.TemporaryDirectory() as folder:  # from bytes, Treelite would hold three more copies
        with (path := Path(folder, "model")).open("wb") as file:
            file.writelines(chain(_header(additive, layout), _trees(additive, layout)))
        return treelite.Model.deserialize(path)


def _layout(additive: Additive) -> _Layout:
    counts = list(map(len, additive.classes))
    if additive.link == "shares":
        return _Layout(_MULTICLASS, counts, 1.0)
    if additive.link in ("softmax", "votes"):
        return _Layout(_MULTICLASS, counts, 1 / max(counts[0] - 1, 1) if additive.link == "votes" else 1.0)
    return _Layout(_BINARY if counts else _REGRESSION, [1] * additive.width, 1.0)


def _array(values: Any, dtype: str) -> bytes:
    array = np.asarray(values, dtype)
    return struct.pack("<Q", array.size) + array.tobytes()


def _is_mean(additive: Additive) -> bool:
    return additive.says is None and additive.divisor != 1


def _has_vectors(additive: Additive, layout: _Layout) -> bool:
    return additive.n_parts == additive.width and sum(layout.n_classes) > 1


def _header(additive: Additive, layout: _Layout) -> Iterator[bytes]:
    n_trees, shape = len(additive.trees), (len(layout.n_classes), max(layout.n_classes))
    targets, classes = np.divmod(np.arange(n_trees) % additive.width, shape[1])
    if _has_vectors(additive, layout):
        targets, classes = (np.full(n_trees, -1 if size > 1 else 0) for size in shape)
    yield struct.pack("<3i2BQ", 4, 0, 0, _FLOAT64, _FLOAT64, n_trees)
    yield struct.pack("<iB?i", additive.schema.width, layout.task, _is_mean(additive), shape[0])
    for integers in layout.n_classes, shape if _has_vectors(additive, layout) else (1, 1), targets, classes:
        yield _array(integers, "<i4")
    yield _array(list(_POSTPROCESSORS[additive.link].encode()), "u1")
    yield struct.pack("<2f", 2 if additive.link == "half logit" else 1, 1)
    yield _array(np.zeros(shape) if additive.link == "shares" else additive.start * layout.factor, "<f8")
    yield _array(list(b"{}"), "u1") + struct.pack("<i", 0)


def _trees(additive: Additive, layout: _Layout) -> Iterator[bytes]:
    for nodes, leaves in each_tree(additive):
        if additive.link == "shares":
            leaves = _padded(np.hstack([1 - leaves, leaves]) if additive.width == 1 else leaves, layout.n_classes)
        elif not _is_mean(additive):
            leaves = leaves * (layout.factor / additive.divisor)
        yield from _tree(nodes, leaves, _has_vectors(additive, layout))


def _padded(shares: np.ndarray, n_classes: list[int]) -> np.ndarray:
    table = np.zeros((len(shares), len(n_classes), max(n_classes)))
    table[:, np.arange(max(n_classes)) < np.c_[n_classes]] = shares[:, : sum(n_classes)]
    return table.reshape(len(shares), -1)


def _tree(nodes: Nodes, leaves: np.ndarray, has_vectors: bool) -> Iterator[bytes]:
    is_split, size = nodes.tags >= 0, len(nodes.tags)
    scalars, zeros, lengths = np.zeros(size), np.zeros(size, int), ~is_split * leaves.shape[1] * has_vectors
    scalars[~is_split] = 0.0 if has_vectors else leaves[:, 0]
    yield struct.pack("<i?", size, False)
    yield _array(is_split, "i1")
    for integers in np.arange(1, size + 1), nodes.rights, nodes.tags >> 1:
        yield _array(np.where(is_split, integers, -1), "<i4")
    yield _array(is_split & nodes.tags, "?") + _array(scalars, "<f8") + _array(nodes.thresholds, "<f8")
    yield _array(is_split * _AT_MOST, "i1") + _array(zeros, "?")
    yield _array(leaves if has_vectors else [], "<f8")
    yield _array(lengths.cumsum() - lengths, "<u8") + _array(lengths.cumsum(), "<u8")
    yield _array([], "<u4") + _array(zeros, "<u8") * 2  # no lists of categories
    yield _array(nodes.n_rows, "<u8") + _array(zeros + 1, "?") + _array(nodes.weights, "<f8") + _array(zeros + 1, "?")
    yield _array([], "<f8") + _array([], "?") + struct.pack("<2i", 0, 0)  # no gains, and no extensions
