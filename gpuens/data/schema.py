"""What the columns of X mean: learned in a fit, and then applied to every table that the model sees."""

import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import filterfalse
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gpuens.data.arrays import array_library, device_of, is_on_gpu
from gpuens.data.columns import Column, Kind, first_misfit, parsed
from gpuens.data.devices import backend_holding, column_threads
from gpuens.data.levels import Order, order_levels, view_ranks
from gpuens.data.memory import require_memory
from gpuens.data.notices import warn
from gpuens.data.remote import Remote
from gpuens.data.tables import RawTable
from gpuens.data.targets import Targets
from gpuens_kernels.cpu.threads import mapped
from gpuens_kernels.interface import Summaries
from gpuens_kernels.plan import float_type
from gpuens_kernels.rules.summaries import COLUMN, FIRST, SECOND

MAX_VIEWS = 8
_VIEW_CELLS = 2**27  # that views may add to the matrix
_FEW_LEVELS = 32
_NUMBER_OR_DATE = re.compile(r"(?=.*\d)([\W\dTZ]|(?i:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec|[ap]m)[a-z]*+)+")
_WHOLE_NUMBER = re.compile(r"\s*[+-]?\d*\s*")


class Level(str):
    """The text of a category, which has no order."""


class TreeShape(NamedTuple):
    """What the model will be like, which decides how categories are best put to it."""

    many: bool  # trees
    deep: bool


