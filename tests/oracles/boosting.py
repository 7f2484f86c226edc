"""Second-order boosting by exhaustive search on the raw values, one split at a time."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import minimize_scalar


@dataclass
class Leaf:
    rows: np.ndarray
    path: frozenset = frozenset()  # the columns above it
    depth: int = 0
    lower: float = -np.inf
    upper: float = np.inf


@dataclass
class Grower:
    X: np.ndarray
    g: np.ndarray
    h: np.ndarray
    max_depth: int = 3
    max_leaves: int = 0
    grow_policy: str = "depthwise"
    min_child_weight: float = 1.0
    gamma: float = 0.0
    reg_lambda: float = 1.0
    reg_alpha: float = 0.0
    max_delta_step: float = 0.0
    monotone_constraints: list = field(default_factory=lambda: [0] * 9)
    interaction_constraints: list | None = None

    def cost(self, rows, step):
        g, h = self.g[rows].sum(), self.h[rows].sum()
        return 2 * g * step + (h + self.reg_lambda) * step**2 + 2 * self.reg_alpha * abs(step)

    def step(self, rows, leaf):
        """The cost is convex, so its least value is at a bound, at its kink, or where one of its two slopes is 0."""
        g, h = self.g[rows].sum(), self.h[rows].sum() + self.reg_lambda
        candidates = np.clip([0, -(g + self.reg_alpha) / h, -(g - self.reg_alpha) / h], leaf.lower, leaf.upper)
        return min(candidates, key=lambda step: self.cost(rows, step))

    def columns(self, leaf):
        if self.interaction_constraints is None or not leaf.path:
            return range(self.X.shape[1])
        return leaf.path.union(*(group for group in self.interaction_constraints if leaf.path <= set(group)))

    def splits(self, leaf):
        """Yield each allowed split's gain and children."""
        for column in self.columns(leaf) if leaf.depth < (self.max_depth or np.inf) else ():
            values, direction = self.X[leaf.rows, column], self.monotone_constraints[column]
            cuts = np.unique(values[~np.isnan(values)])
            for left in [*(values <= cut for cut in cuts), *(~(values > cut) for cut in [-np.inf, *cuts])]:
                sides = leaf.rows[left], leaf.rows[~left]
                if min(self.h[rows].sum() for rows in sides) < max(self.min_child_weight, 1e-300):
                    continue
                steps = [self.step(rows, leaf) for rows in sides]
                gain = self.cost(leaf.rows, self.step(leaf.rows, leaf)) - sum(map(self.cost, sides, steps))
                bounds = [(leaf.lower, np.mean(steps)), (np.mean(steps), leaf.upper)][:: direction or 1]
                bounds = bounds if direction else [(leaf.lower, leaf.upper)] * 2
                if (steps[1] - steps[0]) * direction >= 0 and gain > max(self.gamma, 1e-9):
                    yield (
                        gain,
                        [
                            Leaf(rows, leaf.path | {column}, leaf.depth + 1, *own)
                            for rows, own in zip(sides, bounds, strict=True)
                        ],
                    )

    def grow(self):
        """Return the value of each row's leaf."""
        limit = self.max_delta_step or np.inf
        waiting, leaves = [Leaf(np.arange(len(self.X)), lower=-limit, upper=limit)], []
        while True:
            leaves += [(leaf, max(self.splits(leaf), key=lambda split: split[0], default=None)) for leaf in waiting]
            ranks = {
                index: (-leaf.depth * (self.grow_policy == "depthwise"), split[0])
                for index, (leaf, split) in enumerate(leaves)
                if split
            }
            if not ranks or len(leaves) == self.max_leaves:
                break
            waiting = leaves.pop(max(ranks, key=ranks.get))[1][1]
        values = np.empty(len(self.X))
        for leaf, _ in leaves:
            values[leaf.rows] = self.step(leaf.rows, leaf)
        return values


def best_constant(loss, y, weights):
    return minimize_scalar(lambda score: weights @ loss(score, y), (-1, 1), tol=1e-12).x
