"""Tests of the CUDA path use a real GPU if there is one, and the emulator otherwise."""

import pytest

from gpuens_kernels.cuda import runtime
from tests.emulator import emulated_gpu
from tests.helpers import has_real_gpu


def pytest_report_header():
    return f"CUDA tests run on {'a real GPU' if has_real_gpu() else 'the emulator'}"


def pytest_collection_modifyitems(items):
    for item in items:
        asks_for_cuda = getattr(item, "callspec", None) and item.callspec.params.get("device") == "cuda"
        if "cupy" in item.fixturenames or asks_for_cuda:
            item.add_marker(pytest.mark.cuda)


@pytest.fixture
def cupy():
    """Make `device="cuda"` work, and give CuPy or its stand-in."""
    if has_real_gpu():
        yield runtime.library()
    else:
        with emulated_gpu() as gpu:
            yield gpu.cupy


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("cupy")
    return request.param
