"""Shapley values, for a vector of rows at a time."""

import math
import threading
from itertools import product
from typing import Any

import numpy as np

from gpuens_kernels.cpu import simd
from gpuens_kernels.cpu.arithmetic import add_truncated, as_vectors
from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.cpu.threads import Queue, share
from gpuens_kernels.interface import Games
from gpuens_kernels.jit import inline
from gpuens_kernels.plan import dense, refuse_out_of_range, runs
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.shapley import play

_WIDE, _NARROW = 32, 4  # rows in a vector
_TASK_CELLS = 2**17  # of the result
_TASK_WORK = 2**26  # rows × steps, between looks at Ctrl-C


def shapley_values(games: Games, X: Any, n_threads: int) -> np.ndarray:
    """Implement `Backend.shapley`. Threads share the rows or, if there are few, the trees."""
    n_rows, width, lock = X.shape[0], games.n_columns * games.n_outputs, threading.Lock()
    lanes, kernel = (_WIDE, _play_wide) if n_rows > 2 * _NARROW else (_NARROW, _play_narrow)
    most_rows = min(
        _TASK_CELLS // width, _TASK_WORK // (len(games.steps) * games.n_parts + 1), n_rows // (4 * n_threads)
    )
    parts, values = runs(n_rows, max(most_rows // lanes, 1) * lanes), np.zeros((n_rows, width), np.int64)
    trees = runs(games.n_trees, -(-games.n_trees // (2 * n_threads if 1 < n_threads > len(parts) / 4 else 1)))

    def work(tasks: Queue[tuple[slice, slice]]) -> None:
        stack = _aligned((games.stack_size, lanes), np.float64)
        for part, some in tasks:
            lines = _by_vectors(dense(X[part]), lanes)
            totals = _aligned((len(lines), width, lanes), np.int64)
            compiled(kernel)(games, some.start, some.stop, lines, stack, totals)
            with lock:
                values[part] += totals.transpose(0, 2, 1).reshape(-1, width)[: part.stop - part.start]

    share(list(product(parts, trees)), work, n_threads)
    return values


def _aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Return zeros that start at a multiple of any vector's size."""
    memory: np.ndarray = np.zeros(math.prod(shape) + _WIDE, dtype)
    return memory[-memory.ctypes.data // 8 % _WIDE :][: len(memory) - _WIDE].reshape(shape)


def _by_vectors(rows: np.ndarray, lanes: int) -> np.ndarray:
    """Return [vectors, columns, lanes] values."""
    padded = np.zeros((-(-len(rows) // lanes) * lanes, rows.shape[1]))
    padded[: len(rows)] = rows
    refuse_out_of_range(padded)
    lines = _aligned((len(padded) // lanes, rows.shape[1], lanes), np.float64)
    lines[:] = padded.reshape(len(lines), lanes, -1).transpose(0, 2, 1)
    return lines


@inline
def _play_all(games: Games, first: int, end: int, shape: tuple[int, ...], lines: Any, stack: Any, totals: Any) -> None:
    one, width = simd.splat(stack[0], 1.0), games.n_columns * games.n_outputs
    for group in range(shape[0]):
        for tree in range(first, end):
            play(
                games,
                tree,
                offset(lines, group * shape[1]),
                stack,
                1,
                one,
                offset(totals, group * width),
                add_truncated,
            )


def _play_wide(games: Games, first: int, end: int, lines: np.ndarray, stack: np.ndarray, totals: np.ndarray) -> None:
    x, numbers = as_vectors(pointers(lines), _WIDE), as_vectors(pointers(stack), _WIDE)
    _play_all(pointers(games), first, end, lines.shape, x, numbers, as_vectors(pointers(totals), _WIDE))


def _play_narrow(games: Games, first: int, end: int, lines: np.ndarray, stack: np.ndarray, totals: np.ndarray) -> None:
    x, numbers = as_vectors(pointers(lines), _NARROW), as_vectors(pointers(stack), _NARROW)
    _play_all(pointers(games), first, end, lines.shape, x, numbers, as_vectors(pointers(totals), _NARROW))
