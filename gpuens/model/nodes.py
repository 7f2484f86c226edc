"""Every node of a tree with its figures, in pre-order. Those of a split are worked out from the leaves below it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import xlogy

from gpuens.data.memory import require_memory
from gpuens.model.additive import Additive, leaf_lists
from gpuens.model.forest import Forest, leaf_width
from gpuens_kernels.cpu.flat import Flat
from gpuens_kernels.cpu.links import add_up, link, list_paths
from gpuens_kernels.interface import Impurity, Trees


class Nodes(NamedTuple):
    """The left child of a split is the next node. Weights and impurities have the precision of float32."""

    rights: np.ndarray  # −1 for a leaf
    depths: np.ndarray
    tags: np.ndarray  # of a split: 2 × column + missing_left
    thresholds: np.ndarray
    n_rows: np.ndarray  # distinct ones
    weights: np.ndarray
    values: np.ndarray  # [n_nodes, targets or classes of all outputs]
    impurities: np.ndarray  # as scikit-learn defines them


def outline(flat: Flat) -> Nodes:
    """Return the nodes with weights in their stored units, and no values or impurities."""
    (rights, depths), is_leaf = link(flat.tags), flat.tags < 0
    thresholds, counts = np.zeros(len(rights)), np.zeros((len(rights), 2))
    thresholds[~is_leaf] = flat.thresholds
    counts[is_leaf] = np.column_stack([~flat.tags[is_leaf], flat.weights.view(np.float32)])
    n_rows, weights = add_up(rights, counts).T
    return Nodes(rights, depths, flat.tags, thresholds, n_rows.astype(int), weights, np.empty(0), np.empty(0))


def each_tree(additive: Additive) -> Iterator[tuple[Nodes, np.ndarray]]:
    """Yield each tree's outline, and the [n_leaves, n_parts] amounts of its leaves."""
    for tree in additive.trees:
        flat = leaf_lists(Trees([tree]))
        yield outline(flat), additive.leaves(flat)


def describe_tree(forest: Forest, tree: int) -> Nodes:
    flat, stage = forest.flat(slice(tree, tree + 1)), forest.stage_of(tree)
    require_memory(
        32 * len(flat.tags) * leaf_width(forest.n_classes), "A table of this tree's nodes", "Use a smaller tree."
    )
    nodes = outline(flat)
    rights, weights, is_leaf = nodes.rights, nodes.weights, flat.tags < 0
    has_medians = stage.impurity is Impurity.ABSOLUTE
    values, losses = _stored_figures(flat, leaf_width(forest.n_classes), has_medians)
    impurities = losses / weights / stage.units.gain_scale * stage.units.impurity
    if not has_medians:
        shares = weights / weights[0]
        values[~is_leaf] = (add_up(rights, values * shares[:, None]) / shares[:, None])[~is_leaf]
        if forest.n_classes[0]:
            values = np.hstack(forest.by_output(values))
            impurities = _class_impurities(values, len(forest.n_classes), stage.impurity)
        else:
            impurities = _with_spread(impurities, rights, shares, values, stage.impurity)
    return nodes._replace(weights=weights * stage.units.weight, values=values, impurities=impurities)


def _stored_figures(flat: Flat, width: int, annotated: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's amounts and its loss, which are zero for a split unless it is annotated."""
    sizes = np.full(len(flat.tags), width * annotated)
    sizes[flat.tags < 0] = flat.sizes
    owners, values = np.repeat(np.arange(len(sizes)), sizes), np.zeros((len(sizes), width))
    values[owners, flat.outputs] = flat.amounts
    return values, np.bincount(owners, flat.losses.view(np.float32), len(sizes))


def _class_impurities(shares: np.ndarray, n_outputs: int, impurity: Impurity) -> np.ndarray:
    terms = xlogy(shares, shares) / -np.log(2) if impurity is Impurity.ENTROPY else shares * (1 - shares)
    return terms.sum(axis=1) / n_outputs + 0.0


def _with_spread(
    of_leaves: np.ndarray, rights: np.ndarray, shares: np.ndarray, means: np.ndarray, impurity: Impurity
) -> np.ndarray:
    """A split has its children's loss, and that of their means about its own."""
    losses, splits = of_leaves * shares, np.flatnonzero(rights >= 0)
    for children in splits + 1, rights[splits]:
        own, parent = means[children], means[splits]
        spread = xlogy(own, own / parent) - own + parent if impurity is Impurity.POISSON else (own - parent) ** 2
        losses[splits] += shares[children] * spread.mean(axis=1)
    return add_up(rights, losses[:, None])[:, 0] / shares


def decision_paths(forest: Forest, leaves: np.ndarray) -> tuple[scipy.sparse.csr_matrix, np.ndarray]:
    """Return which nodes of all trees each row passes on the way to its leaves, and where each tree's nodes start."""
    rights, depths = link(forest.flat().tags)
    starts = np.append(np.flatnonzero(depths == 0), len(depths))
    leaves = leaves + starts[:-1]
    bounds = np.append(0, (depths[leaves] + 1).sum(axis=1).cumsum())
    require_memory(16 * int(bounds[-1]), "The result", "Pass fewer rows at a time.")
    indices = list_paths(rights, starts, leaves, int(bounds[-1]))
    return scipy.sparse.csr_matrix(
        (np.ones(len(indices), np.intp), indices, bounds), (len(leaves), len(rights))
    ), starts
