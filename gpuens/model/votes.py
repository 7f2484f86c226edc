"""AdaBoost's members as trees whose leaves add up to its scores."""

import numpy as np

from gpuens.model.additive import dense_leaves, leaf_lists
from gpuens.model.forest import Forest, leaf_width
from gpuens_kernels.cpu.elementary import logs
from gpuens_kernels.cpu.flat import Flat, unflatten
from gpuens_kernels.interface import Trees

EPSILON = np.finfo(float).eps


def real_votes(shares: np.ndarray) -> np.ndarray:
    """Return SAMME.R's votes for [n, n_classes] probabilities."""
    scores = logs(shares.clip(EPSILON))
    return (shares.shape[1] - 1) * (scores - scores.mean(axis=1, keepdims=True))


def _with_entries(flat: Flat, outputs: np.ndarray, amounts: np.ndarray, n_trees: int, width: int) -> Trees:
    """Return the same trees, whose leaves add these [n_leaves, any] amounts."""
    sizes, losses = np.full(len(amounts), amounts.shape[1], np.int32), np.zeros(amounts.size, np.uint32)
    outputs = np.broadcast_to(outputs, amounts.shape).astype(np.int32, order="C").ravel()
    lists = Flat(flat.tags, flat.thresholds, flat.weights, sizes, outputs, amounts.ravel(), losses)
    return unflatten(lists, np.zeros(n_trees, int), width)


def _owners(flat: Flat) -> np.ndarray:
    """Return the tree of each leaf. A tree ends with the leaf that outnumbers its splits."""
    surplus = np.where(flat.tags < 0, 1, -1).cumsum()
    return np.maximum.accumulate(np.append(0, surplus[:-1]))[flat.tags < 0]


def voting_trees(forest: Forest, weights: np.ndarray, real: bool) -> Trees:
    """Return trees that add a vote for each class: SAMME's weight for the likeliest, or SAMME.R's votes if `real`."""
    flat, (n_classes,) = forest.flat(), forest.n_classes
    (shares,) = forest.by_output(dense_leaves(flat, leaf_width(forest.n_classes)))
    if real:
        return _with_entries(flat, np.arange(n_classes), real_votes(shares), len(forest.trees), n_classes)
    return _with_entries(
        flat, shares.argmax(axis=1)[:, None], weights[_owners(flat), None], len(forest.trees), n_classes
    )


def separate_trees(forest: Forest) -> Trees:
    """Return regression trees that each have an output of their own."""
    flat = leaf_lists(forest.trees)
    return _with_entries(flat, _owners(flat)[:, None], flat.amounts[:, None], len(forest.trees), len(forest.trees))
