"""Keep a job's device memory in a pool of its own: within a limit, and given back to the driver when the job ends.

CuPy's own pool would keep it from other processes, and has one limit for all threads.
"""

import gc
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any


@dataclass
class _Scope:
    limit: float | None
    exits: ExitStack = field(default_factory=ExitStack)
    pool: Any = None
    devices: dict[int, Callable[[], int]] = field(default_factory=dict)  # each gives the bytes in use there


_scope: ContextVar[_Scope | None] = ContextVar("memory scope", default=None)
#: Pools that some array outlived, such as one that a callback kept. Without its pool, its block would never be freed.
_lingering: list[tuple[int, Any]] = []  # each with its GPU


@contextmanager
def device_memory(limit: float | None) -> Iterator[None]:
    """Mark a job. It costs nothing until the job asks a GPU what is free. A job within a job is part of that."""
    if _scope.get() is not None:
        yield
        return
    scope = _Scope(limit)
    token = _scope.set(scope)
    with scope.exits:
        try:
            yield
        except BaseException as error:
            if any(holds() for holds in scope.devices.values()):
                _drop_frames(error)
            raise
        finally:
            _scope.reset(token)


def _drop_frames(error: BaseException) -> None:
    """Turn the job's part of a traceback into text. Its frames would hold arrays for as long as a notebook holds it."""
    caller = error.__traceback__ and error.__traceback__.tb_next
    if caller and caller.tb_next:
        error.add_note("Raised at:\n" + "".join(traceback.format_tb(caller.tb_next)))
        caller.tb_next = None
    earlier = error.__context__
    while earlier is not None:
        earlier = earlier.with_traceback(None).__context__


def _left_in(pool: Any) -> float:
    return pool.get_limit() - pool.used_bytes() if pool.get_limit() else float("inf")


def free_bytes(cupy: Any) -> int:
    """Return what could still be allocated on the current GPU. In a job, allocate from its pool from now on."""
    scope, device, pool = _scope.get(), cupy.cuda.Device(), cupy.get_default_memory_pool()
    if scope is not None:
        if device.id not in scope.devices:
            _adopt(cupy, scope, device.id)
        pool = scope.pool
    return int(max(min(device.mem_info[0] + pool.free_bytes(), _left_in(pool)), 0))


def compact() -> None:
    if (scope := _scope.get()) is not None and scope.pool is not None:
        scope.pool.free_all_blocks()


def _adopt(cupy: Any, scope: _Scope, index: int) -> None:
    usual = cupy.get_default_memory_pool()
    usual.free_all_blocks()
    for place, pool in _lingering.copy():
        is_spent = place == index and not pool.used_bytes()
        pool.free_all_blocks()
        if is_spent:
            with suppress(ValueError):  # another thread was first
                _lingering.remove((place, pool))
    if scope.pool is None:
        scope.pool = cupy.cuda.MemoryPool()
        scope.exits.enter_context(cupy.cuda.using_allocator(scope.pool.malloc))
    if (limit := min(scope.limit or float("inf"), _left_in(usual))) < 2**63:
        scope.pool.set_limit(size=max(int(limit), 1))
    scope.devices[index] = partial(_used_bytes, cupy, scope.pool, index)
    scope.exits.callback(_release, cupy, scope.pool, index)


def _used_bytes(cupy: Any, pool: Any, index: int) -> int:
    with cupy.cuda.Device(index):
        return pool.used_bytes()


def _release(cupy: Any, pool: Any, index: int) -> None:
    if _used_bytes(cupy, pool, index):
        gc.collect()
    with cupy.cuda.Device(index):
        pool.free_all_blocks()
        if pool.used_bytes():
            _lingering.append((index, pool))
        cupy.get_default_memory_pool().free_all_blocks()
