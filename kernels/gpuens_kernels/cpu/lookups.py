"""Predict from `Lookups`: each test is put to a block of rows at once, and no row walks a tree."""

import numpy as np

from gpuens_kernels.cpu import simd
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.interface import Lookups
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s, Floats, U32s
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import column_of

LINE = 128  # rows
GROUP = 4  # trees whose leaves are added in one pass


@inline
def _transpose(lookups: Lookups, n_lines: int, X: Floats, n_columns: int, size: int, lines: Floats) -> None:
    """A missing value becomes the infinity of its side."""
    for line in range(n_lines):
        column, missing = column_of(lookups.features[line]), -np.inf if lookups.features[line] & 1 else np.inf
        for row in range(size):
            value = X[row * n_columns + column]
            lines[line * LINE + row] = value if value == value else missing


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
def _table(lookups: Lookups, tree: int) -> F64s:
    return offset(lookups.leaves, lookups.first_leaves[tree] * lookups.n_parts)


@inline
def _add_group(lookups: Lookups, first: int, leaves: U32s, size: int, sums: F64s) -> None:
    if lookups.n_outputs == 1 and first + GROUP <= lookups.n_trees:
        a, b, c, d = (
            _table(lookups, first),
            _table(lookups, first + 1),
            _table(lookups, first + 2),
            _table(lookups, first + 3),
        )
        for row in range(size):
            total = sums[row] + a[leaves[row]] + b[leaves[LINE + row]]
            sums[row] = total + c[leaves[2 * LINE + row]] + d[leaves[3 * LINE + row]]
        return
    for tree in range(first, min(first + GROUP, lookups.n_trees)):
        own, outputs = offset(leaves, (tree - first) * LINE), offset(sums, tree * lookups.n_parts % lookups.n_outputs)
        _add_parts(_table(lookups, tree), lookups.n_parts, own, size, outputs, lookups.n_outputs)


@inline
def _add_parts(table: F64s, n_parts: int, leaves: U32s, size: int, sums: F64s, width: int) -> None:
    for part in range(0, n_parts - 3, 4):
        for row in range(size):
            amounts = simd.load(table, leaves[row] * n_parts + part, 4)
            simd.store(sums, row * width + part, simd.add_floats(simd.load(sums, row * width + part, 4), amounts))
    for part in range(n_parts & -4, n_parts):
        for row in range(size):
            sums[row * width + part] += table[leaves[row] * n_parts + part]


def add_lookups(
    record: Lookups, thresholds: np.ndarray, X: np.ndarray, sums: np.ndarray, lines: np.ndarray, leaves: np.ndarray
) -> None:
    """`thresholds` and the scratch `lines` have the type of X."""
    lookups, (n_rows, n_columns) = pointers(record), X.shape
    for begin in range(0, n_rows, LINE):
        size, own_sums = min(n_rows - begin, LINE), offset(pointers(sums), begin * lookups.n_outputs)
        _transpose(
            lookups, len(record.features), offset(pointers(X), begin * n_columns), n_columns, size, pointers(lines)
        )
        for first in range(0, lookups.n_trees, GROUP):
            for tree in range(first, min(first + GROUP, lookups.n_trees)):
                own = offset(pointers(leaves), (tree - first) * LINE)
                _answer(lookups, pointers(thresholds), tree, pointers(lines), size, own)
            _add_group(lookups, first, pointers(leaves), size, own_sums)
