"""The kernel that grows trees depth first."""

from typing import NamedTuple

from gpuens_kernels.cpu import classes, pairs
from gpuens_kernels.cpu.compiler import pointers
from gpuens_kernels.cpu.partition import partition
from gpuens_kernels.cpu.sample import start_tree
from gpuens_kernels.cpu.search import best_split
from gpuens_kernels.cpu.workspace import Workspace, rows_at
from gpuens_kernels.jit import either, inline
from gpuens_kernels.pointers import I64s, Ints, U32s
from gpuens_kernels.rules.buckets import NO_GAIN, no_split
from gpuens_kernels.rules.draw import features_wanted, may_split
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import counted_gain, write_split
from gpuens_kernels.rules.random import child_key, root_key

FRAME = 5  # words that describe a waiting node
#: `Task.state`: the trees finished; and the current one's waiting nodes, next free slot and weight.
DONE, HEIGHT, FREE, WEIGHT, STATE_WORDS = range(5)
_CELLS_PER_CALL = 2**24  # a few hundredths of a second

_summarise = either("many_classes", classes.summarise, pairs.summarise)
_write_leaf = either("many_classes", classes.write_leaf, pairs.write_leaf)


class Task(NamedTuple):
    """A run of trees, and how far it has got."""

    first_tree: int
    n_trees: int
    order: U32s
    pairs: Ints
    max_height: int
    stack: I64s  # [max_height, FRAME]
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
def _grow_nodes(job: Job, work: Workspace, task: Task, budget: int) -> int:
    """Work on the current tree until it is finished, the stack is full or `budget` is spent. Return what is left."""
    done, height, free = task.state[DONE], task.state[HEIGHT], task.state[FREE]
    nodes, gains = offset(task.nodes, 2 * task.starts[done]), offset(task.gains, done * job.n_columns)
    while 0 < height < task.max_height and budget > 0:
        height -= 1
        frame = offset(task.stack, height * FRAME)
        begin, end, depth, slot, key = frame[0], frame[1], frame[2], frame[3], frame[4]
        rows = rows_at(work, begin, end, depth)
        node, pure = _summarise(job, work, rows, task.state[WEIGHT])
        split = no_split()
        if not pure and may_split(job, rows.size, depth):
            split = best_split(job, work, rows, node, key)
            budget -= (rows.size + 16) * (features_wanted(job, rows.size) + 2)
        if split.gain == NO_GAIN:
            free = _write_leaf(job, work, rows, node, pure, nodes, slot, free)
            continue
        n_left = partition(work, rows, rows_at(work, begin, end, depth + 1))
        write_split(job, nodes, slot, split, free, n_left, rows.size - n_left)
        gains[split.feature] += counted_gain(job, split)
        height = _push(task.stack, height, begin + n_left, end, depth + 1, free + 1, child_key(key, 1))
        height = _push(task.stack, height, begin, begin + n_left, depth + 1, free, child_key(key, 0))
        free += 2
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
            state[FREE], state[WEIGHT] = 1, weight
            budget -= job.codes.n_rows + job.n_draws + 32 * job.n_varying
        budget = _grow_nodes(job, work, task, budget)
        if state[HEIGHT]:
            return
        task.starts[state[DONE] + 1] = task.starts[state[DONE]] + state[FREE]
        state[DONE] += 1
