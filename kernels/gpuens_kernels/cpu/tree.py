"""The kernel that grows trees: depth first or, in a survey of the best splits, best first."""

from typing import NamedTuple

from gpuens_kernels.cpu import kinds, search, sparse_search
from gpuens_kernels.cpu.heap import ENTRY_WORDS, remove_first, settle_last
from gpuens_kernels.cpu.medians import write_medians
from gpuens_kernels.cpu.partition import partition
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.cpu.sample import start_tree
from gpuens_kernels.cpu.workspace import Rows, Workspace, rows_at
from gpuens_kernels.jit import choice, inline
from gpuens_kernels.pointers import I64s, Ints, U32s
from gpuens_kernels.rules.buckets import NO_GAIN, no_split
from gpuens_kernels.rules.draw import features_wanted, may_split
from gpuens_kernels.rules.gain import Totals
from gpuens_kernels.rules.guard import aimed_guard, bound_children, guard_for, is_monotonic
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import counted_gain, write_split
from gpuens_kernels.rules.pruning import if_worthwhile
from gpuens_kernels.rules.random import child_key, root_key

FRAME = 5  # words that describe a waiting node
#: `Task.state`: the trees finished; and the current one's waiting nodes, next free slot and weight, and its splits
#: that are on the heap and that have left it.
DONE, HEIGHT, FREE, WEIGHT, QUEUED, TAKEN, STATE_WORDS = range(7)
_CELLS_PER_CALL = 2**22  # up to a few tenths of a second


class Task(NamedTuple):
    """A run of trees, and how far it has got."""

    first_tree: int
    n_trees: int
    order: U32s
    pairs: Ints
    max_height: int
    stack: I64s  # [max_height, FRAME]
    best_first: int  # see `Pruning`
    heap: I64s  # [best_first + 1, ENTRY_WORDS]
    state: I64s
    nodes: I64s  # the trees, back to back
    starts: I64s  # [n_trees + 1]  where each begins
    gains: I64s  # [n_trees, n_columns]


@inline
def _push(stack: I64s, height: int, begin: int, end: int, depth: int, slot: int, key: int) -> int:
    frame = offset(stack, height * FRAME)
    frame[0], frame[1], frame[2], frame[3], frame[4] = begin, end, depth, slot, key
    return height + 1


@inline
def _push_children(stack: I64s, height: int, key: int, begin: int, middle: int, end: int, depth: int, slot: int) -> int:
    height = _push(stack, height, middle, end, depth + 1, slot + 1, child_key(key, 1))
    return _push(stack, height, begin, middle, depth + 1, slot, child_key(key, 0))


@inline
def _queue(task: Task, gain_bits: int, key: int, begin: int, middle: int, end: int, depth: int, slot: int) -> None:
    entry = offset(task.heap, task.state[QUEUED] * ENTRY_WORDS)
    entry[0], entry[1], entry[2], entry[3], entry[4] = gain_bits, key, begin, middle, end
    entry[5], entry[6] = depth, slot
    task.state[QUEUED] = settle_last(task.heap, task.state[QUEUED])


@inline
def _take_best(task: Task) -> int:
    """Put the children of the best queued split on the empty stack, and return its height.

    The last split to be taken needs no children. Theirs, and those of the splits still queued, stay unwritten.
    """
    if task.state[QUEUED] == 0 or task.state[TAKEN] + 1 == task.best_first:
        return 0
    task.state[QUEUED], task.state[TAKEN] = remove_first(task.heap, task.state[QUEUED]), task.state[TAKEN] + 1
    entry = offset(task.heap, task.state[QUEUED] * ENTRY_WORDS)
    return _push_children(task.stack, 0, entry[1], entry[2], entry[3], entry[4], entry[5], entry[6])


@inline
def _bound(job: Job, work: Workspace, rows: Rows, node: Totals, left: Rows, feature: int, children: I64s) -> None:
    if is_monotonic(job):
        left_value, right_value = kinds.child_values(job, work, rows, node, left)
        bound_children(aimed_guard(job, node.scale.guard, feature), children, 0, left_value, right_value)


@inline
def _unbounded(job: Job, work: Workspace, rows: Rows, node: Totals, left: Rows, feature: int, children: I64s) -> None:
    pass


@inline
def _nothing_more(job: Job, work: Workspace, nodes: I64s, free: int) -> int:
    return free


_best_split = choice(search.best_split, sparse=sparse_search.best_split)
_pass_bounds_on = choice(_unbounded, extras=_bound)
_annotate = choice(_nothing_more, medians=write_medians)


@inline
def _grow_nodes(job: Job, work: Workspace, task: Task, budget: int) -> int:
    """Work on the current tree until it is finished, the stack is full or `budget` is spent. Return what is left."""
    done, height, free, tree_weight = task.state[DONE], task.state[HEIGHT], task.state[FREE], task.state[WEIGHT]
    nodes, gains = offset(task.nodes, 2 * task.starts[done]), offset(task.gains, done * job.n_columns)
    while 0 < height < task.max_height and budget > 0:
        height -= 1
        frame = offset(task.stack, height * FRAME)
        begin, end, depth, slot, key = frame[0], frame[1], frame[2], frame[3], frame[4]
        rows = rows_at(work, begin, end, depth)
        node, pure = kinds.summarise(job, work, rows, guard_for(job, tree_weight, nodes, slot, depth))
        split = no_split()
        if not pure and may_split(job, rows.size, depth, key):
            split = if_worthwhile(job, _best_split(job, work, rows, node, key), tree_weight)
            budget -= (rows.size + 16) * (features_wanted(job, rows.size) + 2) * job.n_outputs
        if split.gain == NO_GAIN:
            free = kinds.write_leaf(job, work, rows, node, pure, nodes, slot, free)
        else:
            middle = begin + partition(work, rows, rows_at(work, begin, end, depth + 1))
            left = rows_at(work, begin, middle, depth + 1)
            _pass_bounds_on(job, work, rows, node, left, split.feature, offset(nodes, 2 * free))
            write_split(job, nodes, slot, split, free, middle - begin, end - middle, tree_weight)
            gains[split.feature] += counted_gain(job, split.gain)
            if task.best_first:
                _queue(task, nodes[2 * slot], key, begin, middle, end, depth, free)
            else:
                height = _push_children(task.stack, height, key, begin, middle, end, depth, free)
            free = _annotate(job, work, nodes, free + 2)
        if height == 0:
            height = _take_best(task)
    task.state[HEIGHT], task.state[FREE] = height, free
    return budget


def advance(job_arrays: Job, work_arrays: Workspace, task_arrays: Task) -> None:
    """Carry a task forward, returning soon enough for Ctrl-C, or when its stack needs to grow."""
    job, work, task = pointers(job_arrays), pointers(work_arrays), pointers(task_arrays)
    state, budget = task.state, _CELLS_PER_CALL
    while state[DONE] < task.n_trees and budget > 0:
        if state[HEIGHT] == 0:
            tree = task.first_tree + state[DONE]
            size, weight = start_tree(job, work, task.order, task.pairs, tree)
            state[HEIGHT] = _push(task.stack, 0, 0, size, 0, 0, root_key(job.seed, tree))
            state[FREE], state[WEIGHT], state[QUEUED], state[TAKEN] = 1, weight, 0, 0
            budget -= job.codes.n_rows + job.n_draws + 32 * job.n_varying
        budget = _grow_nodes(job, work, task, budget)
        if state[HEIGHT]:
            return
        task.starts[state[DONE] + 1] = task.starts[state[DONE]] + state[FREE]
        state[DONE] += 1
