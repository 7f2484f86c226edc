"""Walk rows through the trees on the device. CPU counterpart: cpu/predict.py."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba import float64

from gpuens_kernels.cuda.device import atomic_min, grid_thread, grid_threads
from gpuens_kernels.cuda.limits import Limits
from gpuens_kernels.cuda.runtime import Gpu
from gpuens_kernels.cuda.sample import mark_drawn
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.interface import MAX_MAGNITUDE, NODE, Bootstraps, Trees, ValueOutOfRange
from gpuens_kernels.jit import either, inline
from gpuens_kernels.plan import bootstrap_groups, float_type, runs
from gpuens_kernels.pointers import F64s, Floats, I64s, U8s
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import add_leaf, column_of, next_node, read_node


class Group(NamedTuple):
    """Trees on the device."""

    n_trees: int
    nodes: I64s
    starts: I64s  # [n_trees]  each one's root
    drawn: U8s | None  # [n_trees, n_rows]  rows that a tree skips; it counts itself in the others' last output


def predict_sums(gpu: Gpu, limits: Limits, trees: Trees, n_outputs: int, X: Any) -> Any:
    """Implement `Backend.predict`. Host rows are sent in parts."""
    if not isinstance(X, np.ndarray):
        return _sums_on_device(gpu, limits, trees, n_outputs, X)
    sums = np.empty((len(X), n_outputs))
    for part in runs(len(X), max(limits.stream_bytes // (8 * (X.shape[1] + n_outputs)), 1)):
        _sums_on_device(gpu, limits, trees, n_outputs, X[part]).get(out=sums[part])
    return sums


def out_of_bag_sums(
    gpu: Gpu, limits: Limits, trees: Trees, n_outputs: int, X: Any, bootstraps: Sequence[Bootstraps]
) -> np.ndarray:
    """Implement `Backend.out_of_bag`."""
    X = _checked_upload(gpu, X)
    sums = gpu.arrays.zeros((len(X), n_outputs + 1), np.float64)
    for group in bootstrap_groups(bootstraps, max(limits.batch_rows // len(X), 1)):
        _add_to(gpu, limits, sums, trees[group.trees.start : group.trees.stop], X, mark_drawn(gpu, group, len(X)))
    return sums.get()


def _sums_on_device(gpu: Gpu, limits: Limits, trees: Trees, n_outputs: int, X: Any) -> Any:
    sums = gpu.arrays.zeros((len(X), n_outputs), np.float64)
    _add_to(gpu, limits, sums, trees, _checked_upload(gpu, X), None)
    return sums


def _checked_upload(gpu: Gpu, X: Any) -> Any:
    X = gpu.upload(X, float_type(X.dtype))
    first_bad = gpu.arrays.asarray(np.array([X.size], np.int64))
    gpu.launch(find_out_of_range, gpu.blocks_for(X.size, find_out_of_range.threads), X, X.size, first_bad)
    if (cell := int(first_bad.get()[0])) < X.size:
        raise ValueOutOfRange(cell % X.shape[1])
    return X


def _add_to(gpu: Gpu, limits: Limits, sums: Any, trees: Sequence[np.ndarray], X: Any, drawn: Any) -> None:
    """Send the trees about `limits.tree_bytes` at a time."""
    starts = np.cumsum([0, *map(len, trees[:-1])])
    firsts = np.unique(starts * NODE.itemsize // limits.tree_bytes, return_index=True)[1].tolist()
    for first, end in pairwise([*firsts, len(trees)]):
        nodes = gpu.upload(np.concatenate([tree.view(np.int64) for tree in trees[first:end]]), np.int64)
        offsets = gpu.upload(starts[first:end] - starts[first], np.int64)
        group = Group(end - first, nodes, offsets, None if drawn is None else drawn[first:end])
        gpu.launch(add_trees, gpu.blocks_for(len(X), add_trees.threads), group, X, *X.shape, sums, sums.shape[1])


@kernel(threads=256)
def find_out_of_range(X: Floats, size: int, first_bad: I64s) -> None:
    """Lower `first_bad` to the first cell that no tree can place. Threads stride over the cells."""
    cell = grid_thread()
    while cell < size:
        if abs(float64(X[cell])) > MAX_MAGNITUDE:
            atomic_min(first_bad, 0, cell)
        cell += grid_threads()


@inline
def _always(group: Group, cell: int, count: F64s) -> bool:
    return True


@inline
def _if_not_drawn(group: Group, cell: int, count: F64s) -> bool:
    drawn: U8s = group.drawn
    if drawn[cell]:
        return False
    count[0] += 1.0
    return True


_takes_part = either("drawn", _if_not_drawn, _always)


@kernel(threads=256)
def add_trees(group: Group, X: Floats, n_rows: int, n_columns: int, sums: F64s, width: int) -> None:
    """Add a group of trees to `sums`, in order. Threads stride over the rows, and each walks all the trees."""
    row = grid_thread()
    while row < n_rows:
        values, outputs = offset(X, row * n_columns), offset(sums, row * width)
        for index in range(group.n_trees):
            if _takes_part(group, index * n_rows + row, offset(outputs, width - 1)):
                tree, slot = offset(group.nodes, 2 * group.starts[index]), 0
                threshold, feature, child = read_node(tree, slot)
                while feature >= 0:
                    slot = next_node(float64(values[column_of(feature)]), threshold, feature, child, True)
                    threshold, feature, child = read_node(tree, slot)
                add_leaf(tree, slot, outputs)
        row += grid_threads()
