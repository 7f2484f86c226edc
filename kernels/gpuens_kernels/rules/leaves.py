"""The value of a leaf that is a mean, and the loss that its rows are left with."""

from typing import Any

from gpuens_kernels.jit import choice, inline
from gpuens_kernels.rules.gain import value_log_ratio
from gpuens_kernels.rules.guard import is_monotonic
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.nodes import counted_gain


@inline
def leaf_amount(job: Job, output: int, mean: float, pure: bool, row: int) -> float:
    """Return a class's share, or a target from its fixed-point mean. `row` is any row of the leaf.

    A pure leaf gets its target exactly, unless that could put it out of order with a neighbour's rounded mean.
    """
    if job.n_classes:
        return mean
    if pure and not is_monotonic(job):
        return job.targets[row * job.n_outputs + output]
    return job.centres[output] + job.unit * mean


@inline
def _squared_loss(job: Job, weight: int, value: int, mean: float) -> int:
    residual = value - weight * mean
    return counted_gain(job, residual * residual / weight)


@inline
def _loss_of_either_kind(job: Job, weight: int, value: int, mean: float) -> int:
    extras: Any = job.extras
    if not extras.logarithmic:
        return _squared_loss(job, weight, value, mean)
    return counted_gain(job, value_log_ratio(weight, value, mean) + (weight * mean - value)) if mean > 0.0 else 0


#: (job, weight, value, the leaf's mean) -> one row's part in the loss of a regression leaf.
row_loss = choice(_squared_loss, extras=_loss_of_either_kind)
