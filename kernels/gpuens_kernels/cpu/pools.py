"""Make `Pools`, and find quantiles in them."""

from typing import Any

import numpy as np

from gpuens_kernels.cpu.compiler import compiled, prefetch, words_at
from gpuens_kernels.cpu.predict import by_blocks, leaf_slots
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.interface import Pools, Trees
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import read_node
from gpuens_kernels.rules.pools import gather, quantile_rank, weight_up_to


def tree_spans(tree: np.ndarray, most: int) -> np.ndarray:
    """Return `Pools.spans`. A leaf's neighbours are the rows of its highest ancestor that has at most `most`."""
    spans = np.zeros((len(tree), 2), np.int32)
    compiled(_write_spans)(tree.ctypes.data, most, spans)
    return spans


def _write_spans(address: int, most: int, spans: np.ndarray) -> None:
    nodes = words_at(address)
    for slot in range(len(spans) - 1, -1, -1):  # children come after their parents
        _, feature, child = read_node(nodes, slot)
        spans[slot, 1] = ~feature if feature < 0 else spans[child, 1] + spans[child + 1, 1]
    for slot in range(len(spans)):
        _, feature, child = read_node(nodes, slot)
        if feature >= 0:
            begin, count = spans[slot, 0], spans[slot, 1]
            spans[child, 0], spans[child + 1, 0] = begin, begin + spans[child, 1] * (count > most)
            if count <= most:
                spans[child, 1] = spans[child + 1, 1] = count


def list_members(tree: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Return a tree's members, from the slot of each rank or −1. The leaves must hold the rows that they say."""
    spans = tree_spans(tree, 0)
    members = np.empty(spans[0, 1], np.int32)
    compiled(_place_members)(slots, spans, members)
    return members


def _place_members(slots: np.ndarray, spans: np.ndarray, members: np.ndarray) -> None:
    for rank in range(len(slots)):
        if slots[rank] >= 0:
            members[spans[slots[rank], 0]] = rank
            spans[slots[rank], 0] += 1


def quantile_ranks(trees: Trees, pools: Pools, X: Any, levels: np.ndarray, n_threads: int) -> np.ndarray:
    """Implement `Backend.quantile_ranks`."""
    ranks = np.empty((X.shape[0], len(levels)), np.int64)

    def find(block: np.ndarray, part: slice, _: bool) -> None:
        ranks[part] = ranks_at(pools, leaf_slots(trees, block, 1), levels)

    by_blocks(X, len(trees), n_threads, find)
    return ranks


def ranks_at(pools: Pools, slots: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Do as `quantile_ranks`, for rows that reach these [n_rows, n_trees] slots."""
    ranks = np.empty((len(slots), len(levels)), np.int64)
    compiled(_write_ranks)(pools, slots, levels, _room(pools), ranks)
    return ranks


def shares_up_to(pools: Pools, slots: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return the share of each row's pool that is at or below each of its ranks."""
    shares = np.empty(ranks.shape)
    compiled(_write_shares)(pools, slots, ranks, _room(pools), shares)
    return shares


def _room(pools: Pools) -> np.ndarray:
    return np.empty(2 * pools.n_trees * pools.most_picks, np.int32)


@inline
def _alone(amount: int) -> int:
    return amount


@inline
def _gather_row(pools: Pools, slots: I64s, row: int, pool: Any) -> int:
    """Ask for all the memory first, so that the waits overlap."""
    own = offset(slots, row * pools.n_trees)
    for tree in range(pools.n_trees):
        begin = pools.firsts[tree] + pools.spans[2 * (pools.roots[tree] + max(own[tree], 0))]
        prefetch(pools.members, begin)
        prefetch(pools.members, begin + 16)
    return gather(pools, own, pool, 0, 1)


def _write_ranks(record: Pools, slots: np.ndarray, levels: np.ndarray, room: np.ndarray, ranks: np.ndarray) -> None:
    pools, pool = pointers(record), pointers(room)
    for row in range(len(slots)):
        size = _gather_row(pools, pointers(slots), row, pool)
        for index in range(len(levels)):
            ranks[row, index] = quantile_rank(pools, pool, size, levels[index], 0, 1, _alone)


def _write_shares(record: Pools, slots: np.ndarray, ranks: np.ndarray, room: np.ndarray, shares: np.ndarray) -> None:
    pools, pool = pointers(record), pointers(room)
    for row in range(len(slots)):
        size = _gather_row(pools, pointers(slots), row, pool)
        whole = weight_up_to(pools, pool, size, pools.n_ranks, 0, 1)
        for index in range(ranks.shape[1]):
            shares[row, index] = weight_up_to(pools, pool, size, ranks[row, index], 0, 1) / whole
