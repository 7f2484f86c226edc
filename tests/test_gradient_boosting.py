"""Classic gradient boosting gives scikit-learn's model, where no two splits gain the same."""

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression

import gpuens
from gpuens.check import same_model
from tests.helpers import GB, classifier, outputs, regressor, untied_table

LOSSES = [(0, loss) for loss in ("squared_error", "absolute_error", "huber", "quantile")]
LOSSES += [(2, "log_loss"), (2, "exponential"), (4, "log_loss")]


def both_fitted(n_classes, **params):
    X, y, weights = untied_table(n_classes)
    name = "GradientBoosting" + ("Classifier" if n_classes else "Regressor")
    params = {"n_estimators": 6, "max_depth": 2, "min_samples_leaf": 5, "learning_rate": 0.4} | params
    ours = getattr(gpuens, name)(**params).fit(X, y, weights)
    params.pop("device", None)
    return X, ours, getattr(sklearn.ensemble, name)(**params).fit(X, y, weights)


@pytest.mark.parametrize("n_classes, loss", LOSSES)
def test_each_loss_gives_scikit_learns_model(device, n_classes, loss):
    X, ours, theirs = both_fitted(
        n_classes, loss=loss, device=device, **({"n_estimators": 1} if loss in ("absolute_error", "quantile") else {})
    )
    assert_allclose(outputs(ours, X), outputs(theirs, X), atol=1e-9)
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-5)
    assert_allclose(outputs(ours.init_, X), outputs(theirs.init_, X))
    for method in "staged_predict", "staged_predict_proba", "staged_decision_function":
        if hasattr(theirs, method):
            assert_allclose(list(getattr(ours, method)(X)), list(getattr(theirs, method)(X)), atol=1e-9, strict=True)


@pytest.mark.parametrize(
    "params",
    [
        {"max_leaf_nodes": 7, "max_depth": None},
        {"max_depth": 4, "min_impurity_decrease": 0.004},
        {"max_depth": 4, "ccp_alpha": 0.004},
        {"max_depth": 4, "min_samples_split": 0.2},
        {"max_depth": 4, "min_weight_fraction_leaf": 0.1, "min_samples_leaf": 1},
        {"init": "zero"},
        {"init": LinearRegression()},
    ],
    ids=",".join,
)
def test_each_option_gives_scikit_learns_model(params):
    X, ours, theirs = both_fitted(0, **params)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6)


@pytest.mark.parametrize("n_classes, loss", LOSSES[4:])
def test_a_classifier_gives_the_first_guess(n_classes, loss):
    X, ours, theirs = both_fitted(n_classes, loss=loss, init=LogisticRegression())
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("n_classes", [0, 4])
def test_trees_and_leaves_are_scikit_learns(n_classes):
    X, ours, theirs = both_fitted(n_classes)
    assert ours.estimators_.shape == theirs.estimators_.shape
    assert_array_equal(ours.apply(X), theirs.apply(X))
    for tree, expected in zip(ours.estimators_.ravel(), theirs.estimators_.ravel(), strict=True):
        assert_allclose(tree.predict(X), expected.predict(X), atol=1e-9)
        for field in "threshold", "impurity", "n_node_samples", "weighted_n_node_samples":
            assert_allclose(getattr(tree.tree_, field), getattr(expected.tree_, field), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("seed", [0, 42])
def test_three_trees_on_a_quadratic(device, seed):
    rng = np.random.RandomState(42)
    X = rng.rand(100, 1) - 0.5
    y = 3 * X[:, 0] ** 2 + 0.05 * rng.randn(100)
    model = regressor(GB, n_estimators=3, max_depth=2, learning_rate=1, random_state=seed, device=device).fit(X, y)
    assert model.predict([[0.8]])[0] == pytest.approx(0.75026781, abs=1e-6)


def test_an_exact_xor_is_learned_and_splits_that_gain_nothing_are_dropped():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert_array_equal(classifier(GB).fit(X, y).predict(X), y)
    assert regressor(GB).fit(X, [0, 0, 1, 1]).estimators_[0, 0].get_n_leaves() == 2


def test_a_node_draws_past_columns_that_it_cannot_cut():
    X = np.eye(30)
    assert_allclose(
        regressor(GB, n_estimators=1, learning_rate=1, max_depth=None, max_features=1).fit(X, range(30)).predict(X),
        range(30),
        atol=1e-9,
    )


def test_out_of_bag_figures_are_the_losses_of_the_rows_left_out():
    """With a leaf for each row, those in a sample are the ones that it fits exactly."""
    X, y, weights = untied_table(0)
    model = regressor(GB, n_estimators=3, learning_rate=1, max_depth=None, subsample=0.5).fit(X, y, weights)
    errors = (np.array(list(model.staged_predict(X))) - y) ** 2
    is_out = errors[0] > 1e-20
    assert model.oob_scores_[0] == pytest.approx(np.average(errors[0, is_out], weights=weights[is_out]))
    before = np.average((y - np.average(y, weights=weights))[is_out] ** 2, weights=weights[is_out])
    assert_allclose(model.oob_improvement_, -np.diff(model.oob_scores_, prepend=before))
    assert_allclose(model.train_score_, 0, atol=1e-20)
    assert model.oob_score_ == model.oob_scores_[-1]
    assert not hasattr(model.set_params(subsample=1).fit(X, y), "oob_scores_")


def test_a_monitor_sees_each_round_and_can_stop_the_fit():
    X, y, _ = untied_table(0)
    seen = []

    def monitor(index, model, variables):
        seen.append((index, len(model.estimators_), len(model.train_score_)))
        return index == 2

    assert same_model(regressor(GB).fit(X, y, monitor=monitor), regressor(GB, n_estimators=3).fit(X, y))
    assert seen == [(0, 1, 1), (1, 2, 2), (2, 3, 3)]
