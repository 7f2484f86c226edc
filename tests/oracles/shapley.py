"""Shapley values from their definition: every set of players, each valued by a walk of the trees."""

from itertools import combinations
from math import comb

import numpy as np


def _leaf(tree, slot, width):
    value, weight, amounts = tree["value"][slot], tree["child"][slot], np.zeros(width)
    first, count = int(value.view(np.uint64)) % 2**32, int(value.view(np.uint64)) >> 32
    if weight < 2**31:
        amounts[0] = value
    elif count == 0:
        amounts[first] = 1
    else:
        amounts[~tree["feature"][first : first + count]] = tree["value"][first : first + count]
    return amounts, float((weight % np.uint32(2**31)).view(np.float32))


def _expected(tree, slot, row, known, width):
    """Return the mean leaf, given the `known` columns of the row, and the node's cover."""
    threshold, tag, child = tree[slot].item()
    if tag < 0:
        return _leaf(tree, slot, width)
    (left, a), (right, b) = (_expected(tree, child + side, row, known, width) for side in (0, 1))
    if not known[tag // 2]:
        return (a * left + b * right) / (a + b), a + b
    return left if (tag % 2 if np.isnan(row[tag // 2]) else row[tag // 2] <= threshold) else right, a + b


def brute_force(trees, width, row, origins):
    """Return the [n_columns, width] values of the trees' sum. Two columns that a player depends on share its value."""
    values, owners = np.zeros((origins.max() + 1, width)), [frozenset(pair) for pair in origins.tolist()]
    for tree in trees:
        players = list({owners[tag // 2] for tag in tree["feature"] if tag >= 0})
        sets = [frozenset(some) for size in range(len(players) + 1) for some in combinations(players, size)]
        worth = {some: _expected(tree, 0, row, [owner in some for owner in owners], width)[0] for some in sets}
        for some in sets:
            for player in set(players) - some:
                gain = (worth[some | {player}] - worth[some]) / len(players) / comb(len(players) - 1, len(some))
                values[list(player)] += gain / len(player)
    return values
