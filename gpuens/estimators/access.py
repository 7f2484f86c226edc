"""How functions of a fitted model reach its trees."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuens.estimators.base import TreeEstimator
from gpuens.model.additive import Additive


def tree_model(model: Any, caller: str) -> Any:
    """Return the model if gpuens grew its trees. Else say why the function named `caller` cannot take it."""
    name = type(model).__name__
    if not isinstance(model, TreeEstimator):
        advice = (
            "Pass each of its estimators_."
            if hasattr(model, "estimators")
            else "Pass its last step, and transform X with the others."
            if hasattr(model, "steps")
            else "Pass its best_estimator_."
            if hasattr(model, "best_estimator_")
            else ""
        )
        raise TypeError(f"{caller} takes one tree model of gpuens, which this {name} is not. {advice}".strip())
    check_is_fitted(model)
    if "_members" in vars(model):
        member = type(vars(model)["estimator"]).__name__
        raise ValueError(f"{caller} needs decision trees, and the members of this {name} are {member}.")
    return model


def whole_sum(model: Any, caller: str) -> Additive:
    """Return the sum that gives the model's predictions, or say why there is none."""
    additive, guess = tree_model(model, caller)._additive(), vars(model).get("_first_guess")
    if not hasattr(guess, "fit"):
        return additive
    if type(guess).__module__ != "sklearn.dummy" or vars(guess)["strategy"] == "stratified":
        raise ValueError(
            f"{caller} needs a sum of trees, and this model adds them to its init, {type(guess).__name__}."
        )
    return additive._replace(start=model._margins(np.zeros((1, model.n_features_in_)), None)[0])


def is_combined(model: Any) -> bool:
    """Tell whether it is a vote or a stack, without importing those."""
    return hasattr(model, "named_estimators_")
