"""Compare `BoostedTrees*` with CatBoost: at their defaults, and on symmetric trees of the same shape."""

import argparse
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np

import gpuens
from bench.boosting import held_out_loss
from bench.shipped import shipped_frames
from bench.tables import estimator_name, generated, parquet_frames
from bench.timing import seconds

_HELD_ROWS = 5000  # folds are added until this many rows have been held out
_PREDICTED_ROWS = 100_000


def _catboost(n_classes: int, **params: Any) -> Any:
    import catboost

    kind = getattr(catboost, estimator_name("CatBoost", n_classes))
    return kind(verbose=0, allow_writing_files=False, thread_count=joblib.cpu_count(), **params)


def _ours(n_classes: int, **params: Any) -> Any:
    return getattr(gpuens, estimator_name("BoostedTrees", n_classes))(device="cpu", **params)


def _figures(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    """Return the held-out loss, and a fit's seconds on the clock and on all cores, as means over some of five folds."""
    folds = []
    for fold in range(min(-(-5 * _HELD_ROWS // len(y)), 5)):
        held, spent = np.arange(len(y)) % 5 == fold, time.process_time()
        took = seconds(partial(model.fit, X[~held], y[~held]))
        spent = time.process_time() - spent
        folds.append([held_out_loss(model, X[held], y[held]), took, spent])
    return np.mean(folds, axis=0)


def untuned(frames: Iterable[tuple[str, Any, np.ndarray, int]]) -> None:
    print("| Table | Rows | Our loss | CatBoost's | Change | Our fit, s | Fit ratio | CPU time ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    ratios = []
    for name, frame, y, n_classes in frames:
        _ours(n_classes, n_estimators=2).fit(frame, y).predict(frame[:9])
        ours, categories = _figures(_ours(n_classes), frame, y), list(frame.select_dtypes("category"))
        spelt = frame.assign(**{column: frame[column].astype(object).fillna("").map(str) for column in categories})
        theirs = _figures(_catboost(n_classes, cat_features=categories), spelt, y)
        ratios.append(theirs / ours)
        print(
            f"| {name} | {len(y):,} | {ours[0]:.5g} | {theirs[0]:.5g} | {_ratios(ratios[-1], f'{ours[1]:.2f}')} |",
            flush=True,
        )
    print(f"| **Geometric mean** | | | | {_ratios(np.exp(np.log(ratios).mean(axis=0)), '')} |")


def _ratios(ratios: np.ndarray, between: str) -> str:
    return f"{1 / ratios[0] - 1:+.1%} | {between} | {ratios[1]:.1f} | {ratios[2]:.1f}"


def symmetric(shapes: list[str]) -> None:
    """Both libraries search every column at every level."""
    print("| Table | Trees | Our fit, s | Fit ratio | Predict ratio | For one row | Our loss | CatBoost's |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for shape in shapes:
        n_rows, n_columns, n_classes, n_rounds, depth = map(int, shape.split("x"))
        X, y = generated(n_rows + _PREDICTED_ROWS, n_columns, n_classes, 2)
        shared, results = {"n_estimators": n_rounds, "max_depth": depth, "learning_rate": 0.1, "reg_lambda": 3}, []
        ours = _ours(n_classes, **shared, grow_policy="symmetric", colsample_bylevel=1)
        ours.set_params(learning_rate=0.2 if n_classes > 2 else 0.1).fit(X[:999], y[:999]).predict(X[:9])
        for model in ours, _catboost(n_classes, **shared):
            actions = (
                partial(model.fit, X[:n_rows], y[:n_rows]),
                *(partial(model.predict, rows) for rows in (X[n_rows:], X[:1])),
            )
            times = [
                min(seconds(action) for _ in range(tries)) for action, tries in zip(actions, (2, 3, 50), strict=True)
            ]
            results.append([*times, held_out_loss(model, X[n_rows:], y[n_rows:])])
        (own, peer), task = np.array(results), f"{n_classes} classes" if n_classes else "regression"
        figures = " | ".join(
            [f"{own[0]:.2f}", *(f"{ratio:.1f}" for ratio in peer[:3] / own[:3]), f"{own[3]:.4g}", f"{peer[3]:.4g}"]
        )
        print(f"| {n_rows:,} × {n_columns}, {task} | {n_rounds} × depth {depth} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["untuned", "symmetric"])
    parser.add_argument("--data", type=Path, help="a folder of Parquet tables, in place of those that packages ship")
    shapes = [
        "2000x10x0x1000x6",
        "20000x8x2x1000x4",
        "20000x300x2x100x6",
        "50000x20x7x200x6",
        "100000x28x0x200x10",
        "1000000x28x2x100x6",
    ]
    parser.add_argument("--shapes", nargs="+", default=shapes, metavar="ROWSxCOLUMNSxCLASSESxROUNDSxDEPTH")
    options = parser.parse_args()
    if options.step == "symmetric":
        symmetric(options.shapes)
    else:
        untuned(parquet_frames(options.data, 10**9) if options.data else shipped_frames())


if __name__ == "__main__":
    main()
