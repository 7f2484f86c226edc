"""Operations of a whole warp. All 32 lanes must call them together."""

from numba import cuda, int32, int64, uint32

from gpuens_kernels.cuda.device import lane
from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s, U32s
from gpuens_kernels.rules.bits import count_ones
from gpuens_kernels.rules.memory import atomic_add

_ALL = 0xFFFFFFFF


@inline
def sync_warp() -> None:
    """Make each lane's writes to shared memory visible to the others."""
    cuda.syncwarp(_ALL)


@inline
def ballot(condition: bool) -> int:
    return int64(uint32(cuda.ballot_sync(_ALL, condition)))


@inline
def lowest_bit(bits: int) -> int:
    """Return the position of the lowest set bit among 32, or 32 if there is none."""
    return count_ones(uint32(~bits & (bits - 1)))


@inline
def lanes_before(bits: int) -> int:
    """Count the bits of a ballot that belong to lower lanes."""
    return count_ones(uint32(bits) & uint32(cuda.lanemask_lt()))


@inline
def from_lane(value: int, source: int) -> int:
    return cuda.shfl_sync(_ALL, value, int32(source))


@inline
def warp_sum(value: int) -> int:
    for step in range(5):
        value += cuda.shfl_xor_sync(_ALL, value, int32(1 << step))
    return value


@inline
def warp_max(value: float) -> float:
    for step in range(5):
        other = cuda.shfl_xor_sync(_ALL, value, int32(1 << step))
        value = other if other > value else value
    return value


@inline
def warp_min(value: int) -> int:
    """Return the least of 32-bit values."""
    least = int32(value)
    for step in range(5):
        least = min(least, cuda.shfl_xor_sync(_ALL, least, int32(1 << step)))
    return least


@inline
def running_sum(value: int) -> int:
    """Return the sum over this lane and the lower ones."""
    for step in range(5):
        lower = cuda.shfl_up_sync(_ALL, value, int32(1 << step))
        value += lower if lane() >= 1 << step else 0
    return value


@inline
def reserve(counters: I64s | U32s, index: int, count: int) -> int:
    """Add to a counter once for the warp, and give every lane the old value."""
    first = 0
    if lane() == 0:
        first = int64(atomic_add(counters, index, count))
    return from_lane(first, 0)
