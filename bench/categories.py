"""Compare forests on raw frames with scikit-learn's on ordinal and on one-hot codes, at default parameters."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import sklearn.ensemble
from sklearn.compose import make_column_transformer
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import ShuffleSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gpuens
from bench.tables import as_codes, estimator_name, parquet_frames

_MOST_INDICATORS = 100  # of one column; its rarer levels share one


def _figures(model: Any, X: Any, y: np.ndarray) -> dict[str, float]:
    if hasattr(model, "classes_"):
        shares = model.predict_proba(X)
        return {"log loss": log_loss(y, shares), "error rate": np.mean(model.classes_[shares.argmax(axis=1)] != y)}
    return {"RMSE": root_mean_squared_error(y, model.predict(X))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", default=["adult", "flights", "diamonds"])
    parser.add_argument("--family", default="RandomForest")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--max-rows", type=int, default=100_000)
    options = parser.parse_args()

    print("| Table | Figure | Ordinal | One-hot | gpuens | Against the better |\n|---|---|--:|--:|--:|--:|")
    for table, frame, y, n_classes in parquet_frames(options.folder, options.max_rows):
        if table not in options.tables:
            continue
        name, text = estimator_name(options.family, n_classes), list(frame.select_dtypes("category"))
        peer, model = (getattr(library, name)(random_state=0, n_jobs=-1) for library in (sklearn.ensemble, gpuens))
        encoder = OneHotEncoder(sparse_output=False, max_categories=_MOST_INDICATORS, handle_unknown="ignore")
        one_hot = make_pipeline(make_column_transformer((encoder, text), remainder="passthrough"), peer)
        splits = ShuffleSplit(options.splits, test_size=0.25, random_state=0)
        results = [
            cross_validate(estimator, X, y, cv=splits, scoring=_figures)
            for estimator, X in ((peer, as_codes(frame)), (one_hot, frame), (model, frame))
        ]
        for figure in (key for key in results[0] if key.startswith("test_")):
            *theirs, ours = (result[figure] for result in results)
            changes = ours / min(theirs, key=np.mean) - 1
            means = " | ".join(f"{values.mean():.4g}" for values in (*theirs, ours))
            error = changes.std(ddof=1) / np.sqrt(len(changes))
            print(f"| {table} | {figure[5:]} | {means} | {changes.mean():+.2%} ± {error:.2%} |", flush=True)


if __name__ == "__main__":
    main()
