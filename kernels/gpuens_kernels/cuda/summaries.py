"""Look up what describes the cells of categories. CPU counterpart: cpu/summaries.py."""

from typing import Any

from gpuens_kernels.cuda.device import grid_thread, grid_threads
from gpuens_kernels.cuda.runtime import Gpu
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.interface import Summaries
from gpuens_kernels.plan import with_arrays
from gpuens_kernels.pointers import Floats
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.summaries import summarise_row


def summarise(gpu: Gpu, summaries: Summaries, matrix: Any) -> None:
    """Implement `Backend.summarise`."""
    count = len(summaries.keys)
    blocks = gpu.blocks_for(len(matrix) * count, summarise_rows.threads)
    gpu.launch(summarise_rows, blocks, with_arrays(summaries, gpu.copy), count, matrix, *matrix.shape)


@kernel(threads=256)
def summarise_rows(summaries: Summaries, count: int, matrix: Floats, n_rows: int, n_columns: int) -> None:
    """Threads stride over (row, summary), so that neighbours work in one row."""
    item = grid_thread()
    while item < n_rows * count:
        summarise_row(summaries, item % count, offset(matrix, item // count * n_columns), 1)
        item += grid_threads()
