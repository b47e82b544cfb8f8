import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest
from modules import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from runtime.cuda.samples import Foreign, Tensor, counting, gpu as gpu, pretending, ramp

import cinn_xdsl as cinn
from cinn_xdsl.runtime.cuda import driver
from cinn_xdsl.tools import run

X = ramp(120).reshape(4, 30)
SOFTMAX = str(ROOT / "examples" / "softmax.mlir")


def scaled(x, by):
    return x * by + 1


def compiles():
    return cinn.stats().plans_built


def test_one_compile_serves_host_arrays_and_every_kind_of_device_array(gpu):
    f, before = cinn.jit(scaled, target=gpu.target), compiles()
    for x, kind in [(X, np.ndarray), (gpu.put(X), cinn.DeviceArray), (Foreign(gpu.put(X)), cinn.DeviceArray)]:
        for result in (f(x, 2.0), f(x, by=2.0)):
            assert type(result) is kind
            assert_array_equal(result, X * 2 + 1)
    assert compiles() == before + 1


def test_jit_traces_and_dispatches_on_device_arrays_without_copying_them(gpu):
    f = cinn.jit(lambda x: x + x, target=gpu.target)
    hosts = [X, X[:2], X.astype(np.int32)]
    arrays, before = [*map(gpu.put, hosts), *(Foreign(gpu.put(host)) for host in hosts)], compiles()
    with counting(gpu.device) as calls:
        results = [f(array) for array in arrays * 2]
    assert (calls["upload"], calls["download"], calls["launch"], compiles() - before) == (0, 0, 12, 3)
    for host, result in zip(hosts * 4, results):
        assert_array_equal(np.asarray(result), host + host, strict=True)
    assert_array_equal(f(X), X + X)


def test_a_later_call_exports_each_array_once_and_keeps_none(gpu):
    f, stream = cinn.jit(lambda x: -x, target=gpu.target), gpu.new_stream()
    x = Tensor(gpu.put(X))
    gpu.put(X).synchronize()
    with pretending("torch", stream):
        f(x), f.compile(x)
        x.streams.clear()
        assert_array_equal(f(x), -X)
    assert x.streams == [-1]
    watched = weakref.ref(x.base)
    del x
    gc.collect()
    assert watched() is None


def test_results_keep_their_structure_on_the_device(gpu):
    f = cinn.jit(lambda x, n: {"sum": x.sum(), "parts": [x[0], n + 1]}, target=gpu.target)
    for _ in range(2):
        result = f(gpu.put(X), 2)
        assert type(result["sum"]) is cinn.DeviceArray and float(result["sum"]) == X.sum()
        assert type(result["parts"][1]) is int and result["parts"][1] == 3
    assert type(f(X, 2)["sum"]) is np.float32


def test_captured_and_nested_device_arrays_are_read_at_each_call(gpu):
    held = {"weights": gpu.put(X), "like": gpu.put(X)}
    f = cinn.jit(lambda pair: pair[0] * held["weights"] + held["like"].shape[0], target=gpu.target)
    pair = (Foreign(gpu.put(X)), None)
    assert_array_equal(f(pair), X * X + 4)
    held["weights"] = gpu.put(X + 1)
    assert_array_equal(f(pair), X * (X + 1) + 4)
    held["like"] = gpu.put(X[:3])
    assert_array_equal(f(pair), X * (X + 1) + 3)


def test_a_static_device_array_is_a_constant(gpu):
    f = cinn.jit(lambda x, w: x + w, static=("w",), target=gpu.target)
    for w in (X, X + 1):
        assert_array_equal(f(X, gpu.put(w)), X + w)


def test_transposed_host_and_device_arrays(gpu):
    f, x = cinn.jit(lambda x: x * 2, target=gpu.target), ramp(130 * 130).reshape(130, 130)
    for given in (x.T, x.T, Foreign(gpu.put(x), np.transpose)):
        assert_array_equal(f(given), x.T * 2)


def test_programs_with_no_input_or_no_kernel(gpu):
    assert_array_equal(cinn.jit(lambda: np.arange(3) + 1, target=gpu.target)(), [1, 2, 3])
    assert cinn.jit(lambda x: None, target=gpu.target)(gpu.put(X)) is None


def test_an_index_out_of_range(gpu):
    f = cinn.jit(lambda x, at: x[at], target=gpu.target)
    with pytest.raises(IndexError):
        f(gpu.put(X), np.array([1, 4]))
    assert_array_equal(f(gpu.put(X), np.array([1, -1])), X[[1, -1]])


