"""The emulator catches each fault that is planted here, and passes the same kernel without it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuens_kernels.cuda import compiler, runtime
from gpuens_kernels.cuda.signature import Kernel
from gpuens_kernels.pointers import I64s
from tests.emulator import KernelFault, emulated_gpu, ptx
from tests.emulator.arrays import UninitialisedRead

SOURCE = """extern __shared__ int shared_words[];
extern "C" __global__ void __launch_bounds__(64) planted(const long long* in, long long* out, long long n) {
    int* s = shared_words; const int t = threadIdx.x; %s
}"""
REVERSE = "s[t] = in[t]; __syncthreads(); out[t] = s[63 - t];"


@pytest.fixture
def gpu():
    with emulated_gpu() as gpu:
        yield gpu


def planted(body):
    return Kernel("planted", SOURCE % body, {"in": I64s, "out": I64s, "n": int}, 64)


def run(gpu, body, source=None, blocks=1, shared=256, **options):
    source, out = gpu.cupy.asarray(np.arange(64)) if source is None else source, gpu.cupy.zeros(64, np.int64)
    runtime.start(0).launch(planted(body), blocks, source, out, 1, shared=shared, **options)
    return out.get()


@pytest.mark.parametrize(
    "body, expected",
    [
        (REVERSE, np.arange(64)[::-1]),
        ("s[t] = in[t]; __syncwarp(); out[t] = s[t ^ 1];", np.arange(64) ^ 1),
        ("if (!t) s[0] = 0; __syncthreads(); atomicAdd(s, t); __syncthreads(); out[t] = s[0];", 2016),
        ("out[t] = __shfl_up_sync(~0u, t, 1);", np.arange(64) - (np.arange(64) % 32 > 0)),
        ("long long x = 0; for (int i = 0; i < t; ++i) x += in[i]; out[t] = __ballot_sync(~0u, x & 1);", 0xCCCCCCCC),
        ("out[t] = (in[t] - 30) / (n + 6);", np.trunc((np.arange(64) - 30) / 7)),
    ],
)
def test_correct_kernels_pass(gpu, body, expected):
    assert_array_equal(run(gpu, body), expected)
    assert gpu.launches_of["planted"] == gpu.syncs == 1


@pytest.mark.parametrize(
    "body, fault",
    [
        ("out[t + n] = 1;", "out-of-bounds .* parameter 1"),
        ("out[t] = in[t - n];", "out-of-bounds"),
        ("s[t + n] = 1;", "out-of-bounds access to shared"),
        ("out[t] = *(const long long*)((const char*)in + n);", "misaligned"),
        ("s[t] = in[t]; out[t] = s[63 - t];", "race|uninitialised"),
        ("s[t] = 0; __syncthreads(); s[t] = in[t]; out[t] = s[t ^ n];", "race"),
        ("s[t] = 0; __syncthreads(); s[t] = in[t]; __syncwarp(); out[t] = s[63 - t];", "race"),
        ("s[t] = 0; __syncthreads(); out[t] = s[63 - t]; s[t] = 1;", "race"),
        ("s[t] = 0; __syncthreads(); s[0] += t; __syncthreads(); out[t] = s[0];", "race"),
        ("s[t] = 0; __syncthreads(); atomicAdd(s, 1); out[t] = s[n - 1];", "race"),
        ("if (t < 63) s[t] = 1; __syncthreads(); out[t] = s[63 - t];", "uninitialised read of shared"),
        ("if (t < 32 * n) __syncthreads(); out[t] = 1;", "divergent"),
        ("if (t % 32 < 5 * n) out[t] = __shfl_sync(~0u, t, 9);", "divergent"),
    ],
)
def test_planted_faults_are_caught(gpu, body, fault):
    with pytest.raises(KernelFault, match=fault):
        run(gpu, body)


def test_shared_memory_does_not_last_into_the_next_block(gpu):
    with pytest.raises(KernelFault, match="uninitialised"):
        run(gpu, "if (blockIdx.x == 3) out[t] = s[t]; else s[t] = 1;", blocks=9)


def test_reading_memory_that_was_never_written_is_caught(gpu):
    with pytest.raises(KernelFault, match=r"uninitialised read .* parameter 0"):
        run(gpu, REVERSE, gpu.cupy.empty(64, np.int64))
    with pytest.raises(UninitialisedRead):
        gpu.cupy.empty(3, np.int64).get()


def test_an_overrun_into_the_rest_of_a_larger_array_is_caught(gpu):
    with pytest.raises(KernelFault, match="out-of-bounds"):
        run(gpu, REVERSE, gpu.cupy.zeros(200, np.int64)[50:113])


def test_the_order_of_threads_varies(gpu):
    body = "if (!t) s[0] = 0; __syncthreads(); out[t] = atomicAdd(s, t + 1);"
    assert len({run(gpu, body).tobytes() for _ in range(4)}) > 1


@pytest.mark.parametrize("launch", [{"blocks": 0}, {"blocks": 2**31}, {"threads": 65}, {"shared": 228 * 1024}], ids=str)
def test_launch_limits_are_enforced(gpu, launch):
    with pytest.raises(KernelFault, match="launch limit"):
        run(gpu, REVERSE, **launch)


def test_wrong_arguments_are_caught_by_the_launcher(gpu):
    strided, narrow = gpu.cupy.zeros(128, np.int64)[::2], gpu.cupy.zeros(64, np.int32)
    for source in np.arange(64), strided, narrow, 5:
        with pytest.raises(TypeError, match="planted: in must be"):
            run(gpu, REVERSE, source)
    with pytest.raises(TypeError, match="got 1 arguments"):
        runtime.start(0).launch(planted(REVERSE), 1, narrow)


def test_wrong_arguments_are_caught_below_the_launcher(gpu):
    function = gpu.cupy.RawModule(path=str(compiler.build(planted(REVERSE), (), 90))).get_function("planted")
    array = gpu.cupy.zeros(64, np.int64)
    for args in (array, array), (array, array, np.int32(1)), (array, array, 1.0), (np.zeros(64), array, 1):
        with pytest.raises(KernelFault, match="wrong argument"):
            function((1,), (64,), args, shared_mem=256)
    with pytest.raises(KernelFault, match="launch limit"):  # a kernel must ask for this much
        function((1,), (64,), (array, array, 1), shared_mem=49 * 1024)


@pytest.mark.parametrize("line", ["add.f64 %fd1, %fd2, %fd3", "fma.rn.f64 %fd1, %fd1, %fd2, %fd3", "membar.gl"])
def test_unknown_and_fusable_instructions_are_refused(line):
    with pytest.raises(ptx.UnsupportedPtx):
        ptx.parse(f".entry k() {{ {line}; ret; }}")


def test_device_and_host_arrays_do_not_mix(gpu):
    array = gpu.cupy.asarray(np.arange(3.0))
    for misuse in np.asarray, np.exp, bool, lambda a: np.ones(3) + a, lambda a: a.take(np.arange(2)):
        with pytest.raises(TypeError):
            misuse(array)
    with pytest.raises(TypeError):
        gpu.cupy.ascontiguousarray(np.arange(3.0))


def test_memory_is_counted_and_capped():
    with emulated_gpu(memory_bytes=1000) as gpu:
        view = gpu.cupy.zeros(100, np.int64)[:1]
        with pytest.raises(MemoryError):
            gpu.cupy.zeros(100, np.int64)
        del view
        assert (gpu.used_bytes, gpu.peak_bytes) == (0, 800)
