"""At each limit on nesting or rank the answer is right, and beyond it the refusal is clear."""

import inspect
import json
import re
import sys

import numpy as np
import pytest
from modules import parse
from onnx import AttributeProto, TensorProto, helper
from onnx_texts import model
from paddle_texts import sines
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, UnitAttr

import cinn_xdsl as cinn
from cinn_xdsl import lang
from cinn_xdsl.base import limits
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.tools import opt, run

X = np.array([3, 1, 2], np.float32)


@pytest.fixture(autouse=True)
def few_frames(tmp_path, monkeypatch):
    """As docs/limits.md promises."""
    monkeypatch.chdir(tmp_path)
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 700)
    yield
    sys.setrecursionlimit(before)


def check(program, expected, *inputs):
    """A saved program must open, and hold IR that reads back."""
    program.save("deep.cinn")
    loaded = cinn.load("deep.cinn")
    for each in (program, loaded):
        np.testing.assert_allclose(each(*inputs), expected, rtol=1e-6, strict=True)
    assert "loop.kernel" in loaded.ir("loop")
    parse_module(program.ir("loop"))


def saved(name, data):
    with open(name, "wb") as stream:
        stream.write(data.encode() if isinstance(data, str) else data)
    return name


def of_rank(rank):
    return (1,) * (rank - 1) + (3,)


def traced_rank(rank):
    def f(x):
        return (x.T * 2).sum(axis=1, keepdims=True) + x.T

    shape = (2,) * 4 + of_rank(rank - 4)
    program = cinn.jit(f).compile(cinn.Spec(shape, np.float32))
    x = np.arange(48, dtype=np.float32).reshape(shape)
    check(program, f(x), x)


def formula_rank(rank):
    a = lang.placeholder("A", of_rank(rank))
    b = lang.compute("B", 3, lambda i: a[(0,) * (rank - 1) + (i,)] + 1)
    module = lang.lower([a], [b])
    check(cinn.compile(module), X + 1, X.reshape(a.shape))


def written_rank(rank):
    type = f"<f32{list(of_rank(rank))}>"
    module = parse(f"func.func @f(%x: {type}) -> {type} {{ %y = hlir.sin %x : {type} return %y : {type} }}")
    check(cinn.compile(module), np.sin(x := X.reshape(of_rank(rank))), x)


def onnx_rank(rank):
    type = f"float{list(of_rank(rank))}"
    program = cinn.compile(model(f"({type} x) => ({type} y) {{ y = Sin(x) }}"))
    check(program, np.sin(x := X.reshape(of_rank(rank))), x)


def paddle_rank(rank):
    program = cinn.compile(saved("model.json", json.dumps(sines(of_rank(rank)))))
    check(program, np.sin(x := X.reshape(of_rank(rank))), x)


def loops_text(depth):
    """With the function's own, it has `depth` regions."""
    type, last = "tensor<3xf32>", depth - 1
    lines = [f"func.func @main(%x0: {type}) -> {type} {{"]
    for n in range(last):
        lines.append(f"%y{n} = hlir.for t{n} < {2 if n < 3 else 1} carrying(%x{n + 1} = %x{n} : {type}) {{")
    lines.append(f"%y{last} = hlir.add %x{last}, %x{last} : {type}")
    lines += [f"hlir.yield %y{n} : {type} }}" for n in range(last, 0, -1)]
    return "\n".join([*lines, f"func.return %y0 : {type} }}"]).replace(type, "!hlir.tensor<f32[3]>")


def written_loops(depth):
    check(cinn.compile(saved("loops.mlir", loops_text(depth))), X * 256, X)


def formula_loops(depth):
    a = lang.placeholder("A", 3)
    axes = [lang.reduce_axis(f"r{n}", 2 if n < 2 else 1) for n in range(depth - 1)]
    b = lang.compute("B", 3, lambda i: lang.sum(a[i], axes))
    check(cinn.compile(lang.lower([a], [b])), X * 4, X)


