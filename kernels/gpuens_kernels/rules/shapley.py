"""Exact path-dependent Shapley values of a tree, in time proportional to its nodes.

Let each *player*, usually a column, be known with probability t. A row then follows the splits of known players, and
spreads over both sides of the others by their covers. A player's Shapley value is the integral, over t from 0 to 1, of
the slope of the expected leaf in that player's own t (Owen, 1972). That slope is a polynomial, of lower degree than a
path has players, so a Gauss-Legendre rule of half as many points is exact.

At a split, let the left child have the share ρ of the cover, and let z be the product of such shares at the player's
earlier splits on the path. The row is *alive* if it went the path's way at all of those. Then the left child gets

    u = ρ + δ t / f,   where δ = alive × (goes left − ρ) and f = t + z (1 − t),

of the mass that reaches the split, and the slope of u is δ z / f². Masses flow down, and expected leaves come back up.

A *number* below is a float on a GPU, and a vector of rows on the CPU. All rows take the same steps. What a split gives
is rounded to an integer, so the order of the trees does not matter.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba import int64

from gpuens_kernels.interface import Games
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s, I32s
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.nodes import column_of

#: A split's links. LEVEL is its depth + 1, and SIDE tells which child it is. EARLIER is 2 × level + side of the path's
#: last step on its player, or 0. A child is a leaf's number, or −1. The owners are the columns that share its value.
TAG, LEVEL, SIDE, EARLIER, LEFT, RIGHT, OWNER, OTHER_OWNER, LINK_WORDS = range(9)
THRESHOLD, SHARE, KNOWN_SHARE, FIGURE_WORDS = range(4)  # the last two are ρ and z
#: A level of the stack has whether the row is alive on each side. Then, for each point, it has these three, and each
#: part's expected leaf on each side. Level 0 is a parent for the root.
_SIDES = 2
_MASS, _LEFTWARD, _SLOPE, _EXPECTED = range(4)


class Stack(NamedTuple):
    numbers: Any
    step: int  # from one to the next
    n_points: int
    point_size: int
    points: F64s


@inline
def level_size(n_points: Any, n_parts: int) -> Any:
    return _SIDES + n_points * (_EXPECTED + _SIDES * n_parts)


@inline
def _level(stack: Stack, level: int) -> Any:
    return offset(stack.numbers, level * (_SIDES + stack.n_points * stack.point_size) * stack.step)


@inline
def _point(stack: Stack, level: Any, point: int) -> Any:
    return offset(level, (_SIDES + point * stack.point_size) * stack.step)


@inline
def _start(stack: Stack, one: Any) -> None:
    stack.numbers[0] = one
    for point in range(stack.n_points):
        own = _point(stack, stack.numbers, point)
        own[_MASS * stack.step], own[_LEFTWARD * stack.step] = one * stack.points[2 * point + 1], one


@inline
def _enter(stack: Stack, links: I32s, figures: F64s, x: Any) -> None:
    own, parent, step = _level(stack, links[LEVEL]), _level(stack, links[LEVEL] - 1), stack.step
    share, known_share, is_right = figures[SHARE], figures[KNOWN_SHARE], links[SIDE] != 0
    alive = _level(stack, links[EARLIER] >> 1)[(links[EARLIER] & 1) * step]
    left = alive - alive * (x > figures[THRESHOLD]) if links[TAG] & 1 else alive * (x <= figures[THRESHOLD])
    own[0], own[step], pull = left, alive - left, left - alive * share
    for point in range(stack.n_points):
        here, above, t = _point(stack, own, point), _point(stack, parent, point), stack.points[2 * point]
        inverse = 1.0 / (t + known_share * (1.0 - t))
        mass = above[_MASS * step] * above[_LEFTWARD * step]
        if is_right:
            mass = above[_MASS * step] - mass
        here[_MASS * step], here[_LEFTWARD * step] = mass, pull * (t * inverse) + share
        here[_SLOPE * step] = mass * pull * (known_share * inverse * inverse)


@inline
def _leave(stack: Stack, links: I32s, leaves: F64s, n_parts: int, part: int, one: Any) -> Any:
    """Pass one part's expected leaf up, and return what the split adds to its player."""
    own, parent, step = _level(stack, links[LEVEL]), _level(stack, links[LEVEL] - 1), stack.step
    left_leaf, right_leaf, place, side = links[LEFT], links[RIGHT], _EXPECTED + _SIDES * part, links[SIDE]
    left, right = one * leaves[max(left_leaf, 0) * n_parts + part], one * leaves[max(right_leaf, 0) * n_parts + part]
    total = one * 0.0
    for point in range(stack.n_points):
        here = _point(stack, own, point)
        if left_leaf < 0:
            left = here[place * step]
        if right_leaf < 0:
            right = here[(place + 1) * step]
        gap = left - right
        _point(stack, parent, point)[(place + side) * step] = right + here[_LEFTWARD * step] * gap
        total = total + here[_SLOPE * step] * gap
    return total


@inline
def play(
    games: Games, tree: int, row: Any, numbers: Any, step: int, one: Any, totals: Any, add: Callable[..., Any]
) -> None:
    """Add a tree's values for a row to its [n_columns, n_outputs] totals, with `add(totals, index, number)`."""
    first_point, first_output = games.first_points[tree], (games.first_output + tree * games.n_parts) % games.n_outputs
    n_points, points = games.first_points[tree + 1] - first_point, offset(games.points, 2 * first_point)
    stack = Stack(numbers, int64(step), n_points, _EXPECTED + _SIDES * games.n_parts, points)
    _start(stack, one)
    for index in range(games.first_steps[tree], games.first_steps[tree + 1]):
        split = int64(games.steps[index])
        links = offset(games.links, LINK_WORDS * max(split, ~split))
        if split >= 0:
            _enter(stack, links, offset(games.figures, FIGURE_WORDS * split), row[column_of(links[TAG])])
        for part in range(games.n_parts if split < 0 else 0):
            value = _leave(stack, links, games.leaves, games.n_parts, part, one)
            if links[OWNER] != links[OTHER_OWNER]:
                value = value * 0.5
                add(totals, links[OTHER_OWNER] * games.n_outputs + first_output + part, value)
            add(totals, links[OWNER] * games.n_outputs + first_output + part, value)
