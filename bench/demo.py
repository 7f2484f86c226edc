"""Train forests beside scikit-learn's, on real data and on a large generated table."""

import joblib
import numpy as np
import sklearn.ensemble
from sklearn.datasets import load_digits

import gpuens
from bench.tables import generated
from bench.timing import measure, seconds


def compare(title: str, X: np.ndarray, y: np.ndarray, n_test: int, n_trees: int) -> None:
    print(f"\n{title}: {len(X) - n_test:,} rows, {X.shape[1]} columns, {n_trees} fully grown trees")
    ours = gpuens.RandomForestClassifier(n_trees, random_state=0)
    print(f"  (a first fit, which compiles or loads kernels: {seconds(lambda: measure(ours, X, y, n_test)):.1f} s)")
    theirs = sklearn.ensemble.RandomForestClassifier(n_trees, random_state=0, n_jobs=-1)
    fits = []
    for name, estimator in ("gpuens", ours), ("scikit-learn", theirs):
        fit, predict, score, device = measure(estimator, X, y, n_test)
        print(
            f"  {name:13} fit {fit:7.3f} s   predict {predict:6.3f} s   accuracy {score:.4f}   on {device}", flush=True
        )
        fits.append(fit)
    print(f"  gpuens fits {fits[1] / fits[0]:.1f} times as fast")


def main() -> None:
    print(f"{joblib.cpu_count()} CPU cores")
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    compare("Handwritten digits", X[order], y[order], 450, 300)
    compare("Generated", *generated(220_000, 28, 2), 20_000, 20)


if __name__ == "__main__":
    main()
