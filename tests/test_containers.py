"""How the numbers are stored does not change the model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.helpers import both_families, regressor, rmse


@both_families
def test_nullable_pandas_columns_mean_the_same_as_floats_with_nan(family):
    """Int64, Float64 and boolean columns holding pd.NA give the model that plain floats give."""
    rng = np.random.default_rng(9)
    X = np.c_[rng.integers(-5, 5, 600), rng.integers(0, 40, 600) / 4, rng.integers(0, 2, 600)]
    X[rng.random(X.shape) < 0.15] = np.nan
    y = np.nan_to_num(X, nan=12) @ [1.0, 0.5, 2.0]
    frame = pd.DataFrame(X, columns=["n", "size", "paid"]).astype({"n": "Int64", "size": "Float64", "paid": "boolean"})
    got = regressor(family).fit(frame, pd.Series(y, dtype="Float64")).predict(frame)
    assert_allclose(got, regressor(family).fit(X, y).predict(X), atol=1e-4)
    assert rmse(got, y) < 0.25 * y.std()


@both_families
@pytest.mark.parametrize("changed", ["columns", "categories"])
def test_frame_in_another_order_is_never_silently_misread(family, changed):
    """Reordered categories give the same predictions; reordered columns do too, or raise ValueError."""
    rng = np.random.default_rng(10)
    plan, age = rng.choice([10, 20, 50], 500), rng.integers(18, 70, 500)
    frame = pd.DataFrame({"plan": pd.Categorical(plan) if changed == "categories" else plan, "age": age})
    model = regressor(family).fit(frame, plan + 0.1 * age)
    expected = model.predict(frame)
    if changed == "categories":
        got = model.predict(frame.assign(plan=pd.Categorical(plan, categories=[50, 10, 20])))
    else:
        try:
            got = model.predict(frame[["age", "plan"]])
        except ValueError:
            return
    assert_allclose(got, expected, atol=1e-6)


@both_families
def test_storage_of_the_numbers_does_not_change_their_meaning(family):
    """Read-only strided views fit and predict like plain arrays."""
    rng = np.random.default_rng(11)
    X = rng.choice([-2.0, 0.0, 0.0, 3.0], size=(600, 4))
    y = np.choose(np.sign(X[:, 1]).astype(int) + 1, [1.0, 5.0, 9.0])
    table = np.repeat(np.c_[X, y], 2, axis=1)
    table.flags.writeable = False
    stored, target = table[:, 0:8:2], table[:, 8]
    model = regressor(family).fit(stored, target)
    assert rmse(model.predict(X), y) < 0.2
    assert_allclose(model.predict(stored), model.predict(X), atol=1e-6)
