"""The CPU as a `Backend`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from gpuens_kernels.boosting import Booster, Pooling, Problem, Shape
from gpuens_kernels.cpu.binning import bin_table
from gpuens_kernels.cpu.boost.booster import CpuBooster
from gpuens_kernels.cpu.grow import Grower
from gpuens_kernels.cpu.metrics import metric_total
from gpuens_kernels.cpu.pools import quantile_ranks
from gpuens_kernels.cpu.predict import leaf_slots, link_scores, look_up_sums, out_of_bag_sums, predict_sums
from gpuens_kernels.cpu.shapley import shapley_values
from gpuens_kernels.cpu.sparse_binning import bin_sparse
from gpuens_kernels.cpu.summaries import summarise
from gpuens_kernels.interface import (
    Bootstraps,
    Games,
    Grown,
    Growth,
    Lookups,
    Pools,
    Progress,
    Statistics,
    Summaries,
    Table,
    Trees,
    Truth,
)
from gpuens_kernels.plan import is_thin

_WORK_PER_THREAD = 2**12  # cells, or rows × trees, that repay waking a thread
_ROWS_PER_COLUMN = 1000  # that take as long to encode as its bins take to choose
_FEATURES_PER_WORK = 4
_LOOKUPS_PER_WALK = 32
_STEPS_PER_WALK = 16
_TEAM_CELLS_PER_WORK = 8  # threads that share a tree meet at every node


@dataclass(frozen=True)
class CpuBackend:
    """`count_threads` gives the most threads to use. It is not called for work too small to share."""

    count_threads: Callable[[], int]
    name: str = "cpu"

    def bin(self, X: Any, rows: np.ndarray | None, max_bins: int | None = None) -> Table:
        if is_thin(X):
            return bin_sparse(X, rows, max_bins, self._threads_for(X.nnz))
        X = X.tocsc() if scipy.sparse.issparse(X) else X
        return bin_table(X, rows, max_bins, self._threads_for((X.shape[0] + _ROWS_PER_COLUMN) * X.shape[1]))

    def load(self, table: Table) -> Table:
        return table

    def boost(
        self, table: Table, problem: Problem, shape: Shape, scores: np.ndarray, pooling: Pooling | None = None
    ) -> Booster:
        n_threads = self._threads_for(table.codes.n_rows * len(table.n_bins) // _TEAM_CELLS_PER_WORK)
        return CpuBooster(table, problem, shape, scores, n_threads, pooling)

    def link(self, link: int, scores: Any, weights: np.ndarray) -> Any:
        return link_scores(link, scores, weights, self._threads_for(scores.size // 2))

    def measure(self, truth: Truth, kind: int, parameter: float, predictions: Any) -> float:
        return metric_total(truth, kind, parameter, predictions, self._threads_for(truth.n_rows // 2))

    def summarise(self, summaries: Summaries, matrix: Any) -> None:
        summarise(summaries, matrix, self._threads_for(len(matrix) // 4))

    def hold(self, X: Any) -> Any:
        return X

    def grow(
        self, table: Table, statistics: Statistics, growth: Growth, seed: int, trees: range, progress: Progress
    ) -> Grown:
        n_threads = self._threads_for(table.codes.n_rows * len(trees) * -(-growth.max_features // _FEATURES_PER_WORK))
        return Grower(table, statistics, growth, seed, trees).grow(trees, progress, n_threads)

    def grow_in_turn(
        self, table: Table, statistics: Statistics, growth: Growth, seed: int, trees: range
    ) -> Iterator[Grown]:
        return Grower(table, statistics, growth, seed, trees).in_turn(trees)

    def predict(self, trees: Trees, n_outputs: int, X: Any, start: Any = None) -> np.ndarray:
        return predict_sums(trees, n_outputs, X, start, self._threads_for(_walks(X, trees)))

    def look_up(self, lookups: Lookups, X: Any, start: Any) -> np.ndarray:
        return look_up_sums(lookups, X, start, self._threads_for(X.shape[0] * lookups.n_trees // _LOOKUPS_PER_WALK))

    def apply(self, trees: Trees, X: Any) -> np.ndarray:
        return leaf_slots(trees, X, self._threads_for(_walks(X, trees)))

    def out_of_bag(self, trees: Trees, n_outputs: int, X: Any, bootstraps: Sequence[Bootstraps]) -> np.ndarray:
        return out_of_bag_sums(trees, n_outputs, X, bootstraps, self._threads_for(_walks(X, trees)))

    def shapley(self, games: Games, X: Any) -> np.ndarray:
        return shapley_values(games, X, self._threads_for(max(X.shape[0], 8) * len(games.steps) // _STEPS_PER_WALK))

    def quantile_ranks(self, trees: Trees, pools: Pools, X: Any, levels: np.ndarray) -> np.ndarray:
        return quantile_ranks(trees, pools, X, levels, self._threads_for(2 * _walks(X, trees)))

    @cached_property
    def _most_threads(self) -> int:
        return self.count_threads()

    def _threads_for(self, work: int) -> int:
        useful = work // _WORK_PER_THREAD
        return min(useful, self._most_threads) if useful > 1 else 1


def _walks(X: Any, trees: Trees) -> int:
    """Return rows × trees, in which a shallow tree counts for less."""
    return X.shape[0] * len(trees) * min(len(trees[0]).bit_length(), 12) // 12
