"""Turn Python functions into CPU kernels, and their array arguments into pointers."""

from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuens_kernels.jit import source_digest


@cache
def compiled(function: Any, *variant: object) -> Any:
    """Return `function` as a kernel that runs without the GIL. It is compiled at its first call, and kept on disk.

    `variant` must tell apart all the argument types that it will get, because each needs a cache file of its own: two
    processes that add different types to one of Numba's files at the same time can swap their machine code.
    """
    named = FunctionType(function.__code__, function.__globals__)
    named.__qualname__ = "_".join(map(str, (function.__name__, *variant, source_digest())))
    kernel = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(named)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        kernel.enable_caching()
    return kernel


def _pointer_type(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        if kind.layout != "C":
            raise TypeError("kernels take C-contiguous arrays")
        return types.CPointer(kind.dtype)
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types([_pointer_type(field) for field in kind], kind.instance_class)
    return kind


def _pointer_value(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.BaseNamedTuple):
        fields = [_pointer_value(context, builder, f, builder.extract_value(value, i)) for i, f in enumerate(kind)]
        return context.make_tuple(builder, _pointer_type(kind), fields)
    return value


@intrinsic
def pointers(_: Any, argument: Any) -> Any:
    """Replace an array, or each array in a record, by its address. The kernel's caller keeps the arrays alive."""
    return _pointer_type(argument)(argument), lambda c, builder, s, args: _pointer_value(c, builder, argument, args[0])


@intrinsic
def words_at(_: Any, address: Any) -> Any:
    """Return an int64 pointer to a numeric address."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int64)(types.int64), build


@intrinsic
def prefetch(_: Any, pointer: Any, index: Any) -> Any:
    """Start to fetch pointer[index] into the cache."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        read_data_into_all_levels = map(cgutils.int32_t, (0, 3, 1))
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"),
            [address, *read_data_into_all_levels],
        )
        return context.get_dummy_value()

    return types.none(pointer, types.int64), build
