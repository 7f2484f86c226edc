"""Describe each cell of a category, or of a combination, by its rows' mean targets and their number.

A training row gets *ordered* means: of the rows before it in a random order, and so never of its own target. Other rows
get those of all training rows. Means are rounded to a few steps, or their noise would let trees tell rows apart.
"""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuens.data.arrays import array_library, device_of, is_on_gpu, to_host
from gpuens.data.levels import class_indicators
from gpuens.data.memory import require_memory
from gpuens.data.schema import Schema
from gpuens.data.targets import Targets
from gpuens_kernels.cpu.summaries import levels_of, ordered_means
from gpuens_kernels.cpu.threads import mapped
from gpuens_kernels.interface import Summaries
from gpuens_kernels.plan import runs
from gpuens_kernels.rules.summaries import SIDES

_MOST_PLANES = 4  # classes or outputs that get a mean
_STEPS = 10


class Key(NamedTuple):
    """A row of `Summaries.keys`, and its threshold."""

    first: int
    second: int
    first_levels: int
    second_levels: int
    threshold: float = math.nan


class Summary(NamedTuple):
    key: Key
    cells: np.ndarray
    values: np.ndarray  # [n_cells, n_columns]
    columns: np.ndarray  # [n_columns, all rows of X]  to train on


class Summariser:
    """X is the matrix that a schema made, on either device."""

    def __init__(self, schema: Schema, X: Any, targets: Targets, seed: int, n_threads: int = 1) -> None:
        self.schema, self.X, self._targets, self._n_threads = schema, X, targets, n_threads
        self._shuffle = np.random.RandomState([*divmod(seed, 2**32), 1]).permutation(len(targets.values))
        self.order = self._shuffle if targets.rows is None else targets.rows[self._shuffle]
        weights = np.ones(len(self.order)) if targets.weights is None else targets.weights[self._shuffle]
        self.weights = weights / weights.max() / (weights / weights.max()).mean()

    @cached_property
    def responses(self) -> np.ndarray:
        """Return centred [n_rows, n_planes] targets, in order. Numbers become ranks, so that no outlier has a say."""
        targets = self._targets
        planes = (
            class_indicators(targets, _MOST_PLANES) if targets.classes else map(_ranks, targets.values.T[:_MOST_PLANES])
        )
        shuffled = (plane[self._shuffle] for plane in planes)
        return np.column_stack([plane - np.average(plane, weights=self.weights) for plane in shuffled])

    def key(self, first: int, second: int | None = None, threshold: float = math.nan) -> Key:
        levels = self.schema.levels
        if second is None:
            return Key(first, first, len(levels[first]) + 1, 1)
        return Key(
            first, second, len(levels[first]) + 1, len(levels[second]) + 1 if second in levels else SIDES, threshold
        )

    def cells(self, key: Key) -> np.ndarray:
        """Return that of each row of X."""
        with device_of(self.X):
            first, second = to_host(self.X[:, key.first]), to_host(self.X[:, key.second])
        firsts = levels_of(first, key.first_levels, math.nan)
        return firsts * key.second_levels + levels_of(second, key.second_levels, key.threshold)

    def summarise(self, key: Key) -> Summary:
        places = self.cells(key)
        n_cells = key.first_levels * key.second_levels
        cells, places = (
            (np.arange(n_cells), places) if n_cells <= len(self.order) else np.unique(places, return_inverse=True)
        )
        means, earlier = ordered_means(places, len(cells), self.order, self.responses, self.weights)
        lowest, highest = earlier.min(axis=0), earlier.max(axis=0)
        means, step = means.clip(lowest, highest), (highest - lowest) / _STEPS
        step[step == 0] = np.inf
        counts = np.bincount(places[self.order], minlength=len(cells))
        values = np.column_stack([np.rint(means / step), counts]).astype(np.float32)
        columns = values.T.take(places, axis=1)
        columns[:-1, self.order] = np.rint(earlier / step).T
        listed = slice(None) if n_cells <= len(self.order) else counts > 0
        return Summary(key, cells[listed], values[listed], columns)

    def summarise_all(self, keys: Iterable[Key]) -> list[Summary]:
        return mapped(self.summarise, list(keys), self._n_threads)

    def widened(self, summaries: list[Summary]) -> Any:
        """Return X's own columns, and then those of the summaries."""
        X, n_own = self.X, self.schema.n_columns
        arrays, columns = array_library(X), [column for summary in summaries for column in summary.columns]
        shape = len(X), n_own + len(columns)
        with device_of(X):
            if not is_on_gpu(X):
                require_memory(
                    math.prod(shape) * X.itemsize, "X with its categories' statistics", "Use fewer rows or columns."
                )
            matrix = arrays.empty(shape, X.dtype) if is_on_gpu(X) else np.empty(shape, X.dtype, "F")

            def fill(part: slice) -> None:
                matrix[part, :n_own] = X[part, :n_own]
                for place, column in enumerate(columns, n_own):
                    matrix[part, place] = arrays.asarray(column[part])

            mapped(fill, runs(len(X), -(-len(X) // self._n_threads)), self._n_threads)
        return matrix


def _ranks(values: np.ndarray) -> np.ndarray:
    """Return shares from 0 to 1. Equal values get their middle one."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((counts.cumsum() - counts / 2) / len(values))[places]


def keys_of(summaries: Summaries) -> list[Key]:
    return [
        Key._make([*key, threshold])
        for key, threshold in zip(summaries.keys.tolist(), summaries.thresholds.tolist(), strict=True)
    ]


def joined(summaries: list[Summary], n_columns: int) -> Summaries:
    sizes = [(len(summary.cells), summary.values.size, len(summary.columns)) for summary in summaries]
    return Summaries(
        keys=np.array([summary.key[:-1] for summary in summaries], np.int64),
        thresholds=np.array([summary.key.threshold for summary in summaries]),
        starts=np.cumsum([(0, 0, n_columns), *sizes], axis=0),
        cells=np.concatenate([summary.cells for summary in summaries]),
        values=np.concatenate([summary.values.ravel() for summary in summaries]),
    )
