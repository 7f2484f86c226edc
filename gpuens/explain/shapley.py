"""SHAP values of a model's raw prediction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuens.data.arrays import device_of, to_host
from gpuens.data.devices import predict_backend
from gpuens.data.schema import Schema
from gpuens.estimators.access import is_combined, whole_sum
from gpuens.model.additive import Additive
from gpuens.model.shapley import batch_bytes, shapley_values
from gpuens_kernels.plan import dense

_NODES_PER_WALK = 16  # explaining this many takes as long as predicting from a tree


@dataclass(frozen=True, eq=False)
class Explanation:
    """What `shap_values` returns if the shap package is absent. The fields are those of `shap.Explanation`."""

    values: np.ndarray  # [n_rows, n_columns], and a last axis if there are several scores
    base_values: np.ndarray  # [n_rows], likewise
    data: np.ndarray  # X as numbers: a time is seconds, and a level of a category is its rank
    display_data: np.ndarray | None  # X with levels and times spelt out, if it has any
    feature_names: list[str]
    output_names: list[str] | None


def shap_values(model: Any, X: Any) -> Any:
    """Return exact path-dependent TreeSHAP values for each row and original column of X, on the host.

    `base_values` + `values.sum(axis=1)` is the raw prediction: `predict_proba` of a forest, a tree or bagging;
    `decision_function` of a boosted classifier; and `predict` of a regressor, or its logarithm under a log link.
    The result is a `shap.Explanation` if that package is installed, and otherwise an `Explanation`.
    """
    explanation = explained(model, X)
    try:
        import shap
    except ImportError:
        return explanation
    return shap.Explanation(**vars(explanation))


def explained(model: Any, X: Any) -> Explanation:
    if is_combined(model):
        return _of_vote(model, X)
    additive = whole_sum(model, "shap_values")
    if additive.link == "median":
        raise ValueError(
            "shap_values needs a sum of trees, and AdaBoostRegressor predicts their weighted median, which is none."
        )
    matrix, cost = model._encoded(X), sum(map(len, additive.trees)) / len(additive.trees) / _NODES_PER_WALK
    with device_of(matrix), model._naming_columns():
        backend = predict_backend(model._resources, matrix, additive.trees, cost, batch_bytes(additive))
        values, means = shapley_values(additive, backend, matrix)
        data = np.array(dense(to_host(matrix)[:, : additive.schema.n_columns]), float)
    values, means = _as_predicted(additive, values, 0.0), _as_predicted(additive, means, 1.0)
    names = _output_names(additive, len(means)) if means.ndim else None
    bases = means[None].repeat(len(values), axis=0)
    return Explanation(values, bases, data, _spelt(additive.schema, data), [*additive.schema.titles], names)


def _as_predicted(additive: Additive, scores: np.ndarray, whole: float) -> np.ndarray:
    """Give the last axis the shape that the model's own method does. The shares of classes sum to `whole`."""
    if additive.link == "shares" and additive.width == 1:
        return np.concatenate([whole - scores, scores], axis=-1)[..., : len(additive.classes[0])]
    if additive.link == "votes":
        return scores[..., 1] - scores[..., 0] if additive.width == 2 else scores
    return scores[..., 0] if additive.width == 1 else scores


def _output_names(additive: Additive, count: int) -> list[str]:
    if len(additive.classes) == 1:
        return list(map(str, additive.classes[0]))
    if additive.link == "shares":
        return [f"output {output}: {label}" for output, labels in enumerate(additive.classes) for label in labels]
    return [f"output {output}" for output in range(count)]


def _spelt(schema: Schema, data: np.ndarray) -> np.ndarray | None:
    if not schema.kinds:
        return None
    cells = data.astype(object)
    for index in schema.kinds:
        cells[:, index] = schema.spelt(index, data[:, index])
    return cells


def _of_vote(model: Any, X: Any) -> Explanation:
    """A mean of predictions has the mean of their values."""
    if hasattr(model, "final_estimator_") or getattr(model, "voting", "soft") != "soft":
        raise ValueError(
            f"shap_values needs a sum of trees, and a stack or a hard vote is none. Explain each of the estimators_ of "
            f"this {type(model).__name__}."
        )
    weights = [1.0] * len(model.estimators) if model.weights is None else model.weights
    fitted = zip(model.named_estimators_.items(), weights, strict=True)
    kept = [(name, weight) for (name, member), weight in fitted if not isinstance(member, str)]
    for name, _ in kept:
        if whole_sum(model.named_estimators_[name], "shap_values").link not in ("none", "shares"):
            raise ValueError(f"shap_values needs a sum of trees, and what member {name!r} gives to the vote is none.")
    each, total = [explained(member, X) for member in model.estimators_], sum(weight for _, weight in kept)
    means: dict[str, Any] = {
        field: sum(getattr(own, field) * (weight / total) for own, (_, weight) in zip(each, kept, strict=True))
        for field in ("values", "base_values")
    }
    names = list(map(str, model.classes_)) if hasattr(model, "classes_") else None
    return replace(each[0], **means, output_names=names)
