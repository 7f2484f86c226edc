"""`BoostedTrees*` describes categories, and combinations, by statistics in which no row meets its own target."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss

import gpuens
from gpuens.check import same_model
from gpuens.data.schema import TreeShape, learn_schema
from gpuens.data.tables import read_table
from gpuens.data.targets import check_targets
from gpuens.training.summaries import Summariser
from tests.helpers import BT, forest, outputs, rmse

TASKS = pytest.mark.parametrize("n_classes", [0, 2, 3])


def text(codes):
    return pd.Series(codes).map("level {}".format)


def targets_of(signal, n_classes):
    return signal.argsort().argsort() * n_classes // len(signal) if n_classes else signal


def shops(n_rows, n_classes, seed=0):
    """The target depends on the shop, on its pairing with an item, and on the item's side of a price."""
    rng = np.random.default_rng(seed)
    shop, item, price = rng.integers(0, 20, n_rows), rng.integers(0, 30, n_rows), rng.normal(size=n_rows)
    effects = np.random.default_rng(9).normal(size=(22, 30))
    signal = effects[20, shop] + effects[shop, item] + effects[21, item] * np.sign(price) + rng.normal(0, 0.3, n_rows)
    frame = pd.DataFrame({"shop": text(shop).where(shop > 0), "item": text(item), "price": price})
    return frame, targets_of(signal, n_classes)


def loss(model, X, y):
    return log_loss(y, model.predict_proba(X)) if hasattr(model, "classes_") else rmse(model.predict(X), y)


def default(n_classes, **params):
    return (gpuens.BoostedTreesClassifier if n_classes else gpuens.BoostedTreesRegressor)(**params)


@TASKS
def test_a_row_gets_the_weighted_mean_of_the_rows_before_it(n_classes):
    frame, y = shops(400, n_classes)
    weights = np.arange(400) % 4 * 1.5
    targets = check_targets(y, weights, 400, classify=bool(n_classes))
    schema, X = learn_schema(read_table(frame), set(), targets, TreeShape(many=False, deep=False))
    summariser = Summariser(schema, X, targets, seed=5)
    columns, order = summariser.summarise(summariser.key(0)).columns, summariser.order
    assert sorted(order) == np.flatnonzero(weights).tolist()
    cells, weights = frame.shop.fillna("")[order], pd.Series(weights[order] / 3, order)
    planes = [y == label for label in np.unique(y)[n_classes == 2 :]] if n_classes else [pd.Series(y)[order].rank()]
    expected = []
    for plane in planes:
        terms = weights * (plane[order] - np.average(plane[order], weights=weights))
        earlier = (terms.groupby(cells).cumsum() - terms) / (weights.groupby(cells).cumsum() - weights + 1)
        final = frame.shop.fillna("").map(terms.groupby(cells).sum() / (weights.groupby(cells).sum() + 1))
        final = final.clip(earlier.min(), earlier.max())
        final[order] = earlier
        expected.append((final / np.ptp(earlier) * 10).round().tolist())
    assert sorted(columns[:-1].tolist()) == sorted(expected)
    assert_array_equal(columns[-1], frame.shop.fillna("").map(cells.value_counts()))


@TASKS
@pytest.mark.parametrize("n_levels", [10**9, 1500, 30], ids=["ids", "many", "few"])
def test_a_category_of_noise_costs_under_one_percent(n_classes, n_levels):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(30_000, 8))).add_prefix("x")
    y = targets_of(
        (frame.x0 + frame.x1 * frame.x2 + np.sin(2 * frame.x3)).to_numpy() + rng.normal(size=30_000), n_classes
    )
    noisy = frame.assign(noise=text(rng.integers(0, n_levels, 30_000)))
    plain, with_noise = (loss(default(n_classes).fit(X[:5000], y[:5000]), X[5000:], y[5000:]) for X in (frame, noisy))
    assert with_noise < 1.01 * plain


def test_the_xor_of_two_categories_is_learned():
    rng = np.random.default_rng(0)
    first, second = rng.integers(0, 50, (2, 12_000))
    y = (rng.permutation(50)[first] + rng.permutation(50)[second]) % 2
    frame = pd.DataFrame({"a": text(first), "b": text(second), "c": text(rng.integers(0, 50, 12_000))})
    model = default(2).fit(frame[:10_000], y[:10_000])
    assert model.score(frame[10_000:], y[10_000:]) > 0.98
    assert model._schema.origins.tolist().count([0, 1]) == 2
    assert model._schema.width == 3 + 2


@TASKS
def test_combinations_are_found_and_lower_the_loss(n_classes):
    (frame, y), unseen = shops(6000, n_classes), shops(3000, n_classes, seed=1)
    model = default(n_classes).fit(frame, y)
    assert [1, 0] in model._schema.origins.tolist()
    assert loss(model, *unseen) < 0.97 * loss(default(n_classes, target_statistics=False).fit(frame, y), *unseen)
    assert model.feature_importances_.shape == (3,)


def test_a_category_is_combined_with_a_numeric_split():
    rng = np.random.default_rng(0)
    user, hour = rng.integers(0, 400, 9000), rng.uniform(0, 24, 9000)
    frame, y = pd.DataFrame({"user": text(user), "hour": hour}), rng.integers(0, 2, 400)[user] ^ (hour > 12)
    model = default(2).fit(frame[:8000], y[:8000])
    assert model._schema.summaries.thresholds[-1] == pytest.approx(12, abs=0.5)
    assert model.score(frame[8000:], y[8000:]) > 0.93
    for limit in (
        {"monotone_constraints": {"hour": 1}},
        {"interaction_constraints": [[0], [1]]},
        {"max_combinations": 0},
    ):
        assert [0, 1] not in default(2, n_estimators=1, **limit).fit(frame, y)._schema.origins.tolist()
    with pytest.raises(ValueError, match="'hour', which the model combines"):
        default(2, monotone_constraints={"hour": 1}).fit(frame, y, xgb_model=model)


