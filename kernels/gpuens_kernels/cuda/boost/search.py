"""Find each feature's best cut in a wave's children. CPU counterpart: cpu/boost/search.py."""

from numba import int64

from gpuens_kernels.cuda.boost.lanes import own_threads, own_tree
from gpuens_kernels.cuda.device import WARP, lane
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.cuda.warp import from_lane, running_sum, sync_warp, warp_max, warp_min
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.boost.cuts import (
    NOT_ALLOWED,
    Bins,
    Scoring,
    Sums,
    cut_score,
    drawn_place,
    plus,
    read_cell,
    scoring_for,
    units_of,
    write_cut,
)
from gpuens_kernels.rules.boost.rows import Form, form_of, planes_of
from gpuens_kernels.rules.boost.splits import may_split
from gpuens_kernels.rules.boost.tree import (
    CELLS,
    CUT_PLACE,
    LARGE_SLOT,
    N_ENTRIES,
    SMALL_SLOT,
    SUBTRACTS,
    Boost,
    Tree,
    cut_at,
    entry_at,
    plane_size,
    slot_at,
)
from gpuens_kernels.rules.boost.waves import child_of, is_searched, slot_of
from gpuens_kernels.rules.codes import MISSING
from gpuens_kernels.rules.memory import offset

_RUN = 256 // WARP  # bins for each lane


@inline
def _subtract(job: Boost, tree: Tree, form: Form, entry: I64s, column: int) -> None:
    large, small = slot_at(job, tree, entry[LARGE_SLOT]), slot_at(job, tree, entry[SMALL_SLOT])
    for plane in range(planes_of(form)):
        for part in range(_RUN):
            cell = plane * plane_size(job) + CELLS * column + WARP * part + lane()
            large[cell] -= small[cell]
    sync_warp()


@inline
def _search_column(form: Form, scoring: Scoring, bins: Bins, cut: I64s) -> None:
    first, own = _RUN * lane(), Sums(0, 0, 0)
    for part in range(_RUN):
        own = plus(own, read_cell(form, bins, first + part))
    upto = Sums(running_sum(own.g), running_sum(own.h), running_sum(own.n))
    node = Sums(from_lane(upto.g, WARP - 1), from_lane(upto.h, WARP - 1), from_lane(upto.n, WARP - 1))
    missing = read_cell(form, bins, MISSING)
    best, best_bin, best_left = NOT_ALLOWED, first, node
    for turn in range(1 + (missing.h > 0)):
        left = Sums(
            upto.g - own.g + turn * missing.g, upto.h - own.h + turn * missing.h, upto.n - own.n + turn * missing.n
        )
        for bin_ in range(first, min(first + _RUN, bins.size)):
            left = plus(left, read_cell(form, bins, bin_))
            score = cut_score(scoring, scoring.plain, node, left)
            if score > best:
                best, best_bin, best_left = score, bin_ + 256 * turn, left
    if best_bin == warp_min(best_bin if best == warp_max(best) else 512):
        write_cut(cut, scoring, form, bins, best, best_bin, node, best_left)


@kernel(threads=128)
def search_wave(job: Boost) -> None:
    """A tree's warps stride over (entry, feature), and each lane takes a run of the bins."""
    tree, (item, step) = own_tree(job), own_threads(job)
    form, units = form_of(job, tree), units_of(job, tree)
    while item >> 5 < tree.state[N_ENTRIES] * job.n_varying:
        index, position = (item >> 5) // job.n_varying, (item >> 5) % job.n_varying
        entry, column = entry_at(job, tree, index), job.varying[position]
        if is_searched(entry) and entry[SUBTRACTS]:
            _subtract(job, tree, form, entry, column)
        for side in range(2 * is_searched(entry)):
            node, cut = child_of(tree, entry, side), cut_at(job, tree, index, side, position)
            place = drawn_place(job, tree, node, position) if may_split(job, node) else -1
            if lane() == 0:
                cut[CUT_PLACE] = place
            if place >= 0:
                cells = offset(slot_at(job, tree, slot_of(tree, entry, side)), CELLS * column)
                bins = Bins(cells, plane_size(job), int64(job.n_bins[column]))
                _search_column(form, scoring_for(job, units, node, column), bins, cut)
        item += step
