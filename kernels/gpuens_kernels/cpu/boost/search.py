"""Find the best cut of each of a member's columns: in both children of a node, or in a level of a symmetric tree.

The loops here take the steps of `cut_gain` for all of a column's bins at a time, so that they run on vectors.
"""

from typing import Any

from numba import int32, int64

from gpuens_kernels.cpu.boost.histograms import complete
from gpuens_kernels.cpu.boost.shards import Team
from gpuens_kernels.cpu.boost.sparse import marks_of
from gpuens_kernels.cpu.compiler import opaque
from gpuens_kernels.jit import choice, inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.bits import bits_float, float_bits, select
from gpuens_kernels.rules.boost.cuts import (
    NOT_ALLOWED,
    Bins,
    Scoring,
    Sums,
    Units,
    bins_of,
    has_missing,
    judged,
    least_spread,
    node_sums,
    part_bins,
    part_gain,
    plus,
    read_cell,
    scoring_for,
    spread_terms,
    turned_sums,
    units_of,
)
from gpuens_kernels.rules.boost.draws import jittered, node_place, tree_place
from gpuens_kernels.rules.boost.levels import level_cells, level_has_missing, new_level, write_level_cut
from gpuens_kernels.rules.boost.rows import Form, form_of
from gpuens_kernels.rules.boost.splits import may_split
from gpuens_kernels.rules.boost.tree import (
    CELLS,
    CUT_GAIN,
    CUT_PLACE,
    CUT_TURNED,
    KEY,
    N_ENTRIES,
    NODE,
    Boost,
    Tree,
    cut_at,
    entry_at,
    node_at,
    reals,
    slot_at,
)
from gpuens_kernels.rules.boost.waves import child_of, ends_level, slot_of
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.table import is_sparse

#: A member's scratch has, for each bin: its cut's gain (f), the hessian and the rows on its left, and its level's gain.
_GAINS, _WEIGHTS, _COUNTS, _POOLED = range(0, 4 * CELLS, CELLS)
SCRATCH_WORDS = 4 * CELLS


@inline
def _as_reals(sums: Sums) -> Any:
    """Packed sums are exact as floats. Before AVX-512, a vector converts only integers of 32 bits."""
    return Sums(float(int32(sums.g)), float(int32(sums.h)), sums.n)  # type: ignore[arg-type]


@inline
def _judge_usual(job: Boost, scoring: Scoring, bins: Bins, turn: int, count: int, scratch: I64s) -> None:
    """Judge the cuts of packed parts, by the plain formula."""
    form, gains, weights = Form(True, False, 0, 0), reals(scratch), reals(offset(scratch, _WEIGHTS))
    whole = _as_reals(Sums(0, 0, 0))
    for part in range(job.sizes.n_parts):
        own = part_bins(form, bins, opaque(part))
        node, before = _as_reals(node_sums(form, own)), _as_reals(turned_sums(form, own, turn))
        for bin_ in range(count):
            left = plus(before, _as_reals(read_cell(form, own, bin_)))
            gain = part_gain(scoring, True, node, left)
            if job.sizes.n_parts == 1:
                gains[bin_] = judged(scoring, gain, node, left)
            else:
                gains[bin_], weights[bin_] = gains[bin_] + gain, weights[bin_] + left.h
        whole = plus(whole, node)
    for bin_ in range(count * (job.sizes.n_parts > 1)):
        gains[bin_] = judged(scoring, gains[bin_], whole, Sums(0, weights[bin_], 0))


@inline
def _add_part(scoring: Scoring, form: Form, bins: Bins, turn: int, count: int, scratch: I64s) -> Sums:
    node, before = node_sums(form, bins), turned_sums(form, bins, turn)
    for bin_ in range(count):
        left = plus(before, read_cell(form, bins, bin_))
        reals(scratch)[_GAINS + bin_] += part_gain(scoring, scoring.plain, node, left)
        scratch[_WEIGHTS + bin_] += left.h
        if form.counted:
            scratch[_COUNTS + bin_] = left.n
    return node


@inline
def _judge(job: Boost, scoring: Scoring, form: Form, bins: Bins, turn: int, count: int, scratch: I64s) -> None:
    """Write the gains of the first `count` cuts."""
    is_usual, node = scoring.plain and form.packed and not form.counted, Sums(0, 0, 0)
    for bin_ in range(0 if is_usual and job.sizes.n_parts == 1 else count):
        scratch[_GAINS + bin_] = scratch[_WEIGHTS + bin_] = scratch[_COUNTS + bin_] = 0
    if is_usual:
        _judge_usual(job, scoring, bins, turn, count, scratch)
        return
    for part in range(job.sizes.n_parts):
        node = plus(node, _add_part(scoring, form, part_bins(form, bins, part), turn, count, scratch))
    for bin_ in range(count):
        left = Sums(0, scratch[_WEIGHTS + bin_], scratch[_COUNTS + bin_])
        reals(scratch)[_GAINS + bin_] = judged(scoring, reals(scratch)[_GAINS + bin_], node, left)


@inline
def _better(gains: I64s, count: int, turn: int, best: tuple[int, int]) -> tuple[int, int]:
    """Return the bits of the highest gain so far, which order as it does, and the lowest turned bin that has it."""
    highest, first = -1, count
    for bin_ in range(count):
        highest = max(highest, gains[bin_])
    if highest <= best[0]:
        return best
    for bin_ in range(count):
        first = min(first, bin_ if gains[bin_] == highest else count)
    return highest, first + 256 * turn


@inline
def _is_absent(form: Form, bins: Bins) -> bool:
    """Tell whether all rows are in the first bin, as they are in most nodes for a column that marks one level."""
    return read_cell(form, bins, 0).h == node_sums(form, bins).h