def test_statistics_keep_to_their_columns_groups():
    frame, y = shops(3000, 0)
    model = default(0, n_estimators=30, interaction_constraints=[["shop", "price"], ["item"]]).fit(frame, y)
    changes = model.predict(frame.assign(item="level 1")) - model.predict(frame.assign(item="level 2"))
    assert_allclose(changes, changes[0], atol=1e-12)
    assert changes[0] != 0


@TASKS
def test_a_gpu_and_device_arrays_give_the_same_model(cupy, n_classes):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(0, 9, (700, 2)), rng.normal(size=700)].astype(np.float32)
    y = targets_of(rng.normal(size=(9, 9))[X[:, 0].astype(int), X[:, 1].astype(int)], n_classes)
    model = forest(BT, n_classes, n_estimators=2, categorical_features=[0, 1])
    on_cpu, on_gpu = clone(model).set_params(device="cpu").fit(X, y), clone(model).fit(cupy.asarray(X), y)
    assert on_gpu.device_ == "cuda:0"
    assert same_model(on_cpu, on_gpu)
    assert on_cpu._schema.width > 3
    X[::5, 0], X[::7, 1] = 77, np.nan
    assert_array_equal(outputs(on_gpu, cupy.asarray(X)).get(), outputs(on_cpu, X))


def test_a_rows_cell_is_looked_up_whether_or_not_it_was_seen():
    frame = shops(500, 0)[0]
    schema = forest(BT, 0, n_estimators=1).fit(*shops(3000, 0))._schema
    summaries = schema.summaries
    assert len(summaries.keys) > 2
    sparser = summaries._replace(cells=summaries.cells * 2)
    for lists in summaries, sparser:
        matrix = replace(schema, summaries=lists).encode(read_table(frame), "")
        for (first, second, n_first, n_second), cut, start, end in zip(
            lists.keys, lists.thresholds, lists.starts, lists.starts[1:], strict=False
        ):
            rows = lists.values[start[1] : end[1]].reshape(end[0] - start[0], -1)
            others = matrix[:, second] > cut if cut == cut else np.nan_to_num(matrix[:, second], nan=n_second - 1)
            cells = np.nan_to_num(matrix[:, first], nan=n_first - 1) * n_second + others * (n_second > 1)
            expected = pd.DataFrame(rows, lists.cells[start[0] : end[0]]).reindex(cells.astype(int), fill_value=0)
            assert_array_equal(matrix[:, start[2] : end[2]], expected)


@TASKS
def test_more_rounds_on_the_same_rows_equal_one_longer_fit(n_classes, tmp_path):
    frame, y = shops(2000, n_classes)
    default(n_classes, n_estimators=4).fit(frame, y).save(tmp_path / "model")
    continued = default(n_classes, n_estimators=5).fit(frame, y, xgb_model=tmp_path / "model")
    assert same_model(continued, default(n_classes, n_estimators=9).fit(frame, y))


def test_more_rounds_on_other_rows_leave_the_statistics_alone():
    frame, y = shops(3000, 0)
    first = default(0, n_estimators=4).fit(frame[:2000], y[:2000])
    continued = default(0, n_estimators=20).fit(frame, y, xgb_model=first)
    assert np.concatenate(continued._trees[:4])["feature"].max() // 2 >= 3
    assert np.concatenate(continued._trees[4:])["feature"].max() // 2 < 3
    assert loss(continued, frame, y) < loss(first, frame, y)


def test_held_out_rows_are_measured_as_they_are_predicted():
    (frame, y), (other, truth) = shops(2000, 0), shops(500, 0, seed=1)
    model = default(0, n_estimators=9).fit(frame, y, eval_set=[(other, truth)])
    assert model.best_score_ == pytest.approx(loss(model, other, truth))
    stopped = default(0, n_estimators=9, early_stopping_rounds=3).fit(frame, y)
    assert stopped._schema.summaries.values.reshape(-1, 2)[:20, 1].sum() == 1800


def test_a_category_of_noise_leaves_a_rare_class_its_share():
    rng = np.random.default_rng(0)
    frame, y = pd.DataFrame({"noise": text(rng.integers(0, 300, 4000))}), rng.random(4000) < 0.03
    assert default(2).fit(frame, y).predict_proba(frame)[:, 1].mean() == pytest.approx(y.mean(), rel=0.03)


def test_infinity_is_refused_by_name_while_combinations_are_sought():
    frame, y = shops(300, 0)
    with pytest.raises(ValueError, match=r"infinity .* column 'price'"):
        default(0).fit(frame.assign(price=frame.price.where(frame.index != 7, np.inf)), y)


def test_a_few_rows_may_have_all_the_weight():
    frame, y = shops(300, 0)
    frame.loc[:1, "item"], weights = ["alone", "too"], np.r_[1, 1, np.full(298, 1e-45)]
    targets = check_targets(y, weights, 300, classify=False)
    schema, X = learn_schema(read_table(frame), set(), targets, TreeShape(many=False, deep=False))
    summariser = Summariser(schema, X, targets, seed=0)
    assert abs(summariser.summarise(summariser.key(1)).values[:, 0]).max() <= 10
