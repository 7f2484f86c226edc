"""Finish small subtrees, each with one block that loads its rows to shared memory once.

The block works level by level, a warp to each node. A warp that reaches a node of at most 32 rows finishes that node's
whole subtree alone, from a stack of its own.
"""

from typing import NamedTuple

from numba import cuda, int32, int64, uint8, uint16, uint32

from gpuens_kernels.cuda.batch import NODE_WORDS, Batch, Node, child_of, load_node, make_node, record_split, store_node
from gpuens_kernels.cuda.device import WARP, block, block_size, lane, shared_words, thread, warp
from gpuens_kernels.cuda.leaves import pass_bounds_on, record_leaf, summarise
from gpuens_kernels.cuda.level import Subtrees
from gpuens_kernels.cuda.limits import Limits
from gpuens_kernels.cuda.rows import Rows, entry_of, is_left
from gpuens_kernels.cuda.search import Search, start_search, try_feature
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.cuda.sweep import scratch_words
from gpuens_kernels.cuda.tiled import Probe
from gpuens_kernels.cuda.tiny import try_tiny
from gpuens_kernels.cuda.warp import ballot, lanes_before, reserve, sync_warp
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, Int32, U16s, U32s
from gpuens_kernels.rules.bits import count_ones
from gpuens_kernels.rules.buckets import NO_GAIN, Split, no_split
from gpuens_kernels.rules.draw import features_wanted, keeps_drawing, may_split
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset, reinterpret
from gpuens_kernels.rules.pruning import if_worthwhile

_MAX_WARPS = 8
_SOLO_ROWS = 32
_STACK_WORDS = 6 * NODE_WORDS  # the smaller child goes first, so 32 rows leave at most five waiting
_FEWEST_STAGED_ROWS = 128  # a table too wide for this many keeps its bins in global memory
_ENTRY_BYTES = 16 + 4 + 2 * 2  # a pair, an id, and a place in both halves of the order


class Plan(NamedTuple):
    """The shape of a block's work, and the word of shared memory at which each of its parts starts."""

    max_rows: Int32
    tiny_rows: Int32
    staged_stride: Int32  # bytes: an odd number of 32-bit words, so that rows start in different banks; or 0
    queue_length: Int32
    per_warp: Int32  # words: a stack, then scratch
    pairs: Int32  # [max_rows, 2]
    ids: Int32  # [max_rows]
    order: Int32  # [2, max_rows]  halves, by depth
    staged: Int32  # [max_rows, staged_stride]
    queues: Int32  # [2, queue_length, NODE_WORDS]  this level's nodes and the next one's
    counters: Int32  # [3, 2] uint32  by level modulo 3: nodes queued, and nodes taken
    warps: Int32  # [warps, per_warp]
    n_words: Int32


