"""Python's operators for vectors of float64, so that a rule written for one number can work on several rows."""

import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic, overload

from gpuens_kernels.cpu.simd import Vector, splat


def _define(symbol: Callable[..., Any], operation: Callable[[Any, Any, Any], Any]) -> None:
    """The right operand may be a number."""

    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, signature, args: operation(builder, *args)

    @overload(symbol, jit_options={"forceinline": True, "no_cfunc_wrapper": True})
    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba wants the signature of the lambdas
        if isinstance(a, Vector):
            return (lambda a, b: apply(a, b)) if isinstance(b, Vector) else lambda a, b: apply(a, splat(a, b))
        return None


_define(operator.add, lambda builder, a, b: builder.fadd(a, b))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b))
# A comparison gives 1.0 or 0.0.
_define(operator.gt, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), a.type))
_define(operator.le, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<=", a, b), a.type))


@intrinsic(prefer_literal=True)
def as_vectors(_: Any, pointer: Any, lanes: Any) -> Any:
    """Return a pointer to vectors. The address must be a multiple of their size."""
    kind = types.CPointer(Vector(pointer.dtype, lanes.literal_value))
    return kind(pointer, lanes), lambda context, builder, s, args: builder.bitcast(
        args[0], context.get_value_type(kind)
    )


@intrinsic
def add_truncated(_: Any, totals: Any, index: Any, vector: Any) -> Any:
    """Add `int(vector)` to a vector of int64."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.gep(args[0], [args[1]])
        builder.store(builder.add(builder.load(address), builder.fptosi(args[2], totals.dtype.llvm)), address)
        return context.get_dummy_value()

    return types.none(totals, types.int64, vector), build
