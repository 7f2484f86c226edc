"""Passes over the rows `begin`, `begin + step`, ... below `end`, each of which returns its part of a tree's state."""

from gpuens_kernels.jit import inline
from gpuens_kernels.rules.bits import float_bits
from gpuens_kernels.rules.boost.rows import (
    current_sample,
    derive_row,
    fix_row,
    fixed_loss,
    fixed_weight,
    is_sampled,
    parameter_of,
    row_loss,
    scales_of,
)
from gpuens_kernels.rules.boost.tree import Boost, Tree


@inline
def derive(job: Boost, tree: Tree, loss: int, row: int, end: int, step: int) -> tuple[int, int]:
    """Return the words from MAX_G on."""
    largest_g, largest_h, parameter = 0, 0, parameter_of(job, tree)
    while row < end:
        g, h = derive_row(job, tree, loss, parameter, row)
        largest_g, largest_h, row = max(largest_g, g), max(largest_h, h), row + step
    return largest_g, largest_h


@inline
def fix(job: Boost, tree: Tree, row: int, end: int, step: int) -> tuple[int, int, int, int]:
    """Return the words from SUM_G on."""
    scales, sample = scales_of(job, tree), current_sample(job)
    sum_g = sum_h = exponents = n_nonzero = 0
    while row < end:
        g, h, exponent = fix_row(job, tree, scales, sample, row)
        sum_g, sum_h, exponents, n_nonzero = sum_g + g, sum_h + h, exponents + exponent, n_nonzero + (g != 0)
        row += step
    return sum_g, sum_h, exponents, n_nonzero


@inline
def add_leaves(job: Boost, tree: Tree, row: int, end: int, step: int) -> None:
    while row < end:
        tree.scores[row] += tree.values[job.leaves[tree.lane * job.codes.n_rows + row] * job.sizes.n_parts]
        row += step


@inline
def measure(job: Boost, tree: Tree, adds: bool, row: int, end: int, step: int) -> tuple[int, tuple[int, int, int, int]]:
    """Return MAX_LOSS or, if that is known and it `adds`, the words from LOSS_IN on."""
    sample, parameter = current_sample(job), parameter_of(job, tree)
    largest = loss_in = loss_out = weight_in = weight_out = 0
    while row < end:
        loss = row_loss(job.problem, parameter, job.scores, job.codes.n_rows, row)
        if not adds:
            largest = max(largest, float_bits(loss))
        elif is_sampled(sample, row):
            loss_in, weight_in = loss_in + fixed_loss(job, tree, loss), weight_in + fixed_weight(job, row)
        else:
            loss_out, weight_out = loss_out + fixed_loss(job, tree, loss), weight_out + fixed_weight(job, row)
        row += step
    return largest, (loss_in, loss_out, weight_in, weight_out)
