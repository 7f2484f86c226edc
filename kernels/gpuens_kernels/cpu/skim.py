"""Find the leaves of sparse rows in deep trees, by skimming *chains*: the paths that gaps follow, down to a leaf.

A chain's columns lie side by side. A row runs along them until it has an entry in one, and no load waits for another.
"""

import numpy as np

from gpuens_kernels.cpu.compiler import words_at
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s, I64s, U8s, U32s
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import add_leaf, column_of, next_node, read_node

#: A tree's chains are three lists: each place's column and slot, and each slot's place.
CHAIN_LISTS = 3
Chains = tuple[U32s, U32s, U32s]


@inline
def _lay_chain(nodes: I64s, slot: int, place: int, stop: int, chains: Chains) -> int:
    """List the chain from a slot, and return the next free place. Its leaf gets column `stop`."""
    columns, slots, places = chains
    while True:
        threshold, feature, child = read_node(nodes, slot)
        columns[place], slots[place], places[slot] = column_of(feature) if feature >= 0 else stop, slot, place
        if feature < 0:
            return place + 1
        slot, place = next_node(0.0, threshold, feature, child, False), place + 1


@inline
def _lay_chains(nodes: I64s, size: int, stop: int, chains: Chains) -> None:
    """One starts at the root, and one at the other child of each split."""
    place = _lay_chain(nodes, 0, 0, stop, chains)
    for slot in range(size):
        threshold, feature, child = read_node(nodes, slot)
        if feature >= 0:
            other = 2 * child + 1 - next_node(0.0, threshold, feature, child, False)
            place = _lay_chain(nodes, other, place, stop, chains)


@inline
def _leaf_of(nodes: I64s, chains: Chains, present: U8s, cells: F64s) -> int:
    (columns, slots, places), place = chains, 0
    while True:
        while not present[columns[place]]:
            place += 1
        threshold, feature, child = read_node(nodes, slots[place])
        if feature < 0:
            return slots[place]
        place = int(places[next_node(cells[column_of(feature)], threshold, feature, child, True)])


def add_skimmed(
    addresses: np.ndarray,
    sizes: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
    lists: np.ndarray,
    present: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Add the trees' leaves for a matrix in compressed rows. The last three are scratch, and `present` is zeros."""
    first, length, stop = pointers(lists), lists.shape[1], len(cells)
    chains, present[stop] = (first, offset(first, length), offset(first, 2 * length)), 1
    for tree in range(len(addresses)):
        nodes = words_at(addresses[tree])
        _lay_chains(nodes, sizes[tree], stop, chains)
        for row in range(len(sums)):
            for entry in range(starts[row], starts[row + 1]):
                present[columns[entry]], cells[columns[entry]] = 1, values[entry]
            leaf = _leaf_of(nodes, chains, pointers(present), pointers(cells))
            add_leaf(nodes, leaf, offset(pointers(sums), row * sums.shape[1]))
            for entry in range(starts[row], starts[row + 1]):
                present[columns[entry]] = 0
