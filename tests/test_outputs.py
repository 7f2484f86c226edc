"""Several outputs, and the poisson and absolute_error criteria."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal

from gpuens.check import same_model
from tests.helpers import ET, FULL, RF, both_families, classifier, messy_table, regressor, two_outputs
from tests.oracles import trees
from tests.oracles.sampling import bootstrap_counts

CASES = [(2, 6, "gini"), (2, 6, "entropy")]
CASES += [(n_outputs, 0, name) for n_outputs in (1, 2) for name in ("squared_error", "poisson", "absolute_error")]


@both_families
@pytest.mark.parametrize("n_outputs, n_classes, criterion", CASES)
@pytest.mark.parametrize("seed", range(3))
def test_every_split_is_the_best_and_every_leaf_is_right(family, n_outputs, n_classes, criterion, seed):
    rng = np.random.default_rng(seed)
    X, y = two_outputs(rng, 90, 3, n_classes > 0)
    X, y = X.round(1), y if n_outputs == 2 else y[:, seed % 2]
    weights, limits = rng.choice([0.5, 1, 7.25], 90) ** (seed > 0), {"min_samples_leaf": 1 + 2 * (seed == 2)}
    params = {"n_estimators": 2, "criterion": criterion, "max_features": None, "bootstrap": True, **limits}
    model, shares = (classifier if n_classes else regressor)(family, **params).fit(X, y, weights), []
    for index, tree in enumerate(model._forest.trees):
        problem = trees.Problem(X, y, weights * bootstrap_counts(0, index, 90, 90), n_classes, criterion, **limits)
        removed = problem.check(tree, "all" if family == RF else None)
        shares.append(removed / removed.sum())
    assert_allclose(model.feature_importances_, np.mean(shares, axis=0), atol=1e-7)
    predicted = np.hstack(model.predict_proba(X)) if n_classes else model.predict(X)
    assert_allclose(predicted, trees.predict(model._forest.trees, X, n_classes, n_outputs), atol=1e-12)


def test_each_output_keeps_its_own_labels(device):
    X, y = two_outputs(np.random.default_rng(0), 60, 3, True)
    labels = pd.DataFrame({"paid": np.array(["no", "yes"])[y[:, 0]], "size": np.array(list("SMLX"))[y[:, 1]]})
    model = classifier(RF, n_estimators=1, **FULL, device=device).fit(X, labels)
    assert_array_equal(model.predict(X), labels)
    assert (model.n_outputs_, model.n_classes_) == (2, [2, 4])
    assert [list(classes) for classes in model.classes_] == [["no", "yes"], list("LMSX")]
    assert [shares.shape for shares in model.predict_log_proba(X)] == [(60, 2), (60, 4)]


@pytest.mark.parametrize("classify", [False, True])
def test_out_of_bag_figures_of_several_outputs_are_like_scikit_learns(device, classify):
    X = np.random.default_rng(1).normal(size=(150, 2))
    model = (classifier if classify else regressor)(RF, n_estimators=30, oob_score=True, device=device)
    peer = getattr(sklearn.ensemble, type(model).__name__)(30, oob_score=True, random_state=0)
    ours, theirs = (estimator.fit(X, X > 0 if classify else X) for estimator in (model, peer))
    name = "oob_decision_function_" if classify else "oob_prediction_"
    assert np.abs(getattr(ours, name) - getattr(theirs, name)).mean() < 0.2 * getattr(theirs, name).std()
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.03)


def test_class_weights_of_several_outputs_multiply():
    X, y = two_outputs(np.random.default_rng(2), 100, 3, True)
    weighted = classifier(RF, class_weight=[{0: 1, 1: 4}, {0: 2, 1: 1, 2: 1, 3: 1}]).fit(X, y)
    assert same_model(weighted, classifier(RF).fit(X, y, np.where(y[:, 0], 4, 1) * np.where(y[:, 1], 1, 2)))
    with pytest.raises(ValueError, match="a dict for each of the 2 outputs"):
        classifier(RF, class_weight={0: 2}).fit(X, y)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_each_tree_balances_its_own_bootstrap(n_classes):
    X, y = messy_table(np.random.default_rng(3), 120, 3, 8)
    X, y = X.round(1), y.clip(0, n_classes - 1)
    model = classifier(RF, n_estimators=2, max_depth=3, max_features=None, class_weight="balanced_subsample").fit(X, y)
    for index, tree in enumerate(model._forest.trees):
        counts = bootstrap_counts(0, index, 120, 120)
        trees.Problem(X, y, counts / np.bincount(y, counts)[y], n_classes, "gini", max_depth=3).check(tree, "all")
        assert_allclose(model.estimators_[index].tree_.value[0], 1 / n_classes, rtol=1e-6)


@pytest.mark.parametrize("y, message", [([1, -2], "negative, such as -2"), ([0, 0], "not strictly positive")])
def test_poisson_refuses_targets_that_are_not_counts(y, message):
    with pytest.raises(ValueError, match=message):
        regressor(RF, criterion="poisson").fit([[0], [1]], y)


def test_absolute_error_stays_on_the_cpu_or_says_so(cupy):
    X, y = messy_table(np.random.default_rng(4), 50, 3, 0)
    model = regressor(ET, criterion="absolute_error").fit(cupy.asarray(X), y)
    assert model.device_ == "cpu"
    assert_array_equal(model.predict(cupy.asarray(X)).get(), model.predict(X))
    with pytest.raises(ValueError, match="absolute_error' runs on the CPU only"):
        model.set_params(device="cuda").fit(X, y)
