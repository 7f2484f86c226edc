"""A real local cluster gives the single machine's model, for any partitioning."""

import gc
import os
import signal
import threading
import time
import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.neighbors import KNeighborsRegressor

import gpuens
from gpuens.check import same_model
from tests.helpers import BT, ET, GB, RF, classifier, messy_table, outputs, regressor
from tests.models import table

dask, distributed, da, dd = map(pytest.importorskip, ("dask", "distributed", "dask.array", "dask.dataframe"))
FRAME, TARGETS = table("frame")
FRAME = FRAME.assign(
    paid=FRAME.price > 0, blank=np.nan, amount=FRAME["a[0]"].round(2).astype(str).where(FRAME.price > -1)
)
pytestmark = pytest.mark.filterwarnings("ignore:Computing mixed")
CUTS = [0, 0, 3, 900, 900, 1499, 1500, 1500]
WEIGHTS = np.arange(1500) % 4 / 3


def start(n_workers=2, **changes):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    return distributed.Client(n_workers=n_workers, **options, **changes)


@pytest.fixture(scope="module")
def client():
    with start() as client:
        yield client


def uneven(frame):
    """Each partition knows only its own categories."""
    parts = [frame.iloc[begin:end] for begin, end in pairwise(CUTS)]
    if "code" in getattr(frame, "columns", ()):
        parts = [part.assign(code=part.code.cat.remove_unused_categories()) for part in parts]
    return dd.from_map(lambda index: parts[index], range(len(parts)), meta=frame.iloc[:0], enforce_metadata=False)


def assert_same_fit(model, lazy_X, y, weights=None, **params):
    X, (whole_y, whole_weights, whole) = lazy_X.compute(), dask.compute(y, weights, params)
    given, expected = (
        gpuens.dask.fit(model, lazy_X, y, weights, **params),
        clone(model).fit(X, whole_y, whole_weights, **whole),
    )
    assert same_model(given, expected)
    assert_equal(outputs(given, X), outputs(expected, X))
    for name in "device_", "evals_result_", "best_iteration_", "params_", "feature_names_in_", "estimators_samples_":
        assert_equal(getattr(given, name, None), getattr(expected, name, None))
    return given


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (gpuens.RandomForestClassifier(random_state=0), "label"),
        (regressor(ET, max_leaf_nodes=20, categorical_features=["paid"]), "numbers"),
        (classifier(RF, class_weight="balanced_subsample"), "flag"),
        (regressor("Bagging", max_features=0.5, bootstrap=False, max_samples=0.6), "number"),
        (gpuens.BoostedTreesRegressor(learning_rate=0.9), "number"),
        (gpuens.BoostedTreesClassifier(n_estimators=40, early_stopping_rounds=2, learning_rate=1), "label"),
        (classifier(BT, n_estimators=3, max_depth=7, subsample=0.6, colsample_bynode=0.5), "label"),
        (regressor(BT, n_estimators=3, max_depth=0, max_leaves=40, grow_policy="lossguide"), "numbers"),
        (regressor(BT, n_estimators=3, objective="count:poisson", monotone_constraints={"price": 1}), "count"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_sorted_uneven_frame_with_text_and_gaps_gives_the_same_model(client, model, target, weighted):
    order = np.argsort(TARGETS["number"])
    X, y = uneven(FRAME.iloc[order]), da.from_array(TARGETS[target][order], 700)
    given = assert_same_fit(model, X, y, uneven(pd.Series(WEIGHTS)) if weighted else None)
    assert not hasattr(model, "device_")
    assert not hasattr(given, "params_") or given._schema.summaries is not None


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("family", [RF, BT])
def test_a_long_array_in_any_chunks_with_outliers(client, family, dtype):
    X, y = messy_table(np.random.default_rng(0), 20_000, 40, 0)
    y[-1], lazy = 1e9, da.from_array(X.astype(dtype), ((0, 19_000, 1, 999), 7))
    assert_same_fit(regressor(family, n_estimators=2, categorical_features=[1], n_jobs=2), lazy, y)


def test_evaluation_sets_and_margins_here_or_there(client):
    y, margins = TARGETS["number"], TARGETS["count"] / 3
    sets = {
        "eval_set": [(FRAME[:99], y[:99]), (uneven(FRAME[::-1]), da.from_array(y[::-1] ** 2))],
        "sample_weight_eval_set": [None, WEIGHTS],
        "base_margin_eval_set": [margins[:99], da.from_array(margins)],
    }
    model = assert_same_fit(regressor(BT, early_stopping_rounds=2), uneven(FRAME), y, base_margin=margins, **sets)
    assert model.n_estimators_ < 30


@pytest.mark.parametrize("family", [RF, BT])
def test_fewer_rows_than_workers(client, family):
    assert_same_fit(regressor(family, n_estimators=2), da.ones((1, 2)), [3.0])


@pytest.mark.parametrize("target", ["label", "number", "numbers"])
def test_predictions_are_lazy_and_in_order(client, target):
    make, X = classifier if target == "label" else regressor, table("numbers")[0]
    for whole, lazy in (FRAME.set_axis(FRAME.index[::-1]), None), (X, da.from_array(X, (tuple(np.diff(CUTS)), 2))):
        model, lazy = make(RF).fit(whole, TARGETS[target]), uneven(whole) if lazy is None else lazy
        for method in ["predict", "predict_proba"][: 1 + (target == "label")]:
            result = getattr(gpuens.dask, method)(model, lazy).compute()
            assert_array_equal(result, getattr(model, method)(whole))
            assert whole is X or result.index.equals(whole.index)


def test_the_client_never_holds_x_and_the_workers_end_with_nothing(client):
    X = da.random.default_rng(0).random((40_000, 100), chunks=(10_000, 100))
    for model in regressor(RF, n_estimators=2, max_depth=2), regressor(BT, n_estimators=1):
        gpuens.dask.fit(model, X[:99], X[:99, 0])
        tracemalloc.start()
        gpuens.dask.fit(model, X, X[:, 0])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < X.nbytes / 3
    deadline = time.monotonic() + 20
    while any(left := client.run(_held).values()) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not any(left), left


def _held(dask_worker):
    gc.collect()
    boosters = [thread for thread in threading.enumerate() if thread.name.endswith("(_run)")]
    return [*dask_worker.data, *dask_worker.state.actors, *map(str, boosters)]


def test_the_users_own_data_and_another_default_client_are_left_alone(client):
    X = da.random.default_rng(0).random((1500, 3), chunks=500).persist()
    with distributed.Client(client.scheduler.address, set_as_default=False) as other:
        gpuens.dask.fit(regressor(BT, n_estimators=1), uneven(FRAME), TARGETS["number"], client=other)
    gpuens.dask.fit(regressor(BT, n_estimators=1), X, X[:, 0])
    time.sleep(0.5)
    assert {future.status for future in distributed.futures_of(X)} == {"finished"}


def test_errors_and_warnings_name_the_column(client):
    y = TARGETS["number"]
    with pytest.raises(ValueError, match=r"infinity .* column 'far'"):
        gpuens.dask.fit(regressor(RF), uneven(FRAME.assign(far=np.inf)), y)
    with pytest.warns(UserWarning, match="Column 'cost' is text"):
        gpuens.dask.fit(regressor(RF, n_estimators=1), uneven(FRAME.assign(cost=[f"${at}" for at in range(1500)])), y)
    with pytest.raises(ValueError, match="X has 1500, y 9"):
        gpuens.dask.fit(regressor(RF), uneven(FRAME), y[:9])
    with pytest.raises(RuntimeError, match=r"CUDA|GPU"):
        gpuens.dask.fit(regressor(BT, device="cuda:99", target_statistics=False), uneven(FRAME), y)


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (regressor(RF, oob_score=True), "oob_score=True"),
        (regressor(RF, quantiles=True), "quantiles=True"),
        (regressor(BT, warm_start=True), "warm_start=True"),
        (regressor(BT, objective="reg:absoluteerror"), "objective='reg:absoluteerror'"),
        (regressor(BT, objective=divmod), "objective=<built-in"),
        (gpuens.BaggingRegressor(KNeighborsRegressor()), "estimator=KNeighborsRegressor"),
        (regressor(GB), "not GradientBoostingRegressor"),
    ],
    ids=str,
)
def test_what_cannot_be_distributed_is_refused_by_name(model, named):
    with pytest.raises(ValueError, match=named):
        gpuens.dask.fit(model, da.ones((9, 2)), np.arange(9))


