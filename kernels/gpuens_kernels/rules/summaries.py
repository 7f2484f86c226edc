"""Find a row's cell in `Summaries`, and write what describes it."""

import math

from numba import float32, float64, int64

from gpuens_kernels.interface import Summaries
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import Floats, I64s
from gpuens_kernels.rules.memory import offset

FIRST, SECOND, FIRST_LEVELS, SECOND_LEVELS = range(4)
CELL, VALUE, COLUMN = range(3)
SIDES = 3  # the levels of a column of numbers: up to the threshold, above it, and missing


@inline
def level_of(value: float, n_levels: int, threshold: float) -> int:
    """A category's value is its level. Missing values have the last one."""
    if value != value or n_levels == 1:
        return n_levels - 1
    return int64(value) if threshold != threshold else int64(value > threshold)


@inline
def _find(cells: I64s, count: int, cell: int) -> int:
    """Return a cell's place, or −1. There is no search if all cells up to it are listed."""
    if cell < count and cells[cell] == cell:
        return cell
    place = 0
    while count > 1:
        place, count = place + (count >> 1) * (cells[place + (count >> 1)] <= cell), count - (count >> 1)
    return place if cells[place] == cell else -1


@inline
def summarise_row(summaries: Summaries, index: int, row: Floats, step: int) -> None:
    """The row's columns are `step` apart."""
    key, own, later = (
        offset(summaries.keys, 4 * index),
        offset(summaries.starts, 3 * index),
        offset(summaries.starts, 3 * index + 3),
    )
    first = level_of(float64(row[key[FIRST] * step]), key[FIRST_LEVELS], math.nan)
    second = level_of(float64(row[key[SECOND] * step]), key[SECOND_LEVELS], summaries.thresholds[index])
    place = _find(offset(summaries.cells, own[CELL]), later[CELL] - own[CELL], first * key[SECOND_LEVELS] + second)
    width = later[COLUMN] - own[COLUMN]
    for column in range(width):
        row[(own[COLUMN] + column) * step] = (
            summaries.values[own[VALUE] + place * width + column] if place >= 0 else float32(0)
        )
