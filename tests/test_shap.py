"""SHAP values equal their definition and the shap package's, add up, and are the same on both devices."""

import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

import gpuens
from gpuens.explain import Explanation, shap_values
from gpuens.export import to_sklearn
from gpuens.model import additive, shapley
from gpuens_kernels.cpu import games
from gpuens_kernels.cuda.limits import Limits, forced_limits
from tests.helpers import BT, GB, RF, classifier, messy_table, regressor
from tests.models import MODELS, SUMS, both_tables, fitted, hard_rows, raw_prediction, table
from tests.oracles.shapley import brute_force


def assert_adds_up(model, X, atol=1e-11):
    result = shap_values(model, X)
    assert result.values.shape[:2] == X.shape
    assert_allclose(result.base_values + result.values.sum(axis=1), raw_prediction(model, X), rtol=0, atol=atol)
    return result


@both_tables
@pytest.mark.parametrize("name", SUMS)
def test_values_add_up_to_the_raw_prediction(name, kind):
    model = fitted(name, kind)
    result = assert_adds_up(model, hard_rows(model, kind))
    assert len(result.feature_names) == model.n_features_in_
    assert result.values.ndim == 2 or len(result.output_names) == result.values.shape[2]


@both_tables
@pytest.mark.parametrize(
    "name",
    [
        "extra_medians",
        "extra_labels",
        "tree",
        "classic_classes",
        "boosted",
        "boosted_outputs",
        "boosted_vectors",
        "samme",
    ],
)
def test_values_equal_brute_force(name, kind):
    model = fitted(name, kind)
    X, total = hard_rows(model, kind)[897:903], model._additive()
    expected = [brute_force(total.trees, total.width, row, model._schema.origins) for row in model._encoded(X)]
    assert_allclose(shap_values(model, X).values, np.squeeze(expected) / total.divisor, atol=1e-12)


@pytest.mark.parametrize("name", ["forest", "forest_binary", "forest_classes", "extra_outputs", "tree"])
def test_values_equal_the_shap_packages_on_an_exported_forest(name):
    shap, model = pytest.importorskip("shap"), fitted(name, "numbers")
    X = table("numbers", 1)[0][:60].astype(np.float32)
    ours, theirs = shap_values(model, X), shap.TreeExplainer(to_sklearn(model))(X)
    assert_allclose(ours.values, theirs.values, atol=1e-10)
    assert_allclose(ours.base_values, theirs.base_values, atol=1e-10)


@pytest.mark.parametrize("name", ["boosted", "boosted_binary", "boosted_classes"])
def test_values_equal_the_shap_packages_on_an_exported_booster(name):
    shap, model, X = pytest.importorskip("shap"), fitted(name, "numbers"), table("numbers", 1)[0][:60]
    assert_allclose(shap_values(model, X).values, shap.TreeExplainer(to_sklearn(model))(X).values, atol=1e-6)


