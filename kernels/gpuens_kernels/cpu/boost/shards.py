"""Each member of the team has a shard of the rows, and its own list of them in every node."""

from typing import Any, NamedTuple

from numba import int64

from gpuens_kernels.cpu.boost.bundles import Bundles
from gpuens_kernels.interface import SparseColumns
from gpuens_kernels.jit import choice, inline
from gpuens_kernels.pointers import I32s, I64s, U8s, U32s
from gpuens_kernels.rules.boost.splits import find_leaf, goes_right
from gpuens_kernels.rules.boost.tree import (
    CHILD,
    COLUMN,
    CUT,
    DEPTH,
    KEPT,
    N_NODES,
    ROOT,
    TURN,
    UNSAMPLED,
    Boost,
    Tree,
    node_at,
)
from gpuens_kernels.rules.memory import offset

#: A node's rows in one shard: where they begin and end; and, in a finished tree, the leaf above it, or 0.
_BEGIN, _END, _OWNER = range(3)
SPAN_WORDS = 3
_ALIGNMENT = 64  # rows, so that shards share no cache line


class SparseTeam(NamedTuple):
    columns: SparseColumns
    n_columns: int
    marks: I32s  # [n_slots, n_columns]  the planes in which a column's cells may not be zeros


class Team(NamedTuple):
    size: int
    n_trees: int  # to grow
    board: I64s
    stop: U8s
    bundles: Bundles
    places: I32s  # [strands]  in the tree's draw
    by_column: U8s  # [n_columns, n_rows]; for a sparse table, room for one column
    sparse: SparseTeam | None
    pauses: bool  # after each phase whose sums other boosters share
    paused: I64s  # [1]  that phase, or 0
    ids: U32s  # [2, n_rows]  a node's rows are in the half that its depth selects, rising or falling
    spans: I32s  # [size, capacity, SPAN_WORDS]
    cells: I64s  # [2, wave, size, planes, width, CELLS]  histograms of one shard
    sums: I64s  # [size, n_parts, capacity, LEAF_WORDS]
    vectors: I64s  # [size, VECTOR_WORDS]
    scratch: I64s  # [size, SCRATCH_WORDS]


@inline
def shard_rows(job: Boost, team: Team, shard: int) -> tuple[int, int]:
    step = -(-job.codes.n_rows // (team.size * _ALIGNMENT)) * _ALIGNMENT
    return min(shard * step, job.codes.n_rows), min((shard + 1) * step, job.codes.n_rows)


@inline
def _span(job: Boost, team: Team, shard: int, node: int) -> I32s:
    return offset(team.spans, (shard * job.sizes.capacity + node) * SPAN_WORDS)


@inline
def rows_of(job: Boost, team: Team, tree: Tree, shard: int, node: int) -> tuple[U32s, int]:
    """Return a shard's rows in a node, and their number."""
    span, half = _span(job, team, shard, node), 0 if node == UNSAMPLED else node_at(tree, node)[DEPTH] & 1
    return offset(team.ids, half * job.codes.n_rows + span[_BEGIN]), span[_END] - span[_BEGIN]


@inline
def _set_children(job: Boost, team: Team, shard: int, child: int, begin: int, middle: int, end: int) -> None:
    left, right = _span(job, team, shard, child), _span(job, team, shard, child + 1)
    left[_BEGIN], left[_END], right[_BEGIN], right[_END] = begin, middle, middle, end


@inline
def _deal(target: U32s, left: int, right: int, row: int, is_right: bool) -> tuple[int, int]:
    """Put a row at one end of what is still free, with no branch."""
    target[left], target[right] = row, row
    return left + 1 - is_right, right - is_right


@inline
def list_sample(job: Boost, team: Team, tree: Tree, shard: int) -> None:
    begin, end = shard_rows(job, team, shard)
    left, right = begin, end - 1
    if job.problem.subsample < 1.0:
        for row in range(begin, end):
            left, right = _deal(team.ids, left, right, row, tree.pairs[job.codes.n_rows + row] == 0)
    else:
        left = end
        for row in range(begin, end):
            team.ids[row] = row
    _set_children(job, team, shard, ROOT, begin, left, end)


@inline
def _spread_column(team: Any, job: Any, shard: int, column: int) -> U8s:
    (begin, end), entries, zero = shard_rows(job, team, shard), team.sparse.columns, job.codes.sparse.zeros[column] >> 8
    for row in range(begin, end):
        team.by_column[row] = zero
    for entry in range(entries.starts[column], entries.starts[column + 1]):
        if begin <= entries.rows[entry] < end:
            team.by_column[entries.rows[entry]] = entries.codes[entry] >> 8
    return team.by_column


#: (team, job, shard, column) -> its bins, for the shard's rows at least.
_column_bins = choice(
    lambda team, job, shard, column: offset(team.by_column, column * job.codes.n_rows), sparse=_spread_column
)


@inline
def partition(job: Boost, team: Team, tree: Tree, shard: int, index: int) -> None:
    node, begin = node_at(tree, index), _span(job, team, shard, index)[_BEGIN]
    rows, count = rows_of(job, team, tree, shard, index)
    target = offset(team.ids, (~node[DEPTH] & 1) * job.codes.n_rows + begin)
    bins, cut, turn = _column_bins(team, job, shard, node[COLUMN]), node[CUT], node[TURN]
    left, right = 0, count - 1
    for place in range(count):
        left, right = _deal(target, left, right, rows[place], goes_right(bins[rows[place]], cut, turn))
    _set_children(job, team, shard, node[CHILD], begin, begin + left, begin + count)


@inline
def assign_leaves(job: Boost, team: Team, tree: Tree, shard: int) -> None:
    """Note each row's leaf, from the deepest list that it is in. Nodes on the last level have no lists."""
    _span(job, team, shard, ROOT)[_OWNER] = 0
    for index in range(ROOT, tree.state[N_NODES]):
        node = node_at(tree, index)
        if node[DEPTH] >= job.shape.max_depth and index != ROOT:
            continue
        owner, child = _span(job, team, shard, index)[_OWNER], node[CHILD]
        owner = owner if owner or node[KEPT] else index
        if child and node[DEPTH] + 1 < job.shape.max_depth:
            _span(job, team, shard, child)[_OWNER] = _span(job, team, shard, child + 1)[_OWNER] = owner
            continue
        rows, count = rows_of(job, team, tree, shard, index)
        bins, cut, turn = (
            team.by_column if owner else _column_bins(team, job, shard, node[COLUMN]),
            node[CUT],
            node[TURN],
        )
        for place in range(count):
            job.leaves[rows[place]] = owner if owner else child + goes_right(bins[rows[place]], cut, turn)
    rows, count = rows_of(job, team, tree, shard, UNSAMPLED)
    for place in range(count):
        job.leaves[rows[place]] = find_leaf(job, tree, int64(rows[place]))
