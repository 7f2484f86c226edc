"""Out-of-bag predictions, and the bootstraps behind them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.metrics import r2_score, recall_score

from gpuens_kernels.cuda.limits import Limits, forced_limits
from tests.helpers import ET, RF, classifier, forest, messy_table, regressor
from tests.oracles import trees
from tests.oracles.sampling import bootstrap_counts


def out_of_bag(model):
    return model.oob_decision_function_ if hasattr(model, "classes_") else model.oob_prediction_


@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("weighted", [False, True])
def test_each_row_gets_the_mean_of_the_trees_that_did_not_draw_it(n_classes, weighted):
    rng = np.random.default_rng(0)
    X, y = messy_table(rng, 700, 5, n_classes)
    weights = rng.integers(0, 3, 700) if weighted else np.ones(700)
    model = forest(RF, n_classes, n_estimators=40, max_depth=5, max_samples=500, oob_score=True).fit(X, y, weights)
    kept, each = np.flatnonzero(weights), []
    for index, (tree, sample) in enumerate(zip(model._forest.trees, model.estimators_samples_, strict=True)):
        counts = np.zeros(700)
        counts[kept] = bootstrap_counts(0, index, len(kept), 500)
        assert_array_equal(np.bincount(sample, minlength=700), counts)
        each.append(trees.predict([tree], X, n_classes))
        each[-1][counts > 0] = np.nan
    expected = np.nanmean(each, axis=0)
    assert_allclose(out_of_bag(model), expected, atol=1e-12)
    score = np.mean(expected.argmax(axis=1)[kept] == y[kept]) if n_classes else r2_score(y[kept], expected[kept])
    assert model.oob_score_ == pytest.approx(score)


@pytest.mark.parametrize("family, n_classes", [(RF, 0), (RF, 2), (ET, 5)])
def test_cuda_and_any_thread_count_give_the_same_bits(cupy, family, n_classes):
    rng = np.random.default_rng(1)
    X, y = messy_table(rng, 600, 4, n_classes)
    weights = rng.integers(0, 3, 600) if n_classes else None
    params = {"n_estimators": 40, "max_depth": 2, "bootstrap": True, "oob_score": True}
    with forced_limits(Limits(batch_rows=9000, tree_bytes=500)):
        first, *others = (
            forest(family, n_classes, **params, **where).fit(X, y, weights)
            for where in ({"n_jobs": 1}, {"n_jobs": 2}, {"device": "cuda"})
        )
    for other in others:
        assert_array_equal(out_of_bag(other), out_of_bag(first))
        assert other.oob_score_ == first.oob_score_


def test_a_metric_gets_the_labels_and_is_honest_under_class_weights():
    X, y = make_classification(12_000, 8, weights=[0.95], random_state=0)
    y = np.array(["common", "rare"])[y]

    def recall(truth, predicted):
        return recall_score(truth, predicted, pos_label="rare")

    model = classifier(RF, n_estimators=60, min_samples_leaf=5, class_weight="balanced", oob_score=recall)
    model.fit(X[:6000], y[:6000])
    assert model.oob_score_ == pytest.approx(recall(y[6000:], model.predict(X[6000:])), abs=0.08)
    assert model.oob_score_ > 0.6


def test_rows_that_every_tree_drew_are_nan_and_not_scored():
    X = np.repeat([[0.0], [1.0]], 50, axis=0)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = regressor(RF, n_estimators=1, oob_score=True).fit(X, 100 + X[:, 0])
    assert_array_equal(np.flatnonzero(np.isnan(model.oob_prediction_)), np.unique(model.estimators_samples_[0]))
    assert model.oob_score_ == 1
    assert not hasattr(model.set_params(oob_score=False).fit(X, X[:, 0]), "oob_score_")
    assert not hasattr(model, "oob_prediction_")


def test_with_no_bootstrap_every_tree_has_every_row_and_none_is_out_of_bag():
    X = np.arange(4.0)[:, None]
    assert_array_equal(regressor(ET, n_estimators=2).fit(X, X[:, 0], [1, 0, 2, 1]).estimators_samples_, [[0, 2, 3]] * 2)
    with pytest.raises(ValueError, match="only available if bootstrap=True"):
        regressor(ET, oob_score=True).fit(X, X[:, 0])
