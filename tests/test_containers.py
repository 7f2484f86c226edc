"""How the numbers are stored does not change the model."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from gpuens.check import same_model
from gpuens_kernels.cuda.limits import Limits, forced_limits
from tests.helpers import ADA, BT, ET, GB, RF, both_families, families, messy_table, regressor, rmse

X, y = messy_table(np.random.default_rng(0), 120, 6, 0)
X[np.random.default_rng(1).random(X.shape) < 0.5] = 0


class Tensor:
    """What gpuens uses of a PyTorch tensor that is part of a graph."""

    requires_grad, ndim = property(lambda self: self.in_graph), 2

    def __init__(self, array, in_graph=True):
        self.array, self.in_graph = array, in_graph

    def detach(self):
        return Tensor(self.array, in_graph=False)

    def __dlpack__(self, **options):
        assert not self.in_graph
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@both_families
def test_nullable_pandas_columns_mean_the_same_as_floats_with_nan(device, family):
    """Int64, Float64 and boolean columns holding pd.NA give the model that plain floats give."""
    rng = np.random.default_rng(9)
    X = np.c_[rng.integers(-5, 5, 600), rng.integers(0, 40, 600) / 4, rng.integers(0, 2, 600)]
    X[rng.random(X.shape) < 0.15] = np.nan
    y = np.nan_to_num(X, nan=12) @ [1.0, 0.5, 2.0]
    frame = pd.DataFrame(X, columns=["n", "size", "paid"]).astype({"n": "Int64", "size": "Float64", "paid": "boolean"})
    got = regressor(family, device=device).fit(frame, pd.Series(y, dtype="Float64")).predict(frame)
    assert_allclose(got, regressor(family).fit(X, y).predict(X), atol=1e-4)
    assert rmse(got, y) < 0.25 * y.std()


@families(RF, ET, GB, BT, ADA)
@pytest.mark.parametrize("changed", ["columns", "categories"])
def test_frame_in_another_order_is_never_silently_misread(device, family, changed):
    rng = np.random.default_rng(10)
    plan, age = rng.choice([10, 20, 50], 500), rng.integers(18, 70, 500)
    frame = pd.DataFrame({"plan": pd.Categorical(plan) if changed == "categories" else plan, "age": age})
    model = regressor(family, device=device).fit(frame, plan + 0.1 * age)
    expected = model.predict(frame)
    if changed == "categories":
        got = model.predict(frame.assign(plan=pd.Categorical(plan, categories=[50, 10, 20])))
    else:
        got = model.predict(frame[["age", "plan"]])
    assert_allclose(got, expected, atol=1e-6)


@families(RF, ET, GB, BT, ADA)
@pytest.mark.parametrize("form", ["read_only_strided", "csr"])
def test_storage_of_the_numbers_does_not_change_their_meaning(device, family, form):
    """Read-only strided views and CSR matrices, whose gaps are zeros, fit and predict like plain arrays."""
    rng = np.random.default_rng(11)
    X = rng.choice([-2.0, 0.0, 0.0, 3.0], size=(600, 4))
    y = np.choose(np.sign(X[:, 1]).astype(int) + 1, [1.0, 5.0, 9.0])
    if form == "csr":
        stored, target = scipy.sparse.csr_matrix(X), y
    else:
        table = np.repeat(np.c_[X, y], 2, axis=1)
        table.flags.writeable = False
        stored, target = table[:, 0:8:2], table[:, 8]
    model = regressor(family, device=device).fit(stored, target)
    assert rmse(model.predict(X), y) < 0.2
    assert_allclose(model.predict(stored), model.predict(X), atol=1e-6)


@pytest.mark.parametrize("name", ["csr_array", "csc_matrix", "coo_array", "lil_matrix"])
def test_a_sparse_matrix_gives_the_dense_model(device, name):
    table, weights = getattr(scipy.sparse, name)(X), np.arange(120) % 3
    with forced_limits(Limits(stream_bytes=2000)):
        model = regressor(RF, n_estimators=20, max_depth=4, oob_score=True, device=device).fit(table, y, weights)
    expected = regressor(RF, n_estimators=20, max_depth=4, oob_score=True).fit(X, y, weights)
    assert same_model(model, expected)
    assert_array_equal(model.oob_prediction_, expected.oob_prediction_)
    assert_array_equal(model.apply(table), expected.apply(X))


def test_repeated_and_unsorted_sparse_entries_add_up_and_are_left_alone():
    table = scipy.sparse.csr_array(([1.0, 2.0, 4.0, 5.0], [1, 0, 1, 1], [0, 3, 4, 4]), (3, 2))
    model = regressor(RF).fit(table, [1, 2, 3])
    assert_array_equal(model.predict(table), regressor(RF).fit([[2, 5], [0, 5], [0, 0]], [1, 2, 3]).predict(table))
    assert (table.data.tolist(), table.indices.tolist()) == ([1, 2, 4, 5], [1, 0, 1, 1])


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_other_kinds_of_array_give_the_same_model(tmp_path):
    np.save(tmp_path / "X.npy", np.asfortranarray(X))
    masked = np.ma.array(np.nan_to_num(X, nan=99), mask=np.isnan(X))
    expected = regressor(RF).fit(X, y)
    for table in np.load(tmp_path / "X.npy", "r"), masked, np.matrix(X), X.tolist(), X.astype(str), Tensor(X):
        assert same_model(regressor(RF).fit(table, y), expected)
        assert_array_equal(expected.predict(table), expected.predict(X), strict=True)


def test_a_tensor_on_a_gpu_stays_there(cupy):
    model = regressor(RF, n_estimators=2).fit(Tensor(cupy.asarray(X)), Tensor(cupy.asarray(y)))
    assert model.device_ == "cuda:0"
    assert_array_equal(model.predict(Tensor(cupy.asarray(X))).get(), regressor(RF, n_estimators=2).fit(X, y).predict(X))


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "absolute_error"])
def test_inputs_are_never_written_to(criterion):
    inputs = X.copy(), np.exp(y), np.arange(120.0)
    regressor(RF, criterion=criterion, categorical_features=[1]).fit(*inputs).predict(inputs[0])
    for given, expected in zip(inputs, (X, np.exp(y), np.arange(120.0)), strict=True):
        assert_array_equal(given, expected)
