"""Pictures of a fitted model. They need matplotlib. Each takes an Axes, or makes one, and returns it."""

from gpuens.plot.columns import importance, shap_summary
from gpuens.plot.curves import training
from gpuens.plot.trees import tree

__all__ = ["importance", "shap_summary", "training", "tree"]
