"""Everything that growth reads, as the one record that the kernels of both devices receive."""

from typing import NamedTuple

from gpuens_kernels.interface import Codes
from gpuens_kernels.pointers import F64s, I32s, Int32


class Job(NamedTuple):
    """One call of `Backend.grow`. The fields that may be None select the code to compile: see `jit.either`."""

    codes: Codes
    targets: F64s
    centre: float
    unit: float
    gain_scale: float
    n_classes: Int32
    n_columns: Int32
    seed: int
    n_draws: Int32
    max_repeats: int
    max_depth: Int32
    min_split: Int32  # rows that a node needs before it can be split
    min_leaf: Int32
    max_features: Int32  # at most n_varying
    n_varying: Int32
    varying: I32s  # the columns that are not constant
    n_steps: Int32
    steps: I32s  # the numbers up to n_varying that share no factor with it
    min_weight_fraction: float | None
    many_classes: bool | None  # pairs are (weight, class)
    random_cuts: bool | None
    logs: F64s | None  # gain.weight_log_weight of small weights, for entropy
