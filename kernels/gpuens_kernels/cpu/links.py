"""Walks over trees that are listed in pre-order, back to back. A split's left child is the next node."""

import numpy as np

from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.rules.bits import select


def link(tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's right child, or −1 for a leaf, and its depth."""
    rights, depths = np.full(len(tags), -1), np.zeros(len(tags), np.int64)
    compiled(_link)(tags, rights, depths, np.empty(len(tags), np.int64))
    return rights, depths


def add_up(rights: np.ndarray, figures: np.ndarray) -> np.ndarray:
    """Return each node's row of figures plus those of all nodes below it."""
    sums = np.array(figures, np.float64, order="C")
    compiled(_add_up)(rights, sums)
    return sums


def list_paths(rights: np.ndarray, roots: np.ndarray, leaves: np.ndarray, size: int) -> np.ndarray:
    """Return the `size` nodes on the ways to the [n_rows, n_trees] leaves, row by row."""
    nodes = np.empty(size, np.int32 if max(size, len(rights)) < 2**31 else np.int64)  # the type that SciPy wants
    compiled(_list_paths, nodes.dtype)(rights, roots, leaves, nodes)
    return nodes


def _link(tags: np.ndarray, rights: np.ndarray, depths: np.ndarray, stack: np.ndarray) -> None:
    height = 0
    for node in range(len(tags)):
        if tags[node] >= 0:
            stack[height], height, depths[node + 1] = node, height + 1, depths[node] + 1
        elif height:
            height -= 1
            rights[stack[height]], depths[node + 1] = node + 1, depths[stack[height]] + 1


def _add_up(rights: np.ndarray, sums: np.ndarray) -> None:
    for node in range(len(rights) - 1, -1, -1):
        for column in range(sums.shape[1] if rights[node] >= 0 else 0):
            sums[node, column] += sums[node + 1, column] + sums[rights[node], column]


def _list_paths(rights: np.ndarray, roots: np.ndarray, leaves: np.ndarray, nodes: np.ndarray) -> None:
    count = 0
    for row in range(leaves.shape[0]):
        for tree in range(leaves.shape[1]):
            node, leaf = roots[tree], leaves[row, tree]
            while node != leaf:
                nodes[count], count = node, count + 1
                node = select(rights[node] <= leaf, rights[node], node + 1)
            nodes[count], count = leaf, count + 1