@dataclass(frozen=True, eq=False)
class Schema:
    """Trees see X as a matrix, with a time as seconds and a level of a category as its position in `levels`.

    After X's own columns come the other views of each `shuffled` one (see levels.py), or else the `summaries`.
    """

    n_columns: int
    names: tuple[Hashable, ...] | None  # if X was a frame
    kinds: dict[int, Kind]  # of the columns that are not numbers
    levels: dict[int, list[Any]]  # of those that are categories
    shuffled: tuple[int, ...] = ()
    n_views: int = 1
    blank: tuple[int, ...] = ()  # columns of a frame that had no value, so that a file reader could not tell their kind
    summaries: Summaries | None = None

    @property
    def width(self) -> int:
        """Return the columns of the matrix."""
        return len(self.sources) if self.summaries is None else int(self.summaries.starts[-1, COLUMN])

    @cached_property
    def origins(self) -> np.ndarray:
        """Return the [width, 2] columns of X that each one of the matrix depends on. The two may be the same."""
        own = np.column_stack([self.sources] * 2)
        if self.summaries is None:
            return own
        return np.vstack(
            [own, self.summaries.keys[:, [FIRST, SECOND]].repeat(np.diff(self.summaries.starts[:, COLUMN]), axis=0)]
        )

    @cached_property
    def sources(self) -> np.ndarray:
        """Return the column of X that each column of the matrix comes from, up to the summaries."""
        return np.append(np.arange(self.n_columns), np.repeat(np.array(self.shuffled, int), self.n_views - 1))

    @cached_property
    def views(self) -> np.ndarray:
        """Return `Growth.views`."""
        views = np.tile(np.arange(self.n_columns, dtype=np.int32), (self.n_views, 1))
        others = np.arange(self.n_columns, len(self.sources)).reshape(len(self.shuffled), self.n_views - 1)
        views[1:, list(self.shuffled)] = others.T
        return views

    @property
    def has_text_names(self) -> bool:
        return _are_text(self.names)

    @cached_property
    def titles(self) -> list[str]:
        """Return the columns' names as text, or x0, x1 and so on."""
        return list(map(str, self.names)) if self.names else [f"x{index}" for index in range(self.n_columns)]

    def by_column(self, totals: np.ndarray) -> np.ndarray:
        """Add figures of the matrix's columns up by those of X. The two columns of a combination share its figure."""
        return np.bincount(self.origins.ravel(), np.repeat(totals / 2, 2), self.n_columns)

    def label(self, index: int) -> str:
        return _label(self.names, index)

    def spelt(self, index: int, numbers: np.ndarray) -> np.ndarray:
        """Undo `encode` for a column that is not of numbers: as text, with times to the second."""
        kind, is_missing = self.kinds[index], np.isnan(numbers)
        if kind is Kind.LEVELS:
            names = np.array([*map(Level, self.levels[index]), Level("missing")], object)
            return names[np.where(is_missing, -1, numbers).astype(int)]
        seconds = np.floor(numbers).clip(-(2**62), 2**62).astype("m8[s]" if kind is Kind.DURATIONS else "M8[s]")
        text = np.strings.replace(seconds.astype(str), "T", " ").astype(object) + " UTC" * (kind is Kind.INSTANTS)
        return np.where(is_missing, "missing", text)

    def encode(self, table: RawTable, owner: str, n_jobs: int | None = 1) -> Any:
        """Return the table as a matrix of numbers. One that is such a matrix already is not copied."""
        if isinstance(table.cells, Remote):
            return table.cells.encoded(self, owner)
        table = self.aligned(table, owner)
        numbers = table.numbers()
        if numbers is not None and not self.kinds:
            return numbers
        if scipy.sparse.issparse(numbers):
            raise ValueError("A sparse X can hold only numbers, not categories or times. Pass a dense table.")
        if is_on_gpu(numbers):
            matrix = self._encode_on_gpu(numbers)
        else:
            n_threads = column_threads(table.cells, n_jobs)
            matrix = self._assembled(mapped(partial(self._read, table), range(self.n_columns), n_threads), n_threads)
        if self.summaries is not None:
            backend_holding(matrix, n_jobs).summarise(self.summaries, matrix)
        return matrix

    def aligned(self, table: RawTable, owner: str) -> RawTable:
        """Put a frame's columns in the order of the fit. Names that are not text count only if all are there."""
        if self.names and table.names and table.names != self.names:
            present = set(table.names)
            if not (absent := [name for name in self.names if name not in present]):
                return table.selected(self.names)
            if self.has_text_names and any(isinstance(name, str) for name in present):
                shown = ", ".join(map(repr, absent[:10])) + (f" and {len(absent) - 10:,} more" if absent[10:] else "")
                raise ValueError(f"X lacks these columns, which {owner} was fitted with: {shown}.")
        if (width := table.shape[1]) != self.n_columns:
            raise ValueError(f"X has {width} features, but {owner} is expecting {self.n_columns} features as input.")
        if self.has_text_names and not _are_text(table.names):
            warn(f"X does not have valid feature names, but {owner} was fitted with feature names")
        elif _are_text(table.names) and not self.has_text_names:
            warn(f"X has feature names, but {owner} was fitted without feature names")
        return table

    def _read(self, table: RawTable, index: int) -> Column:
        """Read a column as the kind that it was in the fit."""
        kind = self.kinds.get(index, Kind.NUMBERS)
        with _naming(self.names, index):
            column = table.column(index, as_levels=kind is Kind.LEVELS)
            if index in self.blank and column.kind is not Kind.NUMBERS:
                return Column(Kind.NUMBERS, np.full(table.shape[0], np.nan))
            if column.kind is Kind.LEVELS and kind is not Kind.LEVELS:
                column = parsed(column) or _refuse_text(column, kind)
            if column.kind is Kind.LEVELS:
                self._check_levels(index, column.levels)
            elif column.kind is not kind and not np.isnan(column.values).all():
                raise ValueError(f"it held {kind} in the fit, and now holds {column.kind}")
            return column

    def _check_levels(self, index: int, levels: Any) -> None:
        """A CSV reader makes "7" of a column that has some text, and 7 of one that has none. They must not differ."""
        known, seen = self._level_types[index], set(map(type, levels)) - {type(None)}
        if known and seen and ((seen == {str} and str not in known) or (known == {str} and str not in seen)):
            was, now = ("text", "numbers") if str in known else ("numbers", "text")
            raise ValueError(f"its levels were {was} in the fit, such as {self.levels[index][0]!r}, and are now {now}")

    @cached_property
    def _level_types(self) -> dict[int, set[type]]:
        return {index: set(map(type, levels)) for index, levels in self.levels.items()}

    @cached_property
    def _positions(self) -> dict[int, dict[Any, int]]:
        return {index: {level: place for place, level in enumerate(levels)} for index, levels in self.levels.items()}

    @cached_property
    def ranks(self) -> dict[int, np.ndarray]:
        """Return, by column of the matrix, what each of its source's levels becomes, and lastly NaN."""
        ranks: dict[int, np.ndarray] = {}
        for index, levels in self.levels.items():
            places = np.unique(self.views[:, index]).tolist()
            table = np.column_stack([view_ranks(index, len(levels), len(places)), np.full(len(places), np.nan)])
            ranks |= dict(zip(places, table.astype(np.float32 if len(levels) <= 2**24 else np.float64), strict=True))
        return ranks

    def matrix_type(self, of_numbers: Iterable[np.dtype]) -> np.dtype:
        """Return the matrix's, given those of the columns that are not categories."""
        return np.result_type(*map(float_type, {*of_numbers, *(ranks.dtype for ranks in self.ranks.values())}))

    def derived(self, index: int, column: Column) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the columns of the matrix that come from one of X, each after its place."""
        if index not in self.levels:
            yield index, column.values
            return
        positions = np.array([*(self._positions[index].get(level, -1) for level in column.levels), -1])[column.values]
        for place in dict.fromkeys(self.views[:, index].tolist()):
            yield place, self.ranks[place].take(positions)

    def _assembled(self, columns: list[Column], n_threads: int) -> np.ndarray:
        dtype = self.matrix_type(own.values.dtype for index, own in enumerate(columns) if index not in self.levels)
        shape = self.width, len(columns[0].values)
        require_memory(shape[0] * shape[1] * dtype.itemsize, "X as numbers", "Use fewer rows or columns.")
        matrix = np.empty(shape, dtype)

        def fill(index: int) -> None:
            for place, values in self.derived(index, columns[index]):
                matrix[place] = values

        mapped(fill, range(len(columns)), n_threads)
        return matrix.T

    def _encode_on_gpu(self, X: Any) -> Any:
        arrays = array_library(X)
        with device_of(X):
            matrix = arrays.empty((len(X), self.width), float_type(X.dtype))
            matrix[:, : self.n_columns] = X
            for index, kind in self.kinds.items():
                with _naming(self.names, index):
                    if kind is not Kind.LEVELS:
                        raise ValueError(f"it held {kind} in the fit, and now holds numbers")
                    self._check_levels(index, [0])
                known, positions = map(arrays.asarray, _sorted_codes(self.levels[index], X.dtype))
                codes = arrays.ascontiguousarray(X[:, index])
                nearest = arrays.searchsorted(known[:-1], codes)
                found = arrays.where(known.take(nearest) == codes, positions.take(nearest), len(self.levels[index]))
                for place in np.unique(self.views[:, index]).tolist():
                    matrix[:, place] = arrays.asarray(self.ranks[place]).take(found)
            return matrix

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}  # without what is cached


def _sorted_codes(levels: list[Any], dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Return the levels that `dtype` can hold, sorted, and their positions. A last entry stands for larger codes."""
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(np.uint8 if dtype.kind == "b" else dtype)
    held = sorted(
        (level, place)
        for place, level in enumerate(levels)
        if not isinstance(level, str) and limits.min <= level <= limits.max and dtype.type(level).item() == level
    )
    return np.array([level for level, _ in held] + [0], dtype), np.array([place for _, place in held] + [len(levels)])


