"""Build kernels: Python or C++ → PTX → cubin. No step needs a driver. All calls into the CUDA compilers are here."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import numba
import numpy as np
from cuda.bindings import nvjitlink, nvrtc, nvvm
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from gpuens_kernels.cuda.signature import Kernel, Variant
from gpuens_kernels.jit import source_digest

_PORTABLE = (7, 5)  # Numba compiles once, for the oldest GPU; the linker then targets the real one


class Built(NamedTuple):
    ptx: str
    cubin: bytes
    log: str  # the assembler's count of registers and spills


@cache
def versions() -> dict[str, str]:
    """Load the compilers, and return their versions. NVVM's is that of its interface; NVRTC's names the toolkit."""
    libraries = {"nvvm": nvvm.version(), "nvrtc": nvrtc.nvrtcVersion()[1:], "nvjitlink": nvjitlink.version()}
    if libraries["nvjitlink"] < libraries["nvrtc"]:
        raise RuntimeError(f"nvJitLink must be at least as new as NVRTC; found {libraries}")
    packages = {name: version(name) for name in ("numba", "numba-cuda")}
    return packages | {name: f"{major}.{minor}" for name, (major, minor) in libraries.items()}


def build(kernel: Kernel, variant: Variant, capability: int) -> Path:
    """Return the path of a kernel's cubin, compiling it unless it is cached. Its PTX and log lie beside it.

    A cubin is loaded, never PTX, because a driver cannot compile the PTX of a newer toolkit.
    """
    key = repr(
        (source_digest(), versions(), kernel.threads, variant, getattr(kernel.source, "__module__", kernel.source))
    )
    path = cache_folder() / f"{kernel.name}-sm{capability}-{hashlib.sha256(key.encode()).hexdigest()[:20]}.cubin"
    if not path.exists():
        built = compile_kernel(kernel, variant, capability)
        for suffix, content in (".ptx", built.ptx.encode()), (".log", built.log.encode()), (".cubin", built.cubin):
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
                partial.write(content)
            os.replace(partial.name, path.with_suffix(suffix))
    return path


def compile_kernel(kernel: Kernel, variant: Variant, capability: int) -> Built:
    """Compile with no fused multiply-add, which would round differently from the CPU."""
    options = [f"-arch=sm_{capability}", "-fma=0"]
    if isinstance(kernel.source, str):
        ptx = _raw_ptx(kernel.source, capability)
    else:
        with _linker([*options, "-lto", "-ptx"], nvjitlink.InputType.LTOIR, _numba_ir(kernel, variant)) as handle:
            ptx = _read(nvjitlink.get_linked_ptx_size, nvjitlink.get_linked_ptx, handle).rstrip(b"\0").decode()
        # Numba's name for the entry is long, and differs between processes.
        ptx = ptx.replace(re.findall(r"\.entry (\w+)", ptx)[0], kernel.name)
    with _linker([*options, "-Xptxas=-v", "-verbose", "-no-cache"], nvjitlink.InputType.PTX, ptx.encode()) as handle:
        cubin = _read(nvjitlink.get_linked_cubin_size, nvjitlink.get_linked_cubin, handle)
        log = _read(nvjitlink.get_info_log_size, nvjitlink.get_info_log, handle).rstrip(b"\0").decode()
    return Built(ptx, cubin, log)


@cache
def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(os.environ.get("GPUENS_CACHE_DIR") or Path(home, "gpuens"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return Path(_scratch_folder().name)
    return folder


@cache
def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Return a folder that lasts as long as the process."""
    return tempfile.TemporaryDirectory(prefix="gpuens-")


def _numba_type(kind: Any) -> Any:
    if kind is None:
        return types.none
    if isinstance(kind, np.dtype):
        return types.CPointer(numba.from_dtype(kind))
    if isinstance(kind, tuple):
        return types.BaseTuple.from_types([_numba_type(field) for field in kind[1]], kind[0])
    return numba.from_dtype(np.dtype(kind))


@cache
def _numba_ir(kernel: Kernel, variant: Variant) -> bytes:
    from numba import cuda

    signature = types.void(*map(_numba_type, variant))
    with global_compiler_lock, ExitStack() as workarounds:
        # numba-cuda asks for the current device when it compiles a helper, although it is told the capability.
        device = SimpleNamespace(compute_capability=_PORTABLE)
        workarounds.enter_context(patch("numba.cuda.dispatcher.get_current_device", lambda: device))
        # It still names this, which NumPy has removed.
        workarounds.enter_context(patch.object(np, "row_stack", np.vstack, create=True))
        settings = {"device": False, "abi": "numba", "cc": _PORTABLE, "launch_bounds": kernel.threads}
        return bytes(cuda.compile(kernel.source, signature, output="ltoir", **settings)[0])


def _raw_ptx(source: str, capability: int) -> str:
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    try:
        options = [f"--gpu-architecture=compute_{capability}".encode(), b"--fmad=false"]
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0] != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = _read(lambda p: nvrtc.nvrtcGetProgramLogSize(p)[1], nvrtc.nvrtcGetProgramLog, program)
            raise RuntimeError(f"NVRTC could not compile a kernel:\n{log.decode()}")
        return _read(lambda p: nvrtc.nvrtcGetPTXSize(p)[1], nvrtc.nvrtcGetPTX, program).rstrip(b"\0").decode()
    finally:
        nvrtc.nvrtcDestroyProgram(program)


@contextmanager
def _linker(options: list[str], kind: Any, code: bytes) -> Iterator[Any]:
    handle = nvjitlink.create(len(options), options)
    try:
        nvjitlink.add_data(handle, kind, code, len(code), "kernel")
        nvjitlink.complete(handle)
        yield handle
    except nvjitlink.nvJitLinkError as error:
        log = _read(nvjitlink.get_error_log_size, nvjitlink.get_error_log, handle)
        raise RuntimeError(f"nvJitLink could not build a kernel:\n{log.decode()}") from error
    finally:
        nvjitlink.destroy(handle)


def _read(size_of: Any, copy_to: Any, handle: Any) -> bytes:
    buffer = bytearray(size_of(handle))
    copy_to(handle, buffer)
    return bytes(buffer)
