"""Tests of what the driver is asked. `test_driver.py` runs them in a process that has the mock."""

import gc
import itertools
import multiprocessing
import sys
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from runtime.cuda import mock_driver as mock
from runtime.cuda.samples import ADD, BUCKETS, Foreign, Tensor, chain, pretending, ramp

from cinn_xdsl import DeviceArray
from cinn_xdsl.base.errors import CinnError, CinnValueError
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.runtime.cuda import driver, nvrtc, targets
from cinn_xdsl.runtime.cuda.context import context_of
from cinn_xdsl.runtime.cuda.executable import CudaExecutable

X, Y = ramp(70), ramp(70, 100)


def put(array, number=0):
    return DeviceArray.from_numpy(array, driver.card(number))


@pytest.fixture(autouse=True)
def no_context_is_left_current():
    gc.collect()
    mock.calls.clear()
    yield
    assert mock.stack() == []


def test_compiling_describes_the_card_and_makes_no_context():
    assert targets.description() == Gpu("sm_80", 108) and driver.card().name == "a mock, not a GPU"
    assert ".target sm_80" in CudaExecutable(ADD, "cuda", "sm_90").compiled.ptx
    assert not mock.calls["cuDevicePrimaryCtxRetain"] and not mock.calls["cuCtxPushCurrent"]


def test_the_first_call_does_not_compile_again(monkeypatch):
    add = CudaExecutable(ADD, "cuda")
    monkeypatch.delattr(nvrtc, "_compile")
    assert_array_equal(add(X, Y), X + Y)


def test_kernels_are_found_without_the_assemblers_report(monkeypatch):
    monkeypatch.setattr(nvrtc, "_resources", lambda log: {})
    plan = replace(ADD, source=f"{ADD.source}// Compiled afresh.")
    assert_array_equal(CudaExecutable(plan, "cuda")(X, Y), X + Y)
    assert mock.calls["cuModuleGetFunction"] == 1


def test_a_warm_call_makes_three_calls_of_the_driver():
    add, x = CudaExecutable(ADD, "cuda"), put(X)
    add(x, x)
    mock.calls.clear()
    add(x, x)
    assert mock.calls == {"cuCtxPushCurrent": 1, "cuLaunchKernel": 1, "cuCtxPopCurrent": 1}


def test_arrays_choose_their_card_and_the_callers_context_stays():
    shift = CudaExecutable(BUCKETS, "cuda")
    with driver.card(0).current():
        results = [shift(Foreign(put(X, number))) for number in (1, 0)]
        assert mock.stack() == [mock.cards[0]]
    assert [result.__dlpack_device__() for result in results] == [(2, 1), (2, 0)]
    assert_array_equal(results, [X + 1, X + 1])
    with pytest.raises(CinnValueError, match="`x` is on GPU 0, but `y` is on GPU 1"):
        CudaExecutable(ADD, "cuda")(put(X), put(Y, 1))
    with pytest.raises(CinnError, match="cuDeviceGet failed for GPU 5 with CUDA_ERROR_INVALID_DEVICE"):
        driver.card(5)


def test_a_graph_updates_only_the_nodes_that_changed():
    add, x, y = CudaExecutable(chain(6), "cuda"), put(X), put(Y)
    for _ in range(4):
        add(x, y)
    assert (mock.calls["cuGraphLaunch"], mock.calls["cuGraphExecKernelNodeSetParams"]) == (3, 0)
    kept = add(x, y)
    assert_array_equal(add(x, y), kept)
    assert mock.calls["cuGraphExecKernelNodeSetParams"] == 1


