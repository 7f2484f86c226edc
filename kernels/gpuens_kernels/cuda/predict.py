"""Walk rows through the trees on the device. CPU counterpart: cpu/predict.py."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba import float64

from gpuens_kernels.cuda.device import grid_thread, grid_threads
from gpuens_kernels.cuda.limits import Limits
from gpuens_kernels.cuda.runtime import Gpu
from gpuens_kernels.cuda.sample import mark_drawn
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.interface import MAX_MAGNITUDE, NODE, Bootstraps, Lookups, Trees, ValueOutOfRange
from gpuens_kernels.jit import choice, inline
from gpuens_kernels.plan import bootstrap_groups, dense, float_type, is_thin, runs, with_arrays
from gpuens_kernels.pointers import F64s, Floats, I64s, U8s
from gpuens_kernels.rules.links import link_row
from gpuens_kernels.rules.memory import atomic_min, offset
from gpuens_kernels.rules.nodes import add_leaf, column_of, next_node, read_node


class Group(NamedTuple):
    """Trees on the device."""

    first: int
    n_trees: int
    nodes: I64s
    starts: I64s  # [n_trees]  each one's root


class Skipped(NamedTuple):
    """The rows of X that each tree of a group skips. It counts itself in the others' last output."""

    drawn: U8s | None  # [n_trees, n_rows]
    first_row: int  # of those at hand
    n_rows: int


_NONE_SKIPPED = Skipped(None, 0, 0)


def predict_sums(gpu: Gpu, limits: Limits, trees: Trees, n_outputs: int, X: Any, start: Any) -> Any:
    """Implement `Backend.predict`."""

    def sums_of(rows: Any, first_row: int) -> Any:
        sums = _started(gpu, start, first_row, len(rows), n_outputs)
        for group in _groups(gpu, limits, trees):
            _add_to(gpu, sums, group, rows, _NONE_SKIPPED)
        return sums

    return by_parts(gpu, limits, X, n_outputs, np.float64, sums_of)


def look_up_sums(gpu: Gpu, limits: Limits, lookups: Lookups, X: Any, start: Any) -> Any:
    """Implement `Backend.look_up`."""
    on_device = with_arrays(lookups, gpu.copy)

    def sums_of(rows: Any, first_row: int) -> Any:
        sums = _started(gpu, start, first_row, len(rows), lookups.n_outputs)
        gpu.launch(add_lookups, gpu.blocks_for(len(rows), add_lookups.threads), on_device, rows, *rows.shape, sums)
        return sums

    return by_parts(gpu, limits, X, lookups.n_outputs, np.float64, sums_of)


def _started(gpu: Gpu, start: Any, first_row: int, n_rows: int, n_outputs: int) -> Any:
    sums = gpu.arrays.zeros((n_rows, n_outputs), np.float64)
    if start is not None:
        sums[:] = gpu.upload(start[first_row : first_row + n_rows] if len(start) > 1 else start, np.float64)
    return sums


def link_scores(gpu: Gpu, link: int, scores: Any, weights: np.ndarray) -> Any:
    """Implement `Backend.link`."""
    blocks = gpu.blocks_for(len(scores), link_rows.threads)
    gpu.launch(link_rows, blocks, link, scores, *scores.shape, gpu.upload(weights, np.float64))
    return scores


def leaf_slots(gpu: Gpu, limits: Limits, trees: Trees, X: Any) -> Any:
    """Implement `Backend.apply`."""

    def slots_of(rows: Any, first_row: int) -> Any:
        slots = gpu.arrays.empty((len(rows), len(trees)), np.int64)
        blocks = gpu.blocks_for(len(rows), find_leaves.threads)
        for group in _groups(gpu, limits, trees):
            gpu.launch(find_leaves, blocks, group, rows, *rows.shape, slots, len(trees))
        return slots

    return by_parts(gpu, limits, X, len(trees), np.int64, slots_of)


