"""Make a forest a quantile regression forest (Meinshausen, 2006), and calibrate it out of bag.

The rows that share a row's leaves are its *pool*. Leaves of one row give too narrow a pool, and large ones mix unlike
rows. So the leaves' place is taken by nodes of the size that gives the least out-of-bag pinball loss, and each level is
moved to where that share of the out-of-bag targets fell in their own pools.
"""

import copy
import math
from typing import Any, NamedTuple

import numpy as np

from gpuens.data.arrays import is_on_gpu, to_host
from gpuens.data.devices import held_rows
from gpuens.model.forest import Forest
from gpuens.model.neighbours import Neighbours
from gpuens.training.averaging import Trainer
from gpuens.training.out_of_bag import in_bag
from gpuens_kernels.cpu.pools import list_members, ranks_at, shares_up_to
from gpuens_kernels.cpu.sample import drawn_rows
from gpuens_kernels.cpu.threads import Queue, share
from gpuens_kernels.interface import Trees
from gpuens_kernels.plan import runs

_NODE_SIZES = 1, 8, 32, 128, 512
_TRIED_LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_MOST_ROWS = 5000  # to calibrate on
_KNOTS = 1001
_WEIGHT_BITS = 30
_MOST_DRAWS = 1.5  # for each row. More leave too few out of bag.
_SLOTS_AT_ONCE = 2**24


class _Listed(NamedTuple):
    outputs: list[Neighbours]  # not yet calibrated
    rows: np.ndarray  # a sample of the training rows
    slots: np.ndarray  # [those rows, n_trees]  −1 where the tree drew the row


