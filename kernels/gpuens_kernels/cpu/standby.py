"""Threads that start only when none is idle, and then stay: a small fit is over by the time that a new one runs.

A `ThreadPoolExecutor` will not do. With a limit on its threads, callers would wait for each other. With none, it can
lose count of the idle ones, and start more without end.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue

_Inbox = SimpleQueue[tuple[Callable[[], None], Future[None]]]
_idle: list[_Inbox] = []

if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_idle.clear)


def start(work: Callable[[], None]) -> Future[None]:
    """Begin `work` on another thread at once."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = _Inbox()
        threading.Thread(target=_serve, args=[inbox], name="gpuens", daemon=True).start()
    done = Future[None]()
    inbox.put((work, done))
    return done


def _serve(inbox: _Inbox) -> None:
    while True:
        _run_next(inbox)  # whose variables are gone while the thread sleeps


def _run_next(inbox: _Inbox) -> None:
    work, done = inbox.get()
    try:
        work()
    except BaseException as error:
        _idle.append(inbox)
        done.set_exception(error)
    else:
        del work
        _idle.append(inbox)
        done.set_result(None)
