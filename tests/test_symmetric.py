"""Symmetric trees make one test in a level, and are predicted from tables."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from gpuens.data import memory
from tests.helpers import BT, GB, forest, messy_table, regressor
from tests.oracles.trees import visit

KINDS = [(BT, 0, {}), (BT, 2, {}), (BT, 3, {"multi_strategy": "one_output_per_tree"}), (BT, 11, {})]
KINDS = [(*kind, own | {"grow_policy": "symmetric", "max_depth": 5}) for *kind, own in KINDS] + [(GB, 0, {})]


@pytest.mark.parametrize("params", [{}, {"min_child_weight": 30}, {"subsample": 0.5, "colsample_bynode": 0.5}], ids=str)
def test_a_tree_makes_one_test_a_level_and_has_no_empty_leaf(params):
    X, y = messy_table(np.random.default_rng(0), 700, 7, 0)
    counts = []
    for tree in regressor(BT, grow_policy="symmetric", max_depth=5, **params).fit(X, y)._trees:
        nodes = list(visit(tree, X, np.arange(len(X))))
        counts.append(len({(node["feature"], node["value"]) for node, _, _ in nodes if node["feature"] >= 0}))
        assert min(len(rows) for _, _, rows in nodes) >= params.get("min_child_weight", 1)
    assert max(counts) == 5


def test_unseen_missing_values_follow_the_heavier_side():
    X = np.arange(10.0)[:, None]
    for y in X[:, 0] > 1, X[:, 0] < 8:
        model = regressor(BT, grow_policy="symmetric", max_depth=1, random_strength=0).fit(X, y)
        assert model.predict([[np.nan]]) == model.predict([[5]])


@pytest.mark.parametrize("family, n_classes, params", KINDS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tables_give_the_sums_of_the_walk(cupy, family, n_classes, params, dtype):
    rng = np.random.default_rng(1)
    X, y = messy_table(rng, 333, 7, n_classes)
    model = forest(family, n_classes, n_estimators=7, **params).fit(X * [1e-42, 1, 1, 1e40, 1, 1, 1], y)
    splits = np.concatenate(model._trees)
    splits = splits[splits["feature"] >= 0]
    for row, split in enumerate(rng.choice(splits, 300)):
        X[row, split["feature"] // 2] = np.nextafter(split["value"], rng.choice([-np.inf, split["value"], np.inf]))
    X = X.clip(-3e38, 3e38).astype(dtype)
    X[rng.random(X.shape) < 0.05] = np.nan
    scores = model.decision_function if n_classes else model.predict
    *_, walked = model.staged_decision_function(X) if n_classes else model.staged_predict(X)
    assert model._boosted._lookups
    for rows in X, X[:1], X[:129], scipy.sparse.csr_matrix(X):
        assert_array_equal(scores(rows), walked[: rows.shape[0]])
    assert_array_equal(scores(cupy.asarray(X)).get(), walked)


def test_deep_trees_are_walked():
    X, y = messy_table(np.random.default_rng(2), 900, 7, 0)
    assert regressor(BT, n_estimators=2, max_depth=6).fit(X, y)._boosted._lookups is None


def test_a_level_that_cannot_fit_the_memory_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**30)
    X = np.random.default_rng(0).normal(size=(50, 500))
    with pytest.raises(MemoryError, match="smaller max_depth"):
        regressor(BT, grow_policy="symmetric", max_depth=16, device="cpu").fit(X, X[:, 0])
