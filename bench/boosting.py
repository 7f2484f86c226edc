"""Time the boosters beside their peers, at equal threads and tree shape, and print Markdown tables."""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import sklearn.ensemble
from sklearn.base import clone
from sklearn.metrics import log_loss, root_mean_squared_error

import gpuens
from bench.tables import PLAIN, estimator_name, generated, parquet_tables
from bench.timing import seconds

_TEST_ROWS = 20_000
#: Each policy's depth and leaves.
POLICIES = {"depth 6": (6, 0), "63 leaves": (0, 63)}


def second_order(n_classes: int, n_rounds: int, depth: int, leaves: int) -> dict[str, Any]:
    """Return our booster and then its peers. Rates undo each one's own factor on softmax's hessian."""
    import lightgbm
    import xgboost

    task, threads = "Classifier" if n_classes else "Regressor", joblib.cpu_count()
    shared = {"n_estimators": n_rounds, "learning_rate": 0.1, "reg_lambda": 1, "min_child_weight": 1, "n_jobs": threads}
    shape = {"max_depth": depth, "max_leaves": leaves, "grow_policy": "lossguide" if leaves else "depthwise"}
    own_rate = {"learning_rate": 0.05 * n_classes / (n_classes - 1) if n_classes > 2 else 0.1}
    light = partial(
        getattr(lightgbm, "LGBM" + task), **shared | own_rate, max_depth=depth or -1, num_leaves=leaves or 2**depth
    )
    hist = getattr(sklearn.ensemble, "HistGradientBoosting" + task)
    return {
        "gpuens": getattr(gpuens, "BoostedTrees" + task)(**shared, **shape, device="cpu"),
        "XGBoost": getattr(xgboost, "XGB" + task)(**shared, **shape),
        "LightGBM": light(min_child_samples=1, verbose=-1),
        "LightGBM, quantized": light(min_child_samples=1, verbose=-1, use_quantized_grad=True),
        "HistGradientBoosting": hist(
            learning_rate=0.05 if n_classes > 2 else 0.1,
            max_iter=n_rounds,
            max_depth=depth or None,
            max_leaf_nodes=leaves or None,
            l2_regularization=1,
            min_samples_leaf=1,
            early_stopping=False,
        ),
    }


