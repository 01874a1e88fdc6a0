import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

import lpmsim
from lpmsim.kernels import cache, jit
from lpmsim.kernels.ahead import usual_kernels
from lpmsim.kernels.primitives import exp32, exp64, log2

compiled_only = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="the compiler is off")


def run(program, **environment):
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def double(x):
    return 2 * x


@compiled_only
def test_an_entry_is_reused_unless_it_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_CACHE", tmp_path)

    def loads():
        kernel = jit.kernel(double)
        assert kernel(21) == 42
        return bool(kernel.stats.cache_hits)

    assert [loads(), loads()] == [False, True]
    [entry] = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    assert [loads(), loads()] == [False, True]


@compiled_only
def test_a_checked_run_gets_checked_code_with_no_file_locks(tmp_path):
    program = """if True:
        import numpy as np, sys
        if sys.platform != "win32":
            import fcntl
            def refuse(*arguments): raise OSError(38, "no locks here")
            fcntl.flock = fcntl.lockf = refuse
        from lpmsim.kernels.adjacency import count_bits
        try:
            count_bits(np.zeros((3, 1), np.uint64), np.zeros(9, np.int64)[:2])
        except IndexError:
            print("caught")
    """
    assert run(program, LPMSIM_CACHE_DIR=str(tmp_path), NUMBA_BOUNDSCHECK="0") == ""
    assert run(program, LPMSIM_CACHE_DIR=str(tmp_path), NUMBA_BOUNDSCHECK="1").strip() == "caught"


def test_of_200_jobs_one_writes_the_entry(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "PATIENCE", 600)
    entry, writers = tmp_path / "kernel-0", []

    def job(number):
        with cache.turn_to_write(entry, lambda: False):
            if not entry.exists():
                writers.append(number)
                time.sleep(0.1)
                entry.touch()

    with ThreadPoolExecutor(200) as pool:
        list(pool.map(job, range(200)))
    assert len(writers) == 1
    assert list(tmp_path.iterdir()) == [entry]


def test_a_dead_jobs_claim_is_taken_over(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "PATIENCE", 0.1)
    entry, waits = tmp_path / "kernel-0", []
    entry.with_suffix(".claim").touch()
    with cache.turn_to_write(entry, lambda: waits.append(1)):
        assert waits
        assert cache.is_claimed(entry)
    assert not cache.is_claimed(entry)


@compiled_only
def test_a_helper_takes_the_arithmetic_of_each_caller(monkeypatch):
    monkeypatch.setattr(jit, "_CACHE", None)

    @jit.inline
    def absorbed(x, large):
        return (x + large) - large

    assert jit.fast_kernel(lambda x, large: absorbed(x, large))(1.0, 1e30) == 1
    assert jit.kernel(lambda x, large: absorbed(x, large))(1.0, 1e30) == 0


def test_with_the_compiler_off_the_results_are_the_same():
    program = """if True:
        import lpmsim
        sample = lpmsim.sample_lpm(66, 0.15)
        results = [sample.graph.edges]
        for name, d in [("gnw", 0), ("enw-spectral", 1), ("enw-rgg", 2), ("laplacian", 0)]:
            options = {"d": d} if d else {}
            results.extend(lpmsim.predict(sample.graph, sample.labels, name, **options))
        results.extend(lpmsim.embed(sample.graph, "mle", steps=1).ravel())
    """
    exec(program, names := {})
    interpreted = run(program + "    print(*results)", NUMBA_DISABLE_JIT="1").split()
    np.testing.assert_allclose(np.array(interpreted, float), names["results"], atol=2e-3)


@compiled_only
def test_kernels_are_compiled_ahead_for_the_types_that_a_cell_uses():
    sample = lpmsim.sample_lpm(100, 0.1)
    lpmsim.predict(sample.graph, sample.labels, "gnw")
    lpmsim.predict(sample.graph, sample.labels, "enw-spectral", d=1)
    assert [kernel.__name__ for kernel, types in usual_kernels() if types not in kernel.signatures] == []


def test_exp_and_log_are_as_precise_as_they_say():
    def at(function, values):
        compiled = numba.njit(lambda x: function(x))
        return [compiled(value) for value in values]

    x = np.r_[-1000, np.linspace(-80, 80, 2001)]
    np.testing.assert_allclose(at(exp64, 8 * x), np.exp(8 * x), rtol=1e-13)
    single = x.astype(np.float32)
    np.testing.assert_allclose(at(exp32, single), np.exp(single), rtol=1e-5)
    powers = np.exp2(single[1:] / 10)
    np.testing.assert_allclose(at(log2, powers), np.log2(powers), atol=2e-6)


def test_a_sweeps_worker_stays_on_one_thread(monkeypatch):
    monkeypatch.setattr(jit, "usable_cpus", lambda: 4)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert set(jit.in_threads(lambda _: threading.get_ident(), range(8))) == {threading.get_ident()}
    monkeypatch.delenv("OMP_NUM_THREADS")
    together = threading.Barrier(4)
    assert sorted(jit.in_threads(lambda _: together.wait(60), range(4))) == [0, 1, 2, 3]
