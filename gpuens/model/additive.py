"""Any model of trees as one sum of leaves: the form that explanations and exports start from."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuens.data.memory import require_memory
from gpuens.data.schema import Schema
from gpuens_kernels.cpu.flat import Flat, flatten
from gpuens_kernels.interface import Trees

BATCH_NUMBERS = 2**20  # nodes × parts


class Additive(NamedTuple):
    """Scores are `start` + the sum of the trees' leaves / `divisor`. Tree t adds to `n_parts` of them in a row, from
    t × n_parts mod their number on.

    link                             what the scores are
    none, log                        predictions, or their logarithms
    logit, half logit, softmax       a gradient booster's `decision_function`
    shares                           the probabilities of each output's classes; of two classes, only the second's
    votes                            AdaBoost's mean votes. Over the number of other classes, their softmax predicts.
    median                           each member's prediction. Their median, weighted by `says`, predicts.
    """

    trees: Trees
    n_parts: int
    start: np.ndarray
    divisor: float
    link: str
    schema: Schema
    classes: list[np.ndarray]
    says: np.ndarray | None = None  # of AdaBoost's members

    @property
    def width(self) -> int:
        return len(self.start)

    def batches(self) -> Iterator[tuple[range, Flat]]:
        """Yield runs of trees, with their lists."""
        ends = np.cumsum([len(tree) * self.n_parts for tree in self.trees]) // BATCH_NUMBERS
        for first, end in pairwise([*np.unique(ends, return_index=True)[1].tolist(), len(self.trees)]):
            yield range(first, end), leaf_lists(Trees(self.trees[first:end]))

    def leaves(self, flat: Flat) -> np.ndarray:
        """Return the [n_leaves, n_parts] amounts of some of the trees."""
        return dense_leaves(flat, self.n_parts)


def leaf_lists(trees: Trees) -> Flat:
    """Return lists in which only the leaves have entries."""
    return flatten(trees, np.zeros(len(trees), int))


def dense_leaves(flat: Flat, n_parts: int) -> np.ndarray:
    require_memory(24 * len(flat.sizes) * n_parts, "A table of the trees' leaves", "Use smaller trees.")
    amounts = np.zeros((len(flat.sizes), n_parts))
    amounts[np.repeat(np.arange(len(amounts)), flat.sizes), flat.outputs % n_parts] = flat.amounts
    return amounts
