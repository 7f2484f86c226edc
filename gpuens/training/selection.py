"""Choose the categories and combinations that get statistics: those whose cells differ by more than chance.

The ordered means of any others would be worse than noise. Within a cell that trees can tell by its rank, a high mean so
far says that the rest are low.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations, islice, product

import numpy as np

from gpuens.data.arrays import take_rows, to_host
from gpuens.training.summaries import Key, Summariser, Summary
from gpuens_kernels.cpu.summaries import Agreement, levels_of
from gpuens_kernels.cpu.threads import Queue, share
from gpuens_kernels.plan import refuse_out_of_range

#: It fits (X, responses, weights), and returns its predictions for X.
Pilot = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

SAMPLE_ROWS = 2**16
_ROWS_PER_THREAD = 2**22  # over all candidates
_FEWEST_CELLS = 32  # trees find their way through fewer
_TRIES_PER_COLUMN = 64
_QUANTILES = 0.25, 0.5, 0.75
_FEW_LEVELS = 4  # which their ranks serve well
_LONE_DEVIATIONS, _DEVIATIONS = 4.0, 5.0  # by which a category, and a combination, must beat chance


def telling_categories(summariser: Summariser) -> Iterator[Key]:
    agreement = Agreement(summariser.responses * summariser.weights[:, None])
    for column, levels in summariser.schema.levels.items():
        if len(levels) > _FEW_LEVELS:
            total, deviation = agreement(
                summariser.cells(key := summariser.key(column))[summariser.order].astype(np.uint32)
            )
            if total > _LONE_DEVIATIONS * deviation:
                yield key


def best_combinations(
    summariser: Summariser,
    lone: list[Summary],
    may_join: Callable[[int, int], bool],
    pilot: Pilot,
    most: int,
    n_threads: int,
) -> list[Key]:
    """Judge each by what it explains of a small model's residuals, beyond what its two columns do."""
    rows, n_columns = summariser.order[:SAMPLE_ROWS], summariser.schema.n_columns
    X = to_host(take_rows(summariser.X, rows))
    refuse_out_of_range(X)
    keys = list(islice(_candidates(summariser, X, may_join), _TRIES_PER_COLUMN * n_columns if most else 0))
    if not keys:
        return []
    responses, weights = summariser.responses[: len(rows)], summariser.weights[: len(rows)]
    described = np.column_stack([X, *(summary.columns[:, rows].T for summary in lone)])
    residuals = (responses - pilot(described, responses, weights).reshape(responses.shape)) * weights[:, None]
    found: dict[tuple[int, int], tuple[float, Key]] = {}
    for key, gain in zip(keys, _gains(keys, X, residuals, n_threads), strict=True):
        if gain > found.get(key[:2], (0.0,))[0]:
            found[key[:2]] = gain, key
    return [key for _, key in sorted(found.values(), key=lambda entry: -entry[0])[:most]]


def _gains(keys: list[Key], X: np.ndarray, residuals: np.ndarray, n_threads: int) -> np.ndarray:
    """Return what each combination explains beyond its two sides, or 0 if that may be chance."""
    gains, alone = np.zeros(len(keys)), Agreement(residuals)

    @cache
    def side(column: int, n_levels: int, threshold: float) -> tuple[np.ndarray, float]:
        """Return the rows' levels, and what these explain alone."""
        levels = levels_of(X[:, column], n_levels, threshold).astype(np.uint32)
        return levels, max(alone(levels)[0], 0.0)

    pairs = [
        (side(key.first, key.first_levels, math.nan), side(key.second, key.second_levels, key.threshold))
        for key in keys
    ]

    def work(indices: Queue[int]) -> None:
        agreement = Agreement(residuals)
        for index in indices:
            (first, first_alone), (second, second_alone) = pairs[index]
            together, deviation = agreement(first, second, keys[index].second_levels)
            gain = together - first_alone - second_alone
            gains[index] = gain if gain > _DEVIATIONS * deviation else 0.0

    share(range(len(keys)), work, min(n_threads, len(X) * len(keys) // _ROWS_PER_THREAD + 1))
    return gains


def _candidates(summariser: Summariser, X: np.ndarray, may_join: Callable[[int, int], bool]) -> Iterator[Key]:
    """Yield pairs of categories, and then of a category and a number, those with the most levels first."""
    levels = summariser.schema.levels
    categories = sorted((index for index in levels if levels[index][1:]), key=lambda index: -len(levels[index]))
    for first, second in combinations(categories, 2):
        if len(levels[first]) * len(levels[second]) >= _FEWEST_CELLS and may_join(first, second):
            yield summariser.key(first, second)
    many = [index for index in categories if 2 * len(levels[index]) >= _FEWEST_CELLS]
    cuts = {index: _thresholds(X[:, index]) for index in range(X.shape[1]) if many and index not in levels}
    for first, second in product(many, cuts):
        yield from (summariser.key(first, second, cut) for cut in cuts[second] if may_join(first, second))


def _thresholds(values: np.ndarray) -> list[float]:
    """Return a cut just above each quartile, or below it if it is the largest value."""
    distinct, counts = np.unique(values[~np.isnan(values)].astype(float), return_counts=True)
    places = np.unique(np.searchsorted(counts.cumsum(), counts.sum() * np.array(_QUANTILES)).clip(max=len(counts) - 2))
    return (distinct[places] / 2 + distinct[places + 1] / 2).tolist() if len(distinct) > 1 else []
