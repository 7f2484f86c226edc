"""Turn Python functions into CPU kernels."""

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


@intrinsic
def opaque(_: Any, number: Any) -> Any:
    """Hide how an outer loop's counter moves. LLVM would test an inner loop's arrays for overlap once, over all turns
    of the outer loop, and take the scalar path if one turn's output lies between another's."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.asm(ir.FunctionType(args[0].type, [args[0].type]), "", "=r,0", args, side_effect=False)

    return types.int64(types.int64), build
