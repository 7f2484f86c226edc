"""A fitted forest."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuens.data.arrays import array_library
from gpuens_kernels.cpu.sample import drawn_rows
from gpuens_kernels.interface import Backend, Bootstraps, Grown, Trees

_SHARE_BITS = 36  # leaves room for 2**27 trees


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees whose leaves are averaged. With two classes, leaves hold only the share of the second."""

    n_classes: int  # 0 for regression
    trees: Trees
    bootstraps: tuple[Bootstraps, ...]  # one for each fit that added trees
    shares: np.ndarray  # each column's share of a tree's gain, summed over the trees as integers, in any order

    @classmethod
    def empty(cls, n_classes: int, n_columns: int) -> "Forest":
        return cls(n_classes, Trees(), (), np.zeros(n_columns, np.int64))

    def extended(self, grown: Grown, bootstraps: Bootstraps) -> "Forest":
        """Return a forest with more trees."""
        shares = grown.gains / np.maximum(grown.gains.sum(axis=1, keepdims=True), 1)
        shares = self.shares + (shares * math.ldexp(1.0, _SHARE_BITS)).astype(np.int64).sum(axis=0)
        return Forest(self.n_classes, Trees([*self.trees, *grown.trees]), (*self.bootstraps, bootstraps), shares)

    def importances(self) -> np.ndarray:
        return self.shares / max(self.shares.sum(), 1)

    def drawn_rows(self) -> list[np.ndarray]:
        """Return the rows of X that each tree drew."""
        return [drawn_rows(fit, tree) for fit in self.bootstraps for tree in fit.trees]

    def mean(self, backend: Backend, X: Any) -> Any:
        """Return the [n_rows] predictions or the [n_rows, n_classes] probabilities, where X lives."""
        return self._completed(backend.predict(self.trees, self._n_outputs, X) / len(self.trees))

    def out_of_bag_mean(self, backend: Backend, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return `mean` of the training X over the trees that did not draw each row, and where there are any."""
        sums = backend.out_of_bag(self.trees, self._n_outputs, X, self.bootstraps)
        counts = sums[:, -1:]
        return self._completed(sums[:, :-1] / np.where(counts > 0, counts, np.nan)), counts[:, 0] > 0

    @property
    def _n_outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    def _completed(self, means: Any) -> Any:
        if self.n_classes == 0:
            return means.ravel()
        if self.n_classes == 1:
            return 1.0 - means
        if self.n_classes == 2:
            return array_library(means).concatenate([1.0 - means, means], axis=1)
        return means
