"""Data and estimators that several test files use."""

import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_equal
from sklearn.base import clone

import gpuens
from gpuens.check import same_model
from gpuens_kernels.cuda import runtime
from gpuens_kernels.cuda.limits import forced_limits
from gpuens_kernels.plan import is_thin

RF, ET = "RandomForest", "ExtraTrees"
ESTIMATORS = [getattr(gpuens, family + task) for family in (RF, ET) for task in ("Classifier", "Regressor")]
GB, BT, ADA = "GradientBoosting", "BoostedTrees", "AdaBoost"
BOOSTERS = [getattr(gpuens, family + task) for family in (GB, BT, ADA) for task in ("Classifier", "Regressor")]
both_families = pytest.mark.parametrize("family", [RF, ET])
#: With both families, these (classes, criterion) pairs reach every variant of every kernel.
KINDS = [(0, "squared_error"), (2, "gini"), (2, "entropy"), (5, "gini"), (5, "entropy")]
#: `Job.extras` makes variants of its own. These reach each formula for the gain, and each kind of search.
WEIGHT_LIMITED = [(RF, 0, "squared_error"), (ET, 0, "squared_error"), (RF, 5, "gini"), (ET, 5, "entropy")]
#: Every tree sees every row and column, and grows without limit.
FULL = {"max_depth": None, "max_features": None, "bootstrap": False}
_USUAL = {GB: {"n_estimators": 30, "learning_rate": 0.3}}
_USUAL[BT] = _USUAL[GB] | {"max_depth": 3, "reg_lambda": 0, "min_child_weight": 0}


@cache
def has_real_gpu():
    try:
        runtime.start(None)
    except runtime.CudaUnavailable:
        return False
    return True


def forest(family, n_classes, **params):
    task = "Classifier" if n_classes else "Regressor"
    return getattr(gpuens, family + task)(**{"n_estimators": 15, "random_state": 0, **_USUAL.get(family, {}), **params})


def families(*names):
    return pytest.mark.parametrize("family", names)


def full_trees(family):
    """Return the parameters under which every tree sees every row and column, and grows without limit."""
    return {"max_depth": None, "learning_rate": 1.0} if family in _USUAL else FULL


def regressor(family, **params):
    return forest(family, 0, **params)


def classifier(family, **params):
    return forest(family, 2, **params)


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def assert_cuda_equals_cpu(cupy, model, limits, X, y, weights=None):
    on_cpu = clone(model).set_params(device="cpu").fit(X, y, weights)
    with forced_limits(limits):
        on_gpu = clone(model).set_params(device="cuda").fit(X, y, weights)
        predicted = outputs(on_gpu, cupy.asarray(X))
    assert on_gpu.device_ == "cuda:0"
    assert same_model(on_cpu, on_gpu)
    predicted = [part.get() for part in predicted] if isinstance(predicted, list) else predicted.get()
    assert_equal(predicted, outputs(on_cpu, X))


def rmse(a, b):
    return float(np.sqrt(np.mean((np.asarray(a, dtype=float) - b) ** 2)))


def messy_table(rng, n_rows, n_columns, n_classes):
    """Return columns of every kind that binning treats differently, and a noisy target of the first few."""
    makers = [
        lambda: rng.normal(size=n_rows),
        lambda: rng.integers(0, 4, n_rows),
        lambda: np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
        lambda: rng.lognormal(0, 4, n_rows) * (rng.random(n_rows) < 0.6),
        lambda: np.where(rng.random(n_rows) < 0.3, np.nan, rng.integers(0, 2, n_rows)),
        lambda: np.full(n_rows, 7.0),
        lambda: 1.7e18 + 256 * rng.integers(0, 900, n_rows),
    ]
    X = np.column_stack([makers[column % len(makers)]() for column in range(n_columns)]).astype(float)
    y = np.tanh(np.nan_to_num(X[:, :3], nan=1)).sum(axis=1) + 3 * X[:, 0] + rng.normal(0, 0.5, n_rows)
    return X, y.argsort().argsort() * n_classes // n_rows if n_classes else y


def thin_table(n_rows, n_classes, dtype=np.float64):
    """Return words, and a few columns that are full, constant, negative, missing, finely spaced or stored zeros."""
    rng = np.random.default_rng(n_classes + 2)
    X = rng.poisson(0.006, (n_rows, 260)) * np.where(np.arange(260) % 2, 1, rng.random((n_rows, 260)))
    X[:, 0], X[:, 1], X[:, 2] = rng.normal(size=n_rows), 3, rng.normal(size=n_rows) * (rng.random(n_rows) < 0.6)
    X[:, 3], X[:, 4] = rng.choice([0, -1, np.nan], n_rows, p=[0.8, 0.1, 0.1]), rng.choice([0, np.nan], n_rows)
    X[:, 5], X[::3, 1:] = -X[:, 5], 0
    y = 3 * X[:, 5:60].sum(axis=1) + np.sin(30 * X[:, 2]) + np.isnan(X[:, 3:5]).sum(axis=1) + rng.normal(0, 0.3, n_rows)
    sparse = scipy.sparse.csr_array(X.astype(dtype))
    sparse.data[::50] = 0
    assert is_thin(sparse)
    if n_classes < 0:
        return sparse, np.c_[y, X[:, 0]]
    return sparse, y.argsort().argsort() * n_classes // n_rows if n_classes else y


def two_outputs(rng, n_rows, n_columns, classify):
    """Return a messy table, and two targets: of 2 and 4 classes, or numbers that are not negative."""
    X, first = messy_table(rng, n_rows, n_columns, 2 * classify)
    second = (np.nan_to_num(X[:, -1]) % 3 + rng.integers(0, 2, n_rows)).astype(int)
    return X, np.c_[first, second] if classify else np.c_[np.exp(first / 4), second]


def untied_table(n_classes):
    """Return X, a positive y and weights such that no two splits gain the same, and binning loses nothing."""
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(240, 3)).astype(np.float32), rng.uniform(0.5, 2, 240)
    y = np.exp((X[:, 0] + np.sin(3 * X[:, 1]) - X[:, 2] / 2 + rng.normal(size=240)) / 2)
    return X, y.argsort().argsort() * n_classes // 240 if n_classes else y, weights


def sales_frame(n_rows):
    """Return a frame with a column of each kind, most with gaps, and a target that depends on all."""
    rng = np.random.default_rng(0)
    city, count, paid, day, wait, price = (rng.integers(0, size, n_rows) for size in (5, 7, 2, 90, 50, 200))
    frame = pd.DataFrame(
        {
            "city": np.array(["Oslo", "Lima", "São Paulo", "東京", None])[city],
            "price": np.where(price < 10, np.nan, price / 4),
            "count": count,
            "paid": paid > 0,
            "day": pd.Series(np.datetime64("2026-01-01", "s") + day.astype("m8[D]")).where(day > 4),
            "wait": pd.Series((wait * 60).astype("m8[s]")).where(wait > 2),
        }
    )
    return frame, (city % 2 + count / 5 + paid + day / 60 + wait / 30 + price / 120) + rng.normal(0, 0.1, n_rows)


def start_python(code, *args, **options):
    head = f"import sys, numpy as np\nsys.path[:0] = {sys.path!r}\nimport gpuens\n"
    return subprocess.Popen([sys.executable, "-c", head + code, *args], stdout=subprocess.PIPE, text=True, **options)


def exit_code(child, seconds):
    with child:
        try:
            return child.wait(seconds)
        except subprocess.TimeoutExpired:
            child.kill()
            return "still running"
