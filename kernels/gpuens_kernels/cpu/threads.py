"""Run kernels on several threads. Numba's own pools abort under concurrent callers, or hang after a fork."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait

import numpy as np

from gpuens_kernels.cpu import standby


class Stopped(Exception):
    """Raised in a worker because its caller, or another worker, has failed."""


class Queue[Task](Iterator[Task]):
    """The tasks that the workers share. Each goes to one of them."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self._tasks = iter(tasks)
        self._lock = threading.Lock()
        self.stop = np.zeros(1, np.uint8)  # an array, so that a running kernel can watch it

    def __next__(self) -> Task:
        self.check()
        with self._lock:
            return next(self._tasks)

    def check(self) -> None:
        """Let a long task end early."""
        if self.stop[0]:
            raise Stopped


def share[Task](
    tasks: Sequence[Task], worker: Callable[[Queue[Task]], None], n_threads: int, watches: bool = False
) -> None:
    """Run `worker` on up to `n_threads` threads, the calling one included, until the tasks are done.

    After an error or Ctrl-C the workers stop at their next task or check, and none is at work after this call.
    If the calling thread `watches`, it does no work, so that it notices Ctrl-C even during one long kernel.
    """
    queue = Queue(tasks)
    n_helpers = min(n_threads, len(tasks)) - (not watches)
    if n_helpers < 1:
        worker(queue)
        return

    def work() -> None:
        try:
            worker(queue)
        except Stopped:
            pass
        except BaseException:
            queue.stop[0] = True
            raise

    helpers = []
    try:
        for _ in range(n_helpers):
            helpers.append(standby.start(work))
        if not watches:
            work()
        for helper in helpers:
            helper.result()
    finally:
        queue.stop[0] = True
        wait(helpers)


def mapped[Task, Result](function: Callable[[Task], Result], tasks: Sequence[Task], n_threads: int) -> list[Result]:
    """Return what `map` would give, or raise what it would: the error of the first task that has one."""
    if n_threads < 2:
        return list(map(function, tasks))
    outcomes = [Future[Result]() for _ in tasks]

    def work(indices: Queue[int]) -> None:
        for index in indices:
            try:
                outcomes[index].set_result(function(tasks[index]))
            except Exception as error:
                outcomes[index].set_exception(error)
                return  # the earlier tasks have all begun

    share(range(len(tasks)), work, n_threads)
    return [outcome.result() for outcome in outcomes]
