"""Make AdaBoost's stumps exact on a short table.

A stump never narrows a column, so it could cut only between 255 bins. Here a column with more values is shown to it as
several *pieces*. Each is the column clipped to a run of 255 values, so a cut of a piece is a cut of the column.
"""

from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import scipy.sparse

from gpuens.data.arrays import array_library, device_of, take_rows, to_host
from gpuens.model.forest import Forest
from gpuens_kernels.interface import NODE, Trees
from gpuens_kernels.plan import dense, float_type, runs
from gpuens_kernels.rules.codes import N_BINS

MOST_ROWS = 4 * (N_BINS - 1) + 1  # with more, pieces would cost more time than a round's fixed steps do
_COLUMNS_AT_ONCE = 1024


def in_pieces(X: Any, rows: np.ndarray | None) -> tuple[Any, np.ndarray]:
    """Return X with the pieces after its own columns, and the column that each of those comes from."""
    on_host, pieces, sources = to_host(X), [], list(range(X.shape[1]))
    for part in runs(X.shape[1], _COLUMNS_AT_ONCE):
        block = dense(on_host[:, part]).astype(float_type(X.dtype))
        ordered = np.sort(take_rows(block, rows), axis=0)
        for column in np.flatnonzero((ordered[1:] > ordered[:-1]).sum(axis=0) >= N_BINS).tolist():
            values = np.unique(ordered[~np.isnan(ordered[:, column]), column])
            for first in range(0, len(values) - 1, N_BINS - 1):
                pieces.append(block[:, column].clip(values[first], values[first : first + N_BINS][-1]))
                sources.append(part.start + column)
    if pieces and scipy.sparse.issparse(X):
        X = scipy.sparse.hstack([X, scipy.sparse.csr_array(np.column_stack(pieces))], "csr")
    elif pieces:
        with device_of(X):
            X = array_library(X).asarray(np.column_stack([on_host, *pieces]))
    return X, np.array(sources)


def of_columns(forest: Forest, sources: np.ndarray) -> Forest:
    """Return the same stumps, splitting the columns that their pieces came from."""
    words = np.concatenate([tree.view(np.int64) for tree in forest.trees])  # NumPy joins records field by field
    nodes, starts = words.view(NODE), [0, *accumulate(map(len, forest.trees))]
    roots = nodes["feature"][is_root := nodes["feature"] >= 0]
    nodes["feature"][is_root] = 2 * sources[roots >> 1] + (roots & 1)
    trees = (nodes[begin:end] for begin, end in pairwise(starts))
    shares = np.zeros(sources.max() + 1, np.int64)
    np.add.at(shares, sources, forest.shares)
    return replace(forest, trees=Trees(trees), shares=shares)
