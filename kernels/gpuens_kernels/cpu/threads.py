"""Run kernels on several threads. Numba's own pools abort under concurrent callers, or hang after a fork."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

Task = TypeVar("Task")


class Stopped(Exception):
    """Raised in a worker because its caller, or another worker, has failed."""


class Queue(Iterator[Task]):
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


def share(tasks: Sequence[Task], worker: Callable[[Queue[Task]], None], n_threads: int, watches: bool = False) -> None:
    """Run `worker` on up to `n_threads` threads, the calling one included, until the tasks are done.

    After an error or Ctrl-C the workers stop at their next task or check, and none outlives this call.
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

    with ThreadPoolExecutor(n_helpers, "gpuens") as pool:
        try:
            helpers = [pool.submit(work) for _ in range(n_helpers)]
            if not watches:
                work()
            for helper in helpers:
                helper.result()
        finally:
            queue.stop[0] = True
