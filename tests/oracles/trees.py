"""Check a finished tree against exhaustive search on the raw values."""

from dataclasses import dataclass

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import xlogy


def goes_left(node, X):
    column, missing_left = divmod(int(node["feature"]), 2)
    return np.where(np.isnan(X[:, column]), bool(missing_left), X[:, column] <= node["value"])


def visit(tree, X, rows):
    """Yield each node with its depth and the rows that its thresholds send to it."""
    stack = [(0, 0, rows)]
    while stack:
        slot, depth, rows = stack.pop()
        yield tree[slot], depth, rows
        if tree[slot]["feature"] >= 0:
            left, child = goes_left(tree[slot], X[rows]), int(tree[slot]["child"])
            stack += [(child + 1, depth + 1, rows[~left]), (child, depth + 1, rows[left])]


def leaf_output(tree, node, n_classes):
    """Return a leaf's target for each output or, if `n_classes` is not 0, its share of each class."""
    if node["child"] < 2**31:
        return np.array([1 - node["value"], node["value"]] if n_classes else [node["value"]])
    count, first = divmod(int(node["value"].view(np.int64)), 2**32)
    amounts = np.zeros(n_classes or count)
    amounts[~tree[first : first + count]["feature"] if count else first] = (
        tree[first : first + count]["value"] if count else 1
    )
    return amounts


def predict(trees, X, n_classes, n_outputs=1):
    total = np.zeros((len(X), n_classes or n_outputs))
    for tree in trees:
        for node, _, rows in visit(tree, X, np.arange(len(X))):
            if node["feature"] < 0:
                total[rows] += leaf_output(tree, node, n_classes)
    return (total if n_classes or n_outputs > 1 else total[:, 0]) / len(trees)


def weighted_median(values, weights):
    """Return the middle of the range of points that have the least absolute error."""
    errors = np.abs(values[:, None] - values) @ weights
    best = values[errors <= errors.min() * (1 + 1e-12)]
    return (best.min() + best.max()) / 2


@dataclass
class Problem:
    """What one tree was asked to fit."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    n_classes: int
    criterion: str
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0

    def __post_init__(self):
        """With several outputs, `n_classes` counts the classes of all."""
        self.y = self.y.reshape(len(self.X), -1)
        indicators = [column[:, None] == np.arange(column.max() + 1) for column in self.y.T] if self.n_classes else []
        self.planes = np.hstack(indicators or [self.y]).astype(float)

    def mean(self, rows):
        if self.criterion == "absolute_error":
            return np.array([weighted_median(column, self.weights[rows]) for column in self.planes[rows].T])
        return np.average(self.planes[rows], axis=0, weights=self.weights[rows])

    def loss(self, rows):
        """Return weight × impurity, summed over the outputs."""
        truth, mean = self.planes[rows], self.mean(rows)
        if self.criterion in ("entropy", "poisson"):
            errors = xlogy(truth, truth) - xlogy(truth, mean)
        else:
            errors = np.abs(truth - mean) ** (1 if self.criterion == "absolute_error" else 2)
        return self.weights[rows] @ errors.sum(axis=1)

    def allows(self, rows, left):
        least = self.min_weight_fraction_leaf * self.weights.sum()
        return all(
            side.sum() >= self.min_samples_leaf
            and self.weights[rows[side]].sum() >= least
            and (self.criterion != "poisson" or self.y[rows[side]].any(axis=0).all())
            for side in (left, ~left)
        )

    def partitions(self, rows, columns):
        """Yield every allowed way to send rows left."""
        for values in self.X[rows][:, columns].T:
            for cut in np.unique(values[~np.isnan(values)]):
                for left in values <= cut, (values <= cut) | np.isnan(values):
                    if self.allows(rows, left):
                        yield left

    def must_stop(self, rows, depth):
        return depth == self.max_depth or len(rows) < self.min_samples_split or (self.y[rows] == self.y[rows[0]]).all()

    def check(self, tree, search):
        """Assert that a tree is right, and return the loss that each column removes.

        Each split must be the best of "all" columns or of its "own" column, or with None merely a legal one.
        """
        removed = np.zeros(self.X.shape[1])
        for node, depth, rows in visit(tree, self.X, np.flatnonzero(self.weights)):
            if node["feature"] < 0:
                assert_allclose(leaf_output(tree, node, self.n_classes), self.mean(rows), rtol=1e-9, atol=1e-9)
                assert ~node["feature"] == len(rows)
                if search == "all" and not self.must_stop(rows, depth):
                    assert not list(self.partitions(rows, slice(None))), "a leaf could be split"
                continue
            left, column = goes_left(node, self.X[rows]), node["feature"] // 2
            assert not self.must_stop(rows, depth)
            assert self.allows(rows, left)
            if not np.isnan(self.X[rows, column]).any():
                assert node["feature"] % 2 == (left.sum() > (~left).sum()), "unseen NaN must follow the larger child"
            loss = self.loss(rows[left]) + self.loss(rows[~left])
            if search:
                candidates = self.partitions(rows, slice(None) if search == "all" else [column])
                best = min(self.loss(rows[side]) + self.loss(rows[~side]) for side in candidates)
                assert loss <= best + 1e-8 * self.loss(rows), "a better split exists"
            removed[column] += self.loss(rows) - loss
        return removed
