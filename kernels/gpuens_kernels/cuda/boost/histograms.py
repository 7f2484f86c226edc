"""Build the histograms of a wave's children. CPU counterpart: cpu/boost/histograms.py."""

from numba import cuda, int32, int64, uint8, uint32

from gpuens_kernels.cuda.boost.lanes import clear_staged, own_blocks, own_tree
from gpuens_kernels.cuda.boost.waves import Lists, ids_of, tile_at
from gpuens_kernels.cuda.device import block_size, shared_words, thread
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, U8s, U32s
from gpuens_kernels.rules.boost.rows import Form, form_of, planes_of
from gpuens_kernels.rules.boost.tree import CELLS, DEPTH, N_TILES, OWN_ROWS, Boost, Tree, part_of, plane_size, slot_at
from gpuens_kernels.rules.boost.waves import begin_of, child_of, is_built, slot_of
from gpuens_kernels.rules.memory import atomic_add, offset, reinterpret

_THREADS = 512
_WIDE_BITS = 5


@inline
def _fetch(bins: U8s, stride: int, words: I64s, counts: bool, row: int) -> tuple[int, int]:
    """Return four bins of a row, and its word."""
    return reinterpret(offset(bins, int64(row) * int64(uint32(stride))), uint32)[0], 1 if counts else words[row]


@inline
def _add(carries: bool, lows: U32s, group_bits: int, turn: int, fetched: tuple[int, int]) -> None:
    """Add a word to four columns. A cell's bank is its column's, and a warp's rows start at different ones."""
    bins, word = fetched
    low, high = uint32(word), uint32(word >> 32)
    turned = uint32((int64(bins) << 32 | int64(bins)) >> 8 * turn)
    for step in range(4):
        column = reinterpret(offset(lows, (step + turn) & 3), uint8)
        cell = reinterpret(offset(column, int32((turned >> 8 * step & 255) << group_bits + 3)), uint32)
        before = atomic_add(cell, 0, low)
        atomic_add(cell, 1 << group_bits, uint32(high + (carries and uint32(before + low) < low)))


@inline
def _add_rows(
    job: Boost, words: I64s, counts: bool, carries: bool, ids: U32s, count: int, first: int, group_bits: int
) -> None:
    """Add rows to the shared cells of the columns from `first` on.

    A thread takes four columns of a row. It fetches four rows before it uses any, to wait for them all at once.
    """
    quad, place, step = (
        thread() & ((1 << group_bits - 2) - 1),
        int32(thread() >> group_bits - 2),
        _THREADS >> group_bits - 2,
    )
    lows, bins = offset(reinterpret(shared_words(), uint32), 4 * quad), offset(job.codes.coarse, first + 4 * quad)
    stride, turn, end = job.codes.stride, place & 3, int32(count * (first + 4 * quad < job.sizes.width))
    while place < int32(end - 3 * step):
        own = offset(ids, place)
        one, two = _fetch(bins, stride, words, counts, own[0]), _fetch(bins, stride, words, counts, own[step])
        three = _fetch(bins, stride, words, counts, own[2 * step])
        four = _fetch(bins, stride, words, counts, own[3 * step])
        _add(carries, lows, group_bits, turn, one)
        _add(carries, lows, group_bits, turn, two)
        _add(carries, lows, group_bits, turn, three)
        _add(carries, lows, group_bits, turn, four)
        place = int32(place + 4 * step)
    while place < end:
        _add(carries, lows, group_bits, turn, _fetch(bins, stride, words, counts, ids[place]))
        place = int32(place + step)


@inline
def _add_plane(
    job: Boost, tree: Tree, form: Form, plane: int, ids: U32s, count: int, first: int, group_bits: int
) -> None:
    """The usual case gets a loop of its own, with constant offsets. The low half of a packed word cannot carry."""
    words = offset(tree.pairs, plane * job.codes.n_rows)
    if form.packed and plane == 0 and group_bits == _WIDE_BITS:
        _add_rows(job, words, False, False, ids, count, first, _WIDE_BITS)
    else:
        _add_rows(job, words, plane == 2 - form.packed, True, ids, count, first, group_bits)


@inline
def _flush(cells: I64s, group_bits: int) -> None:
    """Four neighbouring threads take four bins of a column, which are one sector."""
    lows, item = reinterpret(shared_words(), uint32), thread()
    while item < 256 << group_bits:
        column, bin_ = (item >> 2) & ((1 << group_bits) - 1), (item >> group_bits + 2 << 2) + (item & 3)
        cell = (bin_ << group_bits + 1) + column
        word = int64(lows[cell]) + (int64(lows[cell + (1 << group_bits)]) << 32)
        if word:
            atomic_add(cells, CELLS * column + bin_, word)
        item += block_size()


@inline
def _build_tile(job: Boost, lists: Lists, tree: Tree, tile: int, first: int, group_bits: int) -> None:
    """Take the rows of a tile that now belong to a child that is built, for one part and a group of columns."""
    (entry, tile_begin, tile_end), form = tile_at(job, lists, tree, tile), form_of(job, tree)
    for side in range(2):
        child, start = child_of(tree, entry, side), begin_of(tree, entry, side)
        begin, end = max(tile_begin, start), min(tile_end, start + child[OWN_ROWS])
        for plane in range(planes_of(form) if begin < end and is_built(job, tree, entry, side) else 0):
            clear_staged(256 << group_bits)
            ids = offset(ids_of(job, lists, tree, child[DEPTH]), begin)
            _add_plane(job, tree, form, plane, ids, end - begin, first, group_bits)
            cuda.syncthreads()
            cell = (tree.part * planes_of(form) + plane) * plane_size(job) + CELLS * first
            _flush(offset(slot_at(job, tree, slot_of(tree, entry, side)), cell), group_bits)
            cuda.syncthreads()


@kernel(threads=_THREADS)
def build_wave(job: Boost, lists: Lists, group_bits: int) -> None:
    """Mapping  a tree's blocks stride over (tile, part, group of 2**group_bits columns)
    Layout   shared: uint32 [256, 2, group], the low and high halves of the cells
    """
    tree, (item, step), n_groups = own_tree(job), own_blocks(job), ((job.sizes.width - 1) >> group_bits) + 1
    while item < tree.state[N_TILES] * job.sizes.n_parts * n_groups:
        tile, part = item // n_groups // job.sizes.n_parts, item // n_groups % job.sizes.n_parts
        _build_tile(job, lists, part_of(job, tree, part), tile, item % n_groups << group_bits, group_bits)
        item += step
