"""Everything that growth reads, as the one record that the kernels of both devices receive."""

from typing import NamedTuple

from gpuens_kernels.interface import Codes
from gpuens_kernels.pointers import F64s, I32s, I64s, Int32


class Extras(NamedTuple):
    """Options that every candidate cut must look at. A fit without them is compiled without them."""

    min_weight_fraction: float
    monotonic: bool
    directions: I32s  # [n_columns] if monotonic
    logarithmic: bool  # Poisson deviance or, for planes of classes, entropy


class Planes(NamedTuple):
    """See `Statistics`."""

    size: Int32
    owners: I32s
    amounts: I64s


class Job(NamedTuple):
    """One call of `Backend.grow`. The fields that may be None select the code to compile: see `jit.choice`."""

    codes: Codes
    targets: F64s
    centres: F64s
    unit: float
    gain_scale: float
    n_outputs: Int32
    n_classes: Int32
    n_columns: Int32
    slots_per_row: Int32  # a tree has fewer nodes than this for each of its rows
    seed: int
    first_tree: int
    n_draws: Int32
    pastes: bool
    max_repeats: int
    balances: bool
    class_factors: F64s  # [trees, n_classes] if it balances
    max_depth: Int32
    min_split: Int32  # rows that a node needs before it can be split
    min_leaf: Int32
    min_gain: float
    surveys: bool
    n_kept: int  # 0 if any node may split
    kept: I64s
    max_features: Int32  # at most n_varying
    features_for_two: Int32  # that a node of two rows tries
    n_varying: Int32
    n_views: Int32
    varying: I32s  # [n_views, n_varying]  the columns of the features that are not constant
    n_steps: Int32
    steps: I32s  # the numbers up to n_varying that share no factor with it
    extras: Extras | None
    many_classes: bool | None  # rows have the form of classes
    planes: Planes | None  # or that of planes, which always has `extras`
    medians: bool | None  # planes are scored by absolute error
    random_cuts: bool | None
    sparse: bool | None
    logs: F64s | None  # gain.weight_log_weight of small weights, for the entropy of pairs and classes
