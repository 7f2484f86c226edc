"""Boosting with a run of the rows on each worker. The client adds up their integers, and hands the sums back."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import finalize

import numpy as np
from distributed import Future, get_worker

from gpuens.dask.cluster import Cluster
from gpuens.dask.codes import Binned, some_rows, whole_table
from gpuens.data.devices import Resources, fit_backend
from gpuens_kernels import needs
from gpuens_kernels.boosting import Problem, Rounds, Shape
from gpuens_kernels.cuda.memory import device_memory
from gpuens_kernels.interface import Table

_PATIENCE = 1.0  # seconds between looks at whether a worker is still there
_MOST_ROUNDS = 16  # between turns of the progress bar
_LOST = "A Dask worker was lost while boosting, and with it some rows' scores. No model was made: fit again."


class _Job(NamedTuple):
    resources: Resources
    work: int
    problem: Problem
    shape: Shape
    scores: np.ndarray


class _Sums(NamedTuple):
    """One worker's part in a `Pooling`."""

    values: np.ndarray
    combine: np.ufunc


class _Ended(Exception):
    """The client has gone."""


def _serve(table: Table, job: _Job, receive: Callable[[], Any], send: Callable[[Any], None]) -> None:
    """Send the device's name, and then the trees of each range of rounds that arrives."""

    def pooling(values: np.ndarray, combine: np.ufunc) -> np.ndarray:
        send(_Sums(values, combine))
        return receive()

    resources, work, problem, shape, scores = job
    n_bytes = needs.booster(table.codes.coarse, table.codes.n_rows, problem, shape)
    backend = fit_backend(resources, None, work, n_bytes)
    if pooling(np.array([backend.name == "cpu"]), np.logical_or)[0]:
        backend = fit_backend(resources._replace(device="cpu"), None, work, n_bytes)
    booster = backend.boost(backend.load(table), problem, shape, scores, pooling)
    send(backend.name)
    while True:
        rounds = booster.run(receive())
        send(None if problem.first_row else rounds)


def _run(table: Table, job: _Job, inbox: queue.SimpleQueue[Any], outbox: queue.SimpleQueue[Any]) -> None:
    def receive() -> Any:
        if (message := inbox.get()) is _Ended:
            raise _Ended
        return message

    try:
        with device_memory(job.resources.memory_limit):
            _serve(table, job, receive, outbox.put)
    except Exception as error:
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")  # the client may lack CuPy
        outbox.put(error if kind is type(error) else kind(str(error)))


class _Shard:
    """An actor. Its booster runs on a thread that waits, in the middle of a tree, for each sum."""

    def __init__(self, pieces: list[Binned], job: _Job) -> None:
        self._inbox, self._outbox, self._turn = queue.SimpleQueue[Any](), queue.SimpleQueue[Any](), 0
        n_jobs = job.resources.n_jobs or get_worker().state.nthreads
        problem = job.problem._replace(targets=job.problem.targets.copy(), weights=job.problem.weights.copy())
        job = job._replace(resources=job.resources._replace(n_jobs=n_jobs), problem=problem, scores=job.scores.copy())
        threading.Thread(target=_run, args=(whole_table(pieces), job, self._inbox, self._outbox), daemon=True).start()
        finalize(self, self._inbox.put, _Ended)

    def answer(self, turn: int, message: Any) -> Any:
        if turn != self._turn:  # Dask has made this actor anew
            return RuntimeError(_LOST)
        if turn:
            self._inbox.put(message)
        self._turn += 1
        return self._outbox.get()


def _job_for(job: _Job, begin: int, end: int) -> _Job:
    problem = job.problem
    targets = problem.targets.reshape(-1, problem.all_rows)[:, begin:end].ravel()
    problem = problem._replace(targets=targets, weights=problem.weights[begin:end], first_row=begin)
    return job._replace(problem=problem, scores=np.ascontiguousarray(job.scores[:, begin:end]))


class DaskBooster:
    """It has no `scores` or `give`, which only a user's objective needs."""

    batch = _MOST_ROUNDS
    on_run: Callable[[], None]

    def __init__(
        self,
        cluster: Cluster,
        pieces: list[Future],
        resources: Resources,
        work: int,
        problem: Problem,
        shape: Shape,
        scores: np.ndarray,
    ) -> None:
        workers, job = list(cluster.threads)[: problem.all_rows], _Job(resources, work, problem, shape, scores)
        bounds, actors = np.linspace(0, problem.all_rows, len(workers) + 1).astype(int).tolist(), []
        for worker, (begin, end) in zip(workers, pairwise(bounds), strict=True):
            own = [cluster.submit(some_rows, piece, begin, end) for piece in pieces]
            shared = cluster.shared(_job_for(job, begin, end))
            actors.append(cluster.submit(_Shard, own, shared, actor=True, workers=[worker]))
            cluster.drop([*own, shared])
        cluster.callback(cluster.client.cancel, actors)  # their handles would keep them
        self._client, self._futures, self._turn = cluster.client, actors, 0
        self._actors = [self._wait(actor, lambda: set(workers) <= self._client.nthreads().keys()) for actor in actors]
        self._homes = self._client.who_has(actors)
        cluster.device = self._converse(None)

    def run(self, rounds: range) -> Rounds:
        self.on_run()
        return self._converse(rounds)

    def _converse(self, message: Any) -> Any:
        """Pool the workers' sums until they have a result, and return the first one's."""
        while True:
            calls = [actor.answer(self._turn, message) for actor in self._actors]
            answers = [self._wait(call, lambda: self._client.who_has(self._futures) == self._homes) for call in calls]
            self._turn += 1
            for answer in answers:
                if isinstance(answer, Exception):
                    raise answer
            if not isinstance(answers[0], _Sums):
                return answers[0]
            message = answers[0].combine.reduce([answer.values for answer in answers])

    def _wait(self, call: Any, all_are_there: Callable[[], bool]) -> Any:
        while True:
            try:
                with suppress(TimeoutError):
                    return call.result(_PATIENCE)
            except (OSError, ValueError) as error:  # how Dask reports a lost actor
                raise RuntimeError(_LOST) from error
            if not all_are_there():
                raise RuntimeError(_LOST)
