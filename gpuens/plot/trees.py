"""Draw one tree, in the terms of the user's own columns."""

from typing import Any

import numpy as np

from gpuens.data.schema import Schema
from gpuens.estimators.access import tree_model
from gpuens.estimators.parameters import is_int
from gpuens.model.additive import Additive
from gpuens.model.nodes import Nodes, each_tree
from gpuens.plot.canvas import axes_or_new, literal, shortened
from gpuens_kernels.cpu.links import add_up
from gpuens_kernels.interface import Trees
from gpuens_kernels.rules.summaries import COLUMN

_ROOM = 24  # letters in a line
_MOST_LEVELS = 4
_MOST_ENDS = 128
_FONT_SIZE = 9


def tree(model: Any, index: int = 0, *, max_depth: int = 3, ax: Any = None) -> Any:
    """Draw the top `max_depth` levels of splits of one tree. Rows that pass a box's test go left.

    The other boxes show what the tree predicts there or, in a gradient booster, what it adds to the score. A dashed
    one stands for a whole branch. A booster numbers its trees round by round.
    """
    additive = _own_sum(tree_model(model, "plot.tree"))
    if not (is_int(index, -len(additive.trees)) and index < len(additive.trees) and is_int(max_depth, 0)):
        raise ValueError(f"index must be that of one of {len(additive.trees):,} trees, and max_depth at least 0.")
    nodes, leaves = next(each_tree(additive._replace(trees=Trees([additive.trees[index]]))))
    shown = np.flatnonzero(nodes.depths <= max_depth).tolist()
    ends = [node for node in shown if nodes.tags[node] < 0 or nodes.depths[node] == max_depth]
    if len(ends) > _MOST_ENDS:
        raise ValueError(f"That would be {len(ends):,} boxes side by side; the limit is {_MOST_ENDS}. Lower max_depth.")
    means, first_output = _means(nodes, leaves), index % len(additive.trees) * additive.n_parts % additive.width
    texts = {
        node: "\n".join(
            [
                *(
                    _outcome(additive, means[node], first_output)
                    if node in ends
                    else _test(additive.schema, nodes, node)
                ),
                f"{nodes.n_rows[node]:,} row{'s' * int(nodes.n_rows[node] != 1)}",
            ]
        )
        for node in shown
    }
    return _draw(ax, nodes, texts, ends)


def _own_sum(model: Any) -> Additive:
    """AdaBoost's members are shown with their own leaves, and not their votes."""
    additive = model._additive()
    return additive if additive.says is None else model._forest.additive(additive.schema, additive.classes)


def _means(nodes: Nodes, leaves: np.ndarray) -> np.ndarray:
    values, shares = np.zeros((len(nodes.tags), leaves.shape[1])), nodes.weights[:, None] / nodes.weights[0]
    values[nodes.tags < 0] = leaves
    return add_up(nodes.rights, values * shares) / shares


def _outcome(additive: Additive, values: np.ndarray, first_output: int) -> list[str]:
    if additive.link == "shares":
        shares, lines = np.append(1 - values, values) if additive.width == 1 else values, []
        for labels in additive.classes[:3]:
            best = shares[: len(labels)].argmax()
            lines.append(f"{shortened(str(labels[best]), _ROOM - 10)}: {shares[best]:.0%}")
            shares = shares[len(labels) :]
        return lines
    sign = "+" * (additive.divisor == 1 and bool(len(additive.trees) > 1 or additive.start.any()))
    if additive.width == 1:
        return [f"{values[0]:{sign}.4g}"]
    names = additive.classes[0] if additive.link == "softmax" else [f"output {at}" for at in range(additive.width)]
    largest = np.sort(np.argsort(-np.abs(values), kind="stable")[:3])
    return [f"{shortened(str(names[first_output + at]), _ROOM - 12)}: {values[at]:{sign}.3g}" for at in largest]


