"""Grow a tree in waves. In each, a device partitions some nodes and searches their children; then it calls

    settle  for each child, in any order
    choose  once
    open    for each entry of the next wave, in any order

A node's split does not depend on when it is found. So under a limit on leaves a wave may open nodes ahead of their
turn, by the worst rank on their path, and only those whose turn comes are kept. In a symmetric tree, the device
searches a whole level at once, before `choose`, when no node is pending.
"""

from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I32s, I64s
from gpuens_kernels.rules.bits import select
from gpuens_kernels.rules.boost.cuts import NOT_ALLOWED
from gpuens_kernels.rules.boost.levels import level_slot, start_level, take_level_cut
from gpuens_kernels.rules.boost.rows import choose_form
from gpuens_kernels.rules.boost.splits import choose_split, may_split
from gpuens_kernels.rules.boost.tree import (
    BEGIN,
    CHILD,
    COLUMN,
    DEPTH,
    GAIN,
    IDLE,
    KEPT,
    KEY,
    LARGE_SLOT,
    LEVEL_START,
    LOWER,
    MIDDLE,
    N_ENTRIES,
    N_FREE,
    N_HELD,
    N_NODES,
    N_ORDERED,
    N_PENDING,
    N_RANKED,
    N_SPLITS,
    NODE,
    NODE_WORDS,
    OWN_ROWS,
    PARENT,
    PROMISE,
    RANK,
    ROOT,
    ROUND,
    ROWS,
    SLOT,
    SMALL_SLOT,
    SUBTRACTS,
    UNSAMPLED,
    UPPER,
    Boost,
    Tree,
    cut_at,
    entry_at,
    node_at,
    reals,
    slot_at,
)
from gpuens_kernels.rules.memory import atomic_add, offset
from gpuens_kernels.rules.random import child_key, root_key

_NO_SLOT = -1
_PENDING, _ORDERED, _FREE = range(3)


@inline
def _queue(job: Boost, tree: Tree, which: int) -> I32s:
    return offset(job.queues, tree.lane * (2 * job.sizes.capacity + job.sizes.n_slots) + which * job.sizes.capacity)


@inline
def _precedes(tree: Tree, word: int, first: int, second: int) -> bool:
    one, other = node_at(tree, first), node_at(tree, second)
    return one[word] > other[word] if one[word] != other[word] else one[KEY] > other[KEY]


@inline
def _push(tree: Tree, word: int, heap: I32s, size: int, node: int) -> None:
    while size and _precedes(tree, word, node, heap[(size - 1) >> 1]):
        heap[size], size = heap[(size - 1) >> 1], (size - 1) >> 1
    heap[size] = node


@inline
def _pop(tree: Tree, word: int, heap: I32s, size: int) -> int:
    """Take the first node from a heap, which then has `size`."""
    first, hole = heap[0], 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += child + 1 < size and _precedes(tree, word, heap[child + 1], heap[child])
        heap[hole], hole = heap[child], child
    _push(tree, word, heap, hole, heap[size])
    return first


@inline
def _new_node(node: I64s, parent: int, depth: int, key: int, lower: float, upper: float) -> None:
    for word in range(NODE_WORDS):
        node[word] = 0
    node[PARENT], node[DEPTH], node[KEY], node[SLOT] = parent, depth, key, _NO_SLOT
    reals(node)[LOWER], reals(node)[UPPER], reals(node)[GAIN] = lower, upper, NOT_ALLOWED


@inline
def _note_slots(tree: Tree, entry: I64s) -> None:
    """This is for `level_slot`."""
    child_of(tree, entry, 0)[SLOT], child_of(tree, entry, 1)[SLOT] = entry[SMALL_SLOT], entry[LARGE_SLOT]


@inline
def start_tree(job: Boost, tree: Tree) -> None:
    """Make the first wave, whose one entry sets the sample apart."""
    choose_form(job, tree)
    key, step = root_key(job.problem.seed, job.clock[ROUND] * job.problem.n_outputs + tree.output), job.shape.max_step
    for node in range(UNSAMPLED + 1):
        _new_node(node_at(tree, node), 0, job.shape.max_depth if node == UNSAMPLED else node - ROOT, key, -step, step)
    source, entry, free = node_at(tree, 0), entry_at(job, tree, 0), _queue(job, tree, _FREE)
    source[OWN_ROWS], source[CHILD], source[PROMISE] = job.codes.n_rows, ROOT, 2**63 - 1
    entry[NODE], entry[SMALL_SLOT], entry[LARGE_SLOT], entry[SUBTRACTS] = 0, 0, 1, 0
    if job.shape.symmetric:
        _note_slots(tree, entry)
    for place in range(job.sizes.n_slots - 2):
        free[place] = job.sizes.n_slots - 1 - place
    tree.state[N_NODES], tree.state[N_ENTRIES], tree.state[N_FREE] = UNSAMPLED + 1, 1, job.sizes.n_slots - 2


