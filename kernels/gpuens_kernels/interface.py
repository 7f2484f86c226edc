"""The operations that a back end offers, and the records that cross them."""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpuens_kernels.boosting import Booster, Pooling, Problem, Shape
from gpuens_kernels.pointers import F32s, F64s, I32s, I64s, Int32, U8s, U16s

#: A tree is an array of these, root first. rules/nodes.py gives the meaning of the fields.
NODE = np.dtype([("value", np.float64), ("feature", np.int32), ("child", np.uint32)])

MAX_ROWS = 2_000_000_000
MAX_COLUMNS = 1_000_000_000
#: Of all outputs together; a regression target counts as one.
MAX_CLASSES = 1_000_000
#: Differences and sums of larger numbers could overflow.
MAX_MAGNITUDE = 1e300
#: Called, from any thread, with the number of trees that have just been finished and the bytes that they take.
Progress = Callable[[int, int], object]


class ValueOutOfRange(ValueError):
    """X holds a value that no tree can place."""

    def __init__(self, column: int | str) -> None:
        super().__init__(column)

    def __str__(self) -> str:
        return (
            f"Input X contains infinity or a value too large, in column {self.args[0]}. "
            f"Values must be NaN or at most {MAX_MAGNITUDE:g} in magnitude."
        )


class Sparse(NamedTuple):
    """The codes of a table that is mostly gaps. Its columns' tables of bins lie back to back: see rules/table.py."""

    first_bins: I64s  # [n_columns + 1]  from 1 on. A column has a spare place beyond its bins.
    zeros: U16s  # [n_columns]  the code of a gap
    starts: I64s  # [n_rows + 2]  of each row's entries. An extra row has none.
    columns: I32s  # rising within a row
    codes: U16s


class SparseColumns(NamedTuple):
    """The same entries, column by column."""

    starts: I64s  # [n_columns + 1]
    rows: I32s  # rising within a column
    codes: U16s


class Codes(NamedTuple):
    """A table as 16-bit codes, in the back end's memory. rules/codes.py defines them."""

    n_rows: int
    max_bins: Int32
    has_fine: bool
    stride: Int32  # bytes from one row of `coarse` to the next
    knot_bits: Int32  # a bin has 2**knot_bits knots
    coarse: U8s  # [n_rows, stride]  high bytes: the bin
    fine: U8s  # [n_columns, n_rows]  low bytes: the position inside the bin; or empty
    knots: F64s  # [n_columns, knots_per_column]
    centres: F64s  # [n_columns, 256]  the middle of each bin's values
    next_wide: U8s  # [n_columns, 256]  the first bin, from this one on, that holds several values; 255 if none
    sparse: Sparse | None = None  # if so, `coarse` and `fine` have no cells, and the last three are flat


class Table(NamedTuple):
    """The result of `Backend.bin`."""

    codes: Codes
    varying: np.ndarray  # the columns that are not constant
    n_bins: np.ndarray  # [n_columns] int32: those in use, beside the one for missing values
    by_column: Any = None  # on the CPU: a column-major copy of `codes.coarse`, or `SparseColumns`


class Impurity(Enum):
    SQUARED = "squared"  # squared error, and so gini: that of each class's indicator
    ENTROPY = "entropy"
    POISSON = "poisson"
    ABSOLUTE = "absolute"  # on the CPU only


class Statistics(NamedTuple):
    """What trees are fitted to, in fixed point on the host. No tree's sums reach 2**62. Rows take one of three forms.

    pairs    (weight, weight × target), for regression and for two classes as 0 and 1. A hessian and gradient fit too.
    classes  (weight, class), for more classes.
    planes   (weight, 1), for several outputs and for absolute error. A *plane* is one regression target, or one
             class of one output, and a row has an amount in each: rules/planes.py.

    No tree takes a row of weight 0.
    """

    impurity: Impurity
    pairs: np.ndarray  # [n_rows, 2]  int32 if every sum fits, else int64
    n_classes: int  # of all outputs; 0 for regression
    gain_scale: float  # a tree's gains, times this, sum to less than 2**62
    targets: np.ndarray = np.empty(0)  # [n_rows, n_outputs] float64: targets, or classes' planes; else empty
    centres: np.ndarray = np.zeros(1)  # [n_outputs]  a leaf is centre + unit × value / weight, unless it is pure
    unit: float = 1.0
    owners: np.ndarray = np.empty(0, np.int32)  # [n_planes]  each one's output; empty in the other forms
    amounts: np.ndarray = np.empty(0, np.int64)  # [n_rows, n_outputs]  weight × target, for planes of regression


