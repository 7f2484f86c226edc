"""Find the best cut of each of a member's columns, in both children of a node."""

from gpuens_kernels.cpu.boost.histograms import add_cells, member_columns
from gpuens_kernels.cpu.boost.shards import Team
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.bits import bits_float, float_bits
from gpuens_kernels.rules.boost.cuts import (
    NOT_ALLOWED,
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

SCRATCH_WORDS = 4 * 256  # running sums of up to three planes, and scores


@inline
def _score_all(
    scoring: Scoring, plain: bool, packed: bool, counted: bool, node: Sums, before: Sums, running: I64s, n_bins: int
) -> int:
    """Write every cut's score, and return the highest. As bits, they can be compared by vectors."""
    best = -1
    for bin_ in range(n_bins):
        left = plus(before, read_sums(packed, counted, running, 256, bin_))
        bits = float_bits(cut_score(scoring, plain, node, left))
        running[3 * 256 + bin_], best = bits, max(best, bits)
    return best


@inline
def _search_column(
    job: Boost, form: Form, scoring: Scoring, cells: I64s, n_bins: int, running: I64s, cut: I64s
) -> None:
    for plane in range(planes_of(form)):
        total, own = 0, offset(cells, plane * plane_size(job))
        for bin_ in range(n_bins):
            total += own[bin_]
            running[256 * plane + bin_] = total
    missing = read_cell(form, cells, plane_size(job), MISSING)
    node = plus(missing, read_cell(form, running, 256, n_bins - 1))
    best, best_bin, left = -1, 0, node
    for turn in range(1 + (missing.h > 0)):
        before = Sums(turn * missing.g, turn * missing.h, turn * missing.n)
        if scoring.plain and form.packed and not form.counted:
            bits = _score_all(scoring, True, True, False, node, before, running, n_bins)
        else:
            bits = _score_all(scoring, scoring.plain, form.packed, form.counted, node, before, running, n_bins)
        if bits > best:
            first = n_bins
            for bin_ in range(n_bins):
                first = min(first, bin_ if running[3 * 256 + bin_] == bits else n_bins)
            best, best_bin, left = bits, first + 256 * turn, plus(before, read_cell(form, running, 256, first))
    write_cut(cut, scoring, bits_float(best) if best >= 0 else NOT_ALLOWED, best_bin, node, left)


@inline
def search(job: Boost, team: Team, tree: Tree, entry: I64s, member: int) -> None:
    (first, end), form, units = member_columns(job, team, member), form_of(job, tree), units_of(job, tree)
    for position in range(job.n_varying):
        column = job.varying[position]
        if column < first or column >= end:
            continue
        if entry[SUBTRACTS]:
            add_cells(
                job, form, slot_at(job, tree, entry[LARGE_SLOT]), slot_at(job, tree, entry[SMALL_SLOT]), column, -1
            )
        for side in range(2):
            node, cut = child_of(tree, entry, side), cut_at(job, tree, 0, side, position)
            cut[CUT_PLACE] = drawn_place(job, tree, node, position) if may_split(job, node) else -1
            if cut[CUT_PLACE] >= 0:
                cells = offset(slot_at(job, tree, slot_of(tree, entry, side)), 256 * column)
                running = offset(team.scratch, member * SCRATCH_WORDS)
                _search_column(
                    job, form, scoring_for(job, units, node, column), cells, job.n_bins[column], running, cut
                )