def _test(schema: Schema, nodes: Nodes, node: int) -> list[str]:
    (place, missing_left), threshold = divmod(int(nodes.tags[node]), 2), float(nodes.thresholds[node])
    columns = list(dict.fromkeys(schema.origins[place].tolist()))
    name = [shortened("× " * bool(at) + schema.titles[column], _ROOM) for at, column in enumerate(columns)]
    if schema.summaries is not None and place >= schema.n_columns:
        is_count = place + 1 in schema.summaries.starts[:, COLUMN]
        return [*name, f"{'count' if is_count else 'target statistic'} ≤ {threshold:.4g}"]
    if not -1e300 < threshold < 1e300:
        return [*name, "is missing" if missing_left else "is not missing"]
    missing = ["or missing"] * missing_left
    if columns[0] in schema.levels:
        levels = [
            str(level)
            for level, rank in zip(schema.levels[columns[0]], schema.ranks[place], strict=False)
            if rank <= threshold
        ]
        shown = levels if len(levels) <= _MOST_LEVELS else levels[: _MOST_LEVELS - 1]
        spelt = [shortened(level if level.strip() else repr(level), _ROOM - 3) for level in shown]
        spelt += [f"{len(levels) - len(shown):,} more"] * (shown != levels)
        return [*name, *(f"{'or' if place else 'is'} {level}" for place, level in enumerate(spelt)), *missing]
    if columns[0] in schema.kinds:
        return [*name, f"≤ {schema.spelt(columns[0], np.array([threshold]))[0]}", *missing]
    return [*name, f"≤ {threshold:,.{max(6, len(f'{threshold:.0f}') + 1) if abs(threshold) < 1e15 else 6}g}", *missing]


def _draw(ax: Any, nodes: Nodes, texts: dict[int, str], ends: list[int]) -> Any:
    depth, across = int(nodes.depths[list(texts)].max()), {node: float(place) for place, node in enumerate(ends)}
    ax = axes_or_new(ax, max(1.25 * len(ends), 4), 1.25 * (depth + 1))
    for node in sorted(texts.keys() - ends, reverse=True):
        children = node + 1, int(nodes.rights[node])
        across[node] = (across[children[0]] + across[children[1]]) / 2
        for child in children:
            ax.plot([across[node], across[child]], nodes.depths[[node, child]], color="0.55", linewidth=1)
    style, boxes = {"ha": "center", "va": "center", "size": _FONT_SIZE} | literal(texts.values()), {}
    for node, text in texts.items():
        is_branch, colour = node in ends and nodes.tags[node] >= 0, "#fdf0d8" if node in ends else "#e2ecf6"
        frame = {"boxstyle": "round,pad=0.35", "fc": colour, "ec": "0.45", "ls": "--" if is_branch else "-"}
        boxes[node] = ax.text(across[node], nodes.depths[node], text, bbox=frame, in_layout=False, **style)
    for side, answer in ((1, "yes"), (int(nodes.rights[0]), "no")) if depth else ():
        ax.text(
            (across[0] + across[side]) / 2,
            0.5,
            answer,
            size=_FONT_SIZE,
            color="0.3",
            ha="center",
            va="center",
            backgroundcolor="white",
        )
    ax.set(xlim=(-0.5, len(ends) - 0.5), ylim=(depth + 0.5, -0.5))
    ax.set_axis_off()
    for _ in range(3):  # letters take whole pixels, so text does not shrink in proportion
        _fit_text(ax, list(boxes.values()))
    return ax


def _fit_text(ax: Any, boxes: list[Any]) -> None:
    """Shrink the font so that no box meets another or leaves the Axes."""
    ax.figure.draw_without_rendering()
    frame, extents = ax.get_window_extent(), [box.get_bbox_patch().get_window_extent() for box in boxes]
    centres = np.array([extent.get_points().mean(axis=0) for extent in extents])
    halves = np.array([extent.size for extent in extents]) * 0.52
    room = (np.abs(centres[:, None] - centres) / (halves[:, None] + halves)).max(axis=2)[np.triu_indices(len(boxes), 1)]
    margins = np.minimum(centres - frame.min, frame.max - centres) / halves
    for text in ax.texts:
        text.set_size(text.get_size() * min(1.0, room.min(initial=1.0), margins.min()))
