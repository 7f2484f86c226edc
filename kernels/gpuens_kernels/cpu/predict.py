"""Walk blocks of rows through the trees."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gpuens_kernels.boosting import TO_EXP, TO_SIGMOID
from gpuens_kernels.cpu.arena import Arena
from gpuens_kernels.cpu.compiler import compiled, words_at
from gpuens_kernels.cpu.descent import BLOCK, SCRATCH_WORDS, build_crown, descend
from gpuens_kernels.cpu.lines import GROUP
from gpuens_kernels.cpu.lookups import LINE, add_lookups
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.cpu.routes import SWEEP, SWEPT_ROWS, WALK, choose_route
from gpuens_kernels.cpu.sample import drawn_rows
from gpuens_kernels.cpu.sieve import ROWS, Sieve, add_sifted, scratch_words
from gpuens_kernels.cpu.skim import CHAIN_LISTS, add_skimmed
from gpuens_kernels.cpu.sweep import add_swept
from gpuens_kernels.cpu.threads import Queue, mapped, share
from gpuens_kernels.interface import MAX_MAGNITUDE, Bootstraps, Lookups, Trees, ValueOutOfRange
from gpuens_kernels.jit import inline
from gpuens_kernels.plan import bootstrap_groups, dense, float_type, is_thin, refuse_out_of_range, runs
from gpuens_kernels.pointers import I64s, U8s
from gpuens_kernels.rules.bits import bits_float
from gpuens_kernels.rules.links import link_row
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import add_leaf

_TASK_BYTES = 2**21  # of X, walked through one tree before the next tree is fetched
_MOST_TASK_BYTES = 2**24  # however wide it is
_TASK_WALKS = 2**22
_MARKED_TREES = 16  # for each thread: whose bootstraps are held at once, at a byte a row
_NOTHING_DRAWN = np.zeros((0, 0), np.uint8)


def predict_sums(trees: Trees, n_outputs: int, X: Any, start: Any, n_threads: int) -> np.ndarray:
    """Implement `Backend.predict`."""
    sums = np.zeros((X.shape[0], n_outputs))
    if start is not None:
        sums[:] = start
    route = choose_route(trees, n_outputs, X)
    if isinstance(route, Sieve):
        _sift(sums, route, X, n_threads)
    elif route != WALK:
        _by_entries(sums, trees, X, route == SWEEP, n_threads)
    else:
        _add_to(sums, trees.addresses, X, _NOTHING_DRAWN, n_threads)
    return sums


def _sift(sums: np.ndarray, sieve: Sieve, X: Any, n_threads: int) -> None:
    def add(block: np.ndarray, part: slice, _: bool) -> None:
        thresholds = sieve.single_thresholds if block.itemsize == 4 else sieve.thresholds
        line, words = np.zeros(ROWS, block.dtype), Arena().zeros(scratch_words(sieve), np.int64)
        compiled(add_sifted, block.dtype)(sieve, thresholds, block, sums[part], line, words)

    by_blocks(X, sieve.n_trees, n_threads, add, ROWS)


def _by_entries(sums: np.ndarray, trees: Trees, X: Any, sweeps: bool, n_threads: int) -> None:
    n_slots, n_columns = trees.sizes.max(), X.shape[1]

    def work(parts: Queue[slice]) -> None:
        for part in parts:
            block = X[part].tocsc() if sweeps else X[part]
            starts, indices = block.indptr.astype(np.uint64), block.indices.astype(np.uint32)
            values = block.data.astype(float)
            if (is_beyond := np.abs(values) > MAX_MAGNITUDE).any():
                raise ValueOutOfRange(int(block.tocoo().col[is_beyond.argmax()]))
            inputs = trees.addresses, trees.sizes, starts, indices, values, sums[part]
            if sweeps:
                compiled(add_swept)(*inputs, np.empty(n_slots, np.uint32), np.empty(block.shape[0], np.uint32))
            else:
                lists = np.empty((CHAIN_LISTS, n_slots), np.uint32)
                compiled(add_skimmed)(*inputs, lists, np.zeros(n_columns + 1, np.uint8), np.empty(n_columns))

    share(runs(X.shape[0], min(SWEPT_ROWS, -(-X.shape[0] // n_threads))), work, n_threads)


def look_up_sums(lookups: Lookups, X: Any, start: Any, n_threads: int) -> np.ndarray:
    """Implement `Backend.look_up`."""
    sums = np.empty((X.shape[0], lookups.n_outputs))
    sums[:] = start

    def add(block: np.ndarray, part: slice, _: bool) -> None:
        thresholds = lookups.single_thresholds if block.itemsize == 4 else lookups.thresholds
        lines, leaves = np.zeros((len(lookups.features), LINE), block.dtype), np.empty((GROUP, LINE), np.uint32)
        compiled(add_lookups, block.dtype)(lookups, thresholds, block, sums[part], lines, leaves)

    by_blocks(X, lookups.n_trees, n_threads, add)
    return sums


def link_scores(link: int, scores: np.ndarray, weights: np.ndarray, n_threads: int) -> np.ndarray:
    """Implement `Backend.link`."""
    parts = runs(len(scores), min(_TASK_BYTES // scores[0].nbytes, len(scores) // n_threads) + 1)
    mapped(lambda part: compiled(_link_rows)(link, scores[part], weights), parts, n_threads)
    return scores


def _link_rows(link: int, scores: np.ndarray, weights: np.ndarray) -> None:
    """Where each score has a link of its own, all rows go as one, which runs on vectors."""
    n_rows, width = (1, scores.size) if link in (TO_EXP, TO_SIGMOID) else scores.shape
    for row in range(n_rows):
        link_row(link, offset(pointers(scores), row * width), width, pointers(weights))


def leaf_slots(trees: Trees, X: Any, n_threads: int) -> np.ndarray:
    """Implement `Backend.apply`."""
    words = np.empty((X.shape[0], len(trees)))
    _add_to(words, trees.addresses, X, _NOTHING_DRAWN, n_threads, applies=True)
    return words.view(np.int64)


def out_of_bag_sums(
    trees: Trees, n_outputs: int, X: Any, bootstraps: Sequence[Bootstraps], n_threads: int
) -> np.ndarray:
    """Implement `Backend.out_of_bag`."""
    sums = np.zeros((X.shape[0], n_outputs + 1))
    for group in bootstrap_groups(bootstraps, _MARKED_TREES * n_threads):
        addresses = trees.addresses[group.trees.start : group.trees.stop]
        _add_to(sums, addresses, X, _mark_drawn(group, X.shape[0], n_threads), n_threads)
    return sums


def _mark_drawn(bootstraps: Bootstraps, n_rows: int, n_threads: int) -> np.ndarray:
    drawn = np.zeros((len(bootstraps.trees), n_rows), np.uint8)

    def work(indices: Queue[int]) -> None:
        for index in indices:
            drawn[index, drawn_rows(bootstraps, bootstraps.trees[index])] = 1

    share(range(len(drawn)), work, n_threads)
    return drawn


def _copied(X: Any, parts: Iterator[slice], dtype: np.dtype) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    for part in parts:
        yield part, (block := np.ascontiguousarray(dense(X[part]), dtype)), block


def _spread(X: Any, parts: Iterator[slice], dtype: np.dtype) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield each part of a CSR matrix, its block and its entries. The block is reused, so gaps cost nothing."""
    cells = np.empty((0, 0), dtype)
    for part in parts:
        starts = X.indptr[part.start : part.stop + 1]
        cells = cells if len(cells) >= len(starts) - 1 else np.zeros((len(starts) - 1, X.shape[1]), dtype)
        places = np.repeat(np.arange(len(starts) - 1) * X.shape[1], np.diff(starts)) + X.indices[starts[0] : starts[-1]]
        cells.ravel()[places] = values = np.ascontiguousarray(X.data[starts[0] : starts[-1]], dtype)
        yield part, cells[: len(starts) - 1], values[None]
        cells.ravel()[places] = 0


