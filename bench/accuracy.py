"""Compare held-out loss with scikit-learn's on a folder of Parquet tables, at default parameters."""

import argparse
from pathlib import Path

import numpy as np
import sklearn.ensemble
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

import gpuens
from bench.tables import FAMILIES, estimator_name, parquet_tables


def losses(estimator: type, X: np.ndarray, y: np.ndarray, n_classes: int, n_seeds: int) -> np.ndarray:
    """Return log loss or RMSE on a fixed quarter of the rows, for each seed."""
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    models = (estimator(random_state=seed, n_jobs=-1).fit(X_train, y_train) for seed in range(n_seeds))
    if n_classes:
        return np.array([log_loss(y_test, model.predict_proba(X_test), labels=model.classes_) for model in models])
    return np.array([root_mean_squared_error(y_test, model.predict(X_test)) for model in models])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--max-rows", type=int, default=100_000)
    options = parser.parse_args()

    print("| Table | Family | scikit-learn | gpuens | Change | Seed noise |\n|---|---|--:|--:|--:|--:|")
    ratios: dict[str, list[float]] = {family: [] for family in FAMILIES}
    for table, X, y, n_classes in parquet_tables(options.folder, options.max_rows):
        for family in FAMILIES:
            name = estimator_name(family, n_classes)
            theirs, ours = (
                losses(getattr(library, name), X, y, n_classes, options.seeds) for library in (sklearn.ensemble, gpuens)
            )
            ratio = ours.mean() / theirs.mean()
            noise = np.sqrt(ours.var(ddof=1) + theirs.var(ddof=1)) / theirs.mean()  # of one seed against another
            ratios[family].append(ratio)
            figures = f"{theirs.mean():.5g} | {ours.mean():.5g} | {ratio - 1:+.2%} | {noise:.2%}"
            print(f"| {table} | {family} | {figures} |", flush=True)
    for family, values in ratios.items():
        print(f"| **Geometric mean** | {family} | | | **{np.exp(np.log(values).mean()) - 1:+.2%}** | |")


if __name__ == "__main__":
    main()
