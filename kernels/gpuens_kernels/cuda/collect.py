"""Pack a batch's finished nodes, dropping the slots that stayed unused."""

from typing import Any

import numpy as np
from numba import int64

from gpuens_kernels.cuda.batch import Batch
from gpuens_kernels.cuda.device import grid_thread, grid_threads
from gpuens_kernels.cuda.runtime import Gpu
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, U32s
from gpuens_kernels.rules.nodes import LISTED, listed_parts, listing, read_node, write_node


def pack_trees(gpu: Gpu, batch: Batch) -> tuple[Any, np.ndarray]:
    """Return the trees back to back on the device, as [n_nodes, 2] words, and where each starts and the last ends."""
    ranks = gpu.arrays.cumsum(batch.used, dtype=np.uint32)
    starts = gpu.arrays.empty(batch.n_trees + 1, np.int64)
    gpu.launch(find_starts, gpu.blocks_for(len(starts), find_starts.threads), batch, ranks, starts)
    host_starts = starts.get()
    packed = gpu.arrays.empty((int(host_starts[-1]), 2), np.int64)
    gpu.launch(pack_nodes, gpu.blocks_for(len(ranks), pack_nodes.threads), batch, ranks, starts, packed)
    return packed, host_starts


@kernel(threads=128)
def find_starts(batch: Batch, ranks: U32s, starts: I64s) -> None:
    """Count the used slots before each tree. `ranks` is their running count. Threads stride over `starts`."""
    tree = grid_thread()
    while tree <= batch.n_trees:
        starts[tree] = int64(ranks[batch.slots_per_row * batch.bounds[tree] - 1]) if tree else 0
        tree += grid_threads()


@inline
def _tree_of(batch: Batch, slot: int) -> int:
    tree, choices = 0, batch.n_trees
    while choices > 1:
        half = choices >> 1
        tree += half if batch.slots_per_row * batch.bounds[tree + half] <= slot else 0
        choices -= half
    return tree


@inline
def _packed_slot(batch: Batch, ranks: U32s, starts: I64s, slot: int) -> int:
    return int64(ranks[slot]) - 1 - starts[_tree_of(batch, slot)]


@kernel(threads=256)
def pack_nodes(batch: Batch, ranks: U32s, starts: I64s, packed: I64s) -> None:
    """Move each node to its rank, and make its links count from its tree's root. Threads stride over the slots."""
    slot = grid_thread()
    while slot < batch.slots_per_row * batch.n_entries:
        if batch.used[slot]:
            value, feature, child = read_node(batch.nodes, slot)
            first, count = listed_parts(value)
            if feature >= 0:
                child = _packed_slot(batch, ranks, starts, child)
            elif child >= LISTED and count:
                value = listing(_packed_slot(batch, ranks, starts, first), count)
            write_node(packed, int64(ranks[slot]) - 1, value, feature, child)
        slot += grid_threads()