class Pruning(NamedTuple):
    """Growth in two passes: a survey finds the gains, and then only the splits that are to be kept are made."""

    surveys: bool = False  # a split then holds its gain for each unit of its tree's weight, and no threshold
    best_first: int = 0  # a survey need not go beyond this many splits, taken best first; 0 is no limit
    kept: np.ndarray = np.empty(0, np.int64)  # the keys of the nodes that may split, as rules/pruning.py files them


class Growth(NamedTuple):
    """How each tree is grown."""

    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    max_features: int
    n_draws: int  # size of the bootstrap; 0 takes every row once
    random_cuts: bool  # extra trees
    min_gain: float = 0.0  # of a split, for each unit of its tree's weight
    directions: np.ndarray = np.empty(0, np.int32)  # [n_columns]  1 if predictions must rise, −1 if fall; or empty
    class_factors: np.ndarray = np.empty(0)  # [n_trees, n_classes]  on the weights in each tree to grow; or empty
    #: [n_views, n_features]  the column that stands for each feature: tree t takes row t mod n_views. Row 0 counts from
    #: 0, and a feature's columns are all constant or all not. If this is empty, each column is a feature.
    views: np.ndarray = np.empty(0, np.int32)
    pruning: Pruning = Pruning()
    pastes: bool = False  # rows are drawn without replacement
    subspaces: np.ndarray = np.empty(0, np.int32)  # [all trees, any]  the features of each, with repeats; or empty


class Grown(NamedTuple):
    """The result of `Backend.grow`, on the host."""

    trees: list[np.ndarray]  # of NODE
    gains: np.ndarray  # [n_trees, n_columns] int64: the impurity that each column removed, in `gain_scale`


class Bootstraps(NamedTuple):
    """What is needed to draw some trees' rows again."""

    seed: int
    trees: range
    n_draws: int  # 0 if every tree took every row once
    n_rows: int  # that were drawn from
    rows: np.ndarray | None  # their positions in X; None if they are all of it
    pastes: bool = False


def unwatched(n_trees: int, n_bytes: int) -> None:
    """The `Progress` that does nothing."""


class Trees(tuple[np.ndarray, ...]):
    """Finished trees on the host, each a contiguous array of NODE."""

    @cached_property
    def addresses(self) -> np.ndarray:
        """Where each tree lies, so that one kernel call reaches them all."""
        return np.array([tree.ctypes.data for tree in self], np.int64)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.fromiter(map(len, self), np.int64, len(self))

    def derived(self, name: str, make: Callable[[], Any]) -> Any:
        """Return `make()`, which is kept as long as the trees are, but in no copy or pickle of them."""
        if name not in vars(self):
            vars(self)[name] = make()
        return vars(self)[name]

    def __reduce__(self) -> tuple[type, tuple[list[np.ndarray]]]:
        return Trees, (list(self),)  # without the addresses, which a copy does not share


class Lookups(NamedTuple):
    """Boosted trees that each make few distinct *tests*, as symmetric ones do. The answers are the bits of a leaf.

    Tree t adds to `n_parts` outputs, from t × n_parts mod n_outputs on. Its first test gives the highest bit.
    """

    n_trees: int
    n_parts: int
    n_outputs: int
    first_tests: I64s  # [n_trees + 1]
    first_leaves: I64s  # [n_trees + 1]
    lines: I32s  # [tests]  each one's place in `features`
    features: I32s  # the distinct values of 2 × column + missing_left
    thresholds: F64s  # [tests]  at most the largest finite number
    single_thresholds: F32s  # the same, rounded down
    leaves: F64s  # [leaves, n_parts]


class Summaries(NamedTuple):
    """Columns that describe a row's *cell*: its level of one category and, in a combination, its level of another or
    its side of a threshold. rules/summaries.py numbers the cells. One that is not listed gets zeros."""

    keys: (
        I64s  # [n, 4]  the two columns and the levels of each, with one for missing values. A lone column has 1 level.
    )
    thresholds: F64s  # [n]  of a second column of numbers; else NaN
    starts: I64s  # [n + 1, 3]  each one's first place in `cells`, in `values`, and among the columns of the matrix
    cells: I64s  # rising
    values: F32s  # [cells, columns] of each


