"""Host steps of boosting that both back ends take."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuens_kernels.boosting import ABSOLUTE, GIVEN, HUBER, QUANTILE, SOFTMAX, Problem, Rounds, Shape
from gpuens_kernels.cpu.compiler import compiled, pointers
from gpuens_kernels.interface import Table
from gpuens_kernels.plan import runs
from gpuens_kernels.rules.boost.rows import normaliser
from gpuens_kernels.rules.boost.tree import (
    CELLS,
    CUT_WORDS,
    ENTRY_WORDS,
    LEAF_WORDS,
    NODE_WORDS,
    STATE_WORDS,
    UNSAMPLED,
    Boost,
    Sizes,
)
from gpuens_kernels.rules.memory import offset

_BATCH_BYTES = 2**25  # of nodes


def most_splits(shape: Shape, n_rows: int) -> int:
    return min(2 ** min(shape.max_depth, 31) - 1, n_rows // shape.min_leaf, shape.max_splits or n_rows)


def without_idle_limit(shape: Shape, n_rows: int) -> Shape:
    """Drop a limit on leaves that no tree can reach, because growth in any order is faster."""
    unlimited = shape._replace(max_splits=0)
    return unlimited if shape.max_splits >= most_splits(unlimited, n_rows) else shape


def plain_sizes(table: Table, problem: Problem, shape: Shape) -> Sizes:
    """Return the sizes for one tree, one node at a time, with no histogram held."""
    return Sizes(
        n_lanes=1,
        capacity=UNSAMPLED + 1 + 2 * most_splits(shape, table.codes.n_rows),
        wave=1,
        n_slots=2,
        held_rows=0,
        width=-(-len(table.n_bins) // 4) * 4,
        n_planes=2 + (shape.min_leaf > 1),
        digit_bits=4 * (problem.loss in (ABSOLUTE, QUANTILE, HUBER)),
    )


def slot_bytes(sizes: Sizes) -> int:
    return 8 * CELLS * sizes.width * sizes.n_planes


def trees_that_fit(sizes: Sizes, wanted: int) -> int:
    """Return the trees in a batch. A tree of unlimited depth has room for a leaf for each row."""
    return max(min(_BATCH_BYTES // (8 * NODE_WORDS * sizes.capacity), wanted) // sizes.n_lanes, 1) * sizes.n_lanes


def run_batches(job: Boost, rounds: range, grow: Callable[[np.ndarray, int], Rounds]) -> Rounds:
    """Implement `Booster.run`, given a function that sets the clock and grows some trees."""
    n_outputs, parts = job.problem.n_outputs, []
    for part in runs(len(rounds) * n_outputs, len(job.states)):
        clock = np.array([rounds.start + part.start // n_outputs, 0, part.start % n_outputs])
        parts.append(grow(clock, part.stop - part.start))
    if len(parts) == 1:
        return parts[0]
    most = max(part.nodes.shape[1] for part in parts)
    nodes = [np.pad(part.nodes, ((0, 0), (0, most - part.nodes.shape[1]), (0, 0))) for part in parts]
    return Rounds(np.concatenate([part.states for part in parts]), np.concatenate(nodes))


def make_boost(
    arrays: Any,
    upload: Callable[[np.ndarray], Any],
    table: Table,
    problem: Problem,
    shape: Shape,
    sizes: Sizes,
    scores: np.ndarray,
    n_trees: int,
) -> Boost:
    """Set up a run of `n_trees` at a time in the memory of `arrays`, which is NumPy or CuPy."""
    n_rows = table.codes.n_rows
    normalisers = np.empty(n_rows * (problem.loss == SOFTMAX))
    if normalisers.size:
        compiled(_normalise)(scores, normalisers)

    def uploaded(record: Any) -> Any:
        return record._make(upload(field) if isinstance(field, np.ndarray) else field for field in record)

    def for_lanes(size: int, dtype: type = np.int64) -> Any:
        return arrays.zeros(sizes.n_lanes * size, dtype)  # on the host, pages that stay unused cost nothing

    return Boost(
        codes=table.codes,
        n_bins=upload(table.n_bins),
        n_varying=len(table.varying),
        varying=upload(table.varying),
        problem=uploaded(problem),
        shape=uploaded(shape),
        sizes=sizes,
        clock=arrays.zeros(3, np.int64),
        scores=upload(scores),
        normalisers=upload(normalisers),
        given=arrays.zeros((2, problem.n_outputs, n_rows * (problem.loss == GIVEN)), np.float64),
        states=arrays.zeros((n_trees, STATE_WORDS), np.int64),
        nodes=arrays.zeros((n_trees, sizes.capacity, NODE_WORDS), np.int64),
        pairs=for_lanes(2 * n_rows),
        leaves=for_lanes(n_rows, np.int32),
        cells=for_lanes(sizes.n_slots * slot_bytes(sizes) // 8),
        entries=for_lanes(sizes.wave * ENTRY_WORDS),
        cuts=for_lanes(2 * sizes.wave * len(table.varying) * CUT_WORDS),
        queues=for_lanes(2 * sizes.capacity + sizes.n_slots, np.int32),
        sums=for_lanes(sizes.capacity * LEAF_WORDS),
        tallies=for_lanes(sizes.capacity * (2**sizes.digit_bits + 2) * (sizes.digit_bits > 0)),
    )


def _normalise(scores: np.ndarray, normalisers: np.ndarray) -> None:
    for row in range(normalisers.size):
        normalisers[row] = normaliser(offset(pointers(scores), row), normalisers.size, len(scores))