@inline
def is_searched(entry: I64s) -> bool:
    """Tell whether an entry's children may be split. If not, its rows need not be partitioned."""
    return entry[SMALL_SLOT] != _NO_SLOT


@inline
def child_of(tree: Tree, entry: I64s, side: int) -> I64s:
    return node_at(tree, node_at(tree, entry[NODE])[CHILD] + side)


@inline
def slot_of(tree: Tree, entry: I64s, side: int) -> int:
    is_small = side == (child_of(tree, entry, 1)[ROWS] < child_of(tree, entry, 0)[ROWS])
    return entry[SMALL_SLOT] if is_small else entry[LARGE_SLOT]


@inline
def is_built(job: Boost, tree: Tree, entry: I64s, side: int) -> bool:
    """Tell whether a child's histogram is made from its rows."""
    if not entry[SUBTRACTS]:
        return may_split(job, child_of(tree, entry, side))
    is_needed = child_of(tree, entry, side)[ROWS] > 0 and may_split(job, child_of(tree, entry, 1 - side))
    return is_needed and slot_of(tree, entry, side) == entry[SMALL_SLOT]


@inline
def begin_of(tree: Tree, entry: I64s, side: int) -> int:
    """Return where a child's rows start, if all are in one list."""
    return node_at(tree, entry[NODE])[BEGIN] + side * child_of(tree, entry, 0)[OWN_ROWS]


@inline
def settle(job: Boost, tree: Tree, index: int, side: int) -> None:
    """Give a child its split and queue it, or leave it a leaf."""
    entry, state = entry_at(job, tree, index), tree.state
    if not is_searched(entry):
        return
    parent, node, slot = node_at(tree, entry[NODE]), child_of(tree, entry, side), slot_of(tree, entry, side)
    node[BEGIN] = begin_of(tree, entry, side)
    if job.shape.symmetric:
        return
    if may_split(job, node) and choose_split(
        job, tree, node, slot_at(job, tree, slot), cut_at(job, tree, index, side, 0)
    ):
        node[RANK] = node[GAIN] if job.shape.by_gain else (node[GAIN] >> 31) - (node[DEPTH] << 32)
        node[PROMISE] = min(node[RANK], parent[PROMISE])
        _queue(job, tree, _PENDING)[atomic_add(state, N_PENDING, 1)] = parent[CHILD] + side
        if node[ROWS] >= job.sizes.held_rows and node[DEPTH] + 1 < job.shape.max_depth:
            if atomic_add(state, N_HELD, 1) < job.sizes.n_slots - 2 * job.sizes.wave:
                node[SLOT] = slot
                return
            atomic_add(state, N_HELD, -1)
    _queue(job, tree, _FREE)[atomic_add(state, N_FREE, 1)] = slot


@inline
def _keep_in_turn(job: Boost, tree: Tree) -> None:
    """Keep the best splits, one by one, until the next is not yet open."""
    state, ordered = tree.state, _queue(job, tree, _ORDERED)
    first = ROOT if state[N_NODES] == UNSAMPLED + 1 else 0  # of two siblings that join the order
    while True:
        for node in range(first, first + 2 * (first > 0)):
            if reals(node_at(tree, node))[GAIN] >= 0.0:
                _push(tree, RANK, ordered, state[N_ORDERED], node)
                state[N_ORDERED] += 1
        if state[N_SPLITS] == job.shape.max_splits:
            state[N_ORDERED] = 0
        if state[N_ORDERED] == 0 or node_at(tree, ordered[0])[CHILD] == 0:
            return
        state[N_ORDERED] -= 1
        state[N_SPLITS] += 1
        best = node_at(tree, _pop(tree, RANK, ordered, state[N_ORDERED]))
        best[KEPT], first = 1, best[CHILD]