def traced_loops(depth):
    def nest(x, left):
        return cinn.fori_loop(0, 2 if left < 3 else 1, lambda i, s: nest(s, left - 1), x) if left else x + 1

    check(cinn.jit(lambda x: nest(x, depth)).compile(X), X + 4, X)


def extent_of(expression):
    text = f"func.func @f(%x: <f32[n]>) -> <i64[]> {{\n%y = hlir.extent ({expression}) : <i64[]>\n"
    return cinn.compile(parse(text + "return %y : <i64[]> }"))


def expression(depth):
    text = "n"
    for n in range(depth):
        text = f"({text} * 3 + 1) {'mod 1000' if n % 2 else 'floordiv 2'}"
    value = 3
    for n in range(depth):
        value = (value * 3 + 1) % 1000 if n % 2 else (value * 3 + 1) // 2
    check(extent_of(text), np.int64(value), X)


def brackets(depth):
    check(extent_of("(" * depth + "n + 1" + ")" * depth), np.int64(4), X)


def attributes(depth):
    module = parse_module(f"builtin.module attributes {{note = {'[' * depth}unit{']' * depth}}} {{}}")
    assert str(module).count("[") == depth


def wrapped(value, depth):
    for n in range(depth):
        value = [(value,), [value], {0: value}][n % 3]
    return value


def unwrapped(value, depth):
    for _ in range(depth):
        value = value[0]
    return value


def nested_argument(depth):
    given = wrapped(X, depth)
    check(cinn.jit(lambda v: unwrapped(v, depth) + 1).compile(given), X + 1, given)


def nested_result(depth):
    cinn.jit(lambda x: wrapped(x + 1, depth)).compile(X).save("deep.cinn")
    np.testing.assert_array_equal(unwrapped(cinn.load("deep.cinn")(X), depth), X + 1)


def branches(depth):
    def value(name, type=TensorProto.FLOAT, shape=(3,)):
        return helper.make_tensor_value_info(name, type, shape)

    inputs = [value("x"), value("c", TensorProto.BOOL, ())]
    proto = helper.make_model(
        helper.make_graph([], "g", inputs, [value("y0")]), opset_imports=[helper.make_opsetid("", 18)]
    )
    graph = proto.graph
    for n in range(depth):
        node = graph.node.add(op_type="If", input=["c"], output=[f"y{n}"])
        other = helper.make_graph([helper.make_node("Abs", ["x"], [f"e{n}"])], "e", [], [value(f"e{n}")])
        node.attribute.append(helper.make_attribute("else_branch", other))
        graph = node.attribute.add(name="then_branch", type=AttributeProto.GRAPH).g
        graph.output.append(value(f"y{n + 1}"))
    graph.node.add(op_type="Neg", input=["x"], output=[f"y{depth}"])
    return proto


def subgraphs(depth):
    check(cinn.compile(branches(depth)), -X, X, np.array(True))


def functions(depth):
    bodies = [*(f"my.f{n + 1}(a)" for n in range(depth - 1)), "Neg(a)"]
    head = '<domain: "my", opset_import: ["": 18, "my": 1]>'
    text = "".join(f"{head} f{n} (a) => (b) {{ b = {body} }}" for n, body in enumerate(bodies))
    check(cinn.compile(model("(float[3] x) => (float[3] y) { y = my.f0(x) }" + text)), -X, X)


def paddle_json(depth):
    note = "[" * (depth - 1) + "]" * (depth - 1)
    path = saved("model.json", f'{{"note": {note}, {json.dumps(sines())[1:]}')
    check(cinn.compile(path), np.sin(X), X)


