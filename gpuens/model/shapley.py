"""The Shapley values of a sum of trees. The kernels' rules/shapley.py has the method."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuens.data.memory import require_memory
from gpuens.model.additive import BATCH_NUMBERS, Additive
from gpuens.model.nodes import outline
from gpuens_kernels.cpu.games import Outline, list_games
from gpuens_kernels.interface import Backend, Games

_KEPT_NUMBERS = 2**22  # nodes × parts. A model up to this size keeps its games, so that one row is explained quickly.
_SUM_BITS = 59  # no value is above twice the sum of the trees' largest leaves


class _Batch(NamedTuple):
    games: Games
    shift: int  # its leaves have been multiplied by 2**shift
    means: np.ndarray  # [width]  of its sum, by cover


def shapley_values(additive: Additive, backend: Backend, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the [n_rows, n_columns, width] values of the scores, and the scores' means."""
    shape = X.shape[0], additive.schema.n_columns, additive.width
    require_memory(32 * math.prod(shape), "The result", "Pass fewer rows at a time.")
    is_small = sum(map(len, additive.trees)) * additive.n_parts <= _KEPT_NUMBERS
    batches = additive.trees.derived("games", lambda: list(_batches(additive))) if is_small else _batches(additive)
    values, means = np.empty(0), np.zeros(additive.width)
    for games, shift, own_means in batches:
        own = backend.shapley(games, X).reshape(shape) * (math.ldexp(1.0, -shift) / additive.divisor)
        values, means = np.add(values, own, out=own) if values.size else own, means + own_means
    return values, additive.start + means / additive.divisor


def batch_bytes(additive: Additive) -> int:
    """Return about the most that the games of a batch take."""
    n_nodes = list(map(len, additive.trees))
    return min(sum(n_nodes), max(n_nodes) + BATCH_NUMBERS // additive.n_parts) * (32 + 4 * additive.n_parts)


def _batches(additive: Additive) -> Iterator[_Batch]:
    """Each tree's mean is taken off its leaves, so that a large offset costs no precision."""
    for trees, flat in additive.batches():
        nodes, leaves = outline(flat), additive.leaves(flat)
        owners = (nodes.depths == 0).cumsum()[flat.tags < 0] - 1
        firsts, shares = owners.searchsorted(range(len(trees))), nodes.weights[flat.tags < 0]
        shares /= nodes.weights[nodes.depths == 0][owners]
        own_means = np.add.reduceat(leaves * shares[:, None], firsts)
        leaves -= own_means[owners]
        largest = np.maximum.reduceat(np.abs(leaves).max(axis=1), firsts).sum()
        shift = min(_SUM_BITS - math.frexp(largest)[1], 1000)
        outputs = np.arange(trees.start * additive.n_parts, trees.stop * additive.n_parts) % additive.width
        games = list_games(
            Outline(flat.tags, nodes.depths, nodes.thresholds, np.ascontiguousarray(nodes.weights)),
            additive.schema.origins,
            leaves * math.ldexp(1.0, shift),
            int(outputs[0]),
            additive.width,
        )
        yield _Batch(games, shift, np.bincount(outputs, own_means.ravel(), additive.width))
