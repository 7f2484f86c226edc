"""A fitted model of each kind, for the tests of explanations and exports."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.tree import DecisionTreeClassifier

import gpuens
from tests.helpers import ADA, BT, ET, GB, RF, classifier, regressor

_SYMMETRIC = {"n_estimators": 12, "max_depth": 4, "grow_policy": "symmetric", "learning_rate": 0.4}
_SMALL = {"n_estimators": 4}
#: Each has the name of its target.
MODELS = {
    "forest": (regressor(RF, **_SMALL), "number"),
    "forest_binary": (classifier(RF, **_SMALL, class_weight="balanced_subsample"), "flag"),
    "forest_classes": (classifier(RF, **_SMALL, min_samples_leaf=4), "label"),
    "forest_one_class": (classifier(RF, **_SMALL), "constant"),
    "forest_of_leaves": (regressor(RF, **_SMALL, min_samples_split=10**6), "number"),
    "extra_outputs": (regressor(ET, **_SMALL, max_depth=6), "numbers"),
    "extra_medians": (regressor(ET, **_SMALL, criterion="absolute_error", max_depth=4), "number"),
    "extra_labels": (classifier(ET, **_SMALL, max_depth=5), "labels"),
    "tree": (gpuens.DecisionTreeClassifier(max_depth=5, random_state=0), "label"),
    "bagging": (regressor("Bagging", **_SMALL, max_features=3, bootstrap_features=True), "number"),
    "bagging_classes": (classifier("Bagging", **_SMALL, max_features=0.7), "label"),
    "classic": (regressor(GB, **_SMALL, loss="huber"), "number"),
    "classic_median": (regressor(GB, **_SMALL, init=DummyRegressor(strategy="median")), "number"),
    "classic_binary": (classifier(GB, **_SMALL, init="zero"), "flag"),
    "classic_exponential": (classifier(GB, **_SMALL, loss="exponential"), "flag"),
    "classic_classes": (classifier(GB, **_SMALL), "label"),
    "boosted": (gpuens.BoostedTreesRegressor(**_SYMMETRIC), "number"),
    "boosted_counts": (regressor(BT, **_SMALL, objective="count:poisson"), "count"),
    "boosted_outputs": (regressor(BT, **_SMALL, multi_strategy="one_output_per_tree"), "numbers"),
    "boosted_vector_outputs": (regressor(BT, **_SMALL, multi_strategy="multi_output_tree"), "numbers"),
    "boosted_binary": (gpuens.BoostedTreesClassifier(**_SYMMETRIC), "flag"),
    "boosted_two_scores": (classifier(BT, **_SMALL, objective="multi:softprob"), "flag"),
    "boosted_classes": (classifier(BT, **_SMALL, multi_strategy="one_output_per_tree"), "label"),
    "boosted_vectors": (gpuens.BoostedTreesClassifier(**_SYMMETRIC, multi_strategy="multi_output_tree"), "label"),
    "boosted_flags": (classifier(BT, **_SMALL), "flags"),
    "samme_binary": (classifier(ADA), "flag"),
    "samme": (classifier(ADA, estimator=DecisionTreeClassifier(max_depth=3)), "label"),
    "samme_r": (classifier(ADA, algorithm="SAMME.R"), "label"),
    "r2": (regressor(ADA), "number"),
}
SUMS = [name for name in MODELS if name != "r2"]
both_tables = pytest.mark.parametrize("kind", ["numbers", "frame"])


@cache
def table(kind, seed=0):
    """Return X and a dict of targets. The frame has categories that matter in pairs, and new levels under seed 1."""
    rng, n_rows = np.random.default_rng(seed), 1500
    X = rng.normal(size=(n_rows, 5))
    shop, item, code = (rng.integers(0, size + seed, n_rows) for size in (18, 9, 7))
    score = X[:, 0] + np.sin(2 * X[:, 1]) * X[:, 2] + rng.normal(0, 0.3, n_rows)
    if kind == "frame":
        score += 2 * ((shop * 7 + item * item) % 5 < 2) + code % 2 + 2 * (shop * 5 % 3 - 1) * np.sign(X[:, 0])
    X[:, :2] = np.where(rng.random((n_rows, 2)) < 0.1, np.nan, X[:, :2])
    if kind == "frame":
        shops = np.array([None, "東京", " São Paulo ", "", "label", *(f"shop {number}" for number in range(14))])
        days = np.datetime64("2026-01-01", "s") + (X[:, 2] * 1e7).astype("m8[s]")
        columns = {"price": X[:, 0], "shop": shops[shop], "label": np.array(list("abcdefghij"))[item]}
        X = pd.DataFrame(columns | {"a[0]": X[:, 1], "day": days, "code": pd.Categorical(10 * code)})
    third = score.argsort().argsort() * 3 // n_rows
    return X, {
        "number": score,
        "numbers": np.c_[score, third],
        "count": rng.poisson(np.exp(score / 3)),
        "flag": third > 0,
        "flags": np.c_[third > 0, third == 1].astype(int),
        "label": np.array(["low", "mid", "高"])[third],
        "labels": np.c_[third % 2, 5 * third],
        "constant": np.full(n_rows, 7),
    }


@cache
def fitted(name, kind):
    (model, target), (X, targets) = MODELS[name], table(kind)
    return clone(model).set_params(device="cpu").fit(X, targets[target])


def hard_rows(model, kind):
    """Return new rows. In many, a number is exactly a threshold, or the next float to one."""
    X, rng, nodes = table(kind, 1)[0].copy(), np.random.default_rng(0), np.concatenate(model._trees)
    for column in range(5) if kind == "numbers" else (0, 3):
        if len(own := nodes["value"][(nodes["feature"] >> 1 == column) & (np.abs(nodes["value"]) < 1e30)]):
            chosen = rng.choice(own, 900)
            values = np.nextafter(chosen, chosen + rng.integers(-1, 2, 900))
            getattr(X, "iloc", X)[:900, column] = values
    return X


def raw_prediction(model, X):
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    if hasattr(model, "predict_proba"):
        shares = model.predict_proba(X)
        return np.hstack(shares) if isinstance(shares, list) else shares
    return model.predict(X, output_margin=True) if hasattr(model, "params_") else model.predict(X)
