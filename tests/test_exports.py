"""Each export is run in its own library, with missing values, categories and values at thresholds."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

import gpuens
from gpuens.export import onnx_inputs, onnx_model, to_encoder, to_onnx, to_sklearn, to_treelite
from tests.helpers import BT, ET, GB, RF, classifier, messy_table, regressor, start_python
from tests.models import MODELS, SUMS, both_tables, fitted, hard_rows, table

onnx, onnxruntime, treelite = map(pytest.importorskip, ("onnx", "onnxruntime", "treelite"))
CLOSE = {"rtol": 1e-12, "atol": 1e-13}
NOT_FOR_SKLEARN = {"samme_r": "SAMME.R"} | dict.fromkeys(
    ["boosted_outputs", "boosted_vector_outputs", "boosted_flags"], "one output"
)


def run_onnx(model, inputs):
    exported = to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    return onnxruntime.InferenceSession(exported.SerializeToString()).run(None, inputs)


def by_output(model, X):
    """Return each output's probabilities."""
    shares = model.predict_proba(X)
    if model.n_outputs_ == 1 or isinstance(shares, list):
        return shares if isinstance(shares, list) else [shares]
    return [np.c_[1 - own, own] for own in shares.T]


def raw_inputs(X):
    """Make the inputs as a program with no gpuens would."""
    if isinstance(X, np.ndarray):
        return {"X": X}
    columns = {"shop": X.shop.fillna("no shop"), "day": X.day.to_numpy("M8[s]").view(int), "code": X.code.astype(int)}
    return {
        name: np.array(columns.get(name, X[name]), object if name in ("shop", "label") else float)[:, None]
        for name in X
    }


def assert_onnx_agrees(model, X, inputs):
    results = run_onnx(model, inputs)
    if not hasattr(model, "classes_"):
        assert_allclose(results[0], model.predict(X).reshape(X.shape[0], -1), **CLOSE)
        return
    labels = model.predict(X).reshape(X.shape[0], -1).T
    for output, expected in enumerate(by_output(model, X)):
        is_clear = (expected > expected.max(axis=1, keepdims=True) - 1e-12).sum(axis=1) == 1
        assert_array_equal(results[2 * output][is_clear], labels[output][is_clear])
        assert_allclose(results[2 * output + 1], expected, **CLOSE)


@both_tables
@pytest.mark.parametrize("name", MODELS)
def test_onnx_predicts_the_same_from_raw_columns(name, kind):
    model = fitted(name, kind)
    X = hard_rows(model, kind)
    assert_onnx_agrees(model, X, raw_inputs(X))
    assert_onnx_agrees(model, X, onnx_inputs(model, X))


@both_tables
@pytest.mark.parametrize("name", SUMS)
def test_treelite_predicts_the_same_from_the_encoder(name, kind):
    model = fitted(name, kind)
    X, exported = hard_rows(model, kind), treelite.Model.deserialize_bytes(to_treelite(model).serialize_bytes())
    given = treelite.gtil.predict(
        exported, X if kind == "numbers" else pickle.loads(pickle.dumps(to_encoder(model))).transform(X)
    )
    if not hasattr(model, "classes_"):
        assert_allclose(given[:, :, 0], model.predict(X).reshape(len(X), -1), **CLOSE)
        return
    close = {"rtol": 1e-6} if "softmax" in exported.dump_as_json() else CLOSE  # which Treelite does in float32
    for output, expected in enumerate(by_output(model, X)):
        assert_allclose(given[:, output, : expected.shape[1]], expected[:, -given.shape[2] :], **close)


def test_the_frames_reach_every_way_of_encoding_a_category():
    boosted, forest = fitted("boosted", "frame"), fitted("forest", "frame")
    used = boosted._schema.origins[np.unique(np.concatenate(boosted._trees)["feature"].clip(0) >> 1)]
    pairs = {
        (first in boosted._schema.levels, second in boosted._schema.levels) for first, second in used if first != second
    }
    assert pairs == {(True, True), (True, False)}
    assert np.concatenate(forest._trees)["feature"].max() >> 1 >= forest.n_features_in_


@pytest.mark.parametrize("name", [name for name in MODELS if name not in NOT_FOR_SKLEARN])
def test_scikit_learn_predicts_the_same_with_no_gpuens(name):
    model = fitted(name, "numbers")
    X, pickled = hard_rows(model, "numbers"), pickle.dumps(to_sklearn(model))
    twin = pickle.loads(pickled)
    assert b"gpuens" not in pickled
    assert type(twin).__name__ == type(model).__name__.replace("BoostedTrees", "HistGradientBoosting")
    if not twin.__sklearn_tags__().input_tags.allow_nan:
        with pytest.raises(ValueError, match="NaN"):
            twin.predict(X)
        X = np.nan_to_num(X)
    if not hasattr(model, "classes_"):
        assert_allclose(twin.predict(X), model.predict(X), **CLOSE)
        return
    assert_array_equal(twin.predict(X), model.predict(X))
    for given, expected in zip(
        by_output(twin, X) if model.n_outputs_ > 1 else [twin.predict_proba(X)], by_output(model, X), strict=True
    ):
        assert_allclose(given, expected, **CLOSE)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("family", [RF, ET])