def test_a_killed_workers_trees_are_regrown_and_a_booster_says_so(monkeypatch):
    X, y = messy_table(np.random.default_rng(0), 20_000, 7, 0)
    model, lazy, killed = regressor(RF, n_estimators=32), da.from_array(X, (5000, 7)), []

    def kill(*_):
        if not killed:
            killed.append(os.kill(min(client.run(os.getpid).values()), signal.SIGKILL))

    with start() as client:
        with monkeypatch.context() as patch:
            patch.setattr("gpuens.training.monitoring.require_memory", kill)  # which follows the first trees
            given = gpuens.dask.fit(model, lazy, y, client=client)
        assert killed.pop() is None and same_model(given, model.fit(X, y))
        client.wait_for_workers(2)
        with pytest.raises(RuntimeError, match="worker was lost"):
            gpuens.dask.fit(regressor(BT, callbacks=[kill]), lazy, y, client=client)
        client.wait_for_workers(2)
        assert_same_fit(regressor(BT, n_estimators=2), lazy, y)


@pytest.mark.parametrize(
    "model",
    [
        regressor(RF, n_estimators=2, max_depth=4),
        classifier(BT, n_estimators=2, max_depth=0, max_leaves=9, grow_policy="lossguide", subsample=0.8),
        classifier(BT, n_estimators=2, grow_policy="symmetric", multi_strategy="multi_output_tree"),
    ],
    ids=["forest", "leaves", "symmetric"],
)
def test_workers_with_gpus_give_the_cpus_model(model, cupy):
    """These workers are threads, so that they see the emulator."""
    X, y = messy_table(np.random.default_rng(0), 400, 5, 3)
    with start(3, processes=False, protocol="tcp") as client:
        given = gpuens.dask.fit(model.set_params(device="cuda"), da.from_array(X, 150), y, client=client)
    assert given.device_ == "cuda:0"
    assert same_model(given, model.set_params(device="cpu").fit(X, y))
