"""The part of the cupy module that gpuens uses, on emulated devices."""

import threading
from collections import Counter
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import NamedTuple

import numpy as np

from tests.emulator import machine, ptx
from tests.emulator.arrays import DeviceArray
from tests.emulator.machine import KernelFault

_DEFAULT_SHARED_BYTES = 48 * 1024


class CUDARuntimeError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    pass


class _Pool:
    """Freed blocks are the driver's again only after `free_all_blocks`, or when an allocation would fail."""

    def __init__(self, gpu):
        self._gpu, self._limit, self._used, self._idle = gpu, 0, 0, 0

    def malloc(self, n_bytes):
        gpu = self._gpu
        gpu.on_allocation(n_bytes)
        if n_bytes > self._idle:
            self.free_all_blocks()
            if gpu.taken_bytes + n_bytes > gpu.memory_bytes or 0 < self._limit < self._used + n_bytes:
                gpu.n_refusals += 1
                raise OutOfMemoryError(f"Out of memory allocating {n_bytes:,} bytes")
            gpu.taken_bytes, self._idle = gpu.taken_bytes + n_bytes, n_bytes
        self._used, self._idle, gpu.used_bytes = self._used + n_bytes, self._idle - n_bytes, gpu.used_bytes + n_bytes
        gpu.peak_bytes = max(gpu.peak_bytes, gpu.used_bytes)

    def free(self, n_bytes):
        self._used, self._idle = self._used - n_bytes, self._idle + n_bytes
        self._gpu.used_bytes -= n_bytes

    def free_all_blocks(self):
        self._gpu.taken_bytes, self._idle = self._gpu.taken_bytes - self._idle, 0

    def set_limit(self, *, size):
        self._limit = size

    def get_limit(self):
        return self._limit

    def used_bytes(self):
        return self._used

    def free_bytes(self):
        return self._idle


class EmulatedGpu:
    """Settings and counters. `launches` includes CuPy's own operations; `syncs` counts the host's waits."""

    def __init__(self, *, n_devices=1, capability=90, shared_bytes=227 * 1024, memory_bytes=2**33, seed=0, error=None):
        self.n_devices, self.capability, self.error = n_devices, capability, error
        self.shared_bytes, self.memory_bytes = shared_bytes, memory_bytes
        self.default_pool, self.on_allocation = _Pool(self), lambda n_bytes: None
        self.on_launch = None  # a function of each `Launch`, which makes them slower
        self.taken_bytes = 0  # from the driver, by arrays and by pools
        self.rng = np.random.default_rng(seed)
        self.syncs = self.n_refusals = self.used_bytes = self.peak_bytes = 0
        self.launches_of = Counter()  # by kernel
        self.instructions = Counter()  # that warps ran, by kernel
        self.thread = threading.local()
        self.cupy = _make_module(self)

    @property
    def launches(self):
        return self.launches_of.total()

    @property
    def current_device(self):
        return getattr(self.thread, "device", 0)

    def count_launch(self, name):
        self.launches_of[name] += 1

    def count_wait(self):
        self.syncs += 1

    @property
    def pool(self):
        """The one that this thread allocates from."""
        return getattr(self.thread, "pool", self.default_pool)

    @contextmanager
    def using_allocator(self, malloc):
        previous, self.thread.pool = self.pool, malloc.__self__
        try:
            yield
        finally:
            self.thread.pool = previous

    def check_operand(self, array):
        if not isinstance(array, DeviceArray):
            raise TypeError(f"Unsupported type {type(array)}")
        if array.device.id != self.current_device:
            raise ValueError(f"The array is on device {array.device.id}, not the current one, {self.current_device}")

    def device_count(self):
        if self.error:
            raise CUDARuntimeError(self.error)
        return self.n_devices


class _Device:
    def __init__(self, gpu, index=None):
        self._gpu, self.id = gpu, gpu.current_device if index is None else index
        self.compute_capability = str(gpu.capability)
        self.attributes = {"MultiProcessorCount": 1, "MaxSharedMemoryPerBlockOptin": gpu.shared_bytes}

    @property
    def mem_info(self):
        return max(self._gpu.memory_bytes - self._gpu.taken_bytes, 0), self._gpu.memory_bytes

    def __enter__(self):
        if not 0 <= self.id < self._gpu.device_count():
            raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        self._previous, self._gpu.thread.device = self._gpu.current_device, self.id
        return self

    def __exit__(self, *_):
        self._gpu.thread.device = self._previous


@cache
def _load(cubin):
    """Run the PTX that lies beside a cubin, which was made from it."""
    if not Path(cubin).read_bytes().startswith(b"\x7fELF"):
        raise KernelFault(f"{cubin} is not a cubin")
    return ptx.parse(Path(cubin).with_suffix(".ptx").read_text())


