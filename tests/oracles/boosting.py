"""Second-order boosting by exhaustive search on the raw values, one split at a time."""

from dataclasses import dataclass, field, replace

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
    """With a column of g and h for each output, leaves are vectors."""

    X: np.ndarray
    g: np.ndarray
    h: np.ndarray
    max_depth: int = 3
    max_leaves: int = 0
    grow_policy: str = "depthwise"
    min_child_weight: float = 1.0
    gamma: float = 0.0
    significance: float = 0.0
    reg_lambda: float = 1.0
    reg_alpha: float = 0.0
    max_delta_step: float = 0.0
    monotone_constraints: list = field(default_factory=lambda: [0] * 9)
    interaction_constraints: list | None = None

    def cost(self, rows, step):
        return np.sum(self.costs(rows, step))

    def costs(self, rows, step):
        g, h = self.g[rows].sum(axis=0), self.h[rows].sum(axis=0)
        return 2 * g * step + (h + self.reg_lambda) * step**2 + 2 * self.reg_alpha * abs(step)

    def step(self, rows, leaf):
        """The cost is convex, so its least value is at a bound, at its kink, or where one of its two slopes is 0."""
        g, h = self.g[rows].sum(axis=0), self.h[rows].sum(axis=0) + self.reg_lambda
        candidates = np.clip([0 * g, -(g + self.reg_alpha) / h, -(g - self.reg_alpha) / h], leaf.lower, leaf.upper)
        return np.choose(self.costs(rows, candidates).argmin(axis=0), candidates)

    def columns(self, leaf):
        if self.interaction_constraints is None or not leaf.path:
            return range(self.X.shape[1])
        return leaf.path.union(*(group for group in self.interaction_constraints if leaf.path <= set(group)))

    def cuts(self, rows, column):
        """Return which of all rows go left, for each way to cut these."""
        values = self.X[:, column]
        cuts = np.unique(values[rows][~np.isnan(values[rows])])
        return [*(values <= cut for cut in cuts), *(~(values > cut) for cut in [-np.inf, *cuts])]

    def split(self, leaf, column, left):
        """Return the gain and the children, or None if the split is not allowed."""
        sides, direction = (leaf.rows[left[leaf.rows]], leaf.rows[~left[leaf.rows]]), self.monotone_constraints[column]
        if min(self.h[rows].sum(axis=0).mean() for rows in sides) < max(self.min_child_weight, 1e-300):
            return None
        steps = [self.step(rows, leaf) for rows in sides]
        gain = self.cost(leaf.rows, self.step(leaf.rows, leaf)) - sum(map(self.cost, sides, steps))
        noise = np.pi / 2 * abs(self.g).mean() ** 2 / self.h.mean() ** 2 * self.h.min() * np.size(steps[0]) ** 0.5
        least = max(self.gamma, self.significance * noise * (leaf.depth - 1), 1e-9)
        if np.any((steps[1] - steps[0]) * direction < 0) or gain <= least:
            return None
        bounds = [(leaf.lower, np.mean(steps)), (np.mean(steps), leaf.upper)][:: direction or 1]
        bounds = bounds if direction else [(leaf.lower, leaf.upper)] * 2
        return gain, [
            Leaf(rows, leaf.path | {column}, leaf.depth + 1, *own) for rows, own in zip(sides, bounds, strict=True)
        ]

    def splits(self, leaf):
        """Yield each allowed split's gain and children."""
        for column in self.columns(leaf) if leaf.depth < (self.max_depth or np.inf) else ():
            yield from filter(None, (self.split(leaf, column, left) for left in self.cuts(leaf.rows, column)))

    def grow(self):
        """Return the value of each row's leaf."""
        limit, values = self.max_delta_step or np.inf, np.empty(self.g.shape)
        root = Leaf(np.arange(len(self.X)), lower=-limit, upper=limit)
        for leaf in (self.by_levels if self.grow_policy == "symmetric" else self.by_nodes)(root):
            values[leaf.rows] = self.step(leaf.rows, leaf)
        return values

    def by_levels(self, root):
        leaves, path = [root], frozenset()
        for _ in range(min(self.max_depth, int(np.log2(self.max_leaves or 1e9)))):
            levels = [
                (
                    column,
                    [self.split(leaf, column, left) or (0, [replace(leaf, depth=leaf.depth + 1)]) for leaf in leaves],
                )
                for column in self.columns(Leaf(root.rows, path))
                for left in self.cuts(root.rows, column)
            ]
            column, best = max(levels, key=lambda level: sum(gain for gain, _ in level[1]))
            leaves, path = [child for _, children in best for child in children], path | {column}
        return leaves

    def by_nodes(self, root):
        waiting, leaves = [root], []
        while True:
            leaves += [(leaf, max(self.splits(leaf), key=lambda split: split[0], default=None)) for leaf in waiting]
            ranks = {
                index: (-leaf.depth * (self.grow_policy == "depthwise"), split[0])
                for index, (leaf, split) in enumerate(leaves)
                if split
            }
            if not ranks or len(leaves) == self.max_leaves:
                return [leaf for leaf, _ in leaves]
            waiting = leaves.pop(max(ranks, key=ranks.get))[1][1]


def best_constant(loss, y, weights):
    return minimize_scalar(lambda score: weights @ loss(score, y), (-1, 1), tol=1e-12).x
