"""scikit-learn's tools accept the estimators."""

import numpy as np
import pytest
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import gpuens
from gpuens.check import same_model
from tests.helpers import RF, classifier, regressor, sales_frame

FRAME, Y = sales_frame(500)
X = np.random.default_rng(0).normal(size=(400, 5))


def test_a_grid_search_over_a_pipeline_takes_a_raw_frame():
    pipeline = make_pipeline(FunctionTransformer(), regressor(RF))
    search = GridSearchCV(pipeline, {"randomforestregressor__max_depth": [1, None]}, n_jobs=-1).fit(FRAME, Y)
    assert same_model(search.best_estimator_[-1], regressor(RF).fit(FRAME, Y))


@pytest.mark.parametrize("model", [regressor(RF), gpuens.DecisionTreeRegressor(random_state=0)], ids=["forest", "tree"])
def test_weights_are_routed(model):
    weights = np.arange(500) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        routed = sklearn.clone(model).set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        result = cross_validate(routed, FRAME, Y, cv=2, params={"sample_weight": weights}, return_estimator=True)
    assert same_model(result["estimator"][1], model.fit(FRAME[:250], Y[:250], weights[:250]))


def test_calibration():
    labels = np.where(np.median(Y) < Y, "high", "low")
    model = CalibratedClassifierCV(classifier(RF), cv=3).fit(FRAME[:400], labels[:400])
    assert log_loss(labels[400:], model.predict_proba(FRAME[400:])) < 0.5


def test_selection_and_inspection_find_the_useful_columns():
    y = X[:, 1] + X[:, 3]
    assert SelectFromModel(regressor(RF)).fit(X, y).get_support(indices=True).tolist() == [1, 3]
    model = regressor(RF).fit(FRAME, 1.0 * (FRAME.city == "Oslo"))
    drops = permutation_importance(model, FRAME, FRAME.city == "Oslo", n_repeats=2).importances_mean
    assert FRAME.columns[drops > 0.1].tolist() == ["city"]
    for model in regressor(RF), gpuens.DecisionTreeRegressor():
        curve = partial_dependence(model.fit(X, y), X, [1], grid_resolution=5)
        assert np.abs(curve.average[0] - curve.grid_values[0]).max() < 0.4


def test_scikit_learns_ensembles_take_our_trees():
    y = X[:, 1] + X[:, 3]
    assert AdaBoostClassifier(gpuens.DecisionTreeClassifier(max_depth=1)).fit(X, y > 0).score(X, y > 0) > 0.95
    assert BaggingRegressor(gpuens.DecisionTreeRegressor()).fit(X, y).score(X, y) > 0.95
