"""Host steps that both back ends take before their kernels run."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse

from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.interface import (
    MAX_MAGNITUDE,
    MAX_ROWS,
    Bootstraps,
    Codes,
    Growth,
    Impurity,
    Statistics,
    Table,
    ValueOutOfRange,
)
from gpuens_kernels.rules.codes import N_BINS, choose_knot_bits, knots_per_column
from gpuens_kernels.rules.gain import LOG_TABLE_SIZE, weight_log_weight
from gpuens_kernels.rules.job import Extras, Job, Planes
from gpuens_kernels.rules.random import MAX_REPEATS

_CELLS_PER_ENTRY = 32


def runs(size: int, step: int) -> list[slice]:
    """Cut range(size) into slices of at most `step`."""
    return [slice(begin, min(begin + step, size)) for begin in range(0, size, step)]


def bootstrap_groups(bootstraps: Sequence[Bootstraps], size: int) -> Iterator[Bootstraps]:
    """Yield the same bootstraps in order, at most `size` trees at a time."""
    for whole in bootstraps:
        for part in runs(len(whole.trees), size):
            yield whole._replace(trees=whole.trees[part])


def knot_bits_for(n_rows: int, n_columns: int, max_bins: int | None) -> int:
    return 1 if max_bins else choose_knot_bits(n_rows, n_columns)


def empty_codes(arrays: Any, n_rows: int, n_columns: int, stride: int, max_bins: int | None, knot_bits: int) -> Codes:
    """Allocate a dense table with `arrays`, which is NumPy or CuPy."""
    return Codes(
        n_rows,
        max_bins or N_BINS,
        not max_bins,
        stride,
        knot_bits,
        coarse=arrays.empty((n_rows + 16, stride), np.uint8)[:n_rows],  # a CPU reads rows by whole vectors
        fine=arrays.empty((n_columns, 0 if max_bins else n_rows), np.uint8),
        knots=arrays.empty((n_columns, knots_per_column(knot_bits)), np.float64),
        centres=arrays.empty((n_columns, 256), np.float64),
        next_wide=arrays.empty((n_columns, 256), np.uint8),
    )


def is_thin(X: Any) -> bool:
    """Tell whether X is a sparse matrix that is best kept so. One that is fuller is faster as dense codes."""
    return scipy.sparse.issparse(X) and X.nnz * _CELLS_PER_ENTRY < X.shape[0] * X.shape[1]


def dense(part: Any) -> Any:
    """Return part of a table as an array. The gaps of a sparse matrix are zeros."""
    return part.toarray() if scipy.sparse.issparse(part) else part


@cache
def float_type(dtype: np.dtype) -> type:
    """Return the type in which values of `dtype` are compared: float32 if that holds them all."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def checked_table(codes: Codes, lowest: np.ndarray, highest: np.ndarray, counts: np.ndarray) -> Table:
    """Check the range of each column, and find those that a tree could split. `counts` are its values and bins."""
    out_of_range = np.flatnonzero(np.maximum(-lowest, highest) > MAX_MAGNITUDE)
    if out_of_range.size:
        raise ValueOutOfRange(int(out_of_range[0]))
    n_present, n_bins = counts.T
    varying = np.flatnonzero((lowest < highest) | ((n_present > 0) & (n_present < codes.n_rows)))
    return Table(codes, varying.astype(np.int32), n_bins.astype(np.int32))


