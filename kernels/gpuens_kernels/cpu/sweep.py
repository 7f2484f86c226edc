"""Find the leaves of sparse rows by visiting, at each split, only the entries of its column.

A row is always marked with the leaf that it would reach if all its other cells were gaps. The rows at a split are thus
those whose mark is the split's own, and only one with an entry there can change its mark.
"""

import numpy as np
from numba import float64

from gpuens_kernels.cpu.compiler import words_at
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, U32s
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import add_leaf, column_of, next_node, read_node


@inline
def _follow_gaps(nodes: I64s, size: int, ends: U32s) -> None:
    """Note where gaps lead from each slot. Children come after their parent."""
    for slot in range(size - 1, -1, -1):
        threshold, feature, child = read_node(nodes, slot)
        ends[slot] = ends[next_node(0.0, threshold, feature, child, False)] if feature >= 0 else slot


def add_swept(
    addresses: np.ndarray,
    sizes: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
    ends: np.ndarray,
    marks: np.ndarray,
) -> None:
    """Add the trees' leaves for a matrix in compressed columns. The last two are scratch: for slots, and for rows."""
    for tree in range(len(addresses)):
        nodes = words_at(addresses[tree])
        _follow_gaps(nodes, sizes[tree], pointers(ends))
        marks[:] = ends[0]
        for slot in range(sizes[tree]):
            (threshold, feature, child), own = read_node(nodes, slot), ends[slot]
            column = column_of(max(feature, 0))
            for entry in range(starts[column], starts[column + int(feature >= 0)]):
                if marks[rows[entry]] == own:
                    marks[rows[entry]] = ends[next_node(float64(values[entry]), threshold, feature, child, True)]
        for row in range(len(marks)):
            add_leaf(nodes, marks[row], offset(pointers(sums), row * sums.shape[1]))