def test_a_large_forest_on_awkward_numbers_goes_to_all_three(family, dtype):
    X, y = messy_table(np.random.default_rng(0), 40_000, 6, 0)
    X, model = X.astype(dtype), regressor(family, n_estimators=2, monotonic_cst=[0, 0, 0, 0, 0, 1])
    expected = model.fit(X[::2], y[::2]).predict(X)
    assert_allclose(to_sklearn(model).predict(X), expected, **CLOSE)
    assert_allclose(treelite.gtil.predict(to_treelite(model), X).ravel(), expected, **CLOSE)
    assert_onnx_agrees(model, X, {"X": X.astype(float)})


@pytest.mark.parametrize("family", [RF, ET, "Bagging"])
def test_numbers_that_float32_would_blur_reach_scikit_learn_through_their_ranks(family):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(40.75, 0.003, 1500).round(7), rng.normal(size=1500), 1.7e9 + rng.integers(0, 900, 1500)]
    X[::9, 0], y = np.nan, rng.normal(size=1500)
    model = regressor(family, n_estimators=3).fit(pd.DataFrame(X, columns=list("abc")), y)
    nodes, pickled = np.concatenate(model._trees), pickle.dumps(to_sklearn(model))
    for column in 0, 2:
        at = rng.choice(nodes["value"][(nodes["feature"] >> 1 == column) & (nodes["value"] < np.inf)], 900)
        X[:900, column] = np.nextafter(at, at + rng.integers(-1, 2, 900))
    X = pd.DataFrame(X, columns=list("abc"))
    assert b"gpuens" not in pickled
    assert_allclose(pickle.loads(pickled).predict(X[["c", "a", "b"]]), model.predict(X), **CLOSE)


def test_scikit_learn_gets_the_fit_and_not_later_parameters():
    X, y = np.nan_to_num(table("numbers")[0]), table("numbers")[1]["flag"]
    model = classifier(GB, n_estimators=300, n_iter_no_change=1).fit(X, y).set_params(loss="exponential")
    assert_allclose((twin := to_sklearn(model)).predict_proba(X), model.predict_proba(X), **CLOSE)
    assert twin.n_estimators == model.n_estimators_ < 300


def test_a_chain_of_splits_and_a_sparse_table():
    X = scipy.sparse.eye(600, format="csr")
    model = gpuens.DecisionTreeRegressor().fit(X, 1.5 ** -np.arange(600) + np.arange(600) % 2)
    assert model.get_depth() > 200
    assert_onnx_agrees(model, X, onnx_inputs(model, X))
    assert_allclose(treelite.gtil.predict(to_treelite(model), to_encoder(model).transform(X)).ravel(), model.predict(X))
    assert_array_equal(to_sklearn(model).predict(X), model.predict(X))


@pytest.mark.parametrize("family", [RF, BT])
@pytest.mark.parametrize(
    "levels",
    [
        [1, 5, 9, 12],
        [2**60 + 1, 2**60 + 2, 3, 4],
        [0.5, 1.5, -2.0, 0.0],
        [1, "two", 3.5, "None"],
        ["", " ", "?", "a b"],
    ],
    ids=str,
)
def test_onnx_takes_levels_of_any_type(levels, family):
    picks = np.arange(300) % 5
    X = pd.DataFrame(
        {"c": pd.Categorical(np.array([*levels, None], object)[picks]), "ids": [f"id{at}" for at in range(300)]}
    )
    model = regressor(family).fit(X, picks**2)
    assert len(np.unique(model.predict(X))) == 5
    assert_onnx_agrees(model, X, onnx_inputs(model, X))


def test_codes_in_an_array_stay_one_input():
    X = np.c_[np.arange(300) % 7 * 3.0, np.arange(300) % 4]
    model = regressor(BT, categorical_features=[0]).fit(X, X[:, 0] % 2 + X[:, 1])
    X[:3, 0] = np.nan, 1.0, -0.0
    assert_onnx_agrees(model, X, {"X": X})


