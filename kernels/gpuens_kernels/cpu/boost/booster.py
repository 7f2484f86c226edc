"""The CPU's `Booster`. It grows one tree at a time, and one node or level of it, with all threads."""

from typing import Any

import numpy as np

from gpuens_kernels.boost_plan import (
    collect,
    make_boost,
    most_splits,
    plain_sizes,
    run_batches,
    slot_bytes,
    trees_that_fit,
)
from gpuens_kernels.boosting import Problem, Rounds, Shape
from gpuens_kernels.cpu.boost.adding import VECTOR_WORDS
from gpuens_kernels.cpu.boost.bundles import find_homes, make_bundles
from gpuens_kernels.cpu.boost.rounds import START, serve
from gpuens_kernels.cpu.boost.search import SCRATCH_WORDS
from gpuens_kernels.cpu.boost.shards import SPAN_WORDS, Team
from gpuens_kernels.cpu.boost.team import LINE, TURN
from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.cpu.threads import Queue, share
from gpuens_kernels.interface import Table
from gpuens_kernels.rules.boost.tree import LEAF_WORDS

_HELD_ROWS = 1024  # with fewer, building both children costs less than fetching the parent's histogram
_WAVE_BYTES = 2**21  # of histograms, for the nodes of a symmetric tree that split together
_HELD_BYTES = 2**30
_BATCH_CELLS = 2**28  # rows × columns × trees: a tenth of a second or so, after which the progress bar moves
_LONG_TREE = 2**33  # cells × nodes, beyond which one tree could delay Ctrl-C
_FEWEST_ROWS = 2000  # a tree of fewer rows takes about as long as one of this many
_SMALL_TREE = 1024  # nodes that can afford 256 tallies each
_SLACK = 64  # ids that are read ahead


def _aligned_zeros(size: int) -> np.ndarray:
    """Return words that start on a cache line, so that no vector of them lies across two."""
    words = np.zeros(size + 7, np.int64)
    return words[-words.ctypes.data % 64 // 8 :][:size]


class CpuBooster:
    def __init__(self, table: Table, problem: Problem, shape: Shape, scores: np.ndarray, n_threads: int) -> None:
        bundles, n_rows = make_bundles(table, n_threads), table.codes.n_rows
        homes, width = find_homes(table, bundles)
        sizes = plain_sizes(table, problem, shape)._replace(width=width)
        held = min(most_splits(shape, n_rows), n_rows // _HELD_ROWS, _HELD_BYTES // slot_bytes(sizes))
        digit_bits = sizes.digit_bits * (2 if sizes.capacity <= _SMALL_TREE else 1)
        if shape.symmetric:
            sizes = sizes._replace(
                wave=min(max(_WAVE_BYTES // slot_bytes(sizes), 1), sizes.n_slots), digit_bits=digit_bits
            )
        else:
            sizes = sizes._replace(n_slots=2 + held, held_rows=_HELD_ROWS, digit_bits=digit_bits)
        self._tree_cells = max(n_rows, _FEWEST_ROWS) * sizes.width * sizes.n_parts
        n_trees = trees_that_fit(sizes, _BATCH_CELLS // self._tree_cells)
        self.batch = max(n_trees * sizes.n_parts // problem.n_outputs, 1)
        job = make_boost(np, np.asarray, table, problem, shape, sizes, homes, scores, n_trees)
        self._job = job._replace(cells=_aligned_zeros(job.cells.size))
        self.scores = self._job.scores
        self._team = Team(
            size=n_threads,
            n_trees=0,
            board=np.zeros((2 + n_threads) * LINE, np.int64),
            stop=np.zeros(1, np.uint8),
            bundles=bundles,
            places=np.zeros(len(homes), np.int32),
            by_column=table.by_column,
            ids=np.zeros(2 * n_rows + _SLACK, np.uint32),
            spans=np.empty(n_threads * sizes.capacity * SPAN_WORDS, np.int32),
            cells=_aligned_zeros(n_threads * sizes.wave * 2 * slot_bytes(sizes) // 8),
            sums=np.empty(n_threads * sizes.n_parts * sizes.capacity * LEAF_WORDS, np.int64),
            vectors=_aligned_zeros(n_threads * VECTOR_WORDS),
            scratch=_aligned_zeros(n_threads * SCRATCH_WORDS),
        )
        if not compiled(serve).signatures:  # compile on this thread, where Ctrl-C arrives
            compiled(serve)(self._job, self._team, 0)

    def give(self, gradients: Any, hessians: Any) -> None:
        self._job.given[0], self._job.given[1] = gradients, hessians

    def run(self, rounds: range) -> Rounds:
        return run_batches(self._job, rounds, self._grow)

    def _grow(self, clock: np.ndarray, n_trees: int) -> Rounds:
        job, team = self._job, self._team
        job.clock[:], job.states[:n_trees], team.board[:] = clock, 0, 0
        team.board[TURN] = START

        def work(members: Queue[int]) -> None:
            for member in members:
                compiled(serve)(job, team._replace(n_trees=n_trees, stop=members.stop), member)

        share(range(team.size), work, team.size, watches=self._tree_cells * job.sizes.capacity > _LONG_TREE)
        return collect(job, n_trees, np.array)
