"""Turn one array for each output into what `predict` returns, on the host or on a GPU."""

from typing import Any

import numpy as np

from gpuens.data.arrays import array_library, is_on_gpu, to_host


def joined(outputs: list[Any]) -> Any:
    """Return the only output, or all of them as columns."""
    return outputs[0] if len(outputs) == 1 else array_library(outputs[0]).stack(outputs, axis=1)


def likeliest(classes: list[np.ndarray], probabilities: list[Any]) -> Any:
    return labels_at(classes, [output.argmax(axis=1) for output in probabilities])


def labels_at(classes: list[np.ndarray], best: list[Any]) -> Any:
    """Return the labels with these numbers. They stay on a GPU unless they are not numbers."""
    if not is_on_gpu(best[0]) or any(labels.dtype.kind not in "biuf" for labels in classes):
        best = list(map(to_host, best))
    return joined([array_library(at).asarray(labels).take(at) for labels, at in zip(classes, best, strict=True)])