def held_out_loss(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    if hasattr(model, "predict_proba"):
        shares = model.predict_proba(X).astype(float)
        return log_loss(y, shares / shares.sum(axis=1, keepdims=True), labels=model.classes_)
    return root_mean_squared_error(y, model.predict(X))


def figures(model: Any, X: np.ndarray, y: np.ndarray, n_test: int) -> tuple[float, float, float]:
    """Return the seconds to fit and to predict, and the held-out loss. Short fits get several tries."""
    clone(model).fit(X[:5000], y[:5000]).predict(X[:9])
    fits = [seconds(lambda: model.fit(X[:-n_test], y[:-n_test]))]
    while sum(fits) < 1.5 and len(fits) < 3:
        fits.append(seconds(lambda: model.fit(X[:-n_test], y[:-n_test])))
    predict = min(seconds(lambda: model.predict(X[-n_test:])) for _ in range(2))
    return min(fits), predict, held_out_loss(model, X[-n_test:], y[-n_test:])


def tables(options: argparse.Namespace) -> Iterator[tuple[str, np.ndarray, np.ndarray, int, int]]:
    """Yield each table's name, X, y, classes and held-out rows."""
    for name, X, y, n_classes in parquet_tables(options.data, 10**9) if options.data else ():
        if len(X) >= 48_000:
            yield (
                name,
                np.nan_to_num(X, nan=-1).astype(np.float32),
                y if n_classes else y.astype(float),
                n_classes,
                len(X) // 10,
            )
    for shape in () if options.data else options.shapes:
        n_rows, n_columns, n_classes = map(int, shape.split("x"))
        task = f"{n_classes} classes" if n_classes else "regression"
        yield (
            f"{n_rows:,} × {n_columns}, {task}",
            *generated(n_rows + _TEST_ROWS, n_columns, n_classes, 1),
            n_classes,
            _TEST_ROWS,
        )


def trees(options: argparse.Namespace) -> None:
    print("| Table | Trees | Our fit, s | Fastest peer | Fit ratio | At equal loss | Predict ratio | Our loss | Its |")
    print("|---|---|--:|---|--:|--:|--:|--:|--:|")
    for table, X, y, n_classes, n_test in tables(options):
        n_rounds = int(np.clip(options.cells / X.size / (n_classes if n_classes > 2 else 1), 10, 100))
        for policy, shape in POLICIES.items():
            results = {
                name: figures(model, X, y, n_test) for name, model in second_order(n_classes, n_rounds, *shape).items()
            }
            fit, predict, loss = results.pop("gpuens")
            peer = min(results, key=results.__getitem__)
            losses = f"{loss:.4g} | {results[peer][2]:.4g}"
            as_good = min((result[0] for result in results.values() if result[2] <= 1.005 * loss), default=np.nan)
            times = results[peer][0] / fit, as_good / fit, min(result[1] for result in results.values()) / predict
            ratios = " | ".join(f"{ratio:.1f}" for ratio in times).replace("nan", "none")
            print(
                f"| {table} | {n_rounds} × {policy} | {fit:.2f} | {peer} | {ratios} | {losses} |",
                flush=True,
            )


def classic(options: argparse.Namespace) -> None:
    """scikit-learn is timed on a few rounds, which all take it equally long."""
    print("| Table | Estimator | Our fit, s | Fit ratio |\n|---|---|--:|--:|")
    for table, X, y, n_classes, n_test in tables(options):
        for family in "GradientBoosting", "AdaBoost":
            ours, theirs = (
                getattr(library, estimator_name(family, n_classes))() for library in (gpuens, sklearn.ensemble)
            )
            fit = figures(ours.set_params(device="cpu"), X, y, n_test)[0]
            n_grown, n_timed = len(ours.estimators_), int(np.clip(1e7 / X.size, 1, 5))
            peer = seconds(partial(theirs.set_params(n_estimators=n_timed).fit, X[:-n_test], y[:-n_test]))
            print(
                f"| {table} | {family} | {fit:.2f} | {peer / len(theirs.estimators_) * n_grown / fit:.0f} |", flush=True
            )


def threads(options: argparse.Namespace) -> None:
    print("| Table | Gain from a second thread | Cost of 8 threads | Cost of 2 busy processes |\n|---|--:|--:|--:|")
    for table, X, y, n_classes, n_test in tables(options):
        model = getattr(gpuens, estimator_name("BoostedTrees", n_classes))(
            n_estimators=int(np.clip(options.cells / X.size / 3, 10, 100)), max_depth=6
        )
        one, two, eight = (figures(model.set_params(n_jobs=n_jobs), X, y, n_test)[0] for n_jobs in (1, 2, 8))
        others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
        try:
            crowded = figures(model.set_params(n_jobs=2), X, y, n_test)[0]
        finally:
            for process in others:
                process.kill()
                process.wait()
        print(f"| {table} | {one / two:.2f} | {eight / two:.2f} | {crowded / two:.2f} |", flush=True)


def accuracy(options: argparse.Namespace) -> None:
    """Compare held-out loss at the peers' defaults. AdaBoost is judged by its errors, not its probabilities."""
    import xgboost

    peers = {
        "GradientBoosting": (sklearn.ensemble, "GradientBoosting"),
        "AdaBoost": (sklearn.ensemble, "AdaBoost"),
        "BoostedTrees": (xgboost, "XGB"),
    }
    print(f"| Table | {' | '.join(peers)} |\n|---|--:|--:|--:|")
    ratios = []
    for table, X, y, n_classes in parquet_tables(options.data, options.max_rows):
        X, losses = np.nan_to_num(X, nan=-1), np.zeros((len(peers), 2))
        for fold in range(int(np.clip(options.max_rows * 20 / X.size, 1, 4))):
            held = np.arange(len(y)) % 4 == fold
            for row, (family, peer) in enumerate(peers.items()):
                for column, (library, name) in enumerate([(gpuens, family), peer]):
                    model = getattr(library, estimator_name(name, n_classes))(
                        random_state=fold, **PLAIN if family == "BoostedTrees" else {}
                    )
                    model.fit(X[~held], y[~held])
                    by_errors = family == "AdaBoost" and n_classes
                    losses[row, column] += (
                        1 - model.score(X[held], y[held]) if by_errors else held_out_loss(model, X[held], y[held])
                    )
        ratios.append(losses[:, 0] / losses[:, 1])
        print(f"| {table} | {' | '.join(f'{ratio - 1:+.2%}' for ratio in ratios[-1])} |", flush=True)
    print(
        f"| **Geometric mean** | {' | '.join(f'**{mean - 1:+.2%}**' for mean in np.exp(np.log(ratios).mean(axis=0)))} |"
    )


def main() -> None:
    steps = {step.__name__: step for step in (trees, classic, threads, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    parser.add_argument("--data", type=Path, help="a folder of Parquet tables, in place of generated ones")
    shapes = ["50000x10x0", "50000x28x2", "50000x300x2", "200000x20x7", "500000x50x0", "2000000x28x2"]
    parser.add_argument("--shapes", nargs="+", default=shapes, metavar="ROWSxCOLUMNSxCLASSES")
    parser.add_argument("--cells", type=float, default=1e9, help="rows × columns × trees in a fit of 10 to 100 rounds")
    parser.add_argument("--max-rows", type=int, default=40_000, help="for accuracy")
    options = parser.parse_args()
    steps[options.step](options)


if __name__ == "__main__":
    main()
