"""Tell the members of an ensemble that the engine can grow from those that it cannot."""

import dataclasses
from typing import Any

from sklearn.base import ClassifierMixin, is_classifier

from gpuens.estimators.averaged import AveragedTrees
from gpuens.estimators.parameters import CLASS_CRITERION, PARAMETERS, REGRESSION_CRITERION, Parameter

_TREE_MODULES = "sklearn.tree._classes", "gpuens.estimators.tree"
_OWN = "categorical_features", "random_state", "n_jobs", "device", "memory_limit"


def member_parameter(default: str) -> Parameter:
    return Parameter(
        "None or an estimator",
        lambda value: value is None or (hasattr(value, "fit") and hasattr(value, "predict")),
        f"The member. None is {default}. Any but a decision tree is fitted on the CPU.",
    )


def tree_parameters(ensemble: Any, default_depth: int | None) -> dict[str, Any] | None:
    """Return the parameters of the ensemble's `estimator` if the engine can grow it, or else None."""
    classify, member = isinstance(ensemble, ClassifierMixin), ensemble.estimator
    params = {field.name: field.default for field in dataclasses.fields(AveragedTrees) if field.name not in _OWN}
    params |= {"criterion": "gini" if classify else "squared_error", "splitter": "best", "class_weight": None}
    if member is None:
        return params | {"max_depth": default_depth}
    if type(member).__module__ not in _TREE_MODULES or is_classifier(member) != classify:
        return None
    params |= {name: value for name, value in member.get_params().items() if name in params}
    table = PARAMETERS | {"criterion": CLASS_CRITERION if classify else REGRESSION_CRITERION}
    is_known = all(table[name].accepts(value) for name, value in params.items() if name in table)
    return params if is_known else None


def marked_categories(ensemble: Any) -> Any:
    """Return the ensemble's `categorical_features`, or else its member's."""
    given = ensemble.categorical_features
    return getattr(ensemble.estimator, "categorical_features", None) if given is None else given


def check_other_member(ensemble: Any) -> None:
    """Refuse what only the engine can do."""
    name = type(ensemble.estimator).__name__
    if ensemble.device.startswith("cuda"):
        raise ValueError(f"Only decision trees are members on {ensemble.device!r}, not {name}. Use device='auto'.")
    if ensemble.categorical_features is not None:
        raise ValueError(f"categorical_features is for decision trees. {name} gets X as it is.")
