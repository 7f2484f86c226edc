"""Read one column of a table, as numbers or as the levels of a category."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from enum import StrEnum
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

_EPOCH = datetime.datetime(1970, 1, 1)
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:[\d:.]+(?P<zone>Z|[+-][\d:]+)?)?")
_PLAIN_NUMBERS = {int, float, bool, np.float64, np.float32, np.int64, type(None)}


class Kind(StrEnum):
    NUMBERS = "numbers"
    TIMES = "dates or times with no zone"
    INSTANTS = "times with a zone"
    DURATIONS = "durations"
    LEVELS = "categories"


class Column(NamedTuple):
    """Times are seconds from 1970, and durations are seconds."""

    kind: Kind
    values: np.ndarray  # numbers, NaN if missing; or positions in `levels`, −1 if missing
    levels: Sequence[Any] = ()  # each a str, a number, or None for another spelling of "missing"
    declared: bool = False  # the user has said that these are categories


def from_series(series: nw.Series[Any], as_levels: bool) -> Column:
    dtype = series.dtype
    if not as_levels and (dtype.is_numeric() or dtype == nw.Boolean):
        return Column(Kind.NUMBERS, _numbers(series))
    if not as_levels and dtype in (nw.Datetime, nw.Date, nw.Duration):
        return _temporal(series)
    if dtype.is_nested():
        raise ValueError(f"it holds {dtype}, and a cell must be one value")
    return _interpreted(*_factorize(series), declared=as_levels or dtype in (nw.Categorical, nw.Enum))


def from_array(values: np.ndarray, as_levels: bool) -> Column:
    """Read a column of a NumPy array. An array of text has no types, so its columns of digits are numbers."""
    kind = values.dtype.kind
    if kind in "biuf":
        if not as_levels:
            return Column(Kind.NUMBERS, values)
        levels, places = np.unique(values, return_inverse=True)
        return _interpreted(places, levels.tolist(), declared=True)
    if kind in "mM" and not as_levels:
        return Column(Kind.TIMES if kind == "M" else Kind.DURATIONS, _seconds(values))
    cells = (np.strings.decode(values) if kind == "S" else values).tolist()
    if not as_levels and set(map(type, cells)) <= _PLAIN_NUMBERS:
        return Column(Kind.NUMBERS, np.array(cells, float))
    try:
        numbering = {level: place for place, level in enumerate(dict.fromkeys(cells))}
    except TypeError as error:
        raise TypeError(f"each argument must be a string, a time or a number; found an {error}") from None
    places = np.fromiter(map(numbering.__getitem__, cells), np.intp, len(cells))
    column = _interpreted(places, list(numbering), declared=as_levels)
    return column if as_levels or kind == "O" else parsed(column) or column


def parsed(column: Column) -> Column | None:
    """Return a column of levels as numbers or as times, if every level spells one or is blank."""
    levels = [None if level is None or not str(level).strip() else level for level in column.levels]
    for spelt_as in _spelt_numbers, _spelt_times:
        with suppress(ValueError):
            kind, values = spelt_as([*levels, None])
            return Column(kind, values[column.values])
    return None


def _spelt_numbers(levels: list[Any]) -> tuple[Kind, np.ndarray]:
    return Kind.NUMBERS, np.array([np.nan if level is None else _number(level) for level in levels])


def _spelt_times(levels: list[Any]) -> tuple[Kind, np.ndarray]:
    """Read ISO 8601, the one spelling of dates that is never ambiguous."""
    (zoned,) = {_has_zone(level) for level in levels if level is not None}
    if zoned:
        moments = (level and datetime.datetime.fromisoformat(level).astimezone(datetime.UTC) for level in levels)
        levels = [moment and moment.replace(tzinfo=None) for moment in moments]
    return Kind.INSTANTS if zoned else Kind.TIMES, _seconds(np.array(levels, "M8[us]"))


def _has_zone(level: Any) -> bool:
    if not (match := _ISO_TIME.fullmatch(str(level))):
        raise ValueError(level)
    return bool(match["zone"])


def _number(level: Any) -> float:
    if isinstance(level, str) and "_" in level:  # Python reads 1_2 as 12
        raise ValueError(level)
    return float(level)


def first_misfit(column: Column, kind: Kind) -> Any:
    """Return a level that does not spell a value of this kind."""
    readings = ((level, parsed(Column(Kind.LEVELS, np.zeros(1, int), [level]))) for level in column.levels)
    return next(level for level, read in readings if not read or (read.kind is not kind and not np.isnan(read.values)))


def _numbers(series: nw.Series[Any]) -> np.ndarray:
    values = series.to_numpy()
    return values if values.dtype.kind in "biuf" else series.cast(nw.Float64).to_numpy()


def _seconds(values: np.ndarray) -> np.ndarray:
    """Give one moment the same number in any unit."""
    whole = values.astype(f"{values.dtype.char}8[s]")
    return np.where(np.isnat(values), np.nan, whole.view(np.int64) + (values - whole) / np.timedelta64(1, "s"))


def _temporal(series: nw.Series[Any]) -> Column:
    kind = Kind.DURATIONS if series.dtype == nw.Duration else Kind.TIMES
    if getattr(series.dtype, "time_zone", None):
        kind, series = Kind.INSTANTS, series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    values = series.to_numpy()
    return from_array(values, False) if values.dtype.kind == "O" else Column(kind, _seconds(values))


def _factorize(series: nw.Series[Any]) -> tuple[np.ndarray, list[Any]]:
    """Return each row's position among the distinct values, or −1, and those values."""
    if series.implementation.is_pandas():  # its own is several times as fast, and takes mixed objects
        places, levels = series.to_native().factorize()
        return places, levels.tolist()
    if series.dtype in (nw.Object, nw.Unknown):
        column = from_array(np.fromiter(series.to_list(), object), as_levels=True)
        return column.values, list(column.levels)
    if series.implementation.is_pyarrow() and series.dtype == nw.Categorical:
        series = nw.from_native(series.to_native().cast(series.to_native().type.value_type), series_only=True)
    levels = series.drop_nulls().unique().to_list()
    if not levels:
        return np.full(len(series), -1), []
    places = series.replace_strict(levels, list(range(len(levels))), default=-1, return_dtype=nw.Int32)
    return places.to_numpy(), levels


