"""One seed gives one model, on any device, thread count, tier and batch size."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from gpuens.check import check_gpu, same_model
from gpuens_kernels.cpu.backend import CpuBackend
from gpuens_kernels.cuda import binning, runtime
from gpuens_kernels.cuda.backend import CudaBackend
from gpuens_kernels.cuda.limits import SMALL_LIMITS, Limits
from tests.emulator import emulated_gpu
from tests.helpers import (
    ET,
    FULL,
    KINDS,
    RF,
    WEIGHT_LIMITED,
    assert_cuda_equals_cpu,
    both_families,
    forest,
    messy_table,
    two_outputs,
)

kinds = pytest.mark.parametrize("n_classes, criterion", KINDS)
#: Each sends nearly every node to one tier.
TIERS = {
    "tiled": Limits(tiled_rows=2, subtree_rows=2, slab_rows=50, tile_rows=32),
    "block": Limits(tiled_rows=10**9, subtree_rows=1),
    "subtree": Limits(tiny_rows=0),
    "tiny": Limits(tiny_rows=10**6),
    "unstaged": Limits(subtree_bytes=3000),
}


@both_families
@kinds
def test_every_tier_gives_the_cpu_model(cupy, family, n_classes, criterion):
    rng = np.random.default_rng(0)
    X, y = messy_table(rng, 330, 5, n_classes)
    for index, limits in enumerate(TIERS.values()):
        model = forest(family, n_classes, n_estimators=1, criterion=criterion, min_samples_leaf=1 + 2 * (index % 2))
        assert_cuda_equals_cpu(cupy, model, limits, X, y, rng.lognormal(0, 3, 330) if n_classes != 2 else None)


@pytest.mark.filterwarnings("ignore:A few weight")
@pytest.mark.parametrize("seed", range(40))
def test_random_parameters_and_tables_give_the_cpu_model(cupy, seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    n_classes, criterion = pick(*KINDS, (40, "gini"))
    n_rows = pick(1, 2, 33, 90, 300, 700, 700)
    X, y = messy_table(rng, n_rows, pick(1, 2, 7, 12, 37), n_classes)
    params = {"max_depth": pick(None, None, 1, 5), "max_features": pick("sqrt", None, 1, 0.5)}
    params |= {"min_samples_leaf": pick(1, 1, 2, 15), "min_samples_split": pick(2, 2, 9)}
    params |= pick({"bootstrap": False}, {"bootstrap": True}, {"bootstrap": True, "max_samples": pick(0.3, 2.5)})
    model = forest(pick(RF, ET), n_classes, n_estimators=3, criterion=criterion, random_state=seed, **params)
    weights = pick(None, np.r_[1, rng.integers(0, 3, n_rows - 1)], rng.lognormal(0, 12, n_rows))
    limits = replace(
        SMALL_LIMITS, subtree_warps=pick(1, 3, 8), tree_bytes=pick(99, 2**20), stream_bytes=pick(999, 2**20)
    )
    X = X.astype(pick(np.float32, np.float64), order=pick("C", "F"))
    assert_cuda_equals_cpu(cupy, model, pick(limits, limits, Limits()), X, y, weights)


@pytest.mark.parametrize("seed", range(60))
def test_random_constraints_outputs_and_categories_give_the_cpu_model(cupy, seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    family, classify, n_rows, n_columns = pick(RF, ET), pick(False, True), pick(9, 70, 350), pick(1, 3, 9)
    X, y = two_outputs(rng, n_rows, n_columns, classify)
    params = {"bootstrap": pick(False, True), "min_samples_leaf": pick(1, 1, 4), "max_features": pick(None, 2)}
    params |= pick({}, {"max_leaf_nodes": pick(2, 7, 40)}, {"ccp_alpha": 0.004}, {"min_impurity_decrease": 0.002})
    if seed % 2:
        params["criterion"] = pick("gini", "entropy") if classify else pick("squared_error", "poisson")
        params["min_weight_fraction_leaf"] = pick(0.0, 0.02)
    elif classify and seed % 4:
        y = y[:, 1]
    else:
        y, params["monotonic_cst"] = y[:, 0], pick(None, rng.integers(-1, 2, n_columns) * (np.arange(n_columns) != 1))
        params |= {} if classify else {"criterion": pick("squared_error", "poisson")}
    params |= {"class_weight": pick(None, "balanced_subsample")} if classify else {}
    params["categorical_features"] = pick(None, [1]) if n_columns > 1 else None
    model = forest(family, classify, n_estimators=3, random_state=seed, **params)
    weights = pick(None, rng.lognormal(0, 2, n_rows))
    assert_cuda_equals_cpu(cupy, model, pick(SMALL_LIMITS, *TIERS.values()), X, y, weights)


@both_families
def test_large_nodes_that_zoom_give_the_cpu_model(cupy, family):
    """With one column, nodes of a dozen rows span few bins; these limits make such nodes tiled."""
    rng = np.random.default_rng(1)
    x = np.r_[rng.random(600), np.full(200, np.nan)]
    limits = Limits(tiled_rows=4, subtree_rows=4)
    for n_classes in 0, 5:
        y = rng.integers(0, 5, 800)
        assert_cuda_equals_cpu(cupy, forest(family, n_classes, n_estimators=1, **FULL), limits, x[:, None], y)


@both_families
@pytest.mark.parametrize("limits", TIERS.values(), ids=TIERS)
def test_drawing_past_constant_columns_gives_the_cpu_model(cupy, family, limits):
    rng = np.random.default_rng(2)
    X, y = np.eye(25)[rng.integers(0, 25, 200)], rng.integers(0, 2, 200)
    assert_cuda_equals_cpu(cupy, forest(family, 2, n_estimators=2, max_features=2), limits, X, y)


@pytest.mark.parametrize("family, n_classes, criterion", WEIGHT_LIMITED)
def test_a_least_weight_of_leaves_gives_the_cpu_model(cupy, family, n_classes, criterion):
    rng = np.random.default_rng(9)
    X, y = messy_table(rng, 500, 5, n_classes)
    model = forest(family, n_classes, n_estimators=4, criterion=criterion, min_weight_fraction_leaf=0.004)
    assert_cuda_equals_cpu(cupy, model, SMALL_LIMITS, X, y, rng.exponential(size=500))


def test_default_limits_reach_every_tier_on_a_large_table(cupy):
    X, y = messy_table(np.random.default_rng(3), 60_000, 4, 2)
    assert_cuda_equals_cpu(cupy, forest(RF, 2, n_estimators=1, min_samples_leaf=20), Limits(), X, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_codes_are_equal(cupy, dtype, monkeypatch):
    monkeypatch.setattr(binning, "_LONG_COLUMN", 1000)
    X = messy_table(np.random.default_rng(4), 9000, 7, 0)[0].astype(dtype)
    X[::3, 0], X[1::3, 0] = 0.0, -0.0
    X[::7, 2] = -np.nan
    ours, theirs = CudaBackend(runtime.start(None)).bin(X, None), CpuBackend(lambda: 2).bin(X, None)
    assert_array_equal(ours.varying, theirs.varying)
    assert_array_equal(ours.codes.coarse.get()[:, :7], theirs.codes.coarse)
    for name in "fine", "knots", "centres", "next_wide":
        assert getattr(ours.codes, name).get().tobytes() == getattr(theirs.codes, name).tobytes(), name


@pytest.mark.parametrize("settings", [{"shared_bytes": 64 * 1024}, {"memory_bytes": 700_000}, {"seed": 1}], ids=str)
def test_small_gpus_and_other_schedules_give_the_cpu_model(settings):
    X, y = messy_table(np.random.default_rng(5), 900, 7, 5)
    with emulated_gpu(**settings) as gpu:
        assert_cuda_equals_cpu(gpu.cupy, forest(RF, 5, n_estimators=4, max_features=None), Limits(), X, y)


@both_families
def test_threads_change_nothing(family):
    X, y = messy_table(np.random.default_rng(6), 9000, 7, 5)
    one, *others = (forest(family, 5, n_jobs=n_jobs, device="cpu").fit(X, y) for n_jobs in (1, 2, 7))
    for other in others:
        assert same_model(one, other)
        assert_array_equal(other.predict_proba(X), one.predict_proba(X))


@both_families
def test_a_tree_depends_on_neither_the_forests_size_nor_the_order_of_the_rows(family):
    rng = np.random.default_rng(7)
    X, y = messy_table(rng, 2000, 7, 0)
    weights, order = rng.exponential(size=2000), rng.permutation(2000)
    model = forest(family, 0, bootstrap=False, max_features=3)
    assert same_model(clone(model).fit(X, y, weights), clone(model).fit(X[order], y[order], weights[order]))
    first = clone(model).set_params(n_estimators=1).fit(X, y)._forest.trees[0]
    assert first.tobytes() == model.fit(X, y)._forest.trees[0].tobytes()


def test_a_model_from_a_gpu_is_all_on_the_host():
    X, y = messy_table(np.random.default_rng(8), 200, 4, 5)
    with emulated_gpu() as gpu:
        model = forest(RF, 5, n_estimators=3, device="cuda").fit(gpu.cupy.asarray(X), y)
        assert gpu.used_bytes == 0
    expected, saved, copied = model.predict_proba(X), pickle.dumps(model), copy.deepcopy(model)
    del model
    for restored in pickle.loads(saved), copied:
        assert_array_equal(restored.predict_proba(X), expected)


def test_the_check_command_passes(cupy, capsys):
    assert check_gpu("cuda", n_rows=400) == 0
    assert capsys.readouterr().out.count("identical") == 6


def test_the_check_command_notices_a_difference(cupy, capsys, monkeypatch):
    grow, shifts = CudaBackend.grow, iter([1, 1])
    monkeypatch.setattr(CudaBackend, "grow", lambda *args: grow(*args[:4], args[4] + next(shifts, 0), *args[5:]))
    assert check_gpu("cuda", n_rows=60) == 1
    assert "DIFFERS" in capsys.readouterr().out
