"""The phases of a round. Whoever finishes the last task of one does what lies before the next, and announces it."""

from gpuens_kernels.boosting import HUBER, SOFTMAX
from gpuens_kernels.cpu.boost import histograms, passes, sparse
from gpuens_kernels.cpu.boost.search import SCRATCH_WORDS, search
from gpuens_kernels.cpu.boost.shards import Team, assign_leaves, list_sample, partition, rows_of, shard_rows
from gpuens_kernels.cpu.boost.team import PHASE_BITS, announce, finish, next_task
from gpuens_kernels.cpu.compiler import opaque
from gpuens_kernels.cpu.records import pointers
from gpuens_kernels.jit import choice, inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.boost.leaves import clear_leaf, finish_node, prune, sums_at
from gpuens_kernels.rules.boost.passes import add_leaves
from gpuens_kernels.rules.boost.tree import (
    CHILD,
    LEAF_WORDS,
    N_ENTRIES,
    N_NODES,
    NODE,
    PLACE,
    ROOT,
    ROWS,
    Boost,
    Tree,
    entry_at,
    node_at,
    part_of,
    reals,
    tick,
    tree_at,
)
from gpuens_kernels.rules.boost.waves import choose, is_searched, open_entry, settle, start_tree
from gpuens_kernels.rules.memory import offset
from gpuens_kernels.rules.table import is_sparse

#: DONE is 0, which ends a team's work. RESUME has no work, and ends the phase that a team paused after.
DONE, RESUME, START, DERIVE, FIX, PACK, PARTITION = range(7)
#: BUILD shares large nodes by rows. FILL does the rest of the histograms, where SEARCH cannot do so on its way.
BUILD, FILL, SEARCH = range(7, 10)
ASSIGN, SUM, ADD, NORMALISE, LARGEST_LOSS, TOTAL_LOSS = range(10, 16)

_build = choice(histograms.build, sparse=sparse.build)


def serve(run: Boost, members: Team, member: int) -> None:
    """Work with the other members until the rounds are done."""
    job, team = pointers(run), pointers(members)
    turn, task = next_task(team.board, team.size, team.stop, member)
    while task >= 0:
        phase, tree = turn % 2**PHASE_BITS, tree_at(job, 0)
        begin, end = shard_rows(job, team, task)
        for part in range(job.sizes.n_parts * (phase in (DERIVE, FIX, PACK, SUM, ADD))):
            own = part_of(job, tree, opaque(part))
            if phase == DERIVE:
                passes.derive_rows(job, own, begin, end)
            elif phase == FIX:
                passes.fix_rows(job, own, begin, end)
            elif phase == PACK:
                passes.pack_rows(job, own, begin, end)
            elif phase == SUM:
                passes.sum_leaves(job, own, _shard_sums(job, team, task, part), begin, end)
            else:
                add_leaves(job, own, begin, end, 1)
        for index in range(tree.state[N_ENTRIES] * (PARTITION <= phase <= SEARCH)):
            if not is_searched(entry_at(job, tree, index)):
                continue
            if phase == PARTITION:
                partition(job, team, tree, task, entry_at(job, tree, index)[NODE])
            elif phase != SEARCH or not _fills_apart(job, team):
                _build(team, job, tree, index, task, phase == BUILD)
            if phase == SEARCH:
                search(job, team, tree, index, task)
        if phase == FIX:
            list_sample(job, team, tree, task)
        elif phase == ASSIGN:
            assign_leaves(job, team, tree, task)
        elif phase == NORMALISE:
            passes.normalise_rows(job, reals(offset(team.scratch, task * SCRATCH_WORDS)), begin, end)
        elif phase > NORMALISE:
            passes.measure_rows(job, tree, phase == TOTAL_LOSS, begin, end)
        if finish(team.board, team.size):
            announce(team.board, turn, _end_phase(job, team, tree, phase))
        turn, task = next_task(team.board, team.size, team.stop, member)


@inline
def _fills_apart(job: Boost, team: Team) -> bool:
    return team.pauses or is_sparse(job.codes)