@inline
def _search_column(
    job: Boost, tree: Tree, units: Units, entry: I64s, cut: I64s, side: int, position: int, scratch: I64s
) -> None:
    """Search one child or, in a symmetric tree, the level. Without missing values the last bin is no cut."""
    form, pools, best = form_of(job, tree), job.shape.symmetric, (-1, 0)
    bins = bins_of(job, slot_at(job, tree, slot_of(tree, entry, side)), position)
    missing = level_has_missing(job, tree, position) if pools else has_missing(form, bins)
    (first, end), count = new_level(job, tree) if pools else (0, 1), bins.size - 1 + missing
    padded = count + 7 & -8  # whole vectors, whose last figures mean nothing
    for turn in range(1 + missing):
        for bin_ in range(padded * pools):
            scratch[_POOLED + bin_] = 0
        for index in range(first, end):
            node = node_at(tree, index) if pools else child_of(tree, entry, side)
            bins = bins_of(job, level_cells(job, tree, index), position) if pools else bins
            if not pools or (may_split(job, node) and not _is_absent(form, bins)):
                _judge(job, scoring_for(job, units, node, position), form, bins, turn, padded, scratch)
                for bin_ in range(padded * pools):
                    reals(scratch)[_POOLED + bin_] += max(reals(scratch)[_GAINS + bin_], 0.0)
        gains, key = offset(scratch, _POOLED if pools else _GAINS), child_of(tree, entry, side)[KEY]
        for bin_ in range(padded if job.shape.jitter else 0):
            reals(gains)[bin_] = jittered(job, key, position, bin_, reals(gains)[bin_])
        best = _better(gains, count, turn, best)
    gain = bits_float(best[0]) if best[0] >= 0 else NOT_ALLOWED
    if pools:
        write_level_cut(job, tree, position, gain, best[1], missing)
    else:
        cut[CUT_GAIN], cut[CUT_TURNED] = float_bits(gain), best[1]


_complete = choice(complete, sparse=lambda team, job, tree, entry, bundle: None)
_has_entries = choice(
    lambda team, slot, column: True, sparse=lambda team, slot, column: marks_of(team, slot)[column] > 0
)


@inline
def _may_reach(job: Boost, units: Units, node: I64s, bins: Bins, position: int, gain: float) -> bool:
    """Tell quickly, and never wrongly deny, that a cut of one packed part may gain this much. Nothing is divided for
    each bin. A sparse cell is the left side's sums, or the right side's negated, and either gives the same gain."""
    form, scoring = Form(True, False, 0, 0), scoring_for(job, units, node, position)
    if not scoring.plain or has_missing(form, bins):
        return True
    whole, l2, reaches = _as_reals(node_sums(form, bins)), scoring.l2, 0
    least = least_spread(l2, whole, gain)
    for bin_ in range(bins.size + 6 & -8):  # whole vectors: the next column can only add a false alarm
        word = select(int32(bins.cells[bin_]) < 0, -bins.cells[bin_], bins.cells[bin_])
        square, product = spread_terms(l2, whole, _as_reals(Sums(word >> 32, word, 0)))
        reaches += select(square > least * product, 1, 0)
    return reaches > 0


@inline
def _search_strand(
    job: Boost, team: Team, tree: Tree, units: Units, index: int, side: int, strand: int, best: float, scratch: I64s
) -> float:
    """Record a column's cut, unless it cannot be as good as this member's `best`. Return the new best."""
    entry, position, form = entry_at(job, tree, index), int64(team.bundles.positions[strand]), form_of(job, tree)
    node, slot, pools = child_of(tree, entry, side), slot_of(tree, entry, side), job.shape.symmetric
    cut, bins = (
        cut_at(job, tree, 0 if pools else index, side, position),
        bins_of(job, slot_at(job, tree, slot), position),
    )
    cut[CUT_PLACE] = -1
    if not pools:
        if not _has_entries(team, slot, job.varying[position]) or _is_absent(form, bins):
            return best
        is_screened = is_sparse(job.codes) and form.packed and job.sizes.n_parts == 1 and not job.problem.classic
        if is_screened and not _may_reach(job, units, node, bins, position, best):
            return best
    cut[CUT_PLACE] = node_place(job, tree, node, position, int64(team.places[strand]))
    if cut[CUT_PLACE] < 0:
        return best
    _search_column(job, tree, units, entry, cut, side, position, scratch)
    return max(best, reals(cut)[CUT_GAIN])


@inline
def search(job: Boost, team: Team, tree: Tree, index: int, member: int) -> None:
    """A symmetric tree's level is searched with its last entry."""
    entry, is_last = entry_at(job, tree, index), index == tree.state[N_ENTRIES] - 1
    bundles, scratch, units = team.bundles, offset(team.scratch, member * SCRATCH_WORDS), units_of(job, tree)
    n_sides, bests = int64(is_last and ends_level(job, tree)) if job.shape.symmetric else 2, (0.0, 0.0)
    for bundle in range(bundles.first_owned[member], bundles.first_owned[member + 1]):
        first, end = bundles.first_strands[bundle], bundles.first_strands[bundle + 1]
        for strand in range(first, end * (entry[NODE] == 0)):
            team.places[strand] = tree_place(job, tree, int64(bundles.positions[strand]))
        _complete(team, job, tree, entry, bundle)
        for side in range(n_sides):
            for strand in range(first, end * (job.shape.symmetric or may_split(job, child_of(tree, entry, side)))):
                best = _search_strand(job, team, tree, units, index, side, strand, bests[side], scratch)
                bests = (bests[0], best) if side else (best, bests[1])
