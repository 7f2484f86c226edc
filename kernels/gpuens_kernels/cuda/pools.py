"""Find quantiles in `Pools` on the device. CPU counterpart: cpu/pools.py."""

from typing import Any

import numpy as np

from gpuens_kernels.cuda.device import WARP, grid_warp, grid_warps, lane
from gpuens_kernels.cuda.limits import Limits
from gpuens_kernels.cuda.predict import by_parts, leaf_slots
from gpuens_kernels.cuda.runtime import Gpu
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.cuda.warp import sync_warp, warp_sum
from gpuens_kernels.interface import Pools, Trees
from gpuens_kernels.plan import runs, with_arrays
from gpuens_kernels.pointers import F64s, I32s, I64s
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.pools import gather, quantile_rank


def quantile_ranks(gpu: Gpu, limits: Limits, trees: Trees, pools: Pools, X: Any, levels: np.ndarray) -> Any:
    """Implement `Backend.quantile_ranks`."""
    on_device, shares, warps = with_arrays(pools, gpu.copy), gpu.copy(levels), find_quantiles.threads // WARP
    room = 2 * pools.n_trees * pools.most_picks

    def ranks_of(rows: Any, first_row: int) -> Any:
        blocks = min(gpu.blocks_for(len(rows), warps), limits.stream_bytes // (4 * warps * room) + 1)
        rooms = gpu.arrays.empty(blocks * warps * room, np.int32)
        ranks = gpu.arrays.empty((len(rows), len(levels)), np.int64)
        for part in runs(len(rows), limits.stream_bytes // (8 * len(trees)) + 1):
            slots = leaf_slots(gpu, limits, trees, rows[part])
            gpu.launch(find_quantiles, blocks, on_device, slots, len(slots), shares, len(levels), rooms, ranks[part])
        return ranks

    return by_parts(gpu, limits, X, len(levels), np.int64, ranks_of)


@kernel(threads=128)
def find_quantiles(
    pools: Pools, slots: I64s, n_rows: int, levels: F64s, n_levels: int, rooms: I32s, ranks: I64s
) -> None:
    """Warps stride over the rows. Each gathers a row's pool into its own room, and lanes stride over that."""
    pool, row = offset(rooms, grid_warp() * 2 * pools.n_trees * pools.most_picks), grid_warp()
    while row < n_rows:
        size = gather(pools, offset(slots, row * pools.n_trees), pool, lane(), WARP)
        sync_warp()
        for index in range(n_levels):
            rank = quantile_rank(pools, pool, size, levels[index], lane(), WARP, warp_sum)
            if lane() == 0:
                ranks[row * n_levels + index] = rank
        sync_warp()
        row += grid_warps()
