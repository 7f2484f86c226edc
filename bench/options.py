"""Time what each option costs, against the plain fit and against scikit-learn with the same option."""

import argparse
from functools import partial
from typing import Any

import numpy as np
import sklearn.ensemble

import gpuens
from bench.tables import generated
from bench.timing import seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--trees", type=int, default=40)
    options = parser.parse_args()
    X, y = generated(options.rows, 28, 2)
    cases: dict[str, tuple[dict[str, Any], np.ndarray | None]] = {
        "none": ({}, None),
        "`sample_weight`": ({}, np.random.default_rng(0).exponential(size=len(y))),
        '`class_weight="balanced"`': ({"class_weight": "balanced"}, None),
        "`oob_score=True`": ({"oob_score": True}, None),
        '`criterion="entropy"`': ({"criterion": "entropy"}, None),
        "`min_samples_leaf=5`": ({"min_samples_leaf": 5}, None),
        "`min_weight_fraction_leaf=0.001`": ({"min_weight_fraction_leaf": 0.001}, None),
        "`max_depth=6`": ({"max_depth": 6}, None),
    }
    print("| Option | Time over the plain fit's | scikit-learn's time over ours |\n|---|--:|--:|")
    plain = None
    for name, (params, weights) in cases.items():
        model = gpuens.RandomForestClassifier(options.trees, device="cpu", **params)
        ours = min(seconds(partial(model.fit, X, y, weights)) for _ in range(4))
        peer = sklearn.ensemble.RandomForestClassifier(options.trees, n_jobs=-1, **params)
        plain = plain or ours
        print(f"| {name} | {ours / plain:.2f} | {seconds(partial(peer.fit, X, y, weights)) / ours:.0f} |", flush=True)


if __name__ == "__main__":
    main()
