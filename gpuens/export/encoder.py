"""The step from a user's table to the numbers that a model's trees read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuens.data.arrays import to_host
from gpuens.data.schema import Schema
from gpuens.data.tables import read_table
from gpuens.estimators.access import tree_model
from gpuens_kernels.plan import dense


@dataclass(frozen=True, eq=False, repr=False)
class Encoder:
    """It holds a model's levels and their statistics but none of its trees, and can be pickled."""

    _schema: Schema

    def transform(self, X: Any) -> np.ndarray:
        """Return X as the dense float64 matrix that `to_treelite`'s model takes: a new one, on the host."""
        return np.array(dense(to_host(self._schema.encode(read_table(X), "the model"))), np.float64, order="C")

    def __repr__(self) -> str:
        return f"<Encoder of {self._schema.n_columns:,} columns as {self._schema.width:,} of numbers>"


def to_encoder(model: Any) -> Encoder:
    """Return the model's encoder. A model with categories reads more columns of numbers than X has."""
    return Encoder(tree_model(model, "to_encoder")._schema)
