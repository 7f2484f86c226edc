"""Importances, out-of-bag curves and descriptions."""

import html

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score, r2_score
from sklearn.neighbors import KNeighborsRegressor

import gpuens
from gpuens.explain import describe, importances, oob_curve, oob_permutation_importance
from tests.helpers import BT, ET, GB, RF, classifier, regressor
from tests.models import MODELS, fitted, table

X, TARGETS = table("numbers")
Y = TARGETS["number"]


@pytest.mark.parametrize("name", ["forest", "forest_binary", "tree", "bagging", "classic_classes", "samme", "r2"])
def test_split_counts_and_covers_are_those_of_the_exported_trees(name):
    model = fitted(name, "numbers")
    trees = [member.tree_ for member in np.ravel(getattr(model, "estimators_", [model]))]
    counts, covers = np.zeros(5), np.zeros(5)
    for index, tree in enumerate(trees):
        own = model.estimators_features_[index] if name == "bagging" else np.arange(5)
        columns, weights = own[tree.feature[tree.feature >= 0]], tree.weighted_n_node_samples[tree.feature >= 0]
        say = model.estimator_weights_[index] if hasattr(model, "estimator_weights_") else 1
        np.add.at(counts, columns, 1)
        np.add.at(covers, columns, weights / weights[0] * say)
    assert_allclose(importances(model, "split"), counts / counts.sum())
    assert_allclose(importances(model, "cover"), covers / covers.sum())
    assert_array_equal(importances(model), model.feature_importances_)


@pytest.mark.parametrize(("kind", "theirs"), [("gain", "total_gain"), ("split", "weight"), ("cover", "total_cover")])
def test_a_boosters_importances_are_xgboosts_totals(kind, theirs):
    frame, targets = table("frame")
    model = clone(MODELS["boosted_binary"][0]).set_params(importance_type=theirs).fit(frame, targets["flag"])
    assert_allclose(importances(model, kind), model.feature_importances_)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_importances_and_a_description(name):
    model = fitted(name, "frame")
    has_splits = name not in ("forest_one_class", "forest_of_leaves")
    for kind in "gain", "split", "cover":
        assert importances(model, kind).shape == (6,)
        assert importances(model, kind).sum() == pytest.approx(int(has_splits))
    description = describe(model)
    assert description.facts["Columns"] == "6 (3 of categories, 1 of dates or times with no zone)"
    assert bool(description.top_features) == has_splits
    assert type(model).__name__ in repr(description)


@pytest.mark.parametrize("model", [classifier(RF), classifier(ET, bootstrap=True), classifier("Bagging")], ids=str)
def test_permutation_does_not_favour_continuous_noise_as_impurity_does(model):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"flag": rng.choice(["a", "b", "c"], 3000), "noise": rng.normal(size=3000), "same": 1})
    y = (frame.flag == "b") ^ (rng.random(3000) < 0.2)
    model.set_params(n_estimators=40).fit(frame, y)
    falls = oob_permutation_importance(model, frame, y).importances_mean
    assert importances(model).argmax() == 1
    assert falls[0] > 0.1 and abs(falls[1]) < 0.02 and falls[2] == 0


def test_permutation_importance_equals_a_slow_one_from_the_exported_trees():
    model, random = regressor(RF, n_estimators=25).fit(X, Y), np.random.RandomState(0)
    left_out = np.array([np.bincount(rows, minlength=len(X)) == 0 for rows in model.estimators_samples_])

    def score(rows):
        return r2_score(Y, np.average([tree.predict(rows) for tree in model.estimators_], 0, left_out))

    expected = np.empty((5, 2))
    for column, repeat in np.ndindex(5, 2):
        shuffled = X.copy()
        shuffled[:, column] = X[random.permutation(len(X)), column]
        expected[column, repeat] = score(X) - score(shuffled)
    assert_allclose(oob_permutation_importance(model, X, Y, n_repeats=2).importances, expected, atol=1e-12)


