"""Pictures with a line for each column."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from gpuens.data.schema import Level
from gpuens.estimators.access import is_combined, tree_model
from gpuens.estimators.parameters import is_int
from gpuens.explain import importances
from gpuens.explain.shapley import explained
from gpuens.plot.canvas import BLUE, axes_or_new, literal, shortened

_NAME_ROOM = 40
_MOST_DOTS = 2000  # in a line
_SWARM_BINS = 100


def importance(model: Any, kind: Any = "gain", *, top: int = 20, ax: Any = None) -> Any:
    """Draw bars for the `top` columns.

    `kind` is "gain", "split" or "cover", or a result of `oob_permutation_importance` or of scikit-learn's
    `permutation_importance`, whose standard deviations become error bars.
    """
    if is_combined(model) and not isinstance(kind, str):
        names = list(getattr(model, "feature_names_in_", [f"x{index}" for index in range(model.n_features_in_)]))
    else:
        names = tree_model(model, "plot.importance")._schema.titles
    if isinstance(kind, str):
        sizes, errors, meaning = importances(model, kind), None, f"Share of {'splits' if kind == 'split' else kind}"
    elif np.shape(getattr(kind, "importances_mean", ())) == (len(names),):
        sizes, errors, meaning = kind.importances_mean, kind.importances_std, "Fall in score when shuffled"
    else:
        raise ValueError(f"kind must be 'gain', 'split', 'cover', or permutation importances of {len(names)} columns.")
    ax, shown = _lines(ax, names, sizes, top)
    ax.barh(range(len(shown)), sizes[shown], xerr=None if errors is None else errors[shown], color=BLUE)
    ax.set_xlabel(meaning)
    return ax


def shap_summary(model: Any, X: Any = None, *, output: Any = None, top: int = 20, ax: Any = None) -> Any:
    """Draw a swarm of SHAP values for each of the `top` columns, coloured by the column's value.

    Pass a model and X, or a result of `shap_values` alone. `output` is the name or the position of the class or output
    to show, if there are several scores; by default, the last. Categories and missing values are grey.
    At most 2,000 rows are drawn.
    """
    if hasattr(model, "base_values") == (X is not None):
        raise ValueError("shap_summary takes a model and X, or a result of shap_values and no X.")
    explanation = model if X is None else explained(model, X)
    values, meaning = _of_output(explanation, output)
    ax, shown = _lines(ax, list(map(str, explanation.feature_names)), np.abs(values).mean(axis=0), top)
    rows = np.random.default_rng(0).permutation(len(values))[:_MOST_DOTS]
    places = values[rows][:, shown]
    heights = np.column_stack([line + _swarm(own, places.min(), places.max()) for line, own in enumerate(places.T)])
    colours = np.column_stack([_ranks(explanation, rows, column) for column in shown])
    ax.axvline(0, color="0.6", linewidth=0.8, zorder=0)
    style = {"cmap": _colours(), "vmin": 0, "vmax": 1, "linewidths": 0, "plotnonfinite": True}
    dots = ax.scatter(places.ravel(), heights.ravel(), 9, colours.ravel(), **style)
    ax.figure.colorbar(dots, ax=ax, label="The column's value", aspect=40).set_ticks([0, 1], labels=["low", "high"])
    ax.set_xlabel(meaning, **literal([meaning]))
    return ax


def _lines(ax: Any, names: list[str], sizes: np.ndarray, top: int) -> tuple[Any, np.ndarray]:
    """Label a line for each of the largest columns, from the top down. Return the Axes, and those columns."""
    if not is_int(top, 1):
        raise ValueError(f"top must be an int of at least 1. Got {top!r} instead.")
    shown = np.argsort(-sizes, kind="stable")[:top]
    labels = [shortened(names[column], _NAME_ROOM) for column in shown]
    labels = [f"{label} [{at}]" if labels.count(label) > 1 else label for label, at in zip(labels, shown, strict=True)]
    ax = axes_or_new(ax, 8, 1.3 + 0.32 * len(shown))
    ax.set_yticks(range(len(shown)), labels, **literal(labels))
    ax.set_ylim(len(shown) - 0.4, -0.6)
    return ax, shown


def _of_output(explanation: Any, output: Any) -> tuple[np.ndarray, str]:
    """A class's name goes before a position."""
    values = np.asarray(explanation.values)
    if np.ndim(explanation.data) < 2:
        raise ValueError("shap_summary needs the values of a table of rows, not of one row or one column.")
    if values.ndim == 2 and output is None:
        return values, "SHAP value"
    names = list(map(str, explanation.output_names)) if values.ndim == 3 else []
    place = -1 if output is None else names.index(str(output)) if str(output) in names else output
    if not (is_int(place, -len(names)) and place < len(names)):
        raise ValueError(f"output={output!r} is not among the model's: {names or 'it has a single score'}.")
    return values[:, :, place], f"SHAP value for {shortened(names[place], _NAME_ROOM)}"


def _swarm(places: np.ndarray, lowest: float, highest: float) -> np.ndarray:
    """Return heights that spread the dots of each short stretch evenly about their line."""
    bins = np.digitize(places, np.linspace(lowest, highest, _SWARM_BINS))
    counts = np.bincount(bins)
    order = rankdata(bins, "ordinal") - 1 - (counts.cumsum() - counts)[bins]
    return (order - (counts[bins] - 1) / 2) * 0.8 / max(counts.max(), 10)


def _ranks(explanation: Any, rows: np.ndarray, column: int) -> np.ndarray:
    """Return shares from 0 to 1, or NaN."""
    if explanation.display_data is not None and isinstance(explanation.display_data[0, column], Level):
        return np.full(len(rows), np.nan)
    ranks = rankdata(np.asarray(explanation.data)[rows, column].astype(float), nan_policy="omit")
    lowest, highest = np.nanmin(ranks, initial=np.inf), np.nanmax(ranks, initial=-np.inf)
    return (ranks - lowest) / (highest - lowest) if highest > lowest else ranks * 0 + 0.5


def _colours() -> Any:
    from matplotlib.colors import LinearSegmentedColormap

    return LinearSegmentedColormap.from_list("gpuens", ["#1e78dc", "#9650b4", "#f0283c"]).with_extremes(bad="0.62")
