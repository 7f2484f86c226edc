"""Start a GPU and launch kernels on it. This is the only module that imports CuPy, and it does so on demand."""

import ctypes
import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from gpuens_kernels.cuda import memory
from gpuens_kernels.cuda.limits import Limits
from gpuens_kernels.cuda.signature import Kernel, Variant, bind

_INSTALL = "From the gpuens source folder, run `pip install '.[cuda13]'`, or '.[cuda12]' for a CUDA 12 driver."
_OLDEST_CAPABILITY = 75
_ATTEMPTS = 6  # each with a quarter of the room
_DEFAULT_SHARED_BYTES = 48 * 1024  # a kernel must ask for more
_RESERVED_SHARED_BYTES = 1024  # the linker lists these as static memory of every kernel for recent GPUs


_started_in: int | None = None  # the process that first used CUDA


class CudaUnavailable(RuntimeError):
    """CUDA cannot be used. The message says what is missing."""


class NoGpu(CudaUnavailable):
    """This process has no GPU to use, which is not a fault."""


def library() -> Any:
    """Return CuPy."""
    try:
        import cupy
    except ImportError as error:
        raise CudaUnavailable(f"CUDA needs CuPy, which could not be imported ({error}). {_INSTALL}") from error
    return cupy


def has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


def device_array(array: Any) -> Any:
    """View another library's device array as a CuPy one, on the device where it lies."""
    cupy = library()
    if isinstance(array, cupy.ndarray):
        return array
    if hasattr(array, "__dlpack__"):
        with cupy.cuda.Device(array.__dlpack_device__()[1]):
            return cupy.from_dlpack(array)
    address = array.__cuda_array_interface__["data"][0]
    with cupy.cuda.Device(cupy.cuda.runtime.pointerGetAttributes(address).device if address else None):
        return cupy.asarray(array)


def start(index: int | None) -> "Gpu":
    """Return GPU number `index`, or CuPy's current one, or raise CudaUnavailable."""
    global _started_in
    if not has_driver():
        raise NoGpu(f"CUDA needs an NVIDIA GPU and its driver, and no driver was found. Install one. {_INSTALL}")
    if _started_in not in (None, os.getpid()):
        raise NoGpu("CUDA cannot be used in a process forked after CUDA started. Use the 'spawn' start method.")
    cupy = library()
    try:
        count = cupy.cuda.runtime.getDeviceCount()
        _started_in = os.getpid()
        if index is not None and index >= count:
            raise CudaUnavailable(f"There is no GPU 'cuda:{index}': this process sees {count}, numbered from 0.")
        return _open(cupy.cuda.Device(index).id)
    except cupy.cuda.runtime.CUDARuntimeError as error:
        failure = NoGpu if "cudaErrorNoDevice" in str(error) else CudaUnavailable
        raise failure(f"CUDA did not start ({error}). Check nvidia-smi and CUDA_VISIBLE_DEVICES. {_INSTALL}") from error


@cache
def _open(index: int) -> "Gpu":
    try:
        from gpuens_kernels.cuda import compiler

        compiler.versions()
    except (ImportError, OSError, RuntimeError) as error:
        raise CudaUnavailable(f"The CUDA compiler packages could not be loaded ({error}). {_INSTALL}") from error
    gpu = Gpu(index)
    if gpu.capability < _OLDEST_CAPABILITY:
        raise CudaUnavailable(f"GPU {index} has compute capability {gpu.capability / 10}; gpuens needs 7.5 or later.")
    _ = gpu.current().mem_info  # creates the context, so that a busy or broken device fails here
    return gpu


