"""What a kernel knows of its place in the grid, and its shared memory."""

from typing import Any

from llvmlite import ir
from numba import cuda, int64, types, uint32
from numba.extending import intrinsic

from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.memory import atomic_add, offset, reinterpret

WARP = 32


@intrinsic
def shared_words(_: Any) -> Any:
    """Return the block's dynamic shared memory, as int64."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = builder.module.globals.get("shared_words")
        if memory is None:
            memory = ir.GlobalVariable(builder.module, ir.ArrayType(ir.IntType(64), 0), "shared_words", addrspace=3)
            memory.linkage, memory.align = "external", 16
        generic = builder.addrspacecast(memory, memory.value_type.as_pointer())
        return builder.bitcast(generic, context.get_value_type(signature.return_type))

    return types.CPointer(types.int64)(), build


@inline
def add_in_shared(cells: I64s, index: int, amount: int) -> None:
    """Add to an int64 in shared memory as two words with a carry: only 32-bit atomics are native there."""
    words = reinterpret(offset(cells, index), uint32)
    low, high = uint32(amount), uint32(amount >> 32)
    if low != 0:
        high = uint32(high + (uint32(atomic_add(words, 0, low) + low) < low))
    if high != 0:
        atomic_add(words, 1, high)


@inline
def thread() -> int:
    return int64(cuda.threadIdx.x & 1023)


@inline
def block_size() -> int:
    return int64(cuda.blockDim.x & 2047)


@inline
def block() -> int:
    return int64(cuda.blockIdx.x)


@inline
def n_blocks() -> int:
    return int64(cuda.gridDim.x)


@inline
def lane() -> int:
    return thread() & 31


@inline
def warp() -> int:
    return thread() >> 5


@inline
def n_warps() -> int:
    return block_size() >> 5


@inline
def grid_thread() -> int:
    return block() * block_size() + thread()


@inline
def grid_threads() -> int:
    return n_blocks() * block_size()


@inline
def grid_warp() -> int:
    return grid_thread() >> 5


@inline
def grid_warps() -> int:
    return grid_threads() >> 5
