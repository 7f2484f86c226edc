"""The CPU's `Booster`. It grows one tree at a time, and one node or level of it, with all threads."""

from typing import Any

import numpy as np

from gpuens_kernels.boost_plan import (
    collect,
    make_boost,
    most_splits,
    plain_layout,
    plain_sizes,
    run_batches,
    slot_bytes,
    tree_cells,
    trees_that_fit,
    with_waves,
)
from gpuens_kernels.boost_sharing import Sharing
from gpuens_kernels.boosting import Pooling, Problem, Rounds, Shape
from gpuens_kernels.cpu.arena import Arena
from gpuens_kernels.cpu.boost import rounds as phases
from gpuens_kernels.cpu.boost.adding import VECTOR_WORDS
from gpuens_kernels.cpu.boost.bundles import find_homes, make_bundles, sparse_bundles
from gpuens_kernels.cpu.boost.search import SCRATCH_WORDS
from gpuens_kernels.cpu.boost.shards import SPAN_WORDS, SparseTeam, Team
from gpuens_kernels.cpu.boost.team import LINE, TURN
from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.cpu.threads import Queue, share
from gpuens_kernels.interface import Table
from gpuens_kernels.rules.boost.tree import LEAF_WORDS, Sizes

_HELD_ROWS = 1024  # with fewer, building both children costs less than fetching the parent's histogram
_WAVE_BYTES = 2**21  # of histograms, for the nodes of a symmetric tree that split together
_HELD_BYTES, _SPARSE_HELD_BYTES = 2**30, 2**29
_SHARED_WAVE, _SHARED_AHEAD = 4096, 16
_BATCH_CELLS = 2**28  # rows × columns × trees: a tenth of a second or so, after which the progress bar moves
_LONG_TREE = 2**33  # cells × nodes, beyond which one tree could delay Ctrl-C
_SMALL_TREE = 1024  # nodes that can afford 256 tallies each
_SLACK = 64  # ids that are read ahead
_POOLED_AFTER = {
    phases.DERIVE: Sharing.magnitudes,
    phases.FIX: Sharing.totals,
    phases.PACK: Sharing.rows,
    phases.PARTITION: Sharing.rows,
    phases.FILL: Sharing.histograms,
    phases.SUM: Sharing.leaves,
}


def _choose_sizes(table: Table, width: int, problem: Problem, shape: Shape, is_shared: bool) -> Sizes:
    sizes, n_rows = plain_sizes(width, problem, shape), problem.all_rows
    sizes = sizes._replace(digit_bits=sizes.digit_bits * (2 if sizes.capacity <= _SMALL_TREE else 1))
    if is_shared:  # each wave costs messages
        return with_waves(sizes, shape, n_rows, _HELD_BYTES, _SHARED_WAVE, _SHARED_AHEAD)
    if shape.symmetric:
        return sizes._replace(wave=min(max(_WAVE_BYTES // slot_bytes(sizes), 1), sizes.n_slots))
    held = min(most_splits(shape, n_rows), n_rows // _HELD_ROWS, _HELD_BYTES // slot_bytes(sizes))
    if table.codes.sparse is None:
        return sizes._replace(n_slots=2 + held, held_rows=_HELD_ROWS)
    held = min(held, max(_SPARSE_HELD_BYTES // slot_bytes(sizes), 2))  # which the largest nodes must get
    return sizes._replace(n_slots=2 + held, held_rows=n_rows // (held + 1) + 1)


class CpuBooster:
    def __init__(
        self, table: Table, problem: Problem, shape: Shape, scores: np.ndarray, n_threads: int, pooling: Pooling | None
    ) -> None:
        is_sparse, n_rows, n_columns = table.codes.sparse is not None, table.codes.n_rows, len(table.n_bins)
        bundles = sparse_bundles(table, n_threads) if is_sparse else make_bundles(table, n_threads, not pooling)
        homes, width = plain_layout(table) if is_sparse else find_homes(table, bundles)
        sizes = _choose_sizes(table, width, problem, shape, bool(pooling))
        self._tree_cells, self._serve = tree_cells(table, problem, sizes), compiled(phases.serve, is_sparse)
        n_trees = trees_that_fit(sizes, _BATCH_CELLS // self._tree_cells)
        self.batch = max(n_trees * sizes.n_parts // problem.n_outputs, 1)
        zeros = Arena().zeros
        self._job = make_boost(zeros, np.asarray, table, problem, shape, sizes, homes, scores, n_trees)
        self.scores = self._job.scores
        self._team = Team(
            size=n_threads,
            n_trees=0,
            board=np.zeros((2 + n_threads) * LINE, np.int64),
            stop=np.zeros(1, np.uint8),
            bundles=bundles,
            places=np.zeros(len(homes), np.int32),
            by_column=np.empty((1, n_rows), np.uint8) if is_sparse else table.by_column,
            sparse=SparseTeam(table.by_column, n_columns, np.zeros(sizes.n_slots * n_columns, np.int32))
            if is_sparse
            else None,
            pauses=bool(pooling),
            paused=np.zeros(1, np.int64),
            ids=np.zeros(2 * n_rows + _SLACK, np.uint32),
            spans=np.empty(n_threads * sizes.capacity * SPAN_WORDS, np.int32),
            cells=zeros(n_threads * sizes.wave * 2 * slot_bytes(sizes) // 8 * (not is_sparse)),
            sums=np.empty(n_threads * sizes.n_parts * sizes.capacity * LEAF_WORDS, np.int64),
            vectors=zeros(n_threads * VECTOR_WORDS),
            scratch=zeros(n_threads * SCRATCH_WORDS),
        )
        self._sharing = pooling and Sharing(self._job, table, pooling, np.asarray, lambda part, values: None)
        if not self._serve.overloads:  # compile on this thread, where Ctrl-C arrives
            self._serve(self._job, self._team, 0)

    def give(self, gradients: Any, hessians: Any) -> None:
        self._job.given[0], self._job.given[1] = gradients, hessians

    def run(self, rounds: range) -> Rounds:
        return run_batches(self._job, rounds, self._grow)

    def _grow(self, clock: np.ndarray, n_trees: int) -> Rounds:
        job = self._job
        job.clock[:], job.states[:n_trees] = clock, 0
        self._work(phases.START, n_trees)
        while self._sharing and (phase := int(self._team.paused[0])):
            _POOLED_AFTER[phase](self._sharing)
            self._work(phases.RESUME, n_trees)
        return collect(job, n_trees, np.array)

    def _work(self, phase: int, n_trees: int) -> None:
        job, team = self._job, self._team
        team.board[:], team.board[TURN] = 0, phase

        def work(members: Queue[int]) -> None:
            for member in members:
                self._serve(job, team._replace(n_trees=n_trees, stop=members.stop), member)

        share(range(team.size), work, team.size, watches=self._tree_cells * job.sizes.capacity > _LONG_TREE)
