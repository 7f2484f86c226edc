"""What a forest keeps of its training targets, to predict their quantiles."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuens.data.arrays import array_library
from gpuens.model.leaves import require_result
from gpuens.model.packing import Arrays, expect, stored
from gpuens_kernels.cpu.pools import tree_spans
from gpuens_kernels.interface import Backend, Pools, Trees

_LEAST_PICKS, _LEAST_POOL = 64, 4096  # that one tree, and all of them, may give


class Neighbours(NamedTuple):
    """Of one output. The kernels' `Pools` has the meaning of `members` and `weights`."""

    targets: np.ndarray  # sorted
    weights: np.ndarray
    members: np.ndarray
    most: int  # rows of the node that stands for the leaves below it
    levels: np.ndarray  # of the pool, at which evenly spaced shares of the out-of-bag targets lay; 0 and 1 are its ends

    def pools(self, trees: Trees, slots: np.ndarray | None = None) -> Pools:
        """Given the [n_rows, n_trees] slots of some rows, the result serves just those, by their numbers."""
        if slots is None:
            roots, firsts, spans = trees.derived(f"spans of {self.most}", lambda: _spans(trees, self.most, None))
        else:
            roots, firsts, spans = _spans(trees, self.most, slots)
        picks = max(_LEAST_PICKS, _LEAST_POOL // len(trees))
        members, weights = self.members.view(), self.weights.view()
        members.flags.writeable = weights.flags.writeable = False  # so that one compiled kernel serves a mapped pickle
        return Pools(len(trees), len(self.targets), picks, weights.size > 0, roots, firsts, spans, members, weights)

    def calibrated(self, quantiles: np.ndarray) -> np.ndarray:
        return np.interp(quantiles, np.linspace(0, 1, len(self.levels)), self.levels)

    def quantiles(self, backend: Backend, trees: Trees, X: Any, quantiles: np.ndarray) -> Any:
        """Return [n_rows, n_quantiles] targets, where X lives."""
        require_result(X, 3 * len(quantiles))
        ranks = backend.quantile_ranks(trees, self.pools(trees), X, self.calibrated(quantiles))
        return array_library(X).asarray(self.targets).take(ranks)


def _spans(trees: Trees, most: int, slots: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return those fields of `Pools`: `roots`, `firsts` and `spans`."""
    spans, sizes = [], []
    for index, tree in enumerate(trees):
        own = tree_spans(tree, most)
        spans.append(own if slots is None else own[slots[:, index]])
        sizes.append(own[0, 1])
    return np.cumsum([0, *map(len, spans)]), np.cumsum([0, *sizes], dtype=np.int64), np.concatenate(spans)


def pack_neighbours(outputs: Sequence[Neighbours]) -> Arrays:
    return {
        f"neighbours.{output}.{name}": np.atleast_1d(value)
        for output, neighbours in enumerate(outputs)
        for name, value in neighbours._asdict().items()
    }


def unpack_neighbours(arrays: Mapping[str, np.ndarray], trees: Trees, n_outputs: int) -> list[Neighbours]:
    """Undo `pack_neighbours`. Every index is checked."""
    outputs, dtypes = [], dict(zip(Neighbours._fields, (float, np.int32, np.int32, int, float), strict=True))
    counts = np.concatenate([~tree["feature"][_leaf_slots(tree)] for tree in trees]).astype(np.int64)
    for output in range(n_outputs):
        targets, weights, members, most, levels = (
            stored(arrays, f"neighbours.{output}.{name}", dtype) for name, dtype in dtypes.items()
        )
        expect(counts.min() > 0 and counts.sum() == len(members) and len(weights) in (0, len(targets)), "neighbours")
        expect(0 <= members.min() <= members.max() < len(targets) and weights.min(initial=1) > 0, "neighbours")
        expect(np.isfinite(targets).all() and 0 <= levels.min() <= levels.max() <= 1, "neighbours")
        outputs.append(Neighbours(targets, weights, members, most.item(), levels))
    return outputs


def _leaf_slots(tree: np.ndarray) -> np.ndarray:
    children = tree["child"][tree["feature"] >= 0]
    nodes = np.concatenate([[0], children, children + 1])
    return nodes[tree["feature"][nodes] < 0]
