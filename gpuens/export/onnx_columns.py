"""The inputs of an ONNX export, and the part of its graph that does what `Schema.encode` does."""

import sys
from functools import cache
from typing import Any

import numpy as np

from gpuens.data.arrays import to_host
from gpuens.data.schema import Schema
from gpuens.estimators.access import tree_model
from gpuens.export.onnx_graph import Graph
from gpuens_kernels.plan import dense
from gpuens_kernels.rules.summaries import CELL, COLUMN, VALUE


def _keys(schema: Schema, index: int) -> np.ndarray:
    """Return a category's levels in the type of its input, and lastly a value that is none of them."""
    levels = schema.levels[index]
    if levels and not any(isinstance(level, str) for level in levels):
        if all(abs(level) < 2**53 or isinstance(level, float) for level in levels):
            return np.array([*levels, np.nan], float)
        if all(level % 1 == 0 and abs(level) < 2**63 for level in levels):
            return np.array([*levels, -(2**63)], np.int64)
    spelt, other = list(map(str, levels)), ""
    if len(known := set(spelt)) < len(spelt):
        raise ValueError(f"An ONNX input has one type, and column {schema.label(index)} has 1 and '1', or the like.")
    while other in known:
        other += "?"
    return np.array([*spelt, other], object)


def _input_names(schema: Schema, keys: dict[int, np.ndarray]) -> list[str] | None:
    """Return a name for each column, or None if all can be one matrix of floats."""
    if all(levels.dtype == float for levels in keys.values()):
        return None
    titles = schema.titles
    return titles if len(set(titles) - {""}) == len(titles) else [f"x{index}" for index in range(len(titles))]


def onnx_inputs(model: Any, X: Any) -> dict[str, np.ndarray]:
    """Return a table as the inputs of `to_onnx(model)`, for onnxruntime's `run`."""
    schema = tree_model(model, "onnx_inputs")._schema
    keys, numbers = {index: _keys(schema, index) for index in schema.levels}, dense(to_host(model._encoded(X)))
    columns = list(numbers[:, : schema.n_columns].astype(float).T)
    for index, levels in keys.items():
        columns[index] = levels[np.nan_to_num(numbers[:, index], nan=-1).astype(int)]
    if (names := _input_names(schema, keys)) is None:
        return {"X": np.column_stack(columns)}
    return {name: np.ascontiguousarray(column)[:, None] for name, column in zip(names, columns, strict=True)}


class Columns:
    """Declares a graph's inputs. Each column is a [rows, 1] tensor."""

    def __init__(self, graph: Graph, schema: Schema) -> None:
        self._graph, self._schema = graph, schema
        self._keys = {index: _keys(schema, index) for index in schema.levels}
        self._level, self._summary = cache(self._find_level), cache(self._find_summary)
        names, types = _input_names(schema, self._keys), {at: keys.dtype for at, keys in self._keys.items()}
        self._is_one = names is None
        if names is None:
            self._inputs = [graph.input("X", float, schema.n_columns)]
        else:
            self._inputs = [graph.input(name, types.get(index, float), 1) for index, name in enumerate(names)]

    def matrix(self, used: np.ndarray) -> tuple[str, np.ndarray]:
        """Return a tensor that has these columns of the trees' matrix, and each one's place in it."""
        if not self._keys:
            return self._inputs[0], used
        return self._graph("Concat", *map(self._column, used.tolist()), axis=1), np.arange(len(used))

    def _raw(self, index: int) -> str:
        return self._graph.columns(self._inputs[0], index, index + 1) if self._is_one else self._inputs[index]

    def _column(self, place: int) -> str:
        schema, summaries = self._schema, self._schema.summaries
        if summaries is not None and place >= schema.n_columns:
            index = int(summaries.starts[:, COLUMN].searchsorted(place, "right")) - 1
            part = place - int(summaries.starts[index, COLUMN])
            return self._graph.columns(self._summary(index), part, part + 1)
        if (source := int(schema.sources[place])) in self._keys:
            return self._graph("Gather", schema.ranks[place].astype(float), self._level(source))
        return self._raw(source)

    def _find_level(self, index: int) -> str:
        """Return each row's position among the levels, or their number."""
        graph, keys, raw = self._graph, self._keys[index], self._raw(index)
        if keys.dtype != object:
            return graph.look_up(raw, keys[:-1])
        word, n_words = graph.several(2, "StringSplit", raw, maxsplit=0)  # which takes spaces off both ends
        first = graph.columns(graph("Concat", graph("Flatten", word), raw, axis=1), 0, 1)  # it may have no column
        text = graph("Where", graph("Greater", n_words, 0), first, raw)
        # No operator takes other white space off. An index out of range is the only way for a graph to raise an error.
        is_padded = graph.cast(graph("RegexFullMatch", text, pattern=_padded_pattern()), np.int64)
        error = f"Strip the tabs, line breaks and other white space around the values of {self._schema.label(index)}."
        level = graph("Min", graph.look_up(text, keys), len(keys) - 1)
        return graph("Add", level, graph("Gather", [0], is_padded, name=error))

    def _find_summary(self, index: int) -> str:
        """Return the [rows, its columns] values of one of the `Summaries`."""
        graph, summaries = self._graph, self._schema.summaries
        assert summaries is not None
        (first, second, _, n_second), threshold = summaries.keys[index].tolist(), summaries.thresholds[index]
        begin, end = summaries.starts[index : index + 2]
        cell = graph("Mul", self._level(first), n_second)
        if n_second > 1 and np.isnan(threshold):
            cell = graph("Add", cell, self._level(second))
        elif n_second > 1:
            side = graph.cast(graph("Greater", raw := self._raw(second), threshold), np.int64)
            cell = graph("Add", cell, graph("Where", graph("IsNaN", raw), n_second - 1, side))
        values = summaries.values[begin[VALUE] : end[VALUE]].reshape(end[CELL] - begin[CELL], -1)
        place = graph.look_up(cell, summaries.cells[begin[CELL] : end[CELL]])
        return graph.cast(graph("Flatten", graph("Gather", np.pad(values, ((0, 1), (0, 0))), place)), float)


@cache
def _padded_pattern() -> str:
    """Match text that `str.strip` would shorten, though it has no plain space at either end."""
    spaces = "".join(f"\\x{{{code:x}}}" for code in range(sys.maxunicode) if chr(code).isspace())
    return f"(?s)[{spaces}].*[^{spaces}].*|.*[^{spaces}].*[{spaces}]"
