"""Our exponential and logarithm for host arrays. NumPy's differ in the last bit from one processor to another."""

from typing import Any

import numpy as np

from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.rules.exp import exp
from gpuens_kernels.rules.log import log


def exps(values: Any) -> np.ndarray:
    return _applied(_take_exps, values)


def logs(values: Any) -> np.ndarray:
    """The values must be positive and normal."""
    return _applied(_take_logs, values)


def scalar_exp(value: float) -> float:
    return compiled(exp)(value)


def scalar_log(value: float) -> float:
    return compiled(log)(value)


def _applied(loop: Any, values: Any) -> np.ndarray:
    result = np.array(values, np.float64, order="C")
    compiled(loop)(result.reshape(-1))
    return result


def _take_exps(values: np.ndarray) -> None:
    for index in range(values.size):
        values[index] = exp(values[index])


def _take_logs(values: np.ndarray) -> None:
    for index in range(values.size):
        values[index] = log(values[index])
