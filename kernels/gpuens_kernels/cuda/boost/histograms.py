"""Build the histograms of a wave's children. CPU counterpart: cpu/boost/histograms.py."""

from numba import cuda, int32, int64, uint32

from gpuens_kernels.cuda.boost.lanes import clear_staged, own_blocks, own_tree
from gpuens_kernels.cuda.boost.waves import Lists, ids_of, tile_at
from gpuens_kernels.cuda.device import block_size, shared_words, thread
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, U32s
from gpuens_kernels.rules.boost.rows import Form, form_of, planes_of, row_word
from gpuens_kernels.rules.boost.tree import CELLS, DEPTH, N_TILES, OWN_ROWS, Boost, Tree, part_of, plane_size, slot_at
from gpuens_kernels.rules.boost.waves import begin_of, child_of, is_built, slot_of
from gpuens_kernels.rules.memory import atomic_add, offset, reinterpret


@inline
def _fetch(job: Boost, tree: Tree, form: Form, plane: int, quads: U32s, row: int) -> tuple[int, int]:
    return quads[int64(row) * (job.codes.stride >> 2)], row_word(job, tree, form, plane, int64(row))


@inline
def _add(form: Form, lows: U32s, group_bits: int, first: int, fetched: tuple[int, int]) -> None:
    """Add a word to four columns. A cell's bank is its column's, and a warp's rows start at different ones."""
    bins, word = fetched
    highs, low, high = offset(lows, 256 << group_bits), uint32(word), uint32(word >> 32)
    for step in range(4):
        column = int32((step + first) & 3)
        cell = int32((((bins >> 8 * column) & 255) << group_bits) + column)
        if form.packed:  # the low half cannot carry
            atomic_add(lows, cell, low)
            atomic_add(highs, cell, high)
        else:
            atomic_add(highs, cell, uint32(high + (uint32(atomic_add(lows, cell, low) + low) < low)))


@inline
def _add_rows(
    job: Boost, tree: Tree, form: Form, plane: int, ids: U32s, count: int, first: int, group_bits: int
) -> None:
    """Add rows to the shared cells of the columns from `first` on.

    A thread takes four columns of a row. It fetches four rows before it uses any, to wait for them all at once.
    """
    quad, place = thread() & ((1 << group_bits - 2) - 1), thread() >> group_bits - 2
    lows, step = offset(reinterpret(shared_words(), uint32), 4 * quad), block_size() >> group_bits - 2
    quads, count = (
        reinterpret(offset(job.codes.coarse, first + 4 * quad), uint32),
        count * (first + 4 * quad < job.sizes.width),
    )
    while place + 3 * step < count:
        rows = ids[place], ids[place + step], ids[place + 2 * step], ids[place + 3 * step]
        one, two = _fetch(job, tree, form, plane, quads, rows[0]), _fetch(job, tree, form, plane, quads, rows[1])
        three, four = _fetch(job, tree, form, plane, quads, rows[2]), _fetch(job, tree, form, plane, quads, rows[3])
        _add(form, lows, group_bits, place, one)
        _add(form, lows, group_bits, place, two)
        _add(form, lows, group_bits, place, three)
        _add(form, lows, group_bits, place, four)
        place += 4 * step
    while place < count:
        _add(form, lows, group_bits, place, _fetch(job, tree, form, plane, quads, ids[place]))
        place += step


@inline
def _flush(cells: I64s, group_bits: int) -> None:
    """Four neighbouring threads take four bins of a column, which are one sector."""
    lows, item = reinterpret(shared_words(), uint32), thread()
    while item < 256 << group_bits:
        column, bin_ = (item >> 2) & ((1 << group_bits) - 1), (item >> group_bits + 2 << 2) + (item & 3)
        cell = (bin_ << group_bits) + column
        word = int64(lows[cell]) + (int64(lows[cell + (256 << group_bits)]) << 32)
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
            _add_rows(job, tree, form, plane, ids, end - begin, first, group_bits)
            cuda.syncthreads()
            cell = (tree.part * planes_of(form) + plane) * plane_size(job) + CELLS * first
            _flush(offset(slot_at(job, tree, slot_of(tree, entry, side)), cell), group_bits)
            cuda.syncthreads()


@kernel(threads=512)
def build_wave(job: Boost, lists: Lists, group_bits: int) -> None:
    """Mapping  a tree's blocks stride over (tile, part, group of 2**group_bits columns)
    Layout   shared: uint32 [2, 256, group], the low and high halves of the cells
    """
    tree, (item, step), n_groups = own_tree(job), own_blocks(job), ((job.sizes.width - 1) >> group_bits) + 1
    while item < tree.state[N_TILES] * job.sizes.n_parts * n_groups:
        tile, part = item // n_groups // job.sizes.n_parts, item // n_groups % job.sizes.n_parts
        _build_tile(job, lists, part_of(job, tree, part), tile, item % n_groups << group_bits, group_bits)
        item += step
