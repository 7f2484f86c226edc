"""`estimators_`, `tree_`, `apply` and `decision_path` agree with each other and with scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal

import gpuens
from tests.helpers import RF, both_families, classifier, forest, messy_table, outputs, regressor, untied_table


@both_families
@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exported_trees_route_and_predict_as_the_forest_does(family, n_classes, dtype):
    X, y = messy_table(np.random.default_rng(0), 3000, 6, n_classes)
    X = X.astype(dtype)
    model = forest(family, n_classes, n_estimators=3).fit(X, y)
    exported, (paths, starts) = list(model.estimators_), model.decision_path(X)
    assert all(type(tree) is type(model.estimator_) for tree in exported)
    assert_allclose(np.mean([outputs(tree, X) for tree in exported], axis=0), outputs(model, X), atol=1e-12)
    assert_array_equal(np.transpose([tree.apply(X) for tree in exported]), model.apply(X))
    for index, (tree, rows) in enumerate(zip(exported, model.estimators_samples_, strict=True)):
        passed = tree.decision_path(X)
        assert (paths[:, starts[index] : starts[index + 1]] != passed).nnz == 0
        assert_array_equal(passed[np.unique(rows)].sum(axis=0).A1, tree.tree_.n_node_samples)
        assert_array_equal(passed[rows].sum(axis=0).A1, tree.tree_.weighted_n_node_samples)
    importances = np.mean([tree.feature_importances_ for tree in exported], axis=0)
    assert_allclose(importances, model.feature_importances_, atol=1e-5)


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize(
    "n_classes, criterion",
    [(0, "squared_error"), (0, "poisson"), (0, "absolute_error"), (2, "gini"), (4, "gini"), (4, "entropy")],
)
def test_every_figure_of_a_node_is_scikit_learns(n_classes, criterion, n_outputs):
    X, y, weights = untied_table(n_classes)
    y, name = np.c_[y, y[::-1]] if n_outputs == 2 else y, "DecisionTree" + ("Classifier" if n_classes else "Regressor")
    ours, theirs = (
        getattr(library, name)(criterion=criterion, max_depth=3, min_samples_leaf=8).fit(X, y, weights).tree_
        for library in (gpuens, sklearn.tree)
    )
    for field in "children_left", "children_right", "feature", "n_node_samples", "max_depth":
        assert_array_equal(getattr(ours, field), getattr(theirs, field))
    for field in "threshold", "impurity", "weighted_n_node_samples", "value":
        assert_allclose(getattr(ours, field), getattr(theirs, field), rtol=1e-5, atol=1e-7, err_msg=field)


def test_scikit_learns_tools_draw_the_trees():
    figure = pytest.importorskip("matplotlib.backends.backend_agg").FigureCanvasAgg().figure
    X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
    for tree in gpuens.DecisionTreeClassifier().fit(X, y), classifier(RF, bootstrap=False).fit(X, y)[-1]:
        assert "x[0] <= 1.5\ngini = 0.5" in sklearn.tree.plot_tree(tree, ax=figure.subplots())[0].get_text()
        assert "size <= 1.50" in sklearn.tree.export_text(tree, feature_names=["size"])
        assert "samples = 4" in sklearn.tree.export_graphviz(tree)


@pytest.mark.parametrize(
    "values, message", [(1.7e9 + np.arange(4), "float32 cannot tell apart"), (list("abcd"), "by category")]
)
def test_a_tree_that_would_route_rows_differently_is_refused(values, message):
    frame = pd.DataFrame({"when": values})
    model = regressor(RF, bootstrap=False).fit(frame, [0, 1, 2, 3])
    with pytest.raises(ValueError, match=f"splits column 'when' .*{message}"):
        model.estimators_[0]
    assert len(model.estimators_) == 15
    assert len(set(model.apply(frame)[:, 0])) == 4


def test_exported_trees_are_never_pickled():
    model = gpuens.DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    assert model.tree_.node_count == 3
    assert b"sklearn.tree" not in pickle.dumps(model)


def test_leaves_of_device_input_stay_on_the_device(cupy):
    X, y = messy_table(np.random.default_rng(1), 100, 4, 5)
    for model in classifier(RF).fit(X, y), gpuens.DecisionTreeClassifier().fit(X, y):
        assert_array_equal(model.apply(cupy.asarray(X)).get(), model.apply(X), strict=True)
    assert (model.decision_path(cupy.asarray(X)) != model.decision_path(X)).nnz == 0
