"""Put the levels of categories in order, so that trees can cut them like numbers.

The best split of a category is a cut of its levels in the order of their mean targets. But means of few rows are mostly
those rows' own targets, which trees would learn by heart and out-of-bag scores would take for skill. So means count
only in a column where they are well above noise. All other levels are in the order of their values.

Deep trees find their way through any order, and a forest gains from trees that differ. So a column may also have
*views*: other orders, which are random and so say nothing of the targets. Each tree sees one view.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuens.data.columns import Column
from gpuens.data.targets import Targets
from gpuens_kernels.cpu.threads import mapped

_ROWS_FOR_A_MEAN = 50
_SIGNAL_OVER_NOISE = 10.0  # the variance of the levels' means, over that which chance alone would give
_FEW_LEVELS = 16
_STRONG = 0.05  # of the targets' variance: more levels than that, which explain this much, need their best order
_MOST_PLANES = 16  # classes or outputs that have a say
_FEW_SINGLES = 32
_SHARE_OF_IDS = 0.75  # of a column's levels: if this many occur once, those are ids


class _Responses(NamedTuple):
    """Whole numbers whose sums are exact, so that the order of the rows does not matter."""

    weights: np.ndarray | None  # [n_rows]
    values: np.ndarray  # [n_planes, n_rows]  weight × centred target
    variance: float  # of a row's targets, summed over the planes


class Order(NamedTuple):
    levels: list[Any]  # that trees are to know. Any other will count as missing.
    signal: float  # the share of the targets' variance that their means explain, or 0 if those do not count

    def wants_views(self, deep: bool) -> bool:
        if self.signal and (not deep or (self.signal > _STRONG and len(self.levels) > _FEW_LEVELS)):
            return False
        return len(self.levels) > 2


def order_levels(columns: dict[int, Column], targets: Targets, n_threads: int) -> dict[int, Order]:
    if not columns:
        return {}
    order = partial(_ordered, rows=targets.rows, responses=_responses(targets))
    return dict(zip(columns, mapped(order, list(columns.values()), n_threads), strict=True))


def view_ranks(column: int, n_levels: int, n_views: int) -> np.ndarray:
    """Return the [n_views, n_levels] rank of a column's ordered levels in each view. The first view is that order."""
    ranks = np.tile(np.arange(n_levels), (n_views, 1))
    random = np.random.RandomState(0)  # whose stream NumPy has frozen. One is slower to make than to seed.
    for view in range(1, n_views):
        random.seed([column, view])
        ranks[view] = random.permutation(n_levels)
    return ranks


def _whole(values: np.ndarray) -> tuple[np.ndarray, int]:
    shift = 52 - values.size.bit_length() - math.frexp(np.abs(values).max())[1]
    return np.rint(np.ldexp(values, shift)), shift


def class_indicators(targets: Targets, most: int) -> np.ndarray:
    """Return [n_planes, n_rows] ones and zeros for the commonest classes, or for the second of two."""
    planes, owners = targets.planes, np.repeat(np.arange(len(targets.classes)), targets.n_classes)
    commonest = np.argsort(-np.bincount(planes.ravel(), minlength=len(owners)), kind="stable")[:most]
    chosen = [1] if targets.n_classes == (2,) else commonest
    return np.array([planes[:, owners[plane]] == plane for plane in chosen], float)


def _responses(targets: Targets) -> _Responses:
    if targets.classes:
        values = class_indicators(targets, _MOST_PLANES)
    else:
        values = targets.values.T[:_MOST_PLANES] - np.median(targets.values[:, :_MOST_PLANES], axis=0)[:, None]
        values = np.ldexp(values, -math.frexp(np.abs(values).max())[1])
    weights = None if targets.weights is None else _whole(targets.weights)[0].clip(1)
    factors, total = (1.0, values.shape[1]) if weights is None else (weights, weights.sum())

    def mean(terms: np.ndarray) -> np.ndarray:
        whole, shift = _whole(terms * factors)
        return np.ldexp(whole.sum(axis=1, keepdims=True), -shift) / total

    values = values - mean(values)
    whole, shift = _whole(values * factors)
    return _Responses(weights, whole, math.ldexp(mean(values * values).sum(), 2 * shift))


def _ordered(column: Column, rows: np.ndarray | None, responses: _Responses) -> Order:
    distinct = sorted(set(column.levels) - {None}, key=_by_value)
    position = {level: place for place, level in enumerate(distinct)}
    size = len(distinct)  # which is also the place of missing values
    places = np.array([*(position.get(level, size) for level in column.levels), size])[column.values]
    places = places if rows is None else places[rows]
    counts = np.bincount(places, minlength=size + 1)[:size]
    n_singles = np.count_nonzero(counts == 1)
    has_ids = n_singles > max(_FEW_SINGLES, _SHARE_OF_IDS * np.count_nonzero(counts))
    scores, signal = _scores(places, counts, responses)
    order = np.argsort(scores, kind="stable")
    return Order([distinct[place] for place in order[counts[order] > has_ids].tolist()], signal)


def _by_value(level: Any) -> tuple[bool, int, Any]:
    """Numbers go first. Digits are in numeric order."""
    is_text = isinstance(level, str)
    return is_text, len(level) if is_text and level.isdecimal() else 0, level


def _scores(places: np.ndarray, counts: np.ndarray, responses: _Responses) -> tuple[np.ndarray, float]:
    """Return each level's mean along the direction in which the means differ most, or 0, and `Order.signal`."""
    scores, common = np.zeros(len(counts)), np.flatnonzero(counts >= _ROWS_FOR_A_MEAN)
    if len(common) < 2:
        return scores, 0.0

    def sums(values: np.ndarray) -> np.ndarray:
        return np.bincount(places, values, len(counts))[common]

    weights = effective_rows = counts[common]
    if responses.weights is not None:
        weights, (squares, shift) = sums(responses.weights), _whole(responses.weights**2)
        effective_rows = weights**2 / np.ldexp(sums(squares.clip(1)), -shift)
    means = np.array([sums(values) for values in responses.values]) / weights
    if (effective_rows * means**2).sum() <= _SIGNAL_OVER_NOISE * len(common) * responses.variance:
        return scores, 0.0
    scores[common] = _principal_scores(means / np.abs(means).max(), weights / weights.sum())
    total = len(places) if responses.weights is None else responses.weights.sum()
    return scores, float((weights * means**2).sum() / total / responses.variance)


def _principal_scores(means: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Use power iteration and plain sums, because BLAS and LAPACK round differently on different processors."""
    scatter = np.array([(means * (shares * plane)).sum(axis=1) for plane in means])
    direction = np.eye(len(scatter))[scatter.diagonal().argmax()]
    for _ in range(30 if len(scatter) > 1 else 0):
        direction = (scatter * direction).sum(axis=1)
        direction /= np.abs(direction).max()
    return (means * direction[:, None]).sum(axis=0)
