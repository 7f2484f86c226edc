"""Take a block of rows down one tree."""

from numba import float64

from gpuens_kernels.cpu.compiler import prefetch
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import Floats, I64s
from gpuens_kernels.rules.bits import bits_float, float_bits, select
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import column_of, next_node, read_node

BLOCK = 256  # rows that descend a tree together, hiding each other's cache misses
_LEVELS = 3  # between looks at which rows have reached a leaf
#: The *crown* is a tree's top levels as a full binary heap, which needs no links. It has four tables.
_CROWN_LEVELS = 8
_CROWN = 2 << _CROWN_LEVELS
_SLOTS, _THRESHOLDS, _COLUMNS, _FEATURES = range(0, 4 * _CROWN, _CROWN)
SCRATCH_WORDS = 4 * BLOCK + 4 * _CROWN


@inline
def build_crown(nodes: I64s, n_rows: int, scratch: I64s) -> tuple[int, bool]:
    """Return the levels that repay their tables over this many rows, and whether the tree goes on below them.

    Both ways from a leaf lead to that leaf.
    """
    crown, levels, splits = offset(scratch, 4 * BLOCK), 0, read_node(nodes, 0)[1] >= 0
    crown[_SLOTS + 1] = 0
    while splits and levels < _CROWN_LEVELS and 8 << levels <= n_rows:
        splits = False
        for place in range(1 << levels, 2 << levels):
            slot = crown[_SLOTS + place]
            threshold, feature, child = read_node(nodes, slot)
            crown[_THRESHOLDS + place], crown[_FEATURES + place] = float_bits(threshold), feature
            crown[_COLUMNS + place] = column_of(max(feature, 0))
            crown[_SLOTS + 2 * place] = select(feature < 0, slot, child)
            crown[_SLOTS + 2 * place + 1] = select(feature < 0, slot, child + 1)
        levels += 1
        for place in range(1 << levels, 2 << levels):
            splits |= read_node(nodes, crown[_SLOTS + place])[1] >= 0
    return levels, splits


@inline
def _down_the_crown(crown: I64s, row: Floats, place: int, may_be_missing: bool) -> int:
    x, threshold = float64(row[crown[_COLUMNS + place]]), bits_float(crown[_THRESHOLDS + place])
    return next_node(x, threshold, crown[_FEATURES + place], 2 * place, may_be_missing)


@inline
def _step(nodes: I64s, X: Floats, slots: I64s, starts: I64s, count: int, may_be_missing: bool) -> None:
    """Move each of `count` rows one level down, unless it is on a leaf. `starts` tells where in X they begin."""
    for i in range(count):
        threshold, feature, child = read_node(nodes, slots[i])
        x = float64(X[starts[i] + column_of(select(feature < 0, 0, feature))])
        slots[i] = slot = select(feature < 0, slots[i], next_node(x, threshold, feature, child, may_be_missing))
        prefetch(nodes, 2 * slot)


@inline
def descend(
    nodes: I64s,
    X: Floats,
    n_columns: int,
    chosen: I64s,
    size: int,
    top: tuple[int, bool],
    scratch: I64s,
    may_be_missing: bool,
) -> None:
    """Put the leaf of each chosen row in scratch[:size]. Every few levels, those that have arrived drop out."""
    leaves, slots, crown = scratch, offset(scratch, BLOCK), offset(scratch, 4 * BLOCK)
    starts, places, kept = offset(scratch, 2 * BLOCK), offset(scratch, 3 * BLOCK), 0
    for i in range(0, size, 4):  # any beyond the last row repeat it
        a, b = offset(X, chosen[i] * n_columns), offset(X, chosen[min(i + 1, size - 1)] * n_columns)
        c, d = offset(X, chosen[min(i + 2, size - 1)] * n_columns), offset(X, chosen[min(i + 3, size - 1)] * n_columns)
        p = q = r = s = 1
        for _ in range(top[0]):
            p, q = _down_the_crown(crown, a, p, may_be_missing), _down_the_crown(crown, b, q, may_be_missing)
            r, s = _down_the_crown(crown, c, r, may_be_missing), _down_the_crown(crown, d, s, may_be_missing)
        leaves[i], leaves[i + 1], leaves[i + 2], leaves[i + 3] = crown[p], crown[q], crown[r], crown[s]
    for i in range(size * top[1]):
        slots[kept], starts[kept], places[kept] = leaves[i], chosen[i] * n_columns, i
        kept += read_node(nodes, leaves[i])[1] >= 0
    while kept:
        size, kept = kept, 0
        for _ in range(_LEVELS):
            _step(nodes, X, slots, starts, size, may_be_missing)
        for i in range(size):
            slot, place = slots[i], places[i]
            leaves[place], slots[kept], starts[kept], places[kept] = slot, slot, starts[i], place
            kept += read_node(nodes, slot)[1] >= 0
