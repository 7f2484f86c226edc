"""A fitted model's main figures, as text and as HTML."""

import html
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuens.estimators.access import is_combined, tree_model
from gpuens.explain.importance import importances
from gpuens_kernels.cpu.links import link

_SHOWN_CLASSES = 8
_BAR = 20  # characters


@dataclass(frozen=True, repr=False)
class Description:
    """It prints as text, and a notebook shows it as tables."""

    title: str
    facts: dict[str, str]
    top_features: list[tuple[str, float]]  # with their shares of the gain

    def __repr__(self) -> str:
        width = max(map(len, self.facts))
        lines = [self.title, *(f"  {name:{width}}  {fact}" for name, fact in self.facts.items())]
        lines += ["Top features, by share of gain"] * bool(self.top_features)
        lines += [f"  {share:6.1%} {'#' * round(_BAR * length):{_BAR}} {name}" for name, share, length in self._bars()]
        return "\n".join(map(printable, lines))

    def _repr_html_(self) -> str:
        def row(name: str, cell: str) -> str:
            return (
                f'<tr><th style="text-align:left">{html.escape(name)}</th><td style="text-align:left">{cell}</td></tr>'
            )

        def table(caption: str, rows: list[str]) -> str:
            return f"<table><caption>{html.escape(caption)}</caption>{''.join(rows)}</table>" * bool(rows)

        facts = [row(name, html.escape(fact)) for name, fact in self.facts.items()]
        bar = '<span style="display:inline-block;height:0.8em;width:{:.1f}em;background:#4878a8"></span> {:.1%}'
        bars = [row(name, bar.format(10 * length, share)) for name, share, length in self._bars()]
        tables = table(self.title, facts) + table("Top features, by share of gain", bars)
        return f'<div class="tex2jax_ignore mathjax_ignore">{tables}</div>'  # or a notebook typesets names with $

    def _bars(self) -> list[tuple[str, float, float]]:
        return [(name, share, share / self.top_features[0][1]) for name, share in self.top_features]


def printable(text: str) -> str:
    """Spell out line breaks and other control characters."""
    return "".join(letter if letter >= " " and letter != "\x7f" else repr(letter)[1:-1] for letter in text)


def describe(model: Any, top: int = 10) -> Description:
    """Return a fitted model's size, depth, columns, device and score, and its `top` columns by gain."""
    title = type(model).__name__
    if is_combined(model):
        members = {name: member for name, member in model.named_estimators_.items() if not isinstance(member, str)}
        facts = {f"Member {name}": type(member).__name__ for name, member in members.items()}
        facts |= (
            {"Final estimator": type(model.final_estimator_).__name__} if hasattr(model, "final_estimator_") else {}
        )
        return Description(title, facts | _classes(model), [])
    if "_members" in getattr(model, "__dict__", {}):
        facts = {"Members": f"{len(model):,} {type(model.estimator_).__name__}"}
        return Description(title, facts | _common_facts(model), [])
    if hasattr(model, "estimators"):
        check_is_fitted(model)
    facts, shares, names = _size(tree_model(model, "describe")), importances(model), model._schema.titles
    best = [(names[index], float(shares[index])) for index in np.argsort(-shares, kind="stable")[:top] if shares[index]]
    return Description(title, facts | _common_facts(model), best)


def _size(model: Any) -> dict[str, str]:
    n_nodes, depths, trees = 0, list[int](), model._trees
    for _, flat in model._additive().batches():
        own = link(flat.tags)[1]
        n_nodes, depths = n_nodes + len(own), [*depths, *np.maximum.reduceat(own, np.flatnonzero(own == 0))]
    rounds = f", in {model.n_estimators_:,} rounds" if hasattr(model, "n_estimators_") else ""
    n_bytes = sum(tree.nbytes for tree in trees)
    size = f"{n_bytes / 1e6:,.1f} MB" if n_bytes >= 1e6 else f"{n_bytes / 1e3:.1f} kB"
    return {
        "Trees": f"{len(trees):,}{rounds}",
        "Size": f"{n_nodes:,} nodes, {(n_nodes + len(trees)) // 2:,} leaves, {size}",
        "Depth": f"{np.mean(depths):.1f} on average, {max(depths):,} at most",
    }


def _common_facts(model: Any) -> dict[str, str]:
    schema = model._schema
    kinds, counts = np.unique([str(kind) for kind in schema.kinds.values()], return_counts=True)
    others = ", ".join(f"{count:,} of {kind}" for kind, count in zip(kinds, counts, strict=True))
    facts = {"Columns": f"{schema.n_columns:,}" + (f" ({others})" if others else "")}
    facts |= {"Outputs": str(model.n_outputs_)} if model.n_outputs_ > 1 else _classes(model)
    return facts | {"Fitted on": model.device_} | _score(model)


def _classes(model: Any) -> dict[str, str]:
    if not hasattr(model, "classes_"):
        return {}
    labels = list(map(str, model.classes_))
    return {
        "Classes": f"{len(labels):,}: " + ", ".join(labels[:_SHOWN_CLASSES] + ["..."] * (len(labels) > _SHOWN_CLASSES))
    }


def _score(model: Any) -> dict[str, str]:
    if getattr(model, "best_score_", None) is not None:
        name, history = [*model.evals_result_.items()][-1]
        return {"Validation": f"{[*history][-1]} {model.best_score_:.5g}, on {name}"}
    if getattr(model, "validation_score_", None) is not None:
        return {"Validation": f"loss {model.validation_score_[-1]:.5g}"}
    if hasattr(model, "oob_score_"):
        return {"Out of bag": f"{oob_measure(model)} {model.oob_score_:.5g}"}
    return {"Score": "none: the fit had no out-of-bag or validation score"}


def oob_measure(model: Any) -> str:
    """Name what `oob_score_` is."""
    if not hasattr(model, "oob_score"):
        return "loss"
    if callable(model.oob_score):
        return getattr(model.oob_score, "__name__", "score")
    return "accuracy" if hasattr(model, "classes_") else "R²"
