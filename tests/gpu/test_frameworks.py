"""PyTorch's and CuPy's own arrays, on a card. Elsewhere, stand-ins check the same rules in the simulator."""

import gc
from functools import partial
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from gpus import TARGET, device
from numpy.testing import assert_array_equal
from runtime.cuda.samples import counting, ramp

import cinn_xdsl as cinn

pytestmark = pytest.mark.skipif(TARGET != "cuda", reason="needs a card, and CINN_TEST_TARGET=cuda")

X = ramp(48 * 40).reshape(48, 40)
# The card takes much longer over this many steps than the host takes to queue them, so a missing wait shows.
LARGE, STEPS = 1 << 25, 100

double = cinn.jit(lambda x: x + x, target="cuda")
increment = cinn.jit(lambda x: x + 1, target="cuda")


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch sees no card")
    return torch


@pytest.fixture(params=["torch", "cupy"])
def library(request):
    if request.param == "torch":
        torch = request.getfixturevalue("torch")
        return SimpleNamespace(
            put=lambda host: torch.from_numpy(host).cuda(),
            get=lambda array: array.cpu().numpy(),
            address=lambda array: array.data_ptr(),
            from_dlpack=torch.from_dlpack,
            new_stream=lambda: torch.cuda.stream(torch.cuda.Stream()),
            stream=lambda: torch.cuda.current_stream().cuda_stream,
        )
    cupy = pytest.importorskip("cupy")
    return SimpleNamespace(
        put=cupy.asarray,
        get=cupy.asnumpy,
        address=lambda array: array.data.ptr,
        from_dlpack=cupy.from_dlpack,
        new_stream=partial(cupy.cuda.Stream, non_blocking=True),
        stream=lambda: cupy.cuda.get_current_stream().ptr,
    )


def large_zeros(library):
    """With `increment` compiled and loaded for them, since that would give the card time to catch up."""
    x = library.put(np.zeros(LARGE, np.float32))
    increment(x).synchronize()
    return x


def test_an_input_is_read_where_it_lies(library, monkeypatch):
    x, launches, launch = library.put(X), [], device().launch
    monkeypatch.setattr(device(), "launch", lambda call, on: launches.append(call) or launch(call, on))
    with counting(device()) as calls:
        result = double(x)
    assert (calls["upload"], calls["download"], len(launches)) == (0, 0, 1)
    assert library.address(x) in [pointer.address for pointer in launches[0].pointers]
    assert_array_equal(result, X + X)


def test_a_result_is_shared_and_outlives_our_array(library):
    result = double(library.put(X))
    theirs = library.from_dlpack(result)
    assert library.address(theirs) == result._view.address
    del result
    double(library.put(X + 1)).synchronize()
    assert_array_equal(library.get(theirs), X + X, strict=True)


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int32, np.int64, np.float16, np.float64])
def test_dtypes_go_there_and_back(library, dtype):
    host = (X % 3).astype(dtype)
    assert_array_equal(library.get(library.from_dlpack(double(library.put(host)))), host + host, strict=True)


def test_scalars_and_empty_arrays(library):
    total = cinn.jit(lambda x: x.sum(), target="cuda")
    for host in (X, X[:0]):
        assert_array_equal(
            library.get(library.from_dlpack(total(library.put(host)))), host.sum(), strict=True
        )
    assert tuple(library.from_dlpack(double(library.put(X[:0]))).shape) == (0, 40)


@pytest.mark.parametrize(
    "select",
    [lambda a: a.T, lambda a: a[::2, 1::3], lambda a: a[:, 5], lambda a: a.reshape(-1)[1:]],
    ids=["transposed", "strided", "a column", "misaligned"],
)
def test_an_awkward_input_is_copied_on_the_card(library, select):
    x = select(library.put(X))
    with counting(device()) as calls:
        result = double(x)
    assert (calls["upload"], calls["download"], calls["launch"]) == (0, 0, 2)
    assert_array_equal(result, select(X + X))


def test_a_result_fills_their_transposed_array(library):
    x, out = library.put(X), library.put(np.zeros(X.shape[::-1], X.dtype))
    program = double.compile(x)
    program.run({"x": x}, out=dict.fromkeys(program.outputs, out.T))
    assert_array_equal(library.get(out), (X + X).T)


def test_a_call_takes_its_turn_on_their_current_stream(library):
    with library.new_stream():
        x = large_zeros(library)
        for _ in range(STEPS):
            x += 1
        result = increment(x)
        x += 1
        assert result._view.stream == library.stream()
        assert (library.get(library.from_dlpack(result)) == STEPS + 1).all()


def test_a_consumer_on_another_stream_waits_for_the_result(library):
    producer, consumer = library.new_stream(), library.new_stream()
    with producer:
        result = large_zeros(library)
        for _ in range(STEPS):
            result = increment(result)
    with consumer:
        assert (library.get(library.from_dlpack(result)) == STEPS).all()


def test_an_input_may_be_dropped_while_the_kernels_are_queued(library):
    with library.new_stream():
        x = large_zeros(library)
        results = [increment(x + step) for step in range(8)]
        assert all((np.asarray(result) == step + 1).all() for step, result in enumerate(results))


def test_bfloat16(torch):
    x = torch.from_numpy(X % 7).cuda().bfloat16()
    result, total = cinn.jit(lambda x: (x * x, x.sum(axis=1)), target="cuda")(x)
    assert result.dtype == total.dtype == ml_dtypes.bfloat16
    torch.testing.assert_close(torch.from_dlpack(result), x * x, rtol=0, atol=0)
    torch.testing.assert_close(torch.from_dlpack(total), x.sum(1), rtol=0, atol=0)


def test_a_tensor_that_needs_a_gradient_is_refused(torch):
    with pytest.raises(TypeError, match="detach"):
        double(torch.ones(3, device="cuda", requires_grad=True))


def test_a_plain_tensor_is_read_without_an_export(torch, monkeypatch):
    x = torch.from_numpy(X).cuda()
    monkeypatch.delattr(torch.Tensor, "__dlpack__")
    for tensor in (x, torch.nn.Parameter(x, requires_grad=False)):
        assert_array_equal(double.compile(X)(tensor), X + X)


def test_a_lazily_negated_tensor_has_its_sign(torch):
    x = torch.from_numpy(X).cuda()
    assert_array_equal(double(torch.complex(x, x).conj().imag), -X - X)


def test_a_call_within_their_graph_capture_is_refused(torch):
    x = torch.ones(3, device="cuda")
    double(x + 1).synchronize()
    # Dropping a program waits for the card, which would end the capture.
    gc.collect()
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(cinn.CinnError, match="being captured"):
        double(x + 1)


def test_both_libraries_in_one_call_on_their_own_streams(torch):
    cupy = pytest.importorskip("cupy")
    add = cinn.jit(lambda x, y: x + y, target="cuda")
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        x, y = torch.ones(LARGE, device="cuda"), cupy.zeros(LARGE, np.float32)
        add(x, y).synchronize()
        for _ in range(STEPS):
            y += 1
        result = add(x, y)
        y += 1
        assert (np.asarray(result) == STEPS + 1).all()
