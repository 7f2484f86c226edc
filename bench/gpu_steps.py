"""The steps of bench/gpu_report.py. `--rehearsal` runs one at a tiny size on the emulator."""

import argparse
import importlib.util
import platform
import shutil
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from importlib.metadata import distributions
from itertools import product
from typing import Any, NamedTuple
from unittest.mock import patch

import joblib
import scipy.sparse
import sklearn.ensemble
from sklearn.base import clone

import gpuens
from bench.tables import FAMILIES, TASKS, estimator_name, generated
from bench.timing import seconds
from gpuens.check import check_gpu, same_model
from gpuens.explain.shapley import explained
from gpuens_kernels.cuda import runtime
from gpuens_kernels.cuda.backend import CudaBackend
from gpuens_kernels.cuda.limits import SMALL_LIMITS, Limits, forced_limits

_PACKAGES = ("cupy", "cuda-", "numba", "numpy", "nvidia-", "scikit-learn", "xgboost", "cuml")
_SWEEP = {
    "subtree_bytes": [16 * 1024, 64 * 1024, 110 * 1024],
    "subtree_warps": [2, 8],
    "tiny_rows": [12, 32],
    "tiled_rows": [1024, 32768],
    "slab_rows": [2048, 32768],
    "tile_rows": [256, 4096],
    "levels_per_wait": [2, 16],
    "batch_rows": [2**23, 2**27],
}


_BOOSTING_SWEEP = {"slab_rows": [2048, 16384], "ahead_nodes": [8, 128], "levels_per_wait": [2, 16]}


class Size(NamedTuple):
    n_rows: int
    n_columns: int
    n_trees: int
    repeats: int


FULL, TINY = Size(1_000_000, 28, 100, 3), Size(120, 4, 2, 1)


def _best_time(action: Callable[[], object], size: Size) -> float:
    """The first call, which may compile, is not counted."""
    return min([seconds(action) for _ in range(1 + size.repeats)][1:])


def _headline(size: Size, **params: Any) -> Callable[[], Any]:
    """Return the fit that the speed target names: a random forest on two classes."""
    model = gpuens.RandomForestClassifier(size.n_trees, **{"random_state": 0, "device": "cuda", **params})
    return partial(model.fit, *generated(size.n_rows, size.n_columns, 2))


def versions(size: Size) -> None:
    print(f"gpuens {gpuens.__version__}, Python {platform.python_version()}, {joblib.cpu_count()} CPU cores")
    print(*sorted({f"{d.name} {d.version}" for d in distributions() if d.name.startswith(_PACKAGES)}), sep="\n")
    if shutil.which("nvidia-smi"):
        subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv"], check=False)
    gpu = runtime.start(None)
    print(f"sm_{gpu.capability}, {gpu.n_processors} multiprocessors, {gpu.shared_bytes} bytes of shared memory a block")


def check(size: Size) -> None:
    assert check_gpu("cuda", min(size.n_rows, 3000)) == 0


def fits(size: Size) -> None:
    print(f"{size.n_trees} fully grown trees on {size.n_rows:,} x {size.n_columns}. The first row's target is 0.25 s.")
    for (task, n_classes), family in product(TASKS.items(), FAMILIES):
        X, y = generated(size.n_rows, size.n_columns, n_classes)
        model = getattr(gpuens, estimator_name(family, n_classes))(size.n_trees, random_state=0, device="cuda")
        fit = _best_time(partial(model.fit, X, y), size._replace(repeats=min(size.repeats, 3 if n_classes == 2 else 1)))
        predict = _best_time(partial(model.predict, X), size._replace(repeats=1))
        n_nodes = sum(map(len, model._forest.trees))
        print(f"{family:12} {task:10} fit {fit:.3f} s, predict {predict:.3f} s, {n_nodes:,} nodes")


