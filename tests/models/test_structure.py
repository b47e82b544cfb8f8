"""The order of nodes, functions, branches, loops, and the mappers of users."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_texts import assert_agrees, compiled, floats, model

import cinn_xdsl as cinn
from cinn_xdsl import onnx_backend
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.importer import Unsupported, registry

FUNCTION = '<domain: "my", opset_import: ["": 18, "my": 1]>'


@pytest.fixture(autouse=True)
def own_mappers(monkeypatch):
    monkeypatch.setattr(registry, "_USERS", {})


def test_nodes_may_be_in_any_order_and_dead():
    proto = model("(float[3] x) => (float[3] y) { y = Add(a, b) dead = my.Absent(y) b = Exp(a) a = Neg(x) }")
    x = floats(3)
    np.testing.assert_allclose(compiled(proto)(x), np.exp(-x) - x)


def test_a_long_chain_needs_no_recursion():
    chain = " ".join(f"s{n + 1} = Neg(s{n})" for n in reversed(range(1500)))
    proto = model(f"(float[n] x) => (float[?] y) {{ y = ConstantOfShape(s1500) {chain} s0 = Shape(x) }}")
    assert compiled(proto).outputs["y"].shape == ("n",)


def test_outputs_that_are_inputs_constants_or_twins(target):
    proto = model(
        "(float[n] x, float[2] w) => (float[n] x, float[2] w, float[n] y, float[n] y) { y = Neg(x) }",
        w=floats(2),
    )
    results = compiled(proto, target).run({"x": (x := floats(3))})
    assert list(results) == ["x", "w", "y", "y1"]
    for actual, expected in zip(results.values(), [x, floats(2), -x, -x]):
        np.testing.assert_array_equal(actual, expected)
    assert not np.shares_memory(results["x"], x)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("[p] a = Add(x, y) [q] y = Neg(a)", r"model\[p\]: error: the graph has a cycle: p -> q -> p"),
        ("y = Neg(y)", "a cycle: y -> y"),
        ("[p] y = Add(x, z)", r"model\[p\]: error: nothing defines the value `z`"),
        ("z = Neg(x)", "nothing defines the output `y`"),
        ("[p] y = Neg(x) [q] y = Abs(x)", r"\[q\]: error: the value `y` is defined twice: .* the node `p`"),
        ("y = Neg(x) x = Abs(w)", "`x` is defined twice: here, and by an input"),
        ("y = Add(x)", "Add: it has 1 input, but opset 18 gives it 2 inputs"),
        ("y, z = Neg(x)", "Neg: it has 2 outputs"),
        ('y = Add(x, "")', "its input `B` is missing"),
        ("y = Add(x, i)", r"must have one dtype, but are f32\[3\] and i64\[3\]"),
        ("y = Add(x, w)", r"Add: cannot broadcast the shapes \(3,\) and \(2,\)"),
        ("y = Gather(x, x)", r"its input `indices` cannot be f32\[3\]"),
        ("y = Concat(x, x)", "its attribute `axis` is missing"),
        ("y = Concat<axis=0.5>(x, x)", "`axis` must be of type int, not float"),
        ("y = Softmax<axes=0>(x)", "it has no attribute `axes` in opset 18\nit has `axis`"),
        ("y = Softmax<axis=4>(x)", "axis 4 is out of bounds"),
        ("y = Gelu(x)", "opset 18 does not have this op yet"),
        ("y = Neg(i)", r"the output `y` is declared as f32, but is i64\[3\]"),
        ("y = SequenceConstruct(x)", "the output `y` is not a tensor"),
        ("s = SequenceConstruct(x) y = Neg(s)", "its input `X` must be a tensor"),
        (f"y = my.F(x) }} {FUNCTION} F (a) => (b) {{ b = my.G(a) }} {FUNCTION} G (a) => (b) {{ b = my.F(a)",
         "the function calls itself: F -> G -> F"),
        (f"y = my.F(x, x) }} {FUNCTION} F (a) => (b) {{ b = Neg(a)", "the node has 2 inputs"),
        (f"y = my.F(x) }} {FUNCTION} F (a) => (b) {{ b = Neg(x)", "nothing defines the value `x`"),
    ],
)  # fmt: skip
def test_a_mismatched_model(nodes, message):
    with pytest.raises(cinn.CinnError, match=message):
        compiled(model(f"(float[3] x, int64[3] i) => (float[3] y) {{ {nodes} }}", w=floats(2)))


@pytest.mark.parametrize("opset", [6, 99])
def test_an_opset_out_of_range(opset):
    with pytest.raises(cinn.CinnError, match=f"opset {opset} is not supported: only 7 to"):
        compiled(model("(float[3] x) => (float[3] y) { y = Neg(x) }", opset))


def test_a_mapper_of_ours_that_trips_on_a_node_gives_one_error(monkeypatch):
    monkeypatch.setitem(registry._OURS, ("onnx", "my.Scale"), lambda b, node: node.attributes["factor"])
    with pytest.raises(cinn.CinnError, match=r"malformed \(it lacks `factor`\)\nits inputs are \(f32\[3\]\)"):
        compiled(model("(float[3] x) => (float[3] y) { y = my.Scale(x) }"))


def test_all_unsupported_ops_are_listed():
    @cinn.register_op_mapper("onnx", "my.Picky")
    def picky(b, node):
        raise Unsupported("it is too odd")

    proto = model(
        """(float[3] x, bool c) => (float[3] y) <float[3] b> {
            a = my.First(x) b = my.First(a) d = my.Picky(b) e = my.Picky(x) f = Sum(d, e)
            y = If(c) <then_branch = t () => (float[3] r) { r = my.Second(f) },
                       else_branch = e () => (float[3] r) { r = Neg(f) }> }"""
    )
    with pytest.raises(cinn.CinnError) as caught:
        compiled(proto)
    assert str(caught.value).splitlines()[:4] == [
        "model: error: the model has 3 unsupported ops:",
        "  my.First (2 nodes, at `a`): there is no mapper for it",
        "  my.Picky (2 nodes, at `d`): it is too odd",
        "  my.Second (1 node, at `r`): there is no mapper for it",
    ]


def test_a_users_mapper_comes_before_ours():
    cinn.register_op_mapper("onnx", "Neg")(lambda b, node: b.apply(hlir.AbsOp, node.inputs[0]))
    assert compiled(model("(float x) => (float y) { y = Neg(x) }"))(2.0) == 2
    with pytest.raises(ValueError, match="there is no model format 'tflite'"):
        cinn.register_op_mapper("tflite", "Neg")


def test_a_refusal_leaves_nothing_behind_and_the_schemas_body_is_used():
    @cinn.register_op_mapper("onnx", "Elu")
    @cinn.register_op_mapper("onnx", "LayerNormalization")
    def refuse(b, node):
        b.require([hlir.type_of(node.inputs[0]).shape[0] - 100], "too short")
        raise Unsupported("not today")

    proto = model(
        """(float[n, 4] x) => (float[n, 4] y) {
            a = Elu(x) b = Elu<alpha=0.25>(a) y = LayerNormalization<epsilon=0.5>(b, w) }""",
        w=floats(4),
    )
    assert_agrees(compiled(proto), proto, floats(3, 4))


def test_local_functions_with_references_and_defaults():
    proto = model(
        f"""(float[n] x) => (float[n] y) {{ a = my.Outer<k=0.5>(x) b = my.Outer(a) y = my.Inner(b, top) }}
        {FUNCTION} Outer <k: float = 3.0> (x) => (y) {{ y = my.Inner<slope: float = @k>(x) }}
        {FUNCTION} Inner <slope> (x, top) => (y) {{
            a = LeakyRelu<alpha: float = @slope>(x) y = Clip(a, "", top) }}
        """,
        top=np.float32(0.5),
    )
    x = floats(9)
    np.testing.assert_allclose(compiled(proto)(x), np.where(x < 0, x * 0.015, np.minimum(x, 0.5)), rtol=1e-6)


def branches(condition, then, otherwise, inputs="float[n] x"):
    return model(
        f"""({inputs}) => (float[] y) {{ z = Neg(x) {condition}
            [choice] y = If(c) <then_branch = t () => (float[] r) {{ {then} }},
                                else_branch = e () => (float[] r) {{ {otherwise} }}> }}""",
        zero=np.float32(0),
        one=[1],
    )


def test_a_known_condition_imports_one_branch():
    proto = branches("s = Shape(x) r1 = Shape(s) c = Equal(r1, one)", "r = Exp(z)", "r = my.Absent(z)")
    np.testing.assert_allclose(compiled(proto)(floats(3)), np.exp(-floats(3)))


def test_branches_of_one_type_are_selected_between():
    proto = branches("m = ReduceSum(x) c = Less(m, zero)", "r = Exp(z)", "r = Abs(x)", "float[1000] x")
    program = compiled(proto)
    assert type(program) is cinn.Program
    for sign in 1, -1:
        assert_agrees(program, proto, floats(1000) * sign)


@pytest.mark.parametrize("then", ["r = Concat<axis=0>(z, z)", "r = Gather(z, i)"])
def test_other_branches_are_specialised_on(then):
    proto = branches("", then, "r = Abs(x)", "float[2] x, bool c, int64[2] i")
    program = compiled(proto)
    assert_agrees(program, proto, floats(2), True, [1, 0])
    assert_agrees(program, proto, floats(2), False, [7, 7])


def test_a_branch_on_an_extent():
    proto = branches("s = Shape(x) c = Equal(s, one)", "r = Squeeze(z)", "r = Identity(z)")
    program = compiled(proto)
    assert [program(floats(n)).shape for n in (1, 3)] == [(), (3,)]


def test_unlike_branches_on_bulk_data_are_refused():
    proto = branches("m = ReduceSum(x) c = Less(m, zero)", "r = ReduceMax(z)", "r = Abs(x)", "float[1000] x")
    with pytest.raises(cinn.CinnError, match=r"If \(1 node, at `choice`\): .*`x`.* their types differ"):
        compiled(proto)


def test_a_loop_is_unrolled():
    proto = model(
        """(float[n] x, int64 count) => (float[n] y, float[?, n] all) {
            y, all = Loop(count, yes, x)
            <body = b (int64 i, bool c, float[n] s) => (bool d, float[n] t, float[n] u) {
                d = Less(i, three) t = Add(s, x) u = Neg(t) }> }""",
        yes=True,
        three=3,
    )
    program = compiled(proto)
    for count in 1, 2, 2**62:
        assert_agrees(program, proto, floats(2), count)
    assert program(floats(2), 0)[1].shape == (0, 2)


def test_an_endless_loop_is_refused():
    proto = model(
        """(float x) => (float y) { y = Loop("", "", x)
            <body = b (int64 i, bool c, float s) => (bool c, float t) { t = Neg(s) }> }"""
    )
    with pytest.raises(cinn.CinnError, match="too many to unroll"):
        compiled(proto)


def test_a_scan_is_unrolled():
    proto = model(
        """(float[2] h, float[2, t] x) => (float[2] y, float[2, t] all) {
            y, all = Scan(h, x) <num_scan_inputs=1, scan_input_axes=[-1], scan_input_directions=[1],
                scan_output_axes=[1], scan_output_directions=[1],
                body = b (float[2] s, float[2] v) => (float[2] t, float[2] u) {
                    t = Add(s, v) u = Tanh(t) }> }"""
    )
    program = compiled(proto)
    for length in 1, 4:
        assert_agrees(program, proto, floats(2), floats(2, length))


def test_the_backend_interface():
    proto, x = model("(float[n] x) => (float[n] y, float[n] z) { y = Neg(x) z = Abs(x) }"), floats(3)
    prepared = onnx_backend.prepare(proto, "CPU", target="reference")
    for inputs in [x], {"x": x}, x:
        np.testing.assert_array_equal(prepared.run(inputs), [-x, abs(x)])
    np.testing.assert_array_equal(onnx_backend.run_model(proto, [x])["z"], abs(x))
    (clipped,) = onnx_backend.run_node(helper.make_node("Clip", ["x", "", "m"], ["y"]), [x, np.float32(0)])
    np.testing.assert_array_equal(clipped, np.minimum(x, 0))
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("TPU")
    with pytest.raises(TypeError, match=r"expected 1 input \(x\), got 2"):
        prepared.run([x, x])
    with pytest.raises(cinn.CinnError, match="not an ONNX model"):
        onnx_backend.prepare(onnx.ModelProto())
