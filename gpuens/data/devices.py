"""Decide where a fit or a prediction runs, and on how many threads."""

import os
from functools import partial
from typing import Any

import joblib
import numpy as np
import scipy.sparse

from gpuens.data.arrays import is_on_gpu, take_rows, to_host
from gpuens.data.notices import warn
from gpuens_kernels.cpu.backend import CpuBackend
from gpuens_kernels.cuda import runtime
from gpuens_kernels.interface import Backend, Trees

# These two are reasoned from CPU timings and the cost of starting CUDA, and have not been measured on a GPU.
_GPU_FIT_WORK = 20_000_000  # rows × features tried × trees
_GPU_PREDICT_WORK = 20_000_000  # rows × trees
_NODES_PER_WALK = 10  # a node must be uploaded; this many take as long as one row takes through one tree on a CPU

_reported: set[str] = set()


def count_threads(n_jobs: int | None) -> int:
    """Resolve `n_jobs`. None and negative numbers count from the cores that this process may use."""
    if n_jobs is None:
        n_jobs = joblib.parallel.get_active_backend()[1] or -1  # set by `joblib.parallel_config`
    if (n_jobs := int(n_jobs)) > 0:
        return n_jobs
    # joblib gives each of its workers a share of the machine through these variables.
    limits = (os.environ.get(name, "").partition(",")[0] for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    available = min([joblib.cpu_count(), *(int(limit) for limit in limits if limit.isdigit())])
    return max(available + 1 + n_jobs, 1)


def fit_backend(device: str, n_jobs: int | None, X: Any, work: int) -> Backend:
    """Return the back end for a fit that visits about `work` cells at each level of its trees."""
    if device.startswith("cuda"):
        return _gpu(_index(device, X))
    if device == "auto" and is_on_gpu(X):
        return _gpu_if_it_starts(X.device.id) or _cpu(n_jobs)
    return (device == "auto" and work >= _GPU_FIT_WORK and _gpu_if_it_starts(None)) or _cpu(n_jobs)


def predict_backend(device: str, n_jobs: int | None, X: Any, trees: Trees, cost: float = 1) -> Backend:
    """Return the back end for a prediction, which follows its input. A row's `cost` in a tree is counted in walks."""
    if is_on_gpu(X):
        return _gpu(X.device.id)
    walks = X.shape[0] * len(trees) * cost
    gains = device != "cpu" and walks >= _GPU_PREDICT_WORK and walks * _NODES_PER_WALK >= sum(map(len, trees))
    return (gains and _gpu_if_it_starts(_index(device, X))) or _cpu(n_jobs)


def backend_holding(array: Any, n_jobs: int | None) -> Backend:
    return _gpu(array.device.id) if is_on_gpu(array) else _cpu(n_jobs)


def held_rows(backend: Backend, X: Any, rows: np.ndarray | None) -> Any:
    """Return some rows of X, or all, in the form from which the back end predicts fastest."""
    if scipy.sparse.issparse(X):
        return take_rows(X.tocsr(), rows)
    return backend.hold(take_rows(to_host(X) if backend.name == "cpu" else X, rows))


def _index(device: str, X: Any) -> int | None:
    """Return the GPU that is named, or else the one that holds X. None stands for CuPy's current device."""
    if ":" in device:
        return int(device.partition(":")[2])
    return X.device.id if is_on_gpu(X) else None


def _cpu(n_jobs: int | None) -> Backend:
    return CpuBackend(partial(count_threads, n_jobs))


def _gpu(index: int | None) -> Backend:
    gpu = runtime.start(index)
    from gpuens_kernels.cuda.backend import CudaBackend  # needs the CUDA packages, which `start` has just found

    return CudaBackend(gpu)


def _gpu_if_it_starts(index: int | None) -> Backend | None:
    try:
        return _gpu(index)
    except runtime.NoGpu:
        return None
    except runtime.CudaUnavailable as error:
        if str(error) not in _reported:
            _reported.add(str(error))
            warn(f"Using the CPU. {error}", RuntimeWarning)
        return None
