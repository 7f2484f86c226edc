"""The bootstrap of docs/architecture.md, in Python's unbounded integers."""

import numpy as np


def splitmix64(state, index):
    z = (state + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def bootstrap_counts(random_state, tree, n_rows, n_draws):
    seed = int(np.random.RandomState(random_state).randint(2**63, dtype=np.int64))
    key = splitmix64(splitmix64(seed, tree), 1)
    return np.bincount([splitmix64(key, draw) * n_rows >> 64 for draw in range(n_draws)], minlength=n_rows)
