"""X on a cluster: as the user's partitions, as whole columns of numbers, and as runs of rows to predict."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import dask.array
import numpy as np
import scipy.sparse
from distributed import Future

from gpuens.dask.backend import DaskBackend, Rows
from gpuens.dask.cluster import Cluster
from gpuens.data.arrays import take_rows, to_host
from gpuens.data.columns import Column
from gpuens.data.devices import Resources
from gpuens.data.notices import collecting, warn
from gpuens.data.remote import Remote
from gpuens.data.schema import Schema, Survey, TreeShape, read_for_fit, schema_of, survey
from gpuens.data.tables import read_table
from gpuens.data.targets import Targets
from gpuens.estimators.categories import Selection
from gpuens.training.selection import SAMPLE_ROWS
from gpuens.training.summaries import Key, Summariser, Summary
from gpuens_kernels.interface import Backend
from gpuens_kernels.plan import runs

_GROUP_CELLS = 2**24  # of whole columns that one task takes
#: Whole columns of the matrix, by their places.
Piece = dict[int, np.ndarray]


class Partitions(Remote):
    """The user's table, less its empty partitions."""

    def __init__(self, cluster: Cluster, X: Any) -> None:
        if getattr(X, "ndim", None) != 2:
            raise ValueError(f"X must be a 2-D Dask array or a Dask frame. Got {X!r}.")
        if isinstance(X, dask.array.Array):
            delayed, self.names = list(X.rechunk({1: -1}).to_delayed().ravel()), None
        else:
            delayed, self.names = X.to_delayed(), tuple(X.columns)
            read_table(X._meta.reindex([0]))  # which refuses repeated names
        parts = cluster.partitions(delayed)
        sizes = cluster.client.gather([cluster.submit(_count_rows, part) for part in parts])
        self._cluster, self._parts = cluster, [part for part, size in zip(parts, sizes, strict=True) if size]
        self.shape = sum(sizes), int(X.shape[1])

    def learn(self, marked: set[int], targets: Targets, shape: TreeShape) -> tuple[Schema, Remote]:
        cluster, (n_rows, n_columns) = self._cluster, self.shape
        width = min(_GROUP_CELLS // n_rows, -(-n_columns // sum(cluster.threads.values())))
        groups, shared = runs(n_columns, max(width, 1)), cluster.shared(targets)
        slices = [[cluster.submit(_some_columns, part, group) for part in self._parts] for group in groups]
        read = [cluster.submit(_read, own, group.start, marked) for own, group in zip(slices, groups, strict=True)]
        cluster.drop([*self._parts, *chain(*slices)])
        surveys: dict[int, Survey] = {}
        for own, notices in cluster.client.gather([cluster.submit(_survey, columns, shared) for columns in read]):
            surveys |= own
            for notice in notices:
                warn(*notice)
        schema = schema_of(surveys, n_columns, self.names, len(targets.values), shape)
        dtype = schema.matrix_type(own.dtype for index, own in surveys.items() if index not in schema.levels)
        shared = cluster.shared(schema)
        pieces = [cluster.submit(_encode_columns, columns, shared, dtype) for columns in read]
        cluster.drop(read)
        places = [np.flatnonzero((group.start <= schema.sources) & (schema.sources < group.stop)) for group in groups]
        return schema, Columns(cluster, (n_rows, schema.width), dtype, pieces, places)

    def encoded(self, schema: Schema, owner: str) -> Remote:
        shared = self._cluster.shared(schema)
        blocks = [self._cluster.submit(_encode_rows, part, shared, owner) for part in self._parts]
        return Rows((self.shape[0], schema.width), blocks)


def _count_rows(part: Any) -> int:
    if scipy.sparse.issparse(part):
        raise ValueError("gpuens.dask.fit cannot distribute a sparse X. Fit it on one machine.")
    return len(part)


def _some_columns(part: Any, group: slice) -> Any:
    return part.iloc[:, group] if hasattr(part, "iloc") else to_host(part[:, group])


def _read(slices: list[Any], first: int, marked: set[int]) -> tuple[dict[int, Column], list[Any]]:
    """Join the slices as Dask's `compute` would. Return their columns, and the warnings about them."""
    if hasattr(slices[0], "iloc"):
        from dask.dataframe.dispatch import concat

        table = read_table(concat(slices, uniform=True))
    else:
        table = read_table(dask.array.core.concatenate_lookup.dispatch(type(slices[0]))(slices))
    with collecting() as notices:
        indices = enumerate(range(first, first + table.shape[1]))
        return {index: read_for_fit(table, place, index, index in marked) for place, index in indices}, notices


def _survey(read: tuple[dict[int, Column], list[Any]], targets: Targets) -> tuple[dict[int, Survey], list[Any]]:
    return survey(read[0], targets), read[1]


def _encode_columns(read: tuple[dict[int, Column], list[Any]], schema: Schema, dtype: np.dtype) -> Piece:
    derived = chain(*(schema.derived(index, column) for index, column in read[0].items()))
    return {place: np.ascontiguousarray(values, dtype) for place, values in derived}


def _encode_rows(part: Any, schema: Schema, owner: str) -> np.ndarray:
    return to_host(schema.encode(read_table(part), owner))


@dataclass
class Columns(Remote):
    """The matrix. Each of its `Piece`s has the columns at some places."""

    cluster: Cluster
    shape: tuple[int, int]
    dtype: np.dtype
    pieces: list[Future]
    places: list[np.ndarray]
    names = None

    def backend(self, resources: Resources, work: int, n_bytes: int) -> Backend:
        return DaskBackend(self.cluster, resources, work, n_bytes)

    def rows(self, rows: np.ndarray | None) -> Remote:
        chosen = np.arange(self.shape[0]) if rows is None else rows
        shares = np.array_split(chosen, min(sum(self.cluster.threads.values()), len(chosen)))
        return Rows((len(chosen), self.shape[1]), list(map(self._block, shares)))

    def _block(self, rows: np.ndarray) -> Future:
        shared = self.cluster.shared(rows)
        block = self.cluster.submit(
            _stack, own := [self.cluster.submit(_take_rows, piece, shared) for piece in self.pieces]
        )
        self.cluster.drop([*own, shared])
        return block

    def _whole(self, wanted: list[int]) -> list[Future]:
        held = zip(self.pieces, self.places, strict=True)
        return [self.cluster.submit(_take_columns, piece, wanted) for piece, own in held if np.isin(own, wanted).any()]

    def summarised(self, schema: Schema, selection: Selection, targets: Targets, seed: int) -> tuple[list[Any], Remote]:
        """One task chooses, from the categories and a sample of the rows. Then a task makes each summary."""
        cluster, sample = self.cluster, self._block(Summariser(schema, None, targets, seed).order[:SAMPLE_ROWS])
        fit = cluster.shared((schema, targets, seed, selection))
        keys = cluster.submit(_choose, fit, self._whole(list(schema.levels)), sample).result()
        made = [
            cluster.submit(_summarise, fit, self._whole(list(key[:2])), index, cluster.shared(keys))
            for index, key in enumerate(keys)
        ]
        summaries = cluster.client.gather([cluster.submit(_without_rows, summary) for summary in made])
        ends = np.cumsum([self.shape[1], *(len(summary.columns) for summary in summaries)]).tolist()
        pieces = [
            cluster.submit(_as_piece, summary, first, self.dtype) for summary, first in zip(made, ends, strict=False)
        ]
        places, shape = list(map(np.arange, ends, ends[1:])), (self.shape[0], ends[-1])
        cluster.drop([*made, sample])
        return summaries, replace(self, shape=shape, pieces=self.pieces + pieces, places=self.places + places)


def _take_rows(piece: Piece, rows: np.ndarray) -> Piece:
    return {place: take_rows(values, rows) for place, values in piece.items()}


def _take_columns(piece: Piece, places: list[int]) -> Piece:
    return {place: piece[place] for place in piece.keys() & places}


def _merged(pieces: list[Piece]) -> Piece:
    return dict(chain(*(piece.items() for piece in pieces)))


def _stack(pieces: list[Piece]) -> np.ndarray:
    return np.column_stack([values for _, values in sorted(_merged(pieces).items())])


class _Excerpt:
    """What a `Summariser` reads of the matrix: some columns whole, and one sample of the rows."""

    def __init__(self, pieces: list[Piece], sample: np.ndarray | None) -> None:
        self._columns, self._sample = _merged(pieces), sample

    def __getitem__(self, index: Any) -> Any:
        return self._columns[index[1]] if isinstance(index, tuple) else self._sample


def _choose(fit: tuple[Schema, Targets, int, Selection], categories: list[Piece], sample: np.ndarray) -> list[Key]:
    schema, targets, seed, selection = fit
    lone, pairs = selection.choose(Summariser(schema, _Excerpt(categories, sample), targets, seed))
    return [*(summary.key for summary in lone), *pairs]


def _summarise(
    fit: tuple[Schema, Targets, int, Selection], columns: list[Piece], index: int, keys: list[Key]
) -> Summary:
    schema, targets, seed, _ = fit
    return Summariser(schema, _Excerpt(columns, None), targets, seed).summarise(keys[index])


def _without_rows(summary: Summary) -> Summary:
    return summary._replace(columns=summary.columns[:, :0].copy())


def _as_piece(summary: Summary, first: int, dtype: np.dtype) -> Piece:
    return dict(enumerate(np.ascontiguousarray(summary.columns, dtype), first))
