"""Declare kernels, and match their arguments to what they declare."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from gpuens_kernels.pointers import I32s, I64s, Int32, U8s, U16s, U32s

#: The types of one launch's arguments: np.dtype for a pointer, a NumPy scalar type, None, or (record class, Variant).
Variant = tuple[Any, ...]

_SCALARS: dict[Any, tuple[type, type]] = {  # what an annotation accepts, and what the kernel gets
    int: (int, np.int64),
    Int32: (int, np.int32),
    float: (float, np.float64),
    bool: (bool, np.bool_),
}
_C_TYPES = {"i64": int, "i64*": I64s, "i32*": I32s, "u32*": U32s, "u16*": U16s, "u8*": U8s}


@dataclass(frozen=True, eq=False)
class Kernel:
    """A Numba CUDA function, or the C++ source of a raw kernel."""

    name: str
    source: Callable[..., None] | str
    parameters: dict[str, Any]  # each name's annotation
    threads: int  # in a block: the usual number, and the most


#: Every kernel of the modules imported so far.
KERNELS: list[Kernel] = []


def kernel(threads: int) -> Callable[[Callable[..., None]], Kernel]:
    """Declare a Numba CUDA kernel. Its annotations are its signature."""

    def declare(function: Callable[..., None]) -> Kernel:
        KERNELS.append(Kernel(function.__name__, function, _fields(function), threads))
        return KERNELS[-1]

    return declare


def raw_kernel(name: str, threads: int, **constants: int) -> Kernel:
    """Declare the kernel in `name`.cu, whose parameter list is its signature. `constants` are defined for it."""
    text = Path(__file__).with_name(f"{name}.cu").read_text(encoding="utf-8")
    declared = re.findall(r"(\w+\*?)(?: __restrict__)? (\w+)[,)]", text.split(f" {name}(")[1].split("{")[0])
    prelude = "typedef long long i64; typedef unsigned long long u64; typedef unsigned u32; typedef unsigned char u8;\n"
    prelude += "typedef int i32; typedef unsigned short u16;\n"
    prelude += "".join(f"constexpr int {key} = {value};\n" for key, value in {**constants, "THREADS": threads}.items())
    KERNELS.append(Kernel(name, prelude + text, {field: _C_TYPES[kind] for kind, field in declared}, threads))
    return KERNELS[-1]


@cache
def _fields(owner: Any) -> dict[str, Any]:
    return {name: hint for name, hint in get_type_hints(owner, include_extras=True).items() if name != "return"}


def bind(kernel: Kernel, args: Sequence[Any], array_type: type, device: int) -> tuple[Variant, tuple[Any, ...]]:
    """Return the variant that `args` select, and their flat values. Raise TypeError unless they fit the kernel."""
    values: list[Any] = []
    return tuple(_bind(kernel.name, kernel.parameters, args, array_type, device, values)), tuple(values)


def _bind(
    owner: str, fields: dict[str, Any], given: Sequence[Any], array_type: Any, device: int, values: list[Any]
) -> Iterator[Any]:
    """Yield each argument's type, and append it, or a record's fields, to `values`."""
    if len(given) != len(fields):
        raise TypeError(f"{owner} takes {', '.join(fields)}; got {len(given)} arguments")
    for (name, hint), value in zip(fields.items(), given, strict=True):
        optional, kind, scalar, dtypes = _meaning(hint)
        if value is None and optional:
            values.append(None)  # a null pointer, which the kernel never reads
            yield None
        elif scalar and isinstance(value, scalar):
            values.append(scalar[1](value))
            yield scalar[1]
        elif isinstance(value, array_type) and _is_plain(value, dtypes, device):
            values.append(value)
            yield value.dtype
        elif isinstance(value, tuple) and isinstance(kind, type) and isinstance(value, kind):
            yield kind, tuple(_bind(f"{owner}: {name}", _fields(kind), value, array_type, device, values))
        else:
            raise TypeError(f"{owner}: {name} must be {hint}, contiguous and on GPU {device} if an array")


def _is_plain(array: Any, dtypes: tuple[type, ...], device: int) -> bool:
    return array.dtype.type in dtypes and array.flags.c_contiguous and (array.size == 0 or array.device.id == device)


@cache
def _meaning(hint: Any) -> tuple[bool, Any, tuple[type, type] | None, tuple[type, ...]]:
    """Return whether an annotation allows None, what else it allows, and that as a scalar or as an array's dtypes."""
    optional = get_origin(hint) in (Union, UnionType)
    if optional:
        (hint,) = set(get_args(hint)) - {NoneType}
    is_array = get_origin(hint) is Annotated and hint not in _SCALARS
    return optional, hint, _SCALARS.get(hint), get_args(hint)[1:] if is_array else ()