class Launch(NamedTuple):
    cubin: Path
    program: ptx.Program
    n_threads: int
    shared_bytes: int
    counts: np.ndarray  # these two are as in `machine.run`
    traffic: np.ndarray


class _Function:
    def __init__(self, gpu, path, name):
        self._gpu, self._path, self._program = gpu, Path(path), _load(path)
        self.max_dynamic_shared_size_bytes = _DEFAULT_SHARED_BYTES
        if name != self._program.name:
            raise KernelFault(f"{path} has no kernel {name}")

    def __call__(self, grid, block, args, *, shared_mem=0):
        gpu, program, (n_blocks,), (n_threads,) = self._gpu, self._program, grid, block
        if not (0 < n_blocks < 2**31 and 0 < n_threads <= program.max_threads):
            raise KernelFault(f"{program.name}: launch limit: {n_blocks} blocks of {n_threads} threads")
        if not shared_mem <= self.max_dynamic_shared_size_bytes <= gpu.shared_bytes:
            raise KernelFault(f"{program.name}: launch limit: {shared_mem} bytes of shared memory")
        for argument in args:
            if isinstance(argument, DeviceArray):
                gpu.check_operand(argument)
        gpu.count_launch(program.name)
        traffic = np.zeros((len(program.code), 4), np.uint64) if gpu.on_launch else None
        counts = machine.run(program, n_blocks, n_threads, shared_mem, args, gpu.rng, traffic)
        gpu.instructions[program.name] += int(counts.sum())
        if gpu.on_launch:
            gpu.on_launch(Launch(self._path, program, n_threads, shared_mem, counts, traffic))


def _make_module(gpu):
    def empty(shape, dtype):
        return DeviceArray.empty(gpu, shape, dtype)

    def zeros(shape, dtype):
        array = empty(shape, dtype)
        array.fill(0)
        return array

    def on_device(array):
        return array.__cuda_array_interface__["owner"] if hasattr(array, "__cuda_array_interface__") else None

    def asarray(array):
        if (found := on_device(array)) is None:
            return DeviceArray.holding(gpu, np.asarray(array))
        if found.device.id == gpu.current_device:
            return found
        if not found.flags.forc:
            raise NotImplementedError("CuPy cannot copy non-contiguous array between devices.")
        return DeviceArray.holding(gpu, found._read())

    def ascontiguousarray(array, dtype=None):
        gpu.check_operand(array)
        if array.flags.c_contiguous and array.dtype == (dtype or array.dtype):
            return array
        return array.compute(lambda values: np.ascontiguousarray(values, dtype))

    def cumsum(array, dtype):
        return array.compute(lambda values: np.cumsum(values, dtype=dtype))

    def log(array):
        return array.compute(np.log)

    def concatenate(arrays, axis):
        return arrays[0].compute(lambda *values: np.concatenate(values, axis), *arrays[1:])

    def stack(arrays, axis):
        return arrays[0].compute(lambda *values: np.stack(values, axis), *arrays[1:])

    def searchsorted(ordered, values):
        return ordered.compute(np.searchsorted, values)

    def where(condition, chosen, scalar):
        return condition.compute(lambda mask, values: np.where(mask, values, int(scalar)), chosen)

    def from_dlpack(tensor):
        gpu.check_operand(array := tensor.__dlpack__())  # the stand-in's capsule is the array itself
        return array

    module = ModuleType("cupy")
    functions = (
        empty,
        zeros,
        asarray,
        ascontiguousarray,
        from_dlpack,
        cumsum,
        log,
        concatenate,
        stack,
        searchsorted,
        where,
    )
    vars(module).update({function.__name__: function for function in functions})
    module.__version__, module.ndarray = "emulated", DeviceArray
    module.RawModule = lambda *, path: SimpleNamespace(get_function=lambda name: _Function(gpu, path, name))
    module.get_default_memory_pool = lambda: gpu.default_pool
    module.cuda = SimpleNamespace(
        Device=lambda index=None: _Device(gpu, index),
        MemoryPool=lambda: _Pool(gpu),
        using_allocator=gpu.using_allocator,
        Stream=lambda *, non_blocking: object(),
        get_current_stream=lambda: SimpleNamespace(synchronize=gpu.count_wait),
        runtime=SimpleNamespace(
            CUDARuntimeError=CUDARuntimeError,
            getDeviceCount=gpu.device_count,
            pointerGetAttributes=lambda address: SimpleNamespace(device=0),
        ),
    )
    return module
