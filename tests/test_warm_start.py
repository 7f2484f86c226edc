"""Adding trees to a fitted forest."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuens.check import same_model
from tests.helpers import RF, both_families, classifier, messy_table

X, y = messy_table(np.random.default_rng(0), 120, 5, 3)


@both_families
def test_fits_in_stages_on_either_device_equal_one_longer_fit(device, family):
    params = {"max_depth": 4, "bootstrap": True}
    model = classifier(family, n_estimators=4, warm_start=True, **params).fit(X, y)
    model = pickle.loads(pickle.dumps(model)).set_params(n_estimators=9, device=device).fit(X, y)
    model.set_params(n_estimators=30, oob_score=True).fit(X, y)
    whole = classifier(family, n_estimators=30, oob_score=True, **params).fit(X, y)
    assert same_model(model, whole)
    assert_array_equal(model.oob_decision_function_, whole.oob_decision_function_)
    assert_array_equal(model.estimators_samples_, whole.estimators_samples_)


def test_new_trees_may_have_other_rows_and_parameters():
    model = classifier(RF, n_estimators=2, warm_start=True).fit(X, y)
    model.set_params(n_estimators=3, max_depth=1).fit(X[:50], y[:50])
    assert [len(rows) for rows in model.estimators_samples_] == [120, 120, 50]
    assert [(tree["feature"] >= 0).sum() == 1 for tree in model._forest.trees] == [False, False, True]


def test_no_new_trees_is_a_warning_and_can_add_the_out_of_bag_score():
    model = classifier(RF, n_estimators=30, warm_start=True).fit(X, y)
    with pytest.warns(UserWarning, match="without increasing n_estimators"):
        model.set_params(oob_score=True).fit(X, y)
    assert model.oob_score_ == classifier(RF, n_estimators=30, oob_score=True).fit(X, y).oob_score_


@pytest.mark.parametrize(
    "params, data, message",
    [
        ({"n_estimators": 3}, (X, y), "fewer than the 15 trees"),
        ({}, (X[:, :4], y), "4 features"),
        ({}, (X, y + 1), "earlier fit's classes"),
        ({"oob_score": True}, (X[1:], y[1:]), "same rows"),
        ({"oob_score": True}, (np.r_[X, X[:1]], np.r_[y, 0], np.arange(121)), "same rows"),
    ],
    ids=["fewer", "columns", "classes", "rows", "zero_weights"],
)
def test_a_fit_that_does_not_continue_the_earlier_one_is_refused(params, data, message):
    model = classifier(RF, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match=message):
        model.set_params(**{"n_estimators": 20, **params}).fit(*data)
    assert same_model(model, classifier(RF).fit(X, y))
