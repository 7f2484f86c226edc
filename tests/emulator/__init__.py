"""Run the CUDA back end with no GPU.

Inside `with emulated_gpu() as gpu:`, `device="cuda"` runs the shipped host code, and the PTX of the shipped kernels on
an interpreter. Only CuPy is replaced. It needs a C compiler, and the CUDA compilers of the `test` extra.

    ptx.py, opcodes.py   read PTX, and refuse what is not understood
    machine.c            runs warps in random order, and checks every memory access
    machine.py           builds and calls it
    arrays.py, cupy.py   the stand-in for CuPy

It cannot show speed, memory ordering between blocks, faults of the compiler after PTX, or CuPy's own behaviour.
"""

import sys
from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

from gpuens_kernels.cuda import runtime
from tests.emulator.cupy import EmulatedGpu
from tests.emulator.machine import KernelFault

__all__ = ["KernelFault", "emulated_gpu"]


@contextmanager
def emulated_gpu(**settings):
    """Yield an `EmulatedGpu` with the given settings, which stands in for CUDA until the block ends."""
    gpu = EmulatedGpu(**settings)
    real_cupy = sys.modules.get("cupy")
    sys.modules["cupy"] = gpu.cupy
    try:
        with patch.multiple(runtime, has_driver=lambda: True, _open=cache(runtime._open.__wrapped__), _started_in=None):
            yield gpu
    finally:
        del sys.modules["cupy"]
        if real_cupy:
            sys.modules["cupy"] = real_cupy
