"""Confirm that a GPU gives the CPU's models."""

from typing import Any

import numpy as np
from sklearn.base import clone

from gpuens import (
    BoostedTreesClassifier,
    ExtraTreesClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gpuens.data.arrays import to_host
from gpuens.explain.shapley import explained
from gpuens_kernels.cuda import runtime
from gpuens_kernels.cuda.limits import SMALL_LIMITS, Limits, forced_limits

_FEW_ROWS = 40


def same_model(first: Any, second: Any) -> bool:
    """Tell whether two fitted estimators have the same trees and importances, bit for bit."""
    trees = ([tree.tobytes() for tree in estimator._trees] for estimator in (first, second))
    return next(trees) == next(trees) and np.array_equal(first.feature_importances_, second.feature_importances_)


def check_gpu(device: str, n_rows: int = 3000) -> int:
    """Print a line for each comparison. Return 0 if all agree, 1 if any differs, or 2 if CUDA cannot be used."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 6))
    signal = X[:, 0] * X[:, 1] + np.sin(40 * X[:, 2]) + rng.normal(size=n_rows)
    X[:, 3], X[::9, 4] = X[:, 3].round(), -np.nan
    X = (X * [1e-39, 1, 1, 1, 1, 1]).astype(np.float32)  # a GPU may be set to take such small numbers for 0
    cases = [
        (RandomForestClassifier(), signal > 0, None),
        (RandomForestRegressor(min_samples_leaf=2, quantiles=True), signal, rng.exponential(size=n_rows)),
        (ExtraTreesClassifier(criterion="entropy"), signal.round().clip(-3, 3), None),
        (BoostedTreesClassifier(max_depth=6, subsample=0.8), signal.round().clip(-1, 1), None),
        (BoostedTreesClassifier(categorical_features=[3]), signal.round().clip(-1, 1), None),
        (GradientBoostingRegressor(loss="huber", max_leaf_nodes=6), signal, rng.exponential(size=n_rows)),
    ]
    print("The first run compiles kernels for both devices, which takes up to two minutes.")
    try:
        results = [_compare(estimator, device, X, y, weights) for estimator, y, weights in cases]
    except runtime.CudaUnavailable as error:
        print(error)
        return 2
    print("This GPU gives the CPU's models." if all(results) else "This GPU DIFFERS from the CPU. Use device='cpu'.")
    return 0 if all(results) else 1


def _compare(estimator: Any, device: str, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> bool:
    estimator.set_params(n_estimators=3, random_state=0)
    on_gpu = []
    for limits in Limits(), SMALL_LIMITS:
        with forced_limits(limits):
            on_gpu.append(clone(estimator).set_params(device=device).fit(X, y, weights))
    on_cpu = estimator.set_params(device="cpu").fit(X, y, weights)
    with runtime.start(int(on_gpu[0].device_.partition(":")[2])).current():
        answers = zip(_answers(on_gpu[0], runtime.library().asarray(X)), _answers(on_cpu, X), strict=True)
    agrees = all(same_model(on_cpu, model) for model in on_gpu) and all(np.array_equal(*pair) for pair in answers)
    print(f"{type(estimator).__name__:26} on {on_gpu[0].device_}: {'identical' if agrees else 'DIFFERENT'}", flush=True)
    return agrees


def _answers(model: Any, X: Any) -> list[np.ndarray]:
    quantiles = [model.predict_quantiles(X[:_FEW_ROWS], [0.1, 0.9])] if getattr(model, "quantiles", False) else []
    predicted = getattr(model, "predict_proba", model.predict)(X)
    return list(map(to_host, [predicted, explained(model, X[:_FEW_ROWS]).values, *quantiles]))
