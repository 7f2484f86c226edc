"""A forest, and any trees, as a description and named arrays, for files and pickles. docs/saving.md defines them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuens.model.forest import Forest, Stage, Units, count_annotations, leaf_width
from gpuens_kernels.cpu.flat import DTYPES, Flat, unflatten
from gpuens_kernels.interface import MAX_CLASSES, MAX_ROWS, Bootstraps, Impurity, Trees

Arrays = dict[str, np.ndarray]


def expect(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"it has wrong {what}")


def is_count(value: Any, lowest: int, highest: int) -> bool:
    return type(value) is int and lowest <= value <= highest


def _narrowed(integers: np.ndarray) -> np.ndarray:
    lowest, highest = int(integers.min(initial=0)), int(integers.max(initial=0))
    return integers.astype(np.min_scalar_type(min(lowest, ~highest) if lowest < 0 else highest))


def stored(arrays: Mapping[str, np.ndarray], name: str, dtype: Any) -> np.ndarray:
    """Return a list in the type that the kernels take."""
    array = arrays[name]
    expect(array.ndim == 1 and np.can_cast(array.dtype, dtype, "same_kind"), name)
    widened = np.array(array, dtype)
    expect(np.can_cast(array.dtype, dtype) or np.array_equal(widened, array), name)
    return widened


def pack_lists(flat: Flat) -> Arrays:
    """Return all the lists but the amounts."""
    arrays = {name: _narrowed(getattr(flat, name)) for name in ("tags", "sizes", "outputs")}
    arrays |= {"thresholds": flat.thresholds, "weights": flat.weights.view(np.float32)}
    if flat.losses.any():
        arrays["losses"] = flat.losses.view(np.float32)
    return arrays


def pack_forest(forest: Forest) -> tuple[dict[str, Any], Arrays]:
    flat = forest.flat()
    arrays = pack_lists(flat) | {"shares": forest.shares}
    counts = _class_counts(flat) if forest.n_classes[0] else None
    arrays |= {"amounts": flat.amounts} if counts is None else {"counts": counts}
    stages = []
    for index, ((seed, trees, n_draws, n_rows, rows, pastes), impurity, units, singles) in enumerate(forest.stages):
        stage = {"trees": len(trees), "seed": seed, "draws": n_draws, "rows": n_rows, "impurity": impurity.value}
        stages.append(stage | {"units": units._asdict(), "singles": singles} | ({"pastes": True} if pastes else {}))
        if index and rows is not None and rows is forest.stages[index - 1].bootstraps.rows:
            stages[-1]["same_rows"] = True
        elif rows is not None:
            arrays[f"rows.{index}"] = _narrowed(np.diff(rows, prepend=0))
    return {"classes": list(forest.n_classes), "stages": stages}, arrays


def _class_counts(flat: Flat) -> np.ndarray | None:
    """Return the classes' shares as whole numbers of their leaves' weights, if that is exactly what they are."""
    weights = np.repeat(flat.weights.view(np.float32), flat.sizes)
    if weights.max() > 2**24:
        return None
    counts = np.rint(flat.amounts * weights)
    return _narrowed(counts) if np.array_equal(counts / weights, flat.amounts) else None


def unpack_forest(description: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> Forest:
    """Undo `pack_forest`. Every index is checked, so no result can make a kernel leave its memory."""
    n_classes = tuple(description["classes"])
    expect(all(is_count(count, bool(n_classes[0]), MAX_CLASSES * bool(n_classes[0])) for count in n_classes), "classes")
    expect(0 < leaf_width(n_classes) <= MAX_CLASSES, "classes")
    shares = stored(arrays, "shares", np.int64)
    stages: list[Stage] = []
    for index, stage in enumerate(description["stages"]):
        first = stages[-1].bootstraps.trees.stop if stages else 0
        expect(is_count(stage["trees"], 1, len(arrays["sizes"]) - first), "numbers of trees")
        rows = stages[-1].bootstraps.rows if stage.get("same_rows") else _unpack_rows(arrays, f"rows.{index}")
        stages.append(_unpack_stage(stage, first, rows))
    expect(stages and shares.size, "columns")
    trees = unpack_trees(arrays, count_annotations(stages, len(n_classes)), leaf_width(n_classes), len(shares))
    return Forest(n_classes, trees, tuple(stages), shares)


def unpack_trees(arrays: Mapping[str, np.ndarray], annotations: np.ndarray, width: int, n_columns: int) -> Trees:
    flat = _unpack_lists(arrays)
    expect(flat.tags.max() < 2 * n_columns, "columns")
    expect(flat.outputs.min() >= 0 and flat.outputs.max() < width, "outputs")
    expect(np.isfinite(flat.amounts).all() and not np.isnan(flat.thresholds).any(), "values")
    return unflatten(flat, annotations, width)


def _unpack_lists(arrays: Mapping[str, np.ndarray]) -> Flat:
    tags, sizes, outputs = (stored(arrays, name, getattr(DTYPES, name)) for name in ("tags", "sizes", "outputs"))
    weights = stored(arrays, "weights", np.float32)
    losses = stored(arrays, "losses", np.float32) if "losses" in arrays else np.zeros(len(outputs), np.float32)
    expect(weights.min() > 0 and losses.min() >= 0 and not np.signbit(losses).any(), "weights")
    if "counts" in arrays:
        expect(sizes.min() > 0 and sizes.sum() == len(outputs), "sizes")
        amounts = stored(arrays, "counts", np.float64) / np.repeat(weights, sizes)
    else:
        amounts = stored(arrays, "amounts", np.float64)
    thresholds = stored(arrays, "thresholds", np.float64)
    return Flat(tags, thresholds, weights.view(np.uint32), sizes, outputs, amounts, losses.view(np.uint32))


def _unpack_rows(arrays: Mapping[str, np.ndarray], name: str) -> np.ndarray | None:
    if name not in arrays:
        return None
    gaps = stored(arrays, name, np.int64)
    expect(gaps.min() >= 0 and gaps.max() <= MAX_ROWS, "rows")
    return gaps.cumsum()


def _unpack_stage(stage: dict[str, Any], first: int, rows: np.ndarray | None) -> Stage:
    seed, n_draws, n_rows = stage["seed"], stage["draws"], stage["rows"]
    expect(is_count(seed, 0, 2**63 - 1) and is_count(n_draws, 0, MAX_ROWS) and is_count(n_rows, 1, MAX_ROWS), "draws")
    expect(rows is None or len(rows) == n_rows, "rows")
    bootstraps = Bootstraps(seed, range(first, first + stage["trees"]), n_draws, n_rows, rows, "pastes" in stage)
    expect(not bootstraps.pastes or n_draws <= n_rows, "draws")
    units = Units(**{name: float(value) for name, value in stage["units"].items()})
    return Stage(bootstraps, Impurity(stage["impurity"]), units, bool(stage["singles"]))
