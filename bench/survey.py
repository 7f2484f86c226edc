"""One table: every estimator, through each way in, beside the fastest peer in the same run.

A cell is the fastest peer's time over ours, and is bold if it misses its target.
"""

import argparse
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import gpuens
from bench.rivals import FAMILIES, Family, with_text
from bench.tables import generated
from bench.timing import fastest
from gpuens_kernels.cuda import runtime

_TEST_ROWS = 20_000
_WORDS = np.array([f"word {number}" for number in np.random.default_rng(9).permutation(64)], object)


class Table(NamedTuple):
    n_rows: int
    n_columns: int
    n_classes: int
    n_members: int


TABLES = {
    "small": Table(700, 13, 2, 100),
    "large": Table(160_000, 23, 2, 40),
    "regression": Table(60_000, 17, 0, 30),
    "wide": Table(4000, 1300, 2, 30),
    "classes": Table(24_000, 19, 30, 20),
}


@cache
def _numbers(table: Table) -> tuple[np.ndarray, np.ndarray]:
    X, y = generated(table.n_rows + _TEST_ROWS, table.n_columns, min(table.n_classes, 10), seed=9)
    return X, 3 * y + np.digitize(X[:, 11], [-0.4, 0.4]) if table.n_classes > 10 else y


def _frame(X: np.ndarray) -> pd.DataFrame:
    """Every fourth column is text."""
    frame = pd.DataFrame(X).add_prefix("x")
    return frame.assign(**{name: _WORDS[(frame[name] * 6 + 32).astype(int)] for name in frame.columns[::4]})


#: Each makes its container of an array.
WAYS: dict[str, Callable[[np.ndarray], Any]] = {
    "NumPy": np.asarray,
    "pandas with text": _frame,
    "polars": lambda X: pl.from_numpy(X),
    "sparse": lambda X: scipy.sparse.csr_matrix(np.where(X > 2, X, 0)),
    "CuPy": lambda X: runtime.library().asarray(X),
}


def _cell(ours: float, theirs: dict[str, float], target: float) -> str:
    ratio = min(theirs.values()) / ours
    text = f"{ratio:.1f}" if ratio < 10 else f"{ratio:.0f}"
    return text if ratio >= target else f"**{text}**"


def _steps(model: Any, X: Any, y: np.ndarray, new: Any, one: Any) -> list[float]:
    fit = fastest(partial(model.fit, X, y))
    return [fit, fastest(partial(model.predict, new)), fastest(partial(model.predict, one))]


def _estimator_row(family: Family, table: Table, way: str) -> str:
    (X, y), make = _numbers(table), WAYS[way]
    inputs = make(X[:-_TEST_ROWS]), y[:-_TEST_ROWS], make(X[-_TEST_ROWS:]), make(X[-1:])
    ours, peers = family.make(table.n_classes, table.n_members)
    if way == "pandas with text":
        peers = {name: with_text(peer, inputs[0]) for name, peer in peers.items()}
    if way == "CuPy":
        peers = {name: peer.set_params(device="cuda") for name, peer in peers.items() if name == "XGBoost"} or peers
    ours.set_params(**{"device": "cuda" if way == "CuPy" else "cpu"} if "device" in ours.get_params() else {})
    for rows in inputs[2:]:  # each of which may compile
        ours.fit(*inputs[:2]).predict(rows)
    on_host = (X[:-_TEST_ROWS], inputs[1], X[-_TEST_ROWS:], X[-1:]) if way == "CuPy" else inputs
    own = _steps(ours, *inputs)
    theirs = {name: _steps(peer, *inputs if name == "XGBoost" else on_host) for name, peer in peers.items()}
    cells = [
        _cell(own[step], {name: times[step] for name, times in theirs.items()}, target)
        for step, target in enumerate(family.targets)
    ]
    best = min(theirs, key=theirs.__getitem__)
    scores = ours.score(inputs[2], y[-_TEST_ROWS:]), peers[best].score(on_host[2], y[-_TEST_ROWS:])
    return f"{own[0]:.2g} | {best} | {' | '.join(cells)} | {scores[0]:.3f} | {scores[1]:.3f}"


