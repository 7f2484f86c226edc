"""Tree ensembles with scikit-learn's API, for NVIDIA GPUs and CPUs. One seed gives one model on any device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpuens.estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
from gpuens.estimators.bagging import BaggingClassifier, BaggingRegressor
from gpuens.estimators.boosted_trees import BoostedTreesClassifier, BoostedTreesRegressor
from gpuens.estimators.cross_validation import cv
from gpuens.estimators.forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gpuens.estimators.gradient_boosting import GradientBoostingClassifier, GradientBoostingRegressor
from gpuens.estimators.saving import load

if TYPE_CHECKING:
    from gpuens import explain, export, plot
    from gpuens.estimators.combined import StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor
    from gpuens.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor

__version__ = "0.1.0"

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "BoostedTreesClassifier",
    "BoostedTreesRegressor",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "StackingClassifier",
    "StackingRegressor",
    "VotingClassifier",
    "VotingRegressor",
    "cv",
    "explain",
    "export",
    "load",
    "plot",
]


def __getattr__(name: str) -> Any:
    if name not in __all__ and name != "dask":  # which `import *` must not need
        raise AttributeError(f"module 'gpuens' has no attribute {name!r}")
    if name.islower():
        return import_module(f"gpuens.{name}")
    # These import parts of scikit-learn that most programs need not wait for.
    return getattr(import_module("gpuens.estimators." + ("tree" if "Tree" in name else "combined")), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