def out_of_bag_sums(
    gpu: Gpu, limits: Limits, trees: Trees, n_outputs: int, X: Any, bootstraps: Sequence[Bootstraps]
) -> np.ndarray:
    """Implement `Backend.out_of_bag`."""
    n_rows = X.shape[0]

    def sums_of(rows: Any, first_row: int) -> Any:
        sums = gpu.arrays.zeros((len(rows), n_outputs + 1), np.float64)
        for some in bootstrap_groups(bootstraps, max(min(limits.batch_rows, limits.tree_bytes) // n_rows, 1)):
            drawn = mark_drawn(gpu, some, n_rows)
            for group in _groups(gpu, limits, trees[some.trees.start : some.trees.stop]):
                _add_to(gpu, sums, group, rows, Skipped(drawn[group.first :], first_row, n_rows))
        return sums

    return on_host(gpu, limits, X, n_outputs + 1, np.float64, sums_of)


def by_parts(gpu: Gpu, limits: Limits, X: Any, width: int, dtype: type, compute: Callable[[Any, int], Any]) -> Any:
    """Return `compute(rows on the device, the first one's number)` where X lives."""
    if isinstance(X, gpu.arrays.ndarray):
        return compute(_checked_upload(gpu, X), 0)
    return on_host(gpu, limits, X, width, dtype, compute)


def on_host(
    gpu: Gpu, limits: Limits, X: Any, width: int, dtype: type, compute: Callable[[Any, int], Any]
) -> np.ndarray:
    """Do as `by_parts`, a few rows at a time, with the result on the host."""
    result = np.empty((X.shape[0], width), dtype)
    for part in runs(X.shape[0], max(limits.stream_bytes // (8 * (X.shape[1] + width)), 1)):
        compute(_checked_upload(gpu, X[part]), part.start).get(out=result[part])
    return result


def _spread(gpu: Gpu, X: Any) -> Any:
    """Return a CSR matrix as a dense one, having sent only its entries."""
    rows, places = gpu.arrays.zeros(X.shape, float_type(X.dtype)), X.indices.astype(np.int64)
    places += np.repeat(np.arange(X.shape[0]) * X.shape[1], np.diff(X.indptr))
    blocks = gpu.blocks_for(X.nnz, place_entries.threads)
    gpu.launch(place_entries, blocks, gpu.upload(X.data, rows.dtype), gpu.copy(places), X.nnz, rows)
    return rows


def _checked_upload(gpu: Gpu, X: Any) -> Any:
    X = _spread(gpu, X) if is_thin(X) else gpu.upload(dense(X), float_type(X.dtype))
    first_bad = gpu.arrays.asarray(np.array([X.size], np.int64))
    gpu.launch(find_out_of_range, gpu.blocks_for(X.size, find_out_of_range.threads), X, X.size, first_bad)
    if (cell := int(first_bad.get()[0])) < X.size:
        raise ValueOutOfRange(cell % X.shape[1])
    return X


def _groups(gpu: Gpu, limits: Limits, trees: Sequence[np.ndarray]) -> Iterator[Group]:
    """Send the trees about `limits.tree_bytes` at a time."""
    starts = np.cumsum([0, *map(len, trees[:-1])])
    firsts = np.unique(starts * NODE.itemsize // limits.tree_bytes, return_index=True)[1].tolist()
    for first, end in pairwise([*firsts, len(trees)]):
        nodes = gpu.upload(np.concatenate([tree.view(np.int64) for tree in trees[first:end]]), np.int64)
        yield Group(first, end - first, nodes, gpu.upload(starts[first:end] - starts[first], np.int64))


def _add_to(gpu: Gpu, sums: Any, group: Group, X: Any, skipped: Skipped) -> None:
    gpu.launch(add_trees, gpu.blocks_for(len(X), add_trees.threads), group, skipped, X, *X.shape, sums, sums.shape[1])


@kernel(threads=256)
def place_entries(values: Floats, places: I64s, count: int, X: Floats) -> None:
    """Threads stride over the entries."""
    entry = grid_thread()
    while entry < count:
        X[places[entry]], entry = values[entry], entry + grid_threads()


@kernel(threads=256)
def find_out_of_range(X: Floats, size: int, first_bad: I64s) -> None:
    """Lower `first_bad` to the first cell that no tree can place. Threads stride over the cells."""
    cell = grid_thread()
    while cell < size:
        if abs(float64(X[cell])) > MAX_MAGNITUDE:
            atomic_min(first_bad, 0, cell)
        cell += grid_threads()


@inline
def _always(skipped: Skipped, tree: int, row: int, count: F64s) -> bool:
    return True


@inline
def _if_not_drawn(skipped: Skipped, tree: int, row: int, count: F64s) -> bool:
    drawn: U8s = skipped.drawn
    if drawn[tree * skipped.n_rows + skipped.first_row + row]:
        return False
    count[0] += 1.0
    return True


_takes_part = choice(_always, drawn=_if_not_drawn)


@inline
def _leaf_of(tree: I64s, values: Floats) -> int:
    slot = 0
    threshold, feature, child = read_node(tree, slot)
    while feature >= 0:
        slot = next_node(float64(values[column_of(feature)]), threshold, feature, child, True)
        threshold, feature, child = read_node(tree, slot)
    return slot


@kernel(threads=256)
def add_trees(group: Group, skipped: Skipped, X: Floats, n_rows: int, n_columns: int, sums: F64s, width: int) -> None:
    """Add a group of trees to `sums`, in order. Threads stride over the rows, and each walks all the trees."""
    row = grid_thread()
    while row < n_rows:
        values, outputs = offset(X, row * n_columns), offset(sums, row * width)
        for index in range(group.n_trees):
            if _takes_part(skipped, index, row, offset(outputs, width - 1)):
                tree = offset(group.nodes, 2 * group.starts[index])
                add_leaf(tree, _leaf_of(tree, values), outputs)
        row += grid_threads()


@inline
def _looked_up(lookups: Lookups, tree: int, values: Floats) -> F64s:
    leaf = 0
    for test in range(lookups.first_tests[tree], lookups.first_tests[tree + 1]):
        feature = lookups.features[lookups.lines[test]]
        leaf = next_node(float64(values[column_of(feature)]), lookups.thresholds[test], feature, 2 * leaf, True)
    return offset(lookups.leaves, (lookups.first_leaves[tree] + leaf) * lookups.n_parts)


@kernel(threads=256)
def add_lookups(lookups: Lookups, X: Floats, n_rows: int, n_columns: int, sums: F64s) -> None:
    """Threads stride over the rows. A warp reads the same tests, none of which waits for another's answer."""
    row = grid_thread()
    while row < n_rows:
        values, outputs, first = offset(X, row * n_columns), offset(sums, row * lookups.n_outputs), 0
        for tree in range(lookups.n_trees):
            amounts = _looked_up(lookups, tree, values)
            for part in range(lookups.n_parts):
                outputs[first + part] += amounts[part]
            first = first + lookups.n_parts if first + lookups.n_parts < lookups.n_outputs else 0
        row += grid_threads()


@kernel(threads=256)
def find_leaves(group: Group, X: Floats, n_rows: int, n_columns: int, slots: I64s, width: int) -> None:
    """Write a group's columns of `slots`, which is [n_rows, width]. Threads stride over the rows."""
    row = grid_thread()
    while row < n_rows:
        for index in range(group.n_trees):
            tree = offset(group.nodes, 2 * group.starts[index])
            slots[row * width + group.first + index] = _leaf_of(tree, offset(X, row * n_columns))
        row += grid_threads()


@kernel(threads=256)
def link_rows(link: int, scores: F64s, n_rows: int, width: int, weights: F64s) -> None:
    """Threads stride over the rows."""
    row = grid_thread()
    while row < n_rows:
        link_row(link, offset(scores, row * width), width, weights)
        row += grid_threads()
