"""Turn what either device's `Booster` returns into trees and losses, and apply the rules of rows to host arrays."""

from typing import NamedTuple

import numpy as np

from gpuens_kernels.boosting import Problem, Rounds
from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.cpu.flat import Flat
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.rules.bits import power_of_two
from gpuens_kernels.rules.boost import tree as words
from gpuens_kernels.rules.boost.rows import is_sampled, row_loss, sample_for, scale_shift, weight_of, weight_shift

_FLOAT32 = np.finfo(np.float32)
_UNIT_LIMIT = 2.0**64  # beyond it, covers and gains keep only their ratios: a cover must fit a float32


class Listed(NamedTuple):
    flat: Flat
    figures: np.ndarray  # for each node: a split's gain, or a classic leaf's squared error
    starts: list[int]  # each tree's first node, and the end


def list_trees(rounds: Rounds, n_outputs: int, weight_unit: float) -> Listed:
    """Raise FloatingPointError if a derivative or a leaf was not finite."""
    n_nodes, weight_unit = rounds.states[:, words.N_NODES], min(max(weight_unit, 1 / _UNIT_LIMIT), _UNIT_LIMIT)
    places = np.empty(n_nodes.sum(), np.int64)
    places = places[: compiled(_list_places)(rounds.nodes, places, np.empty(n_nodes.max(), np.int64))]
    nodes = rounds.nodes.reshape(-1, words.NODE_WORDS).take(places, axis=0)
    is_leaf, reals = nodes[:, words.KEPT] == 0, nodes.view(np.float64)
    tags = np.where(is_leaf, ~nodes[:, words.ROWS], 2 * nodes[:, words.COLUMN] + nodes[:, words.TURN]).astype(np.int32)
    n_parts = rounds.values.shape[2]
    amounts = rounds.values.reshape(-1, n_parts).take(places[is_leaf], axis=0).ravel()
    if not (np.isfinite(amounts).all() and np.isfinite(rounds.states.view(np.float64)[:, : words.MAX_H + 1]).all()):
        raise FloatingPointError
    covers = (reals[is_leaf, words.COVER] * weight_unit).clip(_FLOAT32.tiny, _FLOAT32.max).astype(np.float32)
    first_outputs = places[is_leaf] // rounds.nodes.shape[1] * n_parts % n_outputs
    outputs = np.add.outer(first_outputs, np.arange(n_parts), dtype=np.int32).ravel()
    sizes, losses = np.full(len(covers), n_parts, np.int32), np.zeros(len(amounts), np.uint32)
    flat = Flat(tags, reals[~is_leaf, words.THRESHOLD], covers.view(np.uint32), sizes, outputs, amounts, losses)
    starts = np.searchsorted(places // rounds.nodes.shape[1], np.arange(len(n_nodes) + 1))
    return Listed(flat, reals[:, words.GAIN] * weight_unit, starts.tolist())


def _list_places(nodes: np.ndarray, places: np.ndarray, stack: np.ndarray) -> int:
    """List the nodes of each tree in pre-order, but for those that only pass rows on."""
    count = 0
    for tree in range(len(nodes)):
        stack[0], height = words.ROOT, 1
        while height:
            height -= 1
            node = stack[height]
            while nodes[tree, node, words.KEPT] and nodes[tree, node, words.CUT] == words.PASSES:
                node = nodes[tree, node, words.CHILD]
            places[count], count = tree * nodes.shape[1] + node, count + 1
            if nodes[tree, node, words.KEPT]:
                stack[height], stack[height + 1] = nodes[tree, node, words.CHILD] + 1, nodes[tree, node, words.CHILD]
                height += 2
    return count


def round_losses(rounds: Rounds, trees_per_round: int, n_rows: int) -> np.ndarray:
    """Return, for each round of classic boosting, the mean loss in the sample and out of it, and Huber's delta."""
    states = rounds.states[trees_per_round - 1 :: trees_per_round].copy()
    figures = states.view(np.float64)[:, [words.DELTA] * 3].copy()
    compiled(_write_means)(states, n_rows, figures)
    return figures


def _write_means(states: np.ndarray, n_rows: int, figures: np.ndarray) -> None:
    for index in range(len(states)):
        state = states[index]
        for side in range(2):
            mean = state[words.LOSS_IN + side] / state[words.WEIGHT_IN + side]
            figures[index, side] = mean * power_of_two(
                weight_shift(n_rows) - scale_shift(n_rows, state[words.MAX_LOSS])
            )


def mean_loss(problem: Problem, parameter: float, scores: np.ndarray, outside_of: int = -1) -> float:
    """Return a classic loss of [n_outputs, n_rows] scores: over all rows, or over those that a round leaves out."""
    return compiled(_mean_loss)(problem, parameter, np.ascontiguousarray(scores), outside_of)


def _mean_loss(given: Problem, parameter: float, scores: np.ndarray, outside_of: int) -> float:
    problem, n_rows, loss, weight = pointers(given), scores.shape[1], 0.0, 0.0
    sample = sample_for(problem, outside_of)
    for row in range(n_rows):
        if outside_of < 0 or not is_sampled(sample, row):
            loss += row_loss(problem, parameter, pointers(scores), n_rows, row)
            weight += weight_of(problem, row)
    return loss / weight
