"""Registered kernels give NumPy's answers, wherever they are called from."""

import ctypes
import re
import subprocess
from functools import partial

import gpus
import numpy as np
import pytest
from modules import ROOT, parse

import cinn_xdsl as cinn
from cinn_xdsl import lang
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.frontends.custom import registry
from cinn_xdsl.runtime.cuda.nvrtc import compile_source
from cinn_xdsl.tools import run

F32 = np.float32
X = np.random.default_rng(0).integers(-9, 9, (5, 7)).astype(F32)
on_each_target = pytest.mark.parametrize("target", ["cpu", "c", gpus.TARGET, "reference"])
on_the_host = pytest.mark.parametrize("target", ["cpu", "c", "reference"])

DOCUMENTED = re.search(r"```c\n(.*?)```", (ROOT / "docs/custom-kernels.md").read_text(), re.DOTALL)[1]
MORE = """
#define KERNEL(name) int32_t name(const cinn_array *in, int64_t ins, const cinn_array *out, int64_t outs)
KERNEL(take_rows) {
    const float *x = in[0].data;
    const int64_t *rows = in[1].data, width = in[0].shape[1];
    float *y = out[0].data;
    int64_t *counts = out[1].data;
    for (int64_t i = 0; i < out[0].shape[0]; i++) {
        if (rows[i] >= in[0].shape[0]) return -7;
        for (int64_t j = 0; j < width; j++) y[i * width + j] = x[rows[i] * width + j];
    }
    counts[0] = ins, counts[1] = outs, counts[2] = in[0].rank;
    return 0;
}
KERNEL(no_nans) {
    const float *x = in[0].data;
    for (int64_t i = 0; i < in[0].size; i++) if (x[i] != x[i]) return 1;
    return 0;
}"""

SCALE = """
// A __global__ in a comment does not count.
extern "C" __global__ void scale(const float* x, const float* by, float* y, long long n) {
    long long i = blockIdx.x * 32LL + threadIdx.x;
    if (i < n) y[i] = x[i] * *by;
}"""

ROW_SUMS = """
sched.kernel @k(%x: !loop.buffer<f32[n, m]>) -> (%y: !loop.buffer<f32[n]>) {
  sched.for i < n {
    %sum = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
    sched.for r < m {
      sched.block add {
        %v = sched.load %x[i, r] : f32
        sched.reduce add %v into %sum[]
      }
    }
    sched.block result {
      %s = sched.load %sum[] : f32
      sched.store %s, %y[i]
    }
  }
}
sched.script @k when [n < 4] {
  %i = sched.get_loop i
  sched.parallel %i
}
sched.script @k {
  %i = sched.get_loop i
  %io, %ii = sched.split %i by (3)
  sched.parallel %io
}
func.func @main(%x: !hlir.tensor<f32[n, m]>) -> !hlir.tensor<f32[n]> {
  hlir.require [m >= 2] else ValueError "rows are too short"
  %y = sched.call [@k](%x) : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}"""


@pytest.fixture(autouse=True)
def empty_registry():
    before = registry.snapshot()
    registry.KERNELS.clear()
    yield
    registry.KERNELS.clear()
    registry.KERNELS.update(before)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("native") / "kernels.so"
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", str(path)]
    subprocess.run(command, input=DOCUMENTED + MORE, text=True, check=True)
    return ctypes.CDLL(str(path))


def add(number):
    return lambda x, *, times=1: lang.compute("y", x.shape, lambda *i: x[i] + number * times)


