"""Accept y and sample_weight."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_array, column_or_1d

from gpuens.data.arrays import to_host
from gpuens_kernels.interface import MAX_CLASSES, MAX_MAGNITUDE


class Targets(NamedTuple):
    """The rows that take part in a fit. Those of zero weight do not."""

    values: np.ndarray  # [n_rows, n_outputs]  class numbers, or float64 targets
    classes: list[np.ndarray]  # of each output; empty for regression
    weights: np.ndarray | None  # None if all are equal
    weight_unit: float  # a weight of 1 here is this much in the user's terms
    rows: np.ndarray | None  # their positions in X; None if all rows take part

    @property
    def n_classes(self) -> tuple[int, ...]:
        """Return each output's number of classes, or 0."""
        return tuple(map(len, self.classes)) or (0,) * self.values.shape[1]

    @property
    def row_weight(self) -> float:
        """Return what counts as one row, in the user's terms: the least weight, unless that is far below the mean."""
        return self._mean_weight / self.mean_count * self.weight_unit

    @property
    def mean_count(self) -> float:
        """Return the rows that the mean weight counts as."""
        return 1.0 if self.weights is None else min(self._mean_weight / float(self.weights.min()), 4.0)

    @property
    def _mean_weight(self) -> float:
        return 1.0 if self.weights is None else float((self.weights / self.weights.max()).mean() * self.weights.max())

    @property
    def planes(self) -> np.ndarray:
        """Return the class numbers, counted on from one output to the next."""
        return self.values + np.cumsum([0, *self.n_classes[:-1]], dtype=np.int32)


def check_targets(y: Any, sample_weight: Any, n_rows: int, *, classify: bool, class_weight: Any = None) -> Targets:
    """Validate and encode the targets and weights of `n_rows` rows."""
    outputs = _outputs(y, classify)
    if len(outputs[0]) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows}, y {len(outputs[0])}."
        )
    classes, numbers = map(list, zip(*map(_number_classes, outputs), strict=True)) if classify else ([], outputs)
    if (count := sum(map(len, classes)) or len(outputs)) > MAX_CLASSES:
        raise ValueError(f"y has {count:,} {'classes' if classify else 'outputs'}; the limit is {MAX_CLASSES:,}.")
    values = np.column_stack(numbers) if len(numbers) > 1 else numbers[0][:, None]

    weights, unit, rows = _check_weights(sample_weight, n_rows), 1.0, None
    if class_weight not in (None, "balanced_subsample"):
        weights, unit = _weigh_classes(class_weight, classes, values, weights)
    if weights is not None and weights.min() == 0:
        rows = np.flatnonzero(weights)
        values, weights = values[rows], weights[rows]
    if weights is not None and (lightest := float(weights.min())) == weights.max():
        weights, unit = None, unit * lightest
    if not classify and np.abs(values).max() > MAX_MAGNITUDE:
        raise ValueError(f"Input y contains a value too large: the limit is {MAX_MAGNITUDE:g} in magnitude.")
    return Targets(values, classes, weights, unit, rows)


def check_same_outputs(classes: list[np.ndarray], n_outputs: int, targets: Targets) -> None:
    """Raise unless targets can continue a fit that had these."""
    if len(targets.n_classes) != n_outputs:
        raise ValueError(f"warm_start needs the earlier fit's {n_outputs} outputs; y has {len(targets.n_classes)}.")
    for earlier, given in zip(classes, targets.classes, strict=True):
        if not np.array_equal(earlier, given):
            raise ValueError(f"warm_start needs the earlier fit's classes, {earlier}; y has {given}.")


def with_classes(targets: Targets, classes: list[np.ndarray]) -> Targets:
    """Number the labels of rows to evaluate on as the fit does."""
    if len(targets.classes) != len(classes):
        raise ValueError(f"The y to evaluate on has {len(targets.classes)} outputs; the training y has {len(classes)}.")
    values = targets.values.copy()
    for output, (own, known) in enumerate(zip(targets.classes, classes, strict=True)):
        numbers = {label: number for number, label in enumerate(known.tolist())}
        if unknown := [label for label in own.tolist() if label not in numbers]:
            raise ValueError(f"The y to evaluate on has labels that the training y lacks: {unknown[:10]}.")
        values[:, output] = np.array([numbers[label] for label in own.tolist()])[values[:, output]]
    return targets._replace(values=values, classes=classes)


