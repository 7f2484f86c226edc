"""Bagged trees grow on the engine from the samples that they report, and other members work as in scikit-learn."""

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor

import gpuens
from gpuens.check import same_model
from gpuens_kernels.cuda.limits import SMALL_LIMITS, Limits
from tests.helpers import RF, assert_cuda_equals_cpu, forest, messy_table, sales_frame, untied_table

BAG = "Bagging"
X, Y, WEIGHTS = untied_table(0)
SCHEMES = pytest.mark.parametrize(
    "scheme",
    [
        {"max_samples": 100},
        {"bootstrap": False, "max_samples": 0.4},
        {"bootstrap": False, "max_features": 2},
        {"bootstrap": False, "max_samples": 0.7, "max_features": 0.7},
        {"bootstrap_features": True},
    ],
    ids=["bagging", "pasting", "subspaces", "patches", "repeated_columns"],
)


@SCHEMES
def test_each_tree_is_scikit_learns_on_the_rows_and_columns_that_it_reports(scheme):
    member = DecisionTreeRegressor(max_depth=2)
    model, each = forest(BAG, 0, estimator=member, n_estimators=6, **scheme).fit(X, Y, WEIGHTS), []
    for tree, rows, columns in zip(model, model.estimators_samples_, model.estimators_features_, strict=True):
        expected = sklearn.clone(member).fit(X[rows][:, columns], Y[rows], WEIGHTS[rows])
        assert_allclose(tree.predict(X[rows][:, columns]), expected.predict(X[rows][:, columns]))
        assert (len(set(rows)) == len(rows)) != model.bootstrap
        each.append(tree.predict(X[:, columns]))
    assert_allclose(model.predict(X), np.mean(each, axis=0))


def test_samples_without_replacement_are_uniform():
    model = forest(BAG, 0, n_estimators=2000, bootstrap=False, max_samples=5, max_features=1).fit(X[:20], Y[:20])
    assert_allclose(np.bincount(np.ravel(model.estimators_samples_)), 500, atol=75)
    assert_allclose(np.bincount(np.ravel(model.estimators_features_)), 667, atol=75)


@SCHEMES
@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_gpu_gives_the_cpus_model(cupy, scheme, n_classes):
    table, y = messy_table(np.random.default_rng(0), 300, 7, n_classes)
    member = ExtraTreeRegressor(max_features="sqrt") if "max_samples" in scheme and not n_classes else None
    model = forest(BAG, n_classes, n_estimators=4, estimator=member, **scheme)
    assert_cuda_equals_cpu(cupy, model, SMALL_LIMITS if n_classes else Limits(), table, y)


@SCHEMES
def test_a_warm_start_from_a_file_equals_one_longer_fit(scheme, tmp_path):
    frame, y = sales_frame(200)
    forest(BAG, 0, n_estimators=3, **scheme).fit(frame, y).save(tmp_path / "model")
    continued = gpuens.load(tmp_path / "model").set_params(warm_start=True, n_estimators=15).fit(frame, y)
    expected = forest(BAG, 0, **scheme).fit(frame, y)
    assert same_model(continued, expected)
    assert_array_equal(continued.estimators_samples_, expected.estimators_samples_)
    assert_array_equal(continued.estimators_features_, expected.estimators_features_)


def test_bagged_trees_are_a_forest_of_the_members_parameters():
    params, y = {"max_features": "sqrt", "max_leaf_nodes": 9, "class_weight": "balanced"}, Y > 1.5
    bagged = forest(BAG, 2, estimator=DecisionTreeClassifier(**params), n_estimators=40, oob_score=True).fit(X, y)
    expected = forest(RF, 2, n_estimators=40, oob_score=True, **params).fit(X, y)
    assert same_model(bagged, expected)
    assert_array_equal(bagged.oob_decision_function_, expected.oob_decision_function_)


def test_a_tree_of_constant_columns_is_one_leaf():
    model = forest(BAG, 0, max_features=1, bootstrap=False).fit(np.c_[X[:, 0], np.ones(240)], Y)
    assert [tree.get_depth() == 0 for tree in model] == [columns[0] == 1 for columns in model.estimators_features_]


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_other_members_give_scikit_learns_model(tmp_path):
    params = {"estimator": KNeighborsRegressor(), "n_estimators": 4, "max_features": 2, "oob_score": True}
    model, expected = (
        forest(BAG, 0, **params).fit(X, Y),
        sklearn.ensemble.BaggingRegressor(**params, random_state=0).fit(X, Y),
    )
    assert_array_equal(model.predict(X), expected.predict(X))
    assert_array_equal(model.oob_prediction_, np.where(expected.oob_prediction_, expected.oob_prediction_, np.nan))
    assert forest(BAG, 2, estimator=SVC()).fit(X, Y > 1).decision_function(X).shape == (240,)
    assert not hasattr(forest(BAG, 2), "decision_function")
    with pytest.raises(ValueError, match=r"KNeighborsRegressor members\. Use pickle"):
        model.save(tmp_path / "model")


@pytest.mark.parametrize(
    "params, message",
    [
        ({"bootstrap": False, "max_samples": 241}, "max_samples must be <= n_samples"),
        ({"max_features": 4}, "max_features must be <= n_features"),
        ({"bootstrap": False, "oob_score": True}, "only available if bootstrap=True"),
        ({"estimator": KNeighborsRegressor(), "device": "cuda"}, "not KNeighborsRegressor"),
    ],
)
def test_what_cannot_be_fitted_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        forest(BAG, 0, **params).fit(X, Y)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_the_out_of_bag_score_of_other_members_leaves_out_rows_that_all_drew():
    model = forest(BAG, 0, estimator=KNeighborsRegressor(), n_estimators=3, oob_score=True).fit(X, Y + 100)
    scored = ~np.isnan(model.oob_prediction_)
    assert not scored.all()
    assert model.oob_score_ == pytest.approx(r2_score(Y[scored] + 100, model.oob_prediction_[scored]))
    assert model.set_params(oob_score=False).fit(X, np.c_[Y, Y]).n_outputs_ == 2