def test_a_node_whose_update_was_interrupted_is_updated_again(monkeypatch):
    add, x, y, other = CudaExecutable(chain(4), "cuda"), put(X), put(Y), put(-X)
    add(x, y), add(x, y)
    bindings, name = driver.card()._bindings, "cuGraphExecKernelNodeSetParams"
    update = getattr(bindings, name)

    def update_and_stop(*arguments):
        update(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(bindings, name, update_and_stop)
        add(other, y)
    assert mock.calls[name] == 1
    assert_array_equal(add(x, y), X + 4 * Y)


@contextmanager
def interrupted(after):
    """Ctrl-C, after that many of the host code's calls and returns, which is where Python notices it."""
    folder, steps = Path(driver.__file__).parent, itertools.count()

    def watch(frame, event, _):
        if event != "c_call" and Path(frame.f_code.co_filename).parent == folder and next(steps) == after:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        sys.setprofile(watch)
        try:
            yield steps
        finally:
            sys.setprofile(None)
    mock.stack().clear()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_at_any_point_spoils_no_later_call():
    add, x, y, other = CudaExecutable(chain(4), "cuda"), put(X), put(Y), Foreign(put(-X))
    context = context_of(driver.card())
    add(x, y), add(x, y)
    for after in itertools.count():
        with interrupted(after) as steps:
            add(other, y), add(other, y)
        assert not context.pool._lock.locked()
        assert_array_equal(add(x, y), X + 4 * Y)
        assert not context._loans
        context.pool.empty()
        if next(steps) < after:
            break


def test_a_call_is_refused_while_its_stream_is_captured(monkeypatch):
    add, x = CudaExecutable(ADD, "cuda"), Tensor(put(X))
    with driver.card().current():
        stream = driver.card().create_stream()
    x.base.synchronize()
    with pretending("torch", stream):
        assert_array_equal(add(x, x), X + X)
        monkeypatch.setattr(mock.objects[stream], "is_capturing", True)
        with pytest.raises(CinnError, match="while its stream is being captured"):
            add(x, x)
    assert mock.calls["cuLaunchKernel"] == 1


def test_a_dropped_program_leaves_no_handles():
    def handles():
        return [found.kind for found in mock.objects.values() if found.kind not in ("event", "context")]

    before, add = handles(), CudaExecutable(chain(6), "cuda")
    for _ in range(20):
        add(X, Y)
        add.profile(X, Y)
    del add
    assert handles() == before and mock.calls["cuEventCreate"] <= 7


def test_an_array_is_kept_while_the_card_is_busy(monkeypatch):
    add, context = CudaExecutable(ADD, "cuda"), context_of(driver.card())
    add(X, Y)
    monkeypatch.setattr(mock.state, "is_busy", True)
    for _ in range(3):
        add(Foreign(put(X)), Y)
    assert len(context._loans) == 3
    monkeypatch.undo()
    add(X, Y)
    assert not context._loans


def test_out_of_memory(monkeypatch):
    monkeypatch.setattr(mock.cards[0], "memory_bytes", 1 << 20)
    with pytest.raises(
        MemoryError, match="cuMemAlloc failed for 2,097,152 bytes with CUDA_ERROR_OUT_OF_MEMORY"
    ):
        put(np.zeros(2 << 20, np.uint8))


@pytest.mark.parametrize(
    "name",
    [
        "cuCtxPushCurrent",
        "cuModuleLoadData",
        "cuModuleGetFunction",
        "cuMemcpyHtoDAsync",
        "cuLaunchKernel",
        "cuMemcpyDtoHAsync",
        "cuStreamSynchronize",
        "cuGraphCreate",
        "cuGraphAddKernelNode",
        "cuGraphLaunch",
        "cuEventRecord",
        "cuEventElapsedTime",
    ],
)
def test_a_failure_names_the_call_and_the_code(name, monkeypatch):
    add = CudaExecutable(chain(4), "cuda")
    monkeypatch.setitem(mock.forced, name, mock.INVALID_VALUE)
    with pytest.raises(CinnError, match=f"{name} failed.* with CUDA_ERROR_INVALID_VALUE"):
        add(X, Y), add(X, Y), add.profile(X, Y)
    monkeypatch.undo()
    assert_array_equal(add(X, Y), X + 4 * Y)


def test_a_faulted_kernel_says_what_to_do(monkeypatch):
    add = CudaExecutable(ADD, "cuda")
    monkeypatch.setitem(mock.forced, "cuStreamSynchronize", mock.ILLEGAL_ADDRESS)
    with pytest.raises(CinnError, match=r"ILLEGAL_ADDRESS\nan earlier kernel has failed.*cuda-sim"):
        add(X, Y)


def test_a_driver_that_cannot_be_used_says_why(monkeypatch):
    monkeypatch.setattr(mock.state, "version", 12040)
    assert driver._start.__wrapped__() == "the driver is for CUDA 12.4, and 13 is needed"
    monkeypatch.setitem(mock.forced, "cuInit", mock.NO_DEVICE)
    assert driver._start.__wrapped__().endswith("cuInit failed with CUDA_ERROR_NO_DEVICE")
    # As under a limit on the address space.
    monkeypatch.setitem(mock.forced, "cuInit", mock.OUT_OF_MEMORY)
    assert driver._start.__wrapped__().endswith("cuInit failed with CUDA_ERROR_OUT_OF_MEMORY")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_gets_an_error_and_never_calls_the_driver():
    held = [CudaExecutable(BUCKETS, "cuda"), put(X)]
    held[0](held[1])

    def child():
        mock.calls.clear()
        with pytest.raises(CinnError, match=r'(?s)forked after CUDA had started.*"spawn"'):
            held[0](held[1])
        held.clear()
        gc.collect()
        assert not mock.calls

    (process := multiprocessing.get_context("fork").Process(target=child)).start()
    process.join()
    assert process.exitcode == 0