def _profile(fit: Callable[[], Any]) -> None:
    """Wait after every launch, to charge each kernel its own time."""
    spent, calls, prepare = defaultdict[str, float](float), Counter[str](), runtime.Gpu.prepared
    fit()

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            runtime.start(None).wait()
            start = time.perf_counter()
            result = function(*args)
            runtime.start(None).wait()
            spent[name], calls[name] = spent[name] + time.perf_counter() - start, calls[name] + 1
            return result

        return call

    def prepared(gpu: Any, kernel: Any, *args: Any, **options: Any) -> Callable[[], None]:
        return timed(kernel.name, prepare(gpu, kernel, *args, **options))

    operations = {name: timed(f"all of {name}", getattr(CudaBackend, name)) for name in ("bin", "grow", "boost")}
    with patch.object(runtime.Gpu, "prepared", prepared), patch.multiple(CudaBackend, **operations):
        print(f"{'the whole fit':20} {1000 * seconds(fit):9.1f} ms")
    for name in sorted(spent, key=spent.__getitem__, reverse=True):
        print(f"{name:20} {1000 * spent[name]:9.1f} ms in {calls[name]} calls")


def kernels(size: Size) -> None:
    fit = _headline(size)
    _profile(fit)
    assert same_model(fit(), _headline(size, device="cpu")()), "the CPU's model differs"
    print("The CPU grows the same forest.")


def sanitize(size: Size) -> None:
    """Launch every kernel, at a size that a sanitizer can follow."""
    cases = zip(("RandomForestRegressor", "RandomForestClassifier", "ExtraTreesClassifier"), (0, 10, 2), strict=True)
    for (name, n_classes), limits in product(cases, (SMALL_LIMITS, Limits())):
        X, y = generated(min(size.n_rows, 500), 4, n_classes)
        with forced_limits(limits):
            getattr(gpuens, name)(1, device="cuda").fit(X, y).predict(runtime.library().asarray(X))
    X, y = generated(min(size.n_rows, 500), 4, 3)
    for model in gpuens.BoostedTreesClassifier(max_leaves=9), gpuens.GradientBoostingRegressor(loss="huber"):
        model.set_params(n_estimators=1, device="cuda").fit(X, y)
    X[:, 0] = X[:, 0].round()
    model = gpuens.BoostedTreesClassifier(n_estimators=1, categorical_features=[0], device="cuda")
    model.fit(X, y).predict(runtime.library().asarray(X))
    explained(model, runtime.library().asarray(X[:40]))
    model = gpuens.RandomForestRegressor(2, quantiles=True, device="cuda").fit(X, y)
    model.predict_quantiles(runtime.library().asarray(X[:40]), 0.5)
    thin = scipy.sparse.random_array((len(X), 200), density=0.02, format="csr", rng=0)
    for model in gpuens.RandomForestClassifier(max_depth=2), gpuens.BoostedTreesClassifier(max_depth=2):
        with forced_limits(SMALL_LIMITS):
            model.set_params(n_estimators=1, device="cuda", memory_limit=2**26).fit(thin, y)
    print("Every fit ended.")


def peers(size: Size) -> None:
    ours, (X, y) = _best_time(_headline(size), size), generated(size.n_rows, size.n_columns, 2)
    print(f"gpuens: {ours:.3f} s for {size.n_trees} trees. The target is 100 times scikit-learn on 16 cores.")
    n_trees = min(joblib.cpu_count(), size.n_trees)  # one tree a core: the whole forest would take minutes
    took = seconds(partial(sklearn.ensemble.RandomForestClassifier(n_trees, n_jobs=-1).fit, X, y))
    ratio = took / n_trees * size.n_trees / ours
    print(f"scikit-learn: {took:.3f} s for {n_trees} trees; per tree, {ratio:.1f} times ours")
    if importlib.util.find_spec("cuml"):
        model = importlib.import_module("cuml.ensemble").RandomForestClassifier(
            n_estimators=size.n_trees, max_depth=None
        )
        took = _best_time(partial(model.fit, X, y), size._replace(repeats=1))
        print(f"cuML: {took:.3f} s, {took / ours:.1f} times ours")


def boosting(size: Size) -> None:
    """Both libraries start from a host array, and bin it on the GPU."""
    n_rows, n_rounds = (10 * size.n_rows, 500) if size == FULL else (size.n_rows, size.n_trees)
    print(f"{n_rounds} rounds on {n_rows:,} x {size.n_columns}. The target is 2 times XGBoost's CUDA hist.")
    peers = (
        [importlib.import_module("xgboost").XGBClassifier]
        if size == FULL and importlib.util.find_spec("xgboost")
        else []
    )
    for n_classes, depths in (2, (6, 10)), (7, (6,)):
        X, y = generated(n_rows, size.n_columns, n_classes)
        for depth in depths:
            times = []
            for estimator in gpuens.BoostedTreesClassifier, *peers:
                model = estimator(n_estimators=2, max_depth=depth, learning_rate=0.1, device="cuda").fit(
                    X[:9999], y[:9999]
                )
                times.append(seconds(partial(model.set_params(n_estimators=n_rounds).fit, X, y)))
                score = model.score(X[:99_999], y[:99_999])
                figures = f"{times[-1]:.2f} s, {times[-1] / times[0]:.1f} times ours, accuracy {score:.4f}"
                print(f"{n_classes} classes, depth {depth:2}, {estimator.__name__}: {figures}", flush=True)


