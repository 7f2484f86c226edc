"""Split each open node of a level with one block, a warp to each feature."""

from numba import cuda, int32, uint8, uint16

from gpuens_kernels.cuda.batch import SPLIT_WORDS, Batch, Node, load_node, load_split, store_split
from gpuens_kernels.cuda.device import WARP, block, block_size, lane, n_blocks, n_warps, shared_words, thread, warp
from gpuens_kernels.cuda.leaves import pass_bounds_on, record_leaf, summarise
from gpuens_kernels.cuda.level import HISTOGRAM, LINK_WORDS, OPEN, Level
from gpuens_kernels.cuda.rows import Rows
from gpuens_kernels.cuda.runtime import Gpu
from gpuens_kernels.cuda.search import Search, start_search, try_feature
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.cuda.sweep import scratch_words
from gpuens_kernels.cuda.tiled import Histograms, probe_at
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.buckets import NO_GAIN, Split, no_split
from gpuens_kernels.rules.draw import features_wanted, keeps_drawing, may_split
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset, reinterpret
from gpuens_kernels.rules.pruning import if_worthwhile

_MAX_WARPS = 8
_POSITIONS = _MAX_WARPS * SPLIT_WORDS  # the board holds each warp's split, then each one's position, or −1
_BOARD_WORDS = _POSITIONS + _MAX_WARPS


def split_level(gpu: Gpu, job: Job, batch: Batch, level: Level, histograms: Histograms) -> None:
    """Choose the split of every open node, or finish it as a leaf."""
    per_warp = scratch_words(job)
    most = min(_MAX_WARPS, (gpu.shared_bytes // 8 - _BOARD_WORDS) // max(per_warp, 1))
    n_features = max(job.max_features, 1)
    warps = -(-n_features // -(-n_features // most))  # the fewest that finish in as few rounds
    blocks, shared = gpu.blocks_for(len(level.nodes), 1), 8 * (_BOARD_WORDS + warps * per_warp)
    gpu.launch(split_nodes, blocks, job, batch, level, histograms, per_warp, threads=warps * WARP, shared=shared)


@inline
def _rows_of(batch: Batch, node: Node) -> Rows:
    first, unused = (node.depth & 1) * batch.n_entries + node.begin, shared_words()
    size, ids, pairs = int32(node.end - node.begin), offset(batch.ids, first), offset(batch.pairs, 2 * first)
    return Rows(size, ids, pairs, False, reinterpret(unused, uint16), int32(0), reinterpret(unused, uint8))


@inline
def _best_of_warps(board: I64s, split: Split, position: int) -> tuple[Split, bool]:
    """Give every thread the best split, and tell whether any warp had a usable feature: else its position is −1."""
    if lane() == 0:
        store_split(board, warp(), split)
        board[_POSITIONS + warp()] = position
    cuda.syncthreads()
    best, best_position, found = no_split(), 0, False
    for member in range(n_warps()):
        split, position = load_split(board, member), board[_POSITIONS + member]
        found |= position >= 0
        if split.gain > best.gain or (split.gain == best.gain and position < best_position):
            best, best_position = split, position
    cuda.syncthreads()
    return best, found


@inline
def _best_split(job: Job, search: Search, histograms: Histograms, tiled: int, scratch: I64s) -> Split:
    wanted = features_wanted(job, search.rows.size)
    best, first, found = no_split(), 0, False
    while keeps_drawing(job, first, wanted, found):
        stop, position, best_position = max(wanted, first + 1), first + warp(), -1
        while position < stop:
            gain = best.gain
            best, usable = try_feature(job, search, probe_at(job, histograms, tiled, position), position, scratch, best)
            if best.gain > gain or (usable and best_position < 0):
                best_position = position
            position += n_warps()
        best, found = _best_of_warps(shared_words(), best, best_position)
        first = stop
    return best


@kernel(threads=_MAX_WARPS * WARP)
def split_nodes(job: Job, batch: Batch, level: Level, histograms: Histograms, per_warp: int) -> None:
    """Write `level.splits`, and the leaves.

    Mapping     blocks stride over the open nodes; any whole number of warps is correct
    Layout      shared: the board, then `per_warp` words of scratch for each warp
    Invariants  A tiled node is searched from its histograms, and any other from its rows. Each warp works out the
                node's summary for itself, so all take the same path to the barriers.
    """
    word = thread()
    while word < n_warps() * per_warp:
        shared_words()[_BOARD_WORDS + word] = 0
        word += block_size()
    cuda.syncthreads()
    scratch, index = offset(shared_words(), _BOARD_WORDS + warp() * per_warp), block()
    while index < level.counts[OPEN]:
        node, tiled = load_node(level.nodes, index), level.links[index * LINK_WORDS + HISTOGRAM]
        rows = _rows_of(batch, node)
        summary, split = summarise(job, batch, node, rows, probe_at(job, histograms, tiled, 0)), no_split()
        if not summary.pure and may_split(job, rows.size, node.depth, node.key):
            split = _best_split(job, start_search(job, batch, node, rows, summary), histograms, tiled, scratch)
            split = if_worthwhile(job, split, batch.weights[node.tree])
        if thread() == 0:
            store_split(level.splits, index, split)
        if warp() == 0 and split.gain == NO_GAIN:
            record_leaf(job, batch, node, rows, summary)
        elif warp() == 0:
            pass_bounds_on(job, batch, node, rows, summary, split)
        index += n_blocks()
