"""Learn what describes the cells of categories, which the host does for every device; and look it up."""

import numpy as np

from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.cpu.threads import mapped
from gpuens_kernels.interface import Summaries
from gpuens_kernels.plan import runs
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.summaries import level_of, summarise_row

_TABLE_BITS = 18  # more cells than this share their sums, which only adds noise
_SHRINKAGE = 5.0  # rows


def summarise(summaries: Summaries, matrix: np.ndarray, n_threads: int) -> None:
    """Implement `Backend.summarise`."""
    kernel, parts = compiled(_summarise, matrix.dtype), runs(len(matrix), -(-len(matrix) // n_threads))
    mapped(lambda part: kernel(summaries, matrix.T, part.start, part.stop), parts, n_threads)


def _summarise(record: Summaries, columns: np.ndarray, begin: int, end: int) -> None:
    for index in range(len(record.keys)):
        for row in range(begin, end):
            summarise_row(pointers(record), index, offset(pointers(columns), row), columns.shape[1])


def levels_of(values: np.ndarray, n_levels: int, threshold: float) -> np.ndarray:
    levels = np.empty(len(values), np.int64)
    compiled(_write_levels)(np.array(values, float), n_levels, float(threshold), levels)
    return levels


def _write_levels(values: np.ndarray, n_levels: int, threshold: float, levels: np.ndarray) -> None:
    for row in range(len(values)):
        levels[row] = level_of(values[row], n_levels, threshold)


def ordered_means(
    places: np.ndarray, n_places: int, order: np.ndarray, responses: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean responses of each place's rows: of all, and of those that come before each row of `order`.

    Responses and weights are in that order. Each mean also takes one row of zeros.
    """
    sums, earlier = np.zeros((n_places, responses.shape[1] + 1)), np.empty(responses.shape)
    compiled(_add_in_order)(places.take(order), responses, weights, sums, earlier)
    return sums[:, :-1] / (sums[:, -1:] + 1.0), earlier


def _add_in_order(
    places: np.ndarray, responses: np.ndarray, weights: np.ndarray, sums: np.ndarray, earlier: np.ndarray
) -> None:
    for row in range(len(places)):
        for plane in range(responses.shape[1]):
            earlier[row, plane] = sums[places[row], plane] / (sums[places[row], -1] + 1.0)
            sums[places[row], plane] += weights[row] * responses[row, plane]
        sums[places[row], -1] += weights[row]


class Agreement:
    """Measure how far the residuals of rows that share a cell agree."""

    def __init__(self, residuals: np.ndarray) -> None:
        self._residuals, self._table = residuals, np.zeros((2**_TABLE_BITS, residuals.shape[1] + 3))

    def __call__(self, first: np.ndarray, second: np.ndarray | None = None, n_second: int = 1) -> tuple[float, float]:
        """Return the shrunken sum of the products of such pairs of rows, and its deviation under chance.

        A cell is one uint32 level, or two.
        """
        second = np.zeros_like(first) if second is None else second
        return compiled(_agreement)(first, second, n_second | 1, self._residuals, self._table)


def _agreement(
    first: np.ndarray, second: np.ndarray, step: int, residuals: np.ndarray, table: np.ndarray
) -> tuple[float, float]:
    """A cell of the table counts its rows, and sums their squares, the squares of those, and the residuals."""
    total, variance, n_planes = 0.0, 0.0, residuals.shape[1]
    for row in range(len(first)):
        cell, square = (
            offset(pointers(table), ((first[row] * step + second[row]) & (len(table) - 1)) * table.shape[1]),
            0.0,
        )
        for plane in range(n_planes):
            cell[3 + plane], square = (
                cell[3 + plane] + residuals[row, plane],
                square + residuals[row, plane] * residuals[row, plane],
            )
        cell[0], cell[1], cell[2] = cell[0] + 1.0, cell[1] + square, cell[2] + square * square
    for row in range(len(first)):
        cell = offset(pointers(table), ((first[row] * step + second[row]) & (len(table) - 1)) * table.shape[1])
        if cell[0]:
            factor, products = 1.0 / (cell[0] + _SHRINKAGE), -cell[1]
            for plane in range(n_planes):
                products, cell[3 + plane] = products + cell[3 + plane] * cell[3 + plane], 0.0
            total, variance = total + products * factor, variance + (cell[1] * cell[1] - cell[2]) * factor * factor
            cell[0] = cell[1] = cell[2] = 0.0
    return total, np.sqrt(2.0 * max(variance, 0.0) / max(n_planes - 1, 1))
