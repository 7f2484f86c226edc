"""A GPU's memory is planned, bounded and given back, and never changes the model. The emulator's is capped."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import gpuens
from gpuens.check import same_model
from gpuens.data import devices
from gpuens.explain.shapley import explained
from gpuens_kernels.cuda import memory, runtime
from tests.emulator import emulated_gpu
from tests.helpers import ADA, BT, GB, RF, classifier, messy_table, regressor

X, Y = messy_table(np.random.default_rng(0), 2000, 70, 0)
X = np.nan_to_num(X).round(0)  # few bins, which the emulator finds quickly
MODELS = {
    "forest": regressor(RF, n_estimators=6, max_depth=3, max_features=2, oob_score=True),
    "adaboost": regressor(ADA, n_estimators=2, estimator=gpuens.DecisionTreeRegressor(max_depth=1, max_features=2)),
    "boosted": classifier(BT, n_estimators=1, max_depth=2, colsample_bytree=0.1, early_stopping_rounds=1),
    "classic": regressor(GB, n_estimators=1, max_depth=2, loss="huber"),
}
pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")


@pytest.fixture(autouse=True)
def any_work_suits_a_gpu(monkeypatch):
    monkeypatch.setattr(devices, "_GPU_FIT_WORK", 0)


def fit(name, **params):
    return clone(MODELS[name]).set_params(**params).fit(X, np.arange(2000) % 3 if name == "boosted" else Y)


def least_bytes(name):
    with emulated_gpu(memory_bytes=12_345) as gpu, pytest.raises(MemoryError, match="and has 12,345 free") as caught:
        fit(name, device="cuda")
    assert gpu.launches == 0
    return int(str(caught.value).split()[3].replace(",", ""))


@pytest.mark.parametrize("by_parameter", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_the_planned_bytes_are_enough_and_are_all_given_back(name, by_parameter):
    n_bytes = least_bytes(name)
    with emulated_gpu(**{} if by_parameter else {"memory_bytes": n_bytes}) as gpu:
        model = fit(name, memory_limit=n_bytes if by_parameter else None)
        assert gpu.taken_bytes == 0
    assert model.device_ == "cuda:0" and n_bytes / 3 < gpu.peak_bytes <= n_bytes
    assert same_model(model, expected := fit(name, device="cpu"))
    assert getattr(model, "oob_score_", None) == getattr(expected, "oob_score_", None)


def test_raw_x_need_not_fit():
    wide, model = np.tile(X[:, 1:2], (10, 128)), regressor(RF, n_estimators=1, max_depth=1, max_features=1)
    with emulated_gpu(memory_bytes=wide.nbytes * 3 // 4) as gpu:
        model.set_params(device="cuda").fit(wide, np.tile(Y, 10))
    assert gpu.launches_of["encode_cells"] > 1


@pytest.mark.parametrize("name", ["forest", "boosted"])
def test_auto_warns_and_takes_the_cpu(name):
    with emulated_gpu(), pytest.warns(RuntimeWarning, match=r"Using the CPU.* needs [\d,]+ bytes.* has 50,000 free"):
        model = fit(name, memory_limit=50_000)
    assert model.device_ == "cpu"


@pytest.mark.parametrize("name", ["forest", "boosted"])
def test_a_fit_retries_smaller_when_another_process_takes_the_room(name):
    """The room goes just as each of several allocations is made, after it has been planned on."""
    n_bytes, expected, n_failed = least_bytes(name), fit(name, device="cpu"), 0
    for moment in range(0, 60, 7):
        with emulated_gpu() as gpu:
            sizes = []

            def take_room(size, gpu=gpu, sizes=sizes, moment=moment):
                sizes.append(size)
                if len(sizes) > moment:
                    gpu.memory_bytes = n_bytes

            gpu.on_allocation = take_room
            assert same_model(fit(name, device="cuda"), expected)
        n_failed += gpu.n_refusals > 0
    assert n_failed >= 2


def _squared_error(truth, scores):
    return scores - truth, np.ones_like(scores)


@pytest.mark.parametrize("objective", [None, _squared_error])
def test_a_booster_under_way_needs_no_more_memory(objective):
    model = regressor(
        BT, n_estimators=24, max_depth=4, min_child_weight=30, objective=objective, early_stopping_rounds=99
    )
    rows, watched = (X[:200, :3], Y[:200]), [(X[200:300, :3], Y[200:300])]
    expected = clone(model).set_params(device="cpu").fit(*rows, eval_set=watched)
    with emulated_gpu() as gpu:

        def take_room(_):
            if gpu.launches_of["partition_wave"]:
                gpu.memory_bytes = 0

        gpu.on_allocation = take_room
        model.set_params(device="cuda").fit(*rows, eval_set=watched)
    assert gpu.n_refusals and same_model(model, expected) and model.evals_result_ == expected.evals_result_


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.parametrize("name", MODELS)
def test_memory_is_given_back_while_the_error_is_still_held(name, failure):
    def fail_late(_):
        if gpu.launches_of["draw_rows"] or (gpu.launches_of["encode_cells"] and gpu.used_bytes > 900_000):
            raise failure

    with emulated_gpu() as gpu:
        gpu.on_allocation = fail_late
        with pytest.raises(failure) as caught:
            fit(name, device="cuda")
        assert caught.value.__traceback__ and gpu.peak_bytes and gpu.taken_bytes == 0


def test_a_hundred_fits_of_a_grid_search_and_cross_validation_leave_nothing():
    with emulated_gpu() as gpu:
        grid = {"random_state": range(50)}
        GridSearchCV(regressor(RF, n_estimators=1, max_depth=1, device="cuda"), grid, cv=2).fit(X[:8, :1], Y[:8])
        assert gpu.launches_of["draw_rows"] > 100 and gpu.taken_bytes == 0
        gpuens.cv(regressor(BT, n_estimators=1, device="cuda"), X[:20, :1], Y[:20], cv=2)
        assert gpu.taken_bytes == 0


def test_an_array_that_outlives_its_job_is_given_back_by_the_next():
    with emulated_gpu() as gpu:
        with memory.device_memory(None):
            memory.free_bytes(gpu.cupy)
            kept = gpu.cupy.empty(999, np.uint8)
        del kept
        assert gpu.taken_bytes == 999
        regressor(RF, n_estimators=1, device="cuda").fit(X[:8, :1], Y[:8])
        assert gpu.taken_bytes == 0 and not memory._lingering


def test_prediction_streams_rows_and_trees(monkeypatch):
    monkeypatch.setattr(devices, "_GPU_PREDICT_WORK", 0)
    rows = np.tile(X[:, :3], (3, 1))
    model = regressor(RF, n_estimators=24, max_leaf_nodes=400, device="cpu").fit(X[:, :3], Y)
    expected, values = model.predict(rows), explained(model, rows[:2]).values
    with emulated_gpu() as gpu:
        assert_array_equal(model.set_params(device="auto", memory_limit=100_000).predict(rows), expected)
        assert gpu.peak_bytes < 100_000 < min(rows.nbytes, sum(tree.nbytes for tree in model._trees))
        assert gpu.launches_of["add_trees"] > 12 and gpu.taken_bytes == 0
        assert_array_equal(explained(model, rows[:2]).values, values)  # too large for this GPU, so on the CPU


def test_a_real_gpu_keeps_within_the_limit_too(cupy):
    model = fit("forest", device="cuda", memory_limit=3_000_000)
    assert same_model(model, fit("forest", device="cpu"))
    with pytest.raises(MemoryError, match="has 1,000 free"):
        fit("forest", device="cuda", memory_limit=1000)
    assert runtime.start(None).free_bytes() > 3_000_000
