"""Bit operations that Python lacks. Each is one LLVM instruction on either device."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuens_kernels.jit import inline


@intrinsic
def float_bits(_: Any, number: Any) -> Any:
    """Read a float64's bits as an int64."""
    return types.int64(types.float64), lambda c, builder, s, args: builder.bitcast(args[0], ir.IntType(64))


@intrinsic
def bits_float(_: Any, bits: Any) -> Any:
    """Read an int64's bits as a float64."""
    return types.float64(types.int64), lambda c, builder, s, args: builder.bitcast(args[0], ir.DoubleType())


@intrinsic
def leading_zeros(_: Any, word: Any) -> Any:
    """Count the zero bits above the highest one of an int64."""
    return types.int64(types.int64), lambda c, builder, s, args: builder.ctlz(args[0], ir.IntType(1)(0))


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    """Count the set bits of a uint32."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.ctpop(args[0]), ir.IntType(64))

    return types.int64(types.uint32), build


@intrinsic
def select(_: Any, condition: Any, when_true: Any, when_false: Any) -> Any:
    """Choose between two numbers without a branch, for conditions that no predictor could learn."""
    kind = types.unliteral(when_true)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return kind(types.boolean, kind, kind), build


@inline
def bit_length(number: int) -> int:
    """Return the bits needed to write a non-negative number."""
    return 64 - leading_zeros(number)


@inline
def power_of_two(exponent: int) -> float:
    """Return 2**exponent, for an exponent in the normal range."""
    return bits_float((exponent + 1023) << 52)


@inline
def float_below(number: float) -> float:
    """Return the largest float64 that is less than a finite `number`."""
    if number == 0.0:
        return -5e-324
    return bits_float(float_bits(number) + (-1 if number > 0.0 else 1))


@intrinsic
def single_bits(_: Any, number: Any) -> Any:
    """Round an int64 to a float32, and return the bits of that."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(builder.sitofp(args[0], ir.FloatType()), ir.IntType(32)), ir.IntType(64))

    return types.int64(types.int64), build


@intrinsic
def square_root(_: Any, number: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.call(
            builder.module.declare_intrinsic(
                "llvm.sqrt", [ir.DoubleType()], ir.FunctionType(ir.DoubleType(), [ir.DoubleType()])
            ),
            args,
        )

    return types.float64(types.float64), build


@inline
def clamp(number: float, lower: float, upper: float) -> float:
    return select(number < lower, lower, select(number > upper, upper, number))
