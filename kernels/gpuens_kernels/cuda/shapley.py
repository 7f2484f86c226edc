"""Shapley values on the device. CPU counterpart: cpu/shapley.py."""

from typing import Any

import numpy as np
from numba import int64

from gpuens_kernels.cuda.device import WARP, grid_warp, grid_warps, lane
from gpuens_kernels.cuda.limits import Limits
from gpuens_kernels.cuda.predict import on_host
from gpuens_kernels.cuda.runtime import Gpu
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.interface import Games
from gpuens_kernels.jit import inline
from gpuens_kernels.plan import with_arrays
from gpuens_kernels.pointers import F64s, Floats, I64s
from gpuens_kernels.rules.memory import atomic_add, offset
from gpuens_kernels.rules.shapley import play


def shapley_values(gpu: Gpu, limits: Limits, games: Games, X: Any) -> np.ndarray:
    """Implement `Backend.shapley`."""
    on_device, width, threads = with_arrays(games, gpu.copy), games.n_columns * games.n_outputs, play_trees.threads

    def values_of(rows: Any, first_row: int) -> Any:
        blocks = gpu.blocks_for(-(-len(rows) // WARP) * WARP * games.n_trees, threads)
        blocks = min(blocks, limits.stream_bytes // (8 * threads * games.stack_size) + 1)
        stacks = gpu.arrays.empty(blocks * threads * games.stack_size, np.float64)
        totals = gpu.arrays.zeros((len(rows), width), np.int64)
        gpu.launch(play_trees, blocks, on_device, rows, *rows.shape, stacks, totals)
        return totals

    return on_host(gpu, limits, X, width, np.int64, values_of)


@inline
def _add_truncated(totals: I64s, index: int, value: float) -> None:
    atomic_add(totals, index, int64(value))


@kernel(threads=64)
def play_trees(games: Games, X: Floats, n_rows: int, n_columns: int, stacks: F64s, totals: I64s) -> None:
    """Warps stride over (tree, 32 rows), and their lanes never diverge. A warp's stacks are interleaved by lane."""
    stack, n_groups = offset(stacks, grid_warp() * WARP * games.stack_size + lane()), (n_rows + WARP - 1) >> 5
    item = grid_warp()
    while item < n_groups * games.n_trees:
        row = item % n_groups * WARP + lane()
        if row < n_rows:
            own = offset(totals, row * games.n_columns * games.n_outputs)
            play(games, item // n_groups, offset(X, row * n_columns), stack, WARP, 1.0, own, _add_truncated)
        item += grid_warps()
