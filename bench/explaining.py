"""Time SHAP values, importances, quantiles, pictures and exports beside their peers, on all cores."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import sklearn.ensemble
from sklearn.inspection import permutation_importance
from sklearn.metrics import mean_pinball_loss

import gpuens
from bench.tables import estimator_name, generated, parquet_tables
from bench.timing import seconds
from gpuens import explain, export, plot

_LEVELS = [0.05, 0.5, 0.95]
#: Columns, classes, the family and its parameters, and the rows to explain.
_SHAP_CASES = [
    (28, 0, "BoostedTrees", {"max_depth": 3, "n_estimators": 100}, 50_000),
    (28, 2, "BoostedTrees", {"max_depth": 6, "n_estimators": 300}, 5000),
    (28, 0, "BoostedTrees", {"max_depth": 10, "n_estimators": 100}, 1000),
    (28, 10, "BoostedTrees", {"max_depth": 6, "n_estimators": 50}, 2000),
    (1000, 0, "BoostedTrees", {"max_depth": 6, "n_estimators": 100}, 5000),
    (28, 0, "RandomForest", {"n_estimators": 10}, 64),
    (28, 10, "RandomForest", {"n_estimators": 10}, 64),
]


def _best(action: Callable[[], object]) -> float:
    """The first call counts only if it is long."""
    first = seconds(action)
    return min(first, *(seconds(action) for _ in range(1 if first > 1 else 5)))


def _shap_peers(
    ours: Any, X: np.ndarray, y: np.ndarray, params: dict[str, Any]
) -> list[tuple[Callable[..., Any], int]]:
    """Return each peer's function, and the splits of its model. XGBoost's own is what shap calls for its models."""
    import shap
    import xgboost

    peers = []
    if ours.n_outputs_ == 1 and (not hasattr(ours, "params_") or ours.n_trees_per_iteration_ == 1):
        peers.append((partial(shap.TreeExplainer(export.to_sklearn(ours)), check_additivity=False), _splits(ours)))
    if hasattr(ours, "params_"):
        model = getattr(xgboost, estimator_name("XGB", hasattr(ours, "classes_")))(**params)
    elif hasattr(ours, "classes_"):
        return peers
    else:
        full = {"max_depth": 0, "subsample": 0.632, "reg_lambda": 0, "min_child_weight": 0}
        model = xgboost.XGBRegressor(n_estimators=1, num_parallel_tree=params["n_estimators"], **full)
    booster = model.fit(X, y).get_booster()
    n_splits = sum(tree.count("yes=") for tree in booster.get_dump())
    return [*peers, (lambda rows: booster.predict(xgboost.DMatrix(rows), pred_contribs=True), n_splits)]


def _splits(model: Any) -> int:
    return sum(np.count_nonzero(tree["feature"] >= 0) for tree in model._trees)


def shap_times(_: Path | None) -> None:
    print("| Model | Splits | Rows | Ours, s | Ratio | 10 rows | 1 row |\n|---|--:|--:|--:|--:|--:|--:|")
    for n_columns, n_classes, family, params, n_rows in _SHAP_CASES:
        X, y = generated(50_000 if n_columns < 100 else 20_000, n_columns, n_classes, seed=7)
        ours = getattr(gpuens, estimator_name(family, n_classes))(**params, device="cpu").fit(X, y)
        peers, ratios, times = _shap_peers(ours, X, y, params), [], []
        for rows in X[:n_rows], X[:10], X[:1]:
            times.append(_best(partial(explain.shap_values, ours, rows)))
            ratios.append(min(_best(partial(peer, rows)) * _splits(ours) / size for peer, size in peers) / times[-1])
        shape = (
            f"{params['n_estimators']} rounds of depth {params['max_depth']}"
            if "max_depth" in params
            else "Forest of 10"
        )
        name = f"{shape}, {n_columns:,} columns" + (f", {n_classes} classes" if n_classes else "")
        cells = " | ".join(f"{ratio:.1f}" for ratio in ratios)
        print(f"| {name} | {_splits(ours):,} | {n_rows:,} | {times[0]:.3f} | {cells} |", flush=True)


def quantiles(folder: Path | None) -> None:
    from quantile_forest import RandomForestQuantileRegressor

    X, noise = np.random.default_rng(7).uniform(0, 10, (40_000, 2)), np.random.default_rng(8).normal(size=40_000)
    tables = [
        ("heteroscedastic", X, X[:, 0] * np.sin(X[:, 0]) + X[:, 1] * noise / 2, 0),
        ("generated", *generated(20_000, 28, 0, 7), 0),
    ]
    print("| Table | Coverage | Peer's | Pinball loss ratio | Fit ratio | Predict ratio |\n|---|--:|--:|--:|--:|--:|")
    for name, X, y, n_classes in [*tables, *(parquet_tables(folder, 40_000) if folder else ())]:
        if n_classes:
            continue
        X, half, figures = np.nan_to_num(X), len(X) // 2, []  # the peer takes no missing values
        ours = gpuens.RandomForestRegressor(quantiles=True, random_state=0, device="cpu")
        ours.fit(X[:99], y[:99]).predict_quantiles(X[:9], _LEVELS)
        peer = RandomForestQuantileRegressor(random_state=0, n_jobs=-1)
        for model, predict in (ours, ours.predict_quantiles), (peer, peer.predict):
            fit, took = seconds(partial(model.fit, X[:half], y[:half])), _best(partial(predict, X[half:], _LEVELS))
            given = predict(X[half:], _LEVELS).T
            loss = sum(mean_pinball_loss(y[half:], own, alpha=level) for own, level in zip(given, _LEVELS, strict=True))
            figures.append([np.mean((given[0] <= y[half:]) & (y[half:] <= given[2])), loss, fit, took])
        (covered, *own), (peers_covered, *peers) = figures
        ratios = " | ".join(f"{ratio:.3g}" for ratio in np.divide(peers, own))
        print(f"| {name} | {covered:.1%} | {peers_covered:.1%} | {ratios} |", flush=True)


def _pairs(n_rows: int) -> dict[str, tuple[Callable[[], Any], Callable[[], Any] | None]]:
    import onnxruntime
    import shap
    import treelite
    from matplotlib import pyplot
    from sklearn.tree import plot_tree

    def drawn(draw: Callable[[], Any]) -> Callable[[], Any]:
        return lambda: (draw(), pyplot.gcf().canvas.draw(), pyplot.close())

    X, y = generated(n_rows, 28, 2, seed=7)
    ours = gpuens.RandomForestClassifier(device="cpu").fit(X, y)
    peer, values = (
        sklearn.ensemble.RandomForestClassifier(n_jobs=-1).fit(X, y),
        explain.shap_values(ours, X[:200])[:, :, 1],
    )
    session = onnxruntime.InferenceSession(export.to_onnx(ours).SerializeToString())
    return {
        "`oob_permutation_importance`; scikit-learn's on as many rows": (
            partial(explain.oob_permutation_importance, ours, X, y, n_repeats=1),
            partial(permutation_importance, peer, X, y, n_repeats=1),
        ),
        "`importances`, by gain; `feature_importances_`": (
            partial(explain.importances, ours),
            lambda: peer.feature_importances_,
        ),
        "`importances`, by cover": (partial(explain.importances, ours, "cover"), None),
        "`describe`": (partial(explain.describe, ours), None),
        "`plot.tree`; `plot_tree`": (drawn(partial(plot.tree, ours)), drawn(partial(plot_tree, peer[0], max_depth=3))),
        "`plot.shap_summary`; shap's beeswarm": (
            drawn(partial(plot.shap_summary, values)),
            drawn(partial(shap.plots.beeswarm, values, 20, show=False)),
        ),
        "`plot.training`": (drawn(partial(plot.training, ours, X, y)), None),
        "`to_sklearn`": (partial(export.to_sklearn, ours), None),
        "`to_treelite`; Treelite's import": (
            partial(export.to_treelite, ours),
            partial(treelite.sklearn.import_model, peer),
        ),
        "`to_onnx`": (partial(export.to_onnx, ours), None),
        "`predict_proba`; onnxruntime on the export": (
            partial(ours.predict_proba, X),
            partial(session.run, None, {"X": X.astype(float)}),
        ),
    }


def others(_: Path | None) -> None:
    cells: dict[str, str] = {}
    for n_rows in 1000, 50_000:
        for name, (ours, peer) in _pairs(n_rows).items():
            took = _best(ours)
            cells[name] = cells.get(name, "") + f" {took:.2g} | {f'{_best(peer) / took:.1f}' if peer else ''} |"
    print("| Ours; the peer | 1,000 rows, s | Ratio | 50,000 rows, s | Ratio |\n|---|--:|--:|--:|--:|")
    print("\n".join(f"| {name} |{figures}" for name, figures in cells.items()))


def main() -> None:
    parts = {"shap": shap_times, "quantiles": quantiles, "others": others}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--tables", type=Path, help="a folder of Parquet files, for quantiles")
    options = parser.parse_args()
    parts[options.part](options.tables)


if __name__ == "__main__":
    main()
