"""Time each option and each container, against the plain fit and against scikit-learn given the same."""

import argparse
import pickle
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse
import sklearn.ensemble
import sklearn.tree
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import gpuens
from bench.tables import generated
from bench.timing import fastest, seconds

_METHODS = "apply", "decision_path", "predict_log_proba"
_TEXT = [f"x{column}" for column in range(0, 28, 4)]


def pair(task: str, n_trees: int, **params: Any) -> list[Any]:
    """Return our forest and scikit-learn's."""
    return [getattr(lib, f"RandomForest{task}")(n_trees, n_jobs=-1, **params) for lib in (gpuens, sklearn.ensemble)]


def options(X: np.ndarray, y: np.ndarray, amounts: np.ndarray) -> Iterator[tuple[str, str, dict[str, Any], tuple]]:
    """Yield a name, a task, parameters and the arguments of `fit`. Each task's plain fit is its first."""
    yield "classifier", "Classifier", {}, (X, y)
    yield "`sample_weight`", "Classifier", {}, (X, y, np.random.default_rng(0).exponential(size=len(y)))
    yield "three outputs", "Classifier", {}, (X, np.c_[y, X[:, 0] > amounts - 1, X[:, 1] * X[:, 2] > 0])
    for name, value in [
        *[("class_weight", value) for value in ("balanced", "balanced_subsample")],
        *{"oob_score": True, "criterion": "entropy", "min_samples_leaf": 5, "min_weight_fraction_leaf": 0.001}.items(),
        *{"max_depth": 6, "max_leaf_nodes": 500, "min_impurity_decrease": 1e-4, "ccp_alpha": 1e-4}.items(),
    ]:
        yield f"`{name}={value!r}`", "Classifier", {name: value}, (X, y)
    yield "`monotonic_cst`", "Classifier", {"monotonic_cst": [1] + [0] * 27}, (X, y)
    yield "regressor", "Regressor", {}, (X, amounts)
    yield "three outputs", "Regressor", {}, (X, np.c_[amounts, X[:, 0] + y, X[:, 1] * X[:, 2]])
    for value in "poisson", "absolute_error":
        yield f"`criterion={value!r}`", "Regressor", {"criterion": value}, (X, amounts)


def containers(X: np.ndarray) -> Iterator[tuple[str, Any]]:
    frame = pd.DataFrame(X).add_prefix("x")
    yield from {"NumPy": X, "NumPy, float64 by columns": np.asfortranarray(X, float), "lists": X.tolist()}.items()
    yield from {"pandas": frame, "pandas, nullable": frame.convert_dtypes(), "polars": pl.from_pandas(frame)}.items()
    yield from {"pandas, Arrow": frame.convert_dtypes(dtype_backend="pyarrow"), "PyArrow": pa.table(frame)}.items()
    yield "CSR, a tenth full", scipy.sparse.csr_array(np.where(X > 1.28, X, 0))
    text = frame.assign(**{name: (frame[name] * 10).round().map("level {}".format) for name in _TEXT})
    yield "pandas, 7 text columns", text
    yield "pandas, 7 text columns as categories", text.astype(dict.fromkeys(_TEXT, "category"))
    yield "polars, 7 text columns", pl.from_pandas(text)


def time_options(X: np.ndarray, y: np.ndarray, amounts: np.ndarray, n_trees: int) -> None:
    print("\n| Option | Time over the plain fit's | Fit ratio |\n|---|--:|--:|")
    plain: dict[str, float] = {}
    for name, task, params, data in options(X, y, amounts):
        model, peer = pair(task, n_trees if task == "Classifier" else 4, **params)
        model.fit(*(part[:500] for part in data))  # which may compile
        ours, theirs = fastest(partial(model.fit, *data)), seconds(partial(peer.fit, *data))
        print(f"| {name} | {ours / plain.setdefault(task, ours):.2f} | {theirs / ours:.1f} |", flush=True)
    ours, theirs = (fastest(partial(lib.DecisionTreeClassifier().fit, X, y)) for lib in (gpuens, sklearn.tree))
    print(f"| `DecisionTreeClassifier` | | {theirs / ours:.1f} |")


def time_containers(X: np.ndarray, y: np.ndarray, n_trees: int) -> None:
    print("\n| Container | Time over NumPy's | Fit ratio | Predict ratio | One row |\n|---|--:|--:|--:|--:|")
    plain = None
    for name, table in containers(X):
        models = pair("Classifier", n_trees)
        if "text" in name:
            encoder = make_column_transformer((OrdinalEncoder(), _TEXT), remainder="passthrough")
            models[1] = make_pipeline(encoder, models[1])
        models[0].fit(table, y).predict(table)  # which may compile
        ours, theirs = fastest(partial(models[0].fit, table, y)), seconds(partial(models[1].fit, table, y))
        times = [[fastest(partial(model.predict, rows)) for model in models] for rows in (table, table[:1])]
        plain, ratios = plain or ours, " | ".join(f"{slow / fast:.1f}" for fast, slow in [(ours, theirs), *times])
        print(f"| {name} | {ours / plain:.2f} | {ratios} |", flush=True)


def time_methods(X: np.ndarray, y: np.ndarray, n_trees: int) -> None:
    print("\n| Of a fitted classifier | scikit-learn's over ours |\n|---|--:|")
    ours, theirs = (model.fit(X, y) for model in pair("Classifier", n_trees))
    for name in _METHODS:
        fast, slow = (fastest(partial(getattr(model, name), X)) for model in (ours, theirs))
        print(f"| `{name}` | {slow / fast:.1f} |", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        our_file, their_file = Path(folder, "ours"), Path(folder, "theirs")
        ours.save(our_file)
        joblib.dump(theirs, their_file)
        print(f"| Size of the file | {their_file.stat().st_size / our_file.stat().st_size:.1f} |")
    print(f"| Size of the pickle | {len(pickle.dumps(theirs)) / len(pickle.dumps(ours)):.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--trees", type=int, default=40)
    arguments = parser.parse_args()
    X, y = generated(arguments.rows, 28, 2)
    time_options(X, y, np.exp(generated(arguments.rows, 28, 0)[1] / 3), arguments.trees)
    time_containers(X, y, arguments.trees)
    time_methods(X, y, arguments.trees)


if __name__ == "__main__":
    main()
