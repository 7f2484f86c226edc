"""Draw a tree's bootstrap and shuffle its columns."""

import numpy as np

from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.cpu.threads import Queue, share
from gpuens_kernels.cpu.workspace import Workspace
from gpuens_kernels.interface import Bootstraps
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import Ints, U32s
from gpuens_kernels.rules.draw import drawn_pair, listed_feature
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.random import drawn_row


def drawn_rows(bootstraps: Bootstraps, tree: int) -> np.ndarray:
    """Return the rows of X that a tree drew, in the order drawn."""
    draws = np.arange(bootstraps.n_draws or bootstraps.n_rows)
    if bootstraps.n_draws:
        compiled(_draw)(bootstraps.seed, tree, bootstraps.n_rows, bootstraps.pastes, draws)
    return draws if bootstraps.rows is None else bootstraps.rows[draws]


def _draw(seed: int, tree: int, n_rows: int, pastes: bool, draws: np.ndarray) -> None:
    for draw in range(draws.size):
        draws[draw] = drawn_row(seed, tree, draw, n_rows, pastes)


def class_totals(
    bootstraps: Bootstraps, planes: np.ndarray, weights: np.ndarray, n_planes: int, n_threads: int
) -> np.ndarray:
    """Return the [n_trees, n_planes] weight that each tree draws of each class. `planes` is [n_rows, n_outputs]."""
    totals = np.zeros((len(bootstraps.trees), n_planes), np.int64)
    rows, bootstraps = np.column_stack([weights, planes]).astype(np.int64, order="C"), bootstraps._replace(rows=None)

    def work(indices: Queue[int]) -> None:
        for index in indices:
            compiled(_add_draws)(drawn_rows(bootstraps, bootstraps.trees[index]), rows, totals[index])

    share(range(len(totals)), work, n_threads)
    return totals


def _add_draws(draws: np.ndarray, rows: np.ndarray, totals: np.ndarray) -> None:
    for row in draws:
        for output in range(1, rows.shape[1]):
            totals[rows[row, output]] += rows[row, 0]


@inline
def start_tree(job: Job, work: Workspace, order: U32s, pairs: Ints, tree: int) -> tuple[int, int]:
    """Put the root's rows in the first half of the workspace, and return their number and their weight."""
    for entry in range(job.n_varying):
        work.features[entry] = listed_feature(job, tree, entry)

    n_rows, counts = job.codes.n_rows, offset(work.rows, work.capacity)
    for row in range(n_rows):
        counts[row] = job.n_draws == 0
    for draw in range(job.n_draws):
        counts[drawn_row(job.seed, tree, draw, n_rows, job.pastes)] += 1

    size = weight = 0
    for i in range(n_rows):
        row = int(order[i])
        count, counts[row] = (
            int(counts[row]) * (pairs[2 * row] > 0),
            0,
        )  # `gather` reads past a node's end, and must find row ids there
        work.rows[size] = row
        work.pairs[2 * size], work.pairs[2 * size + 1] = drawn_pair(job, tree, pairs, row, count)
        weight += work.pairs[2 * size] * (count > 0)
        size += count > 0
    return size, weight
