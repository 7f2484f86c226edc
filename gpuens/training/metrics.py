"""XGBoost's metrics, of [n_rows, n_outputs] targets and predictions on the host. Several classes have one target."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from gpuens.training.objectives import Objective
from gpuens_kernels import boosting
from gpuens_kernels.cpu.threads import mapped
from gpuens_kernels.plan import runs

_TINY = 1e-16
_PART_ROWS = 2**15  # whose temporary arrays stay in a core's cache
Array = np.ndarray
Function = Callable[[Array, Array, Array | None], float]


class Metric(NamedTuple):
    name: str
    function: Function  # of targets, predictions and weights
    rises: bool = False  # as a model gets better


def _logloss(y: Array, p: Array, _: float) -> Array:
    if p.shape[1] > y.shape[1]:
        return -np.log(np.take_along_axis(p, y, axis=1).clip(_TINY))
    if y.dtype.kind == "i":  # classes need only one logarithm
        return -np.log(np.abs((1 - y) - p).clip(_TINY))
    return -y * np.log(p.clip(_TINY)) - (1 - y) * np.log((1 - p).clip(_TINY))


def _error(y: Array, p: Array, threshold: float) -> Array:
    return (p.argmax(axis=1)[:, None] if p.shape[1] > y.shape[1] else p > threshold) != y


#: The loss of each row, given the metric's parameter.
_MEANS: dict[str, Callable[[Array, Array, float], Array]] = {
    "rmse": lambda y, p, _: (p - y) ** 2,
    "rmsle": lambda y, p, _: (np.log1p(p) - np.log1p(y)) ** 2,
    "mae": lambda y, p, _: np.abs(p - y),
    "mape": lambda y, p, _: np.abs((p - y) / y),
    "mphe": lambda y, p, slope: slope**2 * (np.hypot(1, (p - y) / slope) - 1),
    "quantile": lambda y, p, share: (y - p) * (share - (y < p)),
    "poisson-nloglik": lambda y, p, _: p - xlogy(y, p) + gammaln(y + 1),
    "gamma-nloglik": lambda y, p, _: y / p + np.log(p),
    "gamma-deviance": lambda y, p, _: 2 * (np.log(p / y) + y / p - 1),
    "tweedie-nloglik": lambda y, p, power: p ** (2 - power) / (2 - power) - y * p ** (1 - power) / (1 - power),
    "logloss": _logloss,
    "mlogloss": _logloss,
    "error": _error,
    "merror": _error,
}
_RANKINGS = {"auc": "roc_auc_score", "aucpr": "average_precision_score"}
_OF_CLASSES = {"logloss", "mlogloss", "error", "merror", *_RANKINGS}
#: The loss that gives a metric its parameter, and the parameter otherwise.
_PARAMETERS = {
    "mphe": (boosting.PSEUDO_HUBER, 1.0),
    "quantile": (boosting.QUANTILE, 0.5),
    "tweedie-nloglik": (boosting.TWEEDIE, 1.5),
    "error": (None, 0.5),
    "merror": (None, 0.5),
}
_DEFAULTS = {
    boosting.ABSOLUTE: "mae",
    boosting.POISSON: "poisson-nloglik",
    boosting.GAMMA: "gamma-deviance",
    boosting.LOGISTIC: "logloss",
    boosting.SOFTMAX: "mlogloss",
} | {loss: name for name, (loss, _) in _PARAMETERS.items() if loss}
NAMES = (*_MEANS, *_RANKINGS)


def is_metric(value: Any) -> bool:
    match = isinstance(value, str) and re.fullmatch(r"([\w-]+)(@\d*\.?\d+)?", value)
    return callable(value) or bool(match and match[1] in (_PARAMETERS if match[2] else NAMES))


def default_metric(objective: Objective) -> str:
    return _DEFAULTS.get(objective.loss, "rmse")


def squeezed(columns: Any) -> Any:
    return columns[:, 0] if columns.shape[1] == 1 else columns


def make_metric(given: Any, objective: Objective, n_threads: int) -> Metric:
    """Resolve a name, or a function of (y_true, y_pred). One whose name ends in "_score" is to be maximised."""
    if callable(given):
        name = getattr(getattr(given, "func", given), "__name__", type(given).__name__)

        def call(y: Array, p: Array, weights: Array | None) -> float:
            return float(given(squeezed(y), squeezed(p), **({} if weights is None else {"sample_weight": weights})))

        return Metric(name, call, name.endswith("_score"))
    name, _, written = given.partition("@")
    is_of_shares = objective.loss in (boosting.LOGISTIC, boosting.SOFTMAX)
    if (name in _OF_CLASSES and not is_of_shares) or (name not in _OF_CLASSES and objective.loss == boosting.SOFTMAX):
        raise ValueError(f"eval_metric={given!r} does not suit this objective. Try {default_metric(objective)!r}.")
    if name in _RANKINGS:
        return Metric(given, _ranking(_RANKINGS[name]), rises=True)
    loss, otherwise = _PARAMETERS.get(name, (None, 0.0))
    parameter = float(written or (objective.parameter if loss == objective.loss else otherwise))

    def mean(y: Array, p: Array, weights: Array | None) -> float:
        losses = np.empty(len(y))

        def fill(part: slice) -> None:
            losses[part] = _MEANS[name](y[part], p[part], parameter).mean(axis=1)

        mapped(fill, runs(len(y), _PART_ROWS), min(n_threads, len(y) // _PART_ROWS))
        value = np.average(losses, weights=weights)
        return float(np.sqrt(value) if name.startswith("rms") else value)

    return Metric(f"{name}@{parameter:g}" if name == "tweedie-nloglik" else given, mean)


def _ranking(name: str) -> Function:
    import sklearn.metrics  # slow to import

    def score(y: Array, p: Array, weights: Array | None) -> float:
        truth = y == np.arange(p.shape[1]) if p.shape[1] > y.shape[1] else y
        return float(getattr(sklearn.metrics, name)(squeezed(truth), squeezed(p), sample_weight=weights))

    return score
