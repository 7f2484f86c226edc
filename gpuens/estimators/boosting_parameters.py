"""What the parameters of the boosters mean and may be."""

from collections.abc import Callable, Collection
from numbers import Real
from typing import Any

import numpy as np

from gpuens.estimators.defaults import AUTO, CHOSEN, SCALAR, VECTOR, is_auto
from gpuens.estimators.members import member_parameter
from gpuens.estimators.parameters import PARAMETERS, Parameter, is_directions, is_int, one_of, size_parameter
from gpuens.training.metrics import NAMES, is_metric
from gpuens_kernels import boosting

CLASS_OBJECTIVES = "binary:logistic", "multi:softprob", "multi:softmax"
REGRESSION_OBJECTIVES = {
    "reg:squarederror": boosting.SQUARED,
    "reg:absoluteerror": boosting.ABSOLUTE,
    "reg:pseudohubererror": boosting.PSEUDO_HUBER,
    "reg:quantileerror": boosting.QUANTILE,
    "count:poisson": boosting.POISSON,
    "reg:gamma": boosting.GAMMA,
    "reg:tweedie": boosting.TWEEDIE,
    "reg:logistic": boosting.LOGISTIC,
}


def _number(interval: str, accepts: Callable[[float], bool], meaning: str) -> Parameter:
    return Parameter(
        f"a number in {interval}", lambda value: isinstance(value, Real) and accepts(float(value)), meaning
    )


def _share(meaning: str) -> Parameter:
    return _number("(0, 1]", lambda value: 0 < value <= 1, meaning)


def _inner_share(meaning: str) -> Parameter:
    return _number("(0, 1)", lambda value: 0 < value < 1, meaning)


def _positive(meaning: str) -> Parameter:
    return _number("(0, inf)", lambda value: 0 < value < np.inf, meaning)


def _count(lowest: int, meaning: str) -> Parameter:
    return Parameter(f"an int of at least {lowest}", lambda value: is_int(value, lowest), meaning)


def _optional(parameter: Parameter) -> Parameter:
    return Parameter(
        f"None or {parameter.allowed}", lambda value: value is None or parameter.accepts(value), parameter.meaning
    )


def _or_auto(parameter: Parameter) -> Parameter:
    return Parameter(
        f"{AUTO!r} or {parameter.allowed}",
        lambda value: is_auto(value) or parameter.accepts(value),
        f"{parameter.meaning} {AUTO!r} follows the size of the data: see params_.",
    )


def _is_list_of(value: Any, accepts: Callable[[Any], bool]) -> bool:
    return isinstance(value, list | tuple) and all(map(accepts, value))


def objective_parameter(names: Collection[str], default: str) -> Parameter:
    return Parameter(
        f"None, {', '.join(map(repr, names))} or a function",
        lambda value: value is None or callable(value) or (isinstance(value, str) and value in names),
        f"The loss. {default} A function of (y_true, y_pred) gets the scores, and returns their unweighted "
        "gradient and hessian.",
    )


_SHARED = PARAMETERS | {
    "n_estimators": _count(1, "The most rounds."),
    "learning_rate": size_parameter("The factor on each tree's leaves."),
    "subsample": _share("The chance that a row is in a round's sample."),
    "validation_fraction": _inner_share("The share of the rows that early stopping holds out, if it is given none."),
}

CLASSIC = _SHARED | {
    "criterion": one_of("deprecated", "squared_error", "friedman_mse", meaning="These all find the same splits."),
    "init": Parameter(
        "None, 'zero' or an estimator",
        lambda value: value is None or hasattr(value, "fit") or (isinstance(value, str) and value == "zero"),
        "What gives the first guess. None takes the best constant.",
    ),
    "alpha": _inner_share("The quantile: of the target, or for Huber's loss of the errors that count as outliers."),
    "n_iter_no_change": _optional(
        _count(1, "Stop when the held-out loss is no better than in any of this many rounds.")
    ),
    "tol": size_parameter("The fall in that loss that counts as better."),
}

