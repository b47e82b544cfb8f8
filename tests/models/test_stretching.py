"""Calls that give 1 for a symbolic extent that the graph broadcasts."""

import itertools

import numpy as np
import onnx
import pytest
from onnx_texts import assert_agrees, compiled, floats, model

from cinn_xdsl.tools import run

ADD = "(float[b, s] x, float[?, ?] m) => (float[?, ?] y) { y = Add(x, m) }"


def test_every_mixture_of_ones_agrees():
    proto = model(
        "(float[?, ?] x, float[?, ?] m, float[?] v) => (float[?, ?] y) { a = Mul(x, m) y = Sub(v, a) }"
    )
    program = compiled(proto)
    for a, b, c, d, e in itertools.product([1, 3], [1, 4], [1, 3], [1, 4], [1, 4]):
        assert_agrees(program, proto, floats(a, b), floats(c, d) + 1, floats(e) + 2)


@pytest.mark.parametrize(
    ("inputs", "body", "shapes"),
    [
        ("float[n, 2] x", "y = Add(x, table)", [(1, 2)]),
        ("float[n, 2] x, float[k, 2] m", "y = Add(x, m)", [(0, 2), (1, 2)]),
        ("float[n, 2] x, float[k, 2] m", "s = Shape(m) y = Expand(x, s)", [(1, 2), (3, 2)]),
        ("float[n, 2] x, float[k, 2] m", "s = Shape(m) y = Expand(x, s)", [(3, 2), (1, 2)]),
        ("float[n, 2] x, float[k, 2] m", "c = Concat<axis=0>(x, x) y = Add(c, m)", [(3, 2), (1, 2)]),
        ("float[n, 2] x, float[k, 2] m", "c = Slice(x, one, end) y = Add(c, m)", [(2, 2), (5, 2)]),
        ("float[n, 3] x, float[?, ?] c", "y = Gemm(x, table, c)", [(4, 3), (1, 2)]),
        ("float[n, 2, 3] x, float[k, 3, 2] w", "y = MatMul(x, w)", [(4, 2, 3), (1, 3, 2)]),
        ('float["a b", a_b] x, float[?, ?] m', "y = Add(x, m)", [(3, 2), (1, 2)]),
    ],
)
def test_an_extent_of_one_stretches(inputs, body, shapes):
    proto = model(f"({inputs}) => (float[] y) {{ {body} }}", table=floats(3, 2), one=[1], end=[2**62])
    assert_agrees(compiled(proto), proto, *(floats(*shape) for shape in shapes))


def test_a_program_that_is_compiled_at_the_call_stretches_too():
    proto = model(
        "(float[n] x, float[k] m, int64[2] to) => (float[?, ?] y) { a = Add(x, m) y = Reshape(a, to) }"
    )
    program = compiled(proto)
    for count, to in itertools.product([6, 1], [[2, 3], [-1, 2]]):
        assert_agrees(program, proto, floats(6), floats(count), np.array(to))


def test_one_variant_serves_every_way_of_calling():
    program = compiled(model(ADD), "cpu")
    described, x, m = (repr(program), program.ir()), floats(3, 5), floats(1, 5)
    out = np.empty_like(x)
    program.run({"x": x, "m": m}, out={"y": out})
    for result in (out, program(x, m), program(x, m=m), program.clone()(m=m, x=x)):
        np.testing.assert_array_equal(result, x + m)
    assert program(floats(7, 2), floats(1, 2)).shape == (7, 2)
    assert program(m, m).shape == (1, 5)
    assert str(program.profile(x, m))
    assert len(program._stretched) == 1
    assert (repr(program), program.ir()) == described


def test_pinned_shapes_stay_pinned():
    program = compiled(model(ADD), shapes={"x": ("rows", 5)})
    assert program(floats(3, 5), floats(1, 1)).shape == (3, 5)
    with pytest.raises(ValueError, match="axis 1 must be 5"):
        program(floats(3, 4), floats(1, 1))


def test_a_mistake_is_still_refused():
    program = compiled(model(ADD))
    with pytest.raises(TypeError, match="must have dtype float32"):
        program(floats(3, 5), np.ones((1, 5)))
    for shape in [(2, 5), (5,)]:
        with pytest.raises(ValueError, match="argument `m`"):
            program(floats(3, 5), floats(*shape))
    assert not len(program._stretched)
    with pytest.raises(ValueError, match="extent `s` is 5 in axis 1 of argument `x`, but 4"):
        program(floats(3, 5), floats(1, 4))
    with pytest.raises(ValueError, match="extent `b` is 3"):
        compiled(model(ADD.replace("[?, ?] m", "[b, s] m")))(floats(3, 5), floats(1, 5))


def test_a_variant_ignores_later_changes_to_the_proto():
    program = compiled(proto := model(ADD))
    del proto.graph.node[0].input[:]
    assert program(floats(3, 5), floats(1, 5)).shape == (3, 5)


def test_the_command_stretches_its_input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model(ADD), "add.onnx")
    np.save("x.npy", x := floats(3, 5))
    np.save("m.npy", m := floats(3, 1))
    assert run.main(["add.onnx", "--input", "x=x.npy", "m=m.npy", "--target=reference", "-o", "y.npz"]) == 0
    with np.load("y.npz") as saved:
        np.testing.assert_array_equal(saved["y"], x + m)