def held_out(targets: Targets, share: float, seed: int) -> tuple[Targets, Targets]:
    """Split the rows at random into those to train on and a share to validate on. Each class keeps a training row."""
    order = np.random.RandomState(divmod(seed, 2**32)).permutation(len(targets.values))
    strata = targets.values[order, 0] if targets.classes else np.zeros(len(order), int)
    order, sizes = order[np.argsort(strata, kind="stable")], np.bincount(strata)
    is_held = np.diff(np.ceil(np.arange(len(order) + 1) * share)) > 0
    is_held[sizes.cumsum() - 1] = False
    if not is_held.any():
        raise ValueError(f"Early stopping cannot hold out validation_fraction={share} of {len(order)} samples.")

    def part(places: np.ndarray) -> Targets:
        weights, rows = (None if given is None else given[places] for given in (targets.weights, targets.rows))
        return targets._replace(values=targets.values[places], weights=weights, rows=places if rows is None else rows)

    return part(np.sort(order[~is_held])), part(np.sort(order[is_held]))


def _outputs(y: Any, classify: bool) -> list[np.ndarray]:
    """Return the columns of y."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if scipy.sparse.issparse(y):
        raise ValueError("sparse multilabel-indicator for y is not supported. Pass y.toarray().")
    dtype = None if classify else np.float64
    if type(y) is np.ndarray and y.ndim == 1 and y.size and y.dtype.kind in "biuf" and np.isfinite(y).all():
        return [np.asarray(y, dtype)]  # checking it again would slow a small fit
    try:
        y = check_array(to_host(y), input_name="y", ensure_2d=False, dtype=dtype, ensure_all_finite=not classify)
    except ValueError as error:
        raise ValueError(f"y cannot be used as {'labels' if classify else 'numbers'}: {error}") from error
    return [y] if y.ndim == 1 else list(y.T) if y.shape[1] > 1 else [column_or_1d(y, warn=True)]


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
    class_weight: Any, classes: list[np.ndarray], labels: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, float]:
    """Multiply each row's weight by that of its class in each output. Return the result, and its unit."""
    each = class_weight if isinstance(class_weight, list) else [class_weight] * len(classes)
    if len(each) != len(classes) or (isinstance(class_weight, dict) and len(classes) > 1):
        raise ValueError(f"class_weight must be a list with a dict for each of the {len(classes)} outputs of y.")
    unit = 1.0 if weights is None else float(weights.max())  # so that nothing overflows
    given = np.ones(len(labels)) if weights is None else weights / unit
    weights = given
    for factors, names, column in zip(each, classes, labels.T, strict=True):
        weights = weights * _class_factors(factors, names.tolist(), np.bincount(column, given, len(names)))[column]
    if not weights.any():
        raise ValueError(f"class_weight={class_weight} leaves no row with a weight above zero.")
    return weights, unit


def balancing_factors(totals: np.ndarray) -> np.ndarray:
    """Return the factors that give classes of these total weights equal shares of their sum."""
    return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)


def _class_factors(class_weight: Any, names: list[Any], totals: np.ndarray) -> np.ndarray:
    if class_weight == "balanced":
        return balancing_factors(np.where(totals > 0, totals.clip(1e-290), 0))
    # A fold of a cross-validation may lack a class. But an unknown key beside an unweighted class is a misspelling.
    unknown, unweighted = class_weight.keys() - set(names), [name for name in names if name not in class_weight]
    if unknown and unweighted:
        raise ValueError(f"class_weight has {sorted(unknown, key=str)}, which y lacks, and no weight for {unweighted}.")
    return np.array([class_weight.get(name, 1) for name in names], float)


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
