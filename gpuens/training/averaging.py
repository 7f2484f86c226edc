"""Train an ensemble whose trees are independent and whose prediction is their mean."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuens.data.memory import require_memory
from gpuens.data.targets import Targets
from gpuens.model.forest import Forest, Stage
from gpuens.training.balancing import class_factors
from gpuens.training.monitoring import watching
from gpuens.training.pruning import Cutback, grow_pruned, weakest_links
from gpuens.training.statistics import make_statistics
from gpuens_kernels import needs
from gpuens_kernels.cpu.pruning import list_splits
from gpuens_kernels.interface import Backend, Bootstraps, Grown, Growth, Impurity, Progress, Pruning, unwatched
from gpuens_kernels.plan import float_type, is_thin

_BYTES_PER_TREE = 200  # beside its nodes


class Recipe(NamedTuple):
    """How to grow trees, in the user's units."""

    growth: Growth
    impurity: Impurity
    max_leaf_nodes: int  # 0 is no limit
    min_impurity_decrease: float
    ccp_alpha: float
    balances: bool  # each tree weighs its own classes
    seed: int


@dataclass
class Trainer:
    """Binned data and its statistics, from which any tree can be grown."""

    backend: Backend
    X: Any
    targets: Targets
    recipe: Recipe
    n_threads: int

    def __post_init__(self) -> None:
        self.reweigh(self.targets.weights)
        self.table = self.backend.bin(self.X, self.targets.rows)

    def reweigh(self, weights: np.ndarray | None) -> None:
        """Give the rows these weights from now on."""
        targets, recipe = self.targets._replace(weights=weights), self.recipe
        self.statistics, self.units = make_statistics(targets, recipe.impurity, recipe.growth.n_draws, recipe.balances)

    def extend(self, forest: Forest, n_trees: int, verbose: bool) -> Forest:
        """Return `forest` grown to `n_trees` trees."""
        trees = range(len(forest.trees), n_trees)
        with watching(len(trees), self.backend.name, verbose) as progress:
            return forest.extended([self.stage(trees, progress)])

    def stage(self, trees: range, progress: Progress = unwatched) -> tuple[Grown, Stage]:
        """Grow the trees with these numbers."""

        def grow(some: range, pruning: Pruning) -> Grown:
            return self._grow(some, pruning, unwatched if pruning.surveys else progress)

        cutback, n_rows = self._cutback, len(self.targets.values)
        grown = grow_pruned(grow, self.recipe.seed, trees, n_rows, cutback) if any(cutback) else grow(trees, Pruning())
        return grown, self.stage_for(trees)

    def stage_for(self, trees: range) -> Stage:
        return Stage(self._bootstraps(trees), self.recipe.impurity, self.units, float_type(self.X.dtype) is np.float32)

    def in_turn(self, trees: range) -> Iterator[Grown]:
        """Grow one tree at each step, from `statistics.pairs` as they are by then."""
        if any(self._cutback):
            return (self.stage(range(tree, tree + 1))[0] for tree in trees)
        return self.backend.grow_in_turn(self.table, self.statistics, self._growth, self.recipe.seed, trees)

    def pruning_path(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each `ccp_alpha` at which the first tree loses splits, and the impurity that comes back."""
        (tree,) = self._grow(range(1), Pruning(surveys=True, best_first=self._most_splits), unwatched).trees
        prices, lost = weakest_links(list_splits(tree, self.recipe.seed, 0, self._most_splits))
        return prices * self.units.impurity, lost * self.units.impurity

    @property
    def _cutback(self) -> Cutback:
        return Cutback(self._most_splits, self.units.to_gain(self.recipe.ccp_alpha))

    @property
    def _growth(self) -> Growth:
        return self.recipe.growth._replace(min_gain=self.units.to_gain(self.recipe.min_impurity_decrease))

    @property
    def _most_splits(self) -> int:
        return max(self.recipe.max_leaf_nodes - 1, 0)

    def _bootstraps(self, trees: range) -> Bootstraps:
        n_draws, n_rows = self.recipe.growth.n_draws, len(self.targets.values)
        return Bootstraps(self.recipe.seed, trees, n_draws, n_rows, self.targets.rows, self.recipe.growth.pastes)

    def _grow(self, trees: range, pruning: Pruning, progress: Progress) -> Grown:
        recipe, growth = self.recipe, self._growth._replace(pruning=pruning)
        if recipe.balances:
            factors = class_factors(self.targets, self.statistics, self._bootstraps(trees), self.n_threads)
            growth = growth._replace(class_factors=factors)
        return self.backend.grow(self.table, self.statistics, growth, recipe.seed, trees, progress)


def require_room(X: Any, n_outputs: int, n_trees: int, n_threads: int) -> None:
    """Refuse a fit whose working memory cannot be had. `n_threads` is 0 if it runs on a GPU."""
    n_rows, n_columns = X.shape
    codes = 2 * needs.sparse_codes(X, None) if is_thin(X) else n_columns * (3 * n_rows + 2**13) * bool(n_threads)
    rows = n_rows * (24 * (1 + n_outputs) + 40 * min(n_threads, n_trees))
    advice = "Use fewer rows, columns, trees or threads."
    require_memory(codes + rows + n_trees * (16 * n_columns + _BYTES_PER_TREE), "This fit", advice)
