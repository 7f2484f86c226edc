"""Quantile regression forests: coverage, an oracle for the pools, and the forests' other promises."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.base import clone
from sklearn.metrics import mean_pinball_loss

import gpuens
from gpuens.check import same_model
from gpuens_kernels.cuda.limits import Limits, forced_limits
from tests.helpers import ET, RF, both_families, messy_table, regressor, sales_frame

LEVELS = [0.0, 0.05, 0.3, 0.5, 0.95, 1.0]


def spreading(n_rows, n_columns, seed):
    """Return X, y, and y's true mean and standard deviation."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 10, (n_rows, n_columns))
    mean, spread = X[:, 0] * np.sin(X[:, 0]), 0.2 + 0.4 * X[:, -1]
    return X, rng.normal(mean, spread), mean, spread


@pytest.mark.parametrize("params", [{}, {"min_samples_leaf": 20}, {"max_depth": 4}], ids=str)
@pytest.mark.parametrize("n_columns", [1, 6])
@both_families
def test_a_90_percent_interval_covers_87_to_93(family, n_columns, params):
    (X, y, *_), (new, truth, mean, spread) = spreading(4000, n_columns, 0), spreading(10_000, n_columns, 1)
    model = regressor(family, n_estimators=100, quantiles=True, **params).fit(X, y)
    low, high = model.predict_quantiles(new, [0.05, 0.95]).T
    assert 0.87 <= np.mean((low <= truth) & (truth <= high)) <= 0.93
    if not params:
        assert np.corrcoef(high - low, spread)[0, 1] > 0.7
        best = mean_pinball_loss(truth, norm.ppf(0.95, mean, spread), alpha=0.95)
        assert mean_pinball_loss(truth, high, alpha=0.95) < 1.25 * best


def test_rows_that_come_twice_do_not_narrow_the_intervals():
    (X, y, *_), (new, truth, *_) = spreading(2000, 2, 0), spreading(10_000, 2, 1)
    model = regressor(RF, n_estimators=100, quantiles=True).fit(np.vstack([X, X]), np.append(y, y))
    low, high = model.predict_quantiles(new, [0.05, 0.95]).T
    assert 0.87 <= np.mean((low <= truth) & (truth <= high)) <= 0.93


@pytest.mark.parametrize("most", [1, 8, 40])
@pytest.mark.parametrize("weighted", [False, True])
@both_families
def test_quantiles_are_those_of_the_rows_that_share_a_node(family, weighted, most):
    X, y = messy_table(np.random.default_rng(0), 260, 4, 0)
    weights = np.arange(200) % 4 if weighted else np.ones(200, int)
    model = regressor(family, n_estimators=5, quantiles=True).fit(X[:200], y[:200].round(1), weights)
    model._neighbours = [model._neighbours[0]._replace(most=most, levels=np.array([0.0, 1.0]))]
    counts = np.zeros((60, 200))
    for tree, drawn in zip(model.estimators_, map(np.unique, model.estimators_samples_), strict=True):
        paths, is_small = tree.decision_path(X).toarray(), tree.tree_.n_node_samples <= most
        nodes = (paths[200:] * (is_small | (tree.tree_.children_left < 0))).argmax(axis=1)
        counts[:, drawn] += paths[drawn][:, nodes].T * weights[drawn]
    expected = [np.quantile(y[:200].round(1).repeat(own), LEVELS, method="inverted_cdf") for own in counts.astype(int)]
    assert_array_equal(model.predict_quantiles(X[200:], LEVELS), expected)


def test_large_leaves_give_their_own_quantiles_with_their_weights():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 2, (40_000, 1)), rng.normal(size=40_000)
    weights = np.exp(y)  # which make a normal distribution about 1
    for given, centre in (None, 0), (weights, 1):
        model = regressor(RF, n_estimators=50, quantiles=True).fit(X, y + 10 * X[:, 0], given)
        expected = norm.ppf([0.1, 0.5, 0.9], centre + np.c_[[0, 10]])
        assert_allclose(model.predict_quantiles([[0], [1]], [0.1, 0.5, 0.9]), expected, atol=0.15)


