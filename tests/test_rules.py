"""The shared rules, one at a time."""

import math

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from gpuens_kernels.cpu.backend import CpuBackend
from gpuens_kernels.cpu.elementary import exps, logs
from gpuens_kernels.cuda import runtime
from gpuens_kernels.cuda.device import grid_thread
from gpuens_kernels.cuda.signature import Kernel
from gpuens_kernels.pointers import F64s
from gpuens_kernels.rules.codes import value_of
from gpuens_kernels.rules.log import log
from gpuens_kernels.rules.random import derive, shuffled

rng = np.random.default_rng(0)
COLUMNS = {
    "normal": rng.normal(size=30_000),
    "heavy_tail": rng.lognormal(0, 6, 30_000),
    "adjacent_floats": 1.0 + 2.0**-52 * rng.integers(0, 20_000, 30_000),
    "subnormal": 5e-324 * rng.integers(-9000, 9000, 30_000),
    "extremes": rng.uniform(-1, 1, 30_000) * 1e300,
    "mostly_the_highest": np.minimum(rng.normal(size=30_000), -2),
    "256_values": np.arange(256.0).repeat(3),
    "few_rows": rng.normal(size=200),
}


@njit
def values_of_all_codes(knots, knot_bits):
    return np.array([value_of(knots, knot_bits, code) for code in range(255 * 256)])


@njit
def permutations(size, count):
    return np.array([[shuffled(5, tree, index, size) for index in range(size)] for tree in range(count)])


def take_logs(values: F64s):
    values[grid_thread()] = log(values[grid_thread()])


def test_the_generator_is_splitmix64():
    published = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]  # its first outputs from state 0
    assert [njit(lambda i: derive(0, i))(i) % 2**64 for i in range(3)] == published


def test_shuffles_are_uniform_permutations():
    assert_array_equal(np.sort(permutations(301, 20)), np.tile(np.arange(301), (20, 1)))
    counts = np.unique(permutations(4, 12_000), axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 0.001


def test_log_is_accurate_and_has_the_same_bits_on_both_devices(cupy):
    """A polynomial shows a fused multiply-add, which a test of splits can miss."""
    values = np.r_[np.arange(1.0, 1025), np.random.default_rng(1).lognormal(0, 30, 3072)]
    assert_allclose(logs(values), [math.log(value) for value in values], rtol=1e-15)
    on_gpu = cupy.asarray(values)
    runtime.start(None).launch(Kernel("take_logs", take_logs, {"values": F64s}, 128), 32, on_gpu)
    assert_array_equal(on_gpu.get(), logs(values))


def test_exp_is_accurate():
    values = np.r_[np.linspace(-700, 700, 3001), np.random.default_rng(2).normal(size=3000), 0]
    assert_allclose(exps(values), [math.exp(value) for value in values], rtol=5e-16)
    assert_array_equal(exps(np.array([-1e300, 0, np.inf])), exps(np.array([-700.0, 0, 700])))


@pytest.mark.parametrize("name", COLUMNS)
def test_a_code_is_the_first_whose_value_reaches_the_cell(name):
    x = COLUMNS[name]
    table = CpuBackend(lambda: 1).bin(x[:, None], None).codes
    codes = table.coarse[:, 0].astype(int) * 256 + table.fine[0]
    values = values_of_all_codes(table.knots[0], table.knot_bits)
    assert (np.diff(values) >= 0).all()
    first = np.searchsorted(values, x)
    with np.errstate(over="ignore"):  # a code also takes the rest of a float32 that the next code is beyond
        before, cell, own = (numbers.astype(np.float32) for numbers in (values[first - 1], x, values[first]))
    is_normal = (np.abs(x) > 1e-37) & (np.abs(x) < 1e38) & (x > x.min())
    assert_array_equal(codes[is_normal], (first - ((before == cell) & (cell < own)))[is_normal])
    assert set((first - codes)[x > x.min()]) <= {0, 1}
    assert (codes % 256 >= 15).all()
    assert len(np.unique(codes >> 8)) == min(len(np.unique(x)), 255)
    assert len(np.unique(codes)) > 0.6 * len(np.unique(x))
