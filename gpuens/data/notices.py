"""Warnings that point at the user's own line, however deep they arise."""

import inspect
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile

Notices = list[tuple[str, type[Warning]]]

_collected: ContextVar[Notices | None] = ContextVar("notices", default=None)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    if (notices := _collected.get()) is not None:
        notices.append((message, category))
        return
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe()))
    n_own = len(list(takewhile(lambda name: name.startswith("gpuens."), modules)))
    warnings.warn(message, category, stacklevel=n_own + 1)


@contextmanager
def collecting() -> Iterator[Notices]:
    """Keep this thread's warnings, for a user who is in another process."""
    notices: Notices = []
    token = _collected.set(notices)
    try:
        yield notices
    finally:
        _collected.reset(token)
