"""Add rows to the cells of bundles: the loops in which a fit spends most of its time."""

from numba import int64, uint32

from gpuens_kernels.cpu import simd
from gpuens_kernels.cpu.boost.bundles import Bundles
from gpuens_kernels.cpu.compiler import prefetch
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, U8s, U32s
from gpuens_kernels.rules.boost.rows import form_of, planes_of, row_word
from gpuens_kernels.rules.boost.tree import CELLS, Boost, Tree, all_planes, part_of, plane_size
from gpuens_kernels.rules.codes import MISSING
from gpuens_kernels.rules.memory import offset, reinterpret

GROUP = 32  # bundles whose cells are in use together
_BLOCK = 2048  # rows that stay in the cache from one group to the next
_AHEAD = 24  # rows
#: Planes that one vector adds. Their scratch has a block's words, and then a group's cells, with the planes innermost.
_LANES, _VECTOR_BLOCK, _VECTOR_GROUP = 8, 256, 32
VECTOR_WORDS = _LANES * (_VECTOR_BLOCK + _VECTOR_GROUP * CELLS)
_FEWEST_PLANES, _FEWEST_ROWS = 3, 512  # that repay turning the cells round


@inline
def _add_row(own: U8s, word: int, cells: I64s, n_quads: int, n_more: int) -> None:
    for quad in range(n_quads):
        four = int64(reinterpret(own, uint32)[quad])
        for member in range(4):
            cells[CELLS * (4 * quad + member) + ((four >> 8 * member) & 255)] += word
    for member in range(n_more):
        cells[CELLS * (4 * n_quads + member) + own[4 * n_quads + member]] += word


@inline
def _add_words(
    codes: U8s, stride: int, words: I64s, rows: U32s, count: int, cells: I64s, n_quads: int, n_more: int
) -> None:
    for place in range(count):
        row, later = int64(rows[place]), int64(rows[place + _AHEAD])
        prefetch(codes, later * stride)
        prefetch(codes, later * stride + 4 * n_quads + n_more - 1)
        prefetch(words, later)
        _add_row(offset(codes, row * stride), words[row], cells, n_quads, n_more)


@inline
def _add_block(
    job: Boost, tree: Tree, word: int, codes: U8s, stride: int, rows: U32s, count: int, cells: I64s, size: int
) -> None:
    """Each number of bundles beyond a multiple of four gets a loop of its own."""
    words = offset(tree.pairs, word * job.codes.n_rows)
    if word == 2 - form_of(job, tree).packed:
        for place in range(count):
            _add_row(offset(codes, rows[place] * stride), 1, cells, size >> 2, size & 3)
    elif size & 3 == 0:
        _add_words(codes, stride, words, rows, count, cells, size >> 2, int64(0))
    elif size & 3 == 1:
        _add_words(codes, stride, words, rows, count, cells, size >> 2, int64(1))
    elif size & 3 == 2:
        _add_words(codes, stride, words, rows, count, cells, size >> 2, int64(2))
    else:
        _add_words(codes, stride, words, rows, count, cells, size >> 2, int64(3))


@inline
def _add_vectors(
    job: Boost,
    tree: Tree,
    planes: tuple[int, int],
    codes: U8s,
    stride: int,
    rows: U32s,
    count: int,
    size: int,
    scratch: I64s,
) -> None:
    form, cells = form_of(job, tree), offset(scratch, _LANES * _VECTOR_BLOCK)
    for begin in range(0, count, _VECTOR_BLOCK):
        block, n_rows = offset(rows, begin), min(count - begin, _VECTOR_BLOCK)
        for plane in range(planes[0], planes[1]):
            own, word = part_of(job, tree, plane // planes_of(form)), plane % planes_of(form)
            for place in range(n_rows):
                scratch[_LANES * place + plane - planes[0]] = row_word(job, own, form, word, int64(block[place]))
        for place in range(n_rows):
            words, bins = simd.load(scratch, _LANES * place, 8), offset(codes, block[place] * stride)
            prefetch(codes, block[place + _AHEAD] * stride)
            for bundle in range(size):
                cell = _LANES * (CELLS * bundle + bins[bundle])
                simd.store(cells, cell, simd.add(simd.load(cells, cell, 8), words))


@inline
def _move_cell(source: I64s, cells: I64s, plane: int, n_planes: int) -> None:
    for lane in range(n_planes):
        cells[lane * plane] += source[lane]
    simd.store(source, 0, simd.splat(simd.load(source, 0, 8), 0))


@inline
def _add_planes(
    job: Boost, bundles: Bundles, tree: Tree, rows: U32s, count: int, cells: I64s, first: int, end: int, scratch: I64s
) -> None:
    """Add many planes at a time. The scratch's cells start and end as zeros."""
    n_planes = all_planes(job, tree)
    for plane in range(0, n_planes, _LANES):
        n_lanes = min(n_planes - plane, _LANES)
        for group in range(first, end, _VECTOR_GROUP):
            size = min(end - group, _VECTOR_GROUP)
            _add_vectors(
                job,
                tree,
                (plane, plane + n_lanes),
                offset(bundles.codes, group),
                bundles.stride,
                rows,
                count,
                size,
                scratch,
            )
            for bundle in range(group, group + size):
                source = offset(scratch, _LANES * (_VECTOR_BLOCK + CELLS * (bundle - group)))
                own = offset(cells, plane * plane_size(job) + CELLS * bundle)
                _move_cell(offset(source, _LANES * MISSING), offset(own, MISSING), plane_size(job), n_lanes)
                for code in range(bundles.n_codes[bundle]):
                    _move_cell(offset(source, _LANES * code), offset(own, code), plane_size(job), n_lanes)


@inline
def add_rows(
    job: Boost, bundles: Bundles, tree: Tree, rows: U32s, count: int, cells: I64s, first: int, end: int, scratch: I64s
) -> None:
    """Add rows to the bundles from `first` to `end`."""
    form = form_of(job, tree)
    if job.sizes.n_parts >= _FEWEST_PLANES and count >= _FEWEST_ROWS:
        _add_planes(job, bundles, tree, rows, count, cells, first, end, scratch)
        return
    for begin in range(0, count, _BLOCK):
        block, n_rows = offset(rows, begin), min(count - begin, _BLOCK)
        for group in range(first, end, GROUP):
            codes, size = offset(bundles.codes, group), min(end - group, GROUP)
            for part in range(job.sizes.n_parts):
                for word in range(planes_of(form)):
                    own = offset(cells, (part * planes_of(form) + word) * plane_size(job) + CELLS * group)
                    _add_block(job, part_of(job, tree, part), word, codes, bundles.stride, block, n_rows, own, size)
