"""Where a fit or a prediction runs, and on how many threads."""

import os
import sys
import warnings

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuens.check import check_gpu, same_model
from gpuens.data import devices
from gpuens.data.devices import count_threads
from gpuens_kernels.cuda import compiler, runtime
from gpuens_kernels.cuda.limits import Limits, forced_limits
from tests.emulator import emulated_gpu
from tests.helpers import RF, classifier, exit_code, messy_table, regressor, start_python

X, y = messy_table(np.random.default_rng(0), 80, 4, 2)


@pytest.fixture
def all_jobs_are_large(monkeypatch):
    for name, value in ("_GPU_FIT_WORK", 0), ("_GPU_PREDICT_WORK", 0), ("_reported", set()):
        monkeypatch.setattr(devices, name, value)


@pytest.fixture
def no_driver(monkeypatch):
    monkeypatch.setattr(runtime, "has_driver", lambda: False)


def test_auto_leaves_cuda_alone_for_small_jobs():
    with emulated_gpu() as gpu:
        model = classifier(RF).fit(X, y)
        model.predict(X)
    assert (model.device_, gpu.launches) == ("cpu", 0)


def test_auto_takes_the_gpu_for_large_jobs(all_jobs_are_large):
    with emulated_gpu() as gpu, forced_limits(Limits(stream_bytes=1000)):
        model = classifier(RF).fit(X, y)
        on_gpu = model.predict_proba(X)
        assert model.device_ == "cuda:0"
        assert gpu.launches_of["add_trees"] > 1
        launches = gpu.launches
        assert_array_equal(model.set_params(device="cpu").predict_proba(X), on_gpu)
        assert gpu.launches == launches


def test_device_input_gets_a_device_fit_and_device_output(cupy):
    expected = classifier(RF).fit(X, y + 5, y + 1.0)
    model = classifier(RF).fit(cupy.asarray(X), cupy.asarray(y + 5), cupy.asarray(y + 1.0))
    assert model.device_ == "cuda:0"
    assert same_model(model, expected)
    assert_array_equal(model.predict(cupy.asarray(X)).get(), expected.predict(X))
    assert model.score(cupy.asarray(X), cupy.asarray(y + 5)) == expected.score(X, y + 5)
    text = np.array(["no", "yes"])[y]
    model.set_params(device="cpu").fit(cupy.asarray(X), text)
    assert model.device_ == "cpu"
    assert_array_equal(model.predict(cupy.asarray(X)), model.predict(X))


@pytest.mark.parametrize("select", [np.s_[:, :1], np.s_[::2, ::-1]], ids=["one_column", "strided"])
@pytest.mark.parametrize("dtype", [np.float64, np.int16])
def test_device_input_of_any_layout_is_read_right_and_left_alone(cupy, select, dtype):
    table = np.asfortranarray(np.nan_to_num(9 * X[:, :3]), dtype)
    on_gpu, target = cupy.asarray(table), y[select[0]]
    assert same_model(regressor(RF).fit(on_gpu[select], target), regressor(RF).fit(table[select], target))
    assert_array_equal(on_gpu.get(), table)


def test_another_librarys_device_array_is_accepted(cupy):
    class Foreign:
        array = cupy.asarray(X)
        __cuda_array_interface__ = array.__cuda_array_interface__

    assert same_model(regressor(RF).fit(Foreign(), y), regressor(RF).fit(X, y))


def test_work_goes_to_the_named_gpu_or_else_to_the_datas():
    with emulated_gpu(n_devices=2) as gpu:
        with gpu.cupy.cuda.Device(1):
            on_second = gpu.cupy.asarray(np.c_[X, y])[:, :-1]
        for data, device, expected in (X, "cuda:1", 1), (on_second, "auto", 1), (on_second, "cuda:0", 0):
            model = classifier(RF, n_estimators=2, device=device).fit(data, y)
            assert model.device_ == f"cuda:{expected}"
            assert same_model(model, classifier(RF, n_estimators=2).fit(X, y))
            assert model.predict(on_second).device.id == model.predict_proba(on_second).device.id == 1
        with pytest.raises(RuntimeError, match=r"no GPU 'cuda:2'.* sees 2"):
            classifier(RF, device="cuda:2").fit(X, y)


def test_cuda_never_falls_back(no_driver, capsys):
    with pytest.raises(RuntimeError, match=r"no driver was found.*pip install '.\[cuda13\]'"):
        classifier(RF, device="cuda").fit(X, y)
    assert check_gpu("cuda") == 2
    assert "no driver" in capsys.readouterr().out


def fit_twice():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [classifier(RF).fit(X, y).device_ for _ in range(2)] == ["cpu", "cpu"]
    return [str(warning.message) for warning in caught]


def test_auto_is_silent_with_no_gpu(all_jobs_are_large, no_driver):
    assert fit_twice() == []
    with emulated_gpu(error="cudaErrorNoDevice: no CUDA-capable device is detected"):
        assert fit_twice() == []


@pytest.mark.parametrize("fault", ["InsufficientDriver", "capability 7.0", "needs CuPy", "compiler packages"])
def test_auto_warns_once_if_cuda_will_not_start(all_jobs_are_large, fault):
    settings = {"InsufficientDriver": {"error": "cudaErrorInsufficientDriver"}, "capability 7.0": {"capability": 70}}
    with emulated_gpu(**settings.get(fault, {})), pytest.MonkeyPatch.context() as patch:
        if fault == "needs CuPy":
            patch.setitem(sys.modules, "cupy", None)
        if fault == "compiler packages":
            patch.setattr(compiler, "versions", lambda: __import__("no_such_compiler"))
        (message,) = fit_twice()
        assert fault in message
        with pytest.raises(RuntimeError, match=fault):
            classifier(RF, device="cuda").fit(X, y)


def test_a_child_forked_after_cuda_started_uses_the_cpu(all_jobs_are_large):
    with emulated_gpu():
        runtime._started_in = os.getpid() + 1
        assert fit_twice() == []
        with pytest.raises(RuntimeError, match="forked"):
            classifier(RF, device="cuda").fit(X, y)


def test_the_cpu_path_imports_no_cuda_package():
    code = "gpuens.RandomForestRegressor().fit([[0.], [1.]], [0, 1]).predict([[0.]])\n"
    code += "sys.exit(any(name in sys.modules for name in ('cupy', 'numba.cuda', 'cuda.bindings')))"
    assert exit_code(start_python(code), 300) == 0


def test_threads_count_from_the_cores_that_the_process_may_use(monkeypatch):
    monkeypatch.setattr(devices, "_cores", lambda second: 8)
    for name in "OMP_NUM_THREADS", "NUMBA_NUM_THREADS":
        monkeypatch.delenv(name, raising=False)
    assert [count_threads(n_jobs) for n_jobs in (None, -1, -2, -99, 3, 20)] == [8, 8, 7, 1, 3, 20]
    with joblib.parallel_config(n_jobs=3):
        assert count_threads(None) == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert [count_threads(n_jobs) for n_jobs in (None, -1, 4)] == [2, 2, 4]


def test_joblib_workers_keep_to_their_share():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)(joblib.delayed(count_threads)(None) for _ in range(2)) == [1, 1]
