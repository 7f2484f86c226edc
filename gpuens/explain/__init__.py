"""Understand a fitted model: SHAP values, importances and a summary."""

from gpuens.explain.description import Description, describe
from gpuens.explain.importance import importances
from gpuens.explain.out_of_bag import oob_curve, oob_permutation_importance
from gpuens.explain.shapley import Explanation, shap_values

__all__ = [
    "Description",
    "Explanation",
    "describe",
    "importances",
    "oob_curve",
    "oob_permutation_importance",
    "shap_values",
]
