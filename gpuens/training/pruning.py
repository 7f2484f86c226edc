"""Limit a tree's leaves, or prune it by cost and complexity.

A survey first finds the gains. The host chooses the splits to keep, and a second growth makes only those. A node's
split depends on nothing but its rows and its key, so the result does not depend on how far a device's survey went.
"""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuens_kernels.cpu.pruning import Splits, kept_keys
from gpuens_kernels.interface import Grown, Pruning, Trees
from gpuens_kernels.plan import runs

_SURVEYED_ROWS = 2**25  # rows × trees whose unpruned nodes are held at once
_FEWEST_SURVEYED = 32  # trees, to keep all threads busy


class Cutback(NamedTuple):
    best_first: int  # the most splits; 0 is no limit
    price: float  # of a split, in the units of a survey's gains


def grow_pruned(grow: Callable[[range, Pruning], Grown], seed: int, trees: range, n_rows: int, limit: Cutback) -> Grown:
    parts = []
    for part in runs(len(trees), max(_SURVEYED_ROWS // n_rows, _FEWEST_SURVEYED)):
        surveyed = Trees(grow(trees[part], Pruning(surveys=True, best_first=limit.best_first)).trees)
        kept = kept_keys(surveyed, seed, trees[part], *limit)
        del surveyed
        parts.append(grow(trees[part], Pruning(kept=kept)))
    return Grown([tree for grown in parts for tree in grown.trees], np.concatenate([grown.gains for grown in parts]))


def weakest_links(splits: Splits) -> tuple[np.ndarray, np.ndarray]:
    """Return the prices at which groups of splits are pruned, lowest first, and the gain that each group takes along.

    The group with the highest mean gain either hangs on one that outlasts it, or else goes when its parent's goes.
    """
    gains, parents = splits.gains.tolist(), splits.parents.tolist()
    sizes, leaders, settled = [1] * len(gains), list(range(len(gains))), {-1}
    queue = [(-gain, split, 1) for split, gain in enumerate(gains)]
    heapq.heapify(queue)
    links = []
    while queue:
        negative_mean, group, size = heapq.heappop(queue)
        if size != sizes[group]:
            continue  # it has grown since
        parent = parents[group]
        while parent >= 0 and leaders[parent] != parent:
            leaders[parent] = parent = leaders[leaders[parent]]
        if parent in settled:
            settled.add(group)
            links.append((-negative_mean, gains[group]))
        else:
            leaders[group], gains[parent], sizes[parent] = parent, gains[parent] + gains[group], sizes[parent] + size
            heapq.heappush(queue, (-gains[parent] / sizes[parent], parent, sizes[parent]))
    prices, lost = np.array(sorted(links)).reshape(-1, 2).T
    return prices, lost
