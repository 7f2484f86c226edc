"""A GPU's `Booster`. Every launch reads its round and its work from the device, so all are prepared once."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuens_kernels import needs
from gpuens_kernels.boost_plan import (
    collect,
    make_boost,
    plain_layout,
    plain_sizes,
    run_batches,
    tree_cells,
    trees_that_fit,
    with_waves,
)
from gpuens_kernels.boost_sharing import Sharing
from gpuens_kernels.boosting import HUBER, SOFTMAX, Pooling, Problem, Rounds, Shape
from gpuens_kernels.cuda.boost import passes
from gpuens_kernels.cuda.boost.histograms import build_wave
from gpuens_kernels.cuda.boost.search import LEVEL_SHARED_BYTES, search_level, search_wave
from gpuens_kernels.cuda.boost.sparse import scatter_wave
from gpuens_kernels.cuda.boost.waves import MOST_TILE_ROWS, Lists, partition_wave, plan_wave, start_trees
from gpuens_kernels.cuda.device import WARP
from gpuens_kernels.cuda.limits import Limits
from gpuens_kernels.cuda.runtime import Gpu
from gpuens_kernels.cuda.signature import Kernel
from gpuens_kernels.interface import Table
from gpuens_kernels.rules.boost.tree import FIRST_OUTPUT, LEAF_WORDS, N_ENTRIES, Sizes

Steps = list[Callable[[], None]]

_BATCH_CELLS = 2**35  # rows × columns × trees: a second or less, after which Ctrl-C and the progress bar get a turn
_MOST_ROUNDS = 64
_LANES_BYTES = 2**32  # trees that take this much keep a GPU busy, and other fits may need the rest
_ROOM_PER_BATCH = 16
_STAGED_BYTES = 96 * 1024
_FEWEST_TILE_ROWS = 1024
_BLOCKS_PER_PROCESSOR = 8


def _choose_sizes(gpu: Gpu, limits: Limits, table: Table, width: int, problem: Problem, shape: Shape) -> Sizes:
    """Take the widest waves, and then the most trees at once, that half of the spare room holds."""
    n_rows, n_columns, least = table.codes.n_rows, len(table.n_bins), plain_sizes(width, problem, shape)
    common = needs.boosting_rows(n_rows, table.codes.stride, problem)
    narrowest = with_waves(least, shape, problem.all_rows, 0, 1, 1)
    gpu.require(common + needs.boosting_lane(narrowest, n_rows, n_columns), "boosting")
    sizes = with_waves(least, shape, problem.all_rows, limits.histogram_bytes, limits.wave_nodes, limits.ahead_nodes)
    room = min((limits.room - common) // 2, _LANES_BYTES)
    most = min(max(room // needs.boosting_lane(sizes, n_rows, n_columns), 1), limits.boosted_trees)
    return sizes._replace(n_lanes=next(n for n in range(most, 0, -1) if problem.n_outputs % (n * sizes.n_parts) == 0))


class CudaBooster:
    """Boosters that share a fit must have the same `limits`, of one tree at a time."""

    def __init__(
        self,
        gpu: Gpu,
        limits: Limits,
        table: Table,
        problem: Problem,
        shape: Shape,
        scores: np.ndarray,
        pooling: Pooling | None,
    ) -> None:
        homes, width = plain_layout(table)
        sizes, n_rows = _choose_sizes(gpu, limits, table, width, problem, shape), problem.all_rows
        in_round = problem.n_outputs // sizes.n_parts
        wanted = min(_BATCH_CELLS // tree_cells(table, problem, sizes), _MOST_ROUNDS * in_round)
        n_trees = trees_that_fit(sizes, wanted, limits.room // _ROOM_PER_BATCH)
        self._gpu, self.batch = gpu, max(n_trees // in_round, 1)
        self._job = make_boost(gpu.arrays.zeros, gpu.copy, table, problem, shape, sizes, homes, scores, n_trees)
        self._sharing = pooling and Sharing(self._job, table, pooling, gpu.arrays.ndarray.get, gpu.arrays.ndarray.set)
        self.scores = self._job.scores
        whole_levels = not shape.max_splits and sizes.wave >= min(2 ** min(shape.max_depth - 1, 31), n_rows)
        self._is_bounded = whole_levels and shape.max_depth <= 16
        self._waves_per_look = shape.max_depth if self._is_bounded else limits.levels_per_wait
        self._prepare(limits)

    def _step(self, kernel: Kernel, n_threads: int, *args: Any, shared: int = 0) -> Callable[[], None]:
        """Prepare a launch that could use `n_threads` for each tree."""
        n_lanes = self._job.sizes.n_lanes
        most = -(-_BLOCKS_PER_PROCESSOR * self._gpu.n_processors // n_lanes)
        blocks = n_lanes * max(min(-(-n_threads // kernel.threads), most), 1)
        return self._gpu.prepared(kernel, blocks, self._job, *args, shared=shared)

    def _pooled(self, sums: Callable[[Sharing], None]) -> Steps:
        return [partial(sums, self._sharing)] if self._sharing else []

    def _staging_step(self, kernel: Kernel, n_words: int, *args: Any) -> Callable[[], None]:
        """Prepare a pass over the rows that adds to a table of this size."""
        n_staged = min(n_words, min(_STAGED_BYTES, self._gpu.shared_bytes) // 8)
        return self._step(kernel, self._job.codes.n_rows, n_staged, *args, shared=8 * n_staged)

    def _quantile_steps(self, of_leaves: bool) -> Steps:
        job, steps = self._job, []
        n_words = (job.sizes.capacity if of_leaves else 1) * (2**job.sizes.digit_bits + 2)
        for shift in reversed(range(0, 64, job.sizes.digit_bits)):
            steps.append(self._staging_step(passes.tally_rows, n_words, of_leaves, shift))
            steps.append(self._step(passes.pick_digits, job.sizes.capacity, of_leaves, shift))
        return steps

    def _wave_steps(self, lists: Lists) -> Steps:
        sizes, group_bits = self._job.sizes, 5 if self._gpu.shared_bytes >= 2**16 else 4
        group_bits = min(group_bits, (sizes.width - 1).bit_length())
        n_items = lists.max_tiles * sizes.n_parts * -(-sizes.width >> group_bits)
        n_columns = max(sizes.width, self._job.n_varying)
        column_threads = WARP * sizes.wave * n_columns
        steps = [
            self._step(partition_wave, max(lists.max_tiles * partition_wave.threads, column_threads), lists),
            *self._pooled(Sharing.rows),
            self._step(scatter_wave, lists.max_tiles * scatter_wave.threads, lists)
            if self._job.codes.sparse
            else self._step(build_wave, n_items * build_wave.threads, lists, group_bits, shared=2048 << group_bits),
            *self._pooled(Sharing.histograms),
            self._step(search_wave, column_threads),
        ]
        if self._job.shape.symmetric:
            steps.append(self._step(search_level, n_columns * search_level.threads, shared=LEVEL_SHARED_BYTES))
        # One thread plans in the same order on every GPU.
        return [
            *steps,
            self._gpu.prepared(plan_wave, sizes.n_lanes, self._job, lists, threads=int(bool(self._sharing))),
        ]

    def _prepare(self, limits: Limits) -> None:
        job, arrays, step = self._job, self._gpu.arrays, self._step
        n_rows, n_lanes, loss = job.codes.n_rows, job.sizes.n_lanes, job.problem.loss
        tile_rows = max(
            n_rows * n_lanes * job.sizes.n_parts // (_BLOCKS_PER_PROCESSOR * self._gpu.n_processors), _FEWEST_TILE_ROWS
        )
        tile_rows = min(tile_rows, limits.slab_rows, MOST_TILE_ROWS)
        max_tiles = n_rows // tile_rows + job.sizes.wave
        ids, owners = arrays.empty(2 * n_lanes * n_rows, np.uint32), arrays.empty(n_lanes * max_tiles, np.int32)
        lists = Lists(arrays.ascontiguousarray(job.codes.coarse.T), ids, tile_rows, max_tiles, owners)
        self._opening = self._quantile_steps(False) if loss == HUBER else []
        self._opening += [step(passes.derive_rows, n_rows), *self._pooled(Sharing.magnitudes)]
        self._opening += [step(passes.fix_rows, n_rows), *self._pooled(Sharing.totals), step(start_trees, 1, lists)]
        self._wave = self._wave_steps(lists)
        self._closing = [step(passes.close_trees, 1), step(passes.assign_rows, n_rows)]
        self._closing += self._quantile_steps(True) if job.sizes.digit_bits else []
        self._closing += [self._staging_step(passes.sum_leaves, job.sizes.capacity * LEAF_WORDS)]
        self._closing += self._pooled(Sharing.leaves)
        self._closing += [step(passes.finish_nodes, job.sizes.capacity), step(passes.update_rows, n_rows)]
        self._after_round = [step(passes.normalise_rows, n_rows)] if loss == SOFTMAX else []
        self._after_round += [step(passes.measure_rows, n_rows, adds) for adds in (False, True) if job.problem.classic]
        self._tick = self._gpu.prepared(passes.advance_clock, 1, job)

    def give(self, gradients: Any, hessians: Any) -> None:
        with self._gpu.current():
            for index, values in enumerate((gradients, hessians)):
                if isinstance(values, np.ndarray):  # which then takes no more of the device's memory
                    self._job.given[index].set(np.ascontiguousarray(values, np.float64).reshape(self.scores.shape))
                else:
                    self._job.given[index] = self._gpu.upload(values, np.float64)

    def run(self, rounds: range) -> Rounds:
        with self._gpu.current():
            return run_batches(self._job, rounds, self._grow)

    def _grow(self, clock: np.ndarray, n_trees: int) -> Rounds:
        job, n_lanes = self._job, self._job.sizes.n_lanes
        job.clock.set(clock)
        job.states.fill(0)
        for end in range(n_lanes, n_trees + 1, n_lanes):
            _launch(self._opening + self._wave * self._waves_per_look)
            while not self._is_bounded and job.states[end - n_lanes : end].get()[:, N_ENTRIES].any():
                _launch(self._wave * self._waves_per_look)
            ends_round = (clock[FIRST_OUTPUT] + end * job.sizes.n_parts) % job.problem.n_outputs == 0
            _launch([*self._closing, *(self._after_round if ends_round else []), self._tick])
        return collect(job, n_trees, _download)


def _download(trees: Any) -> np.ndarray:
    """CuPy gathers a slice on the device first. With no room for that, each tree's own run is fetched."""
    try:
        return trees.get()
    except MemoryError:
        return np.stack([trees[index].get() for index in range(len(trees))])


def _launch(steps: Steps) -> None:
    for step in steps:
        step()
