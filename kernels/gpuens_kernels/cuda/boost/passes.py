"""Kernels whose threads stride over all rows of each tree, or over its nodes. CPU counterpart: cpu/boost/passes.py."""

from gpuens_kernels.cuda.boost.lanes import add_staged, clear_staged, flush_staged, own_threads, own_tree
from gpuens_kernels.cuda.device import block_size, grid_thread, grid_threads, lane, thread
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.cuda.warp import warp_max, warp_sum
from gpuens_kernels.jit import inline
from gpuens_kernels.rules.boost.leaves import classic_terms, clear_leaf, finish_node, prune, sums_at
from gpuens_kernels.rules.boost.passes import add_leaves, derive, fix, measure
from gpuens_kernels.rules.boost.quantiles import group_at, group_words, pick_digit, tally_for
from gpuens_kernels.rules.boost.rows import (
    current_sample,
    fixed_weight,
    form_of,
    full_pair,
    normaliser,
    scales_of,
)
from gpuens_kernels.rules.boost.splits import find_leaf
from gpuens_kernels.rules.boost.tree import (
    LEAF_DIVISOR,
    LEAF_G,
    LEAF_H,
    LEAF_ROWS,
    LEAF_SQUARES,
    LEAF_WORDS,
    LOSS_IN,
    MAX_G,
    MAX_H,
    MAX_LOSS,
    N_NODES,
    ROOT,
    SUM_G,
    Boost,
    Tree,
    part_of,
    tick,
    tree_at,
)
from gpuens_kernels.rules.memory import atomic_add, atomic_max, offset


@inline
def _raise_to(tree: Tree, word: int, value: int) -> None:
    largest = warp_max(value)
    if lane() == 0:
        atomic_max(tree.state, word, largest)


@inline
def _add_to(tree: Tree, first: int, values: tuple[int, int, int, int]) -> None:
    for index, value in enumerate(values):
        total = warp_sum(value)
        if lane() == 0:
            atomic_add(tree.state, first + index, total)


@kernel(threads=256)
def derive_rows(job: Boost) -> None:
    tree, (row, step) = own_tree(job), own_threads(job)
    for part in range(job.sizes.n_parts):
        largest_g, largest_h = derive(job, part_of(job, tree, part), job.problem.loss, row, job.codes.n_rows, step)
        _raise_to(tree, MAX_G, largest_g)
        _raise_to(tree, MAX_H, largest_h)


@kernel(threads=256)
def fix_rows(job: Boost) -> None:
    tree, (row, step) = own_tree(job), own_threads(job)
    for part in range(job.sizes.n_parts):
        _add_to(tree, SUM_G, fix(job, part_of(job, tree, part), row, job.codes.n_rows, step))


@kernel(threads=256)
def close_trees(job: Boost) -> None:
    """A block for each tree prunes it, and clears its leaves' sums."""
    tree, node = own_tree(job), thread()
    if job.problem.classic and thread() == 0:
        prune(job, tree)
    while node < tree.state[N_NODES]:
        clear_leaf(job, tree, node)
        node += block_size()


@kernel(threads=256)
def assign_rows(job: Boost) -> None:
    tree, (row, step) = own_tree(job), own_threads(job)
    while row < job.codes.n_rows:
        job.leaves[tree.lane * job.codes.n_rows + row], row = find_leaf(job, tree, row), row + step


@inline
def _tally_part(job: Boost, tree: Tree, n_staged: int, of_leaves: bool, shift: int) -> None:
    (row, step), sample = own_threads(job), current_sample(job)
    size = min((tree.state[N_NODES] if of_leaves else 1) * group_words(job), n_staged)
    clear_staged(size)
    while row < job.codes.n_rows:
        word = tally_for(job, tree, sample, of_leaves, shift, row)
        if word >= 0:
            add_staged(group_at(job, tree, 0), size, word, fixed_weight(job, row))
        row += step
    flush_staged(group_at(job, tree, 0), size)


@kernel(threads=512)
def tally_rows(job: Boost, n_staged: int, of_leaves: bool, shift: int) -> None:
    for part in range(job.sizes.n_parts):
        _tally_part(job, part_of(job, own_tree(job), part), n_staged, of_leaves, shift)


@kernel(threads=256)
def pick_digits(job: Boost, of_leaves: bool, shift: int) -> None:
    tree, (group, step) = own_tree(job), own_threads(job)
    while group < (tree.state[N_NODES] if of_leaves else 1):
        for part in range(job.sizes.n_parts):
            pick_digit(job, part_of(job, tree, part), of_leaves, shift, group)
        group += step


@inline
def _sum_part(job: Boost, tree: Tree, n_staged: int) -> None:
    (row, step), sums, scales = own_threads(job), sums_at(job, tree, 0), scales_of(job, tree)
    size = min(tree.state[N_NODES] * LEAF_WORDS, n_staged)
    clear_staged(size)
    while row < job.codes.n_rows:
        leaf = job.leaves[tree.lane * job.codes.n_rows + row]
        g, h = full_pair(job, tree, form_of(job, tree), row)
        if h:
            add_staged(sums, size, leaf * LEAF_WORDS + LEAF_G, g)
            add_staged(sums, size, leaf * LEAF_WORDS + LEAF_H, h)
            add_staged(sums, size, leaf * LEAF_WORDS + LEAF_ROWS, 1)
            if job.problem.classic:
                divisor, square = classic_terms(job, tree, scales, leaf, row, (g, h))
                add_staged(sums, size, leaf * LEAF_WORDS + LEAF_DIVISOR, divisor)
                add_staged(sums, size, leaf * LEAF_WORDS + LEAF_SQUARES, square)
        row += step
    flush_staged(sums, size)


@kernel(threads=512)
def sum_leaves(job: Boost, n_staged: int) -> None:
    for part in range(job.sizes.n_parts):
        _sum_part(job, part_of(job, own_tree(job), part), n_staged)


@kernel(threads=256)
def finish_nodes(job: Boost) -> None:
    tree, (node, step) = own_tree(job), own_threads(job)
    while ROOT + node < tree.state[N_NODES]:
        finish_node(job, tree, ROOT + node)
        node += step


@kernel(threads=256)
def update_rows(job: Boost) -> None:
    row, step = own_threads(job)
    for part in range(job.sizes.n_parts):
        add_leaves(job, part_of(job, own_tree(job), part), row, job.codes.n_rows, step)


@kernel(threads=256)
def normalise_rows(job: Boost) -> None:
    row = grid_thread()
    while row < job.codes.n_rows:
        job.normalisers[row] = normaliser(offset(job.scores, row), job.codes.n_rows, job.problem.n_outputs)
        row += grid_threads()


@kernel(threads=256)
def measure_rows(job: Boost, adds: bool) -> None:
    tree = tree_at(job, job.sizes.n_lanes - 1)
    largest, sums = measure(job, tree, adds, grid_thread(), job.codes.n_rows, grid_threads())
    _raise_to(tree, MAX_LOSS, largest)
    _add_to(tree, LOSS_IN, sums)


@kernel(threads=1)
def advance_clock(job: Boost) -> None:
    tick(job)
