"""The statistics of categories as named arrays, for files."""

import numpy as np

from gpuens.data.schema import Schema
from gpuens.model.packing import Arrays, expect, stored
from gpuens_kernels.interface import Summaries
from gpuens_kernels.rules.summaries import COLUMN, SIDES

_DTYPES = Summaries(np.int64, np.float64, np.int64, np.int64, np.float32)


def pack_summaries(summaries: Summaries | None) -> Arrays:
    return {f"summaries.{name}": array.ravel() for name, array in (summaries._asdict() if summaries else {}).items()}


def unpack_summaries(arrays: Arrays, schema: Schema) -> Summaries | None:
    """Undo `pack_summaries`. Every index is checked."""
    if "summaries.keys" not in arrays:
        return None
    lists = Summaries(*(stored(arrays, f"summaries.{name}", dtype) for name, dtype in _DTYPES._asdict().items()))
    keys, starts = lists.keys.reshape(-1, 4), lists.starts.reshape(-1, 3)
    n_cells, n_values, widths = np.diff(starts, axis=0).T
    expect(0 < len(keys) == len(lists.thresholds) == len(widths) and not schema.shuffled, "summaries")
    expect(starts[0].tolist() == [0, 0, schema.n_columns] and 0 <= starts.min() <= starts.max() < 2**40, "summaries")
    expect(starts[-1, :COLUMN].tolist() == [len(lists.cells), len(lists.values)], "summaries")
    expect(min(n_cells.min(), widths.min()) > 0 and np.array_equal(n_values / widths, n_cells), "summaries")
    expect(np.isfinite(lists.values).all(), "summaries")
    for (first, second, n_first, n_second), threshold in zip(keys.tolist(), lists.thresholds, strict=True):
        expect(n_first == len(schema.levels[first]) + 1 and 0 <= second < schema.n_columns, "summaries")
        expect(n_second in (1, len(schema.levels[second]) + 1 if np.isnan(threshold) else SIDES), "summaries")
    return lists._replace(keys=keys, starts=starts)
