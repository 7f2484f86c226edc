"""Walk rows through the trees on the device. CPU counterpart: cpu/predict.py."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import float64

from gpuens_kernels.cuda.device import atomic_min, grid_thread, grid_threads
from gpuens_kernels.cuda.limits import Limits
from gpuens_kernels.cuda.runtime import Gpu
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.interface import MAX_MAGNITUDE, NODE, Trees, ValueOutOfRange
from gpuens_kernels.plan import float_type, runs
from gpuens_kernels.pointers import F64s, Floats, I64s
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import add_leaf, column_of, next_node, read_node


def predict_sums(gpu: Gpu, limits: Limits, trees: Trees, n_outputs: int, X: Any) -> Any:
    """Implement `Backend.predict`. Host rows are sent in parts."""
    if not isinstance(X, np.ndarray):
        return _sums_on_device(gpu, limits, trees, n_outputs, X)
    sums = np.empty((len(X), n_outputs))
    for part in runs(len(X), max(limits.stream_bytes // (8 * (X.shape[1] + n_outputs)), 1)):
        _sums_on_device(gpu, limits, trees, n_outputs, X[part]).get(out=sums[part])
    return sums


def _sums_on_device(gpu: Gpu, limits: Limits, trees: Trees, n_outputs: int, X: Any) -> Any:
    X = gpu.upload(X, float_type(X.dtype))
    n_rows, n_columns = X.shape
    first_bad = gpu.arrays.asarray(np.array([X.size], np.int64))
    gpu.launch(find_out_of_range, gpu.blocks_for(X.size, find_out_of_range.threads), X, X.size, first_bad)
    if (cell := int(first_bad.get()[0])) < X.size:
        raise ValueOutOfRange(cell % n_columns)
    sums, blocks = gpu.arrays.zeros((n_rows, n_outputs), np.float64), gpu.blocks_for(n_rows, add_trees.threads)
    for nodes, starts in _groups(trees, limits.tree_bytes // NODE.itemsize):
        group = gpu.upload(nodes, np.int64), gpu.upload(starts, np.int64), len(starts)
        gpu.launch(add_trees, blocks, *group, X, n_rows, n_columns, sums, n_outputs)
    return sums


def _groups(trees: Trees, n_nodes: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield about `n_nodes` nodes at a time, as words, with the start of each tree among them."""
    starts = np.cumsum([0, *map(len, trees[:-1])])
    firsts = np.unique(starts // n_nodes, return_index=True)[1].tolist()
    for first, end in zip(firsts, [*firsts[1:], len(trees)], strict=True):
        yield np.concatenate([tree.view(np.int64) for tree in trees[first:end]]), starts[first:end] - starts[first]


@kernel(threads=256)
def find_out_of_range(X: Floats, size: int, first_bad: I64s) -> None:
    """Lower `first_bad` to the first cell that no tree can place. Threads stride over the cells."""
    cell = grid_thread()
    while cell < size:
        if abs(float64(X[cell])) > MAX_MAGNITUDE:
            atomic_min(first_bad, 0, cell)
        cell += grid_threads()


@kernel(threads=256)
def add_trees(
    nodes: I64s, starts: I64s, n_trees: int, X: Floats, n_rows: int, n_columns: int, sums: F64s, n_outputs: int
) -> None:
    """Add a group of trees to `sums`, in order. Threads stride over the rows, and each walks all the trees."""
    row = grid_thread()
    while row < n_rows:
        values = offset(X, row * n_columns)
        for index in range(n_trees):
            tree, slot = offset(nodes, 2 * starts[index]), 0
            threshold, feature, child = read_node(tree, slot)
            while feature >= 0:
                slot = next_node(float64(values[column_of(feature)]), threshold, feature, child, True)
                threshold, feature, child = read_node(tree, slot)
            add_leaf(tree, slot, offset(sums, row * n_outputs))
        row += grid_threads()
