"""Weighted quantiles of the sampled rows' residuals, a digit at a time from the top: exact, and with no sort.

A *group* is a leaf, or all rows for Huber's delta, which takes the residuals' magnitudes. It has a tally for each
digit, then the digits found so far and the weight that is still to be passed. All start as zeros.
"""

from gpuens_kernels.boosting import QUANTILE
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.bits import bits_float, float_bits
from gpuens_kernels.rules.boost.rows import Sample, is_sampled, residual_of
from gpuens_kernels.rules.boost.tree import DELTA, Boost, Tree, reals
from gpuens_kernels.rules.memory import offset

_SIGN = -(2**63)


@inline
def group_words(job: Boost) -> int:
    return (1 << job.sizes.digit_bits) + 2


@inline
def group_at(job: Boost, tree: Tree, group: int) -> I64s:
    return offset(job.tallies, ((tree.lane + tree.part) * job.sizes.capacity + group) * group_words(job))


@inline
def tally_for(job: Boost, tree: Tree, sample: Sample, of_leaves: bool, shift: int, row: int) -> int:
    """Return the word, counted from group 0, to which a row adds its weight in the pass for this digit; or −1."""
    residual, n_digits = residual_of(job, tree, row), 1 << job.sizes.digit_bits
    bits = float_bits(residual + 0.0 if of_leaves else abs(residual))
    key = bits ^ ((bits >> 63) | _SIGN)  # in the order of the numbers, if read as unsigned
    group = job.leaves[tree.lane * job.codes.n_rows + row] if of_leaves else 0
    differs = (key ^ group_at(job, tree, group)[n_digits]) & (-n_digits << shift)
    return (
        group * group_words(job) + ((key >> shift) & (n_digits - 1)) if not differs and is_sampled(sample, row) else -1
    )


@inline
def quantile_at(job: Boost, tree: Tree, group: int) -> float:
    key = group_at(job, tree, group)[1 << job.sizes.digit_bits]
    return bits_float(key ^ ((~key >> 63) | _SIGN))


@inline
def pick_digit(job: Boost, tree: Tree, of_leaves: bool, shift: int, group: int) -> None:
    """Find a digit of the least residual that has the wanted share of the weight at or below it."""
    words, n_digits = group_at(job, tree, group), 1 << job.sizes.digit_bits
    if shift + job.sizes.digit_bits == 64:
        total = 0
        for digit in range(n_digits):
            total += words[digit]
        wanted = total * (job.problem.parameter if job.problem.loss == QUANTILE or not of_leaves else 0.5)
        words[n_digits + 1] = min(max(int(wanted) + (int(wanted) < wanted), 1), total)
    found = False
    for digit in range(n_digits):
        if not found and words[digit] >= words[n_digits + 1]:
            found, words[n_digits] = True, words[n_digits] | digit << shift
        words[n_digits + 1] -= 0 if found else words[digit]
        words[digit] = 0
    if shift == 0 and not of_leaves:
        reals(tree.state)[DELTA] = quantile_at(job, tree, 0)
        words[n_digits] = 0
