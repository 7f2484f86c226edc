"""Second-order boosting equals exhaustive search, for each regulariser and each loss."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logsumexp, softmax

import gpuens
from gpuens.check import same_model
from tests.helpers import BT, classifier, messy_table, regressor, untied_table
from tests.oracles.boosting import Grower, best_constant
from tests.oracles.trees import visit

X, Y, WEIGHTS = untied_table(0)
X = np.where(np.arange(X.size).reshape(X.shape) % 7, (3 * X).round(), np.nan)
VECTOR, NO_CHANCE = "multi_output_tree", {"colsample_bylevel": 1, "random_strength": 0}
#: Each objective's loss of a score and a target, and its link.
LOSSES = {
    "reg:squarederror": (lambda f, y: (f - y) ** 2 / 2, lambda f: f),
    "reg:pseudohubererror": (lambda f, y: 0.49 * np.hypot(1, (f - y) / 0.7), lambda f: f),
    "count:poisson": (lambda f, y: np.exp(f) - y * f, np.exp),
    "reg:gamma": (lambda f, y: y * np.exp(-f) + f, np.exp),
    "reg:tweedie": (lambda f, y: np.exp(0.7 * f) / 0.7 + y * np.exp(-0.3 * f) / 0.3, np.exp),
    "reg:logistic": (lambda f, y: np.logaddexp(0, f) - y * f, expit),
}


def differences(loss, step=1e-4):
    """Return the first two derivatives of a function of a shift."""
    return (loss(step) - loss(-step)) / (2 * step), (loss(step) - 2 * loss(0) + loss(-step)) / step**2


@pytest.mark.parametrize(
    "params",
    [
        {"reg_lambda": 0, "min_child_weight": 0},
        {"reg_lambda": 30},
        {"reg_alpha": 4},
        {"gamma": 3},
        {"significance": 7, "max_depth": 4},
        {"min_child_weight": 25},
        {"max_delta_step": 0.9},
        {"max_leaves": 6},
        {"max_leaves": 9, "max_depth": 0, "grow_policy": "lossguide"},
        {"monotone_constraints": [1, -1, 0], "min_child_weight": 9},
        {"interaction_constraints": [[0, 2], [1]]},
        {"interaction_constraints": [[]] * 70 + [[0, 1], [1, 2]], "reg_alpha": 1, "gamma": 0.5},
    ],
    ids=",".join,
)
@pytest.mark.parametrize("kind", ["plain", "symmetric", "vector", "symmetric vector"])
def test_each_regulariser_gives_the_trees_of_exhaustive_search(params, kind):
    params = {"max_depth": 3, "min_child_weight": 1, "reg_lambda": 1, "significance": 0} | params
    params |= {"grow_policy": "symmetric", "max_depth": 4} if "symmetric" in kind else {}
    y = (
        np.c_[Y, Y[::-1], Y * (X[:, 2] > 0)]
        if "vector" in kind and "monotone_constraints" not in params
        else Y[:, None]
    )
    scores, weights = np.average(y, axis=0, weights=WEIGHTS) + 0 * y, WEIGHTS[:, None] + 0 * y
    for _ in range(3):
        scores += 0.5 * Grower(X, (scores - y) * weights, weights, **params).grow()
    model = gpuens.BoostedTreesRegressor(
        n_estimators=3, learning_rate=0.5, multi_strategy=VECTOR, **NO_CHANCE, **params
    )
    assert_allclose(model.fit(X, y.squeeze(), WEIGHTS).predict(X), scores.squeeze(), atol=1e-6)


@pytest.mark.parametrize("objective", LOSSES)
def test_each_loss_takes_the_newton_steps_of_its_numerical_derivatives(device, objective):
    (loss, link), y = LOSSES[objective], Y / Y.max() if objective == "reg:logistic" else Y
    params = {"huber_slope": 0.7, "tweedie_variance_power": 1.3, "max_delta_step": 0, "max_depth": 2, "device": device}
    model = gpuens.BoostedTreesRegressor(objective=objective, n_estimators=2, **params).fit(X, y, WEIGHTS)
    scores = np.full(len(y), model._boosted.start[0])
    if objective != "reg:pseudohubererror":
        assert scores[0] == pytest.approx(best_constant(loss, y, WEIGHTS), abs=1e-6)
    for _ in range(2):
        g, h = differences(lambda shift, scores=scores: loss(scores + shift, y) * WEIGHTS)
        scores = scores + 0.3 * Grower(X, g, h, max_depth=2).grow()
    assert_allclose(model.predict(X, output_margin=True), scores, atol=1e-5)
    assert_allclose(model.predict(X), link(scores), rtol=1e-5)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", VECTOR])
def test_softmax_takes_half_steps_of_its_numerical_derivatives(strategy):
    y = untied_table(4)[1]
    model = gpuens.BoostedTreesClassifier(n_estimators=2, max_depth=2, multi_strategy=strategy).fit(X, y, WEIGHTS)
    scores = np.tile(np.log(np.bincount(y, WEIGHTS)), (len(y), 1))

    def derivatives(direction):
        g, h = differences(lambda shift: logsumexp(scores + shift * direction, axis=1) - shift * direction[y])
        return g * WEIGHTS, 2 * h * WEIGHTS

    for _ in range(2):
        g, h = np.transpose([derivatives(direction) for direction in np.eye(4)], (1, 2, 0))
        for outputs in [slice(None)] if strategy == VECTOR else range(4):
            scores[:, outputs] += 0.3 * Grower(X, g[:, outputs], h[:, outputs], max_depth=2).grow()
    assert model.n_trees_per_iteration_ == model.apply(X).shape[1] / 2 == (1 if strategy == VECTOR else 4)
    assert_allclose(model.predict_proba(X), softmax(scores, axis=1), atol=1e-5)


@pytest.mark.parametrize("objective, share", [("reg:absoluteerror", 0.5), ("reg:quantileerror", 0.85)])
def test_leaves_of_quantile_losses_are_weighted_quantiles(device, objective, share):
    params = {"objective": objective, "quantile_alpha": share, "learning_rate": 1, "max_depth": 3, "device": device}
    model = regressor(BT, n_estimators=1, **params).fit(X, Y - 1, WEIGHTS)
    leaves = model.apply(X)[:, 0]
    assert len(set(leaves)) > 3
    for leaf in set(leaves):
        expected = np.quantile(Y[leaves == leaf] - 1, share, weights=WEIGHTS[leaves == leaf], method="inverted_cdf")
        assert_allclose(model.predict(X[leaves == leaf]), expected, atol=1e-12)


def test_a_function_as_objective_equals_the_built_in_one(device):
    def squared(y_true, y_pred):
        return y_pred - y_true, np.ones_like(y_true)

    for y in Y, np.c_[Y, -Y[::-1]]:
        models = (
            regressor(BT, n_estimators=3, objective=given, base_score=0, device=device) for given in (None, squared)
        )
        assert same_model(*(model.fit(X, y, WEIGHTS) for model in models))
    with pytest.raises(ValueError, match=r"y_pred's shape, \(240,\)"):
        regressor(BT, objective=lambda y, f: (f[1:], f), device=device).fit(X, Y)
    with pytest.raises(ValueError, match=r"not finite by round 0\. Check what the objective"):
        regressor(BT, objective=lambda y, f: (f + np.nan, f + 1), device=device).fit(X, Y)


def test_a_function_gets_device_arrays_if_x_is_one(cupy):
    def squared(y_true, y_pred):
        assert isinstance(y_true, cupy.ndarray)
        return y_pred - y_true, 1 - (y_true - y_true)

    model = regressor(BT, n_estimators=2, objective=squared).fit(cupy.asarray(X), Y)
    assert same_model(model, regressor(BT, n_estimators=2, base_score=0).fit(X, Y))


def test_each_output_is_boosted_as_if_alone(device):
    targets = np.c_[Y, Y[::-1], X[:, 0] > 0]
    together = regressor(BT, n_estimators=3, device=device).fit(X, targets).predict(X)
    assert_array_equal(together.T, [regressor(BT, n_estimators=3).fit(X, y).predict(X) for y in targets.T])
    labels = np.where(targets > 1, "yes", "no")
    model = classifier(BT, n_estimators=3, device=device).fit(X, labels)
    assert_array_equal(
        model.predict_proba(X)[:, 1], classifier(BT, n_estimators=3).fit(X, labels[:, 1]).predict_proba(X)[:, 1]
    )
    assert_array_equal(model.predict(X), np.where(model.predict_proba(X) > 0.5, "yes", "no"))


def test_base_margin_is_an_offset(device):
    rng = np.random.default_rng(0)
    group, exposure = rng.integers(0, 2, (600, 1)), rng.uniform(0.1, 9, 600)
    counts = rng.poisson(exposure * (1 + 2 * group[:, 0]))
    model = regressor(BT, objective="count:poisson", n_estimators=40, device=device)
    model.fit(group, counts, base_margin=np.log(exposure))
    assert_allclose(
        model.predict([[0], [1]]), np.bincount(group[:, 0], counts) / np.bincount(group[:, 0], exposure), rtol=0.01
    )
    assert_allclose(model.predict(group, base_margin=np.log(exposure)), exposure * model.predict(group))


def test_class_weights_multiply_the_weights():
    y = Y > 1.5
    expected = classifier(BT, reg_lambda=3).fit(X, y, np.where(y, 4.0, 1.0))
    for params in {"scale_pos_weight": 4}, {"class_weight": {False: 1, True: 4}}:
        assert same_model(classifier(BT, reg_lambda=3, **params).fit(X, y), expected)


def test_equal_weights_count_against_the_penalties():
    doubled = gpuens.BoostedTreesRegressor(n_estimators=5, max_depth=6, gamma=1, reg_alpha=1, min_child_weight=6)
    assert_allclose(doubled.fit(X, Y, np.full(240, 2)).predict(X), doubled.fit(np.r_[X, X], np.r_[Y, Y]).predict(X))


def splits_of(model, tree, table):
    nodes = visit(model._trees[tree], table, np.arange(len(table)))
    return [(depth, node["feature"] // 2, node["value"]) for node, depth, _ in nodes if node["feature"] >= 0]


def test_columns_are_drawn_by_tree_level_and_node():
    table = np.random.default_rng(1).normal(size=(2000, 12))
    model = regressor(BT, n_estimators=20, max_depth=6, colsample_bytree=0.5, colsample_bylevel=0.5).fit(
        table, table.sum(axis=1)
    )
    used = [pd.DataFrame(splits_of(model, tree, table), columns=["depth", "column", "cut"]) for tree in range(20)]
    assert max(tree.column.nunique() for tree in used) == 6
    assert max(tree.groupby("depth").column.nunique().max() for tree in used) == 3
    assert pd.concat(used).column.nunique() == 12
    model = regressor(BT, n_estimators=600, max_depth=1, learning_rate=0, colsample_bynode=0.25).fit(table, table[:, 0])
    assert np.mean([tree[0]["feature"] < 2 for tree in model._trees]) == pytest.approx(0.25, abs=0.06)


def test_a_sample_has_its_share_of_the_rows_and_differs_by_round():
    model = regressor(BT, n_estimators=200, gamma=1e9, subsample=0.3).fit(X, Y)
    sizes = np.array([~tree[0]["feature"] for tree in model._trees])
    assert (sizes.mean(), sizes.std()) == pytest.approx((72, (240 * 0.21) ** 0.5), abs=1.5)


def test_max_bin_limits_the_thresholds(device):
    table, y = messy_table(np.random.default_rng(2), 900, 1, 0)
    assert (
        len(set(regressor(BT, n_estimators=5, max_depth=6, max_bin=9, device=device).fit(table, y).predict(table))) == 9
    )
    with pytest.warns(UserWarning, match="max_bin=512 acts as 256"):
        regressor(BT, n_estimators=1, max_bin=512).fit(table, y)


def test_constraints_may_be_text_or_names():
    frame = pd.DataFrame(X, columns=list("abc"))
    expected = regressor(BT, monotone_constraints=[1, 0, -1], interaction_constraints=[[0, 1], [2]]).fit(X, Y)
    for directions, groups in ("(1,0,-1)", "[[0, 1], [2]]"), ({"a": 1, "c": -1}, [["a", "b"], ("c",)]):
        assert same_model(
            regressor(BT, monotone_constraints=directions, interaction_constraints=groups).fit(frame, Y), expected
        )


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:absoluteerror", "count:poisson"])
@pytest.mark.parametrize("policy", ["depthwise", "symmetric"])
def test_constrained_predictions_never_go_the_wrong_way(objective, policy):
    params = {"grow_policy": policy, "max_depth": 5, "monotone_constraints": [0, 1, 0], "subsample": 0.7}
    model = regressor(BT, objective=objective, **params).fit(X, Y)
    lines = np.repeat(X[:, None], 20, axis=1)
    lines[:, :, 1] = np.arange(-10, 10)
    steps = np.diff(model.predict(lines.reshape(-1, 3)).reshape(240, 20))
    assert steps.min() >= 0
    assert steps.max() > 0


def test_importances_of_each_type():
    table, y = np.c_[np.repeat([0, 1], 4), np.tile([0, 0, 1, 1], 2)], np.array([0, 0, 2, 2, 8, 8, 12, 12])
    expected = {"weight": [1, 2], "total_gain": [162, 20], "gain": [162, 10], "total_cover": [8, 8], "cover": [8, 4]}
    for kind, amounts in expected.items():
        model = regressor(BT, n_estimators=1, importance_type=kind).fit(table, y)
        assert_allclose(model.feature_importances_, np.divide(amounts, sum(amounts)))


@pytest.mark.parametrize(
    "params, y, message",
    [
        ({"objective": "reg:gamma"}, Y * (Y > 1), "needs y > 0; got 0"),
        ({"objective": "count:poisson"}, Y - 1, "needs y >= 0"),
        ({"objective": "reg:logistic"}, Y, "from 0 to 1"),
        ({"objective": "reg:linear"}, Y, "'objective' parameter"),
        ({"objective": "count:poisson", "base_score": -1}, Y, "base_score needs"),
        ({"eval_metric": "auc"}, Y, "does not suit"),
        ({"grow_policy": "symmetric", "max_depth": 0}, Y, "max_depth from 1 to 16"),
        ({"multi_strategy": VECTOR, "monotone_constraints": [1, 0, 0]}, np.c_[Y, Y], "needs multi_strategy"),
        ({"random_strength": 2}, Y, r"'auto' or a number in \[0, 1\]"),
        ({"subsample": 0}, Y, r"a number in \(0, 1\]"),
        ({"monotone_constraints": "(1,"}, Y, "not a list"),
        ({"interaction_constraints": [[0, 3]]}, Y, "3, which is not a column"),
        ({}, Y * 1e200, "boosting takes up to"),
        ({"learning_rate": 1e200}, Y, "not finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_fitted_is_refused(params, y, message):
    with pytest.raises(ValueError, match=message):
        regressor(BT, **params).fit(X, y)


def test_a_softmax_of_two_classes_cannot_be_constrained():
    with pytest.raises(ValueError, match="any softmax"):
        classifier(BT, objective="multi:softprob", monotone_constraints=[1, 0, 0]).fit(X, Y > 1)


def test_each_output_of_a_vector_leaf_is_its_own_quantile(device):
    targets = np.c_[Y, Y[::-1] * 9]
    params = {"objective": "reg:quantileerror", "quantile_alpha": 0.3, "learning_rate": 1, "multi_strategy": VECTOR}
    model = regressor(BT, n_estimators=1, device=device, **params).fit(X, targets)
    leaves = model.apply(X)[:, 0]
    expected = [np.quantile(targets[leaves == leaf], 0.3, axis=0, method="inverted_cdf") for leaf in leaves]
    assert len(set(leaves)) > 3
    assert_allclose(model.predict(X), expected, atol=1e-12)


def test_random_strength_takes_weaker_cuts_and_records_their_true_gains():
    table = np.arange(200.0)[:, None]
    params = {"n_estimators": 50, "learning_rate": 0, "max_depth": 1}
    models = [regressor(BT, random_strength=strength, **params).fit(table, table[:, 0]) for strength in (0, 0.5)]
    exact, jittered = (np.ceil([tree[0]["value"] for tree in model._trees]) for model in models)
    assert set(exact) == {100}
    assert len(set(jittered)) > 15
    gains = models[1]._boosted.split_figures()[1]
    assert_allclose(gains, jittered * (200 - jittered) * 50, rtol=1e-6)
    assert gains.min() > 0.5 * 100 * 100 * 50