_SECOND_ORDER = _SHARED | {
    "max_depth": _optional(_count(0, "The most splits between the root and a leaf. 0 or None is no limit.")),
    "max_leaves": Parameter(
        "None, 0 or an int of at least 2",
        lambda value: value is None or (is_int(value, 0) and value != 1),
        "The most leaves in a tree. 0 or None is no limit.",
    ),
    "grow_policy": one_of(
        "depthwise",
        "lossguide",
        "symmetric",
        meaning="Under max_leaves, the first two split the best of the shallowest leaves first, or the best. "
        "The last gives all nodes of a level the same cut.",
    ),
    "multi_strategy": one_of(
        SCALAR, VECTOR, meaning="Whether a round has a tree for each class or output, or one for all."
    ),
    "random_strength": _number(
        "[0, 1]",
        lambda value: 0 <= value <= 1,
        "While cuts are compared, each one's gain is lowered by a random share up to this.",
    ),
    "significance": size_parameter(
        "A split at depth d, counted from 0, must gain this many times d − 1 what the round's noise would. So trees "
        "stay shallow on noisy data."
    ),
    "target_statistics": PARAMETERS["warm_start"]._replace(
        meaning="Whether trees also see each level's mean target and count, or only the ranks of categories."
    ),
    "max_combinations": _count(0, "The most pairs of a category and another column that get such statistics."),
    "min_child_weight": size_parameter(
        "The least sum of hessians in a leaf; for vector leaves, its mean over the outputs."
    ),
    "gamma": size_parameter("The least gain of a split."),
    "reg_lambda": size_parameter("The L2 penalty on leaves."),
    "reg_alpha": size_parameter("The L1 penalty on leaves."),
    "max_delta_step": _optional(
        size_parameter("The largest leaf, before learning_rate. 0 is no limit, and so is None but for Poisson's 0.7.")
    ),
    "colsample_bytree": _share("The share of the columns that each tree draws."),
    "colsample_bylevel": _share("The share of those that each level draws."),
    "colsample_bynode": _share("The share of those that each node draws."),
    "max_bin": _count(2, "The most bins of a column. There are never more than 255, and one for missing values."),
    "tree_method": one_of("hist", "auto", meaning="These are the same."),
    "monotone_constraints": Parameter(
        "None, or -1, 0 or 1 for each column, as an array, as its text or as a dict by name",
        lambda value: isinstance(value, str) or is_directions(value),
        "Whether scores must fall or rise with a column.",
    ),
    "interaction_constraints": Parameter(
        "None, or lists of columns or their JSON",
        lambda value: (
            value is None or isinstance(value, str) or _is_list_of(value, lambda group: isinstance(group, Collection))
        ),
        "The columns on a path from the root must all be in one of these groups, or all be the same.",
    ),
    "base_score": _optional(_number("(-inf, inf)", np.isfinite, "The first prediction. None takes the best constant.")),
    "eval_metric": Parameter(
        f"None, one of {', '.join(NAMES)}, a function of (y_true, y_pred), or a list of these",
        lambda value: value is None or is_metric(value) or (_is_list_of(value, is_metric) and len(value) > 0),
        "What to measure on each evaluation set. None suits the objective. A function is minimised, unless its name "
        "ends in '_score'.",
    ),
    "early_stopping_rounds": _optional(
        _count(1, "Stop this many rounds after the best value of the last metric on the last set, and go back to that.")
    ),
    "callbacks": Parameter(
        "None or a list of functions",
        lambda value: value is None or _is_list_of(value, callable),
        "Each is called after each round with its number and a copy of the model so far. True stops the fit.",
    ),
    "importance_type": one_of(
        "gain",
        "total_gain",
        "cover",
        "total_cover",
        "weight",
        meaning="What importances count: the mean or total gain or hessian of a column's splits, or their number.",
    ),
    "scale_pos_weight": _positive("A factor on the weights of the second of two classes."),
    "quantile_alpha": _inner_share("The quantile that reg:quantileerror predicts."),
    "huber_slope": _positive("The error at which reg:pseudohubererror turns from squared to absolute."),
    "tweedie_variance_power": _number("(1, 2)", lambda value: 1 < value < 2, "Near 1 is Poisson, and near 2 gamma."),
}
SECOND_ORDER = _SECOND_ORDER | {name: _or_auto(_SECOND_ORDER[name]) for name in CHOSEN}

ADABOOST = PARAMETERS | {
    "estimator": member_parameter("a tree of depth 1, or 3 for regression"),
    "n_estimators": _count(1, "The most members."),
    "learning_rate": _positive("The factor on each member's say."),
    "algorithm": one_of("SAMME", "SAMME.R", meaning="Whether members vote with their labels or their probabilities."),
    "loss": one_of("linear", "square", "exponential", meaning="The loss of an error, as a share of the largest."),
}
