"""Find each feature's best cut in a wave's children, or in its level. CPU counterpart: cpu/boost/search.py."""

from typing import Any

from numba import cuda, int64

from gpuens_kernels.cuda.boost.lanes import own_blocks, own_threads, own_tree
from gpuens_kernels.cuda.device import WARP, lane, shared_words, thread, warp
from gpuens_kernels.cuda.signature import kernel
from gpuens_kernels.cuda.warp import from_lane, running_sum, sync_warp, warp_max, warp_min, warp_sum
from gpuens_kernels.jit import choice, inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.bits import select
from gpuens_kernels.rules.boost.cuts import (
    NOT_ALLOWED,
    Bins,
    bins_of,
    cut_gain,
    has_missing,
    missing_cell,
    scoring_for,
    units_of,
)
from gpuens_kernels.rules.boost.draws import jittered, node_place, tree_place
from gpuens_kernels.rules.boost.levels import gain_in_node, level_has_missing, new_level, write_level_cut
from gpuens_kernels.rules.boost.rows import form_of
from gpuens_kernels.rules.boost.splits import may_split
from gpuens_kernels.rules.boost.tree import (
    CUT_GAIN,
    CUT_PLACE,
    CUT_TURNED,
    KEY,
    LARGE_SLOT,
    N_ENTRIES,
    SUBTRACTS,
    Boost,
    Tree,
    all_planes,
    cut_at,
    entry_at,
    node_at,
    reals,
    slot_at,
)
from gpuens_kernels.rules.boost.waves import child_of, ends_level, is_built, is_searched, slot_of
from gpuens_kernels.rules.memory import offset

_LEVEL_WARPS = 256 // WARP
#: `search_level` notes each warp's best gain, and then each one's turned bin.
LEVEL_SHARED_BYTES = 8 * 2 * _LEVEL_WARPS
_NO_BIN = 512


@inline
def _all_entries(bins: Any, cells: I64s) -> tuple[int, int]:
    total, cell = 0, lane() - 1
    while cell < bins.size:
        total, cell = total + cells[cell], cell + WARP
    return warp_sum(total), bins.gaps


#: (bins, one plane's cells) -> what is taken off the running sums, and from which bin on.
_anchor = choice(lambda bins, cells: (0, 0), gaps=_all_entries)


@inline
def _accumulate(bins: Bins, cells: I64s, subtracts: bool, parent: I64s) -> None:
    """Turn a column's cells into running sums, and take these from its parent's if it `subtracts`."""
    total, (entries, gaps) = 0, _anchor(bins, cells)
    for run in range((bins.size + WARP - 1) >> 5):
        bin_ = WARP * run + lane()
        sums = total + running_sum(cells[bin_] - entries * (bin_ == gaps) if bin_ < bins.size else 0)
        total = from_lane(sums, WARP - 1)
        if bin_ < bins.size:
            cells[bin_] = sums
            if subtracts:
                parent[bin_] -= sums
    if subtracts and lane() == 0:
        parent[missing_cell(bins)] -= cells[missing_cell(bins)]


@inline
def _complete(job: Boost, tree: Tree, entry: I64s, position: int) -> None:
    """Make `Bins` of a column in both children."""
    parent = bins_of(job, slot_at(job, tree, entry[LARGE_SLOT]), position)
    for side in range(2):
        own = bins_of(job, slot_at(job, tree, slot_of(tree, entry, side)), position)
        for plane in range(all_planes(job, tree) * is_built(job, tree, entry, side)):
            start = plane * own.plane
            _accumulate(own, offset(own.cells, start), entry[SUBTRACTS] != 0, offset(parent.cells, start))
    sync_warp()


@inline
def _best_of_warp(gain: float, turned: int) -> tuple[float, int]:
    """Ties go to the lowest turned bin."""
    best = warp_max(gain)
    return best, int64(warp_min(select(gain == best, turned, _NO_BIN)))


