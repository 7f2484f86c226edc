"""A table that is mostly gaps gives the dense table's model, in memory that follows its entries."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_equal
from sklearn.base import clone

from gpuens.check import same_model
from gpuens_kernels.cuda.limits import SMALL_LIMITS, forced_limits
from tests.emulator import emulated_gpu
from tests.helpers import ADA, BT, ET, GB, RF, forest, outputs, thin_table

#: The family, the classes (or −2 for two outputs), and parameters.
FORESTS = [
    (RF, 0, {}),
    (RF, 0, {"min_samples_leaf": 7, "max_features": "sqrt", "max_leaf_nodes": 40}),
    (RF, 5, {"max_features": 0.4, "class_weight": "balanced_subsample"}),
    (RF, 5, {"min_samples_leaf": 3}),
    (ET, 0, {"max_features": 0.3}),
    (ET, 0, {"min_samples_leaf": 4}),
    (RF, -2, {"max_depth": 12}),
    ("Bagging", 2, {"bootstrap_features": True, "oob_score": True}),
    (ADA, 0, {}),
]
BOOSTERS = [
    (BT, 2, {"max_depth": 6, "subsample": 0.7, "colsample_bytree": 0.8}),
    (BT, 0, {"max_depth": 0, "max_leaves": 12, "grow_policy": "lossguide", "max_bin": 16}),
    (BT, 5, {"max_depth": 4, "grow_policy": "symmetric", "multi_strategy": "multi_output_tree"}),
    (GB, 0, {"min_samples_leaf": 5, "loss": "huber", "max_features": 0.5}),
]


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("family", "n_classes", "params"), FORESTS + BOOSTERS, ids=str)
def test_a_sparse_table_gives_the_dense_ones_model(family, n_classes, params, weighted):
    X, y = thin_table(6000 if family in (BT, GB) else 1500, n_classes, np.float32 if weighted else np.float64)
    weights = np.random.default_rng(0).lognormal(0, 6 * (family == BT), len(y)) * (np.arange(len(y)) % 7)
    model = forest(family, max(n_classes, 0), n_estimators=5, device="cpu", **params)
    dense = clone(model).fit(X.toarray(), y, weights if weighted else None)
    for n_jobs, form in (1, X), (3, X.tocsc()):
        assert same_model(model.set_params(n_jobs=n_jobs).fit(form, y, weights if weighted else None), dense)
        assert_equal(outputs(model, form), outputs(dense, X.toarray()))
    assert_equal(getattr(model, "oob_score_", None), getattr(dense, "oob_score_", None))


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize(("family", "n_classes", "params"), [FORESTS[1], FORESTS[7], *BOOSTERS], ids=str)
def test_cuda_equals_cpu(family, n_classes, params, cupy):
    X, y = thin_table(500, n_classes)
    shallow = {"max_depth": 5} if family == RF else {"max_features": 20} if family == "Bagging" else {}
    model = forest(family, n_classes, n_estimators=2, **params | shallow)
    with forced_limits(SMALL_LIMITS):
        on_gpu = clone(model).set_params(device="cuda").fit(X, y)
    assert same_model(on_gpu, model.set_params(device="cpu").fit(X, y))
    assert_equal(getattr(on_gpu, "oob_score_", None), getattr(model, "oob_score_", None))


def test_repeated_entries_add_up_and_are_left_as_they_were():
    X, y = thin_table(300, 0)
    halves = scipy.sparse.csr_array((np.repeat(X.data / 2, 2), X.indices.repeat(2), 2 * X.indptr), X.shape)
    model = forest(RF, 0).fit(X, y)
    assert same_model(clone(model).fit(halves, y), model)
    assert_equal(model.predict(halves), model.predict(X))
    assert len(halves.data) == 2 * X.nnz


@pytest.mark.parametrize("family", [RF, BT])
def test_no_entries_at_all_and_an_infinite_one(family):
    X = scipy.sparse.lil_array((100, 50))
    model = forest(family, 0).fit(X, np.full(100, 2.0))
    assert_equal(model.predict(X), 2.0)
    X[7, 31] = np.inf
    for use in lambda: model.fit(X, np.arange(100)), lambda: model.predict(X):
        with pytest.raises(ValueError, match="in column 31"):
            use()


@pytest.mark.parametrize("family", [RF, BT])
def test_memory_follows_the_entries(family):
    def table(n_rows, n_columns):
        rng = np.random.default_rng(0)
        X = scipy.sparse.random_array((n_rows, n_columns), density=4 / n_columns, format="csr", rng=rng)
        return X, X.sum(axis=1)

    model = forest(family, 0, n_estimators=1, max_depth=2, n_jobs=1, **{"max_features": 8} if family == RF else {})
    X, y = table(20_000, 20_000)  # 400 million cells
    model.fit(*table(100, 500))
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    with emulated_gpu() as gpu:
        model.set_params(device="cuda").fit(*table(3000, 3000))
    assert gpu.peak_bytes < 4e6  # for 9 million cells
