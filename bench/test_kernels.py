"""Time each back-end operation: `python -m pytest bench`. A GPU is timed only if it is real."""

from functools import cache

import joblib
import pytest

from bench.tables import TASKS, generated
from gpuens.data.targets import check_targets
from gpuens.training.statistics import make_statistics
from gpuens_kernels.cpu.backend import CpuBackend
from gpuens_kernels.cuda import runtime
from gpuens_kernels.interface import MAX_ROWS, Growth, Impurity, Trees

N_ROWS, N_COLUMNS, N_TREES = 200_000, 28, 4
table_for = cache(generated)


@pytest.fixture(params=["cpu", "cuda"])
def backend(request):
    if request.param == "cpu":
        return CpuBackend(joblib.cpu_count)
    try:
        gpu = runtime.start(None)
    except runtime.CudaUnavailable as error:
        pytest.skip(str(error))
    from gpuens_kernels.cuda.backend import CudaBackend

    return CudaBackend(gpu)


def growth_inputs(backend, n_classes, random_cuts=False, entropy=False):
    X, y = table_for(N_ROWS, N_COLUMNS, n_classes)
    n_draws = 0 if random_cuts else N_ROWS
    targets = check_targets(y, None, N_ROWS, classify=n_classes > 0)
    statistics, _ = make_statistics(targets, Impurity.ENTROPY if entropy else Impurity.SQUARED, n_draws, balances=False)
    growth = Growth(MAX_ROWS, 2, 1, 0.0, 5 if n_classes else N_COLUMNS, n_draws, random_cuts)
    return backend.bin(X, None), statistics, growth, 0, range(N_TREES), lambda *finished: None


def timed(benchmark, operation, *args):
    return benchmark.pedantic(operation, args, rounds=3, warmup_rounds=1)


def test_bin(benchmark, backend):
    X = table_for(N_ROWS, N_COLUMNS, 2)[0]

    def encode():
        table = backend.bin(X, None)
        return table.varying, table.codes.coarse[-1].tolist()  # reading a code waits for a GPU

    assert len(timed(benchmark, encode)[0]) == N_COLUMNS


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("random_cuts", [False, True], ids=["best", "random"])
def test_grow(benchmark, backend, task, random_cuts):
    assert len(timed(benchmark, backend.grow, *growth_inputs(backend, TASKS[task], random_cuts)).trees) == N_TREES


@pytest.mark.parametrize("n_classes", [2, 10])
def test_grow_by_entropy(benchmark, backend, n_classes):
    assert len(timed(benchmark, backend.grow, *growth_inputs(backend, n_classes, entropy=True)).trees) == N_TREES


@pytest.mark.parametrize("n_rows", [1, N_ROWS])
def test_predict(benchmark, backend, n_rows):
    trees, X = Trees(backend.grow(*growth_inputs(backend, 2)).trees), table_for(N_ROWS, N_COLUMNS, 2)[0]
    assert timed(benchmark, backend.predict, trees, 1, X[:n_rows]).shape == (n_rows, 1)
