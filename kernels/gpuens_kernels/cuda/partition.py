"""Partition all open nodes of a level, keeping the order of their rows. CPU counterpart: cpu/partition.py."""

from typing import Any

import numpy as np
from numba import int64

from gpuens_kernels.cuda import level as layout
from gpuens_kernels.cuda.batch import Batch, load_split
from gpuens_kernels.cuda.device import WARP, grid_warp, grid_warps, lane
from gpuens_kernels.cuda.level import BEGIN, END, OWNER, PIECE_WORDS, TILES, Level, Tiers
from gpuens_kernels.cuda.runtime import Gpu
from gpuens_kernels.cuda.signature import kernel, raw_kernel
from gpuens_kernels.cuda.warp import ballot
from gpuens_kernels.interface import Codes
from gpuens_kernels.pointers import U32s
from gpuens_kernels.rules.bits import count_ones
from gpuens_kernels.rules.buckets import NO_GAIN, goes_left
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.table import coarse_at

move_entries = raw_kernel("move_entries", threads=256, **layout.CONSTANTS)


def partition_level(gpu: Gpu, codes: Codes, batch: Batch, tiers: Tiers, level: Level, depth: int) -> Any:
    """Move the entries of the nodes that split to the other half. Return the tiles' running count of left rows."""
    n_tiles, source, target = len(level.tiles), depth & 1, ~depth & 1
    sides = gpu.arrays.empty((n_tiles, tiers.tile_rows // WARP), np.uint32)
    tile_lefts = gpu.arrays.zeros(n_tiles, np.uint32)
    blocks = gpu.blocks_for(n_tiles, mark_sides.threads // WARP)
    gpu.launch(mark_sides, blocks, codes, batch.ids[source], level, tiers.tile_rows, sides, tile_lefts)
    lefts = gpu.arrays.cumsum(tile_lefts, dtype=np.uint32)
    entries = batch.ids[source], batch.pairs[source], batch.ids[target], batch.pairs[target]
    gpu.launch(move_entries, blocks, level.counts, level.tiles, tiers.tile_rows, sides, lefts, *entries)
    return lefts


@kernel(threads=256)
def mark_sides(codes: Codes, ids: U32s, level: Level, tile_rows: int, sides: U32s, tile_lefts: U32s) -> None:
    """Route every row of every node that splits.

    Mapping  warps stride over the tiles, lanes over a tile's rows
    Layout   sides [tiles, tile_rows / 32]: a bit for each row that goes left;  tile_lefts [tiles]: their count
    """
    tile = grid_warp()
    while tile < level.counts[TILES]:
        words = offset(level.tiles, tile * PIECE_WORDS)
        split, first, end = load_split(level.splits, words[OWNER]), words[BEGIN], words[END]
        word, n_left = tile * (tile_rows >> 5), 0
        while first < end and split.gain > NO_GAIN:
            is_left = False
            if first + lane() < end:
                row = int64(ids[first + lane()])
                is_left = goes_left(codes, split, row, coarse_at(codes, row, split.feature))
            bits = ballot(is_left)
            if lane() == 0:
                sides[word] = bits
            n_left += count_ones(bits)
            first, word = first + WARP, word + 1
        if lane() == 0:
            tile_lefts[tile] = n_left
        tile += grid_warps()
