"""The tier of the largest nodes: many blocks build their histograms in global memory.

A *probe* is one drawn feature of one such node. Its histogram has planes of 256 buckets: the weights, the row counts
(if `min_leaf` needs them), and then either the values or each class's weights.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import int32

from gpuens_kernels.cuda import level as layout
from gpuens_kernels.cuda.batch import Batch, load_node
from gpuens_kernels.cuda.device import WARP, grid_warp, grid_warps, lane
from gpuens_kernels.cuda.level import TILED, Level
from gpuens_kernels.cuda.rows import empty_span, span_of_lanes, widened
from gpuens_kernels.cuda.runtime import Gpu
from gpuens_kernels.cuda.signature import kernel, raw_kernel
from gpuens_kernels.cuda.warp import warp_sum
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.buckets import Span, Window, is_zoomed, turned, whole_column, window_for
from gpuens_kernels.rules.codes import MISSING
from gpuens_kernels.rules.draw import draw_for, entry_at
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset

WEIGHTS, COUNTS, VALUES = range(3)  # planes
_FEATURE, _BASE, _SHIFT, _PROBE_WORDS = range(4)
_GROUP = 8  # probes whose histograms share a block
_SHARED_WORDS = 5 * 256  # 32-bit ones, for each

_declare = partial(
    raw_kernel,
    "add_histograms",
    threads=256,
    **layout.CONSTANTS,
    WEIGHTS=WEIGHTS,
    COUNTS=COUNTS,
    VALUES=VALUES,
    FEATURE=_FEATURE,
    BASE=_BASE,
    SHIFT=_SHIFT,
    PROBE_WORDS=_PROBE_WORDS,
    GROUP=_GROUP,
    SHARED_WORDS=_SHARED_WORDS,
    MISSING=MISSING,
)
add_histograms, add_sparse_histograms = _declare(SPARSE=0), _declare(SPARSE=1)


class Histograms(NamedTuple):
    n_planes: int
    probes: I64s  # [tiled, max_features, _PROBE_WORDS]  a feature and its window
    cells: I64s  # [tiled, max_features, n_planes, 256]


class Probe(NamedTuple):
    """Where a search finds a feature's histogram, if there is one; else it reads the rows."""

    exists: bool
    words: I64s
    planes: I64s


def count_planes(job: Job) -> int:
    return VALUES + (job.n_classes if job.many_classes else 1)


def empty_histograms(arrays: Any, job: Job, n_tiled: int) -> Histograms:
    n_planes = count_planes(job)
    probes = arrays.empty((n_tiled, job.max_features, _PROBE_WORDS), np.int64)
    return Histograms(n_planes, probes, arrays.empty((n_tiled, job.max_features, n_planes, 256), np.int64))


def build_histograms(gpu: Gpu, job: Job, batch: Batch, level: Level, depth: int, histograms: Histograms) -> None:
    """Histogram the bins of every probe, and then the finer buckets of the few that turn out to zoom."""
    codes, group = job.codes, min(job.max_features, _GROUP)
    probe_blocks = gpu.blocks_for(len(level.tiled) * job.max_features, aim_probes.threads // WARP)
    slab_blocks = gpu.blocks_for(len(level.slabs) * -(-job.max_features // _GROUP), 1)
    types = np.uint16, np.int64, np.int32, np.uint16
    sparse = codes.sparse[1:] if codes.sparse else [gpu.arrays.empty(0, dtype) for dtype in types]
    adding = add_sparse_histograms if codes.sparse else add_histograms
    inputs = codes.coarse, codes.stride, codes.fine, codes.n_rows, *sparse, batch.ids[depth & 1], batch.pairs[depth & 1]
    shape = job.max_features, histograms.n_planes, int(bool(job.many_classes)), int(job.min_leaf > 1)
    for zoom in 0, 1:
        gpu.launch(aim_probes, probe_blocks, job, batch, level, histograms, zoom)
        lists = level.counts, level.slabs, histograms.probes, histograms.cells
        gpu.launch(adding, slab_blocks, *lists, *inputs, *shape, zoom, shared=4 * _SHARED_WORDS * group)


@inline
def probe_at(job: Job, histograms: Histograms, tiled: int, position: int) -> Probe:
    """Return the probe at a position of tiled node number `tiled`, which is −1 for a node of another tier."""
    index = tiled * job.max_features + position
    exists = tiled >= 0 and position < job.max_features
    planes = offset(histograms.cells, index * histograms.n_planes * 256)
    return Probe(exists, offset(histograms.probes, index * _PROBE_WORDS), planes)


@inline
def probe_window(probe: Probe) -> Window:
    return Window(int32(probe.words[_BASE]), int32(probe.words[_SHIFT]))


@inline
def probe_span(probe: Probe) -> Span:
    span = empty_span()
    for part in range(0, 256, WARP):
        if probe.planes[WEIGHTS * 256 + part + lane()]:
            span = widened(span, part + lane())
    return span_of_lanes(span)


@inline
def sum_plane(probe: Probe, plane: int, turn: int, last: int) -> int:
    """Add up the turned buckets from 0 to `last`."""
    total = 0
    for part in range(0, 256, WARP):
        if turned(part + lane(), turn) <= last:
            total += probe.planes[plane * 256 + part + lane()]
    return warp_sum(total)


@kernel(threads=128)
def aim_probes(job: Job, batch: Batch, level: Level, histograms: Histograms, zoom: int) -> None:
    """Draw each probe's feature or, with `zoom`, narrow its window. Clear the histograms that are to be built.

    Mapping  warps stride over the probes of all tiled nodes
    """
    item = grid_warp()
    while item < level.counts[TILED] * job.max_features:
        tiled, position = item // job.max_features, item % job.max_features
        node, probe = load_node(level.nodes, level.tiled[tiled]), probe_at(job, histograms, tiled, position)
        feature = batch.features[node.tree * job.n_varying + entry_at(job, draw_for(job, node.key), position)]
        window = window_for(job.codes, feature, probe_span(probe)) if zoom else whole_column()
        if not zoom or is_zoomed(window):
            if lane() == 0:
                probe.words[_FEATURE], probe.words[_BASE], probe.words[_SHIFT] = feature, window.base, window.shift
            for part in range(0, histograms.n_planes * 256, WARP):
                probe.planes[part + lane()] = 0
        item += grid_warps()
