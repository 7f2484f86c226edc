"""Share a batch of trees among threads."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.cpu.heap import ENTRY_WORDS
from gpuens_kernels.cpu.threads import Queue, share
from gpuens_kernels.cpu.tree import DONE, FRAME, HEIGHT, STATE_WORDS, Task, advance
from gpuens_kernels.cpu.workspace import Workspace, make_workspace
from gpuens_kernels.interface import NODE, Grown, Growth, Progress, Statistics, Table, unwatched
from gpuens_kernels.plan import make_job, row_order, rows_per_tree, runs
from gpuens_kernels.rules.job import Job

_ROWS_PER_TASK = 2**15  # small trees are grown several to a call
_FIRST_STACK = 64
_LONG_SEARCH = 2**22  # cells in a root, beyond which one node could delay Ctrl-C


class Grower:
    """Grows any of some trees, from the statistics' pairs as they are by then."""

    def __init__(self, table: Table, statistics: Statistics, growth: Growth, seed: int, trees: range) -> None:
        self._job = job = make_job(np, table, statistics, growth, seed, trees)
        self._order, self._pairs, self._by_column = row_order(statistics), statistics.pairs, table.by_column
        self._best_first, self._most_nodes = min(growth.pruning.best_first, rows_per_tree(job)), _most_nodes(job)
        self._kernel = compiled(
            advance, self._pairs.dtype, *(index for index, field in enumerate(job) if field is None)
        )
        self._watches = job.codes.n_rows * job.max_features * job.n_outputs > _LONG_SEARCH
        if not self._kernel.overloads:  # compile on this thread, where Ctrl-C arrives
            self._kernel(job, self._workspace(np.zeros(1, np.uint8)), self._task(0, np.empty((0, 0), np.int64)))

    def grow(self, trees: range, progress: Progress, n_threads: int) -> Grown:
        job = self._job
        grown = Grown([np.empty(0, NODE)] * len(trees), np.zeros((len(trees), job.n_columns), np.int64))

        def work(parts: Queue[slice]) -> None:
            workspace = self._workspace(parts.stop)
            for part in parts:
                nodes, starts = self._finish(self._task(trees[part.start], grown.gains[part]), workspace, parts)
                grown.trees[part] = [nodes[begin:end] for begin, end in pairwise(starts)]
                progress(len(starts) - 1, nodes.nbytes)

        per_task = min(_ROWS_PER_TASK // job.codes.n_rows, -(-len(trees) // n_threads))
        share(runs(len(trees), max(per_task, 1)), work, n_threads, self._watches)
        return grown

    def in_turn(self, trees: range) -> Iterator[Grown]:
        """Implement `Backend.grow_in_turn`. A small tree takes less time than a new workspace would."""
        if self._watches:
            yield from (self.grow(range(tree, tree + 1), unwatched, 1) for tree in trees)
            return
        workspace = self._workspace((queue := Queue[slice](())).stop)
        for tree in trees:
            gains = np.zeros((1, self._job.n_columns), np.int64)
            yield Grown([self._finish(self._task(tree, gains), workspace, queue)[0]], gains)

    def _workspace(self, stop: np.ndarray) -> Workspace:
        return make_workspace(self._job, self._by_column, self._pairs.dtype, stop)

    def _task(self, first_tree: int, gains: np.ndarray) -> Task:
        return Task(
            first_tree=first_tree,
            n_trees=len(gains),
            order=self._order,
            pairs=self._pairs,
            max_height=_FIRST_STACK,
            stack=np.empty((_FIRST_STACK, FRAME), np.int64),
            best_first=self._best_first,
            heap=np.empty((self._best_first + 1, ENTRY_WORDS), np.int64),
            state=np.zeros(STATE_WORDS, np.int64),
            nodes=np.empty(2 * len(gains) * self._most_nodes, np.int64),  # pages that stay unused cost nothing
            starts=np.zeros(len(gains) + 1, np.int64),
            gains=gains,
        )

    def _finish(self, task: Task, workspace: Workspace, queue: Queue[slice]) -> tuple[np.ndarray, list[int]]:
        """Return the task's trees back to back, and where each starts and the last ends."""
        while task.state[DONE] < task.n_trees:
            if task.state[HEIGHT] == task.max_height:
                task = task._replace(max_height=2 * task.max_height, stack=np.concatenate([task.stack] * 2))
            self._kernel(self._job, workspace, task)
            queue.check()
        starts = task.starts.tolist()
        task.nodes.resize(2 * starts[-1], refcheck=False)
        return task.nodes.view(NODE), starts


def _most_nodes(job: Job) -> int:
    """Bound the size of a tree by its rows and by its depth."""
    n_leaves = 2 ** min(job.max_depth, 31)
    return min(job.slots_per_row * rows_per_tree(job), n_leaves * (job.slots_per_row + max(job.n_classes, 1)))
