"""Join columns of few values into one byte, so that a row takes fewer additions. The model is the same.

A *bundle* is one column as it is, or several whose combinations number at most 255. Histograms have cells for each
bundle. After those come the joined columns' own, which are worked out from them.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuens_kernels.cpu.compiler import compiled
from gpuens_kernels.interface import Table
from gpuens_kernels.pointers import I32s, U8s
from gpuens_kernels.rules.boost.tree import CELLS
from gpuens_kernels.rules.codes import MISSING, N_BINS

_FEW_BINS = 64
_FEWEST_ROWS = 4096  # with fewer, the cells cost more than the rows
_TRIED = 3  # recent bundles that a column may join
_LINE = 8  # cells
_BUNDLE_COST, _COLUMN_COST = 150, 40  # in cells


class Bundles(NamedTuple):
    size: int
    stride: int
    codes: U8s  # [n_rows, stride]
    n_codes: I32s  # [size]
    first_strands: I32s  # [size + 1]  a *strand* is one varying column of a bundle
    positions: I32s  # [strands]  in `Table.varying`
    usual_bins: I32s  # [strands]  the bin that most codes stand for; −1 if the bundle is the column itself
    first_others: I32s  # [strands + 1]
    others: U8s  # [any, 2]  each of the other codes, and its bin
    first_owned: I32s  # [team size + 1]  the bundles that each member searches


class _Bundle(NamedTuple):
    codes: np.ndarray  # [n_rows]
    positions: list[int]
    bins: np.ndarray  # [n_codes, strands]


def _join(first: np.ndarray, second: np.ndarray, joined: np.ndarray, pairs: np.ndarray, numbers: np.ndarray) -> int:
    """Number the pairs of two columns as they appear. Return how many there are, or 0 if they are too many."""
    count = 0
    for row in range(len(first)):
        pair = np.uint16(np.int64(first[row]) << 8 | second[row])
        if numbers[pair] == 0:
            if count == N_BINS:
                return 0
            pairs[count], count = pair, count + 1
            numbers[pair] = count
        joined[row] = numbers[pair] - 1
    return count


def _group(table: Table, joins: bool) -> list[_Bundle]:
    bundles: list[_Bundle] = []
    open_ones: list[int] = []
    for position, column in enumerate(table.varying.tolist()):
        own, is_small = (
            table.by_column[column],
            joins and table.n_bins[column] <= _FEW_BINS and table.codes.n_rows >= _FEWEST_ROWS,
        )
        for index in open_ones[: -_TRIED - 1 : -1] if is_small else ():
            earlier, joined, pairs = bundles[index], np.empty_like(own), np.empty(N_BINS, np.uint16)
            if count := compiled(_join)(earlier.codes, own, joined, pairs, np.zeros(2**16, np.uint8)):
                bins = np.column_stack([earlier.bins[pairs[:count] >> 8], pairs[:count] & 255])
                bundles[index] = _Bundle(joined, [*earlier.positions, position], bins)
                break
        else:
            open_ones += [len(bundles)] * bool(is_small)
            bundles.append(_Bundle(own, [position], np.arange(256)[:, None]))
    return bundles


def _shares(n_codes: Any, n_strands: Any, n_members: int) -> np.ndarray:
    """Return `Bundles.first_owned`."""
    costs = np.append(0, np.cumsum(_BUNDLE_COST + np.asarray(n_codes) + _COLUMN_COST * np.asarray(n_strands)))
    return np.abs(costs - np.linspace(0, costs[-1], n_members + 1)[:, None]).argmin(axis=1).astype(np.int32)


def sparse_bundles(table: Table, n_members: int) -> Bundles:
    """Each column is its own, and there are no codes."""
    n_codes, numbers = table.n_bins[table.varying], np.arange(len(table.varying) + 1, dtype=np.int32)
    none, others, owned = numbers[:0], np.empty((0, 2), np.uint8), _shares(n_codes, 1, n_members)
    return Bundles(len(n_codes), 0, table.codes.coarse, n_codes, numbers, numbers[:-1], none, none, others, owned)


def make_bundles(table: Table, n_members: int, joins: bool) -> Bundles:
    bundles, codes = _group(table, joins), table.codes.coarse
    if len(bundles) < len(table.n_bins):
        codes = np.empty((table.codes.n_rows, len(bundles)), np.uint8)
        for index, bundle in enumerate(bundles):
            codes[:, index] = bundle.codes
    n_codes, usual_bins, others = [], [], [np.empty((0, 2), int)]
    for _, positions, bins in bundles:
        n_codes.append(len(bins) if positions[1:] else table.n_bins[table.varying[positions[0]]])
        for own in bins.T:
            usual_bins.append(np.bincount(own).argmax() if positions[1:] else -1)
            unusual = np.flatnonzero((own != usual_bins[-1]) & bool(positions[1:]))
            others.append(np.column_stack([unusual, own[unusual]]))
    sizes = [len(bundle.positions) for bundle in bundles]
    return Bundles(
        size=len(bundles),
        stride=codes.shape[1],
        codes=codes,
        n_codes=np.array(n_codes, np.int32),
        first_strands=np.cumsum([0, *sizes], dtype=np.int32),
        positions=np.array([position for bundle in bundles for position in bundle.positions], np.int32),
        usual_bins=np.array(usual_bins, np.int32),
        first_others=np.cumsum(list(map(len, others)), dtype=np.int32),
        others=np.concatenate(others).astype(np.uint8),
        first_owned=_shares(n_codes, sizes, n_members),
    )


def find_homes(table: Table, bundles: Bundles) -> tuple[np.ndarray, int]:
    """Return `Boost.homes` and `Sizes.width`. Joined columns lie side by side, and so do their missing values."""
    homes, block, used = np.empty(len(table.varying), int), bundles.size - 2, MISSING
    for bundle, positions in enumerate(np.split(bundles.positions, bundles.first_strands[1:-1])):
        homes[positions], used = CELLS * bundle, -(-used // _LINE) * _LINE
        for position in positions.tolist() if len(positions) > 1 else ():
            n_bins = int(table.n_bins[table.varying[position]])
            block, used = (block + 2, 0) if used + n_bins > MISSING else (block, used)
            homes[position], used = CELLS * block + used, used + n_bins
    return homes, max(block + 2, 1)