def test_a_path_of_hundreds_of_columns_is_exact(device, monkeypatch):
    X = scipy.sparse.eye(300, format="csr")
    model = gpuens.DecisionTreeRegressor(device="cpu").fit(X, np.arange(300) % 2 + np.arange(300) / 1e4)
    assert model.get_depth() > 140
    rows = X[[0, 1, 150, 299]].toarray() + np.tri(4, 300, 200) * (np.arange(300) % 3 == 0)
    given = shap_values(model, sys.modules["cupy"].asarray(rows) if device == "cuda" else rows)
    monkeypatch.setattr(games, "_count_points", lambda n_players: n_players // 2 + 1)
    del model._trees.games
    assert_allclose(given.values, assert_adds_up(model, rows).values, atol=1e-13)
    assert_allclose(assert_adds_up(model, X).values[:5], shap_values(model, X[:5].toarray()).values, rtol=0, atol=0)


@pytest.mark.parametrize(("offset", "scale"), [(1e12, 1.0), (0.0, 1e-200), (0.0, 1e250)])
def test_values_keep_their_precision_at_any_offset_and_scale(offset, scale):
    X, y = table("numbers")[0], np.round(table("numbers")[1]["number"] * 8)
    plain, moved = (
        regressor(RF, n_estimators=2).fit(X, target) for target in (y, y * 2.0 ** round(np.log2(scale)) + offset)
    )
    given = shap_values(moved, X[:50]).values / 2.0 ** round(np.log2(scale))
    assert_allclose(given, shap_values(plain, X[:50]).values, atol=1e-12)


def test_a_column_that_no_tree_splits_gets_exactly_zero():
    X, y = messy_table(np.random.default_rng(0), 300, 7, 0)
    assert not assert_adds_up(regressor(RF).fit(X, y), X).values[:, 5].any()


def test_threads_rows_and_batches_change_nothing(monkeypatch):
    X, model = (
        table("numbers")[0],
        clone(MODELS["classic_classes"][0]).fit(*(table("numbers")[0], table("numbers")[1]["label"])),
    )
    whole = shap_values(model.set_params(n_jobs=1), X).values
    for rows in slice(1), slice(7), slice(9), slice(None):
        assert_array_equal(shap_values(model.set_params(n_jobs=3), X[rows]).values, whole[rows])
    monkeypatch.setattr(additive, "BATCH_NUMBERS", 60)
    monkeypatch.setattr(shapley, "_KEPT_NUMBERS", 0)
    assert_allclose(assert_adds_up(model, X).values, whole, atol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["forest_classes", "forest_of_leaves", "classic_classes", "samme_binary"])
def test_cuda_equals_cpu(name, dtype, cupy):
    model = fitted(name, "numbers")
    X = hard_rows(model, "numbers")[880:920].astype(dtype)
    with forced_limits(Limits(stream_bytes=1)):
        on_gpu = shap_values(model, cupy.asarray(X))
    assert_array_equal(on_gpu.values, shap_values(model, X).values)


def test_cuda_equals_cpu_for_combinations_and_host_rows(cupy, monkeypatch):
    model, X = clone(MODELS["boosted"][0]), table("frame")[0]
    on_cpu = shap_values(model.set_params(device="cpu").fit(X, table("frame")[1]["number"]), X[:70])
    monkeypatch.setattr("gpuens.data.devices._GPU_PREDICT_WORK", 0)
    monkeypatch.setattr("gpuens_kernels.cpu.backend.shapley_values", None)
    with forced_limits(Limits(stream_bytes=20_000)):
        assert_array_equal(shap_values(model.set_params(device="auto"), X[:70]).values, on_cpu.values)


def test_a_mean_of_models_has_the_mean_of_their_values():
    X, targets = table("frame")
    members = [("forest", regressor(RF)), ("none", "drop"), ("boosted", regressor(BT))]
    assert_adds_up(gpuens.VotingRegressor(members, weights=[1, 5, 3]).fit(X, targets["number"]), X[:50])
    members = [("forest", classifier(RF)), ("bagged", classifier("Bagging"))]
    result = assert_adds_up(gpuens.VotingClassifier(members, voting="soft").fit(X, targets["label"]), X[:50])
    assert list(result.output_names) == ["low", "mid", "高"]


def test_what_is_not_a_sum_of_trees_is_refused_with_the_reason():
    X, y = np.arange(40.0)[:, None], np.arange(40) % 2
    refused = {
        "weighted median": gpuens.AdaBoostRegressor(),
        "its init, LinearRegression": regressor(GB, init=LinearRegression()),
        "are LinearRegression": gpuens.BaggingRegressor(LinearRegression()),
        "a hard vote": gpuens.VotingClassifier([("a", classifier(RF))]),
        "a stack": gpuens.StackingRegressor([("a", regressor(RF))]),
        "member 'a'": gpuens.VotingClassifier([("a", classifier(GB))], voting="soft"),
    }
    for reason, model in refused.items():
        with pytest.raises(ValueError, match=reason):
            shap_values(model.fit(X, y), X)
    with pytest.raises(ValueError, match=r"infinity .* in column 0"):
        shap_values(regressor(RF).fit(X, y), X + np.inf)


def test_the_result_needs_no_shap_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    result = assert_adds_up(fitted("forest", "frame"), table("frame")[0][:20])
    assert isinstance(result, Explanation)
    assert result.display_data[:, 2].tolist() == table("frame")[0].label[:20].tolist()


@both_tables
def test_the_shap_packages_plots_take_the_result(kind):
    shap, pyplot = pytest.importorskip("shap"), pytest.importorskip("matplotlib.pyplot")
    X = table(kind)[0][:80]
    for result in shap_values(fitted("boosted", kind), X), shap_values(fitted("forest_classes", kind), X)[:, :, "mid"]:
        name = result.feature_names[2]
        drawn = {
            "bar": result,
            "beeswarm": result,
            "heatmap": result,
            "waterfall": result[0],
            "scatter": result[:, name],
        }
        for plot, part in [*drawn.items(), ("bar", result[0])]:
            getattr(shap.plots, plot)(part, show=False)
            assert any(name in text.get_text() for text in pyplot.gcf().findobj(pyplot.Text))
            pyplot.close("all")
