"""Walk blocks of rows through the trees."""

import numpy as np
from numba import float64

from gpuens_kernels.cpu.compiler import compiled, pointers, prefetch, words_at
from gpuens_kernels.cpu.threads import Queue, share
from gpuens_kernels.interface import MAX_MAGNITUDE, Trees, ValueOutOfRange
from gpuens_kernels.jit import inline
from gpuens_kernels.plan import float_type, runs
from gpuens_kernels.pointers import Floats, I64s
from gpuens_kernels.rules.bits import select
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import add_leaf, column_of, next_node, read_node

_BLOCK = 256  # rows that descend a tree together, hiding each other's cache misses
_LEVELS = 4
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
            if not compiled(_add_trees, dtype)(trees.addresses, block, sums[part], np.empty(4 * _BLOCK, np.int64)):
                raise ValueOutOfRange(int(np.nonzero(np.abs(block) > np.float64(MAX_MAGNITUDE))[1][0]))

    most = min(_TASK_BYTES // (X.shape[1] * dtype.itemsize), _TASK_WALKS // len(trees))
    share(runs(len(X), min(max(most, _BLOCK), -(-len(X) // n_threads))), work, n_threads)
    return sums


@inline
def _step(nodes: I64s, X: Floats, slots: I64s, starts: I64s, count: int, may_be_missing: bool) -> None:
    """Move each of `count` rows one level down, unless it is on a leaf. `starts` tells where in X they begin."""
    for i in range(count):
        threshold, feature, child = read_node(nodes, slots[i])
        x = float64(X[starts[i] + column_of(select(feature < 0, 0, feature))])
        prefetch(nodes, 2 * child)
        slots[i] = select(feature < 0, slots[i], next_node(x, threshold, feature, child, may_be_missing))


@inline
def _descend(nodes: I64s, X: Floats, n_columns: int, size: int, scratch: I64s, may_be_missing: bool) -> None:
    """Put each row's leaf in scratch[:size]. Every few levels, the rows that have reached theirs drop out."""
    leaves, slots, starts, rows = (
        scratch,
        offset(scratch, _BLOCK),
        offset(scratch, 2 * _BLOCK),
        offset(scratch, 3 * _BLOCK),
    )
    for row in range(size):
        slots[row], starts[row], rows[row] = 0, row * n_columns, row
    while size:
        for _ in range(_LEVELS):
            _step(nodes, X, slots, starts, size, may_be_missing)
        kept = 0
        for i in range(size):
            slot, row = slots[i], rows[i]
            leaves[row], slots[kept], starts[kept], rows[kept] = slot, slot, starts[i], row
            kept += read_node(nodes, slot)[1] >= 0
        size = kept


@inline
def _survey(X: Floats, size: int) -> tuple[bool, bool]:
    """Tell whether any cell is out of range, and whether any is missing."""
    out_of_range = missing = False
    for cell in range(size):
        out_of_range |= abs(X[cell]) > MAX_MAGNITUDE
        missing |= X[cell] != X[cell]
    return out_of_range, missing


def _add_trees(addresses: np.ndarray, X: np.ndarray, sums: np.ndarray, scratch: np.ndarray) -> bool:
    """Add the trees' leaves to `sums`, unless X holds a value out of range. Tell whether it does not."""
    (n_rows, n_columns), n_outputs = X.shape, sums.shape[1]
    out_of_range, missing = _survey(pointers(X), X.size)
    if out_of_range:
        return False
    for address in addresses:
        for begin in range(0, n_rows, _BLOCK):
            nodes, block, size = words_at(address), offset(pointers(X), begin * n_columns), min(_BLOCK, n_rows - begin)
            if missing:
                _descend(nodes, block, n_columns, size, pointers(scratch), True)
            else:
                _descend(nodes, block, n_columns, size, pointers(scratch), False)
            for row in range(size):
                add_leaf(nodes, scratch[row], offset(pointers(sums), (begin + row) * n_outputs))
    return True
