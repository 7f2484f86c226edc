"""Predictions keep to `monotonic_cst`."""

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from numpy.testing import assert_allclose

import gpuens
from gpuens.check import same_model
from tests.helpers import RF, both_families, forest, outputs, regressor, untied_table


def wavy_table(n_classes):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (400, 3))
    y = np.exp((X[:, 0] - X[:, 1] + np.sin(5 * X).sum(axis=1) + rng.normal(0, 0.5, 400)) / 4)
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, y > 1 if n_classes else y


@both_families
@pytest.mark.parametrize(
    "n_classes, criterion", [(0, "squared_error"), (0, "poisson"), (0, "absolute_error"), (2, "gini")]
)
@pytest.mark.parametrize("params", [{}, {"max_leaf_nodes": 12}], ids=["full", "pruned"])
def test_predictions_never_go_the_wrong_way(family, n_classes, criterion, params):
    X, y = wavy_table(n_classes)
    model = forest(family, n_classes, n_estimators=3, criterion=criterion, monotonic_cst=[1, -1, 0], **params).fit(X, y)
    for column, direction in (0, 1), (1, -1):
        lines = np.repeat(X[:60, None], 80, axis=1)
        lines[:, :, column] = np.linspace(-2.5, 2.5, 80)
        steps = direction * np.diff(outputs(model, lines.reshape(-1, 3)).reshape(60, 80, -1)[:, :, -1])
        assert steps.min() >= 0
        assert steps.max() > 0


@pytest.mark.parametrize("n_classes, name", [(0, "DecisionTreeRegressor"), (2, "DecisionTreeClassifier")])
def test_a_constrained_tree_is_scikit_learns(n_classes, name):
    X, y, weights = untied_table(n_classes)
    ours, theirs = (
        getattr(library, name)(monotonic_cst=[1, 0, -1], min_samples_leaf=8, max_depth=4).fit(X, y, weights)
        for library in (gpuens, sklearn.tree)
    )
    assert_allclose(outputs(ours, X), outputs(theirs, X), atol=1e-9)


def test_constraints_may_go_by_name_and_zeros_change_nothing():
    X, y = wavy_table(0)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    by_position = regressor(RF, monotonic_cst=[0, -1, 0]).fit(X, y)
    assert same_model(regressor(RF, monotonic_cst={"b": -1}).fit(frame, y), by_position)
    assert same_model(regressor(RF, monotonic_cst=[0, 0, 0]).fit(X, y), regressor(RF).fit(X, y))


@pytest.mark.parametrize(
    "constraints, y, message",
    [
        ([1], [0, 1, 1], "has shape 1 but the input data X has 2"),
        ({"Size": 1}, [0, 1, 1], "'Size', which is not a column"),
        ({"city": 1}, [0, 1, 1], "column 'city', whose categories have no order"),
        ([1, 0], [0, 1, 2], "multiclass"),
        ([1, 0], [[0, 1]] * 3, "multiple outputs"),
    ],
)
def test_constraints_that_cannot_be_met_are_refused(constraints, y, message):
    with pytest.raises(ValueError, match=message):
        forest(RF, 2, monotonic_cst=constraints).fit(pd.DataFrame({"size": [1, 2, 3], "city": list("abc")}), y)