def test_a_program_with_symbols_its_reports_and_its_clone(gpu):
    f = cinn.jit(lambda x: x - x.max(axis=1, keepdims=True), target=gpu.target)
    program = f.compile(cinn.Spec(("rows", 30), np.float32))
    for x in (X, X[:1], X[:0]):
        assert_array_equal(program.clone()(gpu.put(x)), x - x.max(axis=1, keepdims=True))
    name = program.kernels[0].name
    assert "__global__" in program.source() and name in str(program.explain())
    assert [row[0] for row in program.profile(X).rows] == [name, "total"]
    assert repr(program).endswith(f"for {gpu.target}>")
    with pytest.raises(ValueError, match="axis 1 must be 30"):
        program(gpu.put(X.T))


def test_run_fills_host_and_device_arrays(gpu):
    program = cinn.jit(lambda x: x[::-1] + 1, target=gpu.target).compile(X)
    for x in (X, gpu.put(X)):
        host, device, turned = np.empty_like(X), gpu.put(X), gpu.put(X.T)
        for out in (host, device, Foreign(turned, np.transpose)):
            assert program.run({"x": x}, out={"output0": out})["output0"] is out
        assert_array_equal([host, device, np.asarray(turned).T], [X[::-1] + 1] * 3)
    program.run({"x": x}, out={"output0": x})
    assert_array_equal(x, X[::-1] + 1)
    wrong = {
        "must have shape": gpu.put(X.T),
        "must have dtype": gpu.put(X.astype(int)),
        "is read-only": Foreign(gpu.put(X), lambda a: np.broadcast_to(a, a.shape)),
        "must be a NumPy array or a device array, not list": [],
    }
    for message, out in wrong.items():
        with pytest.raises(cinn.CinnError, match=message):
            program.run({"x": x}, out={"output0": out})


def test_the_cpu_refuses_a_device_array(gpu):
    x, f = gpu.put(X), cinn.jit(scaled)
    for call in (lambda: f(x, 2.0), lambda: f.compile(X, 2.0)(x, 2.0), cinn.jit(lambda: x + 1)):
        with pytest.raises(TypeError, match=r"`x` is in a device's memory.*\ncompile with target=\"cuda\""):
            call()


def test_both_targets_give_the_same_text():
    card, simulated = (cinn.compile(SOFTMAX, target=target) for target in ("cuda", "cuda-sim"))
    assert card.source() == simulated.source() and card.ir("loop") == simulated.ir("loop")


def test_grid_reduce_is_recorded_and_can_be_turned_off(gpu):
    x = np.ones(1 << 17, np.float32)
    on, off = (cinn.jit(np.sum, target=gpu.target, grid_reduce=each).compile(x) for each in (True, False))
    assert "grid_reduce = false" in off.ir() and "grid_reduce" not in on.ir()
    assert [any(kernel.cross_block for kernel in program.kernels) for program in (on, off)] == [True, False]
    assert_allclose([on(x), off(x)], x.size)


def test_without_a_driver_it_compiles_and_a_call_names_the_simulator():
    if driver.is_available():
        pytest.skip("there is a driver")
    f = cinn.jit(scaled, target="cuda")
    assert "__global__" in f.compile(X, 2.0).source()
    for _ in range(2):
        with pytest.raises(cinn.CinnError, match=r'cannot run on a GPU: .*\nuse target="cuda-sim"'):
            f(X, 2.0)


def test_cinn_run(gpu, capsys):
    flags = ["--extent", "rows=2", "--no-grid-reduce", "--check", "--bench", "--profile"]
    assert run.main([SOFTMAX, "--target", gpu.target, *flags]) == 0
    printed = capsys.readouterr().out
    assert "check passed" in printed and "us a call" in printed and "GB/s" in printed


def test_cinn_run_without_a_driver(capsys):
    if driver.is_available():
        pytest.skip("there is a driver")
    assert run.main([SOFTMAX, "--target", "cuda"]) == 1
    assert capsys.readouterr().err.startswith("cinn-run: error: cannot run on a GPU")


def test_a_cpu_program_imports_nothing_of_the_cuda_runtime():
    script = """
import sys, numpy as np, cinn_xdsl as cinn
cinn.jit(lambda x: x + 1)(np.ones(3))
assert not [name for name in sys.modules if name.startswith(("cuda.bindings", "cinn_xdsl.runtime.cuda"))]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_device_scalar_compares_and_formats_by_its_value():
    total = cinn.jit(lambda x: x.sum(), target="cuda-sim")
    x = cinn.DeviceArray.from_numpy(np.float32([1, 2]), "cuda-sim")
    assert total(x) == total(x) == 3
    assert total(x) != 0
    assert f"{total(x):.2f}" == "3.00"
