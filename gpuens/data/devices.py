"""Decide where a fit or a prediction runs, and on how many threads."""

import os
import time
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import joblib
import numpy as np
import scipy.sparse

from gpuens.data.arrays import is_on_gpu, take_rows, to_host
from gpuens.data.notices import warn
from gpuens.data.remote import Remote
from gpuens_kernels.cpu.backend import CpuBackend
from gpuens_kernels.cuda import runtime
from gpuens_kernels.cuda.limits import NODES_PER_WALK, current_limits
from gpuens_kernels.interface import Backend, Trees
from gpuens_kernels.plan import is_thin

# These two are reasoned from CPU timings and the cost of starting CUDA, and have not been measured on a GPU.
_GPU_FIT_WORK = 20_000_000  # rows × features tried × trees
_GPU_PREDICT_WORK = 20_000_000  # rows × trees
_LONG_COLUMN = 2**15  # rows, over which NumPy and a frame's library release the GIL for long enough
_ROW_BYTES = 2**13  # for each column: room for enough rows at a time to be worth sending

_reported: set[str] = set()


class Resources(NamedTuple):
    """The parameters of these names."""

    device: str
    n_jobs: int | None
    memory_limit: float | None = None


@lru_cache(1)
def _cores(second: int) -> int:
    """Reading a container's limits takes a tenth as long as a small fit, so it is done once a second."""
    return joblib.cpu_count()


def count_threads(n_jobs: int | None) -> int:
    """Resolve `n_jobs`. None and negative numbers count from the cores that this process may use."""
    if n_jobs is None:
        n_jobs = joblib.parallel.get_active_backend()[1] or -1  # set by `joblib.parallel_config`
    if (n_jobs := int(n_jobs)) > 0:
        return n_jobs
    # joblib gives each of its workers a share of the machine through these variables.
    limits = (os.environ.get(name, "").partition(",")[0] for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    available = min([_cores(int(time.monotonic())), *(int(limit) for limit in limits if limit.isdigit())])
    return max(available + 1 + n_jobs, 1)


def column_threads(X: Any, n_jobs: int | None) -> int:
    """Return how many threads should share a table's columns. A GPU's are read on the caller's own stream."""
    return count_threads(n_jobs) if X.shape[0] >= _LONG_COLUMN and not is_on_gpu(X) else 1


def fit_backend(resources: Resources, X: Any, work: int, n_bytes: int) -> Backend:
    """Return the back end for a fit that visits about `work` cells at each level, and needs this much of a GPU."""
    if isinstance(X, Remote):
        return X.backend(resources, work, n_bytes)
    if resources.device.startswith("cuda"):
        gpu = runtime.start(_index(resources.device, X))
        gpu.require(n_bytes, "this fit")
        return _on(gpu, resources)
    gains = resources.device == "auto" and (is_on_gpu(X) or (work >= _GPU_FIT_WORK and not is_thin(X)))
    if gains and (found := _gpu_if_it_starts(_index("auto", X))):
        try:
            found.require(n_bytes, "this fit")
            return _on(found, resources)
        except MemoryError as error:
            warn(f"Using the CPU. {error}", RuntimeWarning)
    return cpu_backend(resources.n_jobs)


def predict_backend(resources: Resources, X: Any, trees: Trees, cost: float = 1, n_bytes: int = 0) -> Backend:
    """Return the back end for a prediction, which follows its input.

    A row's `cost` in a tree is counted in walks. A GPU must hold `n_bytes`, beside a tree and a few rows.
    """
    if is_on_gpu(X):
        return _on(runtime.start(X.device.id), resources)
    walks = X.shape[0] * len(trees) * cost
    gains = walks >= _GPU_PREDICT_WORK and walks * NODES_PER_WALK >= sum(map(len, trees)) and not is_thin(X)
    if gains and resources.device != "cpu" and (gpu := _gpu_if_it_starts(_index(resources.device, X))):
        needed = 2 * (n_bytes + max(tree.nbytes for tree in trees)) + _ROW_BYTES * X.shape[1]
        if needed <= min(gpu.free_bytes(), resources.memory_limit or needed):
            return _on(gpu, resources)
    return cpu_backend(resources.n_jobs)


def backend_holding(array: Any, n_jobs: int | None) -> Backend:
    return _on(runtime.start(array.device.id), Resources("auto", n_jobs)) if is_on_gpu(array) else cpu_backend(n_jobs)


def held_rows(backend: Backend, X: Any, rows: np.ndarray | None) -> Any:
    """Return some rows of X, or all, in the form from which the back end predicts fastest."""
    if isinstance(X, Remote):
        return X.rows(rows)
    if scipy.sparse.issparse(X):
        return take_rows(X.tocsr(), rows)
    return backend.hold(take_rows(to_host(X) if backend.name == "cpu" else X, rows))


def _index(device: str, X: Any) -> int | None:
    """Return the GPU that is named, or else the one that holds X. None stands for CuPy's current device."""
    if ":" in device:
        return int(device.partition(":")[2])
    return X.device.id if is_on_gpu(X) else None


def cpu_backend(n_jobs: int | None) -> Backend:
    return CpuBackend(partial(count_threads, n_jobs))


def _on(gpu: runtime.Gpu, resources: Resources) -> Backend:
    from gpuens_kernels.cuda.backend import CudaBackend  # needs the CUDA packages, which `start` has found

    limits = current_limits()
    limits = replace(limits, room=int(min(limits.room, resources.memory_limit or limits.room)))
    return CudaBackend(gpu, limits, partial(count_threads, resources.n_jobs))


def _gpu_if_it_starts(index: int | None) -> runtime.Gpu | None:
    try:
        return runtime.start(index)
    except runtime.NoGpu:
        return None
    except runtime.CudaUnavailable as error:
        if str(error) not in _reported:
            _reported.add(str(error))
            warn(f"Using the CPU. {error}", RuntimeWarning)
        return None
