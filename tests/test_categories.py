"""Columns of categories need no preprocessing, and leak no target."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuens
from gpuens.check import same_model
from tests.helpers import RF, both_families, classifier, forest, outputs, regressor


def names(codes):
    return np.char.add("level ", codes.astype(str))


def test_one_split_separates_any_two_groups_of_common_levels(device):
    rng = np.random.default_rng(0)
    codes, is_high = rng.integers(0, 12, 1200), rng.random(12) < 0.5
    frame = pd.DataFrame({"shop": names(codes)})
    stump = gpuens.DecisionTreeClassifier(max_depth=1, device=device).fit(frame, is_high[codes])
    assert_array_equal(stump.predict(frame), is_high[codes])


@both_families
@pytest.mark.parametrize("n_classes", [0, 2, 9])
def test_thousands_of_levels_are_learned(family, n_classes):
    rng = np.random.default_rng(1)
    codes, of_level = rng.integers(0, 2000, 30_000), rng.integers(0, n_classes or 100, 2000)
    frame, y = pd.DataFrame({"item": names(codes)}), of_level[codes]
    assert forest(family, n_classes).fit(frame[:25_000], y[:25_000]).score(frame[25_000:], y[25_000:]) > 0.99


@pytest.mark.parametrize("repeats", [1, 3, 60], ids=["ids", "rare_levels", "common_levels"])
def test_a_column_that_says_nothing_neither_inflates_the_out_of_bag_score_nor_wrecks_the_test_score(repeats):
    rng = np.random.default_rng(2)
    plain = pd.DataFrame(rng.normal(size=(9000, 4)), columns=list("abcd"))
    y = plain.a + plain.b + rng.normal(size=9000) > 0
    frame = plain.assign(customer=names(rng.permutation(9000) // repeats))
    base, model = (classifier(RF, n_estimators=60, oob_score=True).fit(X[:6000], y[:6000]) for X in (plain, frame))
    assert model.oob_score_ < base.oob_score_ + 0.01
    assert model.score(frame[6000:], y[6000:]) > base.score(plain[6000:], y[6000:]) - 0.015


def test_an_unseen_level_is_missing():
    frame = pd.DataFrame({"city": ["Oslo", "Lima", "Pune", None] * 30})
    model = regressor(RF).fit(frame, [1, 2, 3, 9] * 30)
    assert_allclose(model.predict(pd.DataFrame({"city": ["Pune", "Kobe", None, "Oslo"]})), [3, 9, 9, 1])


@pytest.mark.parametrize("marks", [[1], ["zone"], [False, True]], ids=str)
def test_marked_codes_are_categories_whatever_their_type(marks):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"size": rng.normal(size=900), "zone": 10 * rng.integers(-3, 6, 900)})
    y = frame["size"] + frame.zone % 40
    model = regressor(RF, categorical_features=marks).fit(frame, y)
    assert same_model(model, regressor(RF).fit(frame.astype({"zone": "category"}), y))
    assert not same_model(model, regressor(RF).fit(frame, y))
    assert_array_equal(model.predict(frame.astype(float)), model.predict(frame))
    assert_array_equal(model.predict(frame.assign(zone=15)), model.predict(frame.assign(zone=np.nan)))
    assert (model.feature_importances_.shape, model.is_categorical_.tolist()) == ((2,), [False, True])


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_marked_codes_on_a_gpu_give_the_hosts_model(cupy, dtype):
    X = np.random.default_rng(4).integers(-2, 7, (200, 3)).astype(dtype)
    model, y = forest(RF, 5, n_estimators=4, categorical_features=[0, 2]), X[:, 0].astype(int) * 3 % 5
    on_gpu = forest(RF, 5, **model.get_params()).fit(cupy.asarray(X), y)
    assert on_gpu.device_ == "cuda:0"
    assert same_model(on_gpu, model.fit(X, y))
    assert_array_equal(outputs(model, cupy.asarray(2 * X)).get(), outputs(model, 2 * X))


@pytest.mark.parametrize("n_classes", [0, 4])
def test_the_order_of_rows_and_of_declared_levels_changes_nothing(n_classes):
    rng = np.random.default_rng(5)
    codes, weights, order = rng.integers(0, 20, 3000), rng.exponential(size=3000), rng.permutation(3000)
    frame, y = pd.DataFrame({"kind": names(codes)}), (codes * 7 + rng.integers(0, 2, 3000)) % 4
    declared = frame.astype(pd.CategoricalDtype(["unused", *rng.permutation(frame.kind.unique())])).take(order)
    first, second = (forest(RF, n_classes, bootstrap=False) for _ in range(2))
    assert same_model(first.fit(frame, y, weights), second.fit(declared, y[order], weights[order]))


def test_a_warm_start_with_categories_equals_one_longer_fit():
    rng = np.random.default_rng(6)
    frame, y = pd.DataFrame({"kind": names(rng.integers(0, 9, 300))}), rng.normal(size=300)
    staged = regressor(RF, n_estimators=1, warm_start=True).fit(frame, y).set_params(n_estimators=15).fit(frame, y)
    assert same_model(staged, regressor(RF).fit(frame, y))


@pytest.mark.parametrize(
    "marks, message", [([2], "positions from 0 to 1"), (["a"], "X has no names"), ([True], "mask of 1 entries")]
)
def test_marks_that_name_no_column_are_refused(marks, message):
    with pytest.raises(ValueError, match=message):
        regressor(RF, categorical_features=marks).fit(np.eye(2), [0, 1])
