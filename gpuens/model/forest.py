"""A fitted forest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuens.data.arrays import array_library
from gpuens_kernels.interface import Backend, Trees


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees whose leaves are averaged. With two classes, leaves hold only the share of the second."""

    trees: Trees
    n_classes: int  # 0 for regression
    importances: np.ndarray

    def mean(self, backend: Backend, X: Any) -> Any:
        """Return the [n_rows] predictions or the [n_rows, n_classes] probabilities, where X lives."""
        means = backend.predict(self.trees, self.n_classes if self.n_classes > 2 else 1, X) / len(self.trees)
        if self.n_classes == 0:
            return means.ravel()
        if self.n_classes == 1:
            return 1.0 - means
        if self.n_classes == 2:
            return array_library(means).concatenate([1.0 - means, means], axis=1)
        return means