def plan_subtrees(job: Job, limits: Limits, shared_bytes: int) -> Plan:
    """Fit as many rows as the limits and the device allow."""
    per_warp = _STACK_WORDS + scratch_words(job)
    spare = shared_bytes - 8 * limits.subtree_warps * per_warp - 1024
    budget = min(limits.subtree_bytes, spare * 7 // 8)  # the queues take less than an eighth of what the rows take
    stride = 4 * (-(-job.n_columns // 4) | 1)
    if job.sparse or budget // (_ENTRY_BYTES + stride) < _FEWEST_STAGED_ROWS:
        stride = 0
    rows = min(limits.subtree_rows, budget // (_ENTRY_BYTES + stride))
    # An extra tree's lane takes a whole feature, which pays on larger nodes the more lanes have one.
    tiny_rows = limits.tiny_rows * (max(min(job.max_features, WARP) // 2, 1) if job.random_cuts else 1)
    queue_length = rows // (_SOLO_ROWS + 1) + 1
    sizes = 16 * rows, 4 * rows, 4 * rows, stride * rows, 16 * queue_length * NODE_WORDS, 24
    starts = [0]
    for n_bytes in *sizes, 8 * limits.subtree_warps * per_warp:
        starts.append(starts[-1] + -(-n_bytes // 8))
    return Plan(rows, tiny_rows, stride, queue_length, per_warp, *starts)


@inline
def _part(start: int) -> I64s:
    return offset(shared_words(), start)


@inline
def _order(plan: Plan, node: Node, depth: int) -> U16s:
    return offset(reinterpret(_part(plan.order), uint16), (depth & 1) * plan.max_rows + node.begin)


@inline
def _rows_of(plan: Plan, node: Node) -> Rows:
    ids, staged = reinterpret(_part(plan.ids), uint32), reinterpret(_part(plan.staged), uint8)
    order = _order(plan, node, node.depth)
    return Rows(int32(node.end - node.begin), ids, _part(plan.pairs), True, order, plan.staged_stride, staged)


@inline
def _load_rows(job: Job, batch: Batch, plan: Plan, first: int, root: Node) -> None:
    """Copy the entries from `first` on, and their bins."""
    rows, i = _rows_of(plan, root), thread()
    while i < rows.size:
        rows.ids[i], rows.order[i] = batch.ids[first + i], i
        rows.pairs[2 * i], rows.pairs[2 * i + 1] = batch.pairs[2 * (first + i)], batch.pairs[2 * (first + i) + 1]
        i += block_size()
    n_words = (job.n_columns + 3) >> 2 if plan.staged_stride else 0
    source, target, word = reinterpret(job.codes.coarse, uint32), reinterpret(rows.staged, uint32), thread()
    while word < rows.size * n_words:
        i, part = word // n_words, word % n_words
        row = int64(batch.ids[first + i])
        target[i * (plan.staged_stride >> 2) + part] = source[row * (job.codes.stride >> 2) + part]
        word += block_size()


@inline
def _no_probe() -> Probe:
    return Probe(False, shared_words(), shared_words())


@inline
def _best_split(job: Job, plan: Plan, search: Search, scratch: I64s) -> Split:
    wanted = features_wanted(job, search.rows.size)
    best, position, found = no_split(), int32(0), False
    while keeps_drawing(job, position, wanted, found):
        if search.rows.size <= plan.tiny_rows:
            stop = max(wanted, position + 1)
            best, found = try_tiny(job, search, position, stop)
            position = int32(stop)
        else:
            best, usable = try_feature(job, search, _no_probe(), position, scratch, best)
            position, found = int32(position + 1), found | usable
    return best


@inline
def _left_lanes(job: Job, rows: Rows, split: Split, first: int) -> int:
    """Return a bit for each of 32 rows that goes left."""
    i = first + lane()
    return ballot(i < rows.size and is_left(job.codes, rows, entry_of(rows, i), split))


@inline
def _partition(job: Job, rows: Rows, split: Split, children: U16s) -> int:
    """Write the left rows, then the right ones, in their order. Return how many went left."""
    lefts = _left_lanes(job, rows, split, 0)
    n_left = count_ones(lefts)
    first = int32(WARP)
    while first < rows.size:
        n_left += count_ones(_left_lanes(job, rows, split, first))
        first = int32(first + WARP)
    sync_warp()  # `children` is where an ancestor's rows were read
    n_before = first = int32(0)
    while True:
        i, before = first + lane(), n_before + lanes_before(lefts)
        if i < rows.size:
            children[before if lefts >> lane() & 1 else n_left + i - before] = rows.order[i]
        first, n_before = int32(first + WARP), int32(n_before + count_ones(lefts))
        if first >= rows.size:
            return n_left
        lefts = _left_lanes(job, rows, split, first)


@inline
def _finish_node(job: Job, batch: Batch, plan: Plan, node: Node, scratch: I64s) -> int:
    """Make a node a split or a leaf. Return the size of its left child, or 0."""
    rows = _rows_of(plan, node)
    summary, split = summarise(job, batch, node, rows, _no_probe()), no_split()
    if not summary.pure and may_split(job, rows.size, node.depth, node.key):
        split = _best_split(job, plan, start_search(job, batch, node, rows, summary), scratch)
        split = if_worthwhile(job, split, batch.weights[node.tree])
    if split.gain == NO_GAIN:
        record_leaf(job, batch, node, rows, summary)
        return 0
    pass_bounds_on(job, batch, node, rows, summary, split)
    n_left = _partition(job, rows, split, _order(plan, node, node.depth + 1))
    if lane() == 0:
        record_split(job, batch, node, split, n_left)
    return n_left


@inline
def _finish_branch(job: Job, batch: Batch, plan: Plan, node: Node, next_queue: I64s, next_count: U32s) -> None:
    """Finish a node and its tiny descendants, and queue its larger children for the block's next level."""
    stack = _part(plan.warps + warp() * plan.per_warp)
    height = int32(0)
    while True:
        n_left = _finish_node(job, batch, plan, node, offset(stack, _STACK_WORDS))
        sync_warp()
        larger = int64(2 * n_left < node.end - node.begin)
        for side in range(2 if n_left else 0):
            child = child_of(job, node, n_left, side ^ larger)
            if child.end - child.begin > _SOLO_ROWS:
                table, place = next_queue, reserve(next_count, 0, 1)
            else:
                table, place, height = stack, height, int32(height + 1)
            if lane() == 0:
                store_node(table, place, child)
        if height == 0:
            return
        height = int32(height - 1)
        sync_warp()
        node = load_node(stack, height)


@kernel(threads=_MAX_WARPS * WARP)
def finish_subtrees(job: Job, batch: Batch, plan: Plan, subtrees: Subtrees) -> None:
    """Write every node below each waiting one.

    Mapping     a block per subtree; any whole number of warps that `plan` has room for is correct
    Layout      shared: see `Plan`. Within the block, a node's range counts from its root's first entry.
    Invariants  A level's counters are cleared two levels ahead, when no warp reads or writes them.
    """
    top = load_node(subtrees.nodes, block())
    root = make_node(0, top.end - top.begin, top.depth, top.tree, top.slot, top.free, top.key)
    _load_rows(job, batch, plan, (top.depth & 1) * batch.n_entries + top.begin, root)
    word = plan.warps + thread()
    while word < plan.n_words:
        shared_words()[word] = 0
        word += block_size()
    counters = reinterpret(_part(plan.counters), uint32)
    if thread() == 0:
        store_node(_part(plan.queues), 0, root)
        counters[0], counters[1], counters[2], counters[3] = 1, 0, 0, 0
    cuda.syncthreads()

    now, following, spare, half = 0, 2, 4, 0
    while counters[now]:
        if thread() == 0:
            counters[spare] = counters[spare + 1] = 0
        queue, next_queue = _part(plan.queues + half), _part(plan.queues + plan.queue_length * NODE_WORDS - half)
        index = reserve(counters, now + 1, 1)
        while index < counters[now]:
            _finish_branch(job, batch, plan, load_node(queue, index), next_queue, offset(counters, following))
            index = reserve(counters, now + 1, 1)
        cuda.syncthreads()
        now, following, spare, half = following, spare, now, plan.queue_length * NODE_WORDS - half