def test_onnx_strips_spaces_and_fails_on_white_space_that_it_cannot_strip():
    model = regressor(RF).fit(pd.DataFrame({"town": ["New York", "Oslo", "Lima"] * 20}), [1, 2, 3] * 20)
    assert run_onnx(model, {"town": np.c_[["  New York ", "Oslo ", " Lima"]].astype(object)})[0].ravel().tolist() == [
        1,
        2,
        3,
    ]
    assert_onnx_agrees(model, pd.DataFrame({"town": [None]}), {"town": np.array([[""]], object)})
    for padded in "Oslo\t", "\N{NO-BREAK SPACE}Oslo", " Oslo\r\n ":
        with pytest.raises(Exception, match=r"Strip the tabs.* of 'town'"):
            run_onnx(model, {"town": np.array([[padded]], object)})


@pytest.mark.parametrize(
    "labels", [["b", "a"], [3.0, 1.0], np.array([2, 1], np.uint8), np.array(["b", "a"], object)], ids=repr
)
def test_onnx_gives_the_labels(labels):
    X = np.arange(20.0)[:, None] % 2
    assert run_onnx(classifier(RF).fit(X, np.tile(labels, 10)), {"X": X})[0].tolist() == list(labels) * 10


def test_a_model_that_was_continued_at_another_rate_and_names_reach_scikit_learn():
    X, targets = table("numbers")
    X = pd.DataFrame(np.nan_to_num(X), columns=list("abcde"))
    model = regressor(GB, n_estimators=3, init=LinearRegression(), warm_start=True).fit(X, targets["number"])
    twin = to_sklearn(model.set_params(n_estimators=6, learning_rate=0.05).fit(X, targets["number"]))
    assert_allclose(twin.predict(X), model.predict(X), atol=1e-6)  # scikit-learn gives init float32
    assert twin.feature_names_in_.tolist() == list("abcde")


@pytest.mark.parametrize("kind", [gpuens.VotingClassifier, gpuens.StackingClassifier])
def test_a_vote_or_a_stack_goes_to_scikit_learn_with_its_members(kind):
    X, y = np.nan_to_num(table("numbers")[0]), table("numbers")[1]["label"]
    model = kind(
        [("forest", classifier(RF)), ("none", "drop"), ("line", LogisticRegression()), ("boosted", classifier(BT))]
    )
    twin = to_sklearn(model.fit(X, y))
    assert type(twin) is getattr(sklearn.ensemble, kind.__name__)
    assert b"gpuens" not in pickle.dumps(twin)
    assert_allclose(twin.transform(X), model.transform(X), **CLOSE)
    assert_array_equal(twin.predict(X), model.predict(X))


@pytest.mark.parametrize(("name", "reason"), NOT_FOR_SKLEARN.items())
def test_scikit_learn_is_refused_what_it_cannot_express(name, reason):
    with pytest.raises(ValueError, match=reason):
        to_sklearn(fitted(name, "numbers"))


def test_other_refusals_name_their_reason(monkeypatch):
    X, y = np.arange(40.0)[:, None], np.arange(40.0)
    with pytest.raises(ValueError, match="Column 'shop' holds categories"):
        to_sklearn(fitted("forest", "frame"))
    with pytest.raises(ValueError, match="float32 cannot tell apart"):
        to_sklearn(regressor(GB).fit(X + 1.7e9, y))
    with pytest.raises(ValueError, match="weighted median"):
        to_treelite(fitted("r2", "numbers"))
    for export in to_onnx, to_treelite:
        with pytest.raises(ValueError, match="its init, LinearRegression"):
            export(regressor(GB, init=LinearRegression()).fit(X, y))
    for export in to_onnx, to_treelite, to_sklearn:
        with pytest.raises(ValueError, match="members of this BaggingRegressor are LinearRegression"):
            export(gpuens.BaggingRegressor(LinearRegression()).fit(X, y))
        with pytest.raises(TypeError, match="last step"):
            export(make_pipeline(regressor(RF)).fit(X, y))
        with pytest.raises(NotFittedError):
            export(regressor(RF))
    monkeypatch.setattr(onnx_model, "_MOST_BYTES", 1000)
    with pytest.raises(ValueError, match="at most 2 GB"):
        to_onnx(fitted("forest", "numbers"))


def test_the_encoder_takes_device_input(cupy):
    X = np.c_[np.arange(300) % 7 * 3.0, np.arange(300) % 4]
    encoder = to_encoder(regressor(BT, categorical_features=[0], device="cpu").fit(X, X[:, 0] % 2))
    assert_array_equal(encoder.transform(cupy.asarray(X)), encoder.transform(X))


def test_importing_loads_no_optional_package():
    optional = {"matplotlib", "onnx", "onnxruntime", "shap", "treelite", "cupy", "dask", "distributed"}
    code = f"gpuens.explain, gpuens.export, gpuens.plot\nprint(sorted(sys.modules.keys() & {optional}))"
    assert start_python(code).communicate()[0] == "[]\n"
