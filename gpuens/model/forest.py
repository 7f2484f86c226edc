"""A fitted forest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gpuens.data.arrays import array_library
from gpuens.data.schema import Schema
from gpuens.model.additive import Additive
from gpuens.model.leaves import require_result
from gpuens_kernels.cpu.flat import Flat, flatten
from gpuens_kernels.cpu.sample import drawn_rows
from gpuens_kernels.interface import Backend, Bootstraps, Grown, Impurity, Trees

_SHARE_BITS = 36  # leaves room for 2**27 trees


class Units(NamedTuple):
    """What the fixed-point figures of some trees come to."""

    weight: float  # for each unit of a node's weight
    impurity: float  # scikit-learn's, for each unit of gain over weight
    gain_scale: float  # stored losses are gains times this

    def to_gain(self, impurity: float) -> float:
        return impurity and (impurity / self.impurity if self.impurity else math.inf)


class Stage(NamedTuple):
    """One fit that added trees."""

    bootstraps: Bootstraps
    impurity: Impurity
    units: Units
    singles: bool  # float32 held every value of X


def count_annotations(stages: Sequence[Stage], n_outputs: int) -> np.ndarray:
    """Return the parts that each tree's splits have."""
    parts = [n_outputs * (stage.impurity is Impurity.ABSOLUTE) for stage in stages]
    return np.repeat(parts, [len(stage.bootstraps.trees) for stage in stages])


def gain_shares(added: Sequence[tuple[Grown, Stage]]) -> np.ndarray:
    """Return each column's share of each tree's gain, in fixed point."""
    gains = np.concatenate([grown.gains for grown, _ in added])
    return (gains / np.maximum(gains.sum(axis=1, keepdims=True), 1) * math.ldexp(1.0, _SHARE_BITS)).astype(np.int64)


def leaf_width(n_classes: tuple[int, ...]) -> int:
    """Return the sums that leaves add to. A single output of two classes needs only the share of the second."""
    return 1 if n_classes == (2,) else sum(n_classes) or len(n_classes)


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees whose leaves are averaged."""

    n_classes: tuple[int, ...]  # of each output; 0 for regression
    trees: Trees
    stages: tuple[Stage, ...]
    shares: np.ndarray  # each column's share of a tree's gain, summed over the trees as integers, in any order

    @classmethod
    def empty(cls, n_classes: tuple[int, ...], n_columns: int) -> "Forest":
        return cls(n_classes, Trees(), (), np.zeros(n_columns, np.int64))

    def __reduce__(self) -> tuple[Any, ...]:
        from gpuens.model.packing import pack_forest, unpack_forest  # which import this module

        return unpack_forest, pack_forest(self)

    def extended(self, added: Sequence[tuple[Grown, Stage]]) -> "Forest":
        """Return a forest with more trees."""
        trees = Trees([*self.trees, *(tree for grown, _ in added for tree in grown.trees)])
        shares = self.shares + gain_shares(added).sum(axis=0)
        return Forest(self.n_classes, trees, (*self.stages, *(stage for _, stage in added)), shares)

    @property
    def bootstraps(self) -> list[Bootstraps]:
        return [stage.bootstraps for stage in self.stages]

    def stage_of(self, tree: int) -> Stage:
        return next(stage for stage in self.stages if tree in stage.bootstraps.trees)

    @cached_property
    def annotations(self) -> np.ndarray:
        return count_annotations(self.stages, len(self.n_classes))

    def flat(self, some: slice = slice(None)) -> Flat:
        return flatten(Trees(self.trees[some]), self.annotations[some])

    def additive(self, schema: Schema, classes: list[np.ndarray]) -> Additive:
        width, link = leaf_width(self.n_classes), "shares" if classes else "none"
        return Additive(self.trees, width, np.zeros(width), len(self.trees), link, schema, classes)

    def importances(self) -> np.ndarray:
        return self.shares / max(self.shares.sum(), 1)

    def drawn_rows(self) -> list[np.ndarray]:
        """Return the rows of X that each tree drew."""
        return [drawn_rows(fit, tree).astype(np.int32) for fit in self.bootstraps for tree in fit.trees]

    def mean(self, backend: Backend, X: Any) -> list[Any]:
        """Return each output's [n_rows] predictions or [n_rows, n_classes] probabilities, where X lives."""
        width = leaf_width(self.n_classes)
        require_result(X, 2 * width)
        return self.by_output(backend.predict(self.trees, width, X) / len(self.trees))

    def out_of_bag_sums(self, backend: Backend, X: Any, bootstraps: Sequence[Bootstraps]) -> np.ndarray:
        """Return `Backend.out_of_bag` of the training X, for some of the trees."""
        require_result(X, 3 * leaf_width(self.n_classes))
        X = X.tocsr() if scipy.sparse.issparse(X) else X
        return backend.out_of_bag(self.trees, leaf_width(self.n_classes), X, bootstraps)

    def means_of(self, sums: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Return `mean` over the trees that did not draw each row, and where there are any."""
        counts = sums[:, -1:]
        return self.by_output(sums[:, :-1] / np.where(counts > 0, counts, np.nan)), counts[:, 0] > 0

    def by_output(self, means: Any) -> list[Any]:
        """Divide the means of leaves into each output's predictions or probabilities."""
        if not self.n_classes[0]:
            return [means[:, output] for output in range(len(self.n_classes))]
        if self.n_classes == (1,):
            return [1.0 - means]
        if self.n_classes == (2,):
            return [array_library(means).concatenate([1.0 - means, means], axis=1)]
        return [means[:, begin:end] for begin, end in pairwise([0, *accumulate(self.n_classes)])]