class Games(NamedTuple):
    """Trees as lists of steps, for their Shapley values. rules/shapley.py gives the meaning of the fields."""

    n_trees: int
    n_parts: int  # outputs that each tree adds to: tree t's are from (first_output + t × n_parts) mod n_outputs on
    first_output: int
    n_outputs: int
    n_columns: int  # that values are given to
    stack_size: int  # numbers that one row needs
    first_steps: I64s  # [n_trees + 1]
    first_points: I64s  # [n_trees + 1]
    steps: I32s  # a split to enter, or ~split to leave
    links: I32s  # [splits, LINK_WORDS]
    figures: F64s  # [splits, FIGURE_WORDS]
    leaves: F64s  # [leaves, n_parts]  in units such that no sum reaches 2**62
    points: F64s  # [points, 2]  of each tree's Gauss-Legendre rule on (0, 1), with their weights


class Pools(NamedTuple):
    """The training rows near each leaf of a forest, as ranks of their targets. rules/pools.py finds their quantiles."""

    n_trees: int
    n_ranks: int
    most_picks: int  # from one tree
    weighted: bool
    roots: I64s  # [n_trees + 1]  each tree's first place in `spans`
    firsts: I64s  # [n_trees + 1]  and in `members`
    spans: I32s  # [slots, 2]  where, among its tree's members, a leaf's neighbours begin; and their number
    members: I32s  # each tree's distinct rows, leaf by leaf from the left, and rising within a leaf
    weights: I32s  # [n_ranks]  or empty


class Truth(NamedTuple):
    """What some rows' predictions are measured against."""

    n_rows: int
    n_targets: int
    targets: F64s  # [n_rows, n_targets]  or one class number, if a row has more predictions than targets
    weighted: bool
    weights: F64s


class Backend(Protocol):
    """One device. Every implementation returns the same bits."""

    @property
    def name(self) -> str:
        """Return "cpu" or "cuda:N"."""

    def bin(self, X: Any, rows: np.ndarray | None, max_bins: int | None = None) -> Table:
        """Encode the given rows of X, or all of them. With `max_bins`, which `boost` needs, there is no fine byte."""

    def load(self, table: Table) -> Table:
        """Take over a table that the CPU has binned."""

    def boost(
        self, table: Table, problem: Problem, shape: Shape, scores: np.ndarray, pooling: Pooling | None = None
    ) -> Booster:
        """Start gradient boosting from these [n_outputs, n_rows] scores, which it may overwrite.

        With `pooling`, the table has a run of the rows, and boosters on the same kind of device have the others.
        """

    def link(self, link: int, scores: Any, weights: np.ndarray) -> Any:
        """Apply a link to each row of scores, in place. They are contiguous, and on this device."""

    def measure(self, truth: Truth, kind: int, parameter: float, predictions: Any) -> float:
        """Return the sum of a metric over [n_rows, width] predictions. Its arrays are all on this device."""

    def summarise(self, summaries: Summaries, matrix: Any) -> None:
        """Fill the last columns of a matrix on this device: column-major on the host, and row-major on a GPU."""

    def hold(self, X: Any) -> Any:
        """Return a dense X on this device if there is room to spare, to predict from it many times."""

    def grow(
        self, table: Table, statistics: Statistics, growth: Growth, seed: int, trees: range, progress: Progress
    ) -> Grown:
        """Sample rows for, and grow, the trees with the given numbers."""

    def grow_in_turn(
        self, table: Table, statistics: Statistics, growth: Growth, seed: int, trees: range
    ) -> Iterator[Grown]:
        """Grow one tree at each step. Between steps, the caller may give `statistics.pairs` other weights in place."""

    def predict(self, trees: Trees, n_outputs: int, X: Any, start: Any = None) -> Any:
        """Return the [n_rows, n_outputs] sums of the trees' leaves, added in tree order, where X lives.

        They are added to `start`, or to zeros. That is on the host or with X, and has one row or all.
        """

    def look_up(self, lookups: Lookups, X: Any, start: Any) -> Any:
        """Return what `predict` does for the trees that these were made from."""

    def apply(self, trees: Trees, X: Any) -> Any:
        """Return the [n_rows, n_trees] int64 slots of the leaves that the rows reach, where X lives."""

    def out_of_bag(self, trees: Trees, n_outputs: int, X: Any, bootstraps: Sequence[Bootstraps]) -> np.ndarray:
        """Do as `predict` on the training X, but leave out the trees that drew a row. A last column counts the others.

        The result is on the host.
        """

    def shapley(self, games: Games, X: Any) -> np.ndarray:
        """Return the [n_rows, n_columns × n_outputs] int64 Shapley values of the trees' sum, on the host."""

    def quantile_ranks(self, trees: Trees, pools: Pools, X: Any, levels: np.ndarray) -> Any:
        """Return the [n_rows, n_levels] int64 ranks at these quantiles of each row's pool, where X lives."""
