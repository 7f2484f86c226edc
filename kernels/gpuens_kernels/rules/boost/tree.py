"""The memory of a boosting run, and of one tree in it. A *lane* holds one of the trees that grow together.

A leaf has a *part* for each output that it adds to. A tree of several parts is the only one in its round, so it is in
lane 0.

Records are int64 words. Those marked (f) hold a float64, and are read through `reals`.
"""

from typing import NamedTuple

from numba import float64, int64

from gpuens_kernels.boosting import Problem, Shape
from gpuens_kernels.interface import Codes
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import F64s, I32s, I64s, Int32
from gpuens_kernels.rules.memory import offset, reinterpret
from gpuens_kernels.rules.table import is_sparse

#: The clock: the round, and the place in the batch and the output of lane 0's tree.
ROUND, PLACE, FIRST_OUTPUT = range(3)

#: A tree's state, which starts as zeros. Its rows' pairs: the largest magnitudes (f), and sums in fixed point.
MAX_G, MAX_H, SUM_G, SUM_H, SUM_EXPONENTS, N_NONZERO = range(6)
#: Its histograms: whether cells are packed, and the bits that packing drops.
PACKED, SHIFT_G, SHIFT_H = range(6, 9)
#: Its growth. Slots hold histograms; entries are the nodes that split in this wave.
N_NODES, N_SPLITS, N_ENTRIES, N_PENDING, N_RANKED, N_ORDERED, N_FREE, N_HELD, N_TILES = range(9, 18)
#: Huber's delta (f). The round's largest loss (f), and its losses and weights in and out of the sample.
DELTA, MAX_LOSS, LOSS_IN, LOSS_OUT, WEIGHT_IN, WEIGHT_OUT = range(18, 24)
#: In a symmetric tree: the first node of the level that is being split, and the feature that cuts it.
LEVEL_START, LEVEL_POSITION = range(24, 26)
STATE_WORDS = 26

#: A node. IDLE counts the splits just above it that gained nothing. Its value lies between LOWER (f) and UPPER (f).
PARENT, DEPTH, KEY, ROWS, BEGIN, SLOT, IDLE, LOWER, UPPER = range(9)
#: Its best split: the gain (f), or −1; the column; the last bin on the left; whether missing values go left; and the
#: bound (f) between its children; and the cut as a real number (f).
GAIN, COLUMN, CUT, TURN, MIDDLE, THRESHOLD = range(9, 15)
#: The CUT of a node that sends every row left, because its level's cut does not suit it.
PASSES = 255
#: Its left child, or 0; whether the finished tree has that split; and its order under a limit on leaves.
CHILD, KEPT, RANK, PROMISE = range(15, 19)
#: A finished leaf's hessian (f). A finished GAIN is in real units, and a leaf's is its squared error.
COVER = 19
#: On a GPU, those of its ROWS that this booster has.
OWN_ROWS = 20
NODE_WORDS = 21
#: Node 0 splits all rows into the sample, which is the root, and the rest.
ROOT, UNSAMPLED = 1, 2

#: An entry: its node; the slots of its smaller and larger child; whether the latter holds the node's own histogram.
NODE, SMALL_SLOT, LARGE_SLOT, SUBTRACTS, FIRST_TILE = range(5)
ENTRY_WORDS = 5
#: One feature's best cut: the jittered gain (f); the feature's place in the node's draw, or −1; and the *turned bin*,
#: which is the last bin on the left, plus 256 if missing values go left.
CUT_GAIN, CUT_PLACE, CUT_TURNED = range(3)
CUT_WORDS = 3
#: A leaf's sums. The last two are for classic boosting.
LEAF_G, LEAF_H, LEAF_ROWS, LEAF_DIVISOR, LEAF_SQUARES = range(5)
LEAF_WORDS = 5
#: From one column's cells to the next. At 256, all columns' first bins would compete for one set of a CPU's cache.
CELLS = 264


class Sizes(NamedTuple):
    n_lanes: Int32  # divides the outputs
    n_parts: Int32
    capacity: int  # nodes of a tree
    wave: Int32  # the most entries
    n_slots: Int32  # beyond two for each entry, these are held for nodes that wait
    held_rows: int  # a smaller node holds no slot
    width: Int32  # of a histogram, in CELLS; on a GPU, dense columns up to a multiple of 4
    n_planes: Int32  # the most that a histogram needs, for all parts
    digit_bits: Int32  # of a quantile, found in one pass; 0 if the loss needs none


