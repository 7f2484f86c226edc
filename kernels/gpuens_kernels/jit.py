"""What the CPU and CUDA compilers share: the helper decorator, compile-time choices and the cache key."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import types
from numba.extending import overload, register_jitable

from gpuens_kernels.cpu.helpers import HELPER_COMPILER

# `inline="always"` would be the obvious option, but it makes numba-cuda delete live stores.
_HELPER_OPTIONS = {
    "forceinline": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": HELPER_COMPILER,
}


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from compiled code on either device, where it is always inlined."""
    return register_jitable(**_HELPER_OPTIONS)(function)


def choice[Function: Callable[..., Any]](otherwise: Function, **when_set: Callable[..., Any]) -> Function:
    """Return a helper that is one of these functions, by the first named field of its first argument that is not None.

    None has a type of its own, so the choice is made during compilation and the other functions are never compiled.
    """

    def chosen(*args: Any) -> Any:
        raise NotImplementedError("only compiled code can call this")

    @overload(chosen, jit_options=_HELPER_OPTIONS, strict=False)
    def choose(record: Any, *_: Any) -> Callable[..., Any]:
        kinds = dict(zip(record.fields, record.types, strict=True))
        return next((function for field, function in when_set.items() if kinds[field] != types.none), otherwise)

    return chosen  # type: ignore[return-value]


@cache
def source_digest() -> str:
    """Hash every kernel source. Caches are keyed on it, because Numba's own key misses edits to helpers."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*")):
        if path.suffix in (".py", ".cu", ".cuh"):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
