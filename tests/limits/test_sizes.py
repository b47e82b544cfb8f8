"""The limits on counts and sizes. Where reaching one would take minutes or gigabytes, a test lowers it."""

import io
import json
import os
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from modules import ROOT, SOFTMAX
from onnx import helper, numpy_helper
from onnx_texts import model
from paddle_texts import sines

import cinn_xdsl as cinn
from cinn_xdsl import lang
from cinn_xdsl.analysis.verification import verify_program
from cinn_xdsl.base import limits
from cinn_xdsl.base.expr import Expr, total
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.module import stage_of
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.passes.pipelines import compile_for
from cinn_xdsl.tools import opt, run

X = np.array([3, 1, 2], np.float32)
ALL = {name: value for name, value in vars(limits).items() if isinstance(value, limits.Limit)}


@pytest.fixture
def lower(monkeypatch):
    return lambda limit, most: monkeypatch.setitem(vars(limit), "most", most)


def refused(limit, place=""):
    finding = re.escape(limit.finding).replace(r"\{\}", r"[\d,]+")
    return pytest.raises(cinn.CinnError, match=rf"{place}.*{finding}, but the limit is {limit.most:,}\b")


def test_the_page_lists_each_limit():
    rows = re.findall(
        r"^\| .* \| ([\d,]+) \| `(\w+)` \|$", (ROOT / "docs/limits.md").read_text(), re.MULTILINE
    )
    assert sorted((name, most) for most, name in rows) == sorted((n, f"{v.most:,}") for n, v in ALL.items())


def repeated_sine(x, count):
    for _ in range(count):
        x = np.sin(x)
    return x


def traced(count, folder):
    return cinn.jit(lambda x: repeated_sine(x, count)).compile(X)


def formula(count, folder):
    a = lang.placeholder("A", 3)
    return cinn.compile(lang.lower([a], [lang.compute("B", 3, lambda i: repeated_sine(a[i], count))]))


def written(count, folder):
    type = "!hlir.tensor<f32[3]>"
    ops = "".join(f"%x{n + 1} = hlir.sin %x{n} : {type}\n" for n in range(count))
    text = f"func.func @f(%x0: {type}) -> {type} {{\n{ops}return %x{count} : {type} }}"
    (path := folder / "chain.mlir").write_text(text)
    return cinn.compile(path)


def from_onnx(count, folder):
    nodes = " ".join(f"x{n + 1} = Sin(x{n})" for n in range(count))
    return cinn.compile(model(f"(float[3] x0) => (float[3] x{count}) {{ {nodes} }}"))


def from_paddle(count, folder):
    (path := folder / "model.json").write_text(json.dumps(sines(count=count)))
    return cinn.compile(path)


@pytest.mark.parametrize(
    ("way", "limit"),
    [(way, limits.OPS) for way in (traced, formula, written, from_onnx, from_paddle)]
    + [(way, limits.NODES) for way in (from_onnx, from_paddle)],
)
def test_the_count_of_ops(way, limit, lower, tmp_path):
    """The limit is on what is given, and passes may make more of it."""
    lower(limit, 20)
    np.testing.assert_allclose(way(8, tmp_path)(X), repeated_sine(X, 8), rtol=1e-5)
    with refused(limit) as caught:
        way(21, tmp_path)
    assert caught.value.place is not None


def test_too_many_ops_are_refused_before_they_are_parsed():
    with refused(limits.OPS, "<string>:500001:1: "):
        parse_module("%x = no.such\n" * 500_001)


def test_functions_that_double_a_model():
    head = '<domain: "my", opset_import: ["": 18, "my": 1]>'
    bodies = [*(f"t = my.f{n + 1}(a) b = my.f{n + 1}(t)" for n in range(40)), "b = Neg(a)"]
    text = "".join(f"{head} f{n} (a) => (b) {{ {body} }}" for n, body in enumerate(bodies))
    with refused(limits.NODES):
        cinn.compile(model("(float[3] x) => (float[3] y) { y = my.f0(x) }" + text))


def test_loops_that_multiply_a_model(lower):
    """One iteration of the outer loop shows it."""
    lower(limits.NODES, 10_000)
    body = "Neg(x)"
    for n in range(2):
        inner = f"(int64 i{n}, bool c{n}, float[3] s{n}) => (bool d{n}, float[3] t{n})"
        body = f"Loop(count, go, x) <body = b {inner} {{ d{n} = Identity(c{n}) t{n} = {body} }}>"
    with refused(limits.NODES) as caught:
        cinn.compile(model(f"(float[3] x) => (float[3] y) {{ y = {body} }}", count=np.int64(100), go=True))
    assert "at least 20," in str(caught.value)


def extent(text):
    return f"!t = !hlir.tensor<f32[{text}]>"


@pytest.mark.parametrize(
    ("name", "text", "most"),
    [
        ("NUMBER_DIGITS", lambda n: f"#a = 0.{'1' * (n - 2)} : f64", 2000),
        ("INTEGER_BITS", lambda n: f"!t = i{n}", 1024),
        ("DENSE_ELEMENTS", lambda n: f"#a = dense<1> : tensor<{n}xi8>", 2**18),
        (
            "ATTRIBUTE_PARTS",
            lambda n: "#a0 = 1\n" + "".join(f"#a{k + 1} = [#a{k}, #a{k}]\n" for k in range(n)),
            19,
        ),
        ("EXPRESSION_TERMS", lambda n: extent(" + ".join(f"a{k}" for k in range(n))), 1024),
        ("EXPRESSION_FACTORS", lambda n: extent(" * ".join(["a"] * n)), 256),
        ("EXPRESSION_CHARACTERS", lambda n: extent(f"min({'a' * (n - 8)}, b)"), 2**20),
    ],
)
def test_parts_of_text(name, text, most):
    parse_module(f"{text(most)}\nbuiltin.module {{}}")
    with refused(ALL[name], r"<string>:\d+:\d+: "):
        parse_module(f"{text(most + 1)}\nbuiltin.module {{}}")


