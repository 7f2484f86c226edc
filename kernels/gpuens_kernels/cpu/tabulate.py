"""Turn boosted trees into `Lookups`, if they are of that kind."""

import numpy as np

from gpuens_kernels.cpu.compiler import compiled, words_at
from gpuens_kernels.cpu.lines import rounded_down
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.interface import Lookups, Trees
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s, I32s, I64s
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import add_leaf, read_node

_MOST_TESTS = 12  # in a tree
_MOST_GROWTH = 16  # numbers in the tables, for each slot of the trees


def tabulate(trees: Trees, n_outputs: int, n_parts: int) -> Lookups | None:
    sizes, first_tests = trees.sizes, np.zeros(len(trees) + 1, np.int64)
    features, thresholds = np.empty(_MOST_TESTS * len(trees) + 1, np.int32), np.empty(_MOST_TESTS * len(trees) + 1)
    if not compiled(_list_tests)(trees.addresses, sizes, first_tests, features, thresholds):
        return None
    first_leaves = np.append(0, np.cumsum(1 << np.diff(first_tests)))
    if first_leaves[-1] * n_parts > _MOST_GROWTH * sizes.sum():
        return None
    features, thresholds, leaves = (
        features[: first_tests[-1]],
        thresholds[: first_tests[-1]],
        np.empty((first_leaves[-1], n_parts)),
    )
    compiled(_fill)(trees.addresses, first_tests, features, thresholds, leaves, np.zeros(n_outputs))
    distinct, lines = np.unique(features, return_inverse=True)
    doubles, singles = (rounded_down(thresholds, dtype) for dtype in (np.float64, np.float32))
    return Lookups(
        len(trees),
        n_parts,
        n_outputs,
        first_tests,
        first_leaves,
        lines.astype(np.int32),
        distinct,
        doubles,
        singles,
        leaves,
    )


@inline
def _find_test(features: I32s, thresholds: F64s, first: int, end: int, feature: int, threshold: float) -> int:
    while first < end and (features[first] != feature or thresholds[first] != threshold):
        first += 1
    return first


def _list_tests(
    addresses: np.ndarray, sizes: np.ndarray, first_tests: np.ndarray, features: np.ndarray, thresholds: np.ndarray
) -> bool:
    """Tell whether every tree has few."""
    for tree in range(len(addresses)):
        first = end = first_tests[tree]
        for slot in range(sizes[tree]):
            threshold, feature, _ = read_node(words_at(addresses[tree]), slot)
            if (
                feature >= 0
                and _find_test(pointers(features), pointers(thresholds), first, end, feature, threshold) == end
            ):
                if end - first == _MOST_TESTS:
                    return False
                features[end], thresholds[end], end = feature, threshold, end + 1
        first_tests[tree + 1] = end
    return True


@inline
def _leaf_for(nodes: I64s, features: I32s, thresholds: F64s, first: int, end: int, answers: int) -> int:
    slot = 0
    threshold, feature, child = read_node(nodes, slot)
    while feature >= 0:
        slot = child + (answers >> end - 1 - _find_test(features, thresholds, first, end, feature, threshold) & 1)
        threshold, feature, child = read_node(nodes, slot)
    return slot


def _fill(
    addresses: np.ndarray,
    first_tests: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
    outputs: np.ndarray,
) -> None:
    leaf, n_parts = 0, leaves.shape[1]
    for tree in range(len(addresses)):
        nodes, first, end = words_at(addresses[tree]), first_tests[tree], first_tests[tree + 1]
        own = offset(pointers(outputs), tree * n_parts % len(outputs))
        for answers in range(1 << end - first):
            add_leaf(
                nodes,
                _leaf_for(nodes, pointers(features), pointers(thresholds), first, end, answers),
                pointers(outputs),
            )
            for part in range(n_parts):
                leaves[leaf, part], own[part] = own[part], 0.0
            leaf += 1
