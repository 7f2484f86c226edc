"""Predict from small trees with a bit for each row of a block.

Each distinct test is put to the block once, which gives a *mask*. A tree's leaves are numbered from the left, and the
rows that reach a node are kept as a mask under the number of its first leaf. So a split is two bitwise operations.
"""

from typing import NamedTuple

import numpy as np
from numba import uint16

from gpuens_kernels.cpu import simd
from gpuens_kernels.cpu.lines import GROUP, add_group, add_parts, copy_line
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F32s, F64s, Floats, I32s, I64s, U16s
from gpuens_kernels.rules.bits import bit_length
from gpuens_kernels.rules.memory import offset, reinterpret

ROWS, MASK_WORDS = 512, 8
#: A split: its test, its first leaf, and the first leaf of its right child.
TEST, LEFT, RIGHT, SPLIT_WORDS = range(4)
MOST_PLANES = 16


class Sieve(NamedTuple):
    n_trees: int
    n_parts: int  # outputs that each tree adds to
    n_lines: int
    features: I32s  # [n_lines]  the distinct values of 2 × column + missing_left
    first_tests: I64s  # [n_lines + 1]
    thresholds: F64s  # [tests]
    single_thresholds: F32s
    order: I64s  # [n_trees]  in which they are added: that of the model, for each output
    first_outputs: I64s  # [n_trees]
    first_leaves: I64s  # [n_trees + 1]  a tree's first split is its first leaf, less its number
    splits: I32s  # [any, SPLIT_WORDS]  each after its parent
    leaves: F64s  # [any, n_parts]


@inline
def _test_line(line: Floats, size: int, thresholds: Floats, first: int, end: int, masks: I64s) -> None:
    for row in range(0, size, 128):
        low, high, words = simd.load(line, row, 64), simd.load(line, row + 64, 64), offset(masks, row // 64)
        for test in range(first, end):
            threshold = simd.splat(low, thresholds[test])
            words[MASK_WORDS * test] = simd.greater_bits(low, threshold)
            words[MASK_WORDS * test + 1] = simd.greater_bits(high, threshold)


@inline
def _sift(splits: I32s, count: int, masks: I64s, reach: I64s) -> None:
    """Leave the rows of each leaf in `reach`."""
    simd.store(reach, 0, simd.splat(simd.load(reach, 0, 8), -1))
    for index in range(count):
        split = offset(splits, SPLIT_WORDS * index)
        rows = simd.load(reach, MASK_WORDS * split[LEFT], 8)
        right = simd.bitwise_and(rows, simd.load(masks, MASK_WORDS * split[TEST], 8))
        simd.store(reach, MASK_WORDS * split[LEFT], simd.bitwise_xor(rows, right))
        simd.store(reach, MASK_WORDS * split[RIGHT], right)


@inline
def _fold(reach: I64s, count: int, planes: I64s) -> None:
    """Write a *plane* for each bit of a leaf's number: the rows of the leaves that have it."""
    none = simd.splat(simd.load(reach, 0, 8), 0)
    for plane in range(bit_length(count - 1)):
        simd.store(reach, MASK_WORDS * count, none)
        count, odd = (count + 1) >> 1, none
        for pair in range(count):
            second = simd.load(reach, MASK_WORDS * (2 * pair + 1), 8)
            odd = simd.bitwise_or(odd, second)
            simd.store(reach, MASK_WORDS * pair, simd.bitwise_or(simd.load(reach, MASK_WORDS * 2 * pair, 8), second))
        simd.store(planes, MASK_WORDS * plane, odd)


@inline
def _number(planes: I64s, n_planes: int, size: int, leaves: U16s) -> None:
    for row in range(0, size, 64):
        numbers = simd.splat(simd.load(leaves, row, 64), 0)
        for plane in range(n_planes):
            numbers = simd.add_where(numbers, simd.splat(numbers, 1 << plane), planes[MASK_WORDS * plane + row // 64])
        simd.store(leaves, row, numbers)


@inline
def _find_leaves(sieve: Sieve, tree: int, masks: I64s, scratch: I64s, size: int, leaves: U16s) -> None:
    first, reach = sieve.first_leaves[tree], offset(scratch, MASK_WORDS * MOST_PLANES)
    count = sieve.first_leaves[tree + 1] - first
    _sift(offset(sieve.splits, SPLIT_WORDS * (first - tree)), count - 1, masks, reach)
    _fold(reach, count, scratch)
    _number(scratch, bit_length(count - 1), size, leaves)


@inline
def _add_leaves(sieve: Sieve, trees: I64s, count: int, leaves: U16s, size: int, sums: F64s, width: int) -> None:
    starts, outputs = sieve.first_leaves, sieve.first_outputs
    if count == GROUP and sieve.n_parts == 1 and outputs[trees[0]] == outputs[trees[3]]:
        firsts = starts[trees[0]], starts[trees[1]], starts[trees[2]], starts[trees[3]]
        add_group(sieve.leaves, firsts, leaves, ROWS, size, offset(sums, outputs[trees[0]]), width)
        return
    for index in range(count):
        table, own = offset(sieve.leaves, starts[trees[index]] * sieve.n_parts), offset(sums, outputs[trees[index]])
        add_parts(table, sieve.n_parts, offset(leaves, index * ROWS), size, own, width)


def add_sifted(
    record: Sieve, thresholds: np.ndarray, X: np.ndarray, sums: np.ndarray, line: np.ndarray, words: np.ndarray
) -> None:
    """`thresholds` and the scratch `line` have the type of X. `words` has room for `scratch_words`."""
    sieve, (n_rows, n_columns), width = pointers(record), X.shape, sums.shape[1]
    leaves, masks = reinterpret(pointers(words), uint16), offset(pointers(words), GROUP * ROWS // 4)
    scratch = offset(masks, MASK_WORDS * len(thresholds))
    for begin in range(0, n_rows, ROWS):
        size, rows = min(n_rows - begin, ROWS), offset(pointers(X), begin * n_columns)
        for index in range(sieve.n_lines):
            copy_line(sieve.features[index], rows, n_columns, size, pointers(line))
            first, end = sieve.first_tests[index], sieve.first_tests[index + 1]
            _test_line(pointers(line), size, pointers(thresholds), first, end, masks)
        for first in range(0, sieve.n_trees, GROUP):
            trees, count = offset(sieve.order, first), min(sieve.n_trees - first, GROUP)
            for index in range(count):
                _find_leaves(sieve, trees[index], masks, scratch, size, offset(leaves, index * ROWS))
            _add_leaves(sieve, trees, count, leaves, size, offset(pointers(sums), begin * width), width)


def scratch_words(sieve: Sieve) -> int:
    """A group's leaves, the masks, the planes, and the rows of one tree's leaves."""
    n_masks = len(sieve.thresholds) + MOST_PLANES + int(np.diff(sieve.first_leaves).max()) + 1
    return GROUP * ROWS // 4 + MASK_WORDS * n_masks
