"""Accept y and sample_weight."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_array, column_or_1d

from gpuens.data.arrays import to_host
from gpuens_kernels.interface import MAX_MAGNITUDE


class Targets(NamedTuple):
    """The rows that take part in a fit. Those of zero weight do not."""

    values: np.ndarray  # class numbers, or float64 targets
    classes: np.ndarray | None
    weights: np.ndarray | None  # None if all are equal
    rows: np.ndarray | None  # their positions in X; None if all rows take part

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)


def check_targets(y: Any, sample_weight: Any, n_rows: int, *, classify: bool, class_weight: Any = None) -> Targets:
    """Validate and encode the targets and weights of `n_rows` rows."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    dtype = None if classify else np.float64
    y = check_array(to_host(y), input_name="y", ensure_2d=False, dtype=dtype, ensure_all_finite=not classify)
    y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: X has {n_rows}, y {len(y)}.")
    classes, values = _number_classes(y) if classify else (None, y)

    weights, rows = _check_weights(sample_weight, n_rows), None
    if classes is not None and class_weight is not None:
        weights = _weigh_classes(class_weight, classes, values, weights)
    if weights is not None and weights.min() == 0:
        rows = np.flatnonzero(weights)
        values, weights = values[rows], weights[rows]
    if weights is not None and weights.min() == weights.max():
        weights = None
    if not classify and np.abs(values).max() > MAX_MAGNITUDE:
        raise ValueError(f"Input y contains a value too large: the limit is {MAX_MAGNITUDE:g} in magnitude.")
    return Targets(values, classes, weights, rows)


def _number_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted labels, and each row's position among them."""
    if y.dtype.kind == "i" and y.min() >= 0 and y.max() < len(y):  # the usual case needs no sort
        present = np.bincount(y) > 0
        return np.flatnonzero(present).astype(y.dtype), (np.cumsum(present, dtype=np.int32) - 1)[y]
    try:
        classes = np.unique(y)
        missing = any(label is None or label != label for label in classes)
    except TypeError as error:
        raise ValueError("The labels in y cannot be sorted: some are missing, or they mix text and numbers.") from error
    if missing:
        raise ValueError("Input y contains NaN or another missing label.")
    for label in classes:
        if isinstance(label, float | np.floating) and not float(label).is_integer():
            found = "infinity" if np.isinf(label) else label
            raise ValueError(f"Unknown label type: continuous. y contains {found}; for such targets use a regressor.")
    return classes, np.searchsorted(classes, y).astype(np.int32)


def _weigh_classes(
    class_weight: Any, classes: np.ndarray, labels: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """Multiply each row's weight by that of its class."""
    weights = np.ones(len(labels)) if weights is None else weights / weights.max()  # so that nothing overflows
    if class_weight == "balanced":
        return weights / np.bincount(labels, weights)[labels].clip(np.finfo(float).tiny)
    names = classes.tolist()
    # A fold of a cross-validation may lack a class. But an unknown key beside an unweighted class is a misspelling.
    unknown, unweighted = class_weight.keys() - set(names), [name for name in names if name not in class_weight]
    if unknown and unweighted:
        raise ValueError(f"class_weight has {sorted(unknown, key=str)}, which y lacks, and no weight for {unweighted}.")
    weights = weights * np.array([class_weight.get(name, 1) for name in names], float)[labels]
    if not weights.any():
        raise ValueError(f"class_weight={class_weight} leaves no row with a weight above zero.")
    return weights


def _check_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = to_host(sample_weight)
    if np.isscalar(weights):
        weights = np.full(n_rows, weights)
    weights = check_array(
        weights, input_name="sample_weight", ensure_2d=False, dtype=np.float64, ensure_non_negative=True
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({n_rows},), a weight for each row.")
    if not weights.any():
        raise ValueError("sample_weight must contain at least one non-zero number.")
    return weights
