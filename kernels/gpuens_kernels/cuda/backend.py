"""A GPU as a `Backend`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuens_kernels.boosting import Booster, Problem, Shape
from gpuens_kernels.cuda.binning import bin_table
from gpuens_kernels.cuda.boost.booster import CudaBooster
from gpuens_kernels.cuda.grow import grow_trees
from gpuens_kernels.cuda.limits import Limits, current_limits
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
)
from gpuens_kernels.plan import float_type


@dataclass(frozen=True)
class CudaBackend:
    gpu: Gpu
    limits: Limits = field(default_factory=current_limits)

    @property
    def name(self) -> str:
        return f"cuda:{self.gpu.index}"

    def bin(self, X: Any, rows: np.ndarray | None, max_bins: int | None = None) -> Table:
        with self.gpu.current():
            return bin_table(self.gpu, self.limits, X, rows, max_bins)

    def boost(self, table: Table, problem: Problem, shape: Shape, scores: np.ndarray) -> Booster:
        with self.gpu.current():
            return CudaBooster(self.gpu, self.limits, table, problem, shape, scores)

    def link(self, link: int, scores: Any, weights: np.ndarray) -> Any:
        with self.gpu.current():
            return link_scores(self.gpu, link, scores, weights)

    def summarise(self, summaries: Summaries, matrix: Any) -> None:
        with self.gpu.current():
            summarise(self.gpu, summaries, matrix)

    def hold(self, X: Any) -> Any:
        with self.gpu.current():
            return self.gpu.upload(X, float_type(X.dtype))

    def grow(
        self, table: Table, statistics: Statistics, growth: Growth, seed: int, trees: range, progress: Progress
    ) -> Grown:
        with self.gpu.current():
            return grow_trees(self.gpu, self.limits, table, statistics, growth, seed, trees, progress)

    def predict(self, trees: Trees, n_outputs: int, X: Any, start: Any = None) -> Any:
        with self.gpu.current():
            return predict_sums(self.gpu, self.limits, trees, n_outputs, X, start)

    def look_up(self, lookups: Lookups, X: Any, start: Any) -> Any:
        with self.gpu.current():
            return look_up_sums(self.gpu, self.limits, lookups, X, start)

    def apply(self, trees: Trees, X: Any) -> Any:
        with self.gpu.current():
            return leaf_slots(self.gpu, self.limits, trees, X)

    def out_of_bag(self, trees: Trees, n_outputs: int, X: Any, bootstraps: Sequence[Bootstraps]) -> np.ndarray:
        with self.gpu.current():
            return out_of_bag_sums(self.gpu, self.limits, trees, n_outputs, X, bootstraps)

    def shapley(self, games: Games, X: Any) -> np.ndarray:
        with self.gpu.current():
            return shapley_values(self.gpu, self.limits, games, X)

    def quantile_ranks(self, trees: Trees, pools: Pools, X: Any, levels: np.ndarray) -> Any:
        with self.gpu.current():
            return quantile_ranks(self.gpu, self.limits, trees, pools, X, levels)