def learn_neighbours(forest: Forest, trainer: Trainer) -> list[Neighbours]:
    """A forest that leaves too few rows out of bag is calibrated on a twin that has bootstraps."""
    X = held_rows(trainer.backend, trainer.X, None)
    own = _listed(forest, trainer, X)
    has_own = all(0 < fit.n_draws <= _MOST_DRAWS * fit.n_rows for fit in forest.bootstraps)
    twin = forest if has_own else _bootstrapped(forest, trainer)
    outputs, rows, slots = own if has_own else _listed(twin, trainer, X)
    scored = (slots >= 0).any(axis=1)
    if not scored.any():
        return own.outputs
    rows, slots, targets = rows[scored], slots[scored], trainer.targets
    weights = np.ones(len(rows)) if targets.weights is None else _whole(targets.weights)[rows]
    chosen = (
        _best(neighbours, twin.trees, slots, truth, weights, trainer.n_threads)
        for neighbours, truth in zip(outputs, targets.values[rows].T, strict=True)
    )
    return [  # a node that spans as much holds more rows where trees see more
        kept._replace(most=max(best.most * len(kept.members) // len(best.members), 1), levels=best.levels)
        for kept, best in zip(own.outputs, chosen, strict=True)
    ]


def _bootstrapped(forest: Forest, trainer: Trainer) -> Forest:
    trainer = copy.copy(trainer)
    growth = trainer.recipe.growth._replace(n_draws=len(trainer.targets.values))
    trainer.recipe = trainer.recipe._replace(growth=growth)
    trainer.reweigh(trainer.targets.weights)
    return trainer.extend(Forest.empty(forest.n_classes, len(forest.shares)), len(forest.trees), verbose=False)


def _whole(weights: np.ndarray) -> np.ndarray:
    return np.ldexp(weights, _WEIGHT_BITS - math.frexp(weights.max())[1]).clip(1).astype(np.int32)


def _listed(forest: Forest, trainer: Trainer, X: Any) -> _Listed:
    targets, trees, n_rows = trainer.targets, forest.trees, len(trainer.targets.values)
    orders, places = (
        np.argsort(targets.values.T, kind="stable"),
        np.arange(n_rows) if targets.rows is None else targets.rows,
    )
    rows = np.sort(np.random.RandomState(0).permutation(n_rows)[:_MOST_ROWS])
    members: dict[int, list[np.ndarray]] = {}
    sampled, ranked = np.empty((len(rows), len(trees)), np.int64), places[orders]
    paths, keys = (
        np.zeros(X.shape[0], np.int64),
        np.random.RandomState(0).randint(2**63, size=len(trees), dtype=np.int64),
    )
    for part in runs(len(trees), max(_SLOTS_AT_ONCE // X.shape[0], 1 if is_on_gpu(X) else trainer.n_threads)):
        reached = to_host(trainer.backend.apply(Trees(trees[part]), X))

        paths += reached @ keys[part]

        def work(numbers: Queue[int], reached: np.ndarray = reached, first: int = part.start) -> None:
            for tree in numbers:
                slots = reached[:, tree - first].copy()
                drawn = in_bag(forest, tree, slots, "quantiles=True with warm_start")
                if np.count_nonzero(drawn[places]) < np.count_nonzero(drawn):
                    raise ValueError(
                        "quantiles=True with warm_start needs zero weights in the same places in each fit."
                    )
                sampled[:, tree] = np.where(drawn[places[rows]], -1, slots[places[rows]])
                members[tree] = [list_members(trees[tree], own) for own in np.where(drawn, slots, -1)[ranked]]

        share(range(part.start, part.stop), work, trainer.n_threads)
    outputs = [
        Neighbours(
            targets=targets.values[order, output],
            weights=np.empty(0, np.int32) if targets.weights is None else _whole(targets.weights)[order],
            members=np.concatenate([members[tree][output] for tree in range(len(trees))]),
            most=_NODE_SIZES[0],
            levels=np.array([0.0, 1.0]),
        )
        for output, order in enumerate(orders)
    ]
    _hide_copies(forest, _first_copies(paths[places], targets.values), rows, sampled)
    return _Listed(outputs, rows, sampled)


def _first_copies(paths: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each row's first copy. Rows are copies if they take the same paths, and all that do have one target."""
    _, firsts, groups = np.unique(paths, return_index=True, return_inverse=True)
    is_mixed = np.bincount(groups, (values != values[firsts[groups]]).any(axis=1)) > 0
    return np.where(is_mixed[groups], np.arange(len(paths)), firsts[groups])


def _hide_copies(forest: Forest, firsts: np.ndarray, rows: np.ndarray, slots: np.ndarray) -> None:
    """A row is not out of bag where a copy of it was drawn."""
    for tree in range(len(forest.trees) if (firsts != np.arange(len(firsts))).any() else 0):
        is_drawn = np.zeros(len(firsts), bool)
        is_drawn[firsts[drawn_rows(forest.stage_of(tree).bootstraps._replace(rows=None), tree)]] = True
        slots[is_drawn[firsts[rows]], tree] = -1


def _best(
    neighbours: Neighbours, trees: Trees, slots: np.ndarray, truth: np.ndarray, weights: np.ndarray, n_threads: int
) -> Neighbours:
    """Try each size of node, with the out-of-bag slots of some rows."""
    ranks = np.column_stack([neighbours.targets.searchsorted(truth, side) - 1 for side in ("left", "right")])
    numbers, ties = np.where(slots < 0, -1, np.arange(len(slots))[:, None]), np.random.RandomState(0).random(len(slots))
    tried: dict[int, tuple[float, Neighbours]] = {}

    def work(sizes: Queue[int]) -> None:
        for most in sizes:
            pools = neighbours._replace(most=most).pools(trees, slots)
            below, up_to = shares_up_to(pools, numbers, ranks).T
            candidate = neighbours._replace(most=most, levels=_knots(below + ties * (up_to - below), weights))
            errors = truth[:, None] - neighbours.targets[ranks_at(pools, numbers, candidate.calibrated(_TRIED_LEVELS))]
            losses = errors * (_TRIED_LEVELS - (errors < 0)) * (weights / weights.sum())[:, None]
            tried[most] = math.fsum(losses.ravel()), candidate

    share(_NODE_SIZES, work, n_threads)
    return min((tried[most] for most in _NODE_SIZES), key=lambda pair: pair[0])[1]


def _knots(shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `Neighbours.levels`. Of n equal weights, number i stands at i / (n + 1)."""
    order = np.argsort(shares, kind="stable")
    weights, mean = weights[order].astype(np.int64), weights.sum(dtype=np.int64) / len(weights)
    positions = (weights.cumsum() + (mean - weights) / 2) / (weights.sum() + mean)
    return np.interp(np.linspace(0, 1, _KNOTS), [0, *positions, 1], [0, *shares[order], 1])
