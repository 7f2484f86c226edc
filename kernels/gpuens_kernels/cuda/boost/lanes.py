"""How a grid is divided among the trees that grow together: block b works for lane b mod n_lanes."""

from numba import cuda

from gpuens_kernels.cuda.device import add_in_shared, block, block_size, n_blocks, shared_words, thread
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.boost.tree import Boost, Tree, tree_at
from gpuens_kernels.rules.memory import atomic_add


@inline
def own_tree(job: Boost) -> Tree:
    return tree_at(job, block() % job.sizes.n_lanes)


@inline
def own_blocks(job: Boost) -> tuple[int, int]:
    """Return this block's number among its tree's, and how many those are."""
    return block() // job.sizes.n_lanes, n_blocks() // job.sizes.n_lanes


@inline
def own_threads(job: Boost) -> tuple[int, int]:
    index, count = own_blocks(job)
    return index * block_size() + thread(), count * block_size()


@inline
def clear_staged(size: int) -> None:
    word = thread()
    while word < size:
        shared_words()[word], word = 0, word + block_size()
    cuda.syncthreads()


@inline
def add_staged(table: I64s, size: int, word: int, amount: int) -> None:
    """Add to a table whose first `size` words are gathered in shared memory."""
    if word < size:
        add_in_shared(shared_words(), word, amount)
    else:
        atomic_add(table, word, amount)


@inline
def flush_staged(table: I64s, size: int) -> None:
    """A thread reads the words that it clears, so `clear_staged` may follow at once."""
    cuda.syncthreads()
    word = thread()
    while word < size:
        if shared_words()[word]:
            atomic_add(table, word, shared_words()[word])
        word += block_size()
