"""Finish a tree: prune it, and give its leaves their values from sums at full precision."""

from gpuens_kernels.boosting import EXPONENTIAL, HUBER, LOGISTIC, SOFTMAX
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.bits import clamp, power_of_two
from gpuens_kernels.rules.boost.cuts import in_gain_units, newton_step, units_of
from gpuens_kernels.rules.boost.quantiles import group_at, quantile_at
from gpuens_kernels.rules.boost.rows import parameter_of, residual_of, scales_of, to_fixed, weight_of
from gpuens_kernels.rules.boost.tree import (
    CHILD,
    COVER,
    GAIN,
    KEPT,
    LEAF_DIVISOR,
    LEAF_G,
    LEAF_H,
    LEAF_ROWS,
    LEAF_SQUARES,
    LEAF_WORDS,
    LOWER,
    MIDDLE,
    N_NODES,
    ROOT,
    ROWS,
    UPPER,
    Boost,
    Tree,
    node_at,
    part_of,
    reals,
)
from gpuens_kernels.rules.memory import offset

_SQUARES = 2.0**-10


@inline
def prune(job: Boost, tree: Tree) -> None:
    """Keep the splits whose subtrees gain more than they cost. MIDDLE, now spare, holds that surplus."""
    price = in_gain_units(job, units_of(job, tree), job.shape.price)
    for index in range(tree.state[N_NODES] - 1, ROOT - 1, -1):  # children come after their parents
        node, surplus = node_at(tree, index), 0.0
        if node[KEPT]:
            below = reals(node_at(tree, node[CHILD]))[MIDDLE] + reals(node_at(tree, node[CHILD] + 1))[MIDDLE]
            surplus = max(reals(node)[GAIN] + below - price, 0.0)
        node[KEPT], reals(node)[MIDDLE] = surplus > 0.0, surplus


@inline
def sums_at(job: Boost, tree: Tree, leaf: int) -> I64s:
    return offset(job.sums, ((tree.lane + tree.part) * job.sizes.capacity + leaf) * LEAF_WORDS)


@inline
def clear_leaf(job: Boost, tree: Tree, leaf: int) -> None:
    for part in range(job.sizes.n_parts):
        for word in range(LEAF_WORDS):
            sums_at(job, part_of(job, tree, part), leaf)[word] = 0
        if job.sizes.digit_bits:
            group_at(job, part_of(job, tree, part), leaf)[1 << job.sizes.digit_bits] = 0


@inline
def classic_terms(
    job: Boost, tree: Tree, scales: tuple[float, float], leaf: int, row: int, pair: tuple[int, int]
) -> tuple[int, int]:
    """Return what a sampled row adds to LEAF_DIVISOR and LEAF_SQUARES.

    The first is its hessian in the gradient's units or, for Huber's loss, its clipped distance from the median. The
    second is gradient² / weight, made small enough for weights down to 2**-10 of the largest and capped beyond.
    """
    g, h, loss = float(abs(pair[0])), float(pair[1]), job.problem.loss
    divisor = (
        g if loss == EXPONENTIAL else g * max(1.0 - g / h * (scales[1] / scales[0]), 0.0) if loss >= LOGISTIC else 0.0
    )
    if loss == HUBER:
        delta, distance = parameter_of(job, tree), residual_of(job, tree, row) - quantile_at(job, tree, leaf)
        divisor = clamp(distance, -delta, delta) * weight_of(job.problem, row) * _huber_scale(job, tree, scales)
    return to_fixed(divisor), to_fixed(min(g * g / h * _SQUARES, 2.0 * scales[1]))


@inline
def _huber_scale(job: Boost, tree: Tree, scales: tuple[float, float]) -> float:
    return scales[1] / max(parameter_of(job, tree), power_of_two(-900))


@inline
def _leaf_value(job: Boost, tree: Tree, scales: tuple[float, float], leaf: int) -> float:
    problem, shape, node, sums = job.problem, job.shape, reals(node_at(tree, leaf)), sums_at(job, tree, leaf)
    g, h = sums[LEAF_G] / scales[0], sums[LEAF_H] / scales[1]
    if problem.loss == HUBER:
        return quantile_at(job, tree, leaf) + sums[LEAF_DIVISOR] / _huber_scale(job, tree, scales) / h
    if job.sizes.digit_bits:
        return clamp(quantile_at(job, tree, leaf), node[LOWER], node[UPPER])
    if problem.classic and problem.loss >= LOGISTIC:
        share = (problem.n_outputs - 1) / problem.n_outputs if problem.loss == SOFTMAX else 1.0
        return -share * sums[LEAF_G] / sums[LEAF_DIVISOR] if sums[LEAF_DIVISOR] else 0.0
    return newton_step(g, h, shape.l1, shape.l2, node[LOWER], node[UPPER])


@inline
def finish_node(job: Boost, tree: Tree, index: int) -> None:
    """Put a node's figures in real units, once the leaves' sums are known."""
    node, sums, scales = node_at(tree, index), sums_at(job, tree, index), scales_of(job, tree)
    if node[KEPT]:
        units = units_of(job, tree)
        reals(node)[GAIN] = reals(node)[GAIN] / units.g * (units.h / units.g)
    elif sums[LEAF_ROWS]:
        spread = max(sums[LEAF_SQUARES] / _SQUARES - float(sums[LEAF_G]) * float(sums[LEAF_G]) / sums[LEAF_H], 0.0)
        reals(node)[GAIN], node[ROWS] = spread / scales[0] * (scales[1] / scales[0]), sums[LEAF_ROWS]
        for part in range(job.sizes.n_parts):
            own = part_of(job, tree, part)
            own.values[index * job.sizes.n_parts] = job.shape.rate * _leaf_value(job, own, scales, index) + 0.0
            reals(node)[COVER] += sums_at(job, own, index)[LEAF_H] / scales[1]
