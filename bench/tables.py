"""The tables that the benchmarks use."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

#: Each task's number of classes.
TASKS = {"binary": 2, "10 classes": 10, "regression": 0}
#: With these, `BoostedTrees*` has all of XGBoost's defaults.
PLAIN = {"n_estimators": 100, "learning_rate": 0.3, "max_depth": 6}
FAMILIES = ("RandomForest", "ExtraTrees")


def estimator_name(family: str, n_classes: int) -> str:
    return family + ("Classifier" if n_classes else "Regressor")


def generated(n_rows: int, n_columns: int, n_classes: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return normal float32 columns, and a noisy, non-linear target of the first ten. The noise makes trees deep."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    useful = X[:, np.arange(10) % n_columns]
    scores = np.tanh(useful @ rng.standard_normal((10, 10)) / 2) + 0.5 * useful * np.roll(useful, 1, axis=1)
    scores += 0.4 * rng.standard_normal(scores.shape)
    if n_classes > 2:
        return X, scores[:, :n_classes].argmax(axis=1)
    total = scores[:, :3].sum(axis=1)
    return X, (total > 0).astype(int) if n_classes else total


def parquet_frames(folder: Path, max_rows: int) -> Iterator[tuple[str, Any, np.ndarray, int]]:
    """Yield the name, frame, y and number of classes of each table, shuffled.

    The folder holds NAME.parquet files with a column `target`, and an index.json of {NAME: {"task": TASK}}, where
    any TASK but "regression" is a classification.
    """
    import pandas as pd

    for name, about in json.loads((folder / "index.json").read_text()).items():
        frame = pd.read_parquet(folder / f"{name}.parquet")
        yield name, *prepared(frame, "target", about["task"] != "regression", max_rows)


def prepared(frame: Any, target: str, classify: bool, max_rows: int | None = None) -> tuple[Any, np.ndarray, int]:
    """Return the shuffled frame without its target, y, and the number of classes."""
    frame = frame.sample(frac=1, random_state=0)[:max_rows]
    y = frame.pop(target).to_numpy()
    y = np.unique(y, return_inverse=True)[1] if classify else y
    return frame, y, int(y.max()) + 1 if classify else 0


def as_codes(frame: Any) -> np.ndarray:
    """Return a frame as numbers, with categories as their codes."""
    codes = {column: frame[column].cat.codes.replace(-1, np.nan) for column in frame.select_dtypes("category")}
    return frame.assign(**codes).to_numpy(np.float64, na_value=np.nan)


def parquet_tables(folder: Path, max_rows: int) -> Iterator[tuple[str, np.ndarray, np.ndarray, int]]:
    """Do as `parquet_frames`, with categories as their codes."""
    for name, frame, y, n_classes in parquet_frames(folder, max_rows):
        yield name, as_codes(frame), y, n_classes
