"""What a gradient booster minimises: each loss with its link, the targets that it takes and its first score."""

import math
from typing import NamedTuple

import numpy as np

from gpuens.data.targets import Targets
from gpuens_kernels import boosting
from gpuens_kernels.boosting import Problem
from gpuens_kernels.cpu.elementary import logs
from gpuens_kernels.interface import MAX_MAGNITUDE
from gpuens_kernels.rules.boost.rows import PACKED_BITS

_LARGEST_TARGET = 1e150  # gains are sums of squares
_LEAST_SHARE = 1e-15
_LINKS = {
    **dict.fromkeys([boosting.POISSON, boosting.GAMMA, boosting.TWEEDIE], "log"),
    boosting.LOGISTIC: "logit",
    boosting.EXPONENTIAL: "half logit",
    boosting.SOFTMAX: "softmax",
}


class Objective(NamedTuple):
    loss: int
    parameter: float = 0.0
    classic: bool = False

    @property
    def link(self) -> str:
        """Return what a score is of a prediction."""
        return _LINKS.get(self.loss, "none")

    def count_outputs(self, targets: Targets) -> int:
        return targets.n_classes[0] if self.loss == boosting.SOFTMAX else targets.values.shape[1]


def check_range(objective: Objective, name: str, values: np.ndarray) -> None:
    """Refuse targets on which the loss has no minimum."""
    lowest, highest = values.min(), values.max()
    if max(-lowest, highest) > _LARGEST_TARGET:
        raise ValueError(f"y contains {max(lowest, highest, key=abs)}; boosting takes up to {_LARGEST_TARGET:g}.")
    if objective.loss == boosting.LOGISTIC and not 0 <= lowest <= highest <= 1:
        raise ValueError(f"{name} needs y from 0 to 1; got {lowest} to {highest}.")
    if objective.loss == boosting.GAMMA and lowest <= 0:
        raise ValueError(f"{name} needs y > 0; got {lowest}.")
    if objective.link == "log" and (lowest < 0 or highest == 0):
        raise ValueError(f"{name} needs y >= 0, and not all 0; got {lowest} to {highest}.")


def weighted_quantile(values: np.ndarray, share: float, weights: np.ndarray | None) -> float:
    """Interpolate if there are no weights, as scikit-learn's first guess does; else return one of the values."""
    if weights is None:
        return float(np.quantile(values, share))
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def to_scores(link: str, predictions: np.ndarray) -> np.ndarray:
    """Return the scores of [n, n_outputs] predictions."""
    if link == "none":
        return predictions
    if link == "log":
        return logs(predictions.clip(1e-300))
    shares = predictions.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
    if link == "softmax":
        return logs(shares) - logs(shares).mean(axis=1, keepdims=True)
    return logs(shares / (1 - shares)) / (2 if link == "half logit" else 1)


def best_start(objective: Objective, targets: Targets) -> np.ndarray:
    """Return the [n_outputs] constant scores with the least loss, or the medians for Huber's losses."""
    values, weights = targets.values, None if targets.weights is None else _normalised(targets.weights)[0]
    if objective.loss in (boosting.ABSOLUTE, boosting.QUANTILE, boosting.HUBER, boosting.PSEUDO_HUBER):
        share = objective.parameter if objective.loss == boosting.QUANTILE else 0.5
        return np.array([weighted_quantile(column, share, weights) for column in values.T])
    if objective.loss == boosting.SOFTMAX:
        totals = np.bincount(values[:, 0], weights, targets.n_classes[0])
        means = totals / totals.sum()
    else:
        means = np.array([np.average(column, weights=weights) for column in values.T])
    return to_scores(objective.link, means[None])[0]


def _normalised(weights: np.ndarray) -> tuple[np.ndarray, float]:
    if (heaviest := weights.max()) > MAX_MAGNITUDE:
        raise ValueError(f"sample_weight contains {heaviest:g}; boosting takes up to {MAX_MAGNITUDE:g}.")
    exponent = math.frexp(heaviest)[1]
    return np.ldexp(weights, -exponent), math.ldexp(1.0, exponent)


def make_problem(objective: Objective, targets: Targets, subsample: float, seed: int) -> tuple[Problem, float]:
    """Return the problem, and what a weight of 1 in it is in the user's terms."""
    weights, unit = (np.empty(0), 1.0) if targets.weights is None else _normalised(targets.weights)
    # Smooth distributions have a few weights that packing blurs, and more of them in a longer table.
    n_blurred = np.count_nonzero(weights * 2.0 ** (PACKED_BITS - 1) < weights.sum())
    problem = Problem(
        loss=objective.loss,
        parameter=float(objective.parameter),
        n_outputs=objective.count_outputs(targets),
        targets=np.array(targets.values.T, float, order="C").ravel(),
        weights=weights,
        weighted=targets.weights is not None,
        uneven=bool(n_blurred > len(weights) ** 2 >> PACKED_BITS - 2),
        classic=objective.classic,
        subsample=float(subsample),
        seed=seed,
        all_rows=len(targets.values),
    )
    return problem, unit * targets.weight_unit
