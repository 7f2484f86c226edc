"""AdaBoost gives scikit-learn's model with SAMME, and follows the papers otherwise."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import make_moons
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

import gpuens
from gpuens.check import same_model
from gpuens_kernels.cpu.resample import draw_counts
from tests.helpers import ADA, classifier, messy_table, regressor, untied_table


class OtherTree(sklearn.tree.DecisionTreeClassifier):
    """A subclass may do anything, so it is not grown on the engine."""


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "member",
    [
        None,
        sklearn.tree.DecisionTreeClassifier(max_depth=2, criterion="entropy", class_weight="balanced"),
        LogisticRegression(),
    ],
    ids=["stump", "tree", "other"],
)
def test_samme_gives_scikit_learns_model(n_classes, member):
    X, y, weights = untied_table(n_classes)
    ours, theirs = (
        library.AdaBoostClassifier(member, n_estimators=8, learning_rate=0.7).fit(X, y + 3, weights)
        for library in (gpuens, sklearn.ensemble)
    )
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_, atol=1e-9)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)
    assert_array_equal(ours.estimators_[1].predict(X), theirs.estimators_[1].predict(X))
    for name in "predict", "predict_proba", "decision_function":
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-9)
        assert_allclose(*(list(getattr(model, f"staged_{name}")(X)) for model in (ours, theirs)), atol=1e-9)
    assert list(ours.staged_score(X, y + 3)) == list(theirs.staged_score(X, y + 3))
    if not isinstance(member, LogisticRegression):
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-8)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("tree", [gpuens.DecisionTreeClassifier, OtherTree])
def test_samme_r_follows_the_paper(n_classes, tree):
    X, y, weights = untied_table(n_classes)
    member, coding = (
        tree(max_depth=1, min_samples_leaf=60),
        np.where(y[:, None] == np.arange(n_classes), 1, -1 / (n_classes - 1)),
    )
    model, votes = classifier(ADA, estimator=member, n_estimators=5, algorithm="SAMME.R").fit(X, y, weights), 0
    for _ in range(5):
        shares = OtherTree(max_depth=1, min_samples_leaf=60).fit(X, y, weights).predict_proba(X)
        logs = np.log(shares.clip(np.finfo(float).eps))
        votes += (n_classes - 1) * (logs - logs.mean(axis=1, keepdims=True)) / 5
        weights = weights * np.exp(-(n_classes - 1) / n_classes * (coding * logs).sum(axis=1))
    assert_allclose(model.decision_function(X), votes if n_classes > 2 else 2 * votes[:, 1], atol=1e-7)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
@pytest.mark.parametrize(
    "member",
    [None, LinearRegression(), gpuens.DecisionTreeRegressor(criterion="absolute_error", max_depth=2)],
    ids=["tree", "other", "medians"],
)
def test_r2_follows_the_paper(loss, member):
    X, y, weights = untied_table(0)
    model = regressor(ADA, estimator=member, loss=loss, learning_rate=0.5).fit(X, y, weights)
    each = np.array([tree.predict(X) for tree in model.estimators_])
    for predicted, say, error in zip(each, model.estimator_weights_, model.estimator_errors_, strict=False):
        shares = np.abs(predicted - y) / np.abs(predicted - y).max()
        losses = {"linear": shares, "square": shares**2, "exponential": 1 - np.exp(-shares)}[loss]
        assert (error, say) == pytest.approx((np.average(losses, weights=weights), np.log(1 / error - 1) / 2))
        weights = weights * (error / (1 - error)) ** ((1 - losses) / 2)
    for count, staged in enumerate(model.staged_predict(X), 1):
        says = model.estimator_weights_[:count]
        assert_array_equal(staged, np.quantile(each[:count], 0.5, axis=0, weights=says, method="inverted_cdf"))
    assert_array_equal(model.predict(X), staged)
    assert count > 3


@pytest.mark.parametrize("n_classes, params", [(0, {}), (2, {}), (4, {}), (4, {"algorithm": "SAMME.R"})])
def test_a_gpu_gives_the_cpus_model(cupy, n_classes, params):
    X, y, weights = untied_table(n_classes)
    make, weights = classifier if n_classes else regressor, weights * (weights > 0.7)
    on_gpu, on_cpu = (make(ADA, n_estimators=5, **params).fit(table, y, weights) for table in (cupy.asarray(X), X))
    assert on_gpu.device_ == "cuda:0"
    assert same_model(on_gpu, on_cpu)
    for name in ("predict", "predict_proba", "decision_function")[: 3 if n_classes else 1]:
        assert_array_equal(getattr(on_gpu, name)(cupy.asarray(X)).get(), getattr(on_cpu, name)(X))


@pytest.mark.parametrize("algorithm", ["SAMME", "SAMME.R"])
def test_stumps_on_moons(algorithm):
    X, X_test, y, y_test = train_test_split(*make_moons(500, noise=0.3, random_state=42), random_state=42)
    model = classifier(ADA, n_estimators=200, learning_rate=0.5, algorithm=algorithm).fit(X, y)
    assert model.score(X_test, y_test) == pytest.approx(0.896, abs=0.017)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("algorithm, n_rounds", [("SAMME", 300), ("SAMME", 5000), ("SAMME.R", 5000)])
def test_it_keeps_improving_as_its_weights_spread(algorithm, n_rounds):
    X = np.random.default_rng(12).integers(0, 8, size=(600, 2)).astype(float)
    y = (X.sum(axis=1) > 7).astype(int)
    model = classifier(ADA, n_estimators=n_rounds, algorithm=algorithm).fit(X, y)
    assert len(model) == n_rounds
    assert np.mean(model.predict(X) == y) > 0.99
    for values in (model.predict_proba(X), model.feature_importances_, model.estimator_weights_):
        assert np.isfinite(values).all()


@pytest.mark.parametrize("mean", [0.2, 1, 7, 300])
def test_rows_are_drawn_poisson_times(mean):
    counts = draw_counts(np.full(20_000, mean / 20_000), 0, 3)
    values = np.arange(400)
    assert np.abs((counts[:, None] <= values).mean(axis=0) - stats.poisson.cdf(values, mean)).max() < 0.012


def test_a_perfect_member_ends_the_fit():
    model = classifier(ADA, n_estimators=3).fit([[0], [1]], [0, 1])
    assert (model.estimator_weights_.tolist(), model.estimator_errors_.tolist()) == ([1, 0, 0], [0, 1, 1])


@pytest.mark.parametrize(
    "params, message",
    [
        ({}, "worse than random"),
        ({"estimator": KNeighborsClassifier()}, "doesn't support sample_weight"),
        ({"estimator": LogisticRegression(), "device": "cuda"}, "Only decision trees"),
    ],
)
def test_what_cannot_be_boosted_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        classifier(ADA, **params).fit([[0], [0]], [0, 1])


@pytest.mark.parametrize("sparse", [False, True])
def test_stumps_on_a_short_table_are_scikit_learns(sparse, device):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(1100, 3)).astype(np.float32), rng.uniform(1, 2, 1100) * (np.arange(1100) % 9 > 0)
    X[:, 0], y = X[:, 0].round(), X[:, 1] + np.sin(3 * X[:, 2]) + rng.normal(size=1100) > 0
    ours = gpuens.AdaBoostClassifier(n_estimators=12, device=device)
    ours.fit(scipy.sparse.csr_array(X) if sparse else X, y, weights)
    theirs = sklearn.ensemble.AdaBoostClassifier(n_estimators=12).fit(
        X[weights > 0], y[weights > 0], weights[weights > 0]
    )
    np.testing.assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)
    np.testing.assert_allclose(ours.decision_function(X[weights > 0]), theirs.decision_function(X[weights > 0]))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_)


@pytest.mark.parametrize("unit", [1e-310, 7.0, 1e300])
def test_equal_weights_of_any_size_are_no_weights(unit):
    X, y = messy_table(np.random.default_rng(0), 200, 3, 3)
    plain, weighted = (classifier(ADA).fit(X, y, weights) for weights in (None, np.full(200, unit)))
    assert same_model(plain, weighted)
