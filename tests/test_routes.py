"""Every way in which the CPU predicts gives the bits of a plain walk in Python."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import gpuens
from gpuens_kernels.cpu import predict, routes
from gpuens_kernels.cpu.flat import DTYPES, Flat, unflatten
from gpuens_kernels.cpu.sieve import Sieve
from gpuens_kernels.cpu.sieving import make_sieve
from gpuens_kernels.interface import ValueOutOfRange
from tests.helpers import messy_table

MODELS = {  # with their classes, and the sums that their leaves add to
    "forest": (gpuens.RandomForestClassifier(7), 2, 1),
    "classes": (gpuens.ExtraTreesClassifier(5, min_samples_leaf=3), 6, 6),
    "medians": (gpuens.RandomForestRegressor(4, max_depth=5, criterion="absolute_error"), 0, 1),
    "one leaf": (gpuens.RandomForestRegressor(5, min_samples_split=10**6), 0, 1),
    "many leaves": (gpuens.ExtraTreesRegressor(4), 0, 1),
    "a tree a class": (gpuens.BoostedTreesClassifier(n_estimators=5, max_depth=3), 3, 3),
    "vector leaves": (gpuens.BoostedTreesClassifier(n_estimators=5), 5, 5),
    "leaf-wise": (gpuens.BoostedTreesRegressor(n_estimators=9, max_depth=0, max_leaves=21), 0, 1),
}


def walked(trees, width, X, start):
    sums = np.tile(start, (len(X), 1))
    for tree in trees:
        nodes, words = tree.tolist(), tree["value"].view(np.int64).tolist()
        for row, own in zip(X.tolist(), sums, strict=True):
            slot = 0
            while (node := nodes[slot])[1] >= 0:
                x = row[node[1] >> 1]
                slot = node[2] + (x > node[0] if x == x else not node[1] & 1)
            count, first = divmod(words[slot], 2**32)
            if node[2] < 2**31:
                own[0] += node[0]
            elif count == 0:
                own[first] += 1
            for amount, output, _ in nodes[first : first + count] if node[2] >= 2**31 else ():
                own[~output] += amount
    return sums


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", MODELS)
def test_all_routes_give_the_same_bits(monkeypatch, name, dtype):
    (model, n_classes, width), rng = MODELS[name], np.random.default_rng(len(name))
    X, y = messy_table(rng, 1100, 7, n_classes)
    X[rng.random(X.shape) < 0.4] = 0
    trees = model.set_params(random_state=0).fit(X[:600], y[:600])._trees
    splits = np.concatenate(trees)[np.concatenate(trees)["feature"] >= 0][:500]
    X[np.arange(len(splits)), splits["feature"] >> 1] = splits["value"].clip(-1e38, 1e38)  # right on the thresholds
    X, start = X.astype(dtype), rng.normal(size=(1, width))
    X[-2:] = [[np.finfo(np.float32).min], [np.finfo(np.float32).max]]
    expected, sieve = walked(trees, width, X, start), make_sieve(trees, width)
    assert sieve is not None
    sparse = scipy.sparse.csr_array(X)
    for route, rows in (routes.WALK, X), (sieve, X), (routes.SWEEP, sparse), (routes.SKIM, sparse):
        monkeypatch.setattr(predict, "choose_route", lambda *_, route=route: route)
        for n_rows, n_threads in (1100, 1), (1100, 3), (65, 1), (1, 1):
            assert_array_equal(predict.predict_sums(trees, width, rows[:n_rows], start, n_threads), expected[:n_rows])


def test_each_route_is_taken_where_it_is_fastest():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(9000, 5)), rng.normal(size=9000)
    shallow = gpuens.BoostedTreesRegressor(n_estimators=50, max_depth=5).fit(X, y)._trees
    assert isinstance(routes.choose_route(shallow, 1, X), Sieve)
    assert routes.choose_route(shallow, 1, X[:1]) == routes.WALK
    assert routes.choose_route(gpuens.RandomForestRegressor(4).fit(X, y)._trees, 1, X) == routes.WALK
    text = scipy.sparse.random_array((3000, 5000), density=0.002, format="csr", rng=rng)
    forest = gpuens.RandomForestClassifier(2, random_state=0).fit(text, y[:3000] > 0)
    assert routes.choose_route(forest._trees, 1, text) == routes.SWEEP
    mixed = scipy.sparse.hstack([np.tile(X[:3000], 8), text], "csr")  # a sweep would read the full columns many times
    assert routes.choose_route(forest.fit(mixed, y[:3000] > 0)._trees, 1, mixed) == routes.SKIM


@pytest.mark.parametrize("route", [routes.WALK, routes.SWEEP, routes.SKIM])
def test_each_sparse_route_names_a_column_that_is_out_of_range(monkeypatch, route):
    text = scipy.sparse.random_array((300, 5000), density=0.002, format="csr", rng=0)
    forest = gpuens.RandomForestClassifier(2).fit(text, np.arange(300) % 2)
    monkeypatch.setattr(predict, "choose_route", lambda *_: route)
    text.data[777] = np.inf
    with pytest.raises(ValueOutOfRange, match=f"in column {text.indices[777]}\\."):
        forest.predict(text)


def test_a_leaf_that_lists_an_output_twice_is_walked():
    lists = [-2], [], [1], [2], [0, 0], [0.25, 0.5], [0, 0]
    trees = unflatten(Flat(*map(np.array, lists, DTYPES)), np.zeros(1, int), 2)
    assert make_sieve(trees, 2) is None