class Gpu:
    """One device. Work goes to the calling thread's current stream, inside `with gpu.current():`."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.arrays = library()
        device = self.current()
        self.capability = int(device.compute_capability)
        self.n_processors: int = device.attributes["MultiProcessorCount"]
        self.shared_bytes: int = device.attributes["MaxSharedMemoryPerBlockOptin"] - _RESERVED_SHARED_BYTES
        self._functions: dict[tuple[Kernel, Variant], Any] = {}

    def current(self) -> Any:
        return self.arrays.cuda.Device(self.index)

    def free_bytes(self) -> int:
        with self.current():
            return memory.free_bytes(self.arrays)

    def compact(self) -> None:
        """Give a job's idle blocks back. A later array would split one, and no large array could then have it."""
        with self.current():
            memory.compact()

    def within_room[Result](self, limits: Limits, operation: Callable[[Limits], Result]) -> Result:
        """Run an operation under limits that suit the free memory, and under tighter ones if it runs out."""
        for attempt in range(_ATTEMPTS):
            try:
                return operation(limits.within(min(limits.room, self.free_bytes()) >> 2 * attempt))
            except MemoryError as error:  # CuPy's own kind or, from a sort, the plain one
                reason = str(error)
            self.compact()
        raise MemoryError(f"The least step does not fit on GPU {self.index}. {reason}")

    def require(self, n_bytes: int, purpose: str) -> None:
        """Raise MemoryError unless this much is free."""
        if n_bytes > (free := self.free_bytes()):
            raise MemoryError(f"GPU {self.index} needs {n_bytes:,} bytes for {purpose}, and has {free:,} free.")

    def copy(self, array: np.ndarray) -> Any:
        return self.upload(array, array.dtype)

    def upload(self, array: Any, dtype: Any) -> Any:
        """Return an array of the host or of any GPU as a C-contiguous one on this GPU. It may be the same array."""
        if isinstance(array, np.ndarray):
            if array.flags.fnc:  # the device transposes faster
                return self.arrays.ascontiguousarray(self.upload(array.T, dtype).T)
            # `asarray` would first pin a copy of the whole array, and keep that memory.
            copy = self.arrays.empty(array.shape, dtype)
            copy.set(np.ascontiguousarray(array, dtype))
            return copy
        if array.device.id == self.index:
            return self.arrays.ascontiguousarray(array, dtype)
        # CuPy copies only contiguous arrays between GPUs, and orders that copy with the target's stream alone.
        with self.arrays.cuda.Device(array.device.id):
            source = self.arrays.ascontiguousarray(array, dtype)
            self.wait()
        copy = self.arrays.asarray(source)
        self.wait()  # before `source` is freed
        return copy

    def wait(self) -> None:
        """Wait for the current device's current stream."""
        self.arrays.cuda.get_current_stream().synchronize()

    def download_aside(self, array: Any) -> np.ndarray:
        """Copy a finished array to the host on a stream of its own, while other threads' kernels run."""
        with self.current():
            return array.get(stream=self.arrays.cuda.Stream(non_blocking=True))

    def blocks_for(self, n_items: int, per_block: int) -> int:
        """Size the grid of a kernel whose blocks stride over at most `n_items`."""
        return max(min(-(-n_items // per_block), 32 * self.n_processors), 1)

    def launch(self, kernel: Kernel, blocks: int, *args: Any, threads: int = 0, shared: int = 0) -> None:
        self.prepared(kernel, blocks, *args, threads=threads, shared=shared)()

    def prepared(
        self, kernel: Kernel, blocks: int, *args: Any, threads: int = 0, shared: int = 0
    ) -> Callable[[], None]:
        """Check the arguments, which CuPy never does, and return a function that queues the kernel."""
        variant, values = bind(kernel, args, self.arrays.ndarray, self.index)
        function = self._functions.get((kernel, variant))
        if function is None:
            from gpuens_kernels.cuda import compiler

            path = compiler.build(kernel, variant, self.capability)
            function = self.arrays.RawModule(path=str(path)).get_function(kernel.name)
            if self.shared_bytes > _DEFAULT_SHARED_BYTES:
                function.max_dynamic_shared_size_bytes = self.shared_bytes
            self._functions[kernel, variant] = function
        return partial(function, (blocks,), (threads or kernel.threads,), values, shared_mem=shared)
