"""Trees equal what exhaustive search finds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.tree import DecisionTreeRegressor

from tests.helpers import ET, FULL, KINDS, RF, WEIGHT_LIMITED, both_families, forest, messy_table, outputs, regressor
from tests.oracles import trees
from tests.oracles.sampling import bootstrap_counts

kinds = pytest.mark.parametrize("n_classes, criterion", KINDS)


def check_forest(family, X, y, weights, n_classes, criterion, search, limits, **params):
    model = forest(family, n_classes, n_estimators=2, criterion=criterion, **limits, **params).fit(X, y, weights)
    weights = np.ones(len(y)) if weights is None else weights
    shares = []
    for index, tree in enumerate(model._forest.trees):
        counts, kept = np.ones(len(y)), np.flatnonzero(weights)
        if model.bootstrap:
            counts[kept] = bootstrap_counts(0, index, len(kept), model.max_samples or len(kept))
        removed = trees.Problem(X, y, weights * counts, n_classes, criterion, **limits).check(tree, search)
        shares += [removed / removed.sum()] if removed.any() else []
    assert_allclose(model.feature_importances_, np.mean(shares, axis=0), atol=1e-7)
    probes = np.r_[X, np.where(np.arange(X.size).reshape(X.shape) % 3, X[::-1], np.nan)]
    assert_allclose(outputs(model, probes), trees.predict(model._forest.trees, probes, n_classes), atol=1e-12)


@kinds
@pytest.mark.parametrize("seed", range(6))
def test_every_split_is_the_best_and_every_leaf_is_the_mean(n_classes, criterion, seed):
    rng = np.random.default_rng(seed)
    X, y = messy_table(rng, 150, 6, n_classes)  # few values, so binning loses nothing
    X = X.round(1) if seed else X
    weights = rng.choice([0, 0.3, 1, 7.5], 150) if seed % 2 else None
    limits = [{}, {"min_samples_leaf": 4}, {"max_depth": 3, "min_samples_split": 20}][seed % 3]
    params = {"max_features": None, "bootstrap": seed > 1, "max_samples": 400 if seed == 5 else None}
    check_forest(RF, X, y, weights, n_classes, criterion, "all", limits, **params)


@kinds
def test_large_nodes_of_few_values_are_split_best(device, n_classes, criterion):
    X, y = messy_table(np.random.default_rng(7), 3000, 3, n_classes)
    limits = {"max_depth": 3, "min_samples_leaf": 150}
    check_forest(RF, (4 * X).round(), y, None, n_classes, criterion, "all", limits, max_features=None, device=device)


@pytest.mark.parametrize("family, n_classes, criterion", WEIGHT_LIMITED)
def test_leaves_have_their_share_of_the_trees_weight(family, n_classes, criterion):
    rng, search = np.random.default_rng(15), "all" if family == RF else None
    X, y = messy_table(rng, 200, 5, n_classes)
    limits, params = {"min_weight_fraction_leaf": 0.031}, {"max_features": None, "bootstrap": True}
    check_forest(family, X, y, rng.exponential(size=200), n_classes, criterion, search, limits, **params)


@kinds
def test_a_drawn_column_is_cut_at_its_best_place(n_classes, criterion):
    X, y = messy_table(np.random.default_rng(8), 200, 7, n_classes)
    check_forest(RF, X, y, None, n_classes, criterion, "own", {}, max_features=2)


@both_families
@pytest.mark.parametrize("n_rows, n_columns", [(2000, 1), (6000, 7), (600, 140)])
def test_thresholds_route_raw_values_as_growth_routed_their_codes(family, n_rows, n_columns):
    """Otherwise the rows that reach a leaf would not have its mean."""
    X, y = messy_table(np.random.default_rng(9), n_rows, n_columns, 0)
    y += 5 * np.sin(np.nan_to_num(X[:, -1]) % 1e5)
    check_forest(family, X, y, None, 0, "squared_error", None, {"min_samples_leaf": 3})


@kinds
def test_extra_trees_are_legal_and_have_the_right_leaves(n_classes, criterion):
    rng = np.random.default_rng(10)
    X, y = messy_table(rng, 400, 7, n_classes)
    check_forest(ET, X, y, rng.exponential(size=400), n_classes, criterion, None, {"min_samples_leaf": 2})


@kinds
def test_an_extra_tree_takes_the_best_of_its_cuts(n_classes, criterion):
    rng = np.random.default_rng(11)
    X = rng.integers(0, 2, (300, 6)).astype(float)  # two values, so a column has one cut
    y = messy_table(rng, 300, 1, n_classes)[1]
    check_forest(ET, X, y, None, n_classes, criterion, "all", {}, max_features=None)


def test_one_column_gives_scikit_learns_tree(device):
    rng = np.random.default_rng(12)
    X, y, grid = rng.integers(0, 4000, (200, 1)) / 8, rng.normal(size=200), np.arange(-5, 505, 1 / 16)[:, None]
    ours = regressor(RF, n_estimators=1, **FULL, min_samples_leaf=3, device=device).fit(X, y)
    assert_allclose(ours.predict(grid), DecisionTreeRegressor(min_samples_leaf=3).fit(X, y).predict(grid), atol=1e-12)


@both_families
def test_full_trees_give_back_thousands_of_distinct_rows_exactly(family):
    rng = np.random.default_rng(13)
    X, y = rng.lognormal(size=(2000, 1)), rng.normal(size=2000)
    assert np.array_equal(regressor(family, n_estimators=1, **FULL).fit(X, y).predict(X), y)


@pytest.mark.parametrize("values", [[0, 1, 2, 10, 100], np.random.default_rng(0).exponential(size=5000)], ids=len)
def test_extra_trees_cut_uniformly_in_value(values):
    x = np.asarray(values, float)
    model = regressor(ET, n_estimators=600, max_depth=1).fit(x[:, None], x)
    thresholds = [tree[0]["value"] for tree in model._forest.trees]
    assert stats.kstest(thresholds, stats.uniform(x.min(), np.ptp(x)).cdf).pvalue > 0.01


@pytest.mark.parametrize("n_columns, max_features", [(2, 1), (6, 1), (6, 2), (9, 3)])
def test_nodes_draw_every_set_of_columns_equally_often(n_columns, max_features):
    """Lower columns are better, so a root takes the lowest that it drew; that has a known distribution."""
    y = np.repeat([0.0, 1.0], 50)
    X = np.column_stack([np.roll(y, 2 * column) for column in range(n_columns)])
    model = regressor(RF, n_estimators=3000, max_depth=1, max_features=max_features, bootstrap=False).fit(X, y)
    counts = np.bincount([tree[0]["feature"] // 2 for tree in model._forest.trees], minlength=n_columns)
    possible = n_columns - max_features + 1
    expected = stats.nhypergeom(n_columns, n_columns - max_features, 1).pmf(range(possible)) * 3000
    assert stats.chisquare(counts[:possible], expected).pvalue > 0.001


def test_equal_columns_share_the_importance():
    rng = np.random.default_rng(14)
    model = regressor(RF, n_estimators=400).fit(np.tile(rng.normal(size=(60, 1)), 4), rng.normal(size=60))
    assert_allclose(model.feature_importances_, 0.25, atol=0.03)
