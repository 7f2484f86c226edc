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
    "subsample",
    "colsample_bylevel",
    "random_strength",
)
VECTOR, SCALAR = "multi_output_tree", "one_output_per_tree"

_MOST_ROUNDS = 10_000
_EARLY_STOPPING_ROOM = 4
_MOST_SYMMETRIC_PLANES = 4096  # columns × outputs, each of which takes 4 KB in every node of a level


class Size(NamedTuple):
    n_rows: int
    n_columns: int  # with the statistics of categories
    n_classes: int  # of a softmax; else 2 for labels, and 0 for numbers
    n_outputs: int
    mean_weight: float


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == AUTO


def _two_digits(number: float) -> float:
    """Round away the last bits of a power, which differ between systems."""
    return float(f"{number:.2g}")


def _learning_rate(size: Size) -> float:
    """More rows bear more learning. A softmax's doubled hessian halves its steps."""
    scale, power = (0.0016, 0.42) if not size.n_classes else (0.0004, 0.42) if size.n_classes == 2 else (0.004, 0.3)
    return _two_digits(min(scale * size.n_rows**power, 0.3))


def choose(estimator: Any, size: Size, strategy: str | None) -> dict[str, Any]:
    """Return each of CHOSEN: the estimator's own value, unless that is AUTO. An earlier model's `strategy` stays."""
    given = {name: value for name in CHOSEN if not is_auto(value := getattr(estimator, name))}
    strategy = given.get("multi_strategy", strategy or (VECTOR if size.n_classes > 2 else SCALAR))
    is_shaped = "max_depth" in given or estimator.max_leaves or estimator.colsample_bynode < 1
    is_wide = size.n_columns * (size.n_outputs if strategy == VECTOR else 1) > _MOST_SYMMETRIC_PLANES
    policy = given.get("grow_policy", "depthwise" if is_shaped or is_wide else "symmetric")
    rate = _learning_rate(size)
    rounds = 1000 * rate / (given.get("learning_rate") or rate)
    rounds *= _EARLY_STOPPING_ROOM if estimator.early_stopping_rounds else 1
    return {
        "n_estimators": max(round(min(rounds, _MOST_ROUNDS)), 1),
        "learning_rate": rate,
        "grow_policy": policy,
        "max_depth": 6,
        "multi_strategy": strategy,
        "reg_lambda": size.mean_weight,
        "min_child_weight": 0.0,
        "subsample": 1.0,
        "colsample_bylevel": 0.5,
        "random_strength": 0.5,
    } | given
