"""The passes that a member makes over all rows of its shard, in order."""

from numba import int64

from gpuens_kernels.boosting import LOGISTIC, SOFTMAX, SQUARED
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s, I64s
from gpuens_kernels.rules.boost.leaves import classic_terms
from gpuens_kernels.rules.boost.passes import derive, fix, measure
from gpuens_kernels.rules.boost.quantiles import group_at, pick_digit, tally_for
from gpuens_kernels.rules.boost.rows import (
    current_sample,
    fixed_weight,
    form_of,
    full_pair,
    pack_row,
    scales_of,
)
from gpuens_kernels.rules.boost.tree import (
    LEAF_DIVISOR,
    LEAF_G,
    LEAF_H,
    LEAF_ROWS,
    LEAF_SQUARES,
    LEAF_WORDS,
    LOSS_IN,
    MAX_G,
    MAX_LOSS,
    N_NODES,
    SUM_G,
    Boost,
    Tree,
)
from gpuens_kernels.rules.exp import exp
from gpuens_kernels.rules.log import log
from gpuens_kernels.rules.memory import atomic_add, atomic_max, offset

_BLOCK = 1024


@inline
def _raise_to(tree: Tree, first: int, values: tuple[int, ...]) -> None:
    for index in range(len(values)):
        atomic_max(tree.state, first + index, values[index])


@inline
def _add_to(tree: Tree, first: int, values: tuple[int, ...]) -> None:
    for index in range(len(values)):
        atomic_add(tree.state, first + index, values[index])


@inline
def derive_rows(job: Boost, tree: Tree, begin: int, end: int) -> None:
    """The usual losses get loops of their own, which run on vectors."""
    if job.problem.loss == SQUARED:
        _raise_to(tree, MAX_G, derive(job, tree, SQUARED, begin, end, 1))
    elif job.problem.loss == LOGISTIC:
        _raise_to(tree, MAX_G, derive(job, tree, LOGISTIC, begin, end, 1))
    elif job.problem.loss == SOFTMAX:
        _raise_to(tree, MAX_G, derive(job, tree, SOFTMAX, begin, end, 1))
    else:
        _raise_to(tree, MAX_G, derive(job, tree, int64(job.problem.loss), begin, end, 1))


@inline
def fix_rows(job: Boost, tree: Tree, begin: int, end: int) -> None:
    _add_to(tree, SUM_G, fix(job, tree, begin, end, 1))


@inline
def pack_rows(job: Boost, tree: Tree, begin: int, end: int) -> None:
    form = form_of(job, tree)
    for row in range(begin, end * form.packed):
        pack_row(job, tree, form, row)


@inline
def measure_rows(job: Boost, tree: Tree, adds: bool, begin: int, end: int) -> None:
    largest, sums = measure(job, tree, adds, begin, end, 1)
    atomic_max(tree.state, MAX_LOSS, largest)
    _add_to(tree, LOSS_IN, sums)


@inline
def sum_leaves(job: Boost, tree: Tree, sums: I64s, begin: int, end: int) -> None:
    for word in range(tree.state[N_NODES] * LEAF_WORDS):
        sums[word] = 0
    form, scales = form_of(job, tree), scales_of(job, tree)
    for row in range(begin, end):
        own, (g, h) = offset(sums, job.leaves[row] * LEAF_WORDS), full_pair(job, tree, form, row)
        own[LEAF_G], own[LEAF_H], own[LEAF_ROWS] = own[LEAF_G] + g, own[LEAF_H] + h, own[LEAF_ROWS] + (h != 0)
    for row in range(begin, end * job.problem.classic):
        own, pair = offset(sums, job.leaves[row] * LEAF_WORDS), full_pair(job, tree, form, row)
        if pair[1]:
            divisor, square = classic_terms(job, tree, scales, job.leaves[row], row, pair)
            own[LEAF_DIVISOR], own[LEAF_SQUARES] = own[LEAF_DIVISOR] + divisor, own[LEAF_SQUARES] + square


@inline
def normalise_rows(job: Boost, totals: F64s, begin: int, end: int) -> None:
    """Take the steps of `normaliser` for a block of rows at a time, so that they run on vectors."""
    for first in range(begin, end, _BLOCK):
        size, highest = min(end - first, _BLOCK), offset(job.normalisers, first)
        for row in range(size):
            highest[row], totals[row] = job.scores[first + row], 0.0
        for output in range(job.problem.n_outputs):
            for row in range(size):
                highest[row] = max(highest[row], job.scores[output * job.codes.n_rows + first + row])
        for output in range(job.problem.n_outputs):
            for row in range(size):
                totals[row] += exp(job.scores[output * job.codes.n_rows + first + row] - highest[row])
        for row in range(size):
            highest[row] += log(totals[row])


@inline
def find_quantiles(job: Boost, tree: Tree, of_leaves: bool) -> None:
    """One member does this for all rows."""
    sample, tallies = current_sample(job), group_at(job, tree, 0)
    for shift in range(64 - job.sizes.digit_bits, -1, -job.sizes.digit_bits):
        for row in range(job.codes.n_rows):
            word = tally_for(job, tree, sample, of_leaves, shift, row)
            if word >= 0:
                tallies[word] += fixed_weight(job, row)
        for group in range(tree.state[N_NODES] if of_leaves else 1):
            pick_digit(job, tree, of_leaves, shift, group)
