"""Programs with ops of hlir that the lists keep out, against NumPy."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from modules import parse
from random_graphs import Graph

import cinn_xdsl as cinn
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.passes import Rewriter, rewrite_pass
from cinn_xdsl.runtime.cuda.array import DeviceArray

STAGES = "hlir", "fused", "sched", "loop"
X = np.random.default_rng(0).standard_normal((5, 8), np.float32)
ROWS = cinn.Spec(("rows", 8), np.float32)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def compiled(function=softmax, **options):
    return cinn.compile(cinn.jit(function).trace(ROWS), deny=["hlir.exp"], **options)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)


@pytest.fixture(scope="module")
def program():
    return compiled()


def check_random_graph(seed, target):
    graph, names, choices = Graph(seed), {"np": np}, random.Random(seed)
    exec(graph.source, names)
    arrays = [value.array for value in graph.inputs]
    module = cinn.jit(names["graph"]).trace(*arrays)
    ops = sorted({op.name for op in module.walk() if isinstance(op, hlir.PureOp)} - {"hlir.constant"})
    listed = choices.sample(ops, min(len(ops), choices.randint(1, 3))) or ["hlir.exp"]
    lists = {"allow" if seed % 5 == 0 else "deny": listed}
    if seed % 2:
        results = cinn.jit(names["graph"], target=target, **lists)(*arrays)
    else:
        program = cinn.compile(parse_module(str(module), "graph.mlir"), target=target, **lists)
        assert all((name in listed) == ("deny" in lists) for name in program.foreign)
        results = program(*arrays)
    results = results if isinstance(results, tuple) else [results]
    for at, (value, found) in enumerate(zip(graph.outputs, results, strict=True)):
        message = f"{value.name} of seed {seed}, with {lists}:\n{graph.source}"
        assert (found.shape, found.dtype) == (value.array.shape, value.array.dtype), message
        assert not any(np.may_share_memory(found, other) for other in (*arrays, *results[:at])), message
        if value.error:
            found, expected = found.astype(float), value.array.astype(float)
            np.testing.assert_allclose(found, expected, 0, 2 * value.error, err_msg=message)
        else:
            np.testing.assert_array_equal(found, value.array, err_msg=message)


@pytest.mark.parametrize(
    ("target", "seeds"),
    [
        ("reference", range(100)),
        ("cpu", range(100, 116)),
        ("c", range(116, 119)),
        ("cuda-sim", range(120, 122)),
    ],
)
def test_random_graphs(target, seeds):
    for seed in seeds:
        check_random_graph(seed, target)


@pytest.mark.parametrize("stage", STAGES)
def test_every_stage_resumes(program, stage):
    resumed = cinn.compile(parse_module(program.ir(stage), stage))
    assert (resumed.source(), resumed.foreign) == (program.source(), ["hlir.exp"])
    assert "runs in NumPy" in str(resumed.explain())
    assert_close(resumed(X), softmax(X))


def test_looking_inside(program):
    assert [kernel.name for kernel in program.kernels] == ["subgraph0/kernel0", "subgraph1/kernel0"]
    assert program.kernels[0].bytes_moved.evaluate({"rows": 5}) == 2 * X.nbytes
    first, foreign, last = program.explain().rows
    assert (first[0], first[2], last[0]) == ("subgraph0/kernel0", "rows * 64", "subgraph1/kernel0")
    assert foreign[:4] + foreign[5:] == (
        "foreign",
        "runs in NumPy",
        "-",
        "hlir.exp",
        "it is on the deny list",
    )
    assert foreign[4].startswith("test_partition_execution.py:")
    names = [row[0] for row in program.profile(X).rows]
    assert names == ["subgraph0/kernel0", "hlir.exp", "subgraph1/kernel0", "total"]


def test_calls(program):
    for x in X, X[:0], X[::-2], np.asfortranarray(X), X.astype(">f4"):
        assert_close(program.clone()(x=x), softmax(x.astype(np.float32)))
    overlapping = X.copy()
    assert program.run({"x": overlapping}, out={"output0": overlapping})["output0"] is overlapping
    assert_close(overlapping, softmax(X))
    with pytest.raises(TypeError, match="argument `x` must have dtype float32"):
        program(X.astype(float))
    with pytest.raises(TypeError, match=r"expected 1 argument \(x\), got 2"):
        program(X, X)


def test_calls_from_many_threads(program):
    inputs = [np.tile(X, (n, 1)) * n for n in range(1, 200)]
    with ThreadPoolExecutor(4) as threads:
        for x, y in zip(inputs, threads.map(program, inputs)):
            assert_close(y, softmax(x))


def test_a_jitted_function_keeps_its_numbers_structure_and_layouts():
    def function(x, scale):
        return {"total": np.exp(x * scale).sum(), "same": x, "twice": scale * 2}

    jitted, x = cinn.jit(function, deny=["hlir.exp"]), np.tile(X, (40, 20))
    for given in x, np.asfortranarray(x), x:
        found, expected = jitted(given, 0.5), function(given, 0.5)
        assert type(found["total"]) is np.float32 and found["twice"] == 1.0
        assert_close(found["total"], expected["total"])
        assert_close(found["same"], x)


def test_device_arrays_stay_on_the_device():
    def function(x):
        return softmax(x), np.exp(x)

    program = compiled(function, target="cuda-sim")
    for found, expected in zip(program(DeviceArray.from_numpy(X, "cuda-sim")), function(X), strict=True):
        assert isinstance(found, DeviceArray)
        assert_close(np.asarray(found), expected)
    assert all(type(result) is np.ndarray for result in program(X))
    assert len(program.profile(DeviceArray.from_numpy(X, "cuda-sim")).rows) == len(program.kernels) + 3


def test_equal_subgraphs_compile_once_whatever_their_names():
    text = """func.func @f(%{x}: <f32[{n}, 37]>) -> <f32[{n}, 37]> {{
      %a = hlir.sin %{x} : <f32[{n}, 37]>
      %b = hlir.exp %a : <f32[{n}, 37]>
      %c = hlir.sin %b : <f32[{n}, 37]>
      func.return %c : <f32[{n}, 37]>
    }}"""
    before = cinn.stats().kernels_compiled
    programs = [cinn.compile(parse(text.format(x=x, n=n)), deny=["hlir.exp"]) for x, n in ("xn", "ym")]
    assert [len(program.kernels) for program in programs] == [2, 2]
    assert cinn.stats().kernels_compiled == before + 1


@pytest.mark.parametrize("denied", ["hlir.exp", "hlir.gather"])
def test_errors_are_those_of_the_whole_program(denied):
    function = cinn.jit(lambda x, i: np.exp(x)[i] + x.max(), deny=[denied], target="reference")
    program = function.compile(cinn.Spec(("length",), np.float32), cinn.Spec((1,), np.int64))
    with pytest.raises(IndexError, match=r"test_partition_execution.py:\d+.* axis with size length"):
        program(X[0], np.array([8]))
    with pytest.raises(ValueError, match=r"empty axis of an array of shape \(length,\)"):
        program(X[0, :0], np.array([0]))


def test_a_users_pass_runs_on_each_subgraph():
    @rewrite_pass("sine-to-cosine", stage="hlir")
    def to_cosine(op: hlir.SinOp, rewriter: Rewriter) -> None:
        rewriter.replace(op, [hlir.CosOp(op.operands[0])])

    program = compiled(lambda x: np.sin(np.exp(np.sin(x))), passes=[to_cosine], target="reference")
    assert_close(program(X), np.cos(np.exp(np.cos(X))))
    assert program.ir("hlir").count("hlir.cos") == 2


def test_subgraphs_share_the_budget_for_tuning(monkeypatch):
    from cinn_xdsl.api.tuning import session

    budgets = []
    monkeypatch.setattr(session, "tune", lambda module, entries, store, seconds: budgets.append(seconds))
    assert_close(compiled(tune=3)(X), softmax(X))
    assert budgets == [1.5, 1.5]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda p: cinn.jit(softmax, deny=["exp"])(X), "no op `exp` to allow or deny\ndid you mean hlir.exp"),
        (lambda p: cinn.jit(softmax, deny="hlir.exp"), "deny must be a list of the names of ops"),
        (lambda p: cinn.jit(softmax, allow=[]).compile(X).ir("late"), "there is no stage 'late'"),
        (lambda p: cinn.compile(parse_module(p.ir("fused"), "f"), deny=["hlir.sub"]), "before the module is"),
        (lambda p: cinn.Schedule(parse_module(p.ir("fused"), "f")), "cannot schedule a module with foreign"),
        (lambda p: cinn.compile(parse_module(p.ir("loop"), "f"), target="cuda-sim"), "loop stage for a CPU"),
    ],
)
def test_refusals(program, action, message):
    with pytest.raises(cinn.CinnError, match=message):
        action(program)
