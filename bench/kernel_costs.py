"""What each CUDA kernel costs, as far as that shows with no GPU: counts from the emulator and from the assembler.

These are not times. They rank the kernels, and show whether a change removes work.
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

import gpuens
from bench.tables import generated
from tests.emulator import emulated_gpu
from tests.emulator.cupy import Launch

_N_COLUMNS = 28
_REGISTERS, _SHARED_BYTES, _WARPS, _BLOCKS = 65536, 228 * 1024, 64, 32  # of an H100's multiprocessor
_LEAST_SHARE = 0.02


def _fit(model: Any, n_rows: int, n_classes: int) -> Callable[[Any], int]:
    return lambda gpu: model.fit(*generated(n_rows, _N_COLUMNS, n_classes)) and n_rows * model.n_estimators


def _predict(gpu: Any) -> int:
    X, y = generated(20_000, _N_COLUMNS, 2)
    model = gpuens.RandomForestClassifier(8, random_state=0, device="cpu").fit(X, y)
    return len(model.predict_proba(gpu.cupy.asarray(X))) * 8


_BOOSTED = {"n_estimators": 2, "learning_rate": 0.1, "device": "cuda"}
#: Each does its work on a GPU, and returns its rows × trees.
JOBS = {
    "forest": _fit(gpuens.RandomForestClassifier(2, random_state=0, device="cuda"), 60_000, 2),
    "regression forest": _fit(gpuens.RandomForestRegressor(1, random_state=0, device="cuda"), 30_000, 0),
    "depth 6": _fit(gpuens.BoostedTreesClassifier(max_depth=6, **_BOOSTED), 300_000, 2),
    "prediction": _predict,
}


def _residency(launch: Launch) -> tuple[int, float]:
    """Return the registers of a thread, and the share of a multiprocessor's warps that can be resident."""
    registers, warps = (
        int(re.findall(r"Used (\d+) reg", launch.cubin.with_suffix(".log").read_text())[0]),
        -(-launch.n_threads // 32),
    )
    by_registers = _REGISTERS // (32 * -(-registers // 8) * 8 * warps)
    blocks = min(by_registers, _SHARED_BYTES // (launch.shared_bytes + 1024), _WARPS // warps, _BLOCKS)
    return registers, blocks * warps / _WARPS


def launches_of(job: str) -> tuple[dict[str, list[Launch]], int]:
    launches = defaultdict[str, list[Launch]](list)
    with emulated_gpu() as gpu:
        gpu.on_launch = lambda launch: launches[launch.program.name].append(launch)
        return launches, JOBS[job](gpu)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS)
    print("| Job | Kernel | Instructions | Sectors | For each access | Bank turns | Registers | Occupancy |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for job in parser.parse_args().jobs:
        launches, size = launches_of(job)
        totals = {
            name: np.sum([[launch.counts.sum(), *launch.traffic.sum(axis=0)] for launch in own], axis=0, dtype=float)
            for name, own in launches.items()
        }
        least = _LEAST_SHARE * sum(totals.values())
        for name, (count, n_global, sectors, n_shared, turns) in sorted(totals.items(), key=lambda item: -item[1][0]):
            if count >= least[0] or sectors >= least[2]:
                registers, occupancy = _residency(launches[name][-1])
                memory = (
                    f"{sectors / size:.1f} | {sectors / n_global:.1f} | {f'{turns / n_shared:.1f}' if turns else ''}"
                )
                print(
                    f"| {job} | `{name}` | {count / size:.1f} | {memory} | {registers} | {occupancy:.0%} |", flush=True
                )


if __name__ == "__main__":
    main()
