"""Measure start-up time, peak memory and the answer to Ctrl-C on the CPU, each in a new process. Memory needs Linux."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

from bench.tables import FAMILIES, TASKS, estimator_name, generated
from bench.timing import seconds, warm_up

_THREADS = 2
_SHAPES = [(50_000, 10), (50_000, 500), (1_000_000, 10), (1_000_000, 28)]


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def share_of_allowance(name: str, n_rows: int, n_columns: int, n_classes: int, params: dict[str, int]) -> float:
    """Return a fit's peak beyond X and the model, over its allowance in docs/benchmarks.md."""
    import gpuens

    X, y = generated(n_rows, n_columns, n_classes)
    model = getattr(gpuens, name)(n_estimators=2 * _THREADS, n_jobs=_THREADS, device="cpu", **params)
    warm_up(model, X, y)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _status_bytes("VmRSS")
    model.fit(X, y)
    extra = _status_bytes("VmHWM") - before - sum(tree.nbytes for tree in model._trees)
    if name.startswith("Boosted"):
        return extra / (3 * X.size + 48 * n_rows * model._boosted.n_outputs)
    return extra / (4 * X.size + 64 * n_rows * _THREADS)


def _python(code: str, **variables: str) -> str:
    return subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables, text=True)


def seconds_to_stop(estimator: str, delay: float) -> float:
    """Interrupt a fit on 4,000,000 × 28 after `delay` seconds, and time its answer."""
    code = f"""import signal, gpuens, bench.tables
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits one that ignores it
X, y = bench.tables.generated(4_000_000, 28, 0)
model = gpuens.{estimator}.fit(X[:999], y[:999])
try:
    print(flush=True)
    while True:
        model.fit(X, y)
except KeyboardInterrupt:
    print(flush=True)"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        time.sleep(delay)
        child.send_signal(signal.SIGINT)
        return seconds(child.stdout.readline)


def main() -> None:
    print("| Family | Task | First-ever fit and predict, s | Next process, s | Highest share of the memory allowance |")
    print("|---|---|--:|--:|--:|")
    for family, (task, n_classes) in product(sys.argv[1:] or [*FAMILIES, "BoostedTrees"], TASKS.items()):
        name = estimator_name(family, n_classes)
        code = "import gpuens, numpy as np; X = np.random.rand(1000, 10); y = np.arange(1000) % "
        code += f"{n_classes or 100}; gpuens.{name}().fit(X, y).predict(X)"
        with tempfile.TemporaryDirectory() as cache:
            first, second = (seconds(partial(_python, code, NUMBA_CACHE_DIR=cache)) for _ in range(2))
        call = "from bench.resources import share_of_allowance; print(share_of_allowance{})"
        # A fixed threshold stops malloc from keeping freed memory, which would hide part of the fit's.
        shares = [
            max(
                float(_python(call.format((name, *shape, n_classes, params)), MALLOC_MMAP_THRESHOLD_="65536"))
                for shape in _SHAPES
            )
            for params in ([{"max_depth": 6}, {}] if family == "BoostedTrees" else [{}])
        ]
        print(
            f"| {family} | {task} | {first:.1f} | {second:.1f} | {'; '.join(f'{share:.0%}' for share in shares)} |",
            flush=True,
        )
    for estimator in (
        "RandomForestRegressor()",
        "DecisionTreeRegressor(criterion='absolute_error')",
        "BoostedTreesRegressor(max_depth=0)",
    ):
        slowest = max(seconds_to_stop(estimator, delay) for delay in (0.1, 1.5, 4))
        print(f"Ctrl-C stops {estimator} within {slowest:.2f} s.")


if __name__ == "__main__":
    main()
