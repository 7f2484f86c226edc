"""What a user leaves as "auto" follows the size of the data, and what a user sets stays."""

import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1

import gpuens
from gpuens import BoostedTreesClassifier, BoostedTreesRegressor
from gpuens.check import same_model
from gpuens.estimators.defaults import Size, choose
from tests.helpers import rmse, untied_table

X, Y, WEIGHTS = untied_table(0)
XGBOOST = {"reg_lambda": 1, "min_child_weight": 1, "colsample_bylevel": 1, "random_strength": 0, "significance": 0}


@pytest.mark.parametrize(
    "size, expected",
    [
        (Size(2000, 10, 0, 1, 1.0), (1000, 0.047, "symmetric", 7, "one_output_per_tree", 1, 0, 0.7, 0.8, 1)),
        (Size(50_000, 80, 2, 1, 1.0), (800, 0.056, "symmetric", 8, "one_output_per_tree", 1.2, 0, 0.5, 0.8, 1.6)),
        (Size(10**7, 30, 7, 7, 2.0), (500, 0.3, "symmetric", 8, "multi_output_tree", 50, 0, 0.7, 0.8, 1)),
        (Size(10**6, 3000, 2, 1, 1.0), (800, 0.19, "symmetric", 6, "one_output_per_tree", 25, 0, 0.5, 0.8, 1.6)),
        (Size(9000, 784, 10, 10, 1.0), (500, 0.14, "depthwise", 6, "multi_output_tree", 1, 0, 0.5, 0.8, 1)),
    ],
)
def test_the_documented_rules(size, expected):
    assert tuple(choose(BoostedTreesRegressor(), size, {}).values()) == expected


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_the_chosen_values_are_visible_and_give_the_same_model(n_classes):
    kind, y = BoostedTreesClassifier if n_classes else BoostedTreesRegressor, untied_table(n_classes)[1]
    model = kind().fit(X, y, WEIGHTS)
    assert model.get_params() == kind().get_params()
    assert model.n_estimators_ == model.params_["n_estimators"]
    assert same_model(model, kind(**model.params_).fit(X, y, WEIGHTS))


@pytest.mark.parametrize(
    "given", [{"max_depth": 6}, {"max_leaves": 64}, {"colsample_bynode": 0.9}, {"grow_policy": "depthwise"}], ids=str
)
def test_trees_that_the_user_shapes_are_xgboosts(given):
    model = BoostedTreesClassifier(n_estimators=2, **given).fit(X, untied_table(3)[1])
    others = {"learning_rate": 0.3, "grow_policy": "depthwise", "multi_strategy": "one_output_per_tree"}
    assert model.params_ == XGBOOST | others | {"n_estimators": 2, "max_depth": 6}


def test_a_given_value_wins():
    given = {"reg_lambda": 7, "min_child_weight": 3, "grow_policy": "symmetric", "max_depth": 2, "random_strength": 0}
    assert BoostedTreesRegressor(**given).fit(X, Y).params_.items() >= given.items()
    assert BoostedTreesRegressor(colsample_bytree=0.9).fit(X, Y).params_["colsample_bylevel"] == 1


def test_rounds_make_up_for_a_given_rate():
    usual = BoostedTreesRegressor().fit(X, Y).params_
    assert BoostedTreesRegressor(learning_rate=4 * usual["learning_rate"]).fit(X, Y).n_estimators_ == 250
    stopping = BoostedTreesRegressor(early_stopping_rounds=5).fit(X, Y)
    assert stopping.n_estimators_ < stopping.params_["n_estimators"] == 4000
    assert len(gpuens.cv(BoostedTreesRegressor(learning_rate=1), X, Y, cv=2)["test-rmse-mean"]) == 36


def test_a_continued_fit_keeps_its_rate_and_its_kind_of_leaf():
    y = untied_table(3)[1]
    model = BoostedTreesClassifier(warm_start=True).fit(X, y)
    chosen = model.params_ | {"n_estimators": 510}
    assert same_model(model.set_params(n_estimators=510).fit(X, y), BoostedTreesClassifier(**chosen).fit(X, y))
    assert BoostedTreesClassifier(n_estimators=1, max_depth=2).fit(X, y, xgb_model=model).n_trees_per_iteration_ == 1
    with pytest.raises(ValueError, match="only with its multi_strategy"):
        BoostedTreesClassifier(multi_strategy="one_output_per_tree").fit(X, y, xgb_model=model)


def test_the_scale_of_the_weights_does_not_matter():
    light, heavy = (BoostedTreesRegressor().fit(X, Y, WEIGHTS * 2.0**power) for power in (-30, 30))
    assert_allclose(light.predict(X), heavy.predict(X))


def test_the_defaults_beat_xgboosts_on_smooth_data():
    table, y = make_friedman1(6000, noise=1, random_state=0)
    models = BoostedTreesRegressor(), BoostedTreesRegressor(n_estimators=100, max_depth=6)
    own, xgboosts = (rmse(model.fit(table[:2000], y[:2000]).predict(table[2000:]), y[2000:]) for model in models)
    assert own < 0.85 * xgboosts


def test_a_warm_start_adds_rounds_only_if_it_is_told_how_many():
    table, y = make_friedman1(3000, random_state=0)
    model = BoostedTreesRegressor(warm_start=True).fit(table[:2000], y[:2000])
    for n_rows in 1000, 3000:
        with pytest.warns(UserWarning, match="does not fit new trees"):
            assert model.fit(table[:n_rows], y[:n_rows]).n_estimators_ == 1000
