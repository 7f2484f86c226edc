"""One seed gives one boosted model on any device, and a GPU's round needs no wait."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from gpuens.check import same_model
from gpuens.estimators.boosting_parameters import REGRESSION_OBJECTIVES
from gpuens_kernels import boost_plan
from gpuens_kernels.cuda.limits import Limits, forced_limits
from tests.emulator import emulated_gpu
from tests.helpers import BT, GB, assert_cuda_equals_cpu, classifier, families, forest, messy_table, outputs

LOSSES = [(BT, 0, {"objective": name}) for name in REGRESSION_OBJECTIVES] + [(BT, 2, {}), (BT, 6, {})]
LOSSES += [(GB, 0, {"loss": name}) for name in ("squared_error", "absolute_error", "huber", "quantile")]
LOSSES += [(GB, 2, {"loss": "exponential"}), (GB, 2, {}), (GB, 6, {})]
LIMITS = [
    Limits(),
    Limits(slab_rows=70, boosted_trees=2, wave_nodes=3),
    Limits(histogram_bytes=99_000, levels_per_wait=1),
]


@pytest.mark.parametrize(
    "family, n_classes, loss", LOSSES, ids=lambda value: "".join(value.values()) if isinstance(value, dict) else None
)
@pytest.mark.parametrize("policy", ["levels", "best_first", "few_leaves"])
def test_every_loss_and_policy_gives_the_cpu_model(cupy, family, n_classes, loss, policy):
    rng = np.random.default_rng([LOSSES.index((family, n_classes, loss)), len(policy)])

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    n_rows, n_columns = pick(13, 200, 500), pick(1, 7, 7, 35)
    X, y = messy_table(rng, n_rows, n_columns, n_classes)
    params = {
        "n_estimators": 2,
        "subsample": pick(1, 0.6),
        "max_depth": pick(1, 4, 4 if n_rows > 200 else None),
        **loss,
    }
    if family == GB:
        params |= {"max_features": pick(None, 2), "min_samples_leaf": pick(1, 5), "ccp_alpha": pick(0, 1e-3)}
        params |= {} if policy == "levels" else {"max_leaf_nodes": 12 if policy == "best_first" else 2}
    else:
        params |= {"reg_lambda": pick(0, np.float32(2)), "reg_alpha": pick(0, 0.1), "min_child_weight": pick(0, 0.5)}
        params |= pick(
            {}, {"colsample_bytree": 0.8, "colsample_bylevel": 0.8, "colsample_bynode": 0.7}, {"max_bin": 20}
        )
        params |= pick({}, {"interaction_constraints": [range(n_columns // 2)]}, {"max_delta_step": 0.4, "gamma": 0.01})
        params |= {"monotone_constraints": pick(None, {0: 1}) if n_classes < 3 else None}
        params |= (
            {}
            if policy == "levels"
            else {"max_leaves": 11, "grow_policy": "lossguide" if policy == "best_first" else "depthwise"}
        )
    y, weights = (
        y if n_classes else 1 / (1 + np.exp(-y)),
        pick(None, rng.exponential(size=n_rows), rng.lognormal(0, 9, n_rows)),
    )
    assert_cuda_equals_cpu(cupy, forest(family, n_classes, **params), pick(*LIMITS), X, y, weights)


def test_a_small_gpu_and_a_large_tree_give_the_cpu_model():
    X, y = messy_table(np.random.default_rng(0), 1500, 20, 0)
    with emulated_gpu(shared_bytes=48 * 1024 + 1024, seed=3) as gpu:
        model = forest(GB, 0, n_estimators=1, max_depth=None, loss="huber")
        assert_cuda_equals_cpu(gpu.cupy, model, Limits(), X, y)


@families(GB, BT)
@pytest.mark.parametrize("n_columns", [9, 140])
def test_threads_change_nothing(family, n_columns):
    X, y = messy_table(np.random.default_rng(1), 25_000, n_columns, 3)
    model = classifier(family, n_estimators=3, max_depth=6, subsample=0.8, device="cpu")
    one, *others = (clone(model).set_params(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2, 7))
    for other in others:
        assert same_model(one, other)
        assert_array_equal(outputs(other, X), outputs(one, X))


@pytest.mark.parametrize(
    "family, params",
    [
        (GB, {"min_samples_leaf": 9}),
        (BT, {}),
        (BT, {"grow_policy": "symmetric", "multi_strategy": "multi_output_tree"}),
    ],
)
def test_columns_that_the_cpu_bundles_give_the_gpus_model(cupy, family, params):
    rng = np.random.default_rng(2)
    X, y = messy_table(rng, 4200, 12, 0)
    one_hot = np.eye(30)[rng.integers(0, 30, 4200)]
    X, y = np.c_[one_hot, X, rng.integers(0, 40, 4200)], y + one_hot @ rng.normal(0, 5, 30) + 9 * np.isnan(X[:, 4])
    model = forest(family, 0, n_estimators=2, max_depth=5, **params)
    y = np.c_[y, -y, y[::-1]] if "multi_strategy" in params else y
    assert_cuda_equals_cpu(cupy, model, Limits(), X, y, rng.lognormal(0, 9, 4200) if family == GB else None)


@families(GB, BT)
def test_a_round_may_be_cut_into_batches(device, family, monkeypatch):
    X, y = messy_table(np.random.default_rng(3), 200, 3, 6)
    expected = classifier(family, n_estimators=3).fit(X, y)
    monkeypatch.setattr(boost_plan, "_BATCH_BYTES", 12_000)  # four trees
    with forced_limits(Limits(boosted_trees=2)):
        assert same_model(classifier(family, n_estimators=3, device=device).fit(X, y), expected)


def counters(n_classes=2, **params):
    with emulated_gpu() as gpu:
        classifier(BT, device="cuda", **params).fit(*messy_table(np.random.default_rng(0), 300, 3, n_classes))
    return gpu


def test_a_round_takes_no_wait_and_four_launches_a_level_whatever_the_nodes_or_classes():
    one, longer, deeper = (counters(n_estimators=rounds, max_depth=depth) for rounds, depth in ((1, 2), (9, 2), (1, 7)))
    more_classes = counters(7, n_estimators=1, max_depth=2)
    assert one.syncs == longer.syncs == deeper.syncs == more_classes.syncs
    assert (longer.launches - one.launches) / 8 == 9 + 4 * 2
    assert deeper.launches - one.launches == 4 * 5
    assert more_classes.launches - one.launches == 1


def test_best_first_growth_takes_far_fewer_waves_than_splits():
    gpu = counters(5, n_estimators=1, max_depth=0, max_leaves=60, grow_policy="lossguide", reg_lambda=0)
    assert gpu.launches_of["plan_wave"] <= 24


@pytest.mark.parametrize("seed", range(36))
def test_symmetric_trees_and_vector_leaves_give_the_cpu_model(cupy, seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    n_rows, n_columns, n_classes = pick(13, 200, 700), pick(1, 7, 7, 35), pick(0, 0, 2, 3, 10)
    X, y = messy_table(rng, n_rows, n_columns, n_classes)
    params = {"grow_policy": "symmetric" if seed % 3 else pick("depthwise", "lossguide"), "max_depth": pick(1, 3, 4)}
    params |= {"multi_strategy": "multi_output_tree" if seed % 3 < 2 else "one_output_per_tree"}
    params |= {"subsample": pick(1, 0.6), "random_strength": pick(0, 1), "colsample_bylevel": pick(1, 0.6)}
    params |= {"reg_lambda": pick(0, 2), "min_child_weight": pick(0, 2), "significance": pick(0, 1)}
    params |= pick(
        {}, {"reg_alpha": 0.1, "max_delta_step": 0.4}, {"gamma": 0.3, "colsample_bytree": 0.7}, {"max_leaves": 5}
    )
    if not n_classes:
        y, params["objective"] = 1 / (1 + np.exp(-np.c_[y, y[::-1]])), pick(*REGRESSION_OBJECTIVES)
    weights = pick(None, rng.exponential(size=n_rows), rng.lognormal(0, 9, n_rows))
    assert_cuda_equals_cpu(cupy, forest(BT, n_classes, n_estimators=2, **params), pick(*LIMITS), X, y, weights)


@pytest.mark.parametrize("n_classes, n_columns", [(2, 9), (11, 9), (3, 140)])
def test_threads_change_no_symmetric_tree(n_classes, n_columns):
    X, y = messy_table(np.random.default_rng(1), 25_000, n_columns, n_classes)
    model = classifier(BT, n_estimators=3, grow_policy="symmetric", max_depth=7, device="cpu")
    one, *others = (clone(model).set_params(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2, 7))
    assert all(same_model(one, other) for other in others)


def test_a_symmetric_round_takes_no_wait_and_five_launches_a_level():
    one, longer = (counters(7, n_estimators=rounds, grow_policy="symmetric", max_depth=3) for rounds in (1, 9))
    assert one.syncs == longer.syncs
    assert (longer.launches - one.launches) / 8 == 10 + 5 * 3
