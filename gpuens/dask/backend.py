"""A cluster as a `Backend`. Forests share the whole table and divide the trees; boosting.py divides the rows."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from distributed import Future, as_completed

from gpuens.dask.boosting import DaskBooster
from gpuens.dask.cluster import Cluster
from gpuens.dask.codes import bin_piece, some_rows, whole_table
from gpuens.data.arrays import take_rows
from gpuens.data.devices import Resources, count_threads, fit_backend, predict_backend
from gpuens.data.remote import Remote
from gpuens_kernels.boosting import Pooling, Problem, Shape
from gpuens_kernels.cpu.backend import CpuBackend
from gpuens_kernels.cuda.memory import device_memory
from gpuens_kernels.interface import Grown, Growth, Progress, Statistics, Table, Trees
from gpuens_kernels.plan import runs

_TASKS_PER_THREAD = 8  # so that none waits long for the last


@dataclass
class Rows(Remote):
    """Runs of a matrix's rows, of which only the `chosen` may count."""

    shape: tuple[int, int]
    blocks: list[Future]
    chosen: np.ndarray | None = None

    def rows(self, rows: np.ndarray | None) -> Remote:
        return replace(self, chosen=rows)


class DaskBackend(CpuBackend):
    """What is not on the cluster, such as a small `eval_set`, runs on the client's CPU."""

    def __init__(self, cluster: Cluster, resources: Resources, work: int, n_bytes: int) -> None:
        super().__init__(partial(count_threads, resources.n_jobs), "the cluster")
        self._cluster, self._resources, self._plan = cluster, resources, (work, n_bytes)
        self._pieces: list[Future] = []
        self._numbers: list[Future] = []
        self._table: Future | None = None

    def bin(self, X: Any, rows: np.ndarray | None, max_bins: int | None = None) -> Table:
        """The result describes the columns, and has no rows."""
        cluster, shared = self._cluster, self._cluster.shared(rows)
        self._pieces = [cluster.submit(bin_piece, piece, shared, max_bins, X.shape[1]) for piece in X.pieces]
        self._numbers = X.pieces
        return whole_table(cluster.client.gather([cluster.submit(some_rows, piece, 0, 0) for piece in self._pieces]))

    def grow(
        self, table: Table, statistics: Statistics, growth: Growth, seed: int, trees: range, progress: Progress
    ) -> Grown:
        cluster, tasks = self._cluster, list[Future]()
        self._table = self._table or cluster.submit(whole_table, self._pieces)
        self._drop_numbers()
        cluster.drop(self._pieces)
        self._pieces = []
        job = cluster.shared((self._resources, self._plan, statistics, growth, seed, trees))
        n_tasks, running = _TASKS_PER_THREAD * sum(cluster.threads.values()), as_completed(loop=cluster.client.loop)
        parts, results = iter(runs(len(trees), -(-len(trees) // n_tasks))), dict[Any, Grown]()

        def start_next(workers: list[str]) -> None:
            """Dask would deal all tasks out at once, and most to the worker that has the table."""
            for part in islice(parts, 1):
                tasks.append(cluster.submit(_grow, self._table, job, part, workers=workers, allow_other_workers=True))
                running.add(tasks[-1])

        for worker in Counter(cluster.threads).elements():
            start_next([worker])
        for task in running:
            start_next(list(cluster.client.who_has([task]).get(task.key, ())) or list(cluster.threads))
            (own, gains), cluster.device = task.result()
            results[task.key] = Grown([np.require(tree, requirements=["A", "W"]) for tree in own], gains)
            cluster.drop([task])
            progress(len(own), sum(tree.nbytes for tree in own))
        grown = [results[task.key] for task in tasks]
        return Grown([tree for own in grown for tree in own.trees], np.concatenate([own.gains for own in grown]))

    def boost(
        self, table: Table, problem: Problem, shape: Shape, scores: np.ndarray, pooling: Pooling | None = None
    ) -> Any:
        booster = DaskBooster(self._cluster, self._pieces, self._resources, self._plan[0], problem, shape, scores)
        self._cluster.drop(self._pieces)
        booster.on_run = self._drop_numbers  # by when the held-out rows have been taken from them
        return booster

    def _drop_numbers(self) -> None:
        self._cluster.drop(self._numbers)
        self._numbers = []

    def predict(self, trees: Trees, n_outputs: int, X: Any, start: Any = None) -> np.ndarray:
        """On the cluster this takes one round's trees, whose sum from zero has the same bits."""
        if not isinstance(X, Rows):
            return super().predict(trees, n_outputs, X, start)
        job = partial(_predict, self._resources, trees, n_outputs)
        sums = self._cluster.client.gather(tasks := [self._cluster.submit(job, block) for block in X.blocks])
        self._cluster.drop(tasks)
        return start + take_rows(np.concatenate(sums), X.chosen)


def _on_one_thread(resources: Resources) -> Resources:
    """A worker runs a task on each of its threads."""
    return resources._replace(n_jobs=resources.n_jobs or 1)


def _grow(table: Table, job: tuple[Any, ...], part: slice) -> tuple[Grown, str]:
    resources, plan, statistics, growth, seed, trees = job
    growth = growth._replace(class_factors=growth.class_factors[part])
    with device_memory(resources.memory_limit):
        backend = fit_backend(_on_one_thread(resources), None, *plan)
        return backend.grow(backend.load(table), statistics, growth, seed, trees[part], lambda *_: None), backend.name


def _predict(resources: Resources, trees: Trees, n_outputs: int, X: np.ndarray) -> np.ndarray:
    return predict_backend(_on_one_thread(resources), X, trees).predict(trees, n_outputs, X)
