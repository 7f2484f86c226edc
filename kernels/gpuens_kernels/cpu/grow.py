"""Share a batch of trees among threads."""

from itertools import pairwise

import numpy as np

from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.cpu.threads import Queue, share
from gpuens_kernels.cpu.tree import DONE, FRAME, HEIGHT, STATE_WORDS, Task, advance
from gpuens_kernels.cpu.workspace import make_workspace
from gpuens_kernels.interface import NODE, Grown, Growth, Progress, Statistics, Table
from gpuens_kernels.plan import make_job, row_order, rows_per_tree, runs
from gpuens_kernels.rules.job import Job

_ROWS_PER_TASK = 2**15  # small trees are grown several to a call
_FIRST_STACK = 64


def grow_trees(
    table: Table, statistics: Statistics, growth: Growth, seed: int, trees: range, progress: Progress, n_threads: int
) -> Grown:
    """Implement `Backend.grow`."""
    assert table.by_column is not None
    job, order, by_column = make_job(np, table, statistics, growth, seed), row_order(statistics), table.by_column
    grown = Grown([np.empty(0, NODE)] * len(trees), np.zeros((len(trees), job.n_columns), np.int64))
    kernel = compiled(advance, statistics.pairs.dtype, *(index for index, field in enumerate(job) if field is None))

    def work(parts: Queue[slice]) -> None:
        workspace = make_workspace(job, by_column, statistics.pairs.dtype)
        stack = np.empty((_FIRST_STACK, FRAME), np.int64)
        for part in parts:
            n_trees = part.stop - part.start
            nodes = np.empty(2 * n_trees * _most_nodes(job), np.int64)  # pages that stay unused cost nothing
            state, starts = np.zeros(STATE_WORDS, np.int64), np.zeros(n_trees + 1, np.int64)
            while state[DONE] < n_trees:
                parts.check()
                if state[HEIGHT] == len(stack):
                    stack = np.concatenate([stack, stack])
                inputs = trees[part.start], n_trees, order, statistics.pairs
                kernel(job, workspace, Task(*inputs, len(stack), stack, state, nodes, starts, grown.gains[part]))
            nodes.resize(2 * starts[-1], refcheck=False)
            records = nodes.view(NODE)
            grown.trees[part] = [records[begin:end] for begin, end in pairwise(starts.tolist())]
            progress(n_trees)

    per_task = min(_ROWS_PER_TASK // table.codes.n_rows, -(-len(trees) // n_threads))
    share(runs(len(trees), max(per_task, 1)), work, n_threads)
    return grown


def _most_nodes(job: Job) -> int:
    """Bound the size of a tree by its rows and by its depth. A mixed leaf has at most a node for each of its rows."""
    n_leaves = 2 ** min(job.max_depth, 31)
    return min(2 * rows_per_tree(job), n_leaves * (2 + job.n_classes))
