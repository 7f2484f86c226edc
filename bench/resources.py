"""Measure start-up time and peak memory on the CPU, each in a new process. Memory needs Linux."""

import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

from bench.tables import FAMILIES, TASKS, estimator_name, generated
from bench.timing import seconds, warm_up

_THREADS = 2
_SHAPES = [(50_000, 10), (50_000, 500), (1_000_000, 10), (1_000_000, 28)]


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def share_of_allowance(name: str, n_rows: int, n_columns: int, n_classes: int) -> float:
    """Return a fit's peak beyond X and the model, over 4 bytes a cell plus 64 bytes per row and thread."""
    import gpuens

    X, y = generated(n_rows, n_columns, n_classes)
    model = getattr(gpuens, name)(2 * _THREADS, n_jobs=_THREADS, device="cpu")
    warm_up(model, X, y)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _status_bytes("VmRSS")
    model.fit(X, y)
    extra = _status_bytes("VmHWM") - before - sum(tree.nbytes for tree in model._forest.trees)
    return extra / (4 * X.size + 64 * n_rows * _THREADS)


def _python(code: str, **variables: str) -> str:
    return subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables, text=True)


def main() -> None:
    print("| Family | Task | First-ever fit and predict, s | Next process, s | Highest share of the memory allowance |")
    print("|---|---|--:|--:|--:|")
    for family, (task, n_classes) in product(FAMILIES, TASKS.items()):
        name = estimator_name(family, n_classes)
        code = "import gpuens, numpy as np; X = np.random.rand(1000, 10); y = np.arange(1000) % "
        code += f"{n_classes or 100}; gpuens.{name}().fit(X, y).predict(X)"
        with tempfile.TemporaryDirectory() as cache:
            first, second = (seconds(partial(_python, code, NUMBA_CACHE_DIR=cache)) for _ in range(2))
        call = "from bench.resources import share_of_allowance; print(share_of_allowance{})"
        # A fixed threshold stops malloc from keeping freed memory, which would hide part of the fit's.
        shares = [_python(call.format((name, *shape, n_classes)), MALLOC_MMAP_THRESHOLD_="65536") for shape in _SHAPES]
        print(f"| {family} | {task} | {first:.1f} | {second:.1f} | {max(map(float, shares)):.0%} |", flush=True)


if __name__ == "__main__":
    main()
