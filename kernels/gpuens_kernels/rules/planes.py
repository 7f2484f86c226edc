"""Rows of several outputs, whose pair is (weight, repeats). A cut's gain is a sum over the planes, taken in order."""

from typing import Any

from gpuens_kernels.jit import choice, inline
from gpuens_kernels.rules.gain import Scale, Totals, if_heavy, log_gain, poisson_gain, scaled_difference
from gpuens_kernels.rules.job import Job


@inline
def count_planes(job: Job) -> int:
    planes: Any = job.planes
    return planes.size


@inline
def row_entry(job: Job, row: int, weight: int, repeats: int, output: int) -> tuple[int, int]:
    """Return the one plane of an output in which a row has an amount, and that amount."""
    planes: Any = job.planes
    if job.n_classes:
        return int(job.targets[row * job.n_outputs + output]), weight
    return output, repeats * planes.amounts[row * job.n_outputs + output]


@inline
def row_amount(job: Job, row: int, weight: int, repeats: int, plane: int) -> int:
    planes: Any = job.planes
    own_plane, amount = row_entry(job, row, weight, repeats, int(planes.owners[plane]))
    return amount if own_plane == plane else 0


@inline
def plane_score(job: Job, node_weight: int, total: int, weight: int, amount: int) -> float:
    """Return one plane's part in `planes_gain`. That of a class which all rows have, or none, is exactly 0."""
    extras: Any = job.extras
    if not extras.logarithmic:
        difference = scaled_difference(node_weight, total, weight, amount)
        return difference * difference
    if job.n_classes:
        return log_gain(node_weight, total, weight, amount)
    return poisson_gain(node_weight, total, weight, amount)


@inline
def planes_gain(job: Job, scale: Scale, node_weight: int, weight: int, scores: float) -> float:
    """Return the gain of a cut that has `weight` on its left."""
    extras: Any = job.extras
    gain = scores if extras.logarithmic else scores / (float(weight) * float(node_weight - weight) * node_weight)
    return if_heavy(scale, Totals(scale, node_weight, 0, 0.0), weight, gain)


@inline
def _one_target_differs(job: Job, row: int, other: int) -> bool:
    return job.targets[row] != job.targets[other]


@inline
def _any_target_differs(job: Job, row: int, other: int) -> bool:
    output, size = 0, job.n_outputs
    while output < size and job.targets[row * size + output] == job.targets[other * size + output]:
        output += 1
    return output < size


#: (job, row, other row) -> whether they have different targets. Not for the classes of a single output.
targets_differ = choice(_one_target_differs, planes=_any_target_differs)
