"""The first and last steps of the ways to predict that test a block of rows at once, and walk no tree."""

import numpy as np

from gpuens_kernels.cpu import simd
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s, Floats, U32s
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import column_of

GROUP = 4  # trees whose leaves are added in one pass


def rounded_down(thresholds: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
    """Return finite thresholds that send each value of this type the same way."""
    nearest = thresholds.clip(np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
    with np.errstate(over="ignore"):
        return np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)


@inline
def copy_line(feature: int, X: Floats, n_columns: int, size: int, line: Floats) -> None:
    """Copy a column. A missing value becomes the infinity of its side."""
    for row in range(size):
        line[row] = X[row * n_columns + column_of(feature)]
    for row in range(size):
        line[row] = line[row] if line[row] == line[row] else -np.inf if feature & 1 else np.inf


@inline
def add_group(
    tables: F64s, firsts: tuple[int, int, int, int], leaves: U32s, stride: int, size: int, sums: F64s, width: int
) -> None:
    """Add four trees to one output, in order. Each has a run of `tables`, and `stride` of `leaves`."""
    a, b, c, d = (
        offset(tables, firsts[0]),
        offset(tables, firsts[1]),
        offset(tables, firsts[2]),
        offset(tables, firsts[3]),
    )
    row = 0
    while row < size:
        total = sums[row * width] + a[leaves[row]] + b[leaves[stride + row]]
        sums[row * width] = total + c[leaves[2 * stride + row]] + d[leaves[3 * stride + row]]
        row += 1


@inline
def add_parts(table: F64s, n_parts: int, leaves: U32s, size: int, sums: F64s, width: int) -> None:
    """Add one tree to a run of outputs."""
    for part in range(0, n_parts - 3, 4):
        for row in range(size):
            amounts = simd.load(table, leaves[row] * n_parts + part, 4)
            simd.store(sums, row * width + part, simd.add_floats(simd.load(sums, row * width + part, 4), amounts))
    for part in range(n_parts & -4, n_parts):
        for row in range(size):
            sums[row * width + part] += table[leaves[row] * n_parts + part]
