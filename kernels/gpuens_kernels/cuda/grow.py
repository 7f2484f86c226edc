"""Grow batches of trees level by level. The host only queues kernels; the lists of nodes stay on the device."""

from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from gpuens_kernels import needs
from gpuens_kernels.cuda.batch import NODE_WORDS, Batch
from gpuens_kernels.cuda.block import split_level
from gpuens_kernels.cuda.collect import pack_trees
from gpuens_kernels.cuda.device import WARP
from gpuens_kernels.cuda.level import OPEN, TILED, Subtrees, Tiers, empty_level, enlist_children, enlist_roots
from gpuens_kernels.cuda.limits import Limits
from gpuens_kernels.cuda.partition import partition_level
from gpuens_kernels.cuda.runtime import Gpu
from gpuens_kernels.cuda.sample import start_batch, upload_population
from gpuens_kernels.cuda.subtree import finish_subtrees, plan_subtrees
from gpuens_kernels.cuda.tiled import build_histograms, count_planes, empty_histograms
from gpuens_kernels.interface import NODE, Grown, Growth, Progress, Statistics, Table
from gpuens_kernels.plan import make_job, runs
from gpuens_kernels.rules.job import Job

_MAX_SLOTS = 2**32 - 1
_COPIERS = 4  # threads that copy trees to the host; one alone is limited by its page faults
_COPY_NODES = 2**21


def grow_trees(
    gpu: Gpu,
    limits: Limits,
    table: Table,
    statistics: Statistics,
    growth: Growth,
    seed: int,
    trees: range,
    progress: Progress,
) -> Grown:
    """Implement `Backend.grow`. Each batch travels to the host while the next one grows."""

    def uploads(_: Limits) -> tuple[Job, Any]:
        return make_job(gpu.arrays, table, statistics, growth, seed, trees), upload_population(gpu, statistics)

    job, population = gpu.within_room(limits, uploads)
    copies: list[tuple[Future[np.ndarray], np.ndarray]] = []
    gains: list[np.ndarray] = []

    def next_batch(fitted: Limits) -> tuple[Any, np.ndarray, np.ndarray]:
        rest = trees[sum(map(len, gains)) :]
        batch = start_batch(gpu, job, population, rest[: _trees_per_batch(fitted, job, len(rest))])
        _grow_batch(gpu, fitted, job, batch)
        for copy, _ in copies:  # so that the device holds at most two batches of packed nodes
            copy.result()
        # Fetching the gains also waits for the packing, which the copiers' streams would not.
        return *pack_trees(gpu, batch), batch.gains.get()

    with ThreadPoolExecutor(_COPIERS, "gpuens") as copiers:
        while sum(map(len, gains)) < len(trees):
            packed, starts, own_gains = gpu.within_room(limits, next_batch)
            gains.append(own_gains)
            progress(len(own_gains), packed.nbytes)
            n_copies = min(-(-len(packed) // _COPY_NODES), _COPIERS)
            for share in runs(len(starts) - 1, -(-(len(starts) - 1) // n_copies)):
                bounds = starts[share.start : share.stop + 1]
                copies.append((copiers.submit(gpu.download_aside, packed[bounds[0] : bounds[-1]]), bounds - bounds[0]))
            del packed
    blocks = [(copy.result().ravel().view(NODE), bounds.tolist()) for copy, bounds in copies]
    return Grown([nodes[a:b] for nodes, bounds in blocks for a, b in pairwise(bounds)], np.concatenate(gains))


def _tree_bytes(job: Job) -> int:
    if (n_slots := job.slots_per_row * job.codes.n_rows) > _MAX_SLOTS:
        raise ValueError(f"On a GPU, rows × (outputs + 2) must be at most {_MAX_SLOTS:,}; it is {n_slots:,}.")
    return needs.forest_tree(job.codes.n_rows, job.slots_per_row, job.n_columns)


def _trees_per_batch(limits: Limits, job: Job, n_trees: int) -> int:
    """Make batches of equal size that take at most half of the room."""
    most_rows = min(limits.batch_rows, _MAX_SLOTS // job.slots_per_row)
    most = min(most_rows // job.codes.n_rows, limits.room // 2 // _tree_bytes(job))
    most = max(most, 1)
    return -(-n_trees // -(-n_trees // most))


def _tiers(limits: Limits, job: Job, batch: Batch, subtree_rows: int) -> Tiers:
    node_bytes = job.max_features * count_planes(job) * 256 * 8
    affordable = batch.n_entries * node_bytes // limits.histogram_bytes
    tiled_rows = batch.n_entries if job.planes else max(limits.tiled_rows, subtree_rows, affordable)
    return Tiers(subtree_rows, tiled_rows, limits.tile_rows, limits.slab_rows)


def _grow_batch(gpu: Gpu, limits: Limits, job: Job, batch: Batch) -> None:
    """Write all nodes of a batch. Every few levels, look at what is left and start the subtrees that have appeared."""
    arrays, plan = gpu.arrays, plan_subtrees(job, limits, gpu.shared_bytes)
    tiers = _tiers(limits, job, batch, plan.max_rows)
    level, following = (empty_level(arrays, batch.n_entries, tiers) for _ in range(2))
    histograms = empty_histograms(arrays, job, len(level.tiled))
    most_subtrees = batch.n_trees + 2 * limits.levels_per_wait * len(level.nodes)
    subtrees = Subtrees(arrays.zeros(1, np.int64), arrays.empty((most_subtrees, NODE_WORDS), np.int64))
    gpu.launch(
        enlist_roots, gpu.blocks_for(batch.n_trees, enlist_roots.threads // WARP), job, batch, tiers, level, subtrees
    )
    depth = 0
    while True:
        counts, n_subtrees = level.counts.get(), int(subtrees.count.get()[0])
        if n_subtrees:
            threads, shared = limits.subtree_warps * WARP, 8 * plan.n_words
            gpu.launch(finish_subtrees, n_subtrees, job, batch, plan, subtrees, threads=threads, shared=shared)
            subtrees.count.fill(0)
        if not counts[OPEN]:
            return
        for _ in range(min(limits.levels_per_wait, job.max_depth + 1 - depth)):
            if counts[TILED]:
                build_histograms(gpu, job, batch, level, depth, histograms)
            split_level(gpu, job, batch, level, histograms)
            lefts = partition_level(gpu, job.codes, batch, tiers, level, depth)
            following.counts.fill(0)
            blocks = gpu.blocks_for(2 * len(level.nodes), enlist_children.threads // WARP)
            gpu.launch(enlist_children, blocks, job, batch, tiers, level, lefts, following, subtrees)
            level, following, depth = following, level, depth + 1
