"""Jitted functions and programs under Dask, on worker processes that listen on the loopback only."""

import os
import subprocess
import sys
from contextlib import contextmanager
from unittest import mock

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pytest
from cluster import importable, notebooks
from dask.base import tokenize
from distributed import Client, LocalCluster
from modules import ROOT

import cinn_xdsl as cinn
from cinn_xdsl.runtime import native, threads, under_dask

X = np.linspace(-2, 2, 23 * 4).reshape(23, 4)
RAGGED = da.from_array(X, chunks=((5, 5, 5, 4, 3, 1), 4))

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@contextmanager
def connected(**options):
    # The scheduler has a server of its status even with no dashboard, and the nanny sets variables here too.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    where = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with (
        mock.patch.dict(os.environ, CINN_NUM_THREADS="", CINN_CACHE_DIR="off"),
        LocalCluster(threads_per_worker=2, scheduler_kwargs=scheduler, **where, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with connected(n_workers=2, processes=True) as client:
        yield client


def programs_made(client):
    """On each worker. A function that is traced again adds one, even if its code is shared."""
    return np.array([s.plans_built + s.plans_shared for _, s in sorted(client.run(cinn.stats).items())])


@pytest.fixture
def default_threads(monkeypatch):
    """No number of threads is chosen, and the process seems to have 5 CPUs."""
    before = threads.get_num_threads()
    monkeypatch.setattr(threads, "_chosen", None)
    monkeypatch.setattr(threads, "_default", None)
    monkeypatch.setattr(threads, "usable_cpus", lambda: 5)
    monkeypatch.delenv("CINN_NUM_THREADS", raising=False)
    yield
    native.variable("cinn_threads").value = before


def test_what_a_notebook_defines(client):
    main = notebooks.run(notebooks.CELLS)
    with notebooks.current(main):
        blocks = da.from_array(X, chunks=(12, 4))
        names = "recursive", "closure", "method", "pass"
        results = {name: blocks.map_blocks(main.FUNCTIONS[name], dtype=float) for name in names}
        (found,) = dask.compute(results, scheduler=client)
    for name in names:
        np.testing.assert_allclose(found[name], notebooks.expected(X)[name], err_msg=name)


def test_a_worker_compiles_once_and_is_never_stale(client):
    main = notebooks.run("f = jit(lambda x: x * WEIGHTS + SHIFT)", target="cpu")
    blocks, before = da.from_array(X[:20], chunks=(2, 4)), programs_made(client)
    with notebooks.current(main):
        for step in range(4):
            main.WEIGHTS, main.SHIFT = np.arange(4.0) + step, step / 2
            found = blocks.map_blocks(main.f, dtype=float).compute(scheduler=client)
            np.testing.assert_array_equal(found, X[:20] * main.WEIGHTS + main.SHIFT)
    # The second is for a number that has changed.
    assert 0 < max(programs_made(client) - before) <= 2


def test_a_program_brings_its_code(client):
    program = cinn.jit(lambda x: np.tanh(x * X[0])).compile(cinn.Spec(("rows", 4), float))
    before = client.run(cinn.stats)
    found = RAGGED.map_blocks(program).compute(scheduler=client)
    np.testing.assert_allclose(found, np.tanh(X * X[0]))
    for worker, stats in client.run(cinn.stats).items():
        assert stats.kernels_compiled == before[worker].kernels_compiled


def test_errors_come_back_as_ours(client):
    main = notebooks.run("f = jit(lambda x: x[x[:, 0].astype(int) + 99])\ng = jit(lambda x: x if x else -x)")
    with pytest.raises(IndexError, match=r"notebook\.py:1: error: .*out of bounds") as caught:
        RAGGED.map_blocks(main.f, dtype=float).compute(scheduler=client)
    assert isinstance(caught.value, cinn.CinnError)
    with pytest.raises(cinn.CinnError, match=r"notebook\.py:2: error: cannot branch.*\nuse np.where"):
        client.submit(main.g, X).result()


@linux_only
def test_a_kernel_on_a_worker_has_one_thread(client):
    for worker in client.nthreads():
        task = client.submit(importable.threads_of_a_kernel, workers=worker, pure=False)
        assert task.result() == (1, 0)


def test_the_example(client):
    command = [sys.executable, ROOT / "examples/dask_blocks.py", client.scheduler.address]
    before = programs_made(client)
    assert "It found the centres." in subprocess.check_output(command, text=True)
    assert max(programs_made(client) - before) == 1


@linux_only
def test_a_worker_obeys_an_explicit_number_of_threads(client):
    def choose(variable, count=None):
        threads._chosen, os.environ["CINN_NUM_THREADS"] = None, variable
        threads.configure_pool() if count is None else cinn.set_num_threads(count)

    worker = min(client.nthreads())
    try:
        for choice, expected in [(["2"], (2, 1)), (["", 3], (3, 1))]:
            client.run(choose, *choice, workers=[worker])
            task = client.submit(importable.threads_of_a_kernel, workers=worker, pure=False)
            assert task.result() == expected
    finally:
        client.run(choose, "", workers=[worker])


def test_workers_within_this_process(default_threads):
    """No nanny sets anything, and the function was compiled before they started."""
    pool = native.variable("cinn_threads")
    importable.wave(X)
    threads.configure_pool()
    assert pool.value == 5
    with connected(n_workers=1, processes=False) as client:
        np.testing.assert_array_equal(client.submit(importable.wave, X).result(), importable.wave(X))
        assert pool.value == 1
    assert pool.value == 5


def test_the_variables_of_other_pools_are_ignored(default_threads, monkeypatch):
    """The nanny leaves them in the process that started a cluster."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert threads.get_num_threads() == 5


def test_the_process_scheduler(default_threads, monkeypatch):
    count = dask.delayed(threads.get_num_threads)()
    assert count.compute(scheduler="threads") == 5
    # Its children run tasks through the same function as these threads.
    monkeypatch.setattr("multiprocessing.parent_process", object)
    assert count.compute(scheduler="threads") == 1


@pytest.mark.filterwarnings("error")
def test_probes_compile_nothing():
    def spread(x):
        return (x.var(axis=1, ddof=1, keepdims=True) + x.max()).astype(np.float32)

    jitted, before = cinn.jit(spread), cinn.stats()
    for function in (jitted, lambda x: jitted(x), cloudpickle.loads(cloudpickle.dumps(jitted))):
        assert RAGGED.map_blocks(function).dtype == np.float32
    assert cinn.stats() == before and not under_dask.is_probing()


def test_a_probe_of_a_custom_kernel():
    function = cinn.jit(lambda x: importable.doubled(x), target="reference")
    assert da.arange(4.0, chunks=2).map_blocks(function).compute().tolist() == [0, 2, 4, 6]


@pytest.mark.filterwarnings("error")
def test_awkward_blocks_and_their_positions():
    @cinn.jit
    def shifted(x, block_id=None, block_info=None):
        return x if block_info is None else x + block_info[0]["array-location"][0][0] * block_id[1]

    frozen = X.copy()
    frozen.flags.writeable = False
    blocks = da.from_array(frozen, chunks=(2, (3, 1)))[::-1].map_blocks(lambda x: np.broadcast_to(x, x.shape))
    before = cinn.stats().plans_built
    found = blocks.map_blocks(shifted).compute(scheduler="synchronous")
    np.testing.assert_array_equal(found, blocks.map_blocks(shifted.__wrapped__).compute())
    assert cinn.stats().plans_built - before <= 3


def test_tokens():
    def make(weights=X, shift=1, **options):
        return cinn.jit(lambda x, n=2: x * weights + shift + n, **{"target": "reference", **options})

    layers = importable.Layer(X), importable.Layer(-X)
    others = [make(-X), make(shift=1.0), make(static="n"), make(fast_math=True), make(target="cpu")]
    others += [cinn.jit(np.exp), cinn.jit(np.sin), importable.wave, importable.wave.__wrapped__]
    others += [getattr(layer, name) for layer in layers for name in ("closure", "bound", "method")]
    with dask.config.set({"tokenize.ensure-deterministic": True}):
        token = tokenize(function := make())
        function(X)
        assert token == tokenize(function) == tokenize(make(X.copy()))
        assert token == tokenize(cloudpickle.loads(cloudpickle.dumps(function)))
        assert len({token, *map(tokenize, others)}) == len(others) + 1
