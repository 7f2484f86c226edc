"""Short vectors for CPU kernels. They are plain LLVM vectors, so they suit any processor."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model


class Vector(types.Type):
    """The Numba type of `lanes` numbers."""

    def __init__(self, scalar: Any, lanes: int) -> None:
        self.scalar, self.lanes = scalar, lanes
        super().__init__(f"Vector({scalar}, {lanes})")

    @property
    def llvm(self) -> Any:
        floats = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}
        return ir.VectorType(floats.get(self.scalar, ir.IntType(self.scalar.bitwidth)), self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _address(builder: Any, pointer: Any, index: Any, vector: Vector) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), vector.llvm.as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, pointer: Any, index: Any, lanes: Any) -> Any:
    """Read pointer[index:index + lanes], for a constant number of lanes."""
    vector = Vector(pointer.dtype, lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(builder, args[0], args[1], vector), align=1)

    return vector(pointer, types.int64, lanes), build


@intrinsic
def store(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    """Write a vector at pointer[index]."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(builder, args[0], args[1], vector), align=1)
        return context.get_dummy_value()

    return types.none(pointer, types.int64, vector), build


@intrinsic
def splat(_: Any, like: Any, number: Any) -> Any:
    """Return a vector of the type of `like` with `number` in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(like.llvm(None), args[1], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), like.lanes)(None))

    return like(like, like.scalar), build


def _lanewise(operation: Callable[[Any, Any, Any, Any], Any]) -> Any:
    """Make an intrinsic of two vectors from `operation(builder, compare, a, b)`."""

    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return operation(
                builder, builder.icmp_unsigned if a.scalar in types.unsigned_domain else builder.icmp_signed, *args
            )

        return a(a, a), build

    return apply


add = _lanewise(lambda builder, compare, a, b: builder.add(a, b))
add_floats = _lanewise(lambda builder, compare, a, b: builder.fadd(a, b))
subtract = _lanewise(lambda builder, compare, a, b: builder.sub(a, b))
multiply = _lanewise(lambda builder, compare, a, b: builder.mul(a, b))
minimum = _lanewise(lambda builder, compare, a, b: builder.select(compare("<", a, b), a, b))
maximum = _lanewise(lambda builder, compare, a, b: builder.select(compare(">", a, b), a, b))
#: −1 in the lanes where a < b, else 0.
less = _lanewise(lambda builder, compare, a, b: builder.sext(compare("<", a, b), a.type))


bitwise_and = _lanewise(lambda builder, compare, a, b: builder.and_(a, b))
bitwise_or = _lanewise(lambda builder, compare, a, b: builder.or_(a, b))
bitwise_xor = _lanewise(lambda builder, compare, a, b: builder.xor(a, b))


@intrinsic
def shift_in_greater(_: Any, bits: Any, a: Any, b: Any) -> Any:
    """Return 2 × bits + (a > b), for floats a and b."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(builder.add(args[0], args[0]), builder.sext(builder.fcmp_ordered(">", *args[1:]), bits.llvm))

    return bits(bits, a, a), build


@intrinsic
def widen(_: Any, vector: Any, like: Any) -> Any:
    """Convert unsigned lanes to the wider type of `like`."""
    return like(vector, like), lambda c, builder, s, args: builder.zext(args[0], like.llvm)


@intrinsic
def interleave(_: Any, a: Any, b: Any) -> Any:
    """Return a[0], b[0], a[1], b[1], ..."""
    lanes = ir.VectorType(ir.IntType(32), 2 * a.lanes)([i // 2 + i % 2 * a.lanes for i in range(2 * a.lanes)])
    return Vector(a.scalar, 2 * a.lanes)(a, a), lambda c, builder, s, args: builder.shuffle_vector(*args, lanes)


@intrinsic
def running_sums(_: Any, vector: Any) -> Any:
    """Return a[0], a[0] + a[1], ..."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, lanes = args[0], vector.lanes
        for shift in (1 << step for step in range(lanes.bit_length() - 1)):
            earlier = ir.VectorType(ir.IntType(32), lanes)(list(range(lanes - shift, 2 * lanes - shift)))
            sums = builder.add(sums, builder.shuffle_vector(vector.llvm(None), sums, earlier))
        return sums

    return vector(vector), build


@intrinsic
def lane_numbers(_: Any, like: Any) -> Any:
    """Return 0, 1, 2, ... in the type of `like`."""
    return like(like), lambda c, b, s, a: like.llvm(list(range(like.lanes)))


@intrinsic
def element(_: Any, vector: Any, lane: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, builder.extract_element(*args), vector.scalar, types.int64)

    return types.int64(vector, types.int64), build


def _reduction(name: str) -> Any:
    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = ir.FunctionType(vector.llvm.element, [vector.llvm])
            symbol = f"llvm.vector.reduce.{name}.v{vector.lanes}i{vector.scalar.bitwidth}"
            result = builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), args)
            return context.cast(builder, result, vector.scalar, types.int64)

        return types.int64(vector), build

    return reduce


#: The least and the greatest lane of an unsigned vector.
smallest, largest = _reduction("umin"), _reduction("umax")


@intrinsic
def nonzero_bits(_: Any, vector: Any) -> Any:
    """Return an integer whose bit i tells whether lane i is not zero."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.icmp_unsigned("!=", args[0], vector.llvm(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(vector.lanes)), ir.IntType(64))

    return types.int64(vector), build


@intrinsic
def greater_bits(_: Any, a: Any, b: Any) -> Any:
    """Return an integer whose bit i tells whether a[i] > b[i], for floats."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered(">", *args), ir.IntType(a.lanes))

    return types.Integer.from_bitwidth(a.lanes, signed=False)(a, a), build


@intrinsic
def add_where(_: Any, a: Any, b: Any, bits: Any) -> Any:
    """Return a, plus b in the lanes whose bit is set."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.bitcast(args[2], ir.VectorType(ir.IntType(1), a.lanes))
        return builder.select(flags, builder.add(args[0], args[1]), args[0])

    return a(a, a, types.Integer.from_bitwidth(a.lanes, signed=False)), build