def test_counts_with_many_zeros_get_their_own_quantiles():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (6000, 1))
    model = regressor(RF, quantiles=True).fit(X, rng.poisson(0.2 + 3 * X[:, 0]))
    assert model.predict_quantiles([[0], [1]], [0.1, 0.5, 0.93]).tolist() == [[0, 0, 1], [1, 3, 6]]


@both_families
def test_shapes_order_and_the_same_trees(family):
    frame, y = sales_frame(300)
    model = regressor(family, quantiles=True, oob_score=family == RF, n_estimators=25).fit(frame, np.c_[y, -y])
    assert same_model(model, clone(model).set_params(quantiles=False).fit(frame, np.c_[y, -y]))
    result = model.predict_quantiles(frame, LEVELS)
    assert result.shape == (300, 2, 6)
    assert (np.diff(result) >= 0).all()
    assert np.isin(result[:, 1], -y).all()
    assert_array_equal(model.predict_quantiles(frame, 0.3), result[:, :, 2])
    assert_array_equal(model.predict_quantiles(frame[:1], [1, 0]), result[:1, :, [5, 0]])
    assert model.fit(frame, y).predict_quantiles(frame, 0.5).shape == (300,)


@pytest.mark.parametrize("n_rows", [1, 2, 5])
def test_a_tiny_table(n_rows):
    model = regressor(RF, quantiles=True).fit(np.arange(n_rows)[:, None], np.full(n_rows, 3.0))
    assert (model.predict_quantiles([[0]], LEVELS) == 3).all()


@pytest.mark.parametrize(
    "params", [{}, {"bootstrap": False}, {"criterion": "absolute_error", "max_leaf_nodes": 30}], ids=str
)
def test_threads_sparse_input_warm_starts_and_files_change_nothing(params, tmp_path):
    X, y, *_ = spreading(400, 3, 0)
    weights, model = np.arange(400) % 3, regressor(RF, quantiles=True, **params)
    expected = model.fit(X, y, weights).predict_quantiles(X, LEVELS)
    model.save(tmp_path / "model")
    warm = clone(model).set_params(n_estimators=4, warm_start=True, quantiles=False).fit(X, y, weights)
    others = [
        gpuens.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
        clone(model).set_params(n_jobs=1).fit(scipy.sparse.csr_matrix(X), y, weights),
        clone(model).fit(X[weights > 0], y[weights > 0], weights[weights > 0]),
        warm.set_params(n_estimators=15, quantiles=True).fit(X, y, weights),
    ]
    for other in others:
        assert_array_equal(other.predict_quantiles(scipy.sparse.csr_matrix(X), LEVELS), expected)


@pytest.mark.parametrize(("family", "weighted"), [(RF, True), (ET, False)])
def test_cuda_equals_cpu(family, weighted, cupy):
    X, y = messy_table(np.random.default_rng(0), 300, 3, 0)
    model = regressor(family, n_estimators=70 if weighted else 3, max_depth=2 if weighted else None, quantiles=True)
    weights = np.arange(300) % 5 if weighted else None
    expected = model.set_params(device="cpu").fit(X, y, weights).predict_quantiles(X[:9], LEVELS)
    model.set_params(device="cuda").fit(cupy.asarray(X), y, weights)
    with forced_limits(Limits(stream_bytes=2000)):
        assert_array_equal(model.predict_quantiles(cupy.asarray(X[:9]), LEVELS).get(), expected)


def test_refusals():
    X, y, *_ = spreading(100, 2, 0)
    model = regressor(RF, quantiles=True, warm_start=True).fit(X, y)
    for wrong in [5, 95], -0.1, np.nan, [], [[0.5]], "mean", None:
        with pytest.raises(ValueError, match="from 0 to 1"):
            model.predict_quantiles(X, wrong)
    for rows in slice(None, None, -1), slice(50):
        with pytest.raises(ValueError, match="rows that the trees were grown on"):
            model.set_params(n_estimators=20).fit(X[rows], y[rows])
    with pytest.raises(ValueError, match="zero weights in the same places"):
        model.fit(X, y, np.arange(100) % 2)
    with pytest.raises(ValueError, match="Fit with quantiles=True"):
        model.set_params(quantiles=False).fit(X, y).predict_quantiles(X, 0.5)
