"""Host steps of boosting that both back ends take."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuens_kernels.boosting import ABSOLUTE, GIVEN, HUBER, QUANTILE, SOFTMAX, Problem, Rounds, Shape
from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.interface import Table
from gpuens_kernels.plan import runs, with_arrays
from gpuens_kernels.rules.boost.rows import normaliser
from gpuens_kernels.rules.boost.tree import (
    CELLS,
    CUT_WORDS,
    ENTRY_WORDS,
    LEAF_WORDS,
    N_NODES,
    NODE_WORDS,
    STATE_WORDS,
    UNSAMPLED,
    Boost,
    Sizes,
)
from gpuens_kernels.rules.memory import offset

_BATCH_BYTES = 2**25  # of nodes
_FEWEST_ROWS = 2000  # a tree of fewer rows takes about as long as one of this many
_MOST_CELLS = 2_000_000_000


def most_splits(shape: Shape, n_rows: int) -> int:
    full = 2 ** min(shape.max_depth, 31) - 1
    return full if shape.symmetric else min(full, n_rows // shape.min_leaf, shape.max_splits or n_rows)


def without_idle_limit(shape: Shape, n_rows: int) -> Shape:
    """Drop a limit on leaves that no tree can reach, because growth in any order is faster."""
    unlimited = shape._replace(max_splits=0)
    return unlimited if shape.max_splits >= most_splits(unlimited, n_rows) else shape


def histogram_width(n_columns: int, n_sparse_bins: int | None) -> int:
    """Return `Sizes.width`, where no columns are joined."""
    return -(-n_columns // 4) * 4 if n_sparse_bins is None else n_sparse_bins // CELLS + 2


def plain_layout(table: Table) -> tuple[np.ndarray, int]:
    """Return `Boost.homes` and `Sizes.width`, where no columns are joined."""
    if (sparse := table.codes.sparse) is None:
        return CELLS * table.varying, histogram_width(len(table.n_bins), None)
    first_bins = sparse.first_bins if isinstance(sparse.first_bins, np.ndarray) else sparse.first_bins.get()
    if first_bins[-1] > _MOST_CELLS:
        raise ValueError(f"Boosting takes a sparse X with up to {_MOST_CELLS:,} bins in all. Lower max_bin.")
    return first_bins[table.varying] + 1, histogram_width(len(table.n_bins), int(first_bins[-1]))


def tree_cells(table: Table, problem: Problem, sizes: Sizes) -> int:
    """Return about how many cells a level of a tree visits, in all boosters of a fit."""
    if table.codes.sparse is None:
        return max(problem.all_rows, _FEWEST_ROWS) * sizes.width * sizes.n_parts
    return (len(table.codes.sparse.codes) + _FEWEST_ROWS * sizes.width) * sizes.n_parts


def with_waves(sizes: Sizes, shape: Shape, n_rows: int, histogram_bytes: int, most: int, most_ahead: int) -> Sizes:
    """Let up to `most` nodes split together or, under a limit on leaves, `most_ahead`."""
    level = 2 ** min(shape.max_depth - 1, 31)
    if shape.symmetric:
        return sizes._replace(wave=level)
    n_splits, most_slots = most_splits(shape, n_rows), max(histogram_bytes // slot_bytes(sizes), 3)
    wave = min(level, max(n_splits, 1), most_ahead if shape.max_splits else n_rows, most_slots // 3, most)
    held = min(most_slots - 2 * wave, 2 * n_splits if shape.max_splits else (n_splits + 1) // 2)
    if shape.max_splits:  # with room for nodes that are opened ahead, in vain
        sizes = sizes._replace(capacity=sizes.capacity + 2 * n_splits)
    return sizes._replace(wave=wave, n_slots=2 * wave + held)


def plain_sizes(width: int, problem: Problem, shape: Shape) -> Sizes:
    """Return the sizes for one tree, one node at a time, with no histogram held that need not be."""
    n_parts = problem.n_outputs if shape.vector else 1
    return Sizes(
        n_lanes=1,
        n_parts=n_parts,
        capacity=UNSAMPLED + 1 + 2 * most_splits(shape, problem.all_rows),
        wave=1,
        n_slots=2 ** (shape.max_depth - 1) + 1 if shape.symmetric else 2,
        held_rows=0,
        width=width,
        n_planes=n_parts * (2 + (shape.min_leaf > 1)),
        digit_bits=4 * (problem.loss in (ABSOLUTE, QUANTILE, HUBER)),
    )


def slot_bytes(sizes: Sizes) -> int:
    return 8 * CELLS * sizes.width * sizes.n_planes


def least_histogram_bytes(table: Table, problem: Problem, shape: Shape) -> int:
    sizes = plain_sizes(plain_layout(table)[1], problem, shape)
    return sizes.n_slots * slot_bytes(sizes)


def trees_that_fit(sizes: Sizes, wanted: int, n_bytes: int = _BATCH_BYTES) -> int:
    """Return the trees in a batch. A tree of unlimited depth has room for a leaf for each row."""
    tree_bytes = 8 * (NODE_WORDS + sizes.n_parts) * sizes.capacity
    return max(min(min(n_bytes, _BATCH_BYTES) // tree_bytes, wanted) // sizes.n_lanes, 1) * sizes.n_lanes


def run_batches(job: Boost, rounds: range, grow: Callable[[np.ndarray, int], Rounds]) -> Rounds:
    """Implement `Booster.run`, given a function that sets the clock and grows some trees."""
    in_round, batches = job.problem.n_outputs // job.sizes.n_parts, []
    for some in runs(len(rounds) * in_round, len(job.states)):
        clock = np.array([rounds.start + some.start // in_round, 0, some.start % in_round])
        batches.append(grow(clock, some.stop - some.start))
    if len(batches) == 1:
        return batches[0]
    states, nodes, values = zip(*batches, strict=True)
    most = max(array.shape[1] for array in nodes)

    def joined(arrays: tuple[np.ndarray, ...]) -> np.ndarray:
        return np.concatenate([np.pad(array, ((0, 0), (0, most - array.shape[1]), (0, 0))) for array in arrays])

    return Rounds(np.concatenate(states), joined(nodes), joined(values))


def collect(job: Boost, n_trees: int, download: Callable[[Any], np.ndarray]) -> Rounds:
    """Copy the trees that have just been grown."""
    states = download(job.states[:n_trees])
    used = slice(n_trees), slice(int(states[:, N_NODES].max()))
    return Rounds(states, download(job.nodes[used]), download(job.values[used]))


def make_boost(
    zeros: Callable[[int, type], Any],
    upload: Callable[[np.ndarray], Any],
    table: Table,
    problem: Problem,
    shape: Shape,
    sizes: Sizes,
    homes: np.ndarray,
    scores: np.ndarray,
    n_trees: int,
) -> Boost:
    """Set up a run of `n_trees` at a time in the memory that `zeros` gives."""
    n_rows = table.codes.n_rows
    normalisers = np.empty(n_rows * (problem.loss == SOFTMAX))
    if normalisers.size:
        compiled(_normalise)(scores, normalisers)

    def for_lanes(size: int, dtype: type = np.int64) -> Any:
        return zeros(sizes.n_lanes * size, dtype)

    def shaped(dtype: type, *shape: int) -> Any:
        return zeros(math.prod(shape), dtype).reshape(*shape)

    return Boost(
        codes=table.codes,
        n_bins=upload(table.n_bins),
        n_varying=len(table.varying),
        varying=upload(table.varying),
        homes=upload(homes.astype(np.int32)),
        problem=with_arrays(problem, upload),
        shape=with_arrays(shape, upload),
        sizes=sizes,
        clock=zeros(3, np.int64),
        scores=upload(scores),
        normalisers=upload(normalisers),
        given=shaped(np.float64, 2, problem.n_outputs, n_rows * (problem.loss == GIVEN)),
        states=shaped(np.int64, n_trees, STATE_WORDS),
        nodes=shaped(np.int64, n_trees, sizes.capacity, NODE_WORDS),
        values=shaped(np.float64, n_trees, sizes.capacity, sizes.n_parts),
        pairs=for_lanes(2 * n_rows * sizes.n_parts),
        leaves=for_lanes(n_rows, np.int32),
        cells=for_lanes(sizes.n_slots * slot_bytes(sizes) // 8),
        entries=for_lanes(sizes.wave * ENTRY_WORDS),
        cuts=for_lanes(2 * sizes.wave * len(table.varying) * CUT_WORDS),
        queues=for_lanes(2 * sizes.capacity + sizes.n_slots, np.int32),
        sums=for_lanes(sizes.n_parts * sizes.capacity * LEAF_WORDS),
        tallies=for_lanes(sizes.n_parts * sizes.capacity * (2**sizes.digit_bits + 2) * (sizes.digit_bits > 0)),
    )


def _normalise(scores: np.ndarray, normalisers: np.ndarray) -> None:
    for row in range(normalisers.size):
        normalisers[row] = normaliser(offset(pointers(scores), row), normalisers.size, len(scores))