def learn_schema(
    table: RawTable, marked: set[int], targets: Targets, shape: TreeShape, n_jobs: int | None = 1
) -> tuple[Schema, Any]:
    """Return the schema of a training table whose `marked` columns are categories, and the table encoded."""
    if isinstance(table.cells, Remote):
        return table.cells.learn(marked, targets, shape)
    n_columns, numbers = table.shape[1], table.numbers()
    if numbers is not None and (not marked or scipy.sparse.issparse(numbers)):
        blank = _blank_columns(numbers.T) if table.names else ()
        schema = Schema(n_columns, table.names, dict.fromkeys(marked, Kind.LEVELS), {}, blank=blank)
        return schema, schema.encode(table, "") if marked else numbers
    indices = sorted(marked) if is_on_gpu(numbers) else range(n_columns)
    n_threads = column_threads(table.cells, n_jobs)
    read = mapped(lambda index: _read_raw(table, index, index, index in marked), indices, n_threads)
    columns = {index: _as_meant(column, table.names, index) for index, column in zip(indices, read, strict=True)}
    schema = schema_of(survey(columns, targets, n_threads), n_columns, table.names, len(targets.values), shape)
    return schema, schema._encode_on_gpu(numbers) if is_on_gpu(numbers) else schema._assembled(
        list(columns.values()), n_threads
    )


