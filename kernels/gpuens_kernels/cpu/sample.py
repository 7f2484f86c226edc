"""Draw a tree's bootstrap and shuffle its columns."""

import numpy as np

from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.cpu.workspace import Workspace
from gpuens_kernels.interface import Bootstraps
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import Ints, U32s
from gpuens_kernels.rules.draw import listed_feature, repeated
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.random import drawn_row


def drawn_rows(bootstraps: Bootstraps, tree: int) -> np.ndarray:
    """Return the rows of X that a tree drew, in the order drawn."""
    draws = np.arange(bootstraps.n_draws or bootstraps.n_rows)
    if bootstraps.n_draws:
        compiled(_draw)(bootstraps.seed, tree, bootstraps.n_rows, draws)
    return draws if bootstraps.rows is None else bootstraps.rows[draws]


def _draw(seed: int, tree: int, n_rows: int, draws: np.ndarray) -> None:
    for draw in range(draws.size):
        draws[draw] = drawn_row(seed, tree, draw, n_rows)


@inline
def start_tree(job: Job, work: Workspace, order: U32s, pairs: Ints, tree: int) -> tuple[int, int]:
    """Put the root's rows in the first half of the workspace, and return their number and their weight."""
    for entry in range(job.n_varying):
        work.features[entry] = listed_feature(job, tree, entry)

    n_rows, counts = job.codes.n_rows, offset(work.rows, work.capacity)
    for row in range(n_rows):
        counts[row] = job.n_draws == 0
    for draw in range(job.n_draws):
        counts[drawn_row(job.seed, tree, draw, n_rows)] += 1

    size = weight = 0
    for i in range(n_rows):
        row = int(order[i])
        count, counts[row] = int(counts[row]), 0  # `gather` reads past a node's end, and must find row ids there
        work.rows[size] = row
        work.pairs[2 * size], work.pairs[2 * size + 1] = repeated(job, pairs[2 * row], pairs[2 * row + 1], count)
        weight += work.pairs[2 * size]
        size += count > 0
    return size, weight
