"""Everyday targets and weights on which a forest must give the right answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuens.explain.shapley import explained
from tests.helpers import (
    ADA,
    BT,
    ET,
    FULL,
    GB,
    RF,
    both_families,
    classifier,
    families,
    full_trees,
    regressor,
    rmse,
    untied_table,
)


@families(RF, ET, GB, BT, ADA)
@pytest.mark.parametrize("origin, unit", [(1e9, 1.0), (0.0, 1e-10), (0.0, 1e14)], ids=["offset", "tiny", "huge"])
def test_fit_is_as_good_in_any_target_origin_and_unit(device, family, origin, unit):
    """Shifting or rescaling the target leaves the error, in the original unit, about the same."""
    rng = np.random.default_rng(6)
    X = rng.uniform(size=(1500, 3))
    y = 2 * X[:, 0] + (X[:, 1] > 0.5) + rng.normal(0, 0.1, 1500)
    plain = regressor(family, device=device).fit(X[:1000], y[:1000]).predict(X[1000:])
    moved = regressor(family, device=device).fit(X[:1000], origin + unit * y[:1000]).predict(X[1000:])
    assert rmse((np.asarray(moved, dtype=float) - origin) / unit, y[1000:]) < 1.5 * rmse(plain, y[1000:]) < 0.6


@families(RF, ET, GB, BT)
def test_a_few_huge_targets_do_not_blur_the_small_ones(device, family):
    """Five claims of two billion leave the claims between 1 and 2 right to the nearest 0.02."""
    group = np.r_[np.repeat(np.arange(10), 200), np.full(5, 10)]
    claim = np.r_[np.random.default_rng(7).uniform(1, 2, 10), 2e9]
    model = regressor(family, device=device, n_estimators=3, **full_trees(family)).fit(
        group[:, None].astype(float), claim[group]
    )
    assert_allclose(model.predict(np.arange(11.0)[:, None]), claim, rtol=1e-4, atol=0.02)


@families(RF, ET, GB, BT)
@pytest.mark.parametrize(
    "left, right", [(1e-12, 1e-12), (1e12, 1e12), (1.0, 1e-8)], ids=["all_tiny", "all_huge", "one_half_tiny"]
)
def test_leaves_are_weighted_means_at_any_weight_scale(device, family, left, right):
    """In each of eight groups, targets g and g + 4 weighted 3 to 1 give g + 1."""
    group, high = np.repeat(np.arange(8), 100), np.tile([0, 1], 400)
    weight = np.where(high, 1.0, 3.0) * np.where(group < 4, left, right)
    model = regressor(family, device=device, n_estimators=1, **full_trees(family))
    model.fit(group[:, None].astype(float), group + 4.0 * high, sample_weight=weight)
    assert_allclose(model.predict(np.arange(8.0)[:, None]), np.arange(8) + 1, atol=0.05)


@families(RF, ET, GB, BT, ADA)
def test_rows_of_zero_weight_have_no_say(device, family):
    """Masked rows, however many and whatever they hold, do not spoil the fit to the others."""
    rng = np.random.default_rng(8)
    x = np.r_[rng.uniform(0, 1, 300), rng.uniform(-500, 500, 50_000)]
    y = np.r_[3 * x[:300], np.full(50_000, 1e20)]
    weight = np.r_[np.ones(300), np.zeros(50_000)]
    model = regressor(family, device=device, n_estimators=10).fit(x[:, None], y, sample_weight=weight)
    grid = np.linspace(0.05, 0.95, 50)
    assert rmse(model.predict(grid[:, None]), 3 * grid) < 0.2


@families(RF, ET, GB, BT)
def test_hundreds_of_classes_including_one_with_a_single_row(device, family):
    """All of 301 string labels are predicted, the one that occurs only once among them."""
    k = np.r_[np.repeat(np.arange(300), 4), 300]
    X, y = np.c_[k // 20, k % 20].astype(float), np.array([f"sku{i}" for i in k])
    model = classifier(family, device=device, n_estimators=2, **full_trees(family)).fit(X, y)
    assert_array_equal(model.classes_, np.unique(y))
    assert_array_equal(model.predict(X), y)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1, atol=1e-4)


@both_families
@pytest.mark.parametrize("unit", [1e-310, 1e-200, 1e299])
def test_targets_and_weights_at_the_ends_of_float64(family, unit):
    x = np.arange(8.0).repeat(2)
    model = regressor(family, n_estimators=1, **FULL).fit(
        x[:, None], unit * np.arange(16.0) / 2, np.tile([unit, 3 * unit], 8)
    )
    assert_allclose(model.predict(x[:, None]) / unit, x + 0.375, rtol=1e-9)
    assert_array_equal(model.feature_importances_, [1])


@both_families
def test_targets_that_are_never_negative_give_no_negative_prediction(family):
    rng = np.random.default_rng(18)
    X = rng.normal(size=(3000, 3))
    y = rng.exponential(size=3000) * (X[:, 0] > -0.5)
    assert regressor(family).fit(X, y, rng.exponential(size=3000)).predict(X).min() == 0


@families(GB, BT)
@pytest.mark.parametrize("unit", [2.0**-900, 2.0**-150, 2.0**150, 2.0**990])
def test_a_booster_is_explained_alike_at_any_scale_of_weights(family, unit):
    X, y, weights = untied_table(0)
    usual, scaled = (regressor(family, n_estimators=3).fit(X, y, weights * factor) for factor in (1, unit))
    assert_allclose(scaled.feature_importances_, usual.feature_importances_)
    assert_allclose(explained(scaled, X).values, explained(usual, X).values)
    with pytest.raises(ValueError, match=r"boosting takes up to 1e\+300"):
        usual.fit(X, y, weights * 8e307)


@pytest.mark.filterwarnings("error")
def test_a_range_that_the_sums_cannot_hold_is_named():
    x = np.arange(100.0)
    regressor(RF).fit(x[:, None], np.r_[x[:99], 1e13])
    with pytest.warns(RuntimeWarning, match="A few targets are so large"):
        regressor(RF).fit(x[:, None], np.r_[x[:99], 1e20])
    with pytest.warns(RuntimeWarning, match="A few weights are so large"):
        classifier(RF).fit(x[:, None], x > 50, np.r_[np.ones(99), 1e20])


@pytest.mark.parametrize(
    "class_weight", ["balanced", {"a": 3, "c": 0.5}, {"a": 0, "b": 1, "c": 2, "absent": 9}], ids=str
)
@pytest.mark.parametrize("weighted", [False, True])
def test_class_weights_multiply_the_sample_weights(device, class_weight, weighted):
    """With nothing to split on, the probabilities are the classes' shares of the weight."""
    rng = np.random.default_rng(19)
    y = rng.choice(["a", "b", "c"], 200, p=[0.1, 0.2, 0.7])
    weights = rng.exponential(size=200) if weighted else np.ones(200)
    model = classifier(RF, bootstrap=False, class_weight=class_weight, device=device)
    model.fit(np.zeros((200, 1)), y, weights if weighted else None)
    totals = [1 if class_weight == "balanced" else weights[y == k].sum() * class_weight.get(k, 1) for k in "abc"]
    assert_allclose(model.predict_proba([[0]])[0], np.divide(totals, sum(totals)), atol=1e-9)


@pytest.mark.parametrize("class_weight, message", [({"1": 5}, r"\['1'\], which y lacks"), ({0: 0, 1: 0}, "no row")])
def test_class_weights_that_cannot_be_meant_are_refused(class_weight, message):
    with pytest.raises(ValueError, match=message):
        classifier(RF, class_weight=class_weight).fit([[0], [1]], [0, 1])
