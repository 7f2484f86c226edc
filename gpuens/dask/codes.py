"""The tasks that bin whole columns, and that put their codes together again."""

from typing import NamedTuple

import numpy as np

from gpuens_kernels.cpu.binning import bin_table, fill_rows
from gpuens_kernels.interface import Table, ValueOutOfRange
from gpuens_kernels.plan import empty_codes


class Binned(NamedTuple):
    """Some columns of the matrix. Their table has no row-major codes."""

    places: np.ndarray
    table: Table


def bin_piece(piece: dict[int, np.ndarray], rows: np.ndarray | None, max_bins: int | None, all_columns: int) -> Binned:
    places = np.array(sorted(piece))
    try:
        table = bin_table(np.array([piece[place] for place in places]).T, rows, max_bins, 1, all_columns)
    except ValueOutOfRange as error:
        raise ValueOutOfRange(int(places[error.args[0]])) from None
    return Binned(places, table._replace(codes=table.codes._replace(coarse=np.empty((0, 0), np.uint8))))


def some_rows(binned: Binned, begin: int, end: int) -> Binned:
    codes, by_column = binned.table.codes, binned.table.by_column[:, begin:end].copy()
    codes = codes._replace(n_rows=by_column.shape[1], fine=codes.fine[:, begin:end].copy())
    return binned._replace(table=binned.table._replace(codes=codes, by_column=by_column))


def whole_table(pieces: list[Binned]) -> Table:
    first, n_columns = pieces[0].table.codes, sum(len(piece.places) for piece in pieces)
    codes = empty_codes(
        np, first.n_rows, n_columns, n_columns, None if first.has_fine else first.max_bins, first.knot_bits
    )
    by_column, n_bins = np.empty((n_columns, first.n_rows), np.uint8), np.empty(n_columns, np.int32)
    for places, table in pieces:
        by_column[places], n_bins[places] = table.by_column, table.n_bins
        for name in "fine", "knots", "centres", "next_wide":
            getattr(codes, name)[places] = getattr(table.codes, name)
    fill_rows(codes, by_column, 1)
    varying = np.sort(np.concatenate([places[table.varying] for places, table in pieces]))
    return Table(codes, varying.astype(np.int32), n_bins, by_column)
