"""A fitted gradient booster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpuens.model.additive import leaf_lists
from gpuens.model.leaves import require_result
from gpuens.model.nodes import Nodes, outline
from gpuens.model.packing import Arrays, expect, is_count, pack_lists, stored, unpack_trees
from gpuens_kernels.cpu.flat import Flat
from gpuens_kernels.cpu.links import add_up
from gpuens_kernels.cpu.tabulate import tabulate
from gpuens_kernels.interface import MAX_CLASSES, MAX_COLUMNS, Backend, Lookups, Trees


@dataclass(frozen=True, eq=False)
class Boosted:
    """Scores are `start` plus the leaves of the trees, in order. A round has a tree for each output, or one."""

    start: np.ndarray  # [n_outputs]
    n_columns: int
    seed: int
    singles: bool  # float32 held every value of X
    trees_per_round: int
    trees: Trees
    rates: np.ndarray  # [n_rounds]  leaves have been multiplied by these
    figures: np.ndarray  # for each node, in pre-order: a split's gain, or a classic leaf's squared error

    def __reduce__(self) -> tuple[Any, ...]:
        return unpack_boosted, pack_boosted(self)

    @property
    def n_outputs(self) -> int:
        return len(self.start)

    @property
    def n_rounds(self) -> int:
        return len(self.rates)

    def of_rounds(self, rounds: range) -> Trees:
        if len(rounds) == self.n_rounds:
            return self.trees
        return Trees(self.trees[rounds.start * self.trees_per_round : rounds.stop * self.trees_per_round])

    def scores(self, backend: Backend, X: Any, start: Any, rounds: range) -> Any:
        """Return [n_rows, n_outputs] scores where X lives: `start`, which has one row or all, plus some rounds."""
        require_result(X, 3 * self.n_outputs)
        if len(rounds) == self.n_rounds and self._lookups:
            return backend.look_up(self._lookups, X, start)
        return backend.predict(self.of_rounds(rounds), self.n_outputs, X, start)

    @cached_property
    def _lookups(self) -> Lookups | None:
        return tabulate(self.trees, self.n_outputs, self.n_outputs // self.trees_per_round)

    def flat(self, some: slice = slice(None)) -> Flat:
        return leaf_lists(Trees(self.trees[some]))

    @cached_property
    def first_nodes(self) -> np.ndarray:
        """Return where each tree's figures start, and where the last one's end."""
        return np.append(0, 1 + 2 * np.array([np.count_nonzero(tree["feature"] >= 0) for tree in self.trees])).cumsum()

    def split_figures(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return every split's column, gain and hessian, and the hessian of its tree."""
        nodes = outline(self.flat())
        is_split, of_trees = nodes.tags >= 0, np.repeat(nodes.weights[nodes.depths == 0], np.diff(self.first_nodes))
        return nodes.tags[is_split] >> 1, self.figures[is_split], nodes.weights[is_split], of_trees[is_split]

    def describe_tree(self, tree: int) -> Nodes:
        """Describe a classic tree, without its rate. A split's value is the mean of its leaves'."""
        flat, rate = self.flat(slice(tree, tree + 1)), self.rates[tree // self.trees_per_round]
        nodes, figures = outline(flat), self.figures[self.first_nodes[tree] : self.first_nodes[tree + 1]]
        values, is_leaf = np.zeros(len(figures)), flat.tags < 0
        values[is_leaf] = flat.amounts / (rate or 1)
        means, impurities = add_up(nodes.rights, np.column_stack([values * nodes.weights, figures])).T / nodes.weights
        return nodes._replace(values=np.where(is_leaf, values, means)[:, None], impurities=impurities)


def extended(model: Boosted, trees: Sequence[np.ndarray], figures: Sequence[np.ndarray], rate: float) -> Boosted:
    rates = np.append(model.rates, np.full(len(trees) // model.trees_per_round, rate))
    return replace(
        model, trees=Trees([*model.trees, *trees]), rates=rates, figures=np.concatenate([model.figures, *figures])
    )


def pack_boosted(model: Boosted) -> tuple[dict[str, Any], Arrays]:
    flat = model.flat()
    arrays = pack_lists(flat) | {
        "amounts": flat.amounts,
        "start": model.start,
        "rates": model.rates,
        "figures": model.figures,
    }
    vector = model.trees_per_round < model.n_outputs
    return {"width": model.n_columns, "seed": model.seed, "singles": model.singles, "vector": vector}, arrays


def unpack_boosted(description: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> Boosted:
    """Undo `pack_boosted`. Every index is checked."""
    start, rates, figures = (stored(arrays, name, np.float64) for name in ("start", "rates", "figures"))
    in_round = 1 if description["vector"] else len(start)
    n_columns, seed, n_trees = description["width"], description["seed"], in_round * len(rates)
    expect(is_count(n_columns, 1, MAX_COLUMNS) and is_count(seed, 0, 2**63 - 1), "sizes")
    expect(0 < n_trees <= len(figures) == len(arrays["tags"]) and len(start) <= MAX_CLASSES, "numbers of trees")
    expect(np.isfinite(start).all(), "values")
    trees = unpack_trees(arrays, np.zeros(n_trees, int), len(start), n_columns)
    return Boosted(start, n_columns, seed, bool(description["singles"]), in_round, trees, rates, figures)