@inline
def _choose_ahead(job: Boost, tree: Tree) -> int:
    """Enter the node whose turn it is, and the likeliest others for which there is room. Return their number."""
    state, pending, due = tree.state, _queue(job, tree, _PENDING), _queue(job, tree, _ORDERED)[0]
    entry_at(job, tree, 0)[NODE], count, wanted = due, 1, job.shape.max_splits - state[N_SPLITS]
    most = min(job.sizes.wave, wanted, (job.sizes.capacity - state[N_NODES]) // 2 - wanted + 1)
    for size in range(state[N_RANKED], state[N_PENDING]):
        _push(tree, PROMISE, pending, size, pending[size])
    while count < most and state[N_PENDING]:
        state[N_PENDING] -= 1
        node = _pop(tree, PROMISE, pending, state[N_PENDING])
        if node != due and node_at(tree, node)[CHILD] == 0:
            entry_at(job, tree, count)[NODE], count = node, count + 1
    state[N_RANKED] = state[N_PENDING]
    return count


@inline
def ends_level(job: Boost, tree: Tree) -> bool:
    """Tell whether this wave completes the histograms of a symmetric tree's level."""
    is_last = tree.state[N_PENDING] == 0 and tree.state[N_ENTRIES] > 0
    return job.shape.symmetric and is_last and is_searched(entry_at(job, tree, 0))


@inline
def choose(job: Boost, tree: Tree) -> None:
    """Decide on the next wave's entries. There are none when the tree is whole."""
    state = tree.state
    if ends_level(job, tree):
        start_level(job, tree)
    if job.shape.max_splits:
        _keep_in_turn(job, tree)
        state[N_ENTRIES] = _choose_ahead(job, tree) if state[N_ORDERED] else 0
    else:
        state[N_ENTRIES] = min(state[N_PENDING], job.sizes.wave)
        state[N_PENDING] -= state[N_ENTRIES]
    state[N_NODES] += 2 * state[N_ENTRIES]


@inline
def _take_slot(job: Boost, tree: Tree) -> int:
    return _queue(job, tree, _FREE)[atomic_add(tree.state, N_FREE, -1) - 1]


@inline
def _make_children(job: Boost, tree: Tree, entry: I64s) -> None:
    node = node_at(tree, entry[NODE])
    direction = job.shape.directions[node[COLUMN]] * (reals(node)[GAIN] >= 0.0)
    for side in range(2):
        towards, child = direction * (2 * side - 1), child_of(tree, entry, side)
        lower = select(towards > 0, reals(node)[MIDDLE], reals(node)[LOWER])
        upper = select(towards < 0, reals(node)[MIDDLE], reals(node)[UPPER])
        key = child_key(node[KEY], 0 if job.shape.symmetric else side)
        _new_node(child, entry[NODE], node[DEPTH] + 1, key, lower, upper)
        child[IDLE] = (node[IDLE] + 1) * (node[GAIN] == 0)


@inline
def _find_slots(job: Boost, tree: Tree, entry: I64s) -> None:
    if job.shape.symmetric:
        entry[SMALL_SLOT], entry[LARGE_SLOT] = max(entry[NODE], UNSAMPLED), level_slot(tree, entry[NODE])
        _note_slots(tree, entry)
        return
    entry[SMALL_SLOT] = _take_slot(job, tree)
    if entry[SUBTRACTS]:
        atomic_add(tree.state, N_HELD, -1)
    else:
        entry[LARGE_SLOT] = _take_slot(job, tree)


@inline
def open_entry(job: Boost, tree: Tree, index: int) -> None:
    """Make a node's children, and find them slots."""
    entry, state = entry_at(job, tree, index), tree.state
    if job.shape.symmetric:
        entry[NODE] = state[LEVEL_START] + state[N_PENDING] + index
        take_level_cut(job, tree, entry[NODE])
    elif not job.shape.max_splits:
        entry[NODE] = _queue(job, tree, _PENDING)[state[N_PENDING] + index]
    node = node_at(tree, entry[NODE])
    node[CHILD], node[KEPT] = state[N_NODES] - 2 * (index + 1), job.shape.max_splits == 0
    _make_children(job, tree, entry)
    entry[SMALL_SLOT], entry[LARGE_SLOT], entry[SUBTRACTS] = _NO_SLOT, node[SLOT], node[SLOT] != _NO_SLOT
    if node[DEPTH] + 1 < job.shape.max_depth:
        _find_slots(job, tree, entry)
