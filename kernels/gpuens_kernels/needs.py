"""The least memory, in bytes, that the parts of a fit take on a GPU. docs/large.md gives these as formulas."""

from typing import Any

from gpuens_kernels.boost_plan import histogram_width, plain_sizes, slot_bytes, with_waves
from gpuens_kernels.boosting import GIVEN, Problem, Shape
from gpuens_kernels.plan import is_thin, knot_bits_for, row_stride
from gpuens_kernels.rules.boost.tree import CUT_WORDS, NODE_WORDS, Sizes

COLUMN_COPIES = 6  # while it is binned: as sent, transposed, with some rows left out, and thrice to be sorted
_TREE_ROW = 54  # of a tree: its entries, and sampling
_TREE_SLOT = 53  # the node, its mark and rank, and two batches of packed nodes
_MARGIN = 1.25  # for small arrays, and for the allocator's rounding
_LEAST = 2**17


def dense_codes(n_rows: int, n_columns: int, max_bins: int | None) -> int:
    tables = 256 * (9 + (8 << knot_bits_for(n_rows, n_columns, max_bins)))
    return (n_rows + 16) * row_stride(n_columns) + n_columns * (n_rows * (not max_bins) + tables)


def _sparse_bins(X: Any) -> int | None:
    """Return the most that there can be."""
    return min(X.nnz + 3 * X.shape[1], 256 * X.shape[1]) if is_thin(X) else None


def sparse_codes(X: Any, max_bins: int | None) -> int:
    per_bin = 9 * (not max_bins) + (8 << knot_bits_for(X.shape[0], X.shape[1], max_bins))
    return 6 * X.nnz + 8 * X.shape[0] + 18 * X.shape[1] + per_bin * (_sparse_bins(X) or 0)


def _in_all(X: Any, n_rows: int, max_bins: int | None, working: int) -> int:
    if is_thin(X):
        return int(_MARGIN * (sparse_codes(X, max_bins) + working)) + _LEAST
    binning = 8 * COLUMN_COPIES * X.shape[0]
    return int(_MARGIN * (dense_codes(n_rows, X.shape[1], max_bins) + max(binning, working))) + _LEAST


def forest_tree(n_rows: int, slots_per_row: int, n_columns: int) -> int:
    return (_TREE_ROW + _TREE_SLOT * slots_per_row) * n_rows + 12 * n_columns


def forest(X: Any, n_rows: int, n_outputs: int) -> int:
    """Return what a fit of `n_rows` of X needs in all."""
    tree = forest_tree(n_rows, 2 + n_outputs * (n_outputs > 1), X.shape[1])
    return _in_all(X, n_rows, None, tree + (20 + 16 * n_outputs) * n_rows + 40 * X.shape[1])


def boosting_rows(n_rows: int, stride: int, problem: Problem) -> int:
    """The bins again, the weights, and each output's targets and scores."""
    return (16 + stride + problem.n_outputs * (32 if problem.loss == GIVEN else 16)) * n_rows


def boosting_lane(sizes: Sizes, n_rows: int, n_columns: int) -> int:
    """Each of the trees that grow together."""
    node = 8 * (NODE_WORDS + sizes.n_parts * (9 + bool(sizes.digit_bits) * 2**sizes.digit_bits))
    cuts = 16 * sizes.wave * n_columns * CUT_WORDS
    return (12 + 16 * sizes.n_parts) * n_rows + sizes.n_slots * slot_bytes(sizes) + sizes.capacity * node + cuts


def booster(X: Any, n_rows: int, problem: Problem, shape: Shape) -> int:
    """Return what a fit of `n_rows` of X needs in all."""
    sizes = plain_sizes(histogram_width(X.shape[1], _sparse_bins(X)), problem, shape)
    lane = boosting_lane(with_waves(sizes, shape, problem.all_rows, 0, 1, 1), n_rows, X.shape[1])
    return _in_all(X, n_rows, 255, lane + boosting_rows(n_rows, row_stride(X.shape[1]) * (not is_thin(X)), problem))
