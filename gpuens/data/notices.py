"""Warnings that point at the user's own line, however deep they arise."""

import inspect
import traceback
import warnings
from itertools import takewhile


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe()))
    n_own = len(list(takewhile(lambda name: name.startswith("gpuens."), modules)))
    warnings.warn(message, category, stacklevel=n_own + 1)
