"""What each parameter means and may be: one table for both the checks and the docstrings."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Parameter(NamedTuple):
    allowed: str
    accepts: Callable[[Any], bool]
    meaning: str


def is_int(value: Any, minimum: float = -np.inf) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum


def _is_bool(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_size(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < np.inf


def _is_class_weight(value: Any, names: tuple[str, ...]) -> bool:
    if value is None or isinstance(value, str):
        return value is None or value in names
    dicts = value if isinstance(value, list) else [value]
    return all(isinstance(weights, dict) and all(map(_is_size, weights.values())) for weights in dicts)


def _is_list_of(value: Any, accepts: Callable[[Any], bool]) -> bool:
    is_list = (
        isinstance(value, Collection) and not isinstance(value, str | bytes | dict) and getattr(value, "ndim", 1) == 1
    )
    return is_list and all(map(accepts, value))


def is_directions(value: Any) -> bool:
    entries = list(value.values()) if isinstance(value, dict) else value
    return value is None or _is_list_of(entries, lambda entry: isinstance(entry, Real) and entry in (-1, 0, 1))


def _is_selection(value: Any) -> bool:
    if value is None or isinstance(value, str):
        return value in (None, "from_dtype")
    return _is_list_of(value, lambda key: isinstance(key, str | Integral | np.bool_))


def _is_float(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, Integral)


def is_fraction(value: Any) -> bool:
    return _is_float(value) and 0 < value <= 1


def one_of(*names: str, meaning: str) -> Parameter:
    """Describe a parameter that is one of a few strings."""
    return Parameter(" or ".join(map(repr, names)), lambda value: isinstance(value, str) and value in names, meaning)


def size_parameter(meaning: str) -> Parameter:
    return Parameter("a finite number of at least 0", _is_size, meaning)


PARAMETERS = {
    "n_estimators": Parameter("an int of at least 1", lambda value: is_int(value, 1), "The number of trees."),
    "max_depth": Parameter(
        "None or an int of at least 1",
        lambda value: value is None or is_int(value, 1),
        "The most splits between the root and a leaf. None grows trees in full.",
    ),
    "min_samples_split": Parameter(
        "an int of at least 2 or a float in (0, 1]",
        lambda value: is_int(value, 2) or is_fraction(value),
        "The distinct rows that a node needs before it is split. A float is a share of all rows, rounded up.",
    ),
    "min_samples_leaf": Parameter(
        "an int of at least 1 or a float in (0, 1)",
        lambda value: is_int(value, 1) or (is_fraction(value) and value < 1),
        "The distinct rows that each leaf must have. A float is a share of all rows, rounded up.",
    ),
    "min_weight_fraction_leaf": Parameter(
        "a number in [0, 0.5]",
        lambda value: isinstance(value, Real) and 0 <= float(value) <= 0.5,
        "The share of its tree's weight, repeats included, that each leaf must have.",
    ),
    "max_features": Parameter(
        "'sqrt', 'log2', None, an int of at least 1 or a float in (0, 1]",
        lambda value: (
            value in ("sqrt", "log2")
            if isinstance(value, str)
            else (value is None or is_int(value, 1) or is_fraction(value))
        ),
        "The columns that each node draws and tries. A float is a share of them, rounded down; None is all.",
    ),
    "bootstrap": Parameter(
        "a bool",
        _is_bool,
        "Whether each tree draws its rows with replacement, or sees every row once.",
    ),
    "max_samples": Parameter(
        "None, an int of at least 1 or a positive float",
        lambda value: value is None or is_int(value, 1) or (_is_float(value) and 0 < value < np.inf),
        "The draws in a bootstrap. A float is a multiple of the rows of positive weight; None is their number.",
    ),
    "random_state": Parameter(
        "None, an int in [0, 2**32) or a numpy.random.RandomState",
        lambda value: value is None or (is_int(value, 0) and value < 2**32) or isinstance(value, np.random.RandomState),
        "The seed. An int gives the same model, bit for bit, on every device and at every thread count.",
    ),
    "n_jobs": Parameter(
        "None or an int other than 0",
        lambda value: value is None or (is_int(value) and value != 0),
        "CPU threads. None and -1 use every core that the process may use, -2 all but one, and so on.",
    ),
    "device": Parameter(
        "'auto', 'cpu', 'cuda' or 'cuda:N'",
        lambda value: isinstance(value, str) and re.fullmatch("auto|cpu|cuda(:[0-9]+)?", value) is not None,
        "Where to fit. 'auto' takes a GPU if the job is large or X is already there. 'cuda' never falls back.",
    ),
    "memory_limit": Parameter(
        "None or a number of at least 1",
        lambda value: value is None or (isinstance(value, Real) and 1 <= float(value) < np.inf),
        "The most bytes to take on a GPU, beside a device X and CUDA's own. None is what is free.",
    ),
    "oob_score": Parameter(
        "a bool or a function of (y_true, y_pred)",
        lambda value: _is_bool(value) or callable(value),
        "Whether to score each training row with the trees that did not draw it: by accuracy, R² or the function.",
    ),
    "warm_start": Parameter(
        "a bool", _is_bool, "Whether a fit keeps the earlier trees. With an int seed, the result equals one longer fit."
    ),
    "verbose": Parameter(
        "a bool or an int of at least 0",
        lambda value: _is_bool(value) or is_int(value, 0),
        "Whether to show a progress bar.",
    ),
    "max_leaf_nodes": Parameter(
        "None or an int of at least 2",
        lambda value: value is None or is_int(value, 2),
        "The most leaves in a tree, which then makes its best splits first.",
    ),
    "min_impurity_decrease": size_parameter(
        "The fall in impurity, times the node's share of its tree's weight, that a split must give.",
    ),
    "ccp_alpha": size_parameter(
        "The price of a leaf in minimal cost-complexity pruning. 0 prunes nothing.",
    ),
    "monotonic_cst": Parameter(
        "None, or -1, 0 or 1 for each column, as an array or as a dict by name",
        is_directions,
        "Whether the prediction, or the probability of the second of two classes, must fall or rise with a column.",
    ),
    "categorical_features": Parameter(
        "None, 'from_dtype', or an array of positions, of names or of a bool for each column",
        _is_selection,
        "Columns of codes that are categories, not amounts. Text and category columns are categories anyway.",
    ),
    "splitter": one_of("best", "random", meaning="Whether a node tries every cut of a column, or one random cut."),
}
CLASS_CRITERION = one_of("gini", "entropy", "log_loss", meaning="The impurity. The last two are the same.")
REGRESSION_CRITERION = one_of(
    "squared_error",
    "friedman_mse",
    "poisson",
    "absolute_error",
    meaning="The impurity. The first two are the same. With the last, leaves are medians and the fit runs on the CPU.",
)


def class_weight_parameter(*names: str) -> Parameter:
    """Describe `class_weight`, which may also be one of these names."""
    return Parameter(
        f"None, {', '.join(map(repr, names))}, a dict of finite weights of at least 0, or a list of such dicts",
        lambda value: _is_class_weight(value, names),
        "A factor on the weights of each class's rows. Balancing gives all classes the same total weight: in the whole "
        "table or, by subsample, in each tree's bootstrap.",
    )


def fields(estimator: Any) -> list[str]:
    """Return the names of gpuens's own parameters, whatever a subclass's constructor takes."""
    return [field.name for field in dataclasses.fields(estimator)]


def check_parameters(estimator: Any) -> None:
    """Raise a ValueError that names the first parameter with a value that is not allowed."""
    for name in fields(estimator):
        value, parameter = getattr(estimator, name), estimator._parameters[name]
        if not parameter.accepts(value):
            owner = type(estimator).__name__
            raise ValueError(f"The {name!r} parameter of {owner} must be {parameter.allowed}. Got {value!r} instead.")


def documented[Estimator: type](estimator: Estimator) -> Estimator:
    """Add the Parameters and Attributes sections to a class's docstring."""
    table = estimator._parameters  # type: ignore[attr-defined]
    attributes = {
        name: text for base in estimator.__mro__[::-1] for name, text in vars(base).get("_attributes", {}).items()
    }
    lines = [inspect.cleandoc(estimator.__doc__ or ""), "", "Parameters", "----------"]
    for name, argument in inspect.signature(estimator).parameters.items():
        lines += [f"{name} : {table[name].allowed}, default={argument.default!r}", _indented(table[name].meaning)]
    lines += ["", "Attributes", "----------"]
    for name, meaning in attributes.items():
        lines += [name, _indented(meaning)]
    estimator.__doc__ = "\n".join(lines)
    return estimator


def _indented(text: str) -> str:
    return textwrap.indent(textwrap.fill(text, 80), "    ")
