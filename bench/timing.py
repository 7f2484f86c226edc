"""Time one fit and one prediction."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone


class Timing(NamedTuple):
    fit: float
    predict: float
    score: float
    device: str


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def fastest(action: Callable[[], object]) -> float:
    """Return the least of the timings that fit in a third of a second, or of two unless the first takes seconds."""
    times = [seconds(action)]
    while sum(times) < (2 if len(times) == 1 else 0.3):
        times.append(seconds(action))
    return min(times)


def measure(estimator: Any, X: np.ndarray, y: np.ndarray, n_test: int) -> Timing:
    """Fit a copy of `estimator` to all but the last `n_test` rows, and test it on those."""
    model = clone(estimator)
    fit = seconds(lambda: model.fit(X[:-n_test], y[:-n_test]))
    predict = fastest(lambda: model.predict(X[-n_test:]))
    return Timing(fit, predict, model.score(X[-n_test:], y[-n_test:]), getattr(model, "device_", "cpu"))


def warm_up(estimator: Any, X: np.ndarray, y: np.ndarray) -> None:
    """Load or compile whatever a fit and a prediction need."""
    clone(estimator).set_params(n_estimators=2).fit(X[:2000], y[:2000]).predict(X[:2000])
