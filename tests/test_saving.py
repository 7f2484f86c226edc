"""A saved or pickled model comes back whole, and a damaged file is refused."""

import json
import os
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import sklearn.ensemble
from numpy.testing import assert_array_equal, assert_equal
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier

import gpuens
from gpuens.check import same_model
from gpuens.model import files
from tests.helpers import ADA, BT, ET, GB, RF, classifier, forest, messy_table, outputs, regressor, sales_frame

FRAME, Y = sales_frame(150)
RANKS = Y.argsort().argsort()
MODELS = {
    "regressor": (regressor(RF, n_estimators=25, oob_score=True, monotonic_cst={"price": 1}), Y),
    "medians": (regressor(ET, criterion="absolute_error", max_depth=3), np.c_[Y, -Y]),
    "quantiles": (regressor(RF, n_estimators=3, quantiles=True), Y),
    "binary": (classifier(ET, class_weight={True: 3.5, False: 1}, max_depth=4), RANKS > 50),
    "text_labels": (classifier(RF, max_leaf_nodes=5, categorical_features=["count"]), np.array(list("añb"))[RANKS % 3]),
    "date_labels": (classifier(RF, random_state=np.random.RandomState(1)), (RANKS % 3).astype("M8[D]")),
    "one_class": (classifier(RF), np.ones(150, np.uint8)),
    "two_outputs": (classifier(RF, n_estimators=25, oob_score=True, min_samples_leaf=4), RANKS[:, None] % [2, 3]),
    "boosted": (classifier(BT, n_estimators=4, early_stopping_rounds=2, eval_metric=["merror"]), RANKS % 3),
    "vectors": (gpuens.BoostedTreesClassifier(n_estimators=5, categorical_features=["count"]), FRAME["count"] % 3),
    "counts": (regressor(BT, n_estimators=3, objective="count:poisson"), np.c_[RANKS, RANKS % 2]),
    "classic": (classifier(GB, n_estimators=3, loss="exponential", subsample=0.5), RANKS > 50),
    "samme": (classifier(ADA, estimator=DecisionTreeClassifier(max_depth=2)), RANKS // 50),
    "r2": (regressor(ADA), Y),
    "patches": (regressor("Bagging", bootstrap=False, max_samples=0.5, max_features=3), Y),
    "tree": (gpuens.DecisionTreeClassifier(), RANKS // 30),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gpuens"


def state(model):
    found = {name: repr(value) if name == "estimator" else value for name, value in vars(model).items()}
    return {name: found[name] for name in found.keys() - {"_forest", "_boosted", "_schema", "random_state"}}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_model_comes_back_whole(name, weighted, path):
    model, y = MODELS[name]
    model.fit(FRAME, y, np.arange(150) % 4 / 3 if weighted else None).save(path)
    joblib.dump(model, path.with_suffix(".joblib"))
    for copy in gpuens.load(path), pickle.loads(pickle.dumps(model)), joblib.load(path.with_suffix(".joblib"), "r"):
        assert type(copy) is type(model)
        assert same_model(copy, model)
        assert_equal(state(copy), state(model))
        assert_equal(outputs(copy, FRAME), outputs(model, FRAME))
        assert_array_equal(copy.predict(FRAME), model.predict(FRAME), strict=True)
        assert_equal(getattr(copy, "estimators_samples_", None), getattr(model, "estimators_samples_", None))


def test_a_loaded_model_can_be_grown_further(path):
    regressor(RF, n_estimators=4).fit(FRAME, Y).save(path)
    longer = gpuens.load(path).set_params(warm_start=True, n_estimators=15).fit(FRAME, Y)
    assert same_model(longer, regressor(RF).fit(FRAME, Y))


@pytest.mark.parametrize("saved", sorted(Path(__file__).with_name("saved").glob("*.gpuens")), ids=lambda p: p.stem)
def test_a_file_of_each_format_still_gives_its_predictions(saved):
    model, expected = gpuens.load(saved), json.loads(saved.with_suffix(".json").read_text(encoding="utf-8"))
    frame = pd.DataFrame(expected["X"]).astype({"day": "M8[s]", "wait": "m8[s]"})
    assert model.predict(frame).tolist() == expected["predictions"]
    assert list(getattr(model, "feature_importances_", [])) == expected["importances"]
    assert getattr(model, "oob_score_", None) == expected["oob_score"]
    assert "quantiles" not in expected or model.predict_quantiles(frame, [0.2, 0.8]).tolist() == expected["quantiles"]


def test_the_current_format_has_a_fixture():
    assert list(Path(__file__).with_name("saved").glob(f"v{files.FORMAT}-*.gpuens"))


@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("params", [{}, {"min_samples_leaf": 10}], ids=["full", "leaves_of_10"])
def test_a_model_is_under_a_quarter_of_scikit_learns_size(n_classes, params, path):
    X, y = messy_table(np.random.default_rng(0), 4000, 5, n_classes)
    model = forest(RF, n_classes, **params).fit(X, y)
    model.save(path)
    peer = getattr(sklearn.ensemble, type(model).__name__)(15, random_state=0, **params).fit(X, y)
    assert 4 * max(path.stat().st_size, len(pickle.dumps(model))) < len(pickle.dumps(peer))


def test_a_cut_or_changed_file_is_refused(path):
    classifier(RF, n_estimators=2, max_depth=2).fit(FRAME, RANKS % 3).save(path)
    whole = path.read_bytes()
    for place in range(0, len(whole), 7):
        for content in whole[:place], whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]:
            path.write_bytes(content)
            with pytest.raises(ValueError, match=r"model\.gpuens (is not a whole|has format)"):
                gpuens.load(path)


def spoil(value, rng):
    """Return JSON with one value replaced."""
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        key = rng.choice(list(value)) if isinstance(value, dict) else rng.integers(len(value))
        value[key] = spoil(value[key], rng)
        return value
    return [None, -1, 0, 1, 3, 2**70, 0.5, "x", [], {}][rng.integers(10)]


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize(
    "name", ["medians", "text_labels", "two_outputs", "quantiles", "boosted", "vectors", "classic", "samme", "r2"]
)
def test_an_edited_file_with_a_right_checksum_never_crashes(name, path):
    model, y = MODELS[name]
    model.fit(FRAME, y, np.arange(150) % 4).save(path)
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(250):
        description, arrays = files.read_file(whole)
        key = rng.choice(["tags", "sizes", "outputs", *sorted(arrays)])
        array = arrays[key].astype(np.promote_types(arrays[key].dtype, np.int64))
        array[rng.integers(len(array))] = rng.choice([-(2**31), -1, 0, 1, 2, 40, 2**31 - 1])
        if rng.random() < 0.3:
            params = description.pop("params")  # a wrong one is refused when it is used, as in any estimator
            description = spoil(description, rng)
            description = description | {"params": params} if isinstance(description, dict) else description
        else:
            arrays[key] = array[:-1] if rng.random() < 0.2 else array
        files.write_file(path, description, arrays)
        try:
            loaded = gpuens.load(path)
            assert len(loaded.predict(FRAME)) == len(loaded._leaves(FRAME)) == 150
            assert name != "quantiles" or len(loaded.predict_quantiles(FRAME, [0, 1])) == 150
        except ValueError:
            refused += 1
    assert refused > 80


def test_other_files_and_newer_formats_are_named(path, monkeypatch):
    safetensors.numpy.save_file({"weights": np.ones(3)}, path)
    with pytest.raises(ValueError, match="something else wrote it"):
        gpuens.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT", 99)
        regressor(RF).fit(FRAME, Y).save(path)
    with pytest.raises(ValueError, match="format 99, from a newer gpuens"):
        gpuens.load(path)


def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch):
    def disk_full(_):
        raise OSError("No space left on device")

    path.write_bytes(b"earlier")
    with pytest.raises(NotFittedError):
        regressor(RF).save(path)
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        regressor(RF).fit(FRAME, Y).save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"earlier"]


def test_code_is_never_saved(path):
    class Mine(gpuens.RandomForestRegressor):
        pass

    with pytest.raises(ValueError, match="subclass Mine"):
        Mine(2).fit(FRAME, Y).save(path)
    for model in regressor(ADA, estimator=DummyRegressor()), regressor(GB, init=DummyRegressor()):
        with pytest.raises(ValueError, match="Use pickle or joblib"):
            model.fit(FRAME, Y).save(path)
    with pytest.warns(UserWarning, match="holds no code"):
        regressor(RF, n_estimators=25, oob_score=lambda truth, predicted: 0.25).fit(FRAME, Y).save(path)
    assert (gpuens.load(path).oob_score, gpuens.load(path).oob_score_) == (True, 0.25)