def read_for_fit(table: RawTable, place: int, index: int, is_marked: bool) -> Column:
    """Read X's column number `index`, which is at `place` in this table."""
    return _as_meant(_read_raw(table, place, index, is_marked), table.names and {index: table.names[place]}, index)


def _read_raw(table: RawTable, place: int, index: int, is_marked: bool) -> Column:
    with _naming(table.names and {index: table.names[place]}, index):
        return table.column(place, as_levels=is_marked)


class Survey(NamedTuple):
    """What a schema needs to know of a whole column."""

    kind: Kind
    dtype: np.dtype
    order: Order | None  # of a category
    is_blank: bool


def survey(columns: dict[int, Column], targets: Targets, n_threads: int = 1) -> dict[int, Survey]:
    orders = order_levels({index: own for index, own in columns.items() if own.kind is Kind.LEVELS}, targets, n_threads)
    return {
        index: Survey(own.kind, own.values.dtype, orders.get(index), bool(_blank_columns([own.values])))
        for index, own in columns.items()
    }


def schema_of(
    surveys: dict[int, Survey], n_columns: int, names: tuple[Hashable, ...] | None, n_rows: int, shape: TreeShape
) -> Schema:
    """The surveys are in the order of the columns."""
    kinds: dict[int, Kind] = {index: own.kind for index, own in surveys.items() if own.kind is not Kind.NUMBERS}
    orders = {index: own.order for index, own in surveys.items() if own.order is not None}
    shuffled = tuple(index for index, order in orders.items() if shape.many and order.wants_views(shape.deep))
    n_views = min(_VIEW_CELLS // (n_rows * len(shuffled)) + 1, MAX_VIEWS) if shuffled else 1
    blank = tuple(index for index, own in surveys.items() if names and own.is_blank and index not in kinds)
    return Schema(n_columns, names, kinds, {at: order.levels for at, order in orders.items()}, shuffled, n_views, blank)


def _blank_columns(columns: Iterable[np.ndarray]) -> tuple[int, ...]:
    return tuple(index for index, values in enumerate(columns) if values[0] != values[0] and np.isnan(values).all())


def _as_meant(column: Column, names: Any, index: int) -> Column:
    """Take text that spells decimal numbers or ISO dates as those. Warn of other text that may not be categories."""
    if column.kind is not Kind.LEVELS or column.declared:
        return column
    spelt = [str(level) for level in column.levels if level is not None]
    with _naming(names, index):
        if not all(map(_WHOLE_NUMBER.fullmatch, spelt)) and (numbers := parsed(column)):
            return numbers
    label = _label(names, index)
    sample = spelt[:: len(spelt) // 1000 + 1]
    doubtful = list(filter(_NUMBER_OR_DATE.fullmatch, sample))
    if len(spelt) > _FEW_LEVELS and len(doubtful) > 0.9 * len(sample):
        example = next(filterfalse(_NUMBER_OR_DATE.fullmatch, spelt), doubtful[0])
        warn(
            f"Column {label} is text such as {example!r}, so its {len(spelt):,} values are taken as categories, in "
            "no order. If they are numbers or dates, convert the column. If not, list it in categorical_features."
        )
    return column


def _refuse_text(column: Column, kind: Kind) -> Any:
    raise ValueError(f"it held {kind} in the fit, and now holds {first_misfit(column, kind)!r}")


def _are_text(names: tuple[Hashable, ...] | None) -> bool:
    return names is not None and all(isinstance(name, str) for name in names)


def _label(names: Any, index: int) -> str:
    return repr(names[index] if names else index)


@contextmanager
def _naming(names: Any, index: int) -> Iterator[None]:
    """Say which column an error is about."""
    try:
        yield
    except (TypeError, ValueError) as error:
        failure = TypeError if isinstance(error, TypeError) else ValueError
        raise failure(f"Column {_label(names, index)} of X cannot be used: {error}.") from error