def estimators(chosen: re.Pattern[str], ways: list[str]) -> None:
    print("| Estimator | Table | Way in | Our fit, s | Fastest at fitting | Fit | Batch | One row | Score | Peer's |")
    print("|---|---|---|--:|---|--:|--:|--:|--:|--:|")
    for (name, family), way, (size, table) in product(FAMILIES.items(), ways, TABLES.items()):
        if (size in family.tables if way == "NumPy" else size in family.other_ways) and chosen.search(
            label := f"{name} | {size} | {way}"
        ):
            print(f"| {label} | {_estimator_row(family, table, way)} |", flush=True)


class Job(NamedTuple):
    name: str
    target: float
    ours: Callable[[], object]
    peers: dict[str, Callable[[], object]]


def _tiny_jobs() -> Iterator[Job]:
    import xgboost

    X, y = generated(400, 11, 2, seed=9)
    for name, count, peer, target in [
        ("RandomForest", 1000, "scikit-learn", 10),
        ("Bagging", 1000, "scikit-learn", 10),
        ("AdaBoost", 5000, "scikit-learn", 10),
        ("GradientBoosting", 1000, "scikit-learn", 10),
        ("BoostedTrees, depth 6", 10_000, "XGBoost", 1),
    ]:
        ours, peers = FAMILIES[name].make(2, count)
        fits = {peer: partial(peers[peer].fit, X, y)}
        yield Job(f"400 rows: {name}, {count:,} members", target, partial(ours.fit, X, y), fits)
    grid = {"max_depth": [2, 3, 5], "gamma": [0, 0.3], "subsample": [0.7, 1], "colsample_bytree": [0.5, 0.75, 1]}
    grid |= {"reg_alpha": [0, 0.01, 0.1, 1]}
    models = gpuens.BoostedTreesClassifier(n_estimators=100), xgboost.XGBClassifier()
    ours, theirs = (partial(GridSearchCV(model, grid).fit, X, y) for model in models)
    yield Job("400 rows: a grid search of 720 fits", 1, ours, {"XGBoost": theirs})
    for size, data in {"400 rows": (X, y), "large": _numbers(TABLES["large"])}.items():
        params = {"objective": "binary:logistic", "max_depth": 6}
        ours = partial(gpuens.cv, gpuens.BoostedTreesClassifier(n_estimators=60, max_depth=6), *data, cv=3)
        theirs = partial(xgboost.cv, params, xgboost.DMatrix(*data), 60, 3)
        yield Job(f"`gpuens.cv`, {size}", 1, ours, {"XGBoost": theirs})


def _file_jobs(folder: Path, chosen: re.Pattern[str]) -> Iterator[Job]:
    ours, theirs = folder / "ours", folder / "theirs"
    for name, size in product(["RandomForest", "GradientBoosting", "AdaBoost"], ["small", "regression"]):
        if chosen.search(f"`save` `load`: {name}, {size}"):
            table = TABLES[size]
            (X, y), (model, peers) = _numbers(table), FAMILIES[name].make(table.n_classes, table.n_members)
            peer = clone(peers["scikit-learn"]).fit(X[: table.n_rows], y[: table.n_rows])
            save = partial(model.fit(X[: table.n_rows], y[: table.n_rows]).save, ours)
            yield Job(f"`save`: {name}, {size}", 2, save, {"joblib": partial(joblib.dump, peer, theirs)})
            yield Job(
                f"`load`: {name}, {size}", 2, partial(gpuens.load, ours), {"joblib": partial(joblib.load, theirs)}
            )


def jobs(chosen: re.Pattern[str]) -> None:
    print("| Job | Ours, s | Peer | Ratio | Target |\n|---|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for source in (job for job in _tiny_jobs() if chosen.search(job.name)), _file_jobs(Path(folder), chosen):
            for job in source:
                job.ours()  # which may compile
                own, theirs = fastest(job.ours), {name: fastest(action) for name, action in job.peers.items()}
                cells = f"{own:.2g} | {min(theirs, key=theirs.__getitem__)} | {_cell(own, theirs, job.target)}"
                print(f"| {job.name} | {cells} | {job.target} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="?", default="", type=re.compile, help="a pattern that chooses some rows")
    parser.add_argument("--gpu", action="store_true", help="time CuPy input too")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # the peers have many
    estimators(options.rows, [way for way in WAYS if options.gpu or way != "CuPy"])
    print()
    jobs(options.rows)


if __name__ == "__main__":
    main()