def test_sparse_device_and_unweighted_rows_give_the_same_importances(cupy):
    rows, y, weights = np.nan_to_num(X[:150]).clip(0), Y[:150], np.arange(150) % 3 > 0
    model, given = regressor(RF, n_estimators=4, device="cpu").fit(rows, y, weights), rows.copy()
    expected = oob_permutation_importance(clone(model).fit(rows[weights], y[weights]), rows[weights], y[weights])
    for form in rows, scipy.sparse.csc_matrix(rows), scipy.sparse.csr_array(rows), cupy.asarray(rows):
        assert_array_equal(oob_permutation_importance(model, form, y).importances, expected.importances)
    assert_array_equal(oob_curve(model, cupy.asarray(rows), y).scores, oob_curve(model, rows, y).scores)
    assert_array_equal(rows, given)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("metric", [True, f1_score])
def test_the_curve_has_the_scores_of_smaller_forests(metric):
    y, model = TARGETS["flag"], classifier(RF, n_estimators=7, oob_score=metric, warm_start=True)
    first = model.fit(X, y).oob_score_
    curve = oob_curve(model.set_params(n_estimators=12).fit(X, y), X, y)
    assert curve.n_trees.tolist() == list(range(1, 13))
    assert_allclose(curve.scores[[6, -1]], [first, model.oob_score_])


def test_out_of_bag_refusals():
    model = regressor(RF).fit(X, Y)
    for rows in slice(None, None, -1), slice(1000), np.arange(3000) % 1500:
        with pytest.raises(ValueError, match=r"rows that the trees were grown on|other shapes"):
            oob_permutation_importance(model, X[rows], Y[rows])
    for name in "extra_outputs", "boosted", "tree":
        with pytest.raises(ValueError, match="no out-of-bag rows"):
            oob_permutation_importance(fitted(name, "numbers"), X, Y)
    with pytest.raises(ValueError, match="n_repeats"):
        oob_permutation_importance(model, X, Y, n_repeats=0)
    with pytest.raises(ValueError, match="'gain', 'split' or 'cover'"):
        importances(model, "weight")


def test_a_description_has_the_models_own_figures():
    model = regressor(RF, n_estimators=30, oob_score=True).fit(X, Y)
    facts, trees = describe(model).facts, [member.tree_ for member in model.estimators_]
    assert facts["Size"].startswith(
        f"{sum(t.node_count for t in trees):,} nodes, {sum(t.n_leaves for t in trees):,} leaves"
    )
    assert facts["Depth"].endswith(f"{max(tree.max_depth for tree in trees)} at most")
    assert (facts["Trees"], facts["Fitted on"], facts["Out of bag"]) == ("30", "cpu", f"R² {model.oob_score_:.5g}")
    assert describe(model, top=1).top_features == [("x0", model.feature_importances_[0])]
    model = regressor(BT, early_stopping_rounds=2).fit(X, Y)
    assert describe(model).facts["Validation"] == f"rmse {model.best_score_:.5g}, on validation_0"
    model = regressor(GB, n_iter_no_change=2).fit(X, Y)
    assert len(model.validation_score_) == model.n_estimators_
    assert describe(model).facts["Validation"] == f"loss {model.validation_score_[-1]:.5g}"


def test_names_and_labels_stay_text():
    name, label = '<img src=x onerror="alert(1)">\n&amp;\x1b[2J', "</td><script>"
    description = describe(classifier(RF).fit(pd.DataFrame({name: X[:, 2]}), np.where(X[:, 2] > 0, label, "b")))
    page = description._repr_html_()
    assert html.escape(name) in page and html.escape(label) in page
    assert "<img" not in page and "<script" not in page
    assert str(description).endswith(repr(name)[1:-1])


def test_ensembles_of_other_members_are_described_too():
    rows = np.nan_to_num(X)
    assert (
        describe(gpuens.BaggingRegressor(KNeighborsRegressor()).fit(rows, Y)).facts["Members"]
        == "10 KNeighborsRegressor"
    )
    stack = gpuens.StackingRegressor([("forest", regressor(RF))], cv=2)
    with pytest.raises(NotFittedError):
        describe(stack)
    assert describe(stack.fit(X, Y)).facts == {"Member forest": "RandomForestRegressor", "Final estimator": "RidgeCV"}