def test_a_product_of_long_sums():
    def sum_of(count):
        return total(Expr.of(f"a{n}") for n in range(count))

    with refused(limits.PRODUCT_TERMS):
        sum_of(256) * sum_of(257)


def test_a_traced_length_that_doubles_its_formula():
    def f(x):
        for _ in range(100):
            x = np.concatenate([x[::2], x[:3]])
        return x

    with refused(limits.EXPRESSION_CHARACTERS, r"test_sizes\.py:\d+: "):
        cinn.jit(f).trace(cinn.Spec("n", np.float32))


@pytest.mark.parametrize(
    ("limit", "nodes"),
    [
        (limits.LISTED_ELEMENTS, "s = Range(one, many, one) y = Reshape(x, s)"),
        (limits.LISTED_ELEMENTS, "e = Expand(x, huge) s = SplitToSequence(e) y = SequenceAt(s, one)"),
        (limits.KNOWN_ELEMENTS, "s = Expand(one, huge) y = Reshape(x, s)"),
    ],
)
def test_what_a_model_computes_as_it_is_imported(limit, nodes):
    known = {"one": np.int64(1), "many": np.int64(2**16 + 2), "huge": np.array([2**40])}
    with refused(limit):
        cinn.compile(model(f"(float[1] x) => (float[n] y) {{ {nodes} }}", **known))


def test_a_sparse_tensor():
    proto = model("(float[1] x) => (float[n] y) { y = Add(x, w) }")
    values, indices = numpy_helper.from_array(X, "w"), numpy_helper.from_array(np.arange(3))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2**31 + 1]))
    with refused(limits.SPARSE_ELEMENTS):
        cinn.compile(proto)


@pytest.mark.parametrize(
    ("name", "limit", "read"),
    [
        ("huge.mlir", limits.TEXT_BYTES, cinn.compile),
        ("huge.json", limits.TEXT_BYTES, cinn.compile),
        ("huge.pdmodel", limits.TEXT_BYTES, cinn.compile),
        ("huge.cinn", limits.SAVED_PROGRAM_BYTES, cinn.load),
    ],
)
def test_a_huge_file_is_not_read(name, limit, read, tmp_path):
    (path := tmp_path / name).touch()
    os.truncate(path, limit.most + 1)
    with refused(limit, name):
        read(path)
    path.unlink()


def test_the_index_of_a_saved_program(tmp_path):
    traced(1, tmp_path).save(path := tmp_path / "long.cinn")
    os.truncate(path, path.stat().st_size + limits.SAVED_INDEX_BYTES.most)
    with refused(limits.SAVED_INDEX_BYTES, "long.cinn"):
        cinn.load(path)


def test_an_onnx_file_of_one_huge_string(tmp_path):
    # The model's doc string, and its length of 2**31.
    (path := tmp_path / "huge.onnx").write_bytes(head := b"\x32\x80\x80\x80\x80\x08")
    os.truncate(path, len(head) + 2**31)
    with refused(limits.ONNX_GRAPH_BYTES, "huge.onnx"):
        cinn.compile(path)


def test_an_onnx_file_of_many_fields(lower, tmp_path):
    lower(limits.MESSAGE_FIELDS, 1000)
    (path := tmp_path / "many.onnx").write_bytes(b"\x08\x01" * 5000)
    with refused(limits.MESSAGE_FIELDS, "many.onnx"):
        cinn.compile(path)


@pytest.mark.parametrize("tool", [opt, run])
def test_standard_input(tool, lower, monkeypatch, capsys):
    lower(limits.TEXT_BYTES, len(text := SOFTMAX.read_bytes()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    assert tool.main(["-"]) == 0
    endless = SimpleNamespace(read=lambda size: b" " * size)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=endless))
    assert tool.main(["-"]) == 1
    assert capsys.readouterr().err.startswith("<stdin>: error: the file has at least")


@pytest.mark.parametrize(
    "type", ["!hlir.tensor<f32[2, 1152921504606846976*n]>", "tensor<0x2x1152921504606846976xf32>"]
)
def test_the_bytes_of_an_array_in_text(type):
    with refused(limits.ARRAY_BYTES, "huge.mlir:1"):
        parse_module(f"func.func @main(%x: {type}) {{ func.return }}", "huge.mlir")


def test_the_bytes_of_an_array_in_a_model():
    padded = "pads = Constant<value_ints = [0, 9223372036854775807]>() y = Pad(x, pads)"
    with refused(limits.ARRAY_BYTES, "Pad"):
        cinn.compile(model(f"(float[3] x) => (float[?] y) {{ {padded} }}"))


def test_the_bytes_of_an_input_of_a_model():
    with refused(limits.ARRAY_BYTES, r"\[x\]"):
        cinn.compile(model(f"(float[n, {2**63 - 1}] x) => (int64[2] y) {{ y = Shape(x) }}"))


def test_the_verifier_tries_no_size_whose_offsets_overflow():
    function = cinn.jit(lambda x: x.sum(2).argmin(1))
    module = parse_module(str(function.trace(cinn.Spec((2**31 - 1, 32, "m"), np.float32))))
    compile_for(Target(), module)
    verify_program(module)
    assert stage_of(module) == "loop"
