"""The host's work grows with depth alone, and the kernels build cleanly for every GPU generation."""

import re
from functools import cache, partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuens.explain.shapley import explained
from gpuens_kernels.cuda import compiler, runtime
from gpuens_kernels.cuda.limits import SMALL_LIMITS, Limits, forced_limits
from gpuens_kernels.cuda.signature import KERNELS
from tests.emulator import emulated_gpu
from tests.helpers import BT, ET, GB, KINDS, RF, WEIGHT_LIMITED, forest, messy_table, outputs, thin_table

ONE_BATCH = Limits(tiled_rows=2, subtree_rows=2)  # every level is a full one
LAUNCHES_PER_LEVEL = 11


def counters(n_rows, limits=ONE_BATCH, **params):
    X, y = messy_table(np.random.default_rng(0), n_rows, 3, 0)
    with emulated_gpu() as gpu, forced_limits(limits):
        forest(RF, 0, device="cuda", **params).fit(X, y)
    return gpu


def test_launches_and_waits_do_not_grow_with_trees_or_nodes():
    small = counters(300, n_estimators=1, max_depth=3)
    for large in counters(300, n_estimators=30, max_depth=3), counters(9000, n_estimators=1, max_depth=3):
        assert large.syncs == small.syncs
        assert abs(large.launches - small.launches) <= 2  # one may have no node small enough for a subtree
        assert large.instructions["add_histograms"] > 2 * small.instructions["add_histograms"]


def test_a_level_takes_a_few_launches_and_four_levels_take_one_look():
    shallow, deep = (counters(1000, n_estimators=2, max_depth=depth) for depth in (3, 7))
    assert 0 < deep.launches - shallow.launches <= 4 * LAUNCHES_PER_LEVEL + 2
    assert deep.syncs - shallow.syncs == 2


def test_small_trees_are_finished_by_one_launch():
    gpu = counters(300, Limits(), n_estimators=20)
    assert (gpu.launches_of["finish_subtrees"], gpu.launches_of["split_nodes"]) == (1, 0)


def test_memory_follows_the_batch_and_not_the_forest():
    few, many = (counters(3000, Limits(batch_rows=6000), n_estimators=count, max_depth=2) for count in (2, 12))
    assert many.peak_bytes < 1.1 * few.peak_bytes


def test_batches_keep_within_the_memory_pools_limit():
    with emulated_gpu() as gpu:
        gpu.default_pool.set_limit(size=600_000)
        forest(RF, 0, max_depth=2, device="cuda").fit(*messy_table(np.random.default_rng(0), 1000, 3, 0))
    assert gpu.launches_of["draw_rows"] > 1


@pytest.mark.parametrize("family, n_classes", [(RF, 0), (RF, 3), (GB, 0)])
def test_a_large_model_is_not_sent_for_a_few_device_rows(family, n_classes):
    X, y = messy_table(np.random.default_rng(0), 900, 3, n_classes)
    model = forest(family, n_classes, n_estimators=2, max_depth=None).fit(X, y)
    with emulated_gpu() as gpu, forced_limits(Limits(sent_nodes=100)):
        for n_rows, launches in (2, 0), (900, 1):
            for method in model.apply, partial(outputs, model):
                assert_array_equal(method(gpu.cupy.asarray(X[:n_rows])).get(), method(X[:n_rows]))
            assert gpu.launches_of["add_trees"] == gpu.launches_of["find_leaves"] == launches


@cache
def all_variants():
    """Return the (kernel, argument types) pairs that fits and predictions launch."""
    with emulated_gpu() as gpu, forced_limits(SMALL_LIMITS):
        for family, dtype in (RF, np.float32), (ET, np.float64):
            for n_classes, criterion in KINDS:
                X, y = messy_table(np.random.default_rng(0), 250, 2, n_classes)
                model = forest(family, n_classes, n_estimators=1, criterion=criterion, bootstrap=False, device="cuda")
                model.fit(X.astype(dtype), y).predict(gpu.cupy.asarray(X.astype(dtype)))
            model.apply(gpu.cupy.asarray(X.astype(dtype)))
            explained(model, gpu.cupy.asarray(X[:1].astype(dtype)))
            model = forest(family, 0, n_estimators=1, quantiles=True, device="cuda").fit(X, X[:, :2])
            model.predict_quantiles(gpu.cupy.asarray(X[:1]), 0.5)
            forest(family, 0, bootstrap=True, oob_score=True, device="cuda").fit(X[:20].astype(dtype), X[:20, 0])
        for family, n_classes, criterion in WEIGHT_LIMITED:
            model = forest(family, n_classes, criterion=criterion, min_weight_fraction_leaf=0.3, device="cuda")
            model.fit(*messy_table(np.random.default_rng(0), 250, 2, n_classes))
        for model in forest(GB, 0, loss="huber", n_estimators=1), forest(GB, 3, n_estimators=1):
            outputs(model.set_params(device="cuda").fit(X[:20], np.arange(20) % 3), gpu.cupy.asarray(X))
        for dtype in np.float32, np.float64:
            model = forest(BT, 0, n_estimators=1, grow_policy="symmetric", categorical_features=[0], device="cuda")
            codes = np.arange(90, dtype=dtype)[:, None] % 6
            model.fit(codes, codes[:, 0], eval_set=[(codes, codes[:, 0])]).predict(gpu.cupy.asarray(codes))
        thin, y = thin_table(400, 0)  # a bootstrap of these is large enough for tiles
        for model in forest(RF, 0, max_depth=1, max_features=1, oob_score=True), forest(BT, 0, max_depth=1):
            model.set_params(n_estimators=1, device="cuda").fit(thin, y)
        return list(runtime.start(None)._functions)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("capability", [75, 80, 90, 120])
def test_every_kernel_builds_without_spills_or_fused_arithmetic(capability):
    assert {kernel for kernel, _ in all_variants()} == set(KERNELS)
    for kernel, variant in all_variants():
        path = compiler.build(kernel, variant, capability)
        log, ptx = path.with_suffix(".log").read_text(), path.with_suffix(".ptx").read_text()
        assert f"for 'sm_{capability}'" in log
        assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in log, (kernel.name, log)
        assert int(re.search(r"Used (\d+) registers", log)[1]) * kernel.threads <= 65536
        assert not re.search(r"\b(fma\.|mad\.rn|(add|sub|mul)\.f64|\S*\.approx|\S*\.ftz)", ptx), kernel.name
