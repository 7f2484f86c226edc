"""Votes and stacks take raw frames and device arrays, stack out of bag, and are saved."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuens
from gpuens.estimators.resampled import Resampled
from tests.helpers import BT, ET, RF, forest, outputs, sales_frame, untied_table

FRAME, Y = sales_frame(300)
LABELS = np.array(["low", "mid", "top"])[Y.argsort().argsort() // 100]
KINDS = pytest.mark.parametrize(
    "kind", ["VotingClassifier", "VotingRegressor", "StackingClassifier", "StackingRegressor"]
)


def ensemble(kind, *others, library=gpuens, **params):
    n_classes = 3 * kind.endswith("Classifier")
    members = [
        ("forest", forest(RF, n_classes, n_estimators=2, max_depth=3)),
        ("boosted", forest(BT, n_classes, n_estimators=2)),
    ]
    params = {"VotingClassifier": {"voting": "soft"}, "VotingRegressor": {}}.get(kind, {"cv": 2}) | params
    return getattr(library, kind)([*members, *others], **params)


@parametrize_with_checks(
    [
        getattr(gpuens, family + task)(
            [
                (name, forest(BT, n_classes, n_estimators=depth + 5, max_depth=depth))
                for name, depth in (("a", 2), ("b", 3))
            ]
        )
        for family in ("Voting", "Stacking")
        for task, n_classes in (("Classifier", 2), ("Regressor", 0))
    ]
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


@KINDS
def test_a_raw_frame_gives_scikit_learns_ensemble_and_comes_back_from_a_file(kind, tmp_path):
    y = LABELS if "Classifier" in kind else Y
    params = {"weights": [2, 1, 5]} if "Voting" in kind else {"final_estimator": forest(BT, 3 * (y is LABELS))}
    model, expected = (
        ensemble(kind, ("none", "drop"), library=one, **params).fit(FRAME, y) for one in (gpuens, sklearn.ensemble)
    )
    model.save(tmp_path / "model")
    for copy in model, gpuens.load(tmp_path / "model"):
        assert_array_equal(copy.get_feature_names_out(), expected.get_feature_names_out())
        assert_array_equal(outputs(copy, FRAME), outputs(expected, FRAME))
        assert_array_equal(copy.predict(FRAME), expected.predict(FRAME))
        assert_array_equal(copy.feature_names_in_, FRAME.columns)
        assert copy.score(FRAME, y) == clone(copy).fit(FRAME, y).score(FRAME, y)


@KINDS
def test_device_arrays_reach_our_members_and_others_get_a_copy(cupy, kind, tmp_path):
    X, y, weights = untied_table(3 * ("Classifier" in kind))
    other = "linear", LogisticRegression() if "Classifier" in kind else LinearRegression()
    model = ensemble(kind, other, **{"passthrough": True} if "Stacking" in kind else {})
    on_gpu = clone(model).fit(cupy.asarray(X), cupy.asarray(y), sample_weight=weights)
    assert on_gpu.named_estimators_.forest.device_ == on_gpu.estimators_[1].device_ == "cuda:0"
    assert_array_equal(outputs(on_gpu, cupy.asarray(X)).get(), outputs(model.fit(X, y, sample_weight=weights), X))
    assert on_gpu.score(cupy.asarray(X), y) == model.score(X, y)
    with pytest.raises(ValueError, match=r"foreign member L\w+Regression\. Use pickle"):
        model.save(tmp_path / "model")


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("n_classes", [0, 3])
def test_out_of_bag_stacking_fits_the_final_estimator_to_those_predictions(n_classes, monkeypatch):
    y, final = (LABELS, LogisticRegression()) if n_classes else (Y, LinearRegression())
    members = [(family, forest(family, n_classes, n_estimators=7, bootstrap=True)) for family in (RF, ET, "Bagging")]
    fitted = [clone(member).set_params(oob_score=True).fit(FRAME, y) for _, member in members]
    table = np.column_stack([one.oob_decision_function_ if n_classes else one.oob_prediction_ for one in fitted])
    rows, weights = ~np.isnan(table).any(axis=1), np.full(300, 2.0)
    expected = clone(final).fit(table[rows], y[rows], weights[rows])
    fits, fit = [], Resampled.fit
    monkeypatch.setattr(Resampled, "fit", lambda *args, **params: fits.append(1) or fit(*args, **params))
    kind = gpuens.StackingClassifier if n_classes else gpuens.StackingRegressor
    model = kind([*members, ("none", "drop")], final, cv="oob").fit(FRAME, y, sample_weight=weights)
    assert (len(fits), model.cv, rows.all()) == (3, "oob", False)
    assert_allclose(model.final_estimator_.coef_, expected.coef_)
    assert_allclose(outputs(model, FRAME), outputs(expected, np.column_stack([outputs(one, FRAME) for one in fitted])))


@pytest.mark.parametrize(
    "member", [forest(BT, 0), forest(ET, 0), LinearRegression()], ids=["booster", "no_bootstrap", "foreign"]
)
def test_a_member_with_no_out_of_bag_predictions_is_refused_by_name(member):
    with pytest.raises(ValueError, match=f"member 'second', a {type(member).__name__}, has none"):
        gpuens.StackingRegressor([("first", forest(RF, 0)), ("second", member)], cv="oob").fit(FRAME, Y)


@pytest.mark.parametrize("cv", [2, "oob"])
def test_weights_are_routed_to_the_members_that_ask(cupy, cv):
    X, y, weights = untied_table(0)
    with sklearn.config_context(enable_metadata_routing=True):
        members = [
            (str(asks), forest(RF, 0, n_estimators=25, max_depth=2).set_fit_request(sample_weight=asks))
            for asks in (True, False)
        ]
        model = gpuens.StackingRegressor(members, LinearRegression(), cv=cv).fit(
            cupy.asarray(X), y, sample_weight=weights
        )
    for member, given in zip(model.estimators_, (weights, None), strict=True):
        assert_array_equal(member.predict(X), clone(member).fit(X, y, given).predict(X))


def test_out_of_bag_stacking_takes_any_sparse_format_and_no_weights():
    X, y, _ = untied_table(0)
    model = gpuens.StackingRegressor([("forest", forest(RF, 0, n_estimators=30))], cv="oob")
    assert_array_equal(
        model.fit(scipy.sparse.coo_matrix(X), y, sample_weight=None).predict(X), model.fit(X, y).predict(X)
    )


def test_a_nested_vote_gets_the_device_array(cupy):
    X, y, _ = untied_table(0)
    model = gpuens.VotingRegressor([("inner", ensemble("VotingRegressor"))]).fit(cupy.asarray(X), y)
    assert model.estimators_[0].estimators_[0].device_ == "cuda:0"
