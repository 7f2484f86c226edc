"""Share a batch of trees among threads."""

from itertools import pairwise

import numpy as np

from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.cpu.heap import ENTRY_WORDS
from gpuens_kernels.cpu.threads import Queue, share
from gpuens_kernels.cpu.tree import DONE, FRAME, HEIGHT, STATE_WORDS, Task, advance
from gpuens_kernels.cpu.workspace import Workspace, make_workspace
from gpuens_kernels.interface import NODE, Grown, Growth, Progress, Statistics, Table
from gpuens_kernels.plan import make_job, row_order, rows_per_tree, runs
from gpuens_kernels.rules.job import Job

_ROWS_PER_TASK = 2**15  # small trees are grown several to a call
_FIRST_STACK = 64
_LONG_SEARCH = 2**22  # cells in a root, beyond which one node could delay Ctrl-C


def grow_trees(
    table: Table, statistics: Statistics, growth: Growth, seed: int, trees: range, progress: Progress, n_threads: int
) -> Grown:
    """Implement `Backend.grow`."""
    job, order = make_job(np, table, statistics, growth, seed, trees), row_order(statistics)
    grown = Grown([np.empty(0, NODE)] * len(trees), np.zeros((len(trees), job.n_columns), np.int64))
    kernel = compiled(advance, statistics.pairs.dtype, *(index for index, field in enumerate(job) if field is None))
    best_first, by_column = min(growth.pruning.best_first, rows_per_tree(job)), table.by_column

    def new_task(part: slice) -> Task:
        n_trees = part.stop - part.start
        return Task(
            first_tree=trees[part.start],
            n_trees=n_trees,
            order=order,
            pairs=statistics.pairs,
            max_height=_FIRST_STACK,
            stack=np.empty((_FIRST_STACK, FRAME), np.int64),
            best_first=best_first,
            heap=np.empty((best_first + 1, ENTRY_WORDS), np.int64),
            state=np.zeros(STATE_WORDS, np.int64),
            nodes=np.empty(2 * n_trees * _most_nodes(job), np.int64),  # pages that stay unused cost nothing
            starts=np.zeros(n_trees + 1, np.int64),
            gains=grown.gains[part],
        )

    def new_workspace(stop: np.ndarray) -> Workspace:
        return make_workspace(job, by_column, statistics.pairs.dtype, stop)

    def work(parts: Queue[slice]) -> None:
        workspace = new_workspace(parts.stop)
        for part in parts:
            task = new_task(part)
            while task.state[DONE] < task.n_trees:
                if task.state[HEIGHT] == task.max_height:
                    task = task._replace(max_height=2 * task.max_height, stack=np.concatenate([task.stack] * 2))
                kernel(job, workspace, task)
                parts.check()
            task.nodes.resize(2 * task.starts[-1], refcheck=False)
            records = task.nodes.view(NODE)
            grown.trees[part] = [records[begin:end] for begin, end in pairwise(task.starts.tolist())]
            progress(task.n_trees, records.nbytes)

    if not kernel.overloads:  # compile on this thread, where Ctrl-C arrives
        kernel(job, new_workspace(np.zeros(1, np.uint8)), new_task(slice(0, 0)))
    per_task = min(_ROWS_PER_TASK // table.codes.n_rows, -(-len(trees) // n_threads))
    watches = table.codes.n_rows * job.max_features * job.n_outputs > _LONG_SEARCH
    share(runs(len(trees), max(per_task, 1)), work, n_threads, watches)
    return grown


def _most_nodes(job: Job) -> int:
    """Bound the size of a tree by its rows and by its depth."""
    n_leaves = 2 ** min(job.max_depth, 31)
    return min(job.slots_per_row * rows_per_tree(job), n_leaves * (job.slots_per_row + max(job.n_classes, 1)))
