"""Find the best cut of each of a member's bundled columns, in both children of a node."""

from numba import int64

from gpuens_kernels.cpu.boost.histograms import combine
from gpuens_kernels.cpu.boost.shards import Team
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.bits import bits_float, float_bits
from gpuens_kernels.rules.boost.cuts import (
    NOT_ALLOWED,
    Bins,
    Scoring,
    Sums,
    cut_score,
    drawn_place,
    plus,
    read_cell,
    read_sums,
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
    SMALL_SLOT,
    SUBTRACTS,
    Boost,
    Tree,
    cut_at,
    plane_size,
    slot_at,
)
from gpuens_kernels.rules.boost.waves import child_of, slot_of
from gpuens_kernels.rules.codes import MISSING
from gpuens_kernels.rules.memory import offset

#: A member's scratch: up to three planes of running sums, their scores, a joined column's cells, and their totals.
_SCORES, _UNBUNDLED, _TOTALS = 3 * CELLS, 4 * CELLS, 7 * CELLS
SCRATCH_WORDS = 8 * CELLS


@inline
def _score_all(
    scoring: Scoring, plain: bool, packed: bool, counted: bool, node: Sums, before: Sums, running: Bins
) -> int:
    """Write every cut's score, and return the highest. As bits, they can be compared by vectors."""
    best = -1
    for bin_ in range(running.size):
        bits = float_bits(cut_score(scoring, plain, node, plus(before, read_sums(packed, counted, running, bin_))))
        running.cells[_SCORES + bin_], best = bits, max(best, bits)
    return best


@inline
def _search_column(form: Form, scoring: Scoring, bins: Bins, scratch: I64s, cut: I64s) -> None:
    running, missing = Bins(scratch, int64(CELLS), bins.size), read_cell(form, bins, MISSING)
    for plane in range(planes_of(form)):
        total, own = 0, offset(bins.cells, plane * bins.plane)
        for bin_ in range(bins.size):
            total += own[bin_]
            scratch[CELLS * plane + bin_] = total
    node = plus(missing, read_cell(form, running, bins.size - 1))
    best, best_bin, left = -1, 0, node
    for turn in range(1 + (missing.h > 0)):
        before = Sums(turn * missing.g, turn * missing.h, turn * missing.n)
        if scoring.plain and form.packed and not form.counted:
            bits = _score_all(scoring, True, True, False, node, before, running)
        else:
            bits = _score_all(scoring, scoring.plain, form.packed, form.counted, node, before, running)
        if bits > best:
            first = bins.size
            for bin_ in range(bins.size):
                first = min(first, bin_ if scratch[_SCORES + bin_] == bits else bins.size)
            best, best_bin, left = bits, first + 256 * turn, plus(before, read_cell(form, running, first))
    write_cut(cut, scoring, form, bins, bits_float(best) if best >= 0 else NOT_ALLOWED, best_bin, node, left)


@inline
def _unbundle(team: Team, form: Form, joined: Bins, part: int, n_bins: int, scratch: I64s) -> bool:
    """Write a joined column's cells, from its bundle's and their totals. Tell whether any row has an unusual bin."""
    bundles, seen = team.bundles, 0
    for plane in range(planes_of(form)):
        cells, source, rest = offset(scratch, _UNBUNDLED + plane * CELLS), offset(joined.cells, plane * joined.plane), 0
        cells[MISSING] = 0
        for bin_ in range(n_bins):
            cells[bin_] = 0
        for other in range(bundles.first_others[part], bundles.first_others[part + 1]):
            amount = source[bundles.others[2 * other]]
            cells[bundles.others[2 * other + 1]] += amount
            rest, seen = rest + amount, seen | amount
        cells[bundles.usual_bins[part]] = scratch[_TOTALS + plane] - rest
    return seen != 0


@inline
def _add_up(form: Form, bins: Bins, totals: I64s) -> None:
    for plane in range(planes_of(form)):
        total = 0
        for cell in range(plane * bins.plane, plane * bins.plane + bins.size):
            total += bins.cells[cell]
        totals[plane] = total


@inline
def search(job: Boost, team: Team, tree: Tree, entry: I64s, member: int) -> None:
    bundles, scratch = team.bundles, offset(team.scratch, member * SCRATCH_WORDS)
    form, units = form_of(job, tree), units_of(job, tree)
    for bundle in range(bundles.first_owned[member], bundles.first_owned[member + 1]):
        if entry[SUBTRACTS]:
            combine(
                job,
                team,
                form,
                slot_at(job, tree, entry[LARGE_SLOT]),
                slot_at(job, tree, entry[SMALL_SLOT]),
                bundle,
                1,
                -1,
            )
        for side in range(2):
            node, cells = (
                child_of(tree, entry, side),
                offset(slot_at(job, tree, slot_of(tree, entry, side)), CELLS * bundle),
            )
            whole, is_joined = (
                Bins(cells, plane_size(job), int64(bundles.n_codes[bundle])),
                bundles.usual_bins[bundles.first_parts[bundle]] >= 0,
            )
            if is_joined:
                _add_up(form, whole, offset(scratch, _TOTALS))
            for part in range(bundles.first_parts[bundle], bundles.first_parts[bundle + 1] * may_split(job, node)):
                position = int64(bundles.positions[part])
                cut, column = cut_at(job, tree, 0, side, position), int64(job.varying[position])
                bins = (
                    Bins(offset(scratch, _UNBUNDLED), int64(CELLS), int64(job.n_bins[column])) if is_joined else whole
                )
                varies = not is_joined or _unbundle(team, form, whole, part, bins.size, scratch)
                cut[CUT_PLACE] = drawn_place(job, tree, node, position) if varies else -1
                if cut[CUT_PLACE] >= 0:
                    _search_column(form, scoring_for(job, units, node, column), bins, scratch, cut)
