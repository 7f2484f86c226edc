"""How a model got better as it grew."""

from typing import Any

import numpy as np

from gpuens.estimators.access import tree_model
from gpuens.estimators.resampled import Resampled
from gpuens.explain import oob_curve
from gpuens.explain.description import oob_measure
from gpuens.plot.canvas import axes_or_new, literal, shortened

Curves = dict[str, tuple[np.ndarray, Any]]


def training(model: Any, X: Any = None, y: Any = None, *, metric: str | None = None, ax: Any = None) -> Any:
    """Draw a booster's metric by round, or the out-of-bag score of a forest or of bagging by tree.

    A forest needs the X and y of its fit. A booster shows what its fit recorded, and its `score` on X and y instead if
    they are given. `metric` chooses among those of a `BoostedTrees*` fit; by default, the last.
    """
    tree_model(model, "plot.training")
    if (X is None) != (y is None) or (X is None and isinstance(model, Resampled)):
        raise ValueError("plot.training needs both X and y: for a forest or bagging, those of the fit.")
    if metric is not None and (X is not None or not hasattr(model, "evals_result_")):
        raise ValueError("metric chooses among the metrics that a BoostedTrees fit recorded, so it takes no X or y.")
    meaning, curves = _recorded(model, metric) if X is None else _scored(model, X, y)
    ax = axes_or_new(ax, 6.4, 4)
    for name, (counts, figures) in curves.items():
        ax.plot(counts, figures, label=name, marker="o" if len(counts) < 3 else None)
    if hasattr(model, "best_iteration_") and model.n_estimators_ < max(counts[-1] for counts, _ in curves.values()):
        ax.axvline(model.n_estimators_, color="0.5", linestyle=":", label="rounds kept")
    ax.set_xlabel("Trees" if isinstance(model, Resampled) else "Rounds")
    ax.set_ylabel(shortened(meaning, 40), **literal([meaning]))
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.legend()
    return ax


def _scored(model: Any, X: Any, y: Any) -> tuple[str, Curves]:
    if isinstance(model, Resampled):
        curve = oob_curve(model, X, y)
        return oob_measure(model), {"out of bag": (curve.n_trees, curve.scores)}
    if not hasattr(model, "staged_predict"):
        raise ValueError("plot.training needs an ensemble, and this is a single tree.")
    scores = [model._score_of(predicted, y, None) for predicted in model.staged_predict(X)]
    return "accuracy" if model._classes else "R²", {"given rows": (np.arange(len(scores)) + 1, scores)}


def _recorded(model: Any, metric: str | None) -> tuple[str, Curves]:
    def ending_at(last: int, figures: Any) -> tuple[np.ndarray, Any]:
        return np.arange(last - len(figures), last) + 1, figures

    if hasattr(model, "estimator_errors_"):
        return "weighted error", {
            "each member": ending_at(len(model._says), model.estimator_errors_[: len(model._says)])
        }
    if hasattr(model, "train_score_"):
        names = {"training": "train_score_", "out of bag": "oob_scores_", "validation": "validation_score_"}
        kept = {name: getattr(model, key) for name, key in names.items() if hasattr(model, key)}
        return "loss", {name: ending_at(model.n_estimators_, figures) for name, figures in kept.items()}
    if not getattr(model, "evals_result_", None):
        raise ValueError("This fit recorded no metric. Boost with eval_set or early_stopping_rounds, or pass X and y.")
    metrics = [*[*model.evals_result_.values()][-1]]
    if not metrics or (metric := metric or metrics[-1]) not in metrics:
        raise ValueError(f"The last fit recorded the metrics {metrics}, and not {metric!r}.")
    first = getattr(model, "_earlier_rounds", 0)
    return str(metric), {
        name: ending_at(first + len(own[metric]), own[metric]) for name, own in model.evals_result_.items()
    }
