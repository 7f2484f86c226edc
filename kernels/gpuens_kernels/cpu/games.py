"""Turn trees that are listed in pre-order into `Games`."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.interface import Games
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s, I32s, I64s
from gpuens_kernels.rules import shapley
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import column_of

_SPLIT, _TURN, _PLAYER, _N_PLAYERS, _PATH_WORDS = range(5)  # of each level of the path at hand


class Outline(NamedTuple):
    """For each node."""

    tags: I32s
    depths: I64s
    thresholds: F64s
    covers: F64s


class _Lists(NamedTuple):
    players: I64s  # for each column of the matrix: its player's number, and the two owners
    last_levels: I64s  # for each player: where on the path it last split, or 0
    path: I64s
    first_steps: I64s
    n_players: I64s  # for each tree: the most on one path
    steps: I32s
    links: I32s
    figures: F64s


def list_games(nodes: Outline, owners: np.ndarray, leaves: np.ndarray, first_output: int, n_outputs: int) -> Games:
    """The columns of the matrix that have the same pair of `owners` are one player."""
    roots, n_columns = np.flatnonzero(nodes.depths == 0), int(owners.max()) + 1
    n_splits, depths = len(nodes.tags) - len(leaves), np.maximum.reduceat(nodes.depths, roots)
    players = np.unique(owners.min(axis=1) * n_columns + owners.max(axis=1), return_inverse=True)[1]
    lists = _Lists(
        players=np.column_stack([players, owners]).astype(np.int64, order="C"),
        last_levels=np.zeros(len(players), np.int64),
        path=np.zeros((depths.max() + 1, _PATH_WORDS), np.int64),
        first_steps=np.zeros(len(roots) + 1, np.int64),
        n_players=np.zeros(len(roots), np.int64),
        steps=np.empty(2 * n_splits, np.int32),
        links=np.empty((n_splits, shapley.LINK_WORDS), np.int32),
        figures=np.empty((n_splits, shapley.FIGURE_WORDS)),
    )
    compiled(_list_steps)(nodes, np.append(roots, len(nodes.tags)), lists)
    n_points = _count_points(lists.n_players)
    return Games(
        n_trees=len(roots),
        n_parts=leaves.shape[1],
        first_output=first_output,
        n_outputs=n_outputs,
        n_columns=n_columns,
        stack_size=int(((depths + 1) * shapley.level_size(n_points, leaves.shape[1])).max()),
        first_steps=lists.first_steps,
        first_points=np.append(0, n_points.cumsum()),
        steps=lists.steps,
        links=lists.links,
        figures=lists.figures,
        leaves=leaves,
        points=np.concatenate(list(map(_quadrature, n_points.tolist()))),
    )


def _count_points(n_players: np.ndarray) -> np.ndarray:
    """Half as many as players are exact. With n points the error is also below 4 exp(−4 n² / players), by Hoeffding's
    bound on the Chebyshev series of a product of linear factors. Beyond 40 players, that reaches 2**-53 sooner."""
    return np.ceil(np.minimum(n_players / 2, np.sqrt(10 * n_players))).astype(np.int64).clip(1)


@cache
def _quadrature(n_points: int) -> np.ndarray:
    points, weights = roots_legendre(n_points)
    return np.column_stack([points + 1, weights]) / 2


@inline
def _list_exits(lists: _Lists, top: int, depth: int, n_steps: int) -> int:
    """Leave the splits of the path that are below this depth. Return the steps so far."""
    for level in range(top, depth, -1):
        place = offset(lists.path, _PATH_WORDS * level)
        lists.last_levels[place[_PLAYER]] = lists.links[shapley.LINK_WORDS * place[_SPLIT] + shapley.EARLIER] >> 1
        lists.steps[n_steps + top - level] = ~place[_SPLIT]
    return n_steps + top - depth


@inline
def _known_share(lists: _Lists, level: int) -> float:
    """Return z after the path's step at a level."""
    if level == 0:
        return 1.0
    place = offset(lists.path, _PATH_WORDS * level)
    figures = offset(lists.figures, shapley.FIGURE_WORDS * place[_SPLIT])
    return figures[shapley.KNOWN_SHARE] * (1.0 - figures[shapley.SHARE] if place[_TURN] else figures[shapley.SHARE])


@inline
def _list_split(lists: _Lists, nodes: Outline, node: int, split: int) -> int:
    """Put a split on the path. Return the players that this then has."""
    level, player = nodes.depths[node] + 1, offset(lists.players, 3 * column_of(nodes.tags[node]))
    links, figures = (
        offset(lists.links, shapley.LINK_WORDS * split),
        offset(lists.figures, shapley.FIGURE_WORDS * split),
    )
    place, above = offset(lists.path, _PATH_WORDS * level), offset(lists.path, _PATH_WORDS * (level - 1))
    earlier, lists.last_levels[player[0]] = lists.last_levels[player[0]], level
    links[shapley.TAG], links[shapley.LEVEL], links[shapley.SIDE] = nodes.tags[node], level, above[_TURN]
    links[shapley.EARLIER] = 2 * earlier + lists.path[_PATH_WORDS * earlier + _TURN]
    links[shapley.OWNER], links[shapley.OTHER_OWNER] = player[1], player[2]
    figures[shapley.THRESHOLD], figures[shapley.KNOWN_SHARE] = nodes.thresholds[node], _known_share(lists, earlier)
    figures[shapley.SHARE] = nodes.covers[node + 1] / nodes.covers[node]
    place[_SPLIT], place[_PLAYER], place[_N_PLAYERS] = split, player[0], above[_N_PLAYERS] + (earlier == 0)
    return place[_N_PLAYERS]


def _list_steps(outline: Outline, roots: np.ndarray, arrays: _Lists) -> None:
    nodes, lists, n_steps, n_splits = pointers(outline), pointers(arrays), 0, 0
    for tree in range(len(roots) - 1):
        top = 0
        for node in range(roots[tree], roots[tree + 1]):
            depth, is_leaf = nodes.depths[node], nodes.tags[node] < 0
            n_steps, top = _list_exits(lists, top, depth, n_steps), depth
            if depth:
                above = offset(lists.path, _PATH_WORDS * depth)
                above[_TURN] = nodes.tags[node - 1] < 0
                child = shapley.LINK_WORDS * above[_SPLIT] + shapley.LEFT + above[_TURN]
                lists.links[child] = node - n_splits if is_leaf else -1
            if not is_leaf:
                lists.n_players[tree] = max(lists.n_players[tree], _list_split(lists, nodes, node, n_splits))
                lists.steps[n_steps], n_steps, n_splits, top = n_splits, n_steps + 1, n_splits + 1, depth + 1
        lists.first_steps[tree + 1] = n_steps = _list_exits(lists, top, 0, n_steps)
