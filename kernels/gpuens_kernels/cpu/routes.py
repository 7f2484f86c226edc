"""Choose the fastest way to add trees' leaves. All give the same bits. Costs are in cycles for each row, on Zen 5."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import float32

from gpuens_kernels.cpu.compiler import compiled, words_at
from gpuens_kernels.cpu.lines import GROUP
from gpuens_kernels.cpu.sieve import ROWS, Sieve
from gpuens_kernels.cpu.sieving import make_sieve
from gpuens_kernels.interface import Trees
from gpuens_kernels.plan import float_type, is_thin
from gpuens_kernels.rules.memory import reinterpret
from gpuens_kernels.rules.nodes import column_of, read_node

WALK, SWEEP, SKIM = "walk", "sweep", "skim"
SWEPT_ROWS = 2**15  # at a time
_FEWEST_ROWS, _FEWEST_WALKS = 32, 2**13  # that repay a look at the trees
_CACHED_COLUMNS = 2048
_SAMPLED_ENTRIES = 2**15
_MOST_TREE_SLOTS, _MOST_SLOTS = 2**13, 2**21  # in a sieve
_FEW_SLOTS, _LAYOUT_COST = 2**18, 300  # a sieve of more is made only for rows that repay each slot's cost


class _Census(NamedTuple):
    walk: float  # the cost of a row like those of the fit
    uses: np.ndarray  # [n_columns]  splits


def choose_route(trees: Trees, n_outputs: int, X: Any) -> Sieve | str:
    n_rows, n_trees = X.shape[0], len(trees)
    if n_rows < _FEWEST_ROWS or (n_rows * n_trees < _FEWEST_WALKS and not is_thin(X)):
        return WALK
    n_slots = int(trees.sizes.sum())
    may_sift = n_trees >= GROUP and n_slots <= _MOST_SLOTS and trees.sizes.max() <= _MOST_TREE_SLOTS
    if not (may_sift or is_thin(X)):
        return WALK
    census = trees.derived("census", partial(_take_census, trees, X.shape[1]))
    cost, route = census.walk, WALK
    if is_thin(X):
        sweep, skim = _sweep_cost(census, n_slots, X) + 4 * n_trees, _skim_cost(census, n_slots, n_trees, X)
        cost *= 1 if X.shape[1] <= _CACHED_COLUMNS else 5  # each step of a walk then misses the cache
        cost, route = min((cost, route), (sweep, SWEEP), (skim, SKIM))
    if (
        may_sift
        and n_rows * cost > (n_slots - _FEW_SLOTS) * _LAYOUT_COST
        and cost > _line_cost(X.shape[1]) * np.count_nonzero(census.uses)
    ):
        sieve = trees.derived("sieve", partial(_useful_sieve, trees, n_outputs, census))
        if sieve and _sieve_cost(sieve, X.shape, float_type(X.dtype)) < cost:
            return sieve
    return route


def _sweep_cost(census: _Census, n_slots: int, X: Any) -> float:
    """Putting the entries in columns costs about as much as spreading them out, which the other ways need."""
    step = X.nnz // _SAMPLED_ENTRIES + 1
    return 2 * step * int(census.uses[X.indices[::step]].sum()) / X.shape[0] + (20 * n_slots + 8 * X.shape[1]) / min(
        X.shape[0], SWEPT_ROWS
    )


def _skim_cost(census: _Census, n_slots: int, n_trees: int, X: Any) -> float:
    """A row's entries are marked for each tree, and it changes chains a few times in each."""
    return census.walk / 3 + n_trees * (4 * X.nnz / X.shape[0] + 100) + 30 * n_slots / min(X.shape[0], SWEPT_ROWS)


def _line_cost(n_columns: int) -> int:
    """In a wide table, few of the columns in use share a cache line."""
    return 2 if n_columns <= _CACHED_COLUMNS else 10


def _sieve_cost(sieve: Sieve, shape: tuple[int, int], dtype: type) -> float:
    n_rows, n_columns = shape
    tests = (
        len(sieve.thresholds) * np.dtype(dtype).itemsize / 40 * max(128 / n_rows, 1)
        + _line_cost(n_columns) * sieve.n_lines
    )
    return tests + 12 * len(sieve.splits) / min(n_rows, ROWS) + (1 + sieve.n_parts / 2) * sieve.n_trees


def _useful_sieve(trees: Trees, n_outputs: int, census: _Census) -> Sieve | None:
    sieve = make_sieve(trees, n_outputs)
    return sieve if sieve and _sieve_cost(sieve, (ROWS, len(census.uses)), np.float32) < census.walk else None


def _take_census(trees: Trees, n_columns: int) -> _Census:
    uses = np.zeros(n_columns, np.int64)
    steps = compiled(_count)(trees.addresses, trees.sizes, uses, np.empty(trees.sizes.max()))
    return _Census(5 * (steps + len(trees)), uses)


def _count(addresses: np.ndarray, sizes: np.ndarray, uses: np.ndarray, weights: np.ndarray) -> float:
    """A tree's mean depth is the weight of its splits over that of its root."""
    steps = 0.0
    for tree in range(len(addresses)):
        nodes, total = words_at(addresses[tree]), 0.0
        for slot in range(sizes[tree] - 1, -1, -1):
            _, feature, child = read_node(nodes, slot)
            weights[slot] = abs(reinterpret(nodes, float32)[4 * slot + 3])
            if feature >= 0:
                weights[slot] = weights[child] + weights[child + 1]
                uses[column_of(feature)], total = uses[column_of(feature)] + 1, total + weights[slot]
        steps += total / weights[0]
    return steps