def max_repeats(n_draws: int, n_rows: int) -> int:
    """Return the most times that one tree counts one row."""
    return MAX_REPEATS * -(-n_draws // n_rows) if n_draws else 1


def _has_many_classes(statistics: Statistics) -> bool:
    return statistics.n_classes > 2 and not statistics.owners.size


def row_order(statistics: Statistics) -> np.ndarray:
    """Return the order in which a root lists its rows: by class, or by target for medians. Partitions keep it."""
    if statistics.impurity is Impurity.ABSOLUTE:
        return np.argsort(statistics.targets[:, 0], kind="stable").astype(np.uint32)
    if not _has_many_classes(statistics):
        return np.arange(len(statistics.pairs), dtype=np.uint32)
    labels = statistics.pairs[:, 1].astype(np.min_scalar_type(statistics.n_classes))  # NumPy radix-sorts short types
    return np.argsort(labels, kind="stable").astype(np.uint32)


def _extras(arrays: Any, statistics: Statistics, growth: Growth) -> Extras | None:
    has_planes, monotonic = statistics.owners.size > 0, bool(growth.directions.any())
    logarithmic = statistics.impurity is Impurity.POISSON or (has_planes and statistics.impurity is Impurity.ENTROPY)
    if not (growth.min_weight_fraction_leaf or monotonic or logarithmic or has_planes):
        return None
    return Extras(growth.min_weight_fraction_leaf, monotonic, arrays.asarray(growth.directions), logarithmic)


def _planes(arrays: Any, statistics: Statistics) -> Planes | None:
    size = statistics.owners.size
    return Planes(size, arrays.asarray(statistics.owners), arrays.asarray(statistics.amounts.ravel())) if size else None


def make_job(arrays: Any, table: Table, statistics: Statistics, growth: Growth, seed: int, trees: range) -> Job:
    """Gather the inputs of growth in the memory of `arrays`, which is NumPy or CuPy."""
    varying = table.varying[None]
    if growth.views.size:
        varying = growth.views[:, table.varying[table.varying < growth.views.shape[1]]]
    if growth.subspaces.size:
        varying = np.take_along_axis(
            growth.views[np.arange(len(growth.subspaces)) % len(growth.views)], growth.subspaces, 1
        )
    n_views, n_varying = varying.shape
    steps = np.arange(1, n_varying + 1, dtype=np.int32)
    steps = steps[np.gcd(steps, n_varying) == 1]
    planes, n_outputs = _planes(arrays, statistics), len(statistics.centres)
    max_features = min(growth.max_features, n_varying)
    return Job(
        codes=table.codes,
        targets=arrays.asarray(statistics.targets.ravel()),
        centres=arrays.asarray(statistics.centres),
        unit=statistics.unit,
        gain_scale=statistics.gain_scale,
        n_outputs=n_outputs,
        n_classes=statistics.n_classes,
        n_columns=len(table.codes.fine),
        slots_per_row=2 + 2 * n_outputs if statistics.impurity is Impurity.ABSOLUTE else 2 + n_outputs * bool(planes),
        seed=seed,
        first_tree=trees.start,
        n_draws=growth.n_draws,
        pastes=growth.pastes,
        max_repeats=max_repeats(growth.n_draws, table.codes.n_rows),
        balances=growth.class_factors.size > 0,
        class_factors=arrays.asarray(growth.class_factors.ravel()),
        max_depth=growth.max_depth if n_varying else 0,
        min_split=min(max(growth.min_samples_split, 2 * growth.min_samples_leaf), MAX_ROWS + 1),
        min_leaf=growth.min_samples_leaf,
        min_gain=growth.min_gain,
        surveys=growth.pruning.surveys,
        n_kept=growth.pruning.kept.size,
        kept=arrays.asarray(growth.pruning.kept),
        max_features=max_features,
        # Two rows can be split in one way only, so the first feature wins, unless a constraint may forbid it.
        features_for_two=max_features if growth.directions.any() else 1,
        n_varying=n_varying,
        n_views=n_views,
        varying=arrays.asarray(varying.ravel()),
        n_steps=len(steps),
        steps=arrays.asarray(steps),
        extras=_extras(arrays, statistics, growth),
        many_classes=_has_many_classes(statistics) or None,
        planes=planes,
        medians=statistics.impurity is Impurity.ABSOLUTE or None,
        random_cuts=growth.random_cuts or None,
        sparse=table.codes.sparse is not None or None,
        logs=arrays.asarray(_log_table()) if statistics.impurity is Impurity.ENTROPY and not planes else None,
    )


def rows_per_tree(job: Job) -> int:
    """Return the most distinct rows that a tree can have."""
    return min(job.codes.n_rows, job.n_draws or job.codes.n_rows)


def _fill_logs(logs: np.ndarray) -> None:
    for weight in range(logs.size):
        logs[weight] = weight_log_weight(weight)


@cache
def _log_table() -> np.ndarray:
    logs = np.empty(LOG_TABLE_SIZE)
    compiled(_fill_logs)(logs)
    return logs


def with_arrays(record: Any, convert: Callable[[np.ndarray], Any]) -> Any:
    """Return a named tuple with each NumPy array in it converted."""
    if isinstance(record, tuple):
        return record._make(with_arrays(field, convert) for field in record)  # type: ignore[attr-defined]
    return convert(record) if isinstance(record, np.ndarray) else record


def refuse_out_of_range(X: np.ndarray) -> None:
    if (is_beyond := np.abs(X) > np.float64(MAX_MAGNITUDE)).any():
        raise ValueOutOfRange(int(is_beyond.argmax() % X.shape[1]))


def row_stride(n_columns: int) -> int:
    """Pad a row of codes on a GPU so that it lies in as few 32-byte sectors as possible."""
    return max(1 << (n_columns - 1).bit_length(), 4) if n_columns < 32 else -(-n_columns // 32) * 32
