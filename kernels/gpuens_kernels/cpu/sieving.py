"""Lay trees out as a `Sieve`."""

import numpy as np

from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.cpu.flat import flatten
from gpuens_kernels.cpu.lines import rounded_down
from gpuens_kernels.cpu.sieve import LEFT, RIGHT, SPLIT_WORDS, TEST, Sieve
from gpuens_kernels.interface import Trees

_MOST_GROWTH = 16  # numbers in the tables of leaves, for each that the trees hold
_MOST_NUMBERS = 2**23


def make_sieve(trees: Trees, n_outputs: int) -> Sieve | None:
    """Return None if a tree's leaves add to too wide a choice of outputs. None may have over 2**MOST_PLANES."""
    flat = flatten(trees, np.zeros(len(trees), np.int64))
    splits, first_leaves = np.empty((len(flat.thresholds), SPLIT_WORDS), np.int32), np.zeros(len(trees) + 1, np.int64)
    compiled(_number_leaves)(flat.tags, splits, first_leaves, np.empty(trees.sizes.max(), np.int64))
    first_entries = np.append(0, flat.sizes.cumsum())[first_leaves]
    lowest, highest = (extreme.reduceat(flat.outputs, first_entries[:-1]) for extreme in (np.minimum, np.maximum))
    n_parts = int((highest - lowest).max()) + 1
    if n_parts * len(flat.sizes) > min(_MOST_GROWTH * len(flat.outputs), _MOST_NUMBERS):
        return None
    first_outputs = lowest.clip(max=n_outputs - n_parts).astype(np.int64)
    leaves = np.full((len(flat.sizes), n_parts), -0.0)  # which changes no sum
    parts = flat.outputs - first_outputs.repeat(np.diff(first_entries))
    cells = np.arange(0, leaves.size, n_parts).repeat(flat.sizes) + parts
    if np.bincount(cells).max() > 1:  # no fit lists an output twice in a leaf, but a file could
        return None
    leaves.flat[cells] = flat.amounts
    pairs = np.column_stack([flat.tags[flat.tags >= 0], flat.thresholds]).view(complex)[:, 0]  # which sort as pairs
    tests, splits[:, TEST] = np.unique(pairs, return_inverse=True)
    features, first_tests = np.unique(tests.real.astype(np.int32), return_index=True)
    return Sieve(
        n_trees=len(trees),
        n_parts=n_parts,
        n_lines=len(features),
        features=features,
        first_tests=np.append(first_tests, len(tests)),
        thresholds=rounded_down(tests.imag, np.float64),
        single_thresholds=rounded_down(tests.imag, np.float32),
        order=np.argsort(first_outputs * (n_parts == 1), kind="stable"),
        first_outputs=first_outputs,
        first_leaves=first_leaves,
        splits=splits,
        leaves=leaves,
    )


def _number_leaves(tags: np.ndarray, splits: np.ndarray, first_leaves: np.ndarray, waiting: np.ndarray) -> None:
    """In pre-order, the node after a leaf is the right child of the last split that still waits for one."""
    tree = split = leaf = height = 0
    for tag in tags:
        if tag >= 0:
            splits[split, LEFT], waiting[height] = leaf, split
            split, height = split + 1, height + 1
        elif height:
            leaf, height = leaf + 1, height - 1
            splits[waiting[height], RIGHT] = leaf
        else:
            first_leaves[tree + 1], tree, leaf = first_leaves[tree] + leaf + 1, tree + 1, 0
