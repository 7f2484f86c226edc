"""Choose, from surveyed trees, the splits that are to be kept. It runs on the host for both devices."""

from typing import NamedTuple

import numpy as np

from gpuens_kernels.cpu.compiler import compiled, words_at
from gpuens_kernels.cpu.heap import ENTRY_WORDS, remove_first, settle_last
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.interface import Trees
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s, I64s
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import read_node
from gpuens_kernels.rules.pruning import SLACK, place_of
from gpuens_kernels.rules.random import child_key, root_key


class Splits(NamedTuple):
    """Some splits of one tree, each after its parent."""

    gains: F64s
    keys: I64s
    parents: I64s  # −1 for the root


def list_splits(tree: np.ndarray, seed: int, number: int, best_first: int) -> Splits:
    """Return the `best_first` splits that best-first growth makes, or with 0 all of them."""
    most = min(best_first or len(tree), len(tree) // 2)
    splits = Splits(np.empty(most), np.empty(most, np.int64), np.empty(most, np.int64))
    heap = np.empty((most + 2, ENTRY_WORDS), np.int64)
    count = compiled(_list)(tree.ctypes.data, seed, number, best_first > 0, heap, splits)
    return Splits(*(column[:count] for column in splits))


def kept_keys(surveyed: Trees, seed: int, trees: range, best_first: int, price: float) -> np.ndarray:
    """Return `Pruning.kept`: of the listed splits, the smallest subtree that has the most gain less `price` each."""
    keys = []
    for tree, number in zip(surveyed, trees, strict=True):
        splits = list_splits(tree, seed, number, best_first)
        if price > 0:
            worth = splits.gains - price * (1 + SLACK)
            compiled(_add_up_worth)(splits.parents, worth)
        keys.append(splits.keys[worth > 0] if price > 0 else splits.keys)
    table = np.zeros(2 << sum(map(len, keys)).bit_length(), np.int64)
    compiled(_file)(np.concatenate(keys), table)
    return table


@inline
def _offer(nodes: I64s, heap: I64s, size: int, slot: int, key: int, parent: int, ordered: bool) -> int:
    if read_node(nodes, slot)[1] < 0:
        return size
    entry = offset(heap, size * ENTRY_WORDS)
    entry[0], entry[1], entry[2], entry[3] = nodes[2 * slot], key, slot, parent
    return settle_last(heap, size) if ordered else size + 1


def _list(address: int, seed: int, number: int, ordered: bool, entries: np.ndarray, splits: Splits) -> int:
    """Unless it is `ordered`, the heap is just a stack."""
    nodes, heap, most = words_at(address), pointers(entries), len(splits.keys)
    size, count = _offer(nodes, heap, 0, 0, root_key(seed, number), -1, ordered), 0
    while size and count < most:
        size = remove_first(heap, size) if ordered else size - 1
        key, slot, parent = entries[size, 1], entries[size, 2], entries[size, 3]
        gain, _, child = read_node(nodes, slot)
        splits.gains[count], splits.keys[count], splits.parents[count] = gain, key, parent
        count += 1
        for side in range(2 if count < most else 0):
            size = _offer(nodes, heap, size, child + side, child_key(key, side), count - 1, ordered)
    return count


def _add_up_worth(parents: np.ndarray, worth: np.ndarray) -> None:
    """Add to each split's own worth that of its best subtrees. Those below a worthless split become worthless."""
    for split in range(len(parents) - 1, 0, -1):
        worth[parents[split]] += max(worth[split], 0.0)
    for split in range(1, len(parents)):
        if worth[parents[split]] <= 0.0:
            worth[split] = 0.0


def _file(keys: np.ndarray, table: np.ndarray) -> None:
    for key in keys:
        table[place_of(pointers(table), len(table), key)] = key
