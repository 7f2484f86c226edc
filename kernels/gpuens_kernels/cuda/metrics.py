"""Add up a metric. CPU counterpart: cpu/metrics.py."""

from typing import Any

import numpy as np

from gpuens_kernels.cuda.device import grid_thread
from gpuens_kernels.cuda.runtime import Gpu
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.interface import Truth
from gpuens_kernels.pointers import F64s
from gpuens_kernels.rules.metrics import STRANDS, row_metric


def metric_total(gpu: Gpu, truth: Truth, kind: int, parameter: float, predictions: Any) -> float:
    """Implement `Backend.measure`."""
    sums = gpu.arrays.empty(min(truth.n_rows, STRANDS), np.float64)
    blocks = -(-len(sums) // add_strands.threads)
    gpu.launch(add_strands, blocks, truth, kind, parameter, predictions, predictions.shape[1], sums)
    return float(sums.get().sum())


@kernel(threads=128)
def add_strands(truth: Truth, kind: int, parameter: float, predictions: F64s, width: int, sums: F64s) -> None:
    """A thread for each strand."""
    row, total = grid_thread(), 0.0
    while row < truth.n_rows:
        total, row = total + row_metric(truth, kind, parameter, predictions, width, row), row + STRANDS
    if grid_thread() < min(truth.n_rows, STRANDS):
        sums[grid_thread()] = total