class Boost(NamedTuple):
    """One run. From `pairs` on, each array has a part for each lane."""

    codes: Codes
    n_bins: I32s  # [n_columns]
    n_varying: Int32
    varying: I32s  # a feature's *position* is its place in this list of columns
    homes: I32s  # [n_varying]  where each one's cells start in a plane
    problem: Problem
    shape: Shape
    sizes: Sizes
    clock: I64s
    scores: F64s  # [n_outputs, n_rows]
    normalisers: F64s  # [n_rows]  for SOFTMAX: ln Σ e**score
    given: F64s  # [2, n_outputs, n_rows]  for GIVEN
    states: I64s  # [trees in a batch, STATE_WORDS]
    nodes: I64s  # [trees in a batch, capacity, NODE_WORDS]
    values: F64s  # [trees in a batch, capacity, n_parts]  what the leaves add
    pairs: I64s  # [n_parts, 2, n_rows]  weighted gradients and hessians, in the forms of rows.py; 0 if not sampled
    leaves: I32s  # [n_rows]
    cells: I64s  # [n_slots, n_planes, width, CELLS]
    entries: I64s  # [wave, ENTRY_WORDS]
    cuts: I64s  # [wave, 2, n_varying, CUT_WORDS]
    queues: I32s  # [2 × capacity + n_slots]  pending nodes, ordered nodes and free slots
    sums: I64s  # [n_parts, capacity, LEAF_WORDS]
    tallies: I64s  # [n_parts, capacity, 2**digit_bits + 2]  for quantiles


class Tree(NamedTuple):
    """A tree, and one of its parts."""

    lane: int
    part: int
    output: int
    state: I64s
    nodes: I64s
    values: F64s
    pairs: I64s
    scores: F64s


@inline
def reals(words: I64s) -> F64s:
    return reinterpret(words, float64)


@inline
def tree_at(job: Boost, lane: int) -> Tree:
    output, n_rows = job.clock[FIRST_OUTPUT] + lane, job.codes.n_rows
    index = job.clock[PLACE] + lane
    state, nodes = offset(job.states, index * STATE_WORDS), offset(job.nodes, index * job.sizes.capacity * NODE_WORDS)
    values = offset(job.values, index * job.sizes.capacity * job.sizes.n_parts)
    pairs, scores = offset(job.pairs, 2 * lane * n_rows), offset(job.scores, output * n_rows)
    return Tree(int64(lane), int64(0), output, state, nodes, values, pairs, scores)


@inline
def part_of(job: Boost, tree: Tree, part: int) -> Tree:
    """Go from a tree's first part to any."""
    pairs, scores = offset(tree.pairs, 2 * part * job.codes.n_rows), offset(tree.scores, part * job.codes.n_rows)
    values = offset(tree.values, part)
    return Tree(tree.lane, int64(part), tree.output + part, tree.state, tree.nodes, values, pairs, scores)


@inline
def node_at(tree: Tree, node: int) -> I64s:
    return offset(tree.nodes, node * NODE_WORDS)


@inline
def entry_at(job: Boost, tree: Tree, entry: int) -> I64s:
    return offset(job.entries, (tree.lane * job.sizes.wave + entry) * ENTRY_WORDS)


@inline
def cut_at(job: Boost, tree: Tree, entry: int, side: int, position: int) -> I64s:
    return offset(job.cuts, ((2 * (tree.lane * job.sizes.wave + entry) + side) * job.n_varying + position) * CUT_WORDS)


@inline
def plane_size(job: Boost) -> int:
    return CELLS * job.sizes.width


@inline
def all_planes(job: Boost, tree: Tree) -> int:
    """Return the planes of this tree's histograms."""
    return job.sizes.n_planes - job.sizes.n_parts * tree.state[PACKED]


@inline
def slot_at(job: Boost, tree: Tree, slot: int) -> I64s:
    """A lane's slots lie close, so that packed trees never touch half of their memory. Sparse ones stay put."""
    stride = job.sizes.n_planes if is_sparse(job.codes) else all_planes(job, tree)
    plane = tree.lane * job.sizes.n_slots * job.sizes.n_planes + slot * stride
    return offset(job.cells, plane * plane_size(job))


@inline
def tick(job: Boost) -> None:
    """Move on to the next trees."""
    job.clock[PLACE] += job.sizes.n_lanes
    job.clock[FIRST_OUTPUT] += job.sizes.n_lanes * job.sizes.n_parts
    if job.clock[FIRST_OUTPUT] == job.problem.n_outputs:
        job.clock[FIRST_OUTPUT] = 0
        job.clock[ROUND] += 1
