"""A priority queue of splits, for best-first growth. An entry is a row of int64: its gain's bits, its key, and more."""

from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s

ENTRY_WORDS = 7


@inline
def _precedes(heap: I64s, entry: int, other: int) -> bool:
    """The greater gain goes first. Gains are not negative, so their bits are in the same order."""
    a, b = entry * ENTRY_WORDS, other * ENTRY_WORDS
    return heap[a] > heap[b] or (heap[a] == heap[b] and heap[a + 1] < heap[b + 1])


@inline
def _swap(heap: I64s, entry: int, other: int) -> None:
    for word in range(ENTRY_WORDS):
        a, b = entry * ENTRY_WORDS + word, other * ENTRY_WORDS + word
        heap[a], heap[b] = heap[b], heap[a]


@inline
def settle_last(heap: I64s, size: int) -> int:
    """Take in the entry that has been written just after the heap, and return the new size."""
    entry = size
    while entry and _precedes(heap, entry, (entry - 1) >> 1):
        _swap(heap, entry, (entry - 1) >> 1)
        entry = (entry - 1) >> 1
    return size + 1


@inline
def remove_first(heap: I64s, size: int) -> int:
    """Move the first entry to just after the heap, and return the new size."""
    size, entry = size - 1, 0
    _swap(heap, 0, size)
    while 2 * entry + 1 < size:
        child = 2 * entry + 1
        child += child + 1 < size and _precedes(heap, child + 1, child)
        if not _precedes(heap, child, entry):
            break
        _swap(heap, entry, child)
        entry = child
    return size