def scale_kernel(source=SCALE, launch=lambda x, by: ((x.size + 31) // 32, 32, x.size), name="scale"):
    return cinn.register_kernel(name, "cuda", F32, attributes={"by": F32}, launch=launch)(source)


@on_each_target
def test_dsl_kernel_between_fusions(target):
    @cinn.register_kernel("stats")
    def stats(x, weights, *, power):
        r = lang.reduce_axis("r", x.shape[1])
        sums = lang.compute("sums", x.shape[:1], lambda i: lang.sum(x[i, r] ** power * weights[r], r))
        return sums, lang.compute("best", x.shape[:1], lambda i: lang.argmax(x[i, r], r))

    def function(x, stats=stats):
        shifted = x - x.max(axis=1, keepdims=True)
        sums, best = stats(shifted, np.arange(7, dtype=F32), power=2)
        again, _ = stats(shifted + sums[:, None], np.ones(7, F32), power=1)
        return shifted * again[:, None], best

    program = cinn.jit(function, target=target).compile(cinn.Spec(("rows", 7), F32))
    for x in (X, X[:1], X[:0]):
        expected = function(x, lambda x, w, power: ((x**power * w).sum(1), x.argmax(1)))
        for found, wanted in zip(program(x), expected, strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)


@on_each_target
def test_scheduled_module_whose_names_the_caller_uses(target):
    sums = cinn.register_kernel("sums")(parse_module(ROW_SUMS, "sums.mlir"))
    function = cinn.jit(lambda x: (sums(np.concatenate([x, x])), sums(x.T)), target=target)
    program = function.compile(cinn.Spec(("i", "n"), F32))
    for call, x in [(program, X), (program, X[:2, :3]), (function, X)]:
        doubled, columns = call(x)
        np.testing.assert_array_equal(doubled, np.tile(x.sum(1), 2))
        np.testing.assert_array_equal(columns, x.sum(0))
    for call in (program, function):
        with pytest.raises(ValueError, match="rows are too short"):
            call(X[:, :1])
    if target != "reference":
        assert "by (3)" in function.compile(X).ir("sched")
        assert re.search(r"sched.for io < .* parallel", program.ir("sched"))


@on_each_target
def test_function_that_returns_a_schedule(target):
    @cinn.register_kernel("matmul")
    def matmul(a, b):
        r = lang.reduce_axis("r", a.shape[1])
        c = lang.compute("C", (a.shape[0], b.shape[1]), lambda i, j: lang.sum(a[i, r] * b[r, j], r))
        s = cinn.Schedule(lang.lower([a, b], [c]))
        i, j, r = s.loops("C")
        jo, ji = s.split(j, 4)
        s.reorder(i, jo, r, ji)
        s.vectorize(ji)
        s.parallel(i)
        return s

    function = cinn.jit(lambda x: matmul(x + 1, x.T) * 2, target=target)
    for call in (function, function.compile(cinn.Spec(("j", "r"), F32))):
        np.testing.assert_array_equal(call(X), (X + 1) @ X.T * 2)


@on_each_target
def test_schedule_whose_loops_have_the_names_of_the_callers_sizes(target):
    x = lang.placeholder("x", ("n", "m"))
    s = cinn.Schedule(lang.lower([x], [lang.compute("y", x.shape, lambda i, j: x[i, j] * 3 + j)]))
    i, j = s.loops("y")
    outer, inner = s.split(j, 4)
    s.reorder(outer, i, inner)
    s.parallel(i)
    copy = s.cache_write("y", layout=[inner])
    s.vectorize(made := s.loops(copy)[-1])
    triple = cinn.register_kernel("triple")(s)
    for names in [("i", "j"), ("m", "n"), (outer.name, made.name)]:
        program = cinn.jit(lambda x: triple(x), target=target).compile(cinn.Spec(names, F32))
        np.testing.assert_array_equal(program(X), X * 3 + np.arange(7))
    if target != "reference":
        assert {row[3] for row in program.explain().rows} == {"custom_call triple"}


def test_traced_module_and_derived_extents():
    module = cinn.jit(lambda x: x - x.mean()).trace(cinn.Spec("n", F32))
    centre, bump = cinn.register_kernel("centre")(module), cinn.register_kernel("bump")(add(1))
    program = cinn.jit(lambda x: centre(bump(x.ravel()))).compile(cinn.Spec(("a", "b"), F32))
    np.testing.assert_allclose(program(X), X.ravel() - X.mean(), atol=1e-5)


def test_the_most_precise_key_wins():
    keys = [(), (None, None, "NHWC"), (None, np.float64), (None, (np.float64,)), ("cuda-sim", None, "NCHW")]
    bump, channels_last, *_ = [cinn.register_kernel("bump", *key)(add(n)) for n, key in enumerate(keys)]
    single, double = np.zeros(1, F32), np.zeros(1)
    assert [bump(single), channels_last(single), bump(single, layout="NHWC", times=5)] == [0, 1, 5]
    assert [channels_last(double), bump(single, layout="NCHW")] == [3, 0]
    assert cinn.jit(lambda x: bump(x, layout="NCHW"), target=gpus.TARGET)(double) == 4


def test_a_registration_recompiles_functions_but_not_programs():
    bump = cinn.register_kernel("bump")(add(1))
    function = cinn.jit(lambda x: bump(x))
    program = function.compile(X)
    cinn.register_kernel("bump", "cpu", F32)(add(2))
    np.testing.assert_array_equal(function(X), X + 2)
    cinn.register_kernel("bump", "c", F32, replace=True)(add(3))
    np.testing.assert_array_equal(function(X), X + 3)
    np.testing.assert_array_equal(bump(X), X + 3)
    module = cinn.compile(cinn.jit(lambda x: bump(x)).trace(X))
    table = registry.snapshot()
    cinn.register_kernel("bump", "cpu", F32, replace=True)(add(4))
    np.testing.assert_array_equal(module(X), X + 3)
    np.testing.assert_array_equal(program(X), X + 1)
    with registry.using(table):
        np.testing.assert_array_equal(cinn.compile(function.trace(X))(X), X + 3)


def test_number_arguments_become_attributes():
    bump = cinn.register_kernel("bump")(add(1))
    function = cinn.jit(lambda x, times: bump(x, times=times))
    for times in (2, 3, 0.5, F32(4)):
        np.testing.assert_array_equal(function(X, times), X + times)


@on_the_host
@pytest.mark.parametrize("form", [lambda f: f, lambda f: ctypes.cast(f, ctypes.c_void_p).value])
def test_c_function(library, target, form):
    decay = cinn.register_kernel("decay", "cpu", F32, attributes={"rate": F32})(form(library.decay))
    program = cinn.jit(lambda x: decay(x * 2, rate=0.5) + 1, target=target).compile(cinn.Spec("n", F32))
    for x in (X[0], X[:, 0], X[0, :0]):
        expected = np.array([sum(2 * x[j] * 0.5 ** (i - j) for j in range(i + 1)) for i in range(len(x))])
        np.testing.assert_array_equal(program(x), expected + 1)


@on_the_host
def test_c_function_with_shapes_and_a_status(library, target):
    def results(x, rows):
        return [((rows.size, x.shape[1]), x.dtype), cinn.Spec(3, np.int64)]

    take = cinn.register_kernel("take", dtype=(F32, np.int64), results=results)(library.take_rows)
    check = cinn.register_kernel("check", dtype=F32, results=lambda x: [])(library.no_nans)

    def function(x, rows):
        check(x)
        return take(x, rows)

    program = cinn.jit(function, target=target).compile(cinn.Spec(("n", "m"), F32), cinn.Spec(("k", 2), int))
    with pytest.raises(ValueError, match=r"kernels\.py:\d+: error: the native kernel take_rows failed"):
        program(X, np.array([[0, 5]]))
    with pytest.raises(ValueError, match="the native kernel no_nans failed"):
        program(X * np.nan, np.array([[0, 1]]))
    taken, counts = program(X, np.array([[4, 0], [1, 1]]))
    np.testing.assert_array_equal(taken, X[[4, 0, 1, 1]])
    assert list(counts) == [2, 2, 2]


def test_cuda_source():
    scale = scale_kernel()
    function = cinn.jit(lambda x: scale(scale(x + 1, by=3), by=0.5).sum(0), target=gpus.TARGET)
    program = function.compile(cinn.Spec(("n", 7), F32))
    compile_source(program.source(), "sm_90")
    for each in (program, cinn.compile(parse_module(program.ir("loop"), "loop.mlir"), target=gpus.TARGET)):
        for x in (X, X, X[:0]):
            np.testing.assert_array_equal(each(x), (x + 1).sum(0) * 1.5)


def test_reports_and_stages(library):
    decay = cinn.register_kernel("decay", "cpu", F32, attributes={"rate": F32})(library.decay)
    bump = cinn.register_kernel("bump")(add(1))
    program = cinn.jit(lambda x: decay(bump(-x), rate=0) * bump(-x)).compile(X)
    names = ["kernel0", "bump", "decay", "kernel1"]
    assert [kernel.name for kernel in program.kernels] == names
    assert [row[0] for row in program.profile(X).rows] == [*names, "total"]
    first, spliced, native, last = program.explain().rows
    assert (first[3], spliced[3], native[3]) == ("neg", "custom_call bump", "custom_call decay")
    assert native[1:3] == ("native function decay", str(X.nbytes * 2 + 4))
    assert "reads the result of the custom call `decay`, which never fuses" in last[5]
    for stage, text in {stage: program.ir(stage) for stage in ("hlir", "fused", "sched", "loop")}.items():
        if stage == "sched":
            registry.KERNELS.clear()
        np.testing.assert_array_equal(cinn.compile(parse_module(text, stage))(X), (1 - X) ** 2)


def test_explain_follows_a_kernel_that_is_cut():
    @cinn.register_kernel("centre")
    def centre(x):
        r, c = lang.reduce_axis("r", x.shape[0]), lang.reduce_axis("c", x.shape[1])
        total = lang.compute("total", (), lambda: lang.sum(x[r, c], (r, c)))
        return lang.compute("y", x.shape, lambda i, j: x[i, j] - total[()])

    program = cinn.jit(lambda x: centre(x) * 2).compile(cinn.Spec(("n", "m"), F32))
    np.testing.assert_array_equal(program(X), (X - X.sum()) * 2)
    assert [kernel.name for kernel in program.kernels] == ["centre.total", "centre.y", "kernel0"]
    assert [row[3] for row in program.explain().rows][:2] == ["custom_call centre"] * 2


def test_check_uses_the_numpy_function(tmp_path, capsys):
    path = tmp_path / "bump.mlir"
    path.write_text(str(calling('"bump"(%x) {times = 2}')))
    cinn.register_kernel("bump")(add(1))
    assert run.main([str(path), "--check"]) == 0
    cinn.register_kernel("bump", "reference")(lambda x, times: x - times)
    assert run.main([str(path), "--check"]) == 1
    assert "check failed" in capsys.readouterr().err


def calling(call, result="<f32[n]>"):
    body = f"%y = hlir.custom_call {call} : {result}\nfunc.return %y : {result}"
    return parse(f"func.func @main(%x: <f32[n]>) -> {result} {{\n{body}\n}}")


def native(**options):
    """It is refused before anything runs."""
    return cinn.register_kernel("k", **{"dtype": F32, **options})(ctypes.CDLL(None).abs)


def dsl(kernel=None, *key, **options):
    return cinn.register_kernel("k", *key, **options)(kernel or add(1))


def compiled(call='"k"(%x)', result="<f32[n]>", target="cpu"):
    return cinn.compile(calling(call, result), target=target)


def on_gpu(function):
    return cinn.jit(function, target=gpus.TARGET).compile(X)


def lowered(call, target="cpu"):
    text = f"func.func @main(%x: <f32[n]>) {{\nhlir.native_call {call}\nfunc.return\n}}"
    return cinn.compile(parse(text), target=target)


def sums():
    return parse_module(ROW_SUMS, "sums.mlir")


REFUSALS = {
    "register_kernel needs a name": lambda: cinn.register_kernel(add(1)),
    "the name of a kernel must be a string that is not empty, not 3": lambda: cinn.register_kernel(3),
    "target must be None or one of 'cpu', 'c', 'cuda', 'cuda-sim', 'reference'": lambda: dsl(None, "gpu"),
    "dtype complex64 is not supported": lambda: dsl(None, "cpu", "complex64"),
    "results must be a function of the operands": lambda: native(results=[X]),
    "attributes must map names to dtypes": lambda: native(attributes=["rate"]),
    "cannot register a jitted function as a kernel\n.*its `trace`": lambda: dsl(cinn.jit(np.negative)),
    r"test_custom_kernels.py:\d+: error: the function of `k` failed: ZeroDivisionError": lambda: dsl(
        lambda x: 1 / 0
    )(X),
    "the `results` of `k` failed: AttributeError": lambda: native(results=lambda x: x.sise)(X),
    "the NumPy function of `k` failed: KeyError": lambda: dsl(lambda x: {}[1], "reference")(X),
    "cannot register a list as a kernel": lambda: dsl([1]),
    "a kernel for the reference target is a NumPy function": lambda: dsl([1], "reference"),
    "a DSL kernel has no use for `results`": lambda: dsl(results=len),
    "already registered for target cpu, dtype any, layout any, at": lambda: (
        dsl(None, "c"),
        dsl(None, "cpu"),
    ),
    "a C function needs a dtype": lambda: native(dtype=None),
    "a C function is a kernel for the target cpu, not cuda": lambda: native(target="cuda"),
    "0 is not the address of a function": lambda: cinn.register_kernel("k", dtype=F32)(0),
    "takes 4 arguments, and this one takes 0": lambda: dsl(ctypes.CFUNCTYPE(None)(print), "cpu", F32),
    'must have one function that is `extern "C" __global__ void`': lambda: dsl("int f();"),
    "a CUDA kernel needs `launch`": lambda: scale_kernel(launch=None),
    "the module of `k` is at the loop stage": lambda: dsl(parse_module(cinn.compile(sums()).ir("loop"), "")),
    "the module of `k` has a custom call of its own": lambda: dsl(calling('"k"(%x)')),
    "no kernel called `k` is registered\n.*register one with": compiled,
    "`kk` is registered\n.*did you mean `k`": lambda: (dsl(), compiled('"kk"(%x)')),
    r"for target cpu, operands of \(f32\) and no layout\n.*for\n  target cuda, dtype any, layout any\n"
    "  target any, dtype f32, layout NHWC": lambda: (
        dsl(None, "cuda"),
        dsl(None, None, F32, "NHWC"),
        compiled(),
    ),
    r"test_custom_kernels.py:\d+: error: no kernel `k` is registered for operands of \(f64\)": lambda: dsl(
        None, None, F32
    )(np.zeros(1)),
    "registered for target reference": lambda: (scale_kernel(name="k"), compiled(target="reference")),
    r"test.mlir:2:1: error: the kernel `k` gives \(f32\[n\]\) here, but this call has \(f64\[n\]\)": lambda: (
        dsl(),
        compiled(result="<f64[n]>"),
    ),
    "cannot call `k` with 2 operands and no attributes: too many": lambda: dsl()(X, X),
    "cannot call `k` with 1 operand and rate": lambda: dsl()(X, rate=1),
    "the attribute times of `k` must be .* not an array": lambda: dsl()(X, times=X),
    "the function of `k` returned 3": lambda: dsl(lambda x: 3)(X),
    "is a module, and takes no attribute rate": lambda: dsl(sums())(X, rate=1),
    r"takes \(f32\[n, m\]\), but the operands are \(f32\[7\]\)": lambda: dsl(sums())(X[0]),
    r"gives f32\[n - 9\], whose shape would be \[-2\] here": lambda: dsl(
        lang.lower([x := lang.placeholder("x", "n")], [lang.compute("y", x.shape[0] - 9, lambda i: x[i])])
    )(X[0]),
    "takes only f32, but the operands are": lambda: native()(X, X > 0),
    "attributes of the native kernel `k` are none, but this call has rate": lambda: native()(X, rate=1),
    "the attribute n of `k` is i8, and cannot be 2.5": lambda: native(attributes={"n": np.int8})(X, n=2.5),
    "gave 3, which is not the type of a result": lambda: native(results=lambda x: 3)(X),
    "with a negative extent": lambda: native(results=lambda x: ((-1,), F32))(X),
    "gave 'q', not an integer or an expression": lambda: native(results=lambda x: cinn.Spec("q", F32))(X),
    r"gave 3, not \(blocks, threads": lambda: on_gpu(partial(scale_kernel(launch=lambda x, by: 3), by=1)),
    "gave 0 threads": lambda: on_gpu(partial(scale_kernel(launch=lambda x, by: (1, 0, 1)), by=1)),
    "given 3 pointers and 1 of `long long`": lambda: on_gpu(
        partial(scale_kernel(SCALE.replace("long long n", "int n")), by=1)
    ),
    "two different CUDA kernels called scale": lambda: on_gpu(
        partial(lambda a, b, x: a(b(x, by=1), by=2), scale_kernel(), scale_kernel(SCALE + " ", name="k"))
    ),
    r"gave \(float64\[5\]\), but this call has \(float32\[5\]\)": lambda: (
        dsl(lambda x: x.astype(float), "reference"),
        compiled(target="reference")(X[:, 0]),
    ),
    "the native function absent, which is not registered": lambda: lowered('"k" @absent(%x)'),
    "f is a C function, but the target is a GPU": lambda: lowered('"k" @f(%x)', gpus.TARGET),
    "f is a CUDA kernel, but the target is a CPU": lambda: lowered(
        '"k" @f(%x) blocks (1) threads 1 integers [] source ""'
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises(cinn.CinnError, match=re.compile(message, re.DOTALL)):
        REFUSALS[message]()