CASES = [
    *((way, limits.RANK) for way in (traced_rank, formula_rank, written_rank, onnx_rank, paddle_rank)),
    (written_loops, limits.REGION_DEPTH),
    (formula_loops, limits.LOOP_DEPTH),
    (traced_loops, limits.TRACED_LOOP_DEPTH),
    (expression, limits.EXPRESSION_DEPTH),
    (brackets, limits.BRACKET_DEPTH),
    (attributes, limits.ATTRIBUTE_DEPTH),
    (nested_argument, limits.CONTAINER_DEPTH),
    (nested_result, limits.CONTAINER_DEPTH),
    (subgraphs, limits.GRAPH_DEPTH),
    (functions, limits.GRAPH_DEPTH),
    (paddle_json, limits.JSON_DEPTH),
]
each_case = pytest.mark.parametrize(("way", "limit"), CASES, ids=[way.__name__ for way, _ in CASES])


@each_case
def test_at_the_limit(way, limit):
    way(limit.most)


@each_case
def test_beyond_the_limit(way, limit):
    with pytest.raises(cinn.CinnError, match=re.escape(limit.error(limit.most + 1).message)) as caught:
        way(limit.most + 1)
    assert caught.value.place is not None
    with pytest.raises(cinn.CinnError, match=", but the limit is"):
        way(2000)


def test_subgraphs_in_a_file():
    check(cinn.compile(saved("deep.onnx", branches(31).SerializeToString())), -X, X, np.array(True))
    for depth in (32, 200):
        with pytest.raises(ValueError, match=r"deep\.onnx: error: protobuf's messages are nested 101 deep"):
            cinn.compile(saved("deep.onnx", branches(depth).SerializeToString()))


@pytest.mark.parametrize(("tool", "flags"), [(opt, ["-t", "c"]), (run, ["--check"])])
def test_the_commands(tool, flags, capsys):
    assert tool.main([saved("loops.mlir", loops_text(72)), *flags]) == 0
    assert tool.main([saved("loops.mlir", loops_text(73)), *flags]) == 1
    assert re.match(r"loops.mlir:73:\d+: error: regions are nested 73 deep", capsys.readouterr().err)


def test_a_module_that_python_built():
    deep, attribute = ModuleOp([]), UnitAttr()
    for _ in range(2000):
        deep, attribute = ModuleOp([deep]), ArrayAttr([attribute])
    with pytest.raises(ValueError, match="regions are nested 73 deep"):
        cinn.compile(deep)
    with pytest.raises(ValueError, match="attributes and types are nested 33 deep"):
        cinn.compile(ModuleOp([], {"note": attribute}))


def test_a_recursion_that_never_ends():
    def endless(x):
        return endless(x + 1)

    line = endless.__code__.co_firstlineno + 1
    with pytest.raises(RecursionError, match=f":{line}: error: tracing goes deeper than Python's limit"):
        cinn.jit(endless)(X)


def test_a_shape_that_a_model_computes_with_many_axes():
    nodes = "s = Shape(x) t = Reshape(s, deep) u = Add(t, t) v = Reshape(u, flat) y = Tile(x, v)"
    proto = model(f"(float[n] x) => (float[m] y) {{ {nodes} }}", deep=np.ones(64, np.int64), flat=[1])
    np.testing.assert_array_equal(cinn.compile(proto)(X), np.tile(X, 6))


def put(x):
    y = x.copy()
    np.put_along_axis(y, np.argsort(x)[..., :1], 7, -1)
    return y


@pytest.mark.parametrize("f", [np.sort, np.argsort, lambda x: x[..., np.array([2, 0])], put])
def test_ranks_at_which_numpy_cannot_sort_or_index(f, target):
    expected = f(X)
    found = cinn.jit(f, target=target)(X.reshape(of_rank(64)))
    np.testing.assert_array_equal(found, expected.reshape((1,) * 63 + (-1,)), strict=True)


@pytest.mark.parametrize("f", [lambda x: x[None], lambda x: np.repeat(x, 2, -1)])
def test_an_axis_too_many_on_the_way(f):
    with pytest.raises(ValueError, match=r"test_nesting\.py:\d+: error: an array has 65 axes"):
        cinn.jit(f)(X.reshape(of_rank(64)))
