"""The memory in which one thread grows its trees."""

from typing import Any, NamedTuple

import numpy as np

from gpuens_kernels.cpu.arena import Arena
from gpuens_kernels.interface import SparseColumns
from gpuens_kernels.jit import inline
from gpuens_kernels.plan import rows_per_tree
from gpuens_kernels.pointers import F64s, I16s, I32s, I64s, Ints, U8s, U32s
from gpuens_kernels.rules.job import Job
from gpuens_kernels.rules.memory import offset

LANES = 32  # bytes in a vector; rows in a node that is ranked with no histogram
MAX_GATHERED = 32  # features whose buckets are gathered in one go
NOTE_WORDS = 10
_GATHER_BYTES = 2**17  # unless one feature needs more, they stay within the second-level cache
MAX_TRANSPOSED = 256  # columns
MAX_SORTED = 2**16  # rows in a node that is searched row by row
SUMS = 3 * 256
_MASKS = -(np.arange(16)[:, None] >> np.arange(4).repeat(2) & 1).ravel()


class SparseWork(NamedTuple):
    """For cpu/sparse_search.py."""

    columns: SparseColumns
    places: U32s  # [n_rows]  1 + each row's place in the node; zero between uses
    stamps: I64s  # [n_columns + 1]  the number of the last node that each column had an entry in; lastly, this node's
    found: I64s  # one column's entries in the node, each as place << 16 | code
    ids: U32s  # the short list of rows that stands for the node
    pairs: Ints
    run_ends: U32s  # the node's own
    tallies: I64s  # [n_classes, 2]  the rows and the weight that each class has among the entries


class Workspace(NamedTuple):
    """A node is a range of one half of `rows` and `pairs`. Its children take the same range of the other half."""

    capacity: int  # entries in a half
    rows: U32s  # [2, capacity]
    pairs: Ints  # [2, capacity, 2]
    by_column: U8s
    sparse: SparseWork | None
    features: I32s  # the tree's shuffled columns
    gathered: I32s  # the features whose buckets lie in `buckets`
    notes: I64s  # [MAX_GATHERED, NOTE_WORDS]  what a search has found out about each
    cut_sums: I64s  # [MAX_GATHERED, 4]  three sums of each random cut, and its note
    bucket_bytes: int
    buckets: U8s
    transposed: U8s  # [MAX_TRANSPOSED, 4]  four rows' bins
    sides: U32s  # a bit for each row that the best split so far sends left
    ranked: U32s  # a node's rows in bucket order, each as bucket << 24 | index
    keys: I16s  # scratch for ranking
    masks: Ints  # [16, 4, 2]  entry m keeps the pairs whose bit is set in m
    cells: Ints  # [256, 2]  a histogram; zero between uses
    copies: Ints  # [256, 4, 2]  four partial ones; zero between uses
    counts: U32s  # [256]  rows in each bucket; zero between uses
    seen: U8s  # [256]  marks occupied buckets; zero between uses
    occupied: U8s  # their list
    sums: I64s  # [3, 256]  left weight, left terms and right terms at each cut
    n_runs: I64s  # [1]  classes in the node
    run_ends: U32s  # zero, then where each of them ends
    run_weights: I64s  # the node's weight up to there
    classes: I64s  # [n_classes, 2]  each class's weight left and right of a moving cut
    present: I64s  # [n_planes]  the planes that the node has
    plane_totals: I64s  # [n_planes]
    plane_lefts: I64s  # [n_planes]  their sums left of a moving cut
    plane_cells: I64s  # [256, n_planes]  a histogram; zero between uses
    by_target: U32s  # [n_outputs, rows]  for medians: the node's rows in the order of each output
    target_pairs: I64s  # [n_outputs, rows, 2]  their pairs
    medians: F64s  # [n_outputs, 2]  the node's median and loss
    cut_notes: F64s  # [256, 3]  each cut's loss, and the medians on its left and right
    stop: U8s  # [1]  set by another thread, to end a long search at once


class Rows(NamedTuple):
    """The rows of one node."""

    size: int
    ids: U32s
    pairs: Ints


def _sparse_work(job: Job, columns: SparseColumns, capacity: int, pair_type: np.dtype) -> SparseWork:
    zeros = Arena().zeros
    return SparseWork(
        columns,
        places=zeros(job.codes.n_rows, np.uint32),
        stamps=zeros(job.n_columns + 1, np.int64),
        found=zeros(capacity, np.int64),
        ids=zeros(capacity, np.uint32),
        pairs=zeros(2 * capacity, pair_type),
        run_ends=zeros(job.n_classes + 1, np.uint32),
        tallies=zeros(2 * job.n_classes, np.int64),
    )


def make_workspace(job: Job, by_column: Any, pair_type: np.dtype, stop: np.ndarray) -> Workspace:
    zeros = Arena().zeros
    capacity = rows_per_tree(job) + 4  # loops over rows may run a few entries ahead
    bucket_bytes = max(capacity + 2 * LANES, _GATHER_BYTES)
    n_runs, n_planes = job.n_classes + 1, job.planes.size if job.planes else 0
    n_ranked = capacity * job.n_outputs if job.medians else 0
    masks = zeros(16 * 8, pair_type)
    masks[:] = _MASKS
    return Workspace(
        capacity=capacity,
        # The second half also holds the bootstrap's counts, which are spent before the root is split.
        rows=zeros(capacity + max(capacity, job.codes.n_rows), np.uint32),
        pairs=zeros(4 * capacity, pair_type),
        by_column=job.codes.coarse if job.sparse else by_column,
        sparse=_sparse_work(job, by_column, capacity, pair_type) if job.sparse else None,
        features=zeros(job.n_varying, np.int32),
        gathered=zeros(MAX_GATHERED, np.int32),
        notes=zeros(MAX_GATHERED * NOTE_WORDS, np.int64),
        cut_sums=zeros(MAX_GATHERED * 4, np.int64),
        bucket_bytes=bucket_bytes,
        buckets=zeros(bucket_bytes, np.uint8),
        transposed=zeros(4 * MAX_TRANSPOSED, np.uint8),
        sides=zeros(capacity // LANES + 1, np.uint32),
        ranked=zeros(MAX_SORTED if job.many_classes else LANES, np.uint32),
        keys=zeros(2 * LANES, np.int16),
        masks=masks,
        cells=zeros(512, pair_type),
        copies=zeros(4 * 512, pair_type),
        counts=zeros(256, np.uint32),
        seen=zeros(256, np.uint8),
        occupied=zeros(256 + 8, np.uint8),
        sums=zeros(SUMS, np.int64),
        n_runs=zeros(1, np.int64),
        run_ends=zeros(n_runs, np.uint32),
        run_weights=zeros(n_runs, np.int64),
        classes=zeros(2 * n_runs, np.int64),
        present=zeros(n_planes, np.int64),
        plane_totals=zeros(n_planes, np.int64),
        plane_lefts=zeros(n_planes, np.int64),
        plane_cells=zeros(256 * n_planes, np.int64),
        by_target=zeros(n_ranked, np.uint32),
        target_pairs=zeros(2 * n_ranked, np.int64),
        medians=zeros(2 * job.n_outputs, np.float64),
        cut_notes=zeros(3 * 256, np.float64),
        stop=stop,
    )


@inline
def rows_at(work: Workspace, begin: int, end: int, depth: int) -> Rows:
    first = (depth & 1) * work.capacity + begin
    return Rows(end - begin, offset(work.rows, first), offset(work.pairs, 2 * first))
