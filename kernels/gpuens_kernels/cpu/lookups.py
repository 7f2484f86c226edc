"""Predict from `Lookups`: each test is put to a block of rows at once, and no row walks a tree."""

import numpy as np

from gpuens_kernels.cpu import simd
from gpuens_kernels.cpu.lines import GROUP, add_group, add_parts, copy_line
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.interface import Lookups
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s, Floats, U32s
from gpuens_kernels.rules.memory import offset

LINE = 128  # rows


@inline
def _answer(lookups: Lookups, thresholds: Floats, tree: int, lines: Floats, size: int, leaves: U32s) -> None:
    """Write the number of each row's leaf."""
    for row in range(0, size, 64):
        bits = simd.splat(simd.load(leaves, row, 64), 0)
        for test in range(lookups.first_tests[tree], lookups.first_tests[tree + 1]):
            values = simd.load(lines, lookups.lines[test] * LINE + row, 64)
            bits = simd.shift_in_greater(bits, values, simd.splat(values, thresholds[test]))
        simd.store(leaves, row, bits)


@inline
def _add_leaves(lookups: Lookups, first: int, leaves: U32s, size: int, sums: F64s) -> None:
    starts, n_parts = offset(lookups.first_leaves, first), lookups.n_parts
    if lookups.n_outputs == 1 and first + GROUP <= lookups.n_trees:
        add_group(lookups.leaves, (starts[0], starts[1], starts[2], starts[3]), leaves, LINE, size, sums, 1)
        return
    for index in range(min(GROUP, lookups.n_trees - first)):
        table, outputs = (
            offset(lookups.leaves, starts[index] * n_parts),
            offset(sums, (first + index) * n_parts % lookups.n_outputs),
        )
        add_parts(table, n_parts, offset(leaves, index * LINE), size, outputs, lookups.n_outputs)


def add_lookups(
    record: Lookups, thresholds: np.ndarray, X: np.ndarray, sums: np.ndarray, lines: np.ndarray, leaves: np.ndarray
) -> None:
    """`thresholds` and the scratch `lines` have the type of X."""
    lookups, (n_rows, n_columns) = pointers(record), X.shape
    for begin in range(0, n_rows, LINE):
        size, own_sums = min(n_rows - begin, LINE), offset(pointers(sums), begin * lookups.n_outputs)
        for line in range(len(record.features)):
            rows = offset(pointers(X), begin * n_columns)
            copy_line(lookups.features[line], rows, n_columns, size, offset(pointers(lines), line * LINE))
        for first in range(0, lookups.n_trees, GROUP):
            for tree in range(first, min(first + GROUP, lookups.n_trees)):
                own = offset(pointers(leaves), (tree - first) * LINE)
                _answer(lookups, pointers(thresholds), tree, pointers(lines), size, own)
            _add_leaves(lookups, first, pointers(leaves), size, own_sums)
