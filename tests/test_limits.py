"""Work past a limit, or past memory, is refused at once with its size."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse

from gpuens.data import memory
from tests.emulator import emulated_gpu
from tests.helpers import RF, classifier, messy_table, regressor


@pytest.mark.parametrize(
    "X, params",
    [
        (scipy.sparse.csr_matrix((5000, 10**9)), {}),
        (np.broadcast_to(np.float32(0), (5000, 10**9)), {}),
        (np.zeros((5000, 1)), {"n_estimators": 10**13}),
    ],
    ids=["sparse", "dense", "trees"],
)
def test_a_fit_that_cannot_have_its_memory_takes_none(X, params):
    tracemalloc.start()
    try:
        with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB of memory"):
            regressor(RF, device="cpu", **params).fit(X, np.arange(5000))
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_a_model_that_will_not_fit_is_refused_after_its_first_trees(monkeypatch):
    X, y = messy_table(np.random.default_rng(0), 20_000, 2, 0)
    model = regressor(RF, n_estimators=2, device="cpu").fit(X, y)
    monkeypatch.setattr(memory, "available_bytes", lambda: 10**9)
    with pytest.raises(MemoryError, match=r"The rest of these 100,000 trees needs about [34]\d\.\d+ GB"):
        model.set_params(n_estimators=100_000).fit(X, y)
    assert len(model.estimators_) == 2


def test_a_result_that_will_not_fit_is_refused():
    model = classifier(RF, n_estimators=1).fit(np.arange(300)[:, None], np.arange(300))
    with pytest.raises(MemoryError, match="Pass fewer rows"):
        model.predict_proba(np.broadcast_to(0.0, (10**9, 1)))


def test_a_gpu_that_is_too_small_says_what_it_needs():
    with emulated_gpu(memory_bytes=100_000), pytest.raises(MemoryError, match=r"GPU 0 needs [\d,]+ bytes"):
        regressor(RF, device="cuda").fit(*messy_table(np.random.default_rng(1), 20_000, 9, 0))


def test_too_many_classes_or_columns_are_refused():
    with pytest.raises(ValueError, match="1,000,001 classes; the limit is 1,000,000"):
        classifier(RF).fit(np.zeros((10**6 + 1, 1)), np.arange(10**6 + 1))
    with pytest.raises(ValueError, match="1,000,000,000 columns"):
        classifier(RF).fit(scipy.sparse.csr_matrix((1, 10**9 + 1)), [0])
