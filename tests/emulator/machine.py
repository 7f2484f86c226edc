"""Build machine.c, and run launches on it."""

import ctypes
import hashlib
import os
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np

from gpuens_kernels.cuda.compiler import cache_folder
from tests.emulator import opcodes
from tests.emulator.arrays import DeviceArray
from tests.emulator.ptx import SPECIAL_REGISTERS

_FLAGS = ["-O2", "-ftree-vectorize", "-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing", "-shared", "-fPIC"]
_WINDOW_BITS = 40
_lock = threading.Lock()  # there is one machine


class KernelFault(Exception):
    """A kernel, or its launch, did something that is wrong on a GPU."""


@cache
def _library():
    source, header = Path(__file__).with_suffix(".c"), opcodes.c_source()
    digest = hashlib.sha256(source.read_bytes() + repr((header, _FLAGS)).encode()).hexdigest()[:20]
    path = cache_folder() / f"emulator-{digest}.so"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            Path(folder, "opcodes.h").write_text(header)
            subprocess.run(["cc", *_FLAGS, f"-I{folder}", source, "-o", f"{folder}/built", "-lm"], check=True)
            os.replace(f"{folder}/built", path)
    return ctypes.CDLL(str(path))


def _bits(program, position, kind, argument):
    """Return what a parameter's register holds. CuPy would pass anything at all; a mismatch is a fault here."""
    if isinstance(argument, DeviceArray) and kind in ("u64", "b64") and argument.flags.c_contiguous:
        return (position + 1) << _WINDOW_BITS
    if argument is None and kind in ("u64", "b64"):
        return 0
    scalar = np.asarray(argument)[()] if isinstance(argument, int | float | np.generic) else None
    if scalar is None or 8 * scalar.itemsize != int(kind[1:]) or (scalar.dtype.kind == "f") != (kind[0] == "f"):
        raise KernelFault(f"{program.name}: wrong argument {position}: {type(argument).__name__} for .{kind}")
    return int(scalar.view(f"u{scalar.itemsize}"))


def run(program, n_blocks, n_threads, shared_bytes, arguments, rng, traffic=None):
    """Run a launch to its end, and return how often a warp ran each instruction.

    Each instruction adds to its row of `traffic`: global accesses, their sectors, shared accesses, and their turns.
    """
    if len(arguments) != len(program.parameters):
        raise KernelFault(f"{program.name}: wrong argument count: {len(arguments)} for {len(program.parameters)}")
    constants, windows = dict(program.constants), np.zeros((len(arguments), 3), np.uint64)
    for position, (kind, argument) in enumerate(zip(program.parameters.values(), arguments, strict=True)):
        constants[len(SPECIAL_REGISTERS) + position] = _bits(program, position, kind, argument)
        if isinstance(argument, DeviceArray):
            windows[position] = argument.window()
    pairs, blocks = np.array(list(constants.items()), np.uint64), rng.permutation(n_blocks).astype(np.uint32)
    counts, message = np.zeros(len(program.code), np.uint64), ctypes.create_string_buffer(256)
    values = [program.code, len(program.slots), pairs, len(pairs), windows, len(windows), blocks, n_blocks, n_threads]
    values += [shared_bytes, int(rng.integers(2**63)), counts, 0 if traffic is None else traffic]
    words = [ctypes.c_uint64(value.ctypes.data if isinstance(value, np.ndarray) else value) for value in values]
    with _lock:
        at = _library().launch(*words, message)
    if at >= 0:
        raise KernelFault(f"{program.name}: {message.value.decode()} at instruction {at}: {program.lines[at]}")
    return counts
