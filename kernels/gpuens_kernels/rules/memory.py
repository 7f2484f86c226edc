"""Pointer arithmetic and atomics for compiled code."""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic
def offset(_: Any, pointer: Any, count: Any) -> Any:
    """Return the pointer that lies `count` elements on."""
    return pointer(pointer, types.int64), lambda c, builder, s, args: builder.gep(args[0], [args[1]])


@intrinsic
def reinterpret(_: Any, pointer: Any, scalar: Any) -> Any:
    """Return the same address as a pointer to another type, such as `numba.uint32`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(scalar.instance_type)(pointer, scalar), build


def atomic(operation: str, ordering: str = "monotonic") -> Any:
    @intrinsic
    def apply(_: Any, pointer: Any, index: Any, operand: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.atomic_rmw(operation, builder.gep(args[0], [args[1]]), args[2], ordering)

        return pointer.dtype(pointer, types.int64, pointer.dtype), build

    return apply


#: (pointer, index, operand) -> the old value. `cuda.atomic` does not take pointers.
atomic_add, atomic_min, atomic_max = atomic("add"), atomic("min"), atomic("max")
