"""Models as ONNX graphs, which compare and add in float64."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuens.estimators.access import whole_sum
from gpuens.export.onnx_columns import Columns
from gpuens.export.onnx_graph import Graph
from gpuens.model.additive import Additive
from gpuens_kernels.cpu.flat import Flat
from gpuens_kernels.cpu.links import add_up, link

_MOST_BYTES = 2**31 - 2**24  # of a protocol buffer, less room for the rest of the graph
_SPLIT_BYTES = 37  # with its leaf


class _Layer(NamedTuple):
    """Trees in pre-order whose leaves add to one output each."""

    tags: np.ndarray
    thresholds: np.ndarray  # for each split
    outputs: np.ndarray  # for each leaf
    amounts: np.ndarray


def to_onnx(model: Any) -> Any:
    """Return an `onnx.ModelProto` that takes raw columns. Their numbers are float64.

    The input is "X", [rows, columns], unless a column is text: then each column is a [rows, 1] input of its own name.
    `onnx_inputs` makes these from a table. The output is "predictions", or else "label" and "probabilities".
    """
    additive, graph = whole_sum(model, "to_onnx"), Graph()
    sums = _sums(graph, Columns(graph, additive.schema), additive)
    scores = graph("Add", graph("Div", sums, float(additive.divisor)), additive.start)
    if additive.classes:
        _classify(graph, additive, scores)
    elif additive.says is not None:
        graph.output("predictions", _weighted_median(graph, scores, additive.says), float, 1)
    else:
        graph.output("predictions", graph("Exp", scores) if additive.link == "log" else scores, float, additive.width)
    return graph.model


def _layers(flat: Flat) -> Iterator[_Layer]:
    """A leaf of ONNX has one amount. So layer n has each leaf's amount number n, and no branch that lacks one."""
    is_leaf, rights = flat.tags < 0, link(flat.tags)[0]
    sizes, firsts, splits = np.zeros(len(rights), int), np.zeros(len(rights), int), np.flatnonzero(~is_leaf)
    sizes[is_leaf], firsts[is_leaf] = flat.sizes, flat.sizes.cumsum() - flat.sizes
    for layer in range(flat.sizes.max()):
        is_kept = (has_any := add_up(rights, (sizes > layer)[:, None])[:, 0] > 0).copy()
        is_kept[splits + 1] = is_kept[rights[splits]] = has_any[splits]
        tags, ends = np.where(has_any, flat.tags, -1)[is_kept], is_kept & (is_leaf | ~has_any)
        entries = np.where(has_any, firsts + layer, 0)[ends]
        yield _Layer(
            tags, flat.thresholds[has_any[splits]], flat.outputs[entries], flat.amounts[entries] * has_any[ends]
        )


def _all_layers(additive: Additive) -> _Layer:
    layers, n_bytes = [], 0
    for _, flat in additive.batches():
        for layer in _layers(flat):
            layers.append(layer)
            if (n_bytes := n_bytes + _SPLIT_BYTES * len(layer.thresholds)) > _MOST_BYTES:
                raise ValueError("An ONNX model holds at most 2 GB, and these trees need more. Use to_treelite.")
    return _Layer(*map(np.concatenate, zip(*layers, strict=True)))


def _sums(graph: Graph, columns: Columns, additive: Additive) -> str:
    tags, thresholds, outputs, amounts = _all_layers(additive)
    (rights, depths), is_leaf = link(tags), tags < 0
    numbers = np.where(is_leaf, is_leaf.cumsum(), (~is_leaf).cumsum()) - 1  # among the leaves, or among the splits
    roots, splits = np.flatnonzero(depths == 0), np.flatnonzero(~is_leaf)
    bare = roots[is_leaf[roots]]  # such a tree gets a split with its leaf on both sides
    lefts, rights, tags = (
        np.append(splits + 1, bare),
        np.append(rights[splits], bare),
        np.pad(tags[splits], (0, len(bare))),
    )
    is_used = np.bincount(tags >> 1) > 0
    matrix, places = columns.matrix(np.flatnonzero(is_used))
    return graph(
        "TreeEnsemble",
        matrix,
        n_targets=additive.width,
        tree_roots=np.where(is_leaf[roots], len(splits) + is_leaf[roots].cumsum() - 1, numbers[roots]).tolist(),
        nodes_modes=np.zeros(len(tags), np.uint8),  # "at most"
        nodes_featureids=places[is_used.cumsum()[tags >> 1] - 1].tolist(),
        nodes_splits=np.pad(thresholds, (0, len(bare))),
        nodes_missing_value_tracks_true=(tags & 1).tolist(),
        nodes_truenodeids=numbers[lefts].tolist(),
        nodes_trueleafs=is_leaf[lefts].astype(int).tolist(),
        nodes_falsenodeids=numbers[rights].tolist(),
        nodes_falseleafs=is_leaf[rights].astype(int).tolist(),
        leaf_targetids=outputs.tolist(),
        leaf_weights=amounts,
    )


def _weighted_median(graph: Graph, each: str, says: np.ndarray) -> str:
    ordered, members = graph.several(2, "TopK", each, [len(says)], largest=0)
    is_half = graph("GreaterOrEqual", graph("CumSum", graph("Gather", says, members), 1), says.sum() / 2)
    return graph("GatherElements", ordered, graph("ArgMax", graph.cast(is_half, float), axis=1), axis=1)


def _of_classes(graph: Graph, additive: Additive, scores: str) -> Iterator[tuple[str, str]]:
    """Yield, for each output, what its likeliest class has most of, and its probabilities."""
    counts = list(map(len, additive.classes))
    if additive.link in ("softmax", "votes"):
        yield (
            scores,
            graph("Softmax", graph("Div", scores, max(counts[0] - 1.0, 1.0) if additive.link == "votes" else 1.0)),
        )
    elif additive.link == "shares":
        shares = graph("Concat", graph("Sub", 1.0, scores), scores, axis=1) if additive.width == 1 else scores
        for begin, end in pairwise([0, *accumulate(counts)]):
            yield (own := graph.columns(shares, begin, end)), own
    else:
        for output in range(additive.width):
            pair = graph("Mul", graph.columns(scores, output, output + 1), [0.0, 1.0 + (additive.link == "half logit")])
            yield pair, graph("Softmax", pair)


def _classify(graph: Graph, additive: Additive, scores: str) -> None:
    """With several outputs, the names end in their numbers."""
    for output, (merits, shares) in enumerate(_of_classes(graph, additive, scores)):
        labels, suffix = np.array(additive.classes[output].tolist()), f"_{output}" if additive.classes[1:] else ""
        if labels.dtype.kind not in "biuf" or additive.classes[output].dtype.kind in "mM":
            labels = additive.classes[output].astype(str).astype(object)
        graph.output(
            "label" + suffix, graph("Gather", labels, graph("ArgMax", merits, axis=1, keepdims=0)), labels.dtype
        )
        graph.output("probabilities" + suffix, shares, float, len(labels))
