"""Walk blocks of rows through the trees."""

import numpy as np
from numba import float64

from gpuens_kernels.cpu.compiler import compiled, pointers, prefetch, words_at
from gpuens_kernels.cpu.threads import Queue, share
from gpuens_kernels.interface import MAX_MAGNITUDE, Trees, ValueOutOfRange
from gpuens_kernels.jit import inline
from gpuens_kernels.plan import float_type, runs
from gpuens_kernels.pointers import F64s, Floats, I64s
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import add_leaf, column_of, next_node, read_node

_BLOCK = 256  # rows that descend a tree together, hiding each other's cache misses
_TASK_BYTES = 2**20  # of X, walked through one tree before the next tree is fetched
_TASK_WALKS = 2**22


def predict_sums(trees: Trees, n_outputs: int, X: np.ndarray, n_threads: int) -> np.ndarray:
    """Implement `Backend.predict`."""
    sums = np.zeros((len(X), n_outputs))
    dtype = np.dtype(float_type(X.dtype))

    def work(parts: Queue[slice]) -> None:
        for part in parts:
            block = np.ascontiguousarray(X[part], dtype).view()
            block.flags.writeable = False  # so that one compiled kernel serves read-only input too
            bad_column = compiled(_add_trees, dtype)(trees.addresses, block, sums[part], np.empty(2 * _BLOCK, np.int64))
            if bad_column >= 0:
                raise ValueOutOfRange(bad_column)

    most = min(_TASK_BYTES // (X.shape[1] * dtype.itemsize), _TASK_WALKS // len(trees))
    share(runs(len(X), min(max(most, _BLOCK), -(-len(X) // n_threads))), work, n_threads)
    return sums


@inline
def _add_tree(nodes: I64s, X: Floats, n_columns: int, size: int, sums: F64s, n_outputs: int, scratch: I64s) -> None:
    """Move every row that is still on a split one level down, until none is. A row's next node is fetched meanwhile."""
    slots, active = scratch, offset(scratch, _BLOCK)  # an active entry is slot << 8 | row
    for row in range(size):
        active[row] = row
    n_active = size
    while n_active:
        kept = 0
        for i in range(n_active):
            slot, row = active[i] >> 8, active[i] & 255
            threshold, feature, child = read_node(nodes, slot)
            following = next_node(float64(X[row * n_columns + max(column_of(feature), 0)]), threshold, feature, child)
            prefetch(nodes, 2 * child)
            slots[row], active[kept] = slot, following << 8 | row
            kept += feature >= 0
        n_active = kept
    for row in range(size):
        add_leaf(nodes, slots[row], offset(sums, row * n_outputs))


def _add_trees(addresses: np.ndarray, X: np.ndarray, sums: np.ndarray, scratch: np.ndarray) -> int:
    """Add the trees' leaves to `sums`. Return a column that holds a value out of range, or −1."""
    (n_rows, n_columns), n_outputs = X.shape, sums.shape[1]
    for cell in range(X.size):
        if abs(pointers(X)[cell]) > MAX_MAGNITUDE:
            return cell % n_columns
    for address in addresses:
        for begin in range(0, n_rows, _BLOCK):
            block, outputs = offset(pointers(X), begin * n_columns), offset(pointers(sums), begin * n_outputs)
            size = min(_BLOCK, n_rows - begin)
            _add_tree(words_at(address), block, n_columns, size, outputs, n_outputs, pointers(scratch))
    return -1
