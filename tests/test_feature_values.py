"""Everyday feature values on which a forest must give the right answer."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuens
from tests.helpers import ADA, BT, ET, GB, RF, both_families, classifier, families, full_trees, regressor, rmse


@families(RF, ET, GB, BT, ADA)
@pytest.mark.parametrize("origin, step", [(1_750_000_000.0, 1.0), (0.0, 1e-10)], ids=["unix_seconds", "farads"])
def test_closely_spaced_feature_values_are_told_apart(device, family, origin, step):
    """Sixty distinct float64 values stay distinct, whatever their origin and unit."""
    tick = np.random.default_rng(1).integers(0, 60, 1500)
    X, y = (origin + step * tick)[:, None], (tick >= 23).astype(int)
    assert np.mean(classifier(family, device=device).fit(X, y).predict(X) == y) > 0.99


@families(RF, ET, GB, BT)
def test_rare_codes_in_a_long_table_are_learned(device, family):
    """Each of 30 fault codes that occur twice in 500,000 rows gets its own prediction."""
    rng = np.random.default_rng(2)
    code = np.zeros(500_000, dtype=int)
    code[rng.choice(code.size, 60, replace=False)] = np.repeat(np.arange(1, 31), 2)
    cost = np.r_[0.0, rng.uniform(100, 400, 30)]
    model = regressor(family, device=device, n_estimators=1, **full_trees(family)).fit(
        code[:, None].astype(float), cost[code]
    )
    assert_allclose(model.predict(np.arange(31.0)[:, None]), cost, atol=1)


@families(RF, ET, GB, BT)
def test_mostly_zero_column_keeps_detail_in_its_nonzero_part(device, family):
    """A column that is 98.5% zero still resolves a wave over its 600 other values."""
    rng = np.random.default_rng(3)
    x = np.zeros(40_000)
    x[rng.choice(x.size, 600, replace=False)] = rng.uniform(1, 20, 600)
    model = regressor(family, device=device, n_estimators=3, **full_trees(family)).fit(x[:, None], np.sin(x))
    grid = np.linspace(1.5, 19.5, 200)
    assert rmse(model.predict(grid[:, None]), np.sin(grid)) < 0.2


@families(RF, ET, GB, BT)
def test_rare_far_away_value_is_not_mixed_with_its_neighbours(device, family):
    """Twelve rows coded 9999 are kept apart from the highest real readings, which are below 100."""
    rng = np.random.default_rng(4)
    x = rng.uniform(10, 100, 20_000)
    x[rng.choice(x.size, 12, replace=False)] = 9999
    model = regressor(family, device=device).fit(x[:, None], np.where(x == 9999, 50.0, 0.0))
    assert_allclose(model.predict([[50.0], [99.95], [9999.0]]), [0, 0, 50], atol=5)


@both_families
def test_constant_columns_do_not_use_up_the_feature_draw(device, family):
    """With one useful column among 150 constant ones, every tree still finds it."""
    rng = np.random.default_rng(5)
    X = np.tile(rng.normal(size=151), (600, 1))
    X[:, 97] = rng.integers(0, 12, 600)
    y = (X[:, 97] % 2).astype(int)
    proba = classifier(family, device=device, max_features="sqrt").fit(X, y).predict_proba(X)
    assert proba[np.arange(600), y].min() > 0.9


@both_families
def test_nan_first_seen_at_predict_time_follows_the_larger_branch(device, family):
    """A NaN in a column that had none in training goes where most training rows went."""
    x = np.repeat([0.0, 1.0], [100, 900])
    for sign in (1, -1):
        model = regressor(family, device=device).fit(sign * x[:, None], 3 + 4 * x)
        assert_allclose(model.predict([[np.nan], [0.0]]), [7, 3], atol=0.1)


@families(RF, ET, GB, BT, ADA)
def test_infinite_feature_is_refused_or_treated_as_the_largest_value(device, family):
    """Ratios with a zero denominator raise ValueError or rank above every finite ratio."""
    x = np.r_[np.repeat(np.arange(40.0), 10), np.full(30, np.inf)]
    model, y = classifier(family, device=device), (x >= 25).astype(int)
    try:
        model.fit(x[:, None], y)
    except ValueError:
        return
    assert_array_equal(model.predict([[3.0], [35.0], [np.inf]]), [0, 1, 1])


@families(RF, ET, GB, BT)
def test_very_deep_trees_are_grown_in_full_and_survive_pickling(device, family):
    """One-hot columns for 150 shops need a tree 149 levels deep, before and after a pickle."""
    X, y = np.repeat(np.eye(150), 2, axis=0), np.repeat(np.random.default_rng(16).uniform(0, 150, 150), 2)
    model = regressor(family, device=device, n_estimators=1, **full_trees(family)).fit(X, y)
    assert_allclose(model.predict(X), y, atol=0.01)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


SHAPES = {
    "top_thousandth": lambda x: 10.0 * (x > 0.999),
    "narrow_band": lambda x: 10.0 * (np.abs(x - 0.4) < 0.001),
    "fast_wave": lambda x: np.sin(600 * x),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_forest_resolves_structure_inside_a_bin(device, shape):
    """One of four uniform columns decides the target; 255 fixed quantile bins score 0.1 to 0.5."""
    X = np.random.default_rng(0).uniform(size=(40_000, 4))
    y = SHAPES[shape](X[:, 0])
    model = gpuens.RandomForestRegressor(device=device, n_estimators=10, random_state=0).fit(X[:30_000], y[:30_000])
    assert model.score(X[30_000:], y[30_000:]) > 0.9


@both_families
def test_being_missing_is_learned_in_full(device, family):
    """A node that holds one value and NaN is still split."""
    x = np.tile([0.0, 1.0, np.nan], 50)
    model = regressor(family, device=device).fit(x[:, None], np.nan_to_num(x, nan=5))
    assert_array_equal(model.predict([[0], [1], [np.nan]]), [0, 1, 5])


def test_extra_trees_stop_on_missing_values_early_as_scikit_learns_do():
    """Their mixed leaves decide the log loss of tables with many gaps."""
    rng = np.random.default_rng(17)
    X, y = rng.choice([0.0, 1.0, np.nan], (1500, 9)), rng.integers(0, 2, 1500)
    ours = classifier(ET, n_estimators=60).fit(X, y).predict_proba(X)
    full = classifier(ET, n_estimators=60, max_features=None).fit(X, y).predict_proba(X)
    assert ours[np.arange(1500), y].mean() < full[np.arange(1500), y].mean() - 0.02
