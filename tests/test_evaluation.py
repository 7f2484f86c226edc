"""Evaluation sets, early stopping, callbacks, continued fits and `gpuens.cv`."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import gpuens
from gpuens.check import same_model
from gpuens.training.metrics import Known
from gpuens_kernels.rules import metrics as kinds
from tests.helpers import BT, GB, classifier, families, forest, messy_table, outputs, regressor, rmse, sales_frame

FRAME, Y = sales_frame(400)
COUNTS, LABELS, WEIGHTS = Y.round() + 1, np.array(list("abc"))[(Y.argsort().argsort() // 134)], np.arange(400) % 3


def on_last_rows(function):
    return lambda model, y: function(y[300:], outputs(model, FRAME[300:]), sample_weight=WEIGHTS[300:])


@pytest.mark.parametrize(
    "name, y, oracle",
    [
        ("rmse", COUNTS, metrics.root_mean_squared_error),
        ("rmsle", COUNTS, metrics.root_mean_squared_log_error),
        ("mae", COUNTS, metrics.mean_absolute_error),
        ("mape", COUNTS, metrics.mean_absolute_percentage_error),
        ("gamma-deviance", COUNTS, metrics.mean_gamma_deviance),
        ("quantile@0.8", COUNTS, lambda *data, **weights: metrics.mean_pinball_loss(*data, alpha=0.8, **weights)),
        (
            "poisson-nloglik",
            COUNTS,
            lambda y, p, sample_weight: np.average(-stats.poisson.logpmf(y, p), weights=sample_weight),
        ),
        (
            "gamma-nloglik",
            COUNTS,
            lambda y, p, sample_weight: np.average(-stats.expon.logpdf(y, 0, p), weights=sample_weight),
        ),
        (
            "mphe",
            COUNTS,
            lambda y, p, sample_weight: np.average(special.pseudo_huber(1, y - p), weights=sample_weight),
        ),
        (
            "tweedie-nloglik@1.3",
            COUNTS,
            lambda y, p, sample_weight: np.average(p**0.7 / 0.7 + y * p**-0.3 / 0.3, weights=sample_weight),
        ),
        ("logloss", LABELS == "a", metrics.log_loss),
        ("mlogloss", LABELS, metrics.log_loss),
        ("auc", LABELS == "b", lambda y, p, **weights: metrics.roc_auc_score(y, p[:, 1], **weights)),
        ("auc", LABELS, lambda *data, **weights: metrics.roc_auc_score(*data, multi_class="ovr", **weights)),
        ("aucpr", LABELS == "b", lambda y, p, **weights: metrics.average_precision_score(y, p[:, 1], **weights)),
        ("error@0.3", LABELS == "a", lambda y, p, **weights: metrics.zero_one_loss(y, p[:, 1] > 0.3, **weights)),
        ("merror", LABELS, lambda y, p, **weights: metrics.zero_one_loss(y, np.unique(y)[p.argmax(axis=1)], **weights)),
        (metrics.median_absolute_error, COUNTS, metrics.median_absolute_error),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_metric_is_that_of_the_models_predictions(device, name, y, oracle):
    model = forest(BT, y is not COUNTS, n_estimators=4, eval_metric=name, device=device)
    model.fit(FRAME[:300], y[:300], eval_set=[(FRAME[300:], y[300:])], sample_weight_eval_set=[WEIGHTS[300:]])
    (values,) = model.evals_result_["validation_0"].values()
    assert len(values) == 4
    assert values[-1] == model.best_score_ == pytest.approx(on_last_rows(oracle)(model, y))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", range(kinds.TWEEDIE + 1))
def test_a_long_metric_has_the_same_bits_on_any_device_and_threads(cupy, kind, weighted):
    rng, n_rows = np.random.default_rng(kind), 2 * kinds.STRANDS + 77
    (y, p), weights = rng.random((2, n_rows, 2)), rng.random(n_rows) if weighted else None
    places = (1, p), (3, p), (1, cupy.asarray(p))
    one, *others = (Known(y, weights, n_jobs).mean(kind, 1.3, given) for n_jobs, given in places)
    assert others == [one, one]
    if kind == kinds.LOG_LOSS:
        assert one == pytest.approx(np.average(-(y * np.log(p) + (1 - y) * np.log1p(-p)).mean(axis=1), weights=weights))


@pytest.mark.parametrize("kind", [kinds.SQUARED_LOG, kinds.POISSON, kinds.GAMMA, kinds.GAMMA_DEVIANCE, kinds.TWEEDIE])
def test_a_prediction_outside_a_metrics_domain_gives_nan(kind):
    assert np.isnan(Known(np.ones((2, 1)), None, 1).mean(kind, 1.5, np.array([[1.0], [-2.0]])))


@pytest.mark.parametrize(
    "metric, best", [("logloss", np.argmin), ("auc", np.argmax), (metrics.roc_auc_score, np.argmax)]
)
def test_early_stopping_goes_back_to_the_best_round_of_the_last_metric(device, metric, best):
    y = LABELS == "b"
    model = classifier(
        BT, n_estimators=500, learning_rate=0.9, early_stopping_rounds=3, eval_metric=["error", metric], device=device
    )
    model.fit(FRAME[:300], y[:300], eval_set=[(FRAME[:300], y[:300]), (FRAME[300:], y[300:])])
    _, values = model.evals_result_["validation_1"].values()
    assert (model.best_iteration_, model.best_score_) == (best(values), values[-4])
    assert same_model(model, classifier(BT, n_estimators=len(values) - 3, learning_rate=0.9).fit(FRAME[:300], y[:300]))


@pytest.mark.parametrize("family, params", [(GB, {"n_iter_no_change": 5}), (BT, {"early_stopping_rounds": 5})])
def test_early_stopping_works_on_rows_sorted_by_target(device, family, params):
    rng = np.random.default_rng(13)
    x = np.sort(rng.uniform(0, 10, 1500))
    model = regressor(family, n_estimators=1000, validation_fraction=0.25, device=device, **params)
    make_pipeline(FunctionTransformer(), model).fit(x[:, None], x + rng.normal(0, 0.5, x.size))
    assert 3 < model.n_estimators_ < 300
    assert rmse(model.predict(x[:, None]), x) < 0.35
    stages = list(model.staged_predict(x[:5, None]))
    assert len(stages) == model.n_estimators_
    assert_array_equal(stages[-1], model.predict(x[:5, None]))


def test_held_out_rows_have_no_say_in_the_categories():
    frame = FRAME.assign(city=[f"city {row // 20}" if row % 20 else f"once {row}" for row in range(400)])
    model = regressor(BT, early_stopping_rounds=2, validation_fraction=0.5).fit(frame, Y)
    assert 20 < len(model._schema.levels[0]) < 40


def test_holding_rows_out_keeps_every_class_in_training():
    X, y = np.arange(40.0)[:, None], np.arange(40).clip(30)
    assert_array_equal(
        classifier(BT, early_stopping_rounds=30, validation_fraction=0.5).fit(X, y).predict(X[31:]), y[31:]
    )


def test_evaluation_sets_may_be_sparse_or_on_a_gpu(cupy):
    X, y = messy_table(np.random.default_rng(0), 100, 3, 3)
    for device in "cpu", "cuda":
        sets = [(table, y) for table in (X, scipy.sparse.coo_array(X), cupy.asarray(X))]
        first, *others = classifier(BT, n_estimators=2, device=device).fit(X, y, eval_set=sets).evals_result_.values()
        assert others == [first] * 2


def test_a_callback_sees_each_round_and_can_stop_the_fit(capsys):
    seen = []

    def callback(index, model):
        seen.append(rmse(model.predict(FRAME), Y))
        return index == 4

    model = regressor(BT, callbacks=[callback], verbose=1).fit(FRAME, Y, eval_set=[(FRAME, Y)])
    assert_allclose(seen, model.evals_result_["validation_0"]["rmse"])
    assert rmse(model.predict(FRAME, iteration_range=(0, 2)), Y) == seen[1]
    assert model.n_estimators_ == 5
    assert f"rmse={seen[-1]:.5g}" in capsys.readouterr().err


@families(GB, BT)
@pytest.mark.parametrize("y", [Y, LABELS], ids=["numbers", "classes"])
def test_a_continued_fit_equals_one_longer_fit(device, family, y, tmp_path):
    params = {"subsample": 0.7} | ({"max_features": 3} if family == GB else {"colsample_bynode": 0.5})
    expected = forest(family, y is LABELS, n_estimators=5, **params).fit(FRAME, y, WEIGHTS)
    clone(expected).set_params(n_estimators=2).fit(FRAME, y, WEIGHTS).save(tmp_path / "model")
    longer = (
        gpuens.load(tmp_path / "model")
        .set_params(n_estimators=5, warm_start=True, device=device)
        .fit(FRAME, y, WEIGHTS)
    )
    assert same_model(longer, expected)
    if family == GB:
        assert_array_equal(longer.oob_improvement_, expected.oob_improvement_)
    else:
        more = clone(expected).set_params(n_estimators=3, device=device)
        assert same_model(more.fit(FRAME, y, WEIGHTS, xgb_model=tmp_path / "model"), expected)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"eval_set": (FRAME, LABELS)}, r"list of \(X, y\) pairs"),
        ({"eval_set": [(FRAME, ["z"] * 400)]}, r"labels that the training y lacks: \['z'\]"),
        ({"eval_set": [(FRAME.drop(columns="day"), LABELS)]}, "lacks these columns"),
        ({"base_margin": np.zeros(400)}, "expected 3 scores for each row"),
        ({"base_margin": np.zeros((400, 3)), "eval_set": [(FRAME, LABELS)]}, "needs base_margin_eval_set"),
        ({"xgb_model": regressor(BT)}, "must be a fitted BoostedTreesClassifier"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        classifier(BT).fit(FRAME, LABELS, **arguments)


@pytest.mark.parametrize("family, key", [(BT, "mlogloss"), (GB, "loss")])
def test_cv_gives_the_mean_of_separate_fits_up_to_the_best_round(family, key):
    model, losses = classifier(family, n_estimators=40, learning_rate=0.8), []
    for train, test in StratifiedKFold(3).split(FRAME, LABELS):
        stages = clone(model).fit(FRAME.iloc[train], LABELS[train]).staged_predict_proba(FRAME.iloc[test])
        losses.append([metrics.log_loss(LABELS[test], shares) for shares in stages])
    result = gpuens.cv(model, FRAME, LABELS, cv=3, early_stopping_rounds=9, return_train_score=True)
    n_rounds = np.mean(losses, axis=0).argmin() + 1
    assert_allclose(result[f"test-{key}-mean"], np.mean(losses, axis=0)[:n_rounds])
    assert_allclose(result[f"test-{key}-std"], np.std(losses, axis=0)[:n_rounds])
    assert (result[f"train-{key}-mean"] < result[f"test-{key}-mean"]).all()


def test_cv_takes_device_input(cupy):
    X, y = messy_table(np.random.default_rng(1), 90, 3, 0)
    on_gpu, on_host = (gpuens.cv(regressor(BT, n_estimators=2), table, y, cv=2) for table in (cupy.asarray(X), X))
    assert_array_equal(on_gpu["test-rmse-mean"], on_host["test-rmse-mean"])


def test_log_loss_takes_targets_between_0_and_1():
    X = np.random.default_rng(0).random((200, 2))
    model = regressor(BT, n_estimators=3, objective="reg:logistic").fit(X, X[:, 0], eval_set=[(X, X[:, 0])])
    shares, y = model.predict(X), X[:, 0]
    assert model.best_score_ == pytest.approx(-np.mean(y * np.log(shares) + (1 - y) * np.log1p(-shares)))
