"""Pointer arithmetic for compiled code."""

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
