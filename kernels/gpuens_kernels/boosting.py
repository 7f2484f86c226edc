"""The records that cross a back end's `boost` and `link`."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpuens_kernels.pointers import F64s, I32s, I64s, Int32

#: Losses. rules/boost/losses.py gives their formulas. With GIVEN, the caller supplies the derivatives.
SQUARED, ABSOLUTE, QUANTILE, HUBER, PSEUDO_HUBER, POISSON, GAMMA, TWEEDIE, GIVEN = range(9)
LOGISTIC, SOFTMAX, EXPONENTIAL = range(9, 12)
#: Links, from a row's scores to its prediction.
TO_EXP, TO_SIGMOID, TO_SHARES, TO_MEDIAN = range(4)
#: (an array, a ufunc) -> that ufunc's reduction over the arrays that all boosters of a fit give at this step.
Pooling = Callable[[np.ndarray, np.ufunc], np.ndarray]


class Problem(NamedTuple):
    """What a booster is fitted to."""

    loss: Int32
    parameter: float  # the loss's quantile, slope, power or step
    n_outputs: Int32  # scores of a row
    targets: F64s  # [n_outputs, n_rows]; for SOFTMAX, [n_rows] classes
    weights: F64s  # [n_rows] in (0, 1], if weighted
    weighted: bool
    uneven: bool  # some weights are too small for packed sums
    classic: bool  # Friedman's method: trees fit the gradient alone, and the loss is measured after each round
    subsample: float
    seed: int
    all_rows: int  # the arrays above have only a run of these, if several boosters share the fit
    first_row: int = 0


class Shape(NamedTuple):
    """How each tree is grown. Amounts are in the units of `Problem.weights`."""

    rate: float
    max_depth: int
    max_splits: int  # 0 is no limit
    by_gain: bool  # under that limit the best split goes first; or else the best of the shallowest
    symmetric: bool  # each level has one cut; there is then no limit but the depth
    vector: bool  # a round has one tree, whose leaves add to every output; or else a tree for each
    min_split: int  # rows
    min_leaf: int
    min_weight: float  # a leaf's hessian
    min_weight_fraction: float
    l1: float
    l2: float
    max_step: float
    min_gain: float  # of a split; if classic, for each unit of its tree's weight
    significance: float  # the least gain of a split, in gains of noise, for each level that it is below the second
    jitter: float  # the greatest share by which a gain is lowered, at random, while cuts are compared
    price: float  # of a leaf in cost-complexity pruning, likewise; if classic
    tree_features: int  # drawn from the columns that vary
    level_features: int  # drawn from those
    node_features: int
    directions: I32s  # [n_columns]  1 if scores must rise, −1 if fall
    n_group_words: int  # 0 if any columns may interact
    groups: I64s  # [n_columns, n_group_words]  a bit for each group that a column is in


class Rounds(NamedTuple):
    """The trees of some rounds as growth leaves them, on the host: see rules/boost/tree.py."""

    states: np.ndarray  # [n_trees, STATE_WORDS]
    nodes: np.ndarray  # [n_trees, any, NODE_WORDS]
    values: np.ndarray  # [n_trees, as many, n_parts]


class Booster(Protocol):
    """A fit in progress. Its rows, scores and derivatives stay on one device."""

    @property
    def batch(self) -> int:
        """Return the rounds that are best run together."""

    @property
    def scores(self) -> Any:
        """Return the [n_outputs, n_rows] scores, on the device."""

    def give(self, gradients: Any, hessians: Any) -> None:
        """Set the next round's unweighted derivatives, which are shaped as the scores."""

    def run(self, rounds: range) -> Rounds:
        """Grow these rounds, and add them to the scores."""
