"""The CPU's `Booster`. It grows one tree at a time, and one node of it, with all threads."""

from typing import Any

import numpy as np

from gpuens_kernels.boost_plan import make_boost, most_splits, plain_sizes, rounds_that_fit, slot_bytes
from gpuens_kernels.boosting import Problem, Rounds, Shape
from gpuens_kernels.cpu.boost.bundles import make_bundles
from gpuens_kernels.cpu.boost.rounds import START, serve
from gpuens_kernels.cpu.boost.search import SCRATCH_WORDS
from gpuens_kernels.cpu.boost.shards import SPAN_WORDS, Team
from gpuens_kernels.cpu.boost.team import LINE, TURN
from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.cpu.threads import Queue, share
from gpuens_kernels.interface import Table
from gpuens_kernels.rules.boost.tree import LEAF_WORDS

_HELD_ROWS = 1024  # with fewer, building both children costs less than fetching the parent's histogram
_HELD_BYTES = 2**30
_BATCH_CELLS = 2**28  # rows × columns × trees: a tenth of a second or so, after which the progress bar moves
_FEWEST_ROWS = 2000  # a tree of fewer rows takes about as long as one of this many
_SMALL_TREE = 1024  # nodes that can afford 256 tallies each
_SLACK = 64  # ids that are read ahead


class CpuBooster:
    def __init__(self, table: Table, problem: Problem, shape: Shape, scores: np.ndarray, n_threads: int) -> None:
        bundles, n_rows = make_bundles(table, n_threads), table.codes.n_rows
        sizes = plain_sizes(table, problem, shape)._replace(width=max(bundles.size, 1))
        held = min(most_splits(shape, n_rows), n_rows // _HELD_ROWS, _HELD_BYTES // slot_bytes(sizes))
        digit_bits = sizes.digit_bits * (2 if sizes.capacity <= _SMALL_TREE else 1)
        sizes = sizes._replace(n_slots=2 + held, held_rows=_HELD_ROWS, digit_bits=digit_bits)
        self._round_cells = max(n_rows, _FEWEST_ROWS) * sizes.width * problem.n_outputs
        self.batch = min(rounds_that_fit(problem, sizes), _BATCH_CELLS // self._round_cells + 1)
        self._job = make_boost(np, np.asarray, table, problem, shape, sizes, scores, self.batch)
        self.scores = self._job.scores
        self._team = Team(
            size=n_threads,
            n_rounds=0,
            board=np.zeros((2 + n_threads) * LINE, np.int64),
            stop=np.zeros(1, np.uint8),
            bundles=bundles,
            by_column=table.by_column,
            ids=np.zeros(2 * n_rows + _SLACK, np.uint32),
            spans=np.empty(n_threads * sizes.capacity * SPAN_WORDS, np.int32),
            cells=np.empty(n_threads * 2 * slot_bytes(sizes) // 8, np.int64),
            sums=np.empty(n_threads * sizes.capacity * LEAF_WORDS, np.int64),
            scratch=np.empty(n_threads * SCRATCH_WORDS, np.int64),
        )
        if not compiled(serve).signatures:  # compile on this thread, where Ctrl-C arrives
            compiled(serve)(self._job, self._team, 0)

    def give(self, gradients: Any, hessians: Any) -> None:
        self._job.given[0], self._job.given[1] = gradients, hessians

    def run(self, rounds: range) -> Rounds:
        job, team, n_trees = self._job, self._team, len(rounds) * self._job.problem.n_outputs
        job.clock[:], job.states[:n_trees], team.board[:] = (rounds.start, 0, 0), 0, 0
        team.board[TURN] = START

        def work(members: Queue[int]) -> None:
            for member in members:
                compiled(serve)(job, team._replace(n_rounds=len(rounds), stop=members.stop), member)

        share(range(team.size), work, team.size, watches=len(rounds) * self._round_cells * job.sizes.capacity > 2**32)
        return Rounds(job.states[:n_trees], job.nodes[:n_trees])