@inline
def _search_column(job: Boost, tree: Tree, node: I64s, bins: Bins, position: int) -> tuple[float, int]:
    form, scoring = form_of(job, tree), scoring_for(job, units_of(job, tree), node, position)
    best, best_turned = NOT_ALLOWED, 0
    for turn in range(1 + has_missing(form, bins)):
        bin_ = int64(lane())
        while bin_ < bins.size:
            gain = cut_gain(job, scoring, form, bins, bin_ + 256 * turn)
            gain = jittered(job, node[KEY], position, bin_, gain) if job.shape.jitter else gain
            if gain > best:
                best, best_turned = gain, bin_ + 256 * turn
            bin_ += WARP
    return _best_of_warp(best, best_turned)


@inline
def _search_children(job: Boost, tree: Tree, index: int, position: int, in_tree: int) -> None:
    entry = entry_at(job, tree, index)
    for side in range(2):
        node, cut = child_of(tree, entry, side), cut_at(job, tree, index, side, position)
        place = node_place(job, tree, node, position, in_tree) if may_split(job, node) else -1
        gain, turned = NOT_ALLOWED, 0
        if place >= 0:
            bins = bins_of(job, slot_at(job, tree, slot_of(tree, entry, side)), position)
            gain, turned = _search_column(job, tree, node, bins, position)
        if lane() == 0:
            reals(cut)[CUT_GAIN], cut[CUT_PLACE], cut[CUT_TURNED] = gain, place, turned


@kernel(threads=128)
def search_wave(job: Boost) -> None:
    """A tree's warps stride over (entry, feature), and their lanes over the bins."""
    tree, (item, step) = own_tree(job), own_threads(job)
    while item >> 5 < tree.state[N_ENTRIES] * job.n_varying:
        index, position = (item >> 5) // job.n_varying, (item >> 5) % job.n_varying
        if is_searched(entry_at(job, tree, index)):
            in_tree = tree_place(job, tree, position)
            if in_tree >= 0:
                _complete(job, tree, entry_at(job, tree, index), position)
            if not job.shape.symmetric:
                _search_children(job, tree, index, position, in_tree)
        item += step


@inline
def _pool_bin(job: Boost, tree: Tree, position: int, missing: bool) -> tuple[float, int]:
    """Return the level's better cut after this thread's bin."""
    (first, end), best, best_turned = new_level(job, tree), 0.0, 0
    for turn in range((1 + missing) * (thread() < job.n_bins[job.varying[position]])):
        gain, turned = 0.0, thread() + 256 * turn
        for index in range(first, end):
            gain += max(gain_in_node(job, tree, index, position, turned), 0.0)
        gain = jittered(job, node_at(tree, first)[KEY], position, thread(), gain)
        if gain > best:
            best, best_turned = gain, turned
    return best, best_turned


@inline
def _pool_column(job: Boost, tree: Tree, position: int) -> None:
    missing, gains, bins = (
        level_has_missing(job, tree, position),
        reals(shared_words()),
        offset(shared_words(), _LEVEL_WARPS),
    )
    gain, turned = _pool_bin(job, tree, position, missing)
    gain, turned = _best_of_warp(gain, turned)
    if lane() == 0:
        gains[warp()], bins[warp()] = gain, turned
    cuda.syncthreads()
    if warp() == 0:
        gain, turned = _best_of_warp(gains[lane() % _LEVEL_WARPS], bins[lane() % _LEVEL_WARPS])
        if lane() == 0:
            write_level_cut(job, tree, position, gain, turned, missing)
    cuda.syncthreads()


@kernel(threads=256)
def search_level(job: Boost) -> None:
    """A symmetric tree's blocks stride over the features. A thread takes one bin through all nodes."""
    tree, (position, step) = own_tree(job), own_blocks(job)
    while ends_level(job, tree) and position < job.n_varying:
        node = node_at(tree, new_level(job, tree)[0])
        place = node_place(job, tree, node, position, tree_place(job, tree, position))
        if thread() == 0:
            cut_at(job, tree, 0, 0, position)[CUT_PLACE] = place
        if place >= 0:
            _pool_column(job, tree, position)
        position += step
