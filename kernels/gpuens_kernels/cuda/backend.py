"""A GPU as a `Backend`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpuens_kernels.boosting import Booster, Pooling, Problem, Shape
from gpuens_kernels.cpu.backend import CpuBackend
from gpuens_kernels.cpu.sparse_binning import bin_sparse
from gpuens_kernels.cuda.binning import bin_table, load_table
from gpuens_kernels.cuda.boost.booster import CudaBooster
from gpuens_kernels.cuda.grow import grow_trees
from gpuens_kernels.cuda.limits import NODES_PER_WALK, Limits, current_limits
from gpuens_kernels.cuda.memory import device_memory
from gpuens_kernels.cuda.metrics import metric_total
from gpuens_kernels.cuda.pools import quantile_ranks
from gpuens_kernels.cuda.predict import leaf_slots, link_scores, look_up_sums, out_of_bag_sums, predict_sums
from gpuens_kernels.cuda.runtime import Gpu
from gpuens_kernels.cuda.shapley import shapley_values
from gpuens_kernels.cuda.summaries import summarise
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
    unwatched,
)
from gpuens_kernels.plan import float_type, is_thin

_ROOM_PER_HELD_CELL = 32  # bytes


@dataclass(frozen=True)
class CudaBackend:
    gpu: Gpu
    limits: Limits = field(default_factory=current_limits)
    count_threads: Callable[[], int] = lambda: 1  # for what the host does

    @property
    def name(self) -> str:
        return f"cuda:{self.gpu.index}"

    def _run(self, operation: Callable[..., Any], *arguments: Any) -> Any:
        with self.gpu.current():
            return self.gpu.within_room(self.limits, lambda limits: operation(self.gpu, limits, *arguments))

    def _answer(self, X: Any, operation: Callable[..., Any], *arguments: Any) -> Any:
        """What host rows take is given back at once. A result for device rows comes from the caller's allocator."""
        with nullcontext() if isinstance(X, self.gpu.arrays.ndarray) else device_memory(self.limits.room):
            return self._run(operation, *arguments)

    def _is_sooner_on_host(self, trees: Trees, X: Any) -> bool:
        """Tell whether fetching a few device rows beats sending a large model."""
        walked = max(X.shape[0] * len(trees) * NODES_PER_WALK, self.limits.sent_nodes)
        return isinstance(X, self.gpu.arrays.ndarray) and trees.sizes.sum() > walked

    def _on_host(self, operation: Callable[..., np.ndarray], *arrays: Any) -> Any:
        with self.gpu.current():
            fetched = (array.get() if isinstance(array, self.gpu.arrays.ndarray) else array for array in arrays)
            return self.gpu.copy(operation(CpuBackend(self.count_threads), *fetched))

    def bin(self, X: Any, rows: np.ndarray | None, max_bins: int | None = None) -> Table:
        if is_thin(X):
            return self.load(bin_sparse(X, rows, max_bins, self.count_threads()))
        table = self._run(bin_table, X, rows, max_bins)
        self.gpu.compact()
        return table

    def load(self, table: Table) -> Table:
        return self._run(lambda gpu, limits: load_table(gpu, table))

    def boost(
        self, table: Table, problem: Problem, shape: Shape, scores: np.ndarray, pooling: Pooling | None = None
    ) -> Booster:
        if pooling is None:
            return self._run(CudaBooster, table, problem, shape, scores, None)
        with self.gpu.current():
            room = int(pooling(np.array([min(self.limits.room, self.gpu.free_bytes())]), np.minimum)[0])
            limits = replace(self.limits.within(room), boosted_trees=1)
            return CudaBooster(self.gpu, limits, table, problem, shape, scores, pooling)

    def link(self, link: int, scores: Any, weights: np.ndarray) -> Any:
        with self.gpu.current():
            return link_scores(self.gpu, link, scores, weights)

    def measure(self, truth: Truth, kind: int, parameter: float, predictions: Any) -> float:
        with self.gpu.current():
            return metric_total(self.gpu, truth, kind, parameter, predictions)

    def summarise(self, summaries: Summaries, matrix: Any) -> None:
        with self.gpu.current():
            summarise(self.gpu, summaries, matrix)

    def hold(self, X: Any) -> Any:
        def hold(gpu: Gpu, limits: Limits) -> Any:
            stays = isinstance(X, np.ndarray) and _ROOM_PER_HELD_CELL * X.size > limits.room
            return X if stays else gpu.upload(X, float_type(X.dtype))

        return self._run(hold)

    def grow(
        self, table: Table, statistics: Statistics, growth: Growth, seed: int, trees: range, progress: Progress
    ) -> Grown:
        with self.gpu.current():
            return grow_trees(self.gpu, self.limits, table, statistics, growth, seed, trees, progress)

    def grow_in_turn(
        self, table: Table, statistics: Statistics, growth: Growth, seed: int, trees: range
    ) -> Iterator[Grown]:
        return (self.grow(table, statistics, growth, seed, range(tree, tree + 1), unwatched) for tree in trees)

    def predict(self, trees: Trees, n_outputs: int, X: Any, start: Any = None) -> Any:
        if self._is_sooner_on_host(trees, X):
            return self._on_host(lambda host, rows, start: host.predict(trees, n_outputs, rows, start), X, start)
        return self._answer(X, predict_sums, trees, n_outputs, X, start)

    def look_up(self, lookups: Lookups, X: Any, start: Any) -> Any:
        return self._answer(X, look_up_sums, lookups, X, start)

    def apply(self, trees: Trees, X: Any) -> Any:
        if self._is_sooner_on_host(trees, X):
            return self._on_host(lambda host, rows: host.apply(trees, rows), X)
        return self._answer(X, leaf_slots, trees, X)

    def out_of_bag(self, trees: Trees, n_outputs: int, X: Any, bootstraps: Sequence[Bootstraps]) -> np.ndarray:
        return self._answer(None, out_of_bag_sums, trees, n_outputs, X, bootstraps)

    def shapley(self, games: Games, X: Any) -> np.ndarray:
        return self._answer(None, shapley_values, games, X)

    def quantile_ranks(self, trees: Trees, pools: Pools, X: Any, levels: np.ndarray) -> Any:
        return self._answer(X, quantile_ranks, trees, pools, X, levels)
