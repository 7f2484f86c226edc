"""What a fit asks of an X whose cells stay on other machines. `gpuens.dask` has the kinds."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from gpuens_kernels.interface import Backend


class Remote:
    """A raw table, or a matrix that a schema has made of one."""

    shape: tuple[int, int]
    names: tuple[Hashable, ...] | None  # of a table's columns
    dtype: np.dtype  # of a matrix

    def learn(self, marked: set[int], targets: Any, shape: Any) -> tuple[Any, "Remote"]:
        """Do `learn_schema` for a table."""
        raise NotImplementedError

    def encoded(self, schema: Any, owner: str) -> "Remote":
        """Do `Schema.encode` for a table."""
        raise NotImplementedError

    def summarised(self, schema: Any, selection: Any, targets: Any, seed: int) -> tuple[list[Any], "Remote"]:
        """Return the summaries that a `Selection` chooses, without their columns; and the matrix with those."""
        raise NotImplementedError

    def backend(self, resources: Any, work: int, n_bytes: int) -> Backend:
        """Do `fit_backend` for a matrix."""
        raise NotImplementedError

    def rows(self, rows: np.ndarray | None) -> "Remote":
        """Do `held_rows` for a matrix."""
        raise NotImplementedError