def boosting_kernels(size: Size) -> None:
    X, y = generated(size.n_rows * (10 if size == FULL else 1), size.n_columns, 2)
    for policy, depth in ("depthwise", 6), ("depthwise", 10), ("symmetric", 8):
        model = gpuens.BoostedTreesClassifier(n_estimators=size.repeats, max_depth=depth, random_state=0, device="cuda")
        model.set_params(grow_policy=policy)
        print(f"{size.repeats} {policy} rounds of depth {depth}")
        _profile(partial(model.fit, X, y))
        assert same_model(model, clone(model).set_params(device="cpu").fit(X, y)), "the CPU's model differs"


def explaining(size: Size) -> None:
    X, y = generated(size.n_rows // 10, size.n_columns, 0)
    rows, params = runtime.library().asarray(X), {"n_estimators": size.n_trees, "max_depth": 8, "device": "cuda"}
    model, once = gpuens.BoostedTreesRegressor(**params).fit(X, y), size._replace(repeats=1)
    ours = _best_time(partial(explained, model, rows), once)
    print(f"SHAP values of {len(X):,} rows in {size.n_trees} trees of depth 8: {ours:.3f} s")
    if size == FULL and importlib.util.find_spec("xgboost"):
        xgboost = importlib.import_module("xgboost")
        booster = xgboost.XGBRegressor(**params).fit(X, y).get_booster()
        took = _best_time(lambda: booster.predict(xgboost.DMatrix(rows), pred_contribs=True), once)
        print(f"XGBoost: {took:.3f} s, {took / ours:.1f} times ours")
    model = gpuens.RandomForestRegressor(size.n_trees, quantiles=True, device="cuda").fit(X, y)
    print(f"Three quantiles: {_best_time(partial(model.predict_quantiles, rows, [0.05, 0.5, 0.95]), once):.3f} s")


def _sweep(title: str, fit: Callable[[], Any], changes: dict[str, list[int]], size: Size) -> None:
    print(f"{title:24} {_best_time(fit, size):.3f} s")
    for name, values in changes.items():
        for value in values:
            with forced_limits(replace(Limits(), **{name: value})):
                print(f"{f'{name}={value}':24} {_best_time(fit, size._replace(repeats=1)):.3f} s")


def sweep(size: Size) -> None:
    _sweep("a forest's defaults", _headline(size), _SWEEP, size)
    params = {"n_estimators": size.n_trees, "max_depth": 0, "max_leaves": 127, "grow_policy": "lossguide"}
    fit = partial(
        gpuens.BoostedTreesClassifier(**params, device="cuda").fit, *generated(size.n_rows, size.n_columns, 2)
    )
    _sweep("a booster's defaults", fit, _BOOSTING_SWEEP, size)


def crossover(size: Size) -> None:
    for divisor in 1000, 300, 100, 30, 10:
        smaller = size._replace(n_rows=max(size.n_rows // divisor, 10), repeats=1)
        cpu, cuda = (_best_time(_headline(smaller, device=device), smaller) for device in ("cpu", "cuda"))
        print(f"{smaller.n_rows:7,} rows: cpu {cpu:.4f} s, cuda {cuda:.4f} s")


STEPS = {
    step.__name__: step
    for step in (
        versions,
        check,
        fits,
        kernels,
        boosting,
        boosting_kernels,
        sanitize,
        explaining,
        peers,
        sweep,
        crossover,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=STEPS)
    parser.add_argument("--rehearsal", action="store_true")
    options = parser.parse_args()
    with importlib.import_module("tests.emulator").emulated_gpu() if options.rehearsal else nullcontext():
        STEPS[options.step](TINY if options.rehearsal else FULL)


if __name__ == "__main__":
    main()
