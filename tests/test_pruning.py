"""Leaf limits and pruning give scikit-learn's trees. The data has no tied splits, so there is one right tree."""

import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal

import gpuens
from gpuens.check import same_model
from gpuens.training import pruning
from tests.helpers import RF, both_families, forest, messy_table, outputs, untied_table

LIMITS = [
    {"max_leaf_nodes": 2},
    {"max_leaf_nodes": 13},
    {"max_leaf_nodes": 13, "max_depth": 3},
    {"min_impurity_decrease": 0.006},
    {"ccp_alpha": 0.008},
    {"max_leaf_nodes": 20, "ccp_alpha": 0.01, "min_impurity_decrease": 0.002},
]
CRITERIA = [(0, "squared_error"), (0, "poisson"), (0, "absolute_error"), (2, "gini"), (2, "entropy"), (4, "gini")]


def both_trees(n_classes, **params):
    name = "DecisionTree" + ("Classifier" if n_classes else "Regressor")
    return (getattr(library, name)(min_samples_leaf=6, random_state=0, **params) for library in (gpuens, sklearn.tree))


@pytest.mark.parametrize("limits", LIMITS, ids=",".join)
@pytest.mark.parametrize("n_classes, criterion", CRITERIA)
def test_a_limited_tree_is_scikit_learns(n_classes, criterion, limits):
    X, y, weights = untied_table(n_classes)
    ours, theirs = (tree.fit(X, y, weights) for tree in both_trees(n_classes, criterion=criterion, **limits))
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())
    assert_allclose(outputs(ours, X), outputs(theirs, X), atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-7)


@pytest.mark.parametrize("n_classes, criterion", CRITERIA)
def test_the_pruning_path_is_scikit_learns(n_classes, criterion):
    data = untied_table(n_classes)
    ours, theirs = (tree.cost_complexity_pruning_path(*data) for tree in both_trees(n_classes, criterion=criterion))
    real = (theirs.ccp_alphas == 0) | (theirs.ccp_alphas > 1e-12)  # rounding makes scikit-learn split some pure nodes
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas[real], atol=1e-9)
    assert_allclose(ours.impurities, theirs.impurities[real], rtol=1e-5)


@both_families
def test_limits_that_do_not_bind_change_nothing(family):
    X, y = messy_table(np.random.default_rng(1), 300, 7, 0)
    whole = forest(family, 0).fit(X, y)
    for limits in {"max_leaf_nodes": 10**30}, {"max_leaf_nodes": 300}, {"ccp_alpha": 1e-300}:
        assert same_model(forest(family, 0, **limits).fit(X, y), whole)


@both_families
def test_each_tree_has_as_many_leaves_as_it_may_in_any_size_of_survey(device, family, monkeypatch):
    X, y = messy_table(np.random.default_rng(2), 300, 7, 5)
    model = forest(family, 5, n_estimators=5, max_leaf_nodes=9).fit(X, y)
    assert_array_equal([len(set(leaves)) for leaves in model.apply(X).T], 9)
    monkeypatch.setattr(pruning, "_SURVEYED_ROWS", 1)
    monkeypatch.setattr(pruning, "_FEWEST_SURVEYED", 2)
    assert same_model(forest(family, 5, n_estimators=5, max_leaf_nodes=9, device=device).fit(X, y), model)


@pytest.mark.parametrize("name", ["ccp_alpha", "min_impurity_decrease"])
def test_a_high_price_leaves_the_mean(device, name):
    X, y = messy_table(np.random.default_rng(3), 100, 3, 0)
    assert_allclose(forest(RF, 0, bootstrap=False, device=device, **{name: 1e300}).fit(X, y).predict(X), y.mean())
