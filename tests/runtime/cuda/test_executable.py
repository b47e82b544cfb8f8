import gc
import re
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from runtime.cuda.samples import (
    ADD,
    BUCKETS,
    SHIFT,
    SUM,
    TAKE,
    Foreign,
    N,
    Tensor,
    chain,
    counting,
    gpu as gpu,
    pretending,
    ramp,
)

from cinn_xdsl import DeviceArray
from cinn_xdsl.base.errors import CinnError, CinnTypeError, CinnValueError, Failure
from cinn_xdsl.runtime.arguments import prepare
from cinn_xdsl.runtime.cuda import driver
from cinn_xdsl.runtime.cuda.context import lender
from cinn_xdsl.runtime.cuda.executable import CudaExecutable
from cinn_xdsl.runtime.cuda.simulator import SimulationError, Simulator
from cinn_xdsl.runtime.cuda.streams import use_stream

X, Y = ramp(70), ramp(70, 100)


def test_host_arrays_come_back_to_the_host(gpu):
    add = CudaExecutable(ADD, gpu.target)
    for x, y in [(X, Y), (X[::2], Y[::-2]), (X.astype(">f4"), Y), (X[:0], Y[:0])]:
        result = add(x, y)
        assert type(result) is np.ndarray
        assert_array_equal(result, x + y)


def test_a_large_upload(gpu):
    assert_array_equal(gpu.put(ramp(100_000)), ramp(100_000))


def test_one_device_array_keeps_the_result_there(gpu):
    add, x = CudaExecutable(ADD, gpu.target), gpu.put(X)
    with counting(gpu.device) as calls:
        result = add(add(x, Y), x)
    assert type(result) is DeviceArray and (calls["upload"], calls["download"], calls["launch"]) == (1, 0, 2)
    assert_array_equal(result, X + Y + X)


def test_no_blocks_is_no_launch(gpu):
    with counting(gpu.device) as calls:
        result = CudaExecutable(ADD, gpu.target)(gpu.put(X[:0]), Foreign(gpu.put(X[:0])))
    assert np.asarray(result).shape == (0,) and not calls["launch"]


@pytest.mark.parametrize("arrays", [[X], [X, Y[:5]], [X, Y.astype(np.int32)], [X, Y[None]], [X[:1], Y[:1]]])
def test_wrong_arguments_get_the_errors_of_the_cpu(gpu, arrays):
    signature = replace(ADD.signature, requirements=((N - 2, Failure("ValueError", "too short")),))
    add = CudaExecutable(replace(ADD, signature=signature), gpu.target)
    with pytest.raises(CinnError) as expected:
        prepare(signature, arrays)
    for given in (arrays, [*map(gpu.put, arrays)]):
        assert add.direct(*given) is NotImplemented
        with pytest.raises(expected.type, match=re.escape(str(expected.value))):
            add(*given)


def test_entries_take_exact_python_numbers_and_give_scalars(gpu):
    shift = CudaExecutable(SHIFT, gpu.target)
    entry = shift.entry({1: float})
    for result in (entry(X, 2.0), shift(X, 2), shift.direct(X, np.float32(2))):
        assert_array_equal(result, X + 2)
    assert entry(X, 2) is entry(X, np.float32(2)) is shift.direct(X, 2.0) is NotImplemented
    total = CudaExecutable(SUM, gpu.target).entry(scalar_outputs=[0])
    assert type(total(X)) is np.float32 and total(gpu.put(X)).item() == X.sum()


def test_buckets_and_constants_that_are_uploaded_once(gpu):
    shift, short, long = CudaExecutable(BUCKETS, gpu.target), gpu.put(X[:4]), gpu.put(X)
    shift(short)
    with counting(gpu.device) as calls, use_stream(gpu.new_stream()):
        results = shift(short), shift(long)
    assert not calls["upload"]
    assert_array_equal(results[0], X[:4] + 2)
    assert_array_equal(results[1], X + 1)


def test_a_warm_call_is_one_launch_and_nothing_else(gpu):
    total, x = CudaExecutable(SUM, gpu.target), gpu.put(X)
    total(x)
    with counting(gpu.device) as calls:
        for _ in range(5):
            total(x)
    assert calls == {"launch": 5}
    assert float(total(x)) == X.sum()


def test_a_failure_raises_and_leaves_no_trace(gpu):
    take = CudaExecutable(TAKE, gpu.target)
    for _ in range(2):
        assert take(X, 3) == 3
        with pytest.raises(IndexError, match="out of range"):
            take(gpu.put(X), 70)


def test_counters_are_not_reused_after_a_kernel_broke_off():
    device = Simulator()
    broken = replace(SUM, source=SUM.source.replace("*counter = 0;", "out[9] = 0;"))
    with pytest.raises(SimulationError):
        CudaExecutable(broken, device)(X)
    assert CudaExecutable(SUM, device)(X) == X.sum()


def test_a_kernel_never_sees_what_an_earlier_call_left_in_its_memory():
    device = Simulator()
    lazy = replace(
        ADD, source=ADD.source.replace("(i < n) out[i] = x[i] + y", "(i < n - 1) out[i] = x[i] + y")
    )
    add, all_but_last = CudaExecutable(ADD, device), CudaExecutable(lazy, device)
    x = DeviceArray.from_numpy(X, device)
    address = add(x, x)._view.address
    result = all_but_last(x, x)
    assert result._view.address == address
    assert_array_equal(result, [*(X + X)[:-1], np.nan])
    with pytest.raises(SimulationError, match=r"reads x\[69\], which was never written"):
        add(result, x)


