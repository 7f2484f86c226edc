"""The pictures show the model's own figures and the user's own text. scikit-learn's displays take our estimators."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.inspection import DecisionBoundaryDisplay, PartialDependenceDisplay

import gpuens
from gpuens import explain, plot
from tests.helpers import ADA, BT, ET, GB, RF, classifier, regressor
from tests.models import MODELS, fitted, table

pyplot = pytest.importorskip("matplotlib.pyplot")
pytestmark = pytest.mark.filterwarnings("ignore:Glyph")  # the machine may have no font for Chinese
FRAME, TARGETS = table("frame")
Y = TARGETS["number"]


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_bars_are_the_importances_from_the_top_down():
    model, given = fitted("forest", "frame"), pyplot.subplots()[1]
    order = np.argsort(-explain.importances(model, "cover"))[:4]
    assert plot.importance(model, "cover", top=4, ax=given) is given
    assert labels(given) == FRAME.columns[order].tolist() and given.yaxis_inverted()
    assert_allclose([bar.get_width() for bar in given.patches], explain.importances(model, "cover")[order])
    falls = explain.oob_permutation_importance(model, FRAME, Y)
    assert_allclose(
        [bar.get_width() for bar in plot.importance(model, falls).patches], np.sort(falls.importances_mean)[::-1]
    )


def test_dots_are_the_shap_values_of_the_chosen_class():
    model, rows = fitted("boosted_classes", "frame"), FRAME[:200]
    result = explain.shap_values(model, rows)
    for ax in plot.shap_summary(model, rows, output="mid"), plot.shap_summary(result, output=1):
        (dots,) = ax.collections
        places, lines = dots.get_offsets().T
        for line, name in enumerate(labels(ax)):
            own, column = lines.round() == line, FRAME.columns.get_loc(name)
            assert_array_equal(np.sort(places[own]), np.sort(result.values[:, column, 1]))
            assert dots.get_array()[own].mask.all() == (name in ("shop", "label", "code"))
        assert ax.get_xlabel() == "SHAP value for mid"


@pytest.mark.parametrize("name", MODELS)
def test_a_tree_of_any_model_is_drawn_with_no_boxes_on_each_other(name):
    ax = plot.tree(fitted(name, "frame"), -1)
    ax.figure.canvas.draw()
    boxes = [text for text in ax.texts if text.get_text().endswith(("row", "rows"))]
    extents = [box.get_bbox_patch().get_window_extent() for box in boxes]
    assert len(boxes) % 2 == 1
    assert not any(first.overlaps(second) for first, second in combinations(extents, 2))


def test_a_tree_shows_levels_times_and_missing_values_as_the_model_routes_them():
    def texts(column, y, model=gpuens.DecisionTreeRegressor):
        return [text.get_text() for text in plot.tree(model(max_depth=1).fit(pd.DataFrame({"c": column}), y)).texts][:3]

    assert texts(["b", "a", "c", None] * 20, [1, 7, 1, 7] * 20) == [
        "c\nis a\nor missing\n80 rows",
        "7\n40 rows",
        "1\n40 rows",
    ]
    assert texts([1.0, 2.0, np.nan], [0, 5, 0])[0] == "c\n≤ 1.5\nor missing\n3 rows"
    assert texts([1.0, 2.0, np.nan], [0, 0, 5])[0] == "c\nis not missing\n3 rows"
    assert texts([1_234_567.0, 1_234_568.0], [0, 5])[0] == "c\n≤ 1,234,567.6\n2 rows"
    assert re.match(
        r"c\n≤ 2026-01-02 00:0",
        texts(np.array(["2026-01-01", "2026-01-03"], "M8[s]") + np.timedelta64(99, "s"), [0, 5])[0],
    )
    assert texts([0, 0, 0, 1], ["n", "n", "y", "y"], gpuens.DecisionTreeClassifier)[1] == "n: 67%\n3 rows"


def test_curves_are_what_the_fit_recorded():
    model = regressor(BT, n_estimators=3, eval_metric=["mae", "rmse"], warm_start=True).fit(FRAME, Y)
    model.set_params(n_estimators=200, early_stopping_rounds=3).fit(
        FRAME[:900], Y[:900], eval_set=[(FRAME[900:], -Y[900:])]
    )
    curve, kept = plot.training(model, metric="mae").lines
    assert_array_equal(curve.get_ydata(), model.evals_result_["validation_0"]["mae"])
    assert (curve.get_xdata()[0], kept.get_xdata()[0]) == (4, model.n_estimators_)
    model = regressor(GB, subsample=0.5, n_iter_no_change=2).fit(FRAME, Y)
    drawn = [line.get_ydata() for line in plot.training(model).lines]
    assert_array_equal(drawn, [model.train_score_, model.oob_scores_, model.validation_score_])
    model = fitted("samme", "frame")
    assert_array_equal(plot.training(model).lines[0].get_ydata(), model.estimator_errors_)
    assert plot.training(model, FRAME, TARGETS["label"]).lines[0].get_ydata()[-1] == model.score(
        FRAME, TARGETS["label"]
    )
    model = regressor(RF, n_estimators=30, oob_score=True).fit(FRAME, Y)
    assert plot.training(model, FRAME, Y).lines[0].get_ydata()[-1] == pytest.approx(model.oob_score_)


def test_names_are_never_formulas_and_long_ones_stay_apart():
    names = [r"$\undefined{$ and $", "_under\nscore", *(f"{'long ' * 20}{number}{' name' * 20}" for number in range(2))]
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4)), columns=names)
    model = classifier(RF).fit(rows, np.where(rows.sum(axis=1) > 0, "$a^$", "$_$"))
    with pyplot.rc_context({"text.parse_math": True}):
        drawn = [plot.importance(model), plot.shap_summary(model, rows), plot.tree(model)]
        for ax in drawn:
            ax.figure.canvas.draw()
    assert {names[0], "_under\\nscore"} < set(labels(drawn[0]))
    assert len(set(labels(drawn[0]))) == 4 and max(map(len, labels(drawn[0]))) < 50


def test_refusals():
    forest, boosted = fitted("forest", "frame"), fitted("boosted", "frame")
    refused = {
        "those of the fit": lambda: plot.training(forest),
        "recorded no metric": lambda: plot.training(boosted),
        "one of 4 trees": lambda: plot.tree(forest, 4),
        "Lower max_depth": lambda: plot.tree(forest, max_depth=30),
        "a model and X": lambda: plot.shap_summary(forest),
        "not among": lambda: plot.shap_summary(fitted("tree", "frame"), FRAME, output="high"),
        "permutation importances of 6": lambda: plot.importance(forest, [1, 2]),
        "top must": lambda: plot.importance(forest, top=0),
    }
    for reason, draw in refused.items():
        with pytest.raises(ValueError, match=reason):
            draw()
    assert not pyplot.get_fignums()


TREE = gpuens.DecisionTreeRegressor  # for which scikit-learn weighs the branches, and does not average over rows
CLASSIFIERS = [*(classifier(family) for family in (RF, ET, GB, BT, ADA, "Bagging")), gpuens.DecisionTreeClassifier()]
REGRESSORS = [*(regressor(family) for family in (RF, ET, GB, BT, ADA, "Bagging")), gpuens.DecisionTreeRegressor()]
CLASSIFIERS.append(gpuens.VotingClassifier([("a", classifier(RF))], voting="soft"))
REGRESSORS.append(gpuens.StackingRegressor([("a", regressor(RF))], cv=2))


@pytest.mark.parametrize("model", CLASSIFIERS + REGRESSORS, ids=lambda model: type(model).__name__)
def test_partial_dependence_is_the_mean_prediction(model):
    rows, is_classifier = FRAME[["price", "label", "a[0]"]][:300].fillna(0), hasattr(model, "predict_proba")
    model = clone(model).fit(rows, TARGETS["flag" if is_classifier else "number"][:300])
    display = PartialDependenceDisplay.from_estimator(
        model, rows, ["price", "label"], categorical_features=["label"], grid_resolution=10
    )
    for name, result in zip(["price", "label"], display.pd_results, strict=True):
        changed = rows.assign(**{name: result.grid_values[0][1]})
        expected = model.predict_proba(changed)[:, 1] if is_classifier else model.predict(changed)
        assert result.average[0, 1] == pytest.approx(expected.mean(), abs=0.5 * (type(model) is TREE) + 1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda model: type(model).__name__)
def test_a_decision_boundary_is_the_prediction(model, n_classes):
    rows = FRAME[["price", "a[0]"]][:300].fillna(0)
    model = clone(model).fit(rows, np.arange(300) % n_classes)
    assert DecisionBoundaryDisplay.from_estimator(model, rows, grid_resolution=8).response.shape[:2] == (8, 8)
    display = DecisionBoundaryDisplay.from_estimator(model, rows, grid_resolution=8, response_method="predict")
    grid = pd.DataFrame({"price": display.xx0.ravel(), "a[0]": display.xx1.ravel()})
    assert_array_equal(display.response.ravel(), model.predict(grid))
