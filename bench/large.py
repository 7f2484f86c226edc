"""Large jobs: a wide text matrix beside its peers, growth from 1M to 10M rows, and a Dask cluster."""

import argparse
import multiprocessing
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import psutil
import scipy.sparse
from sklearn.base import clone

import gpuens
from bench.tables import generated
from bench.timing import fastest, seconds
from gpuens.estimators.base import TreeEstimator

_TEXT_SHAPE, _WORDS_IN_ROW, _TEST_ROWS = (200_000, 50_000), 50, 20_000
_LEAVES = {"n_estimators": 100, "learning_rate": 0.1, "max_depth": 0, "max_leaves": 31, "grow_policy": "lossguide"}


def text(kind: str) -> tuple[Any, np.ndarray]:
    """Return 0.1% of cells as Zipf-distributed "counts" or their "tf-idf", or as "uniform" numbers; and two classes."""
    from sklearn.feature_extraction.text import TfidfTransformer

    rng, (n_rows, n_columns) = np.random.default_rng(0), _TEXT_SHAPE
    n_rows, odds = n_rows + _TEST_ROWS, np.ones(n_columns) if kind == "uniform" else 1 / np.arange(20, n_columns + 20)
    words = rng.permutation(n_columns)[rng.choice(n_columns, n_rows * _WORDS_IN_ROW, p=odds / odds.sum())]
    X = scipy.sparse.csr_matrix((np.ones(len(words), np.float32), words, np.arange(n_rows + 1) * _WORDS_IN_ROW))
    X.sum_duplicates()
    scores = X @ (rng.normal(size=n_columns) * (rng.random(n_columns) < 0.1)) + rng.normal(0, 0.5, n_rows)
    if kind == "uniform":
        X.data = rng.random(X.nnz, np.float32)
    return TfidfTransformer().fit_transform(X) if kind == "tf-idf" else X, scores > np.median(scores)


def _with_peak(action: Callable[[], object]) -> tuple[float, int]:
    """Return the seconds, and the most resident bytes beyond those at the start."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    took = seconds(action)
    done.set()
    return took, max(sizes) - sizes[0]


def _measure(model: Any, make: Callable[[], tuple[Any, np.ndarray]], n_test: int) -> tuple[float, float, float, float]:
    """Return the fit's seconds and GB beyond the model, the seconds to predict, and the score."""
    X, y = make()
    rows, new = X[:-n_test], X[-n_test:]
    if isinstance(model, TreeEstimator):  # which loads or compiles kernels
        clone(model).set_params(n_estimators=1).fit(X[:500], y[:500]).predict(X[:9])
    took, peak = _with_peak(partial(model.fit, rows, y[:-n_test]))
    peak -= sum(tree.nbytes for tree in getattr(model, "_trees", ()))
    score = model.score(new, y[-n_test:])  # which may compile
    return took, peak / 1e9, fastest(partial(model.predict, new)), score


def _in_new_process(*arguments: Any) -> tuple[float, float, float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, *arguments).result()


def sparse() -> None:
    import lightgbm
    import sklearn.ensemble

    peer = partial(lightgbm.LGBMClassifier, verbose=-1, force_row_wise=True)  # by columns it takes far longer
    pairs = {
        "Forest of 4": (gpuens.RandomForestClassifier(4), sklearn.ensemble.RandomForestClassifier(4, n_jobs=-1)),
        "100 × 31 leaves": (gpuens.BoostedTreesClassifier(**_LEAVES), peer()),
    }
    print("| Values | Model | Fit, s | Fit ratio | Predict ratio | GB | Peer's | Accuracy | Peer's |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for kind in "counts", "tf-idf", "uniform":
        for name, models in pairs.items():
            ours, theirs = (_in_new_process(model, partial(text, kind), _TEST_ROWS) for model in models)
            times = f"{ours[0]:.1f} | {theirs[0] / ours[0]:.1f} | {theirs[2] / ours[2]:.1f}"
            sizes, scores = f"{ours[1]:.2f} | {theirs[1]:.2f}", f"{ours[3]:.3f} | {theirs[3]:.3f}"
            print(f"| {kind} | {name} | {times} | {sizes} | {scores} |", flush=True)


def growth() -> None:
    models = {
        "Forest of 4": gpuens.RandomForestClassifier(4, device="cpu"),
        "20 rounds of depth 6": gpuens.BoostedTreesClassifier(n_estimators=20, max_depth=6, device="cpu"),
    }
    print("| Model | 1M rows, s | 10M rows, s | Growth | 1M rows, GB | 10M rows, GB | Growth |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, model in models.items():
        tables = (partial(generated, size + 9, 28, 2) for size in (10**6, 10**7))
        small, large = (min(_in_new_process(model, table, 9) for _ in range(3)) for table in tables)
        cells = (f"{small[at]:.3g} | {large[at]:.3g} | {large[at] / small[at]:.1f}" for at in (0, 1))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def cluster() -> None:
    import dask.array
    import distributed

    models = {
        "Forest of 100": gpuens.RandomForestClassifier(device="cpu"),
        "100 rounds of depth 6": gpuens.BoostedTreesClassifier(n_estimators=100, max_depth=6, device="cpu"),
    }
    (X, y), times = generated(1_000_000, 28, 2), {name: list[float]() for name in models}
    for n_workers in 1, 2:
        with distributed.Client(
            n_workers=n_workers,
            threads_per_worker=1,
            dashboard_address="127.0.0.1:0",
            silence_logs=50,
            direct_to_workers=True,
        ):
            lazy = dask.array.from_array(X, (125_000, -1)).persist()
            for name, model in models.items():
                gpuens.dask.fit(clone(model).set_params(n_estimators=4), lazy, y)
                start = time.perf_counter()
                gpuens.dask.fit(model, lazy, y)
                times[name].append(time.perf_counter() - start)
    print("| Model | One worker, s | Two, s | Gain | No cluster, 2 threads, s |\n|---|--:|--:|--:|--:|")
    for name, (one, two) in times.items():
        clone(models[name].set_params(n_jobs=2)).set_params(n_estimators=1).fit(X, y)  # Dask has set OMP_NUM_THREADS
        print(f"| {name} | {one:.1f} | {two:.1f} | {one / two:.2f} | {seconds(partial(models[name].fit, X, y)):.1f} |")


def main() -> None:
    parts = {part.__name__: part for part in (sparse, growth, cluster)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()


if __name__ == "__main__":
    main()
