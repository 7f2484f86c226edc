"""Build the histograms of a node's children. Members share large nodes by rows, and small ones by bundles."""

from numba import int64, uint32

from gpuens_kernels.cpu.boost.shards import Team, rows_of
from gpuens_kernels.cpu.compiler import prefetch
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, U8s, U32s
from gpuens_kernels.rules.boost.rows import Form, form_of, packed_word, planes_of, row_word
from gpuens_kernels.rules.boost.tree import CELLS, CHILD, NODE, ROWS, Boost, Tree, node_at, plane_size, slot_at
from gpuens_kernels.rules.boost.waves import child_of, is_built, slot_of
from gpuens_kernels.rules.codes import MISSING
from gpuens_kernels.rules.memory import offset, reinterpret

_SHARED_ROWS = 512  # for each member: with fewer, adding up the members' histograms costs more than it saves
_GROUP = 32  # bundles whose cells are in use together
_BLOCK = 2048  # rows that stay in the cache from one group to the next
_AHEAD = 24  # rows


@inline
def is_shared_by_rows(job: Boost, team: Team, tree: Tree, entry: I64s, side: int) -> bool:
    is_large = team.size > 1 and child_of(tree, entry, side)[ROWS] >= _SHARED_ROWS * team.size
    return is_large and team.bundles.size < 2 * _GROUP * team.size and is_built(job, tree, entry, side)


@inline
def _add_block(
    team: Team, tree: Tree, form: Form, plane: int, rows: U32s, count: int, cells: I64s, first: int, size: int
) -> None:
    codes, stride, pairs = offset(team.bundles.codes, first), team.bundles.stride, tree.pairs
    is_packed = form.packed and plane == 0
    for place in range(count):
        row, later = int64(rows[place]), int64(rows[place + _AHEAD])
        prefetch(codes, later * stride)
        prefetch(codes, later * stride + size - 1)
        prefetch(pairs, 2 * later)
        word = packed_word(form, pairs[2 * row], pairs[2 * row + 1]) if is_packed else row_word(form, pairs, plane, row)
        own: U8s = offset(codes, row * stride)
        for quad in range(size >> 2):
            four = int64(reinterpret(own, uint32)[quad])
            for member in range(4):
                cells[CELLS * (4 * quad + member) + ((four >> 8 * member) & 255)] += word
        for member in range(3):
            if member < size & 3:
                cells[CELLS * ((size & -4) + member) + own[(size & -4) + member]] += word


@inline
def combine(job: Boost, team: Team, form: Form, cells: I64s, other: I64s, bundle: int, keep: int, sign: int) -> None:
    """Set one bundle's cells to keep × themselves + sign × another histogram's."""
    for plane in range(planes_of(form)):
        start = plane * plane_size(job) + CELLS * bundle
        cells[start + MISSING] = keep * cells[start + MISSING] + sign * other[start + MISSING]
        for cell in range(start, start + team.bundles.n_codes[bundle]):
            cells[cell] = keep * cells[cell] + sign * other[cell]


@inline
def _shard_cells(job: Boost, team: Team, shard: int, side: int) -> I64s:
    return offset(team.cells, (2 * shard + side) * job.sizes.n_planes * plane_size(job))


@inline
def build(job: Boost, team: Team, tree: Tree, entry: I64s, member: int, by_rows: bool) -> None:
    """Do a member's part: first `by_rows` if any child is shared so, and then for its own bundles."""
    form, owned = form_of(job, tree), team.bundles.first_owned
    first, end = (0, team.bundles.size) if by_rows else (int64(owned[member]), int64(owned[member + 1]))
    for side in range(2):
        is_shared = is_shared_by_rows(job, team, tree, entry, side)
        if not (is_shared if by_rows else is_built(job, tree, entry, side)):
            continue
        cells = _shard_cells(job, team, member, side) if by_rows else slot_at(job, tree, slot_of(tree, entry, side))
        for bundle in range(first, end):
            combine(job, team, form, cells, cells, bundle, 0, 0)
            for shard in range(team.size if is_shared and not by_rows else 0):
                combine(job, team, form, cells, _shard_cells(job, team, shard, side), bundle, 1, 1)
        for shard in range(member * by_rows, member + 1 if by_rows else 0 if is_shared else team.size):
            rows, count = rows_of(job, team, tree, shard, node_at(tree, entry[NODE])[CHILD] + side)
            for begin in range(0, count, _BLOCK):
                for group in range(first, end, _GROUP):
                    for plane in range(planes_of(form)):
                        own, size = offset(cells, plane * plane_size(job) + CELLS * group), min(end - group, _GROUP)
                        _add_block(
                            team, tree, form, plane, offset(rows, begin), min(count - begin, _BLOCK), own, group, size
                        )
