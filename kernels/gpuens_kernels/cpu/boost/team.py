"""Let threads inside one kernel share phases that last microseconds.

A phase has a task for each member. Each member tries its own task first, whose rows are in its cache, and then any that
nobody has begun. So no one waits for a member that the system is not running, unless that one holds a task.
"""

import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, U8s
from gpuens_kernels.rules.memory import atomic, offset

#: The board has a cache line for each of these, and then one for each task: the last turn in which it was claimed.
TURN, FINISHED = 0, 16
LINE = 16
PHASE_BITS = 8  # the low bits of a turn
_SPINS = 2000  # before a waiting member starts to offer its core to others
_YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"

_add, _max, _exchange = (atomic(operation, "acq_rel") for operation in ("add", "max", "xchg"))


@intrinsic
def _load(_: Any, pointer: Any) -> Any:
    return pointer.dtype(pointer), lambda c, builder, s, args: builder.load_atomic(
        args[0], "acquire", pointer.dtype.bitwidth // 8
    )


@intrinsic
def _yield_core(_: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(cgutils.int32_t, []), _YIELD), []
        )

    return types.int32(), build


@inline
def next_task(board: I64s, n_tasks: int, stop: U8s, member: int) -> tuple[int, int]:
    """Wait for a task and claim it. Return its turn and its number, which is −1 in phase 0 or if the team must stop."""
    spins, tried = 0, -1
    while True:
        turn = _load(board)
        if turn % 2**PHASE_BITS == 0 or _load(stop):
            return turn, -1
        for step in range(n_tasks * (turn != tried)):
            task = (member + step) % n_tasks
            if _load(offset(board, (2 + task) * LINE)) < turn and _max(board, (2 + task) * LINE, turn) < turn:
                return turn, task
        spins, tried = spins + 1, turn
        if spins > _SPINS:
            _yield_core()


@inline
def finish(board: I64s, n_tasks: int) -> bool:
    """Count a task as done, and tell whether it was the last of its phase."""
    return _add(board, FINISHED, 1) % n_tasks == n_tasks - 1


@inline
def announce(board: I64s, turn: int, phase: int) -> None:
    _exchange(board, TURN, ((turn >> PHASE_BITS) + 1 << PHASE_BITS) + phase)