def is_missing(value: Any) -> bool:
    """pandas.NA is neither equal nor unequal to itself."""
    return value is None or not isinstance(same := value == value, bool | np.bool_) or not same


def _plain(level: Any) -> Any:
    """Return a level as a str or a number, which can be compared and saved. Spaces around text do not count."""
    if is_missing(level):
        return None
    if isinstance(level, np.number | np.bool_) and not isinstance(level, np.timedelta64):
        return level.item()
    if isinstance(level, Decimal):
        return int(level) if level == level.to_integral_value() else float(level)
    return level if type(level) in (int, float, bool) else str(level).strip() or str(level)


def _measure(value: Any) -> tuple[Kind, float]:
    """Return the kind of a Python object, and its number if it has one."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        column = from_array(np.array([value]), False)
        return column.kind, column.values[0]
    if isinstance(value, Real | Decimal | np.bool_):
        return Kind.NUMBERS, float(value)
    if isinstance(value, complex | np.complexfloating):
        raise ValueError(f"it holds complex numbers, such as {value}")
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value, None) - _EPOCH
    if isinstance(value, datetime.timedelta):
        return Kind.DURATIONS, value.days * 86400 + value.seconds + value.microseconds / 1e6
    if not isinstance(value, datetime.date):
        return Kind.LEVELS, np.nan
    moment = value if isinstance(value, datetime.datetime) else datetime.datetime.combine(value, datetime.time())
    epoch = _EPOCH.replace(tzinfo=datetime.UTC) if moment.tzinfo else _EPOCH
    return Kind.INSTANTS if moment.tzinfo else Kind.TIMES, _measure(moment - epoch)[1]


def _interpreted(places: np.ndarray, distinct: list[Any], declared: bool) -> Column:
    """Describe a column by its distinct objects. Unless it is declared, these may be numbers or times after all."""
    if set(map(type, distinct)) <= {str}:
        return Column(Kind.LEVELS, places, [level.strip() or level for level in distinct], declared)
    if not declared:
        measures = [(None, np.nan) if is_missing(value) else _measure(value) for value in distinct]
        kinds = {kind for kind, _ in measures if kind}
        if len(kinds) == 1 and Kind.LEVELS not in kinds:
            return Column(kinds.pop(), np.array([*(number for _, number in measures), np.nan])[places])
        if kinds - {Kind.NUMBERS, Kind.LEVELS}:
            raise ValueError(f"it mixes {' and '.join(sorted(kinds))}")
    return Column(Kind.LEVELS, places, [_plain(level) for level in distinct], declared)
