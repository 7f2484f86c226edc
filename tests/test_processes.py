"""Threads, forks, Ctrl-C and caches. The time limits leave room for compiling kernels in a new interpreter."""

import hashlib
import os
import signal
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

from gpuens_kernels.cpu.threads import mapped
from gpuens_kernels.cuda import compiler
from tests.helpers import exit_code, start_python

CONCURRENT = """
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
X = np.random.default_rng(14).normal(size=(3000, 5))
def work(_=None):
    model = gpuens.RandomForestRegressor(n_estimators=4, max_depth=6, n_jobs=2, random_state=0)
    booster, longer = gpuens.BoostedTreesRegressor(n_estimators=9, n_jobs=2), np.tile(X, (9, 1))
    return model.fit(X, X[:, 0] * X[:, 1]).predict(X) + booster.fit(longer, longer[:, 0]).predict(X)
expected = work()
def check(_=None):
    np.testing.assert_allclose(work(), expected, atol=1e-5)
if sys.argv[1] == "threads":
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, range(6)))
else:
    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join(float(sys.argv[2]))
    code = child.exitcode
    child.kill()
    sys.exit(0 if code == 0 else f"forked child: exit code {code}")
"""


@pytest.mark.parametrize("how", ["threads"] + ["fork"] * (sys.platform == "linux"))
def test_fitting_from_threads_or_after_fork_gives_the_same_model(how):
    """After one fit, further fits in three threads or in a forked child finish with the same result."""
    assert exit_code(start_python(CONCURRENT, how, "60"), 300) == 0


INTERRUPTED = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(15).normal(size=(60_000, 20))
model = gpuens.RandomForestRegressor(n_estimators=2, max_depth=6, max_features=5, random_state=0)
expected = model.fit(X[:500], X[:500, 0]).predict(X[:50])
try:
    print("ready", flush=True)
    while True:
        model.set_params(n_estimators=20_000).fit(X, X[:, 0])
except KeyboardInterrupt:
    model.set_params(n_estimators=2).fit(X[:500], X[:500, 0])
    np.testing.assert_allclose(model.predict(X[:50]), expected, atol=1e-5)
"""


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_stops_a_long_forest_fit_and_leaves_the_estimator_usable():
    """SIGINT raises KeyboardInterrupt within ten seconds, and the next fit is right."""
    child = start_python(INTERRUPTED)
    try:
        assert child.stdout.readline().strip() == "ready"
        with pytest.raises(subprocess.TimeoutExpired):
            child.wait(0.5)
        child.send_signal(signal.SIGINT)
    finally:
        code = exit_code(child, 10)
    assert code == 0


def test_a_fit_works_where_nothing_can_be_cached(tmp_path):
    """As in a read-only install with a read-only home: the only place that Numba may try is not a folder."""
    (tmp_path / "file").touch()
    settings = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": str(tmp_path / "file/x")}
    code = "sys.exit(gpuens.ExtraTreesRegressor().fit([[0.], [1.]], [0, 4]).predict([[1.]]).tolist() != [4])"
    assert exit_code(start_python(code, env=os.environ | settings), 300) == 0


def test_kernels_are_built_in_a_temporary_folder_if_the_cache_is_not_writable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GPUENS_CACHE_DIR", str(tmp_path / "file/x"))
    assert os.access(compiler.cache_folder.__wrapped__(), os.W_OK)


def test_the_next_process_compiles_nothing():
    code = """from numba.core import event
with event.install_recorder("numba:compile") as compilations:
    gpuens.RandomForestClassifier().fit([[0.], [1.]], [0, 1]).predict([[1.]])
sys.exit(len(compilations.buffer) > 0)"""
    assert exit_code(start_python(code), 300) in (0, 1)
    assert exit_code(start_python(code), 300) == 0


def test_threads_are_used_again_and_let_go_of_their_work():
    rows = np.zeros(4)
    mapped(rows.take, range(4), 4)
    n_threads, held = threading.active_count(), weakref.ref(rows)
    for _ in range(300):
        assert mapped(lambda index: hashlib.sha256(bytes(30_000)) and index, range(4), 4) == [0, 1, 2, 3]
    del rows
    assert threading.active_count() <= n_threads + 3 and held() is None


@pytest.mark.skipif(sys.platform != "linux", reason="It forks.")
def test_a_forked_child_reads_a_polars_frame():
    pytest.importorskip("polars")
    code = """import os, signal, numpy, polars, gpuens
X = polars.DataFrame({name: numpy.arange(1000.0) for name in "abc"})
model = gpuens.RandomForestRegressor(2).fit(X, numpy.arange(1000))
expected = model.predict(X)
if not os.fork():
    signal.alarm(20)
    os._exit(int((model.predict(X) != expected).any()))
assert os.wait()[1] == 0"""
    assert (
        subprocess.run(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        ).returncode
        == 0
    )
