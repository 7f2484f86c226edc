"""Trees as plain lists in pre-order: the form in which they are saved, exported and numbered for users.

Pre-order needs no links, so trees that are rebuilt from any lists of the right lengths cannot loop or stray.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuens_kernels.cpu.compiler import compiled, words_at
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.interface import NODE, Trees
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s, I32s, I64s, U32s
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import LISTED, listed_parts, listing, read_node, write_node


class Flat(NamedTuple):
    """Trees back to back. An *entry* is what one leaf adds to one output; an annotated split has entries too."""

    tags: I32s  # for each node: 2 × column + missing_left, or ~rows for a leaf
    thresholds: F64s  # for each split
    weights: U32s  # for each leaf: the bits of a float32
    sizes: I32s  # for each leaf: its entries
    outputs: I32s  # for each entry
    amounts: F64s
    losses: U32s  # the bits of a float32


DTYPES = Flat(np.int32, np.float64, np.uint32, np.int32, np.int32, np.float64, np.uint32)
_NODES, _SPLITS, _LEAVES, _ENTRIES = range(4)  # counters


def flatten(trees: Trees, annotations: np.ndarray) -> Flat:
    """List trees whose splits have the given numbers of parts: for each tree, 0 or else its outputs."""
    size = sum(map(len, trees))
    flat, counts = Flat(*(np.empty(size, dtype) for dtype in DTYPES)), np.zeros(4, np.int64)
    compiled(_flatten)(trees.addresses, annotations, flat, counts, np.empty(max(map(len, trees)) + 1, np.int64))
    lengths = counts[[_NODES, _SPLITS, _LEAVES, _LEAVES, _ENTRIES, _ENTRIES, _ENTRIES]]
    return Flat(*(column[:length] for column, length in zip(flat, lengths, strict=True)))


def unflatten(flat: Flat, annotations: np.ndarray, width: int) -> Trees:
    """Undo `flatten`, for leaves that add to `width` outputs. Raise ValueError unless the lists are whole trees."""
    n_leaves = np.count_nonzero(flat.tags < 0)
    if (
        len(flat.thresholds) + n_leaves != len(flat.tags)
        or not len(flat.weights) == len(flat.sizes) == n_leaves
        or not len(flat.outputs) == len(flat.amounts) == len(flat.losses)
    ):
        raise ValueError("its lists of nodes differ in length")
    words, starts = (
        np.empty(2 * (len(flat.tags) + len(flat.outputs) + 3), np.int64),
        np.zeros(len(annotations) + 1, int),
    )
    stack = np.empty(len(flat.tags) + 2, np.int64)
    if not compiled(_unflatten)(flat, annotations, width, words, starts, np.zeros(4, np.int64), stack):
        raise ValueError("its nodes do not make whole trees")
    words.resize(2 * starts[-1], refcheck=False)
    records = words.view(NODE)
    return Trees(records[begin:end] for begin, end in pairwise(starts.tolist()))


def number_slots(trees: Trees) -> tuple[np.ndarray, np.ndarray]:
    """Return each slot's place in its tree's pre-order, for all trees back to back, and where each tree starts."""
    starts = np.cumsum([0, *map(len, trees)])
    numbers = np.zeros(starts[-1], np.uint32)
    compiled(_number)(trees.addresses, starts, numbers, np.empty(max(map(len, trees)) + 1, np.int64))
    return numbers, starts[:-1]


@inline
def _take(counts: I64s, counter: int) -> int:
    counts[counter] += 1
    return counts[counter] - 1


@inline
def _push_children(stack: I64s, height: int, child: int) -> int:
    stack[height], stack[height + 1] = child + 1, child
    return height + 2


@inline
def _list_entry(flat: Flat, counts: I64s, output: int, amount: float, loss: int) -> None:
    entry = _take(counts, _ENTRIES)
    flat.outputs[entry], flat.amounts[entry], flat.losses[entry] = output, amount, loss


@inline
def _list_parts(flat: Flat, counts: I64s, nodes: I64s, first: int, count: int) -> None:
    for part in range(first, first + count):
        amount, output, loss = read_node(nodes, part)
        _list_entry(flat, counts, ~output, amount, loss)


@inline
def _list_leaf(flat: Flat, counts: I64s, nodes: I64s, value: float, weight: int) -> None:
    leaf = _take(counts, _LEAVES)
    first, count = listed_parts(value) if weight >= LISTED else (0, 0)
    flat.weights[leaf], flat.sizes[leaf] = weight & ~LISTED, max(count, 1)
    if count == 0:
        _list_entry(flat, counts, first, 1.0 if weight >= LISTED else value, 0)
    _list_parts(flat, counts, nodes, first, count)


def _flatten(
    addresses: np.ndarray, annotations: np.ndarray, lists: Flat, counters: np.ndarray, slots: np.ndarray
) -> None:
    flat, counts, stack = pointers(lists), pointers(counters), pointers(slots)
    for tree in range(len(addresses)):
        nodes, stack[0], height = words_at(addresses[tree]), 0, 1
        while height:
            height -= 1
            value, feature, child = read_node(nodes, stack[height])
            flat.tags[_take(counts, _NODES)] = feature
            if feature < 0:
                _list_leaf(flat, counts, nodes, value, child)
            else:
                flat.thresholds[_take(counts, _SPLITS)] = value
                _list_parts(flat, counts, nodes, child + 2, annotations[tree])
                height = _push_children(stack, height, child)


@inline
def _write_parts(flat: Flat, counts: I64s, nodes: I64s, free: int, count: int) -> int:
    for part in range(free, free + count):
        entry = _take(counts, _ENTRIES)
        write_node(nodes, part, flat.amounts[entry], ~flat.outputs[entry], int(flat.losses[entry]))
    return free + count


@inline
def _write_leaf(flat: Flat, counts: I64s, nodes: I64s, slot: int, tag: int, free: int, width: int) -> int:
    """Write a leaf in the form that growth gives it, and return the next free slot."""
    leaf, entry = _take(counts, _LEAVES), counts[_ENTRIES]
    size, weight = int(flat.sizes[leaf]), int(flat.weights[leaf]) & ~LISTED
    if size > 1 or flat.losses[entry] != 0 or (width > 1 and flat.amounts[entry] != 1.0):
        write_node(nodes, slot, listing(free, size), tag, weight | LISTED)
        return _write_parts(flat, counts, nodes, free, size)
    counts[_ENTRIES] += 1
    if width == 1:
        write_node(nodes, slot, flat.amounts[entry], tag, weight)
    else:
        write_node(nodes, slot, listing(flat.outputs[entry], 0), tag, weight | LISTED)
    return free


def _unflatten(
    lists: Flat,
    annotations: np.ndarray,
    width: int,
    words: np.ndarray,
    starts: np.ndarray,
    counters: np.ndarray,
    slots: np.ndarray,
) -> bool:
    flat, counts, stack = pointers(lists), pointers(counters), pointers(slots)
    for tree in range(len(annotations)):
        nodes, stack[0], height, free = offset(pointers(words), 2 * starts[tree]), 0, 1, 1
        while height:
            if counts[_NODES] + height > len(lists.tags):  # too few are left for the slots that wait
                return False
            height -= 1
            slot, tag = stack[height], int(flat.tags[_take(counts, _NODES)])
            size = flat.sizes[counts[_LEAVES]] if tag < 0 else annotations[tree]
            if not (tag < 0) <= size <= len(lists.outputs) - counts[_ENTRIES]:
                return False
            if tag < 0:
                free = _write_leaf(flat, counts, nodes, slot, tag, free, width)
            else:
                write_node(nodes, slot, flat.thresholds[_take(counts, _SPLITS)], tag, free)
                height = _push_children(stack, height, free)
                free = _write_parts(flat, counts, nodes, free + 2, size)
        starts[tree + 1] = starts[tree] + free
    return counts[_NODES] == len(lists.tags) and counts[_ENTRIES] == len(lists.outputs)


def _number(addresses: np.ndarray, starts: np.ndarray, numbers: np.ndarray, slots: np.ndarray) -> None:
    stack = pointers(slots)
    for tree in range(len(addresses)):
        nodes, stack[0], height, count = words_at(addresses[tree]), 0, 1, 0
        while height:
            height -= 1
            numbers[starts[tree] + stack[height]], count = count, count + 1
            _, feature, child = read_node(nodes, stack[height])
            if feature >= 0:
                height = _push_children(stack, height, child)
