"""Read `Codes`, dense or sparse. Which they are is known when a kernel is compiled."""

from typing import Any

from numba import int32, int64

from gpuens_kernels.interface import Codes
from gpuens_kernels.jit import choice, inline
from gpuens_kernels.pointers import F64s
from gpuens_kernels.rules.memory import offset


@inline
def find_entry(sparse: Any, row: int, column: int) -> int:
    """Return a cell's place among the entries, or −1 for a gap."""
    place, end = sparse.starts[row], sparse.starts[row + 1]
    count = int32(end - place)
    while count > 1:
        half = int32(count >> 1)
        place, count = place + half * (sparse.columns[place + half] <= column), int32(count - half)
    return place if place < end and sparse.columns[place] == column else -1


@inline
def _sparse_code(codes: Any, row: int, column: int) -> int:
    place = find_entry(codes.sparse, row, column)
    return int64(codes.sparse.codes[place] if place >= 0 else codes.sparse.zeros[column])


is_sparse = choice(lambda codes: False, sparse=lambda codes: True)
#: (codes, row, column) -> a cell's bin, and its position inside the bin.
coarse_at = choice(
    lambda codes, row, column: int64(codes.coarse[row * codes.stride + column]),
    sparse=lambda codes, row, column: _sparse_code(codes, row, column) >> 8,
)
fine_at = choice(
    lambda codes, row, column: int64(codes.fine[column * codes.n_rows + row]),
    sparse=lambda codes, row, column: _sparse_code(codes, row, column) & 255,
)
#: (codes, column) -> where its bins start in `centres` and `next_wide`.
first_bin = choice(lambda codes, column: column * 256, sparse=lambda codes, column: codes.sparse.first_bins[column])


@inline
def column_knots(codes: Codes, column: int) -> F64s:
    return offset(codes.knots, (first_bin(codes, column) << codes.knot_bits) + column)


@inline
def cell_of_entry(sparse: Any, entry: int) -> int:
    """Return an entry's cell in a histogram. A column's first is for missing values, and cell 0 is spare."""
    return sparse.first_bins[sparse.columns[entry]] + ((sparse.codes[entry] >> 8) + 1 & 255)
