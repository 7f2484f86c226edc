"""XGBoost's metrics, of [n_rows, n_outputs] predictions on either device. Several classes have one target."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from gpuens.data.arrays import array_library, to_host
from gpuens.data.devices import backend_holding
from gpuens.training.objectives import Objective
from gpuens_kernels import boosting
from gpuens_kernels.interface import Truth
from gpuens_kernels.plan import with_arrays
from gpuens_kernels.rules import metrics as kinds


@dataclass
class Known:
    """The targets and weights of rows that are measured again and again."""

    y: np.ndarray
    weights: np.ndarray | None
    n_jobs: int | None
    _truths: dict[str, Truth] = field(default_factory=dict)  # by device

    def mean(self, kind: int, parameter: float, predictions: Any) -> float:
        """Measure predictions on the device that has them."""
        backend = backend_holding(predictions, self.n_jobs)
        if backend.name not in self._truths:
            truth = Truth(
                len(self.y), self.y.shape[1], self.y.astype(float).ravel(), self.weights is not None, self._shares
            )
            self._truths[backend.name] = with_arrays(truth, array_library(predictions).asarray)
        total = backend.measure(self._truths[backend.name], kind, parameter, predictions) / self._divisor
        return total + self._log_factorials if kind == kinds.POISSON else total

    @cached_property
    def _shares(self) -> np.ndarray:
        return np.empty(0) if self.weights is None else self.weights / self.weights.max()

    @cached_property
    def _divisor(self) -> float:
        return self.y.size if self.weights is None else float(self._shares.sum()) * self.y.shape[1]

    @cached_property
    def _log_factorials(self) -> float:
        return float(np.average(gammaln(self.y + 1).mean(axis=1), weights=self.weights))


Function = Callable[[Known, Any], float]  # of predictions


class Metric(NamedTuple):
    name: str
    function: Function
    rises: bool = False  # as a model gets better


_MEANS = {
    "rmse": kinds.SQUARED,
    "rmsle": kinds.SQUARED_LOG,
    "mae": kinds.ABSOLUTE,
    "mape": kinds.RELATIVE,
    "mphe": kinds.PSEUDO_HUBER,
    "quantile": kinds.QUANTILE,
    "poisson-nloglik": kinds.POISSON,
    "gamma-nloglik": kinds.GAMMA,
    "gamma-deviance": kinds.GAMMA_DEVIANCE,
    "tweedie-nloglik": kinds.TWEEDIE,
    "logloss": kinds.LOG_LOSS,
    "mlogloss": kinds.LOG_LOSS,
    "error": kinds.ERROR,
    "merror": kinds.ERROR,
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


def make_metric(given: Any, objective: Objective) -> Metric:
    """Resolve a name, or a function of (y_true, y_pred). One whose name ends in "_score" is to be maximised."""
    if callable(given):
        name = getattr(getattr(given, "func", given), "__name__", type(given).__name__)

        def call(known: Known, p: Any) -> float:
            weights = {} if known.weights is None else {"sample_weight": known.weights}
            return float(given(squeezed(known.y), squeezed(to_host(p)), **weights))

        return Metric(name, call, name.endswith("_score"))
    name, _, written = given.partition("@")
    is_of_shares = objective.loss in (boosting.LOGISTIC, boosting.SOFTMAX)
    if (name in _OF_CLASSES and not is_of_shares) or (name not in _OF_CLASSES and objective.loss == boosting.SOFTMAX):
        raise ValueError(f"eval_metric={given!r} does not suit this objective. Try {default_metric(objective)!r}.")
    if name in _RANKINGS:
        return Metric(given, _ranking(_RANKINGS[name]), rises=True)
    loss, otherwise = _PARAMETERS.get(name, (None, 0.0))
    parameter = float(written or (objective.parameter if loss == objective.loss else otherwise))

    def mean(known: Known, p: Any) -> float:
        value = known.mean(_MEANS[name], parameter, p)
        return float(np.sqrt(value) if name.startswith("rms") else value)

    return Metric(f"{name}@{parameter:g}" if name == "tweedie-nloglik" else given, mean)


def _ranking(name: str) -> Function:
    import sklearn.metrics  # slow to import

    def score(known: Known, p: Any) -> float:
        truth = known.y == np.arange(p.shape[1]) if p.shape[1] > known.y.shape[1] else known.y
        return float(getattr(sklearn.metrics, name)(squeezed(truth), squeezed(to_host(p)), sample_weight=known.weights))

    return score