def by_blocks(
    X: Any, n_trees: int, n_threads: int, add: Callable[[np.ndarray, slice, bool], None], block_rows: int = BLOCK
) -> None:
    """Call `add` with runs of X's rows as contiguous floats, their places, and whether any value is missing."""
    dtype = np.dtype(float_type(X.dtype))

    def work(parts: Iterator[slice]) -> None:
        for part, block, values in _spread(X, parts, dtype) if is_thin(X) else _copied(X, parts, dtype):
            block, values = block.view(), values.view()
            block.flags.writeable = values.flags.writeable = False  # so that one compiled kernel serves any input
            out_of_range, missing = compiled(_survey, dtype)(values)
            if out_of_range:
                refuse_out_of_range(block)
            add(block, part, missing)

    most = min(_TASK_BYTES // (X.shape[1] * dtype.itemsize), _TASK_WALKS // n_trees) // block_rows * block_rows
    fewest = min(block_rows, _MOST_TASK_BYTES // (X.shape[1] * dtype.itemsize) + 1)
    parts = runs(X.shape[0], min(max(most, fewest), -(-X.shape[0] // n_threads)))
    if len(parts) == 1:
        work(iter(parts))
    else:
        share(parts, work, n_threads)


def _add_to(
    sums: np.ndarray, addresses: np.ndarray, X: Any, drawn: np.ndarray, n_threads: int, applies: bool = False
) -> None:
    def add(block: np.ndarray, part: slice, missing: bool) -> None:
        scratch = np.empty(BLOCK + SCRATCH_WORDS, np.int64)
        compiled(_add_trees, block.dtype)(addresses, block, missing, sums[part], drawn, part.start, applies, scratch)

    by_blocks(X, len(addresses), n_threads, add)


@inline
def _choose_rows(row: int, n_rows: int, skips: bool, drawn: U8s, chosen: I64s) -> tuple[int, int]:
    """List up to a block of the rows from `row` on. Return their number, and the row to go on from."""
    size = 0 if skips else min(BLOCK, n_rows - row)
    for place in range(size):
        chosen[place] = row + place
    row += size
    while size < BLOCK and row < n_rows:
        chosen[size] = row
        size += drawn[row] == 0
        row += 1
    return size, row


def _survey(X: np.ndarray) -> tuple[bool, bool]:
    """Tell whether any cell is out of range, and whether any is missing."""
    cells, out_of_range, missing = pointers(X), False, False
    for cell in range(X.size):
        out_of_range |= abs(cells[cell]) > MAX_MAGNITUDE
        missing |= cells[cell] != cells[cell]
    return out_of_range, missing


def _add_trees(
    addresses: np.ndarray,
    X: np.ndarray,
    missing: bool,
    sums: np.ndarray,
    drawn: np.ndarray,
    first_row: int,
    applies: bool,
    scratch: np.ndarray,
) -> None:
    """Add the trees' leaves to `sums`.

    If `drawn` is not empty, a tree skips the rows that it marks, and counts itself in the others' last column.
    X and `sums` begin at its `first_row`. If it `applies`, a tree's column of `sums` gets the bits of its leaf's slot.
    """
    (n_rows, n_columns), width, skips = X.shape, sums.shape[1], drawn.size > 0
    chosen, leaves = pointers(scratch), offset(pointers(scratch), BLOCK)
    for tree in range(len(addresses)):
        nodes, marks, row = words_at(addresses[tree]), offset(pointers(drawn), tree * drawn.shape[1] + first_row), 0
        top = build_crown(nodes, n_rows, leaves)
        while row < n_rows:
            size, row = _choose_rows(row, n_rows, skips, marks, chosen)
            if missing:
                descend(nodes, pointers(X), n_columns, chosen, size, top, leaves, True)
            else:
                descend(nodes, pointers(X), n_columns, chosen, size, top, leaves, False)
            for i in range(size):
                outputs = offset(pointers(sums), chosen[i] * width)
                if applies:
                    outputs[tree] = bits_float(leaves[i])
                else:
                    add_leaf(nodes, leaves[i], outputs)
                if skips:
                    outputs[width - 1] += 1.0
