"""Let boosters that each have some of the rows grow the same tree, one at a time.

Wherever one booster would have a sum or a maximum over the rows, all pool theirs. Those are integers, so every booster
then holds what a single one would, and takes the same next step.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuens_kernels.boosting import Pooling
from gpuens_kernels.interface import Table
from gpuens_kernels.rules.boost import tree as words
from gpuens_kernels.rules.boost.tree import CELLS, Boost
from gpuens_kernels.rules.codes import MISSING


class Sharing:
    """`fetch` gives a contiguous part of the job on the host, and `store(part, values)` writes it back."""

    def __init__(
        self, job: Boost, table: Table, pooling: Pooling, fetch: Callable[[Any], np.ndarray], store: Callable[..., Any]
    ) -> None:
        self._job, self._pooling, self._fetch, self._store = job, pooling, fetch, store
        is_used = (np.arange(256) < table.n_bins[table.varying, None]) | (np.arange(256) == MISSING)
        self._used = (fetch(job.homes)[:, None] + np.arange(256))[is_used]  # the cells of a plane that are sent

    def _pool(self, parts: list[Any], picked: Any, combine: np.ufunc = np.add) -> None:
        """Pool the same words of each part, in one message."""
        if blocks := list(map(self._fetch, parts)):
            totals = self._pooling(np.stack([block[picked] for block in blocks]), combine)
            for part, block, total in zip(parts, blocks, totals, strict=True):
                block[picked] = total
                self._store(part, block)

    def _tree(self) -> tuple[int, np.ndarray]:
        place = int(self._fetch(self._job.clock)[words.PLACE])
        return place, self._fetch(self._job.states[place])

    def _searched(self, state: np.ndarray) -> np.ndarray:
        entries = self._fetch(self._job.entries).reshape(-1, words.ENTRY_WORDS)[: state[words.N_ENTRIES]]
        return entries[entries[:, words.SMALL_SLOT] >= 0]

    def magnitudes(self) -> None:
        self._pool([self._job.states[self._tree()[0]]], slice(words.MAX_G, words.MAX_H + 1), np.maximum)

    def totals(self) -> None:
        self._pool([self._job.states[self._tree()[0]]], slice(words.SUM_G, words.N_NONZERO + 1))

    def rows(self) -> None:
        """Those of the wave's children."""
        place, state = self._tree()
        if len(self._searched(state)):
            end = int(state[words.N_NODES])
            self._pool([self._job.nodes[place, end - 2 * int(state[words.N_ENTRIES]) : end]], np.s_[:, words.ROWS])

    def histograms(self) -> None:
        """Those that the wave has built from rows."""
        (place, state), sizes = self._tree(), self._job.sizes
        entries = self._searched(state)
        slots = [*entries[:, words.SMALL_SLOT], *entries[entries[:, words.SUBTRACTS] == 0, words.LARGE_SLOT]]
        if slots and entries[0, words.NODE] == 0:  # the rows outside the sample have none
            sampled, others = self._fetch(self._job.nodes[place, words.ROOT : words.UNSAMPLED + 1])[:, words.ROWS]
            slots = [slots[int(others < sampled)]]
        n_planes = sizes.n_planes - sizes.n_parts * int(state[words.PACKED])
        size = n_planes * CELLS * sizes.width
        parts = [self._job.cells[slot * size : (slot + 1) * size].reshape(n_planes, -1) for slot in map(int, slots)]
        self._pool(parts, np.s_[:, self._used])

    def leaves(self) -> None:
        sums, n_nodes = (
            self._job.sums.reshape(self._job.sizes.n_parts, -1, words.LEAF_WORDS),
            self._tree()[1][words.N_NODES],
        )
        self._pool([sums[part, : int(n_nodes)] for part in range(len(sums))], np.s_[:, : words.LEAF_ROWS + 1])