def test_many_launches_replay_as_a_graph_with_new_addresses(gpu):
    add = CudaExecutable(chain(6), gpu.target)
    with counting(gpu.device) as calls:
        inputs = [(gpu.put(ramp(n, k)), gpu.put(Y[:n])) for k in range(4) for n in (70, 9)]
        results = [add(x, y) for x, y in inputs]
    assert (calls["create_graph"], calls["replay"]) == (2, 6)
    for (x, y), result in zip(inputs, results):
        assert_array_equal(result, np.asarray(x) + 6 * np.asarray(y))


@pytest.mark.parametrize("lends", [True, False])
def test_a_lender_may_give_the_memory_of_results(gpu, lends):
    add, lent = CudaExecutable(chain(3), gpu.target), []

    def lend(*arguments):
        lent.append(arguments[0].empty(*arguments[1:]))
        return lent[-1] if lends else None

    token = lender.set(lend)
    try:
        result = add(gpu.put(X), gpu.put(Y))
    finally:
        lender.reset(token)
    assert (result._view is lent[0]) is lends
    assert_array_equal(result, X + 3 * Y)


def test_profile_gives_a_time_for_each_launch(gpu):
    add = CudaExecutable(chain(3), gpu.target)
    seconds = add.profile(X, gpu.put(Y))
    assert len(seconds) == 3 and all(0 < each < 5 for each in seconds)
    assert add.profile(X[:0], Y[:0]) == [0, 0, 0]


@pytest.mark.parametrize("own_streams", [False, True])
def test_concurrent_calls(gpu, own_streams):
    add, total, y = CudaExecutable(chain(5), gpu.target), CudaExecutable(SUM, gpu.target), gpu.put(Y)

    def work(k):
        with use_stream(gpu.new_stream() if own_streams else 0):
            return all(float(total(add(X + k + j, y))) == (X + k + j + 5 * Y).sum() for j in range(10))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


def test_arrays_move_between_streams_in_order(gpu):
    add, x = CudaExecutable(ADD, gpu.target), gpu.put(X)
    for stream in (gpu.new_stream(), gpu.new_stream(), 2, 1) * 2:
        with use_stream(stream):
            # The old block goes back to its stream's pool, while this stream still reads it.
            x = add(x, Y)
    assert_array_equal(x, X + 8 * Y)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_call_runs_on_the_current_stream_of_its_arrays_library(gpu, library):
    add, stream, y = CudaExecutable(ADD, gpu.target), gpu.new_stream(), gpu.put(Y)
    with use_stream(stream):
        x = Tensor(gpu.put(X))
    with pretending(library, stream), counting(gpu.device) as calls:
        result = add(y, x)
    assert result._view.stream == stream and x.streams == [-1]
    assert (calls["launch"], calls["upload"], calls["download"]) == (1, 0, 0)
    with gpu.device.current():
        gpu.device.zero(x.base._view.address, 4, stream)
    assert_array_equal(result, X + Y)


def test_an_unknown_producer_hears_our_stream_and_is_kept_until_the_kernels_end(gpu, monkeypatch):
    add, stream, x = CudaExecutable(ADD, gpu.target), gpu.new_stream(), Foreign(gpu.put(X))
    memory, heard = weakref.ref(x.base), x.streams
    with monkeypatch.context() as patch, use_stream(stream):
        patch.setattr(gpu.device, "has_happened", lambda event: False)
        result = add(x, Y)
        del x
        add(X, Y)
        assert heard == [stream] and memory() is not None
    result.synchronize()
    assert memory() is None
    assert_array_equal(result, X + Y)


@pytest.mark.parametrize(
    ("select", "launches"),
    [(lambda a: a[4:], 1), (lambda a: a[1:], 2), (lambda a: a[::3], 2), (lambda a: a[::-1], 2)],
)
def test_only_awkward_device_arrays_are_copied(gpu, select, launches):
    add, x, y = CudaExecutable(ADD, gpu.target), Foreign(gpu.put(X), select), gpu.put(select(Y))
    with counting(gpu.device) as calls:
        result = add(x, y)
    assert (calls["launch"], calls["upload"], calls["download"]) == (launches, 0, 0)
    assert_array_equal(result, select(X) + select(Y))


def test_arrays_of_another_device_are_refused(gpu):
    add, elsewhere = CudaExecutable(ADD, gpu.target), DeviceArray.from_numpy(Y, Simulator())
    with pytest.raises(CinnValueError, match=r"`x` is on .*, but `y` is on the simulator\nmove them"):
        add(gpu.put(X), elsewhere)
    with pytest.raises(CinnTypeError, match=r"`y` is on the simulator, and this program runs on"):
        add(X, elsewhere)


def test_a_dropped_executable_frees_its_constants_without_the_collector():
    device = Simulator()
    gc.disable()
    try:
        shift = CudaExecutable(BUCKETS, device)
        assert device.allocated_bytes == 8
        del shift
        assert device.allocated_bytes == 0
    finally:
        gc.enable()


def test_without_a_driver_it_compiles_and_a_call_names_the_simulator():
    if driver.is_available():
        pytest.skip("there is a driver")
    add = CudaExecutable(ADD, "cuda", "sm_80")
    assert ".target sm_80" in add.compiled.ptx
    with pytest.raises(CinnError, match=r'cannot run on a GPU: .*driver.*\nuse target="cuda-sim"'):
        add(X, Y)
