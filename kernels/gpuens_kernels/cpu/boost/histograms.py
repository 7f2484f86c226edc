"""Build the histograms of a node's children. Members share large nodes by rows, and small ones by columns."""

from numba import int64

from gpuens_kernels.cpu.boost.shards import Team, rows_of
from gpuens_kernels.cpu.compiler import prefetch
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, U8s, U32s
from gpuens_kernels.rules.boost.rows import Form, form_of, packed_word, planes_of, row_word
from gpuens_kernels.rules.boost.tree import CHILD, NODE, ROWS, Boost, Tree, node_at, plane_size, slot_at
from gpuens_kernels.rules.boost.waves import child_of, is_built, slot_of
from gpuens_kernels.rules.codes import MISSING
from gpuens_kernels.rules.memory import offset

_SHARED_ROWS = 1024  # for each member: with fewer, adding up the members' histograms costs more than it saves
_GROUP = 32  # columns whose cells are in use together
_BLOCK = 2048  # rows that stay in the cache from one group to the next
_AHEAD = 16  # rows


@inline
def is_shared_by_rows(job: Boost, team: Team, tree: Tree, entry: I64s, side: int) -> bool:
    is_large = team.size > 1 and child_of(tree, entry, side)[ROWS] >= _SHARED_ROWS * team.size
    return is_large and job.sizes.width < 2 * _GROUP * team.size and is_built(job, tree, entry, side)


@inline
def _add_row(cells: I64s, bins: U8s, n_quads: int, word: int) -> None:
    for quad in range(n_quads):
        for column in range(4):
            cells[1024 * quad + 256 * column + bins[4 * quad + column]] += word


@inline
def _add_block(
    job: Boost, tree: Tree, form: Form, plane: int, rows: U32s, count: int, cells: I64s, first: int, n_quads: int
) -> None:
    bins, stride, pairs = offset(job.codes.coarse, first), int64(job.codes.stride), tree.pairs
    is_packed = form.packed and plane == 0
    for place in range(count):
        row, later = int64(rows[place]), int64(rows[place + _AHEAD])
        prefetch(bins, later * stride)
        prefetch(bins, later * stride + 4 * n_quads - 1)
        prefetch(pairs, 2 * later)
        word = packed_word(form, pairs[2 * row], pairs[2 * row + 1]) if is_packed else row_word(form, pairs, plane, row)
        _add_row(cells, offset(bins, row * stride), n_quads, word)


@inline
def _clear(job: Boost, form: Form, cells: I64s, first: int, end: int) -> None:
    for plane in range(planes_of(form)):
        for column in range(first, end):
            own = offset(cells, plane * plane_size(job) + 256 * column)
            own[MISSING] = 0
            for bin_ in range(job.n_bins[column]):
                own[bin_] = 0


@inline
def add_cells(job: Boost, form: Form, cells: I64s, other: I64s, column: int, sign: int) -> None:
    """Add or subtract one column of another histogram."""
    for plane in range(planes_of(form)):
        start = plane * plane_size(job) + 256 * column
        cells[start + MISSING] += sign * other[start + MISSING]
        for cell in range(start, start + job.n_bins[column]):
            cells[cell] += sign * other[cell]


@inline
def _shard_cells(job: Boost, team: Team, shard: int, side: int) -> I64s:
    return offset(team.cells, (2 * shard + side) * job.sizes.n_planes * plane_size(job))


@inline
def member_columns(job: Boost, team: Team, member: int) -> tuple[int, int]:
    """Return the first column that a member searches, which is a multiple of 4, and the end."""
    n_quads = job.sizes.width // 4
    return 4 * (n_quads * member // team.size), min(4 * (n_quads * (member + 1) // team.size), job.sizes.n_columns)


@inline
def build(job: Boost, team: Team, tree: Tree, entry: I64s, member: int, by_rows: bool) -> None:
    """Do a member's part: first `by_rows` if any child is shared so, and then for its own columns."""
    form = form_of(job, tree)
    first, end = (0, int64(job.sizes.n_columns)) if by_rows else member_columns(job, team, member)
    for side in range(2):
        is_shared = is_shared_by_rows(job, team, tree, entry, side)
        if not (is_shared if by_rows else is_built(job, tree, entry, side)):
            continue
        cells = _shard_cells(job, team, member, side) if by_rows else slot_at(job, tree, slot_of(tree, entry, side))
        _clear(job, form, cells, first, end)
        for shard in range(member * by_rows, member + 1 if by_rows else team.size):
            if is_shared and not by_rows:
                for column in range(first, end):
                    add_cells(job, form, cells, _shard_cells(job, team, shard, side), column, 1)
            else:
                rows, count = rows_of(job, team, tree, shard, node_at(tree, entry[NODE])[CHILD] + side)
                _add_rows(job, tree, form, rows, count, cells, first, end)


@inline
def _add_rows(job: Boost, tree: Tree, form: Form, rows: U32s, count: int, cells: I64s, first: int, end: int) -> None:
    """Up to three bytes beyond a row's columns are added too, to cells that nothing reads."""
    for begin in range(0, count, _BLOCK):
        for column in range(first, end, _GROUP):
            for plane in range(planes_of(form)):
                own, n_quads = (
                    offset(cells, plane * plane_size(job) + 256 * column),
                    (min(end - column, _GROUP) + 3) >> 2,
                )
                _add_block(
                    job, tree, form, plane, offset(rows, begin), min(count - begin, _BLOCK), own, column, n_quads
                )
