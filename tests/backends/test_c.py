"""The C back end: built as a user would build it, and as `target="c"`."""

import ctypes
import multiprocessing
import random
import re
import subprocess
from dataclasses import replace
from functools import partial

import ml_dtypes
import numpy as np
import pytest
import random_loops
import random_scripts
import workloads
from backends.c_harness import BUILDS, EVERYTHING, CProgram, run_compiler, some_of
from edge_cases import CASES
from execution import edge_checks, test_host_loops
from execution.compare import HOST, MACHINES, assert_identical, in_float64, normal, runnable
from execution.workload_checks import assert_right, symbolic_specs, with_leading_extent
from modules import ROOT
from random_graphs import CRAMPED, Graph

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.natives import ARRAY_TYPE
from cinn_xdsl.dialects.attributes import ElementsAttr
from cinn_xdsl.dialects.module import set_target
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.frontends.custom import registry
from cinn_xdsl.passes.pipelines import run_pipeline
from cinn_xdsl.tools.c_formats import CHeader, CSource


@pytest.mark.parametrize(
    ("name", "build", "is_symbolic"),
    some_of(workloads.NAMES, [(build, symbolic) for build in ("simd", "portable") for symbolic in (0, 1)]),
)
def test_workload(name, build, is_symbolic):
    function, arrays = getattr(workloads, name), workloads.inputs(name)
    if not EVERYTHING:
        arrays = with_leading_extent(name, arrays, max(len(arrays[0]) // 16, 3))
    program = CProgram.of(function, symbolic_specs(name, arrays) if is_symbolic else arrays, build)
    assert_right(name, program(*arrays), in_float64(function, *arrays))


@pytest.mark.parametrize(("name", "build"), some_of(CASES, [(build,) for build in BUILDS], every=3))
def test_edge_case(name, build):
    function, arrays = CASES[name]
    if name not in edge_checks.ALREADY_LONG:
        arrays = [edge_checks.tiled(array, -1, 513) for array in arrays]
    edge_checks.assert_right(name, CProgram.of(function, arrays, build)(*arrays), arrays)


@pytest.mark.parametrize("seed", range(240 if EVERYTHING else 4))
def test_random_graph(seed):
    graph, names = Graph(seed), {"np": np}
    exec(graph.source, names)
    arrays = [value.array for value in graph.inputs]
    module = cinn.jit(names["graph"]).trace(*arrays)
    build, machine = [("simd", "host"), ("portable", "sse"), ("simd", "avx2"), ("simd plain", "sse")][
        seed % 4
    ]
    set_target(module, replace(runnable(machine), **CRAMPED) if seed % 3 else runnable(machine))
    # Portable C has no FMA, so its machine must have none for the bits to agree.
    assert_identical(CProgram(module, build)(*arrays), cinn.compile(module)(*arrays), graph.source)


@pytest.mark.parametrize("name", random_scripts.FUNCTIONS)
def test_random_scripts(name):
    accepted = 0
    for seed in range(100):
        generator = random.Random(f"{name} {seed} in C")
        build, machine = generator.choice([("simd", HOST), ("portable", MACHINES["sse"])])
        module = random_scripts.unscheduled(name, generator.choice([(11, 13), ("n", "m")]), machine)
        step, count = partial(partial, random_scripts.random_step), generator.randint(4, 20)
        random_scripts.add_scripts(module, lambda s, f=step, g=generator, n=count: [f(s, g)] * n)
        script = str(module)
        try:
            run_pipeline(module)
        except cinn.ScheduleError:
            continue
        x = np.random.default_rng(seed).standard_normal((11, 13))
        random_scripts.assert_matches(CProgram(module, build)(x), random_scripts.FUNCTIONS[name](x), script)
        if (accepted := accepted + 1) == (12 if EVERYTHING else 1):
            return
    pytest.fail("too few scripts were accepted")


TABLES = [
    np.float32([np.nan, -np.inf, -0.0, 1e-45, 0.1]),
    np.float64([np.inf, 5e-324, 0.1, -2, 3]),
    np.int64([-(2**63), 2**63 - 1, 0, 1, -1]),
    np.uint64([2**64 - 1, 0, 1, 2, 3]),
    np.int8([-128, 127, 0, 1, 2]),
    np.array([True, False, True, True, False]),
    np.float16([65504, -0.0, 0.1, 1, 2]),
    np.array([1e30, -1, 0.1, 1, 2], ml_dtypes.bfloat16),
]


@pytest.mark.parametrize("table", TABLES, ids=lambda table: table.dtype.name)
def test_a_constant(table):
    dtype = DType.of(table.dtype)
    elements = re.fullmatch(r"#hlir<elements (.*)>", str(ElementsAttr.of(table, dtype)))[1]
    text = f"""
    !t = !hlir.tensor<{dtype}[5]>
    func.func @main(%keep: !hlir.tensor<bool[5]>, %x: !t) -> !t {{
      %table = hlir.constant {elements} : !t
      %y = hlir.select %keep, %table, %x : !hlir.tensor<bool[5]>, !t
      func.return %y : !t
    }}"""
    program = CProgram(parse_module(text, "constant.mlir"), "portable")
    assert "constant_table[] = {" in program.c.source
    assert_identical(program(np.ones(5, bool), np.zeros_like(table)), table)


# What no schedule makes: odd lanes, wide shuffles, masks with holes, and updates that overlap their loads.
IRREGULAR = """
!row = !loop.buffer<i64[200]>
loop.kernel @k(%x: !row, %y: !row) blocks [] {
  %all = loop.load %x[lane.id] : vector<200xi64>
  loop.store %all, %y[lane.id]
  %before = loop.load %y[lane.id] : vector<37xi64>
  loop.store %before, %y[lane.id + 1]
  %holes = loop.load %y[199 - lane.id * 3] where [lane.id mod 3 >= 1] : vector<37xi64>
  %steps = loop.index (lane.id * lane.id floordiv 5 - 7) : vector<37xi64>
  %less = loop.apply less i64 %holes, %steps : vector<37xi1>
  %inside = loop.holds [lane.id * 2 >= 9, lane.id < 30] : vector<37xi1>
  %flags = loop.shuffle %less, %inside lanes [70, 0, 41, 36, 37, 9, 66, 20, 50, 3, 73] : vector<11xi1>
  %picked = loop.shuffle %before, %holes lanes [73, 1, 40, 17, 36, 60, 9, 25, 50, 0, 0] : vector<11xi64>
  %old = loop.load %y[lane.id * 2 + 100] : vector<11xi64>
  %chosen = loop.apply where i64 %flags, %picked, %old : vector<11xi64>
  loop.store %chosen, %y[110 - lane.id]
  %first = loop.load %y[150] : i64
  %spread = loop.splat %first : vector<37xi64>
  %sum = arith.addi %spread, %steps : vector<37xi64>
  loop.store %sum, %y[lane.id + 148] where [lane.id >= 2]
  loop.store %old, %y[lane.id + 189] where [lane.id mod 2 >= 1]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  loop.launch @k(%x, %y)
  func.return %y : !row
}"""


@pytest.mark.parametrize("build", ["portable", "simd", "simd plain"])
def test_irregular_vectors(build):
    module, x = parse_module(IRREGULAR, "irregular.mlir"), np.random.default_rng(0).integers(-99, 299, 200)
    assert_identical(CProgram(module, build)(x), cinn.compile(module)(x))


def test_loops_of_the_host_function():
    nested, folds = (
        parse_module(text, "loops.mlir") for text in (test_host_loops.NESTED, test_host_loops.FOLDS)
    )
    target = cinn.compile(nested, target="c")
    for program in (CProgram(nested, "portable"), CProgram(nested, "simd"), target):
        for x in (np.arange(n) * 5 + 1 for n in (0, 2, 3, 9)):
            assert_identical(program(x), test_host_loops.nested(x))
    assert [seconds > 0 for seconds in target._executable.profile(np.arange(2))][1:4] == [False] * 3
    x = np.arange(28, dtype=np.float32).reshape(7, 4)
    assert_identical(CProgram(folds, "simd")(x), x.sum(1) * np.arange(7, 0, -1, dtype=np.float32))


NATIVE = """
int32_t reverse_rows(const cinn_array *in, int64_t ins, const cinn_array *out, int64_t outs) {
    const float *x = in[0].data;
    float *y = out[0].data;
    const int64_t width = in[0].shape[in[0].rank - 1];
    for (int64_t i = 0; i < in[0].size; ++i) y[i] = x[i - i % width + width - 1 - i % width];
    return ins != 1 || outs != 1 || x[0] != x[0];
}"""


def test_a_native_kernel(tmp_path, request):
    request.addfinalizer(partial(registry.KERNELS.pop, "reverse", None))
    (tmp_path / "native.c").write_text(f"#include <stdint.h>\n{ARRAY_TYPE}{NATIVE}")
    run_compiler("-shared", "-fPIC", tmp_path / "native.c", "-o", tmp_path / "native.so")
    library = ctypes.CDLL(str(tmp_path / "native.so"))
    reverse = cinn.register_kernel("reverse", "cpu", np.float32)(library.reverse_rows)
    function, x = cinn.jit(lambda x: reverse(x * 2) + 1, target="c"), normal(3, 5)
    module = function.trace(cinn.Spec(("n", 5), np.float32))
    for program in (function, CProgram(module, "portable", f'#include "test.h"{NATIVE}')):
        assert_identical(program(x), x[:, ::-1] * 2 + 1)
        with pytest.raises((ValueError, RuntimeError), match="the native kernel reverse_rows failed"):
            program(x * np.nan)


NAMES = """
func.func @main(%x: !hlir.tensor<f32[int, t0]>, %y: !hlir.tensor<f32[int, t0]>) -> !hlir.tensor<f32[int, t0]>
    attributes {cinn.inputs = ["sqrtf", "scratch"], cinn.outputs = ["a b*/\\n"]} {
  hlir.require [t0 >= 2] else ValueError "100% \\"short\\"??/\\n"
  %sum = hlir.add %x, %y : !hlir.tensor<f32[int, t0]>
  %root = hlir.sqrt %sum : !hlir.tensor<f32[int, t0]>
  func.return %root : !hlir.tensor<f32[int, t0]>
}"""


@pytest.mark.parametrize("build", ["portable", "simd"])
def test_names_and_messages_that_c_cannot_take_as_they_are(build):
    program, x = CProgram(parse_module(NAMES, "café.mlir"), build), np.full((2, 3), 2, np.float32)
    assert_identical(program(x, x), x)
    with pytest.raises(RuntimeError) as raised:
        program(x[:, :1], x[:, :1])
    assert str(raised.value) == 'café.mlir:4:3: ValueError: 100% "short"??/\n'


MAIN = r"""
#include <stdio.h>
#include <stdlib.h>
#include "first.h"
#include "second.h"
#include "first.h"

int main(void) {
    enum { N = 300000 };
    static float x[N];
    static int64_t at[N];
    float total = 0, again = 0;
    for (int i = 0; i < N; ++i) x[i] = (float)(i % 3), at[i] = N - 1 - i;
    void *scratch = malloc(first_scratch_bytes(N));
    printf("%d ", first_scratch_bytes(N) > 0);
    printf("%d ", first_run(x, at, &total, N, scratch));
    printf("%d ", second_run(x, at, &again, N, NULL));
    printf("%g %g\n", total, again);
    at[7] = N;
    puts(first_error(first_run(x, at, &total, N, scratch)));
    puts(second_error(second_run(x, at, &total, N, NULL)));
    puts(first_error(first_run(x, at, &total, -1, NULL)));
    puts(first_error(99));
    free(scratch);
    return 0;
}"""


def test_a_c_program_links_both_flavours_with_no_python(tmp_path):
    module = cinn.jit(lambda x, at: x[at].sum()).trace(
        cinn.Spec(["n"], np.float32), cinn.Spec(["n"], np.int64)
    )
    for prefix, simd in (("first", True), ("second", False)):
        for format in (CSource, CHeader):
            with (tmp_path / f"{prefix}.{format.name}").open("w") as output:
                format(simd, prefix).emit(None, module.clone(), output)
    (tmp_path / "main.c").write_text(MAIN)
    sanitizers = "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    run_compiler("-fopenmp", *sanitizers, *tmp_path.glob("*.c"), "-o", tmp_path / "main", "-lm")
    done = subprocess.run([tmp_path / "main"], capture_output=True, text=True)
    results, first, second, negative, unknown = done.stdout.splitlines()
    assert (done.returncode, done.stderr, results) == (0, "", "1 0 0 300000 300000")
    assert first == second and first.startswith(f"{__file__}:") and ": IndexError: " in first
    assert (negative, unknown) == ("the size n is negative", "unknown status")
    assert CHeader(True).translate(module.clone()).header == CHeader(False).translate(module.clone()).header


def test_the_manual_shows_the_example_that_it_builds():
    assert f"```c\n{(ROOT / 'examples/softmax_main.c').read_text()}```" in (ROOT / "docs/c.md").read_text()


def test_a_bad_prefix():
    with pytest.raises(cinn.CinnError, match="'2d' cannot start the name of a C function\nuse a letter"):
        CSource(prefix="2d").translate(parse_module(NAMES, "names.mlir"))


def test_the_target_is_a_program_like_any_other():
    x, labels = normal(300, 700), np.arange(300)
    program = cinn.jit(workloads.cross_entropy, target="c").compile(x, labels)
    expected = cinn.jit(workloads.cross_entropy)(x, labels)
    assert_identical(program(np.asfortranarray(x), labels), expected)
    assert "int main_run(" in program.source() and "exp_f32x" in program.source()
    seconds = program._executable.profile(x, labels)
    assert len(seconds) == len(program.kernels) and all(0 < each < 1 for each in seconds)
    assert "kernel0" in str(program.profile(x, labels))
    with pytest.raises(IndexError, match=r"workloads.py:\d+"):
        program(x, labels + 401)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_target_survives_a_fork():
    x, program = np.ones(1 << 20, np.float32), cinn.jit(lambda x: x.sum(), target="c")
    assert program(x) == 1 << 20
    child = multiprocessing.get_context("fork").Process(target=lambda: assert_identical(program(x), x.sum()))
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize(
    ("compiler", "message"),
    [
        ("/no/such/cc", 'target="c" needs a C compiler, and cannot run `/no/such/cc`: No such file'),
        ("'cc", "cannot run `'cc`: No closing quotation"),
        ("cc -ffast-math", "(?s)`cc -ffast-math` cannot compile the generated C:.*needs IEEE arithmetic"),
    ],
)
def test_a_compiler_that_will_not_do(compiler, message, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(cinn.CinnError, match=rf"{message}[\s\S]*name one in \$CC"):
        cinn.jit(lambda x: x + 1, target="c")(np.ones(3))


@pytest.mark.parametrize(("seed", "build"), [(0, "portable"), (4, "simd")])
def test_random_loops(seed, build):
    generator, sizes = random_loops.Generator(seed), {"n": 9, "m": 3}
    module = generator.module()
    arrays = generator.inputs(sizes)
    program = CProgram(module, build)
    assert "CINN_INTERRUPTED" in program.c.source
    np.testing.assert_equal(program(*arrays), cinn.compile(module, target="reference")(*arrays))
