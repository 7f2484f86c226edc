"""Time fits beside the peers, at equal threads, and print a Markdown table."""

import argparse
import importlib
import statistics
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import joblib
import numpy as np

import gpuens
from bench.tables import FAMILIES, TASKS, estimator_name, generated, parquet_tables
from bench.timing import Timing, measure, warm_up

PEERS = {"intelex": "sklearnex.ensemble", "scikit-learn": "sklearn.ensemble", "cuml": "cuml.ensemble"}
SHAPES = ["50000x10", "50000x500", "1000000x28"]
_TEST_ROWS = 20_000
_WORK = 2e8  # rows × features tried × trees in one fit, where that leaves 4 to 100 trees


def cases(options: argparse.Namespace) -> Iterator[tuple[str, np.ndarray, np.ndarray, int, int]]:
    """Yield each table's name, X, y, classes and held-out rows."""
    if options.data:
        for name, X, y, n_classes in parquet_tables(options.data, 10**9):
            # scikit-learn-intelex hands a table with NaN to scikit-learn.
            yield name, np.nan_to_num(X, nan=-1), y, n_classes, len(X) // 10
        return
    for shape, (task, n_classes) in product(options.shapes, TASKS.items()):
        n_rows, n_columns = map(int, shape.split("x"))
        X, y = generated(n_rows + _TEST_ROWS, n_columns, n_classes, options.seed)
        yield f"{n_rows:,} × {n_columns}, {task}", X, y, n_classes, _TEST_ROWS


def median_timings(estimators: list, X: np.ndarray, y: np.ndarray, n_test: int, repeats: int) -> list[Timing]:
    """Take turns, so that a busy machine slows all alike."""
    for estimator in estimators:
        warm_up(estimator, X, y)
    rounds = [[measure(estimator, X, y, n_test) for estimator in estimators] for _ in range(repeats)]
    return [
        runs[0]._replace(**{step: statistics.median(getattr(run, step) for run in runs) for step in ("fit", "predict")})
        for runs in zip(*rounds, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=["intelex"])
    parser.add_argument("--shapes", nargs="+", default=SHAPES, metavar="ROWSxCOLUMNS")
    parser.add_argument("--data", type=Path, help="a folder of Parquet tables, in place of generated ones")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    parser.add_argument("--trees", type=int, help="by default, fewer on larger tables")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    modules = [importlib.import_module(PEERS[peer]) for peer in options.peers]
    print("| Table | Family | Trees | Peer | Our fit, s | Fit ratio | Predict ratio | Our score | Peer's score |")
    print("|---|---|--:|---|--:|--:|--:|--:|--:|")
    for table, X, y, n_classes, n_test in cases(options):
        tried = X.shape[1] ** 0.5 if n_classes else X.shape[1]
        params = {
            "n_estimators": options.trees or 2 * int(np.clip(_WORK / (len(X) * tried) / 2, 2, 50)),
            "random_state": 0,
        }
        for family in FAMILIES:
            name = estimator_name(family, n_classes)
            peers = {
                peer: getattr(module, name)(
                    **params, **{"max_depth": None} if peer == "cuml" else {"n_jobs": options.threads}
                )
                for peer, module in zip(options.peers, modules, strict=True)
                if hasattr(module, name)
            }
            estimator = getattr(gpuens, name)(**params, n_jobs=options.threads, device=options.device)
            ours, *others = median_timings([estimator, *peers.values()], X, y, n_test, options.repeats)
            for peer, theirs in zip(peers, others, strict=True):
                ratios = f"{theirs.fit / ours.fit:.1f} | {theirs.predict / ours.predict:.1f}"
                figures = f"{ours.fit:.2f} | {ratios} | {ours.score:.4f} | {theirs.score:.4f}"
                print(f"| {table} | {family} | {params['n_estimators']} | {peer} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
