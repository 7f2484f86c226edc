"""Start a batch of trees: draw their bootstraps and shuffle their columns. CPU counterpart: cpu/sample.py."""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from gpuens_kernels.cuda.batch import Batch
from gpuens_kernels.cuda.device import grid_thread, grid_threads
from gpuens_kernels.cuda.runtime import Gpu
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.interface import Bootstraps, Statistics
from gpuens_kernels.plan import row_order
from gpuens_kernels.pointers import I64s, U8s, U32s
from gpuens_kernels.rules.draw import drawn_pair, listed_feature
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import atomic_add
from gpuens_kernels.rules.random import drawn_row


class Population(NamedTuple):
    """The rows that trees draw from."""

    pairs: I64s  # [n_rows, 2]
    order: U32s  # the row at each place of `plan.row_order`
    places: U32s  # its inverse


def upload_population(gpu: Gpu, statistics: Statistics) -> Population:
    order = row_order(statistics)
    places = np.empty_like(order)
    places[order] = np.arange(len(order), dtype=np.uint32)
    pairs = gpu.upload(gpu.arrays.asarray(statistics.pairs), np.int64)
    return Population(pairs, gpu.arrays.asarray(order), gpu.arrays.asarray(places))


def start_batch(gpu: Gpu, job: Job, population: Population, trees: range) -> Batch:
    """Allocate a batch and fill in its roots' entries. Waits once, for their number."""
    arrays, n_rows, n_trees = gpu.arrays, job.codes.n_rows, len(trees)
    counts, drawn = arrays.zeros(n_trees * n_rows, np.uint32), arrays.zeros(n_trees * n_rows, np.uint8)
    blocks = gpu.blocks_for(n_trees * max(n_rows, job.n_draws, job.n_varying), draw_rows.threads)
    gpu.launch(draw_rows, blocks, job, population, trees.start, n_trees, counts, drawn)
    ranks = arrays.cumsum(drawn, dtype=np.uint32)
    bounds = np.concatenate([[0], ranks[n_rows - 1 :: n_rows].get()], dtype=np.int64)
    n_entries = int(bounds[-1])
    batch = Batch(
        first_tree=trees.start,
        n_trees=n_trees,
        n_entries=n_entries,
        slots_per_row=job.slots_per_row,
        bounds=arrays.asarray(bounds),
        weights=arrays.zeros(n_trees, np.int64),
        ids=arrays.empty((2, n_entries), np.uint32),
        pairs=arrays.empty((2, n_entries, 2), np.int64),
        features=arrays.empty((n_trees, job.n_varying), np.int32),
        nodes=arrays.empty((job.slots_per_row * n_entries, 2), np.int64),
        used=arrays.zeros(job.slots_per_row * n_entries, np.uint8),
        gains=arrays.zeros((n_trees, job.n_columns), np.int64),
    )
    weighs = job.surveys or job.min_gain > 0 or (job.extras is not None and job.extras.min_weight_fraction > 0)
    gpu.launch(fill_roots, blocks, job, population, batch, counts, ranks, weighs)
    return batch


def mark_drawn(gpu: Gpu, bootstraps: Bootstraps, n_rows: int) -> Any:
    """Return [trees, n_rows] bytes that tell which rows of X each tree drew."""
    seed, trees, n_draws, n_kept, rows, pastes = bootstraps
    drawn = gpu.arrays.zeros((len(trees), n_rows), np.uint8)
    kept = gpu.upload(np.arange(n_rows) if rows is None else rows, np.uint32)
    blocks = gpu.blocks_for(len(trees) * n_draws, redraw_rows.threads)
    gpu.launch(redraw_rows, blocks, seed, trees.start, len(trees), n_draws, pastes, n_kept, kept, n_rows, drawn)
    return drawn


@kernel(threads=256)
def redraw_rows(
    seed: int,
    first_tree: int,
    n_trees: int,
    n_draws: int,
    pastes: bool,
    n_kept: int,
    kept: U32s,
    n_rows: int,
    drawn: U8s,
) -> None:
    """Threads stride over all trees' draws. Several may write the same 1 to a byte."""
    item = grid_thread()
    while item < n_trees * n_draws:
        tree = item // n_draws
        drawn[tree * n_rows + kept[drawn_row(seed, first_tree + tree, item - tree * n_draws, n_kept, pastes)]] = 1
        item += grid_threads()


@kernel(threads=256)
def draw_rows(job: Job, population: Population, first_tree: int, n_trees: int, counts: U32s, drawn: U8s) -> None:
    """Count how often each tree draws each row.

    Mapping  threads stride over all trees' draws; with no bootstrap, draw i is row i
    Layout   counts, drawn [n_trees, n_rows], by place; both start at zero
    """
    n_rows = job.codes.n_rows
    n_draws = job.n_draws if job.n_draws else n_rows
    item = grid_thread()
    while item < n_trees * n_draws:
        tree = item // n_draws
        draw = item - tree * n_draws
        row = drawn_row(job.seed, first_tree + tree, draw, n_rows, job.pastes) if job.n_draws else draw
        cell = tree * n_rows + population.places[row]
        if population.pairs[2 * row] and atomic_add(counts, cell, 1) == 0:
            drawn[cell] = 1
        item += grid_threads()


@kernel(threads=256)
def fill_roots(job: Job, population: Population, batch: Batch, counts: U32s, ranks: U32s, weighs: bool) -> None:
    """Write an entry for each row that was drawn, each tree's list of columns and, if it `weighs`, its weight.

    Mapping  threads stride over the cells of `counts`, then over those of `batch.features`
    Layout   ranks is the running count of the cells that are not zero
    """
    cell = grid_thread()
    while cell < batch.n_trees * job.codes.n_rows:
        if counts[cell]:
            row, entry = int64(population.order[cell % job.codes.n_rows]), int64(ranks[cell]) - 1
            tree = cell // job.codes.n_rows
            weight, value = drawn_pair(job, batch.first_tree + tree, population.pairs, row, int64(counts[cell]))
            batch.ids[entry], batch.pairs[2 * entry], batch.pairs[2 * entry + 1] = row, weight, value
            if weighs:
                atomic_add(batch.weights, tree, weight)
        cell += grid_threads()
    cell = grid_thread()
    while cell < batch.n_trees * job.n_varying:
        batch.features[cell] = listed_feature(job, batch.first_tree + cell // job.n_varying, cell % job.n_varying)
        cell += grid_threads()