@inline
def _count_rows(job: Boost, team: Team, tree: Tree) -> None:
    for index in range(tree.state[N_ENTRIES]):
        child = node_at(tree, entry_at(job, tree, index)[NODE])[CHILD]
        for shard in range(team.size * is_searched(entry_at(job, tree, index))):
            for side in range(2):
                node_at(tree, child + side)[ROWS] += rows_of(job, team, tree, shard, child + side)[1]


@inline
def _shares_rows(job: Boost, team: Team, tree: Tree) -> bool:
    by_rows = False
    for child in range(2 * tree.state[N_ENTRIES]):
        by_rows |= histograms.is_shared_by_rows(job, team, tree, entry_at(job, tree, child >> 1), child & 1)
    return by_rows


@inline
def _after_search(job: Boost, tree: Tree) -> int:
    for child in range(2 * tree.state[N_ENTRIES]):
        settle(job, tree, child >> 1, child & 1)
    while True:
        choose(job, tree)
        if tree.state[N_ENTRIES] == 0:
            break
        goes_on = False
        for index in range(tree.state[N_ENTRIES]):
            open_entry(job, tree, index)
            goes_on |= is_searched(entry_at(job, tree, index))
        if goes_on:
            return PARTITION
    if job.problem.classic:
        prune(job, tree)
    for node in range(tree.state[N_NODES]):
        clear_leaf(job, tree, node)
    return ASSIGN


@inline
def _shard_sums(job: Boost, team: Team, shard: int, part: int) -> I64s:
    return offset(team.sums, (shard * job.sizes.n_parts + part) * job.sizes.capacity * LEAF_WORDS)


@inline
def _add_leaf_sums(job: Boost, team: Team, tree: Tree) -> None:
    for part in range(job.sizes.n_parts):
        for shard in range(team.size):
            sums, own = sums_at(job, part_of(job, tree, part), 0), _shard_sums(job, team, shard, part)
            for word in range(tree.state[N_NODES] * LEAF_WORDS):
                sums[word] += own[word]


@inline
def _after_tree(job: Boost, team: Team, tree: Tree, phase: int) -> int:
    if tree.output + job.sizes.n_parts == job.problem.n_outputs:
        if phase == ADD and job.problem.loss == SOFTMAX:
            return NORMALISE
        if phase < TOTAL_LOSS and job.problem.classic:
            return max(phase + 1, LARGEST_LOSS)
    tick(job)
    return DONE if job.clock[PLACE] == team.n_trees else START if job.problem.loss == HUBER else DERIVE


@inline
def _next_phase(job: Boost, team: Team, tree: Tree, phase: int) -> int:
    if phase >= ADD:
        return _after_tree(job, team, tree, phase)
    if phase == FIX:
        start_tree(job, tree)
    if PACK <= phase <= BUILD:
        is_next = phase != BUILD and _shares_rows(job, team, tree)
        return BUILD if is_next else FILL if _fills_apart(job, team) else SEARCH
    if phase == SEARCH:
        return _after_search(job, tree)
    for node in range(ROOT, tree.state[N_NODES] * (phase == SUM)):
        finish_node(job, tree, node)
    if (phase == START and job.problem.loss == HUBER) or (phase == ASSIGN and job.sizes.digit_bits):
        for part in range(job.sizes.n_parts):
            passes.find_quantiles(job, part_of(job, tree, part), phase == ASSIGN)
    return phase + 1


@inline
def _end_phase(job: Boost, team: Team, tree: Tree, phase: int) -> int:
    """Add up the shards' results, and return the next phase."""
    if phase in (PACK, PARTITION):
        _count_rows(job, team, tree)
    elif phase == SUM:
        _add_leaf_sums(job, team, tree)
    if phase == RESUME:
        phase, team.paused[0] = team.paused[0], DONE
    elif team.pauses and phase in (DERIVE, FIX, PACK, PARTITION, FILL, SUM):
        team.paused[0] = phase
        return DONE
    return _next_phase(job, team, tree, phase)
