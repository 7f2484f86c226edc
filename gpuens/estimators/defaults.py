"""What "auto" comes to in `BoostedTrees*`. docs/boosting.md states these rules."""

from typing import Any, NamedTuple

AUTO = "auto"
#: The parameters that may be AUTO.
CHOSEN = (
    "n_estimators",
    "learning_rate",
    "grow_policy",
    "max_depth",
    "multi_strategy",
    "reg_lambda",
    "min_child_weight",
    "colsample_bylevel",
    "random_strength",
    "significance",
)
VECTOR, SCALAR = "multi_output_tree", "one_output_per_tree"

_XGBOOST = {
    "max_depth": 6,
    "multi_strategy": SCALAR,
    "reg_lambda": 1.0,
    "min_child_weight": 1.0,
    "colsample_bylevel": 1.0,
    "random_strength": 0.0,
    "significance": 0.0,
}
_XGBOOST_RATE = 0.3
_MOST_ROUNDS = 10_000
_EARLY_STOPPING_ROOM = 4
_MOST_SYMMETRIC_CELLS = 2**18  # leaves × columns × outputs, each of which takes 2 KB


class Size(NamedTuple):
    n_rows: int
    n_columns: int  # with the statistics of categories
    n_classes: int  # of a softmax; else 2 for labels, and 0 for numbers
    n_outputs: int
    row_weight: float


class _Task(NamedTuple):
    rounds: int
    rate: float  # times rows ** power
    power: float
    penalty: float  # the least
    depth: int  # below 200,000 rows
    significance: float


_NUMBERS = _Task(1000, 0.0026, 0.38, 1.0, 7, 1.0)
_LABELS = _Task(800, 0.00066, 0.41, 0.3, 8, 1.6)
_CLASSES = _Task(500, 0.009, 0.3, 1.0, 7, 1.0)


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == AUTO


def _two_digits(number: float) -> float:
    """Round away the last bits of a power, which differ between systems."""
    return float(f"{number:.2g}")


def choose(estimator: Any, size: Size, earlier: dict[str, Any]) -> dict[str, Any]:
    """Return each of CHOSEN: the estimator's own value, unless that is AUTO. `earlier` is a continued model's."""
    given = {name: value for name in CHOSEN if not is_auto(value := getattr(estimator, name))}
    given = {name: earlier[name] for name in ("learning_rate", "multi_strategy") if earlier} | given
    task = _CLASSES if size.n_classes > 2 else _LABELS if size.n_classes else _NUMBERS
    chosen = _pace(estimator, given, size, task) | _trees(estimator, given, size, task) | given
    return {name: chosen[name] for name in CHOSEN}


def _pace(estimator: Any, given: dict[str, Any], size: Size, task: _Task) -> dict[str, Any]:
    """The rate cannot follow a given number of rounds, or more rounds would not equal one longer fit."""
    rate = _two_digits(min(task.rate * max(size.n_rows, 1000) ** task.power, _XGBOOST_RATE))
    rounds = task.rounds * rate / float(given.get("learning_rate") or rate)
    rounds *= _EARLY_STOPPING_ROOM if estimator.early_stopping_rounds else 1
    return {
        "n_estimators": max(round(min(rounds, _MOST_ROUNDS)), 1),
        "learning_rate": _XGBOOST_RATE if "n_estimators" in given else rate,
    }


def _trees(estimator: Any, given: dict[str, Any], size: Size, task: _Task) -> dict[str, Any]:
    """Whoever shapes the trees as for XGBoost gets XGBoost's trees."""
    is_shaped = "max_depth" in given or estimator.max_leaves or estimator.colsample_bynode < 1
    if given.get("grow_policy", "depthwise" if is_shaped else "symmetric") != "symmetric":
        return _XGBOOST | {"grow_policy": "depthwise"}
    depth = 8 if size.n_rows >= 200_000 else task.depth
    strategy = given.get("multi_strategy", VECTOR if task is _CLASSES else SCALAR)
    room = (_MOST_SYMMETRIC_CELLS // (size.n_columns * (size.n_outputs if strategy == VECTOR else 1))).bit_length() - 1
    draws_columns = estimator.colsample_bytree < 1 or estimator.colsample_bynode < 1
    return {
        "grow_policy": "symmetric" if room >= 6 else "depthwise",
        "max_depth": max(min(depth, room), 6),
        "multi_strategy": strategy,
        "reg_lambda": _two_digits(min(max(size.n_rows / 40_000, task.penalty), 25)) * size.row_weight,
        "min_child_weight": 0.0,
        "colsample_bylevel": 1.0 if draws_columns else 0.7 if size.n_columns < 50 else 0.5,
        "random_strength": 0.8,
        "significance": task.significance,
    }
