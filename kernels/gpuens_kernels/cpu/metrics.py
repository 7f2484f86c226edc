"""Add up a metric. CUDA counterpart: cuda/metrics.py."""

import numpy as np

from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.cpu.threads import mapped
from gpuens_kernels.interface import Truth
from gpuens_kernels.plan import runs
from gpuens_kernels.rules.metrics import STRANDS, row_metric


def metric_total(truth: Truth, kind: int, parameter: float, predictions: np.ndarray, n_threads: int) -> float:
    """Implement `Backend.measure`."""
    sums = np.zeros(min(truth.n_rows, STRANDS))
    parts = runs(len(sums), -(-len(sums) // n_threads))
    add = compiled(_add_strands)
    mapped(lambda part: add(truth, kind, parameter, predictions, part.start, sums[part]), parts, n_threads)
    return float(sums.sum())


def _add_strands(
    given: Truth, kind: int, parameter: float, predictions: np.ndarray, first: int, sums: np.ndarray
) -> None:
    truth, width = pointers(given), predictions.shape[1]
    for row in range(first, truth.n_rows, STRANDS):
        for strand in range(min(sums.size, truth.n_rows - row)):
            sums[strand] += row_metric(truth, kind, parameter, pointers(predictions), width, row + strand)
