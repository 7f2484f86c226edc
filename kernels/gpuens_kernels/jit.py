"""What the CPU and CUDA compilers share: the helper decorator, compile-time choices and the cache key."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from numba import types
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# `inline="always"` would be the obvious option, but it makes numba-cuda delete live stores.
_HELPER_OPTIONS = {"forceinline": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def inline(function: Function) -> Function:
    """Make `function` callable from compiled code on either device, where it is always inlined."""
    return register_jitable(**_HELPER_OPTIONS)(function)


def either(field: str, when_set: Function, when_none: Function) -> Function:
    """Return a helper that is `when_none` if `field` of its first argument is None, and otherwise `when_set`.

    None has a type of its own, so the choice is made during compilation and the other function is never compiled.
    """

    def chosen(*args: Any) -> Any:
        raise NotImplementedError("only compiled code can call this")

    @overload(chosen, jit_options=_HELPER_OPTIONS, strict=False)
    def choose(record: Any, *_: Any) -> Function:
        return when_none if record.types[record.fields.index(field)] == types.none else when_set

    return chosen  # type: ignore[return-value]


@cache
def source_digest() -> str:
    """Hash every kernel source. Caches are keyed on it, because Numba's own key misses edits to helpers."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*")):
        if path.suffix in (".py", ".cu", ".cuh"):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
