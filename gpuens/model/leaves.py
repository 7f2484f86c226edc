"""What every kind of model does with the leaves that rows reach."""

from typing import Any

import numpy as np

from gpuens.data.arrays import array_library
from gpuens.data.memory import require_memory
from gpuens_kernels.cpu.flat import number_slots
from gpuens_kernels.interface import Backend, Trees


def require_result(X: Any, words_per_row: int) -> None:
    if array_library(X) is np:  # CuPy refuses at once, with the size
        require_memory(8 * X.shape[0] * words_per_row, "The result", "Pass fewer rows at a time.")


def leaf_numbers(backend: Backend, trees: Trees, X: Any) -> Any:
    """Return the [n_rows, n_trees] numbers, in pre-order, of the leaves that the rows reach, where X lives."""
    require_result(X, 3 * len(trees))
    arrays, (numbers, starts) = array_library(X), trees.derived("numbering", lambda: number_slots(trees))
    return arrays.asarray(numbers).take(backend.apply(trees, X) + arrays.asarray(starts)).astype(np.int64)
