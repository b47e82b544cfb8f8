"""Models with nodes that run in ONNX Runtime, against ONNX Runtime on the whole model."""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from modules import ROOT
from onnx import TensorProto, numpy_helper
from onnx_texts import assert_agrees, compiled, floats

import cinn_xdsl as cinn
from cinn_xdsl.runtime import threads
from cinn_xdsl.runtime.cuda.array import DeviceArray
from cinn_xdsl.runtime.foreign import sessions

GELU = """(float[n, 4] x) => (float[n, 4] y) {
    t = Tanh(x)  g = com.microsoft.Gelu(t)  y = Add(g, x)
}"""
CLASSIFIER = """(float[n, 2] x, string[n] colour) => (seq(map(string, float)) chances, string[n] label) {
    code = ai.onnx.ml.LabelEncoder<keys_strings=["red", "\\"b'lue\\\\"], values_floats=[1.0, 2.0]>(colour)
    axis = Constant<value_ints=[1]>()
    column = Unsqueeze(code, axis)
    joined = Concat<axis=1>(x, column)
    scores = Softmax(joined)
    best = ArgMax<axis=1, keepdims=0>(scores)
    chances = ai.onnx.ml.ZipMap<classlabels_strings=["a", "b", "c"]>(scores)
    label = ai.onnx.ml.LabelEncoder<keys_int64s=[0, 1, 2], values_strings=["a", "b", "c"]>(best)
}"""


def model(text, opset=18, **initializers):
    opsets = f'"": {opset}, "my": 1, "com.microsoft": 1, "ai.onnx.ml": 3'
    proto = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> g {text}")
    proto.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), n) for n, v in initializers.items())
    return proto


def check(proto, foreign, *calls, target="reference", **options):
    program = compiled(proto, target, **(options or {"fallback": True}))
    for inputs in calls:
        assert_agrees(program, proto, *inputs)
    assert program.foreign == foreign
    return program


def test_a_contrib_op(target):
    program = check(model(GELU), ["com.microsoft.Gelu"], [floats(3, 4)], [floats(0, 4)], target=target)
    assert program.outputs == {"y": cinn.Spec(("n", 4), np.float32)}
    if target == "cpu":
        row = (
            "foreign",
            "runs in ONNX Runtime",
            "-",
            "com.microsoft.Gelu",
            "model[g]",
            "there is no mapper for it",
        )
        assert program.explain().rows[1] == row


def test_device_arrays():
    proto, x = model(GELU), floats(3, 4)
    y = compiled(proto, "cuda-sim", fallback=True)(DeviceArray.from_numpy(x, "cuda-sim"))
    assert isinstance(y, DeviceArray)
    np.testing.assert_allclose(np.asarray(y), compiled(proto, fallback=True)(x), rtol=1e-5)


def test_a_model_that_needs_no_fallback_is_the_same_with_it():
    proto = model("(float[n] x) => (float[n] y) { y = Tanh(x) }")
    assert compiled(proto, fallback=True).ir() == compiled(proto).ir()


def test_an_extent_that_only_running_tells(target):
    proto = model("""(float[n] x) => (float[1, ?] y) {
        positive = Relu(x)  where = NonZero(positive)  picked = Gather(x, where)  y = Sqrt(picked)
    }""")
    check(proto, ["NonZero"], [floats(300)], [floats(7)], [-np.ones(3, np.float32)], target=target)


def test_a_shape_that_depends_on_bulk_data():
    proto = model("(float[n] x) => (float[?] y) { k = ArgMax(x)  top, at = TopK(x, k)  y = Neg(top) }")
    with pytest.raises(cinn.CinnError, match=r"depends on the data of the input `x`.*\nfallback=True"):
        compiled(proto)(floats(600))
    check(proto, ["TopK"], [floats(600)], [floats(5)])


def test_a_found_extent_of_1_broadcasts():
    proto = model("(float[n] x, float[3] z) => (float[3] y) { u = Unique(x)  s = Add(u, z)  y = Neg(s) }")
    check(proto, ["Unique", "Add"], [floats(3), floats(3)], [np.ones(5, np.float32), floats(3)])


@pytest.mark.parametrize("declared", ["float[7, 7]", "float[n, n]", "float", "float[2]"])
def test_declared_shapes_may_be_wrong(declared):
    proto = model(f"""(float[n, 4] x) => ({declared} y) <{declared} g> {{
        g = com.microsoft.Gelu(x)  y = Neg(g)
    }}""")
    program = check(proto, ["com.microsoft.Gelu"], [floats(3, 4)])
    assert program.outputs == {"y": cinn.Spec(("n", 4), np.float32)}


def test_a_rank_that_only_running_tells():
    text = """(float[n, m] x) => (float[?] y) {} {{ u = Unique<axis=0>(x)  s = Squeeze(u)  y = Neg(s) }}"""
    equal_rows = np.ones((2, 3), np.float32)
    program = check(model(text.format("")), ["Unique", "Squeeze", "Neg"], [equal_rows], [floats(2, 3)])
    assert program.outputs == {"y": None}
    program = check(model(text.format("<float[9] s>")), ["Unique", "Squeeze"], [equal_rows])
    with pytest.raises(ValueError, match=r"model\[s\]: error: result 0 of Squeeze is float32\[2, 3\]"):
        program(floats(2, 3))


def test_a_scalar_is_no_unknown_rank():
    proto = model("(float[3, 3] x) => (float y) { d = Det(x)  y = Neg(d) }")
    check(proto, ["Det"], [floats(3, 3)], deny=["Det"])


def test_strings_and_maps():
    proto, x, colour = model(CLASSIFIER), floats(3, 2), np.array(["red", "\"b'lue\\", "green"])
    expected = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"x": x, "colour": colour})
    program = compiled(proto, "cpu", fallback=True)
    chances, label = program(x, colour)
    assert chances == [pytest.approx(row) for row in expected[0]] and list(label) == list(expected[1])
    assert program.foreign == [f"ai.onnx.ml.{op}" for op in ("LabelEncoder", "ZipMap", "LabelEncoder")]
    assert program.inputs == {"x": cinn.Spec(("n", 2), np.float32), "colour": None}
    with pytest.raises(
        ValueError, match=r"model\[code\]: error: ai.onnx.ml.LabelEncoder failed in ONNX Runtime"
    ):
        program(x, x)
    with pytest.raises(ValueError, match=r"model\[joined\]: error: "):
        program(x, colour[:2])
    with pytest.raises(cinn.CinnError, match=r"cannot take the input `colour`: .*\nfallback=True"):
        compiled(proto)


def test_a_compiled_sequence_goes_to_a_loop_and_to_the_caller():
    proto = model("""(float[n] x, int64[n] counts) => (float[?] y, seq(float[n]) pair) <bool go = {1}> {
        t = Tanh(x)  pair = SequenceConstruct(t, x)  empty = SequenceEmpty()  one = SequenceInsert(empty, t)
        count = ReduceSum<keepdims=0>(counts)
        all = Loop<body = b (int64 i, bool c, seq(float) s) => (bool d, seq(float) u) {
            d = Identity(c)  u = SequenceInsert(s, x)
        }>(count, go, one)
        y = ConcatFromSequence<axis=0>(all)
    }""")
    program, x = compiled(proto, fallback=True), floats(3)
    for count in 0, 2:
        y, pair = program(x, np.array([count, 0, 0]))
        np.testing.assert_allclose(y, np.concatenate([np.tanh(x), *[x] * count]), rtol=1e-6)
        np.testing.assert_allclose(pair, [np.tanh(x), x], rtol=1e-6)


BODIES = {
    "my.Outer": """(float[n, 4] x) => (float[n, 4] y) {
        t = Tanh(x)  f = my.Outer<alpha=0.5>(t)  y = Add(f, x) }
        <domain: "my", opset_import: ["": 18, "my": 1]>
        Outer <alpha> (a) => (b) { c = my.Inner(a)  b = LeakyRelu<alpha: float = @alpha>(c) }
        <domain: "my", opset_import: ["com.microsoft": 1]>
        Inner (a) => (b) { b = com.microsoft.Gelu(a) }""",
    "If": """(float[n, 4] x) => (float[n, 4] y) <float zero = {0}> {
        t = Tanh(x)  total = ReduceSum<keepdims=0>(x)  c = Greater(total, zero)
        f = If<then_branch = a () => (float[n, 4] p) { p = com.microsoft.Gelu(t) },
               else_branch = b () => (float[n, 4] q) { q = Mul(x, total) }>(c)
        y = Add(f, x) }""",
    "Loop": """(float[n, 4] x) => (float[?, ?] y) <int64 count = {3}, bool go = {1}> {
        t = Tanh(x)
        f = Loop<body = b (int64 i, bool c, float[n, 4] s) => (bool d, float[n, 4] u) {
            d = Identity(c)  g = com.microsoft.Gelu(s)  u = Add(g, t) }>(count, go, x)
        y = Neg(f) }""",
    "Scan": """(float[3, 4] x) => (float[3, 4] y) <float[4] start = {1, 2, 3, 4}> {
        t = Tanh(x)
        last, f = Scan<num_scan_inputs=1, body = b (float[4] s, float[4] r) => (float[4] u, float[4] v) {
            u = com.microsoft.BiasGelu(r, s)  v = Neg(u) }>(start, t)
        y = Neg(f) }""",
}


@pytest.mark.parametrize("op", BODIES)
def test_a_body_with_a_foreign_node_runs_whole(op):
    check(model(BODIES[op]), [op], [floats(3, 4)], [-floats(3, 4)])


def test_nested_bodies_read_values_of_the_outermost_graph():
    proto = model("""(float[n] x, bool p, bool q) => (float[?] y) {
        t = Tanh(x)  e = Exp(x)
        r = If<then_branch = a () => (float[?] inner) {
                   inner = If<then_branch = c () => (float[?] u) { u = Unique(t) },
                              else_branch = d () => (float[?] v) { v = Identity(e) }>(q) },
               else_branch = b () => (float[?] w) { w = Concat<axis=0>(x, t) }>(p)
        y = Neg(r) }""")
    check(proto, ["If"], *([floats(5), p, q] for p in (True, False) for q in (True, False)))


def test_sequences_and_optionals_as_inputs():
    proto = model("""(seq(float[?]) s, optional(float[1]) o, int64 i) => (float[?] y, bool has) {
        picked = SequenceAt(s, i)  y = Neg(picked)  has = OptionalHasElement(o) }""")
    program, sequence = compiled(proto, fallback=True), [floats(3), floats(5)]
    for at, optional in enumerate([None, floats(1)]):
        y, has = program(sequence, optional, np.array(at))
        assert y.tolist() == (-sequence[at]).tolist() and has == (optional is not None)
    with pytest.raises(ValueError, match=r"model\[picked\]: error: SequenceAt failed in ONNX Runtime"):
        program(sequence, None, np.array(2))


def test_weights_in_files_and_of_dtypes_that_we_lack(tmp_path):
    proto = model(
        """(float[n, 128] x) => (float[n, 128] y) <float zero = {0}, float scale = {0.5}> {
        w = DequantizeLinear(packed, scale)  m = com.microsoft.FusedMatMul<alpha=0.5>(x, large)
        total = ReduceSum<keepdims=0>(x)  c = Greater(total, zero)
        y = If<then_branch = a () => (float[n, 128] p) { p = com.microsoft.FusedMatMul(m, inner) },
               else_branch = b () => (float[n, 128] q) { q = MatMul(m, w) }>(c) }""",
        opset=21,
        large=floats(128, 128) / 16,
        packed=np.clip(floats(128, 128), -1, 1).astype(ml_dtypes.int4),
    )
    proto.graph.node[-1].attribute[0].g.initializer.append(
        numpy_helper.from_array(floats(128, 128) / 8, "inner")
    )
    for external in False, True:
        copy = onnx.load_from_string(proto.SerializeToString())
        onnx.save(copy, path := tmp_path / f"{external}.onnx", save_as_external_data=external)
        program = compiled(path, fallback=True)
        for sign in 1, -1:
            assert_agrees(program, proto, floats(2, 128) * sign / 8)
        assert program.foreign == ["DequantizeLinear", "com.microsoft.FusedMatMul", "If"]


def test_bfloat16_and_narrower_dtypes_pass_between_nodes():
    proto = model(
        f"""(bfloat16[n] x) => (bfloat16[n] y, float8e4m3fn[n] narrow) {{
        narrow = Cast<to={TensorProto.FLOAT8E4M3FN}>(x)  wide = Cast<to={TensorProto.BFLOAT16}>(narrow)
        y = Neg(wide) }}""",
        opset=21,
    )
    program = compiled(proto, fallback=True)
    for x in floats(9).astype(ml_dtypes.bfloat16), np.empty(0, ml_dtypes.bfloat16):
        y, narrow = program(x)
        assert (
            narrow.dtype == ml_dtypes.float8_e4m3fn and narrow.tobytes() == x.astype(narrow.dtype).tobytes()
        )
        assert y.dtype == x.dtype and y.tobytes() == (-narrow.astype(x.dtype)).tobytes()


def test_what_onnx_runtime_accepts_beyond_the_standard():
    text = "(float[n, 4] x, float[4] s) => (float[n, 4] y) { l = LayerNormalization(x, s)  y = Neg(l) }"
    check(model(text, opset=14), ["LayerNormalization"], [floats(3, 4), floats(4)])
    with pytest.raises(ValueError, match="opset 14 does not have this op yet\nfallback=True"):
        compiled(model(text, opset=14))
    check(model("(bool[n] x) => (bool[n] y) { y = Not(x) }", opset=1), ["Not"], [floats(3) > 0])


def test_random_ops_are_ordered_and_independent():
    proto = model("""(float[n] x) => (float[n] a, float[n] b, float[n] c, float[n] d) {
        a = RandomUniformLike(x)  b = RandomUniformLike(x)
        c = RandomUniformLike<seed=1.0>(x)  d = RandomUniformLike<seed=1.0>(x)
    }""")
    program, x = compiled(proto, fallback=True), floats(64)
    assert program.ir().count(" ordered ") == 2
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    draws = []
    for _ in range(2):
        a, b, *seeded = program(x)
        np.testing.assert_array_equal(seeded, session.run(["c", "d"], {"x": x}))
        draws += a.tobytes(), b.tobytes()
    assert len(set(draws)) == 4


def test_a_result_is_the_callers_own():
    proto = model("() => (float[2] y) <float[2] w = {1, 2}> { y = Identity(w) }")
    program = compiled(proto, deny=["Identity"])
    program()[:] = 0
    assert program().tolist() == [1, 2]


def test_specialising_and_stretching():
    reshape = model("""(float[n] x, int64[2] shape, string[1] word) => (float[?, ?] y, string[1] same) {
        r = Reshape(x, shape)  y = com.microsoft.Gelu(r)  same = Identity(word)
    }""")
    program = compiled(reshape, fallback=True, deny=["hlir.reshape"])
    with pytest.raises(ValueError, match="lacks a list of foreign ops until it is compiled at a call"):
        _ = program.foreign
    assert program(floats(6), np.array([2, 3]), ["a"])[0].shape == (2, 3)
    assert program.foreign == ["hlir.reshape", "com.microsoft.Gelu", "Identity"]
    assert program.inputs["word"] is None

    masked = model(
        "(float[n, m] x, float[a, b] mask) => (float[n, m] y) { s = Add(x, mask)  y = Softmax(s) }"
    )
    calls = [floats(3, 4), floats(3, 4)], [floats(3, 4), floats(1, 4)]
    for op in "Add", "Softmax":
        check(masked, [op], *calls, deny=[op])


def test_a_listed_node_changes_no_other():
    proto = model(
        """(float[n, 2, h, w] x) => (float[n, 2, h, w] y) {
        c = Conv<pads=[1, 1, 1, 1]>(x, k)  r = Relu(c)  half = Constant<value_float=0.5>()
        m = Mul(r, half)  y = Add(m, x)
    }""",
        k=floats(2, 2, 3, 3),
    )
    x = floats(2, 2, 5, 4)
    check(proto, ["Conv"], [x], deny=["Conv"])
    check(proto, ["Conv", "Relu"], [x], allow=["Add", "Mul"])
    check(proto, ["Conv", "Relu", "Mul", "Add"], [x], allow=[])
    check(proto, ["Relu", "hlir.add"], [x], deny=["Relu", "hlir.add"])
    check(model(GELU), ["com.microsoft.Gelu"], [floats(3, 4)], deny=["com.microsoft"])


@pytest.mark.parametrize("width", [23, 83], ids=["constants", "weights"])
def test_equal_subgraphs_compile_once_whatever_their_names_and_weights(width):
    before, programs = cinn.stats().kernels_compiled, []
    for seed, (x, rows, columns) in enumerate(["xab", "vzy"]):
        random, type = np.random.default_rng(seed), f"float[{rows}, {columns}, {width}]"
        layers = (f"m{n} = MatMul({x}{n}, w{n})  {x}{n + 1} = com.microsoft.Gelu(m{n})" for n in range(3))
        weights = {f"w{n}": random.standard_normal((width, width), np.float32) / 8 for n in range(3)}
        proto = model(f"({type} {x}0) => ({type} {x}3) {{ {' '.join(layers)} }}", **weights)
        programs.append(check(proto, ["com.microsoft.Gelu"] * 3, [floats(2, 3, width)], target="cpu"))
    assert [len(program.kernels) for program in programs] == [3, 3]
    assert cinn.stats().kernels_compiled == before + 1


def test_equal_nodes_share_a_session_unless_their_constants_differ():
    proto = model(
        """(float[n, 11] x) => (float[n, 11] y) {
        a = com.microsoft.BiasGelu(x, u)  b = com.microsoft.BiasGelu(a, u)  y = com.microsoft.BiasGelu(b, v)
    }""",
        u=floats(11),
        v=-floats(11),
    )
    before = set(sessions._ALL)
    program = compiled(proto, fallback=True)
    assert len(set(sessions._ALL) - before) == 2
    assert_agrees(program, proto, floats(3, 11))


def test_sessions_follow_the_number_of_threads():
    before, count = set(sessions._ALL), threads.get_num_threads()
    program = compiled(proto := model(GELU.replace("4", "13")), fallback=True)
    (session,) = set(sessions._ALL) - before
    try:
        cinn.set_num_threads(3)
        assert_agrees(program, proto, floats(3, 13))
        assert session._opened[1].get_session_options().intra_op_num_threads == 3
    finally:
        cinn.set_num_threads(count)


def test_printed_ir_runs_in_a_new_process_and_after_a_fork(tmp_path):
    proto, x = model(BODIES["my.Outer"]), floats(20_000, 4)
    program = compiled(proto, fallback=True)
    (tmp_path / "model.mlir").write_text(program.ir("fused"))
    np.savez(tmp_path / "data.npz", x=x, y=program(x))
    script = """if True:
        import gc, os, numpy as np, cinn_xdsl as cinn
        program, data = cinn.compile("model.mlir", target="reference"), dict(np.load("data.npz"))
        assert np.allclose(program(data["x"]), data["y"], atol=1e-6)
        if not os.fork():
            is_right = np.allclose(program(data["x"]), data["y"], atol=1e-6)
            del program
            gc.collect()
            os._exit(not is_right)
        assert os.wait()[1] == 0"""
    environment = {**os.environ, "CINN_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True, timeout=100)


def test_a_node_that_nothing_can_run():
    proto = model("(float[n] x) => (float[n] y) { t = Tanh(x)  [mystery] u = my.Mystery(t)  y = NonZero(u) }")
    message = r"1 unsupported op:\n  my.Mystery \(1 node, at `mystery`\): .*ONNX Runtime refuses it: .*Myst"
    with pytest.raises(cinn.CinnError, match=message):
        compiled(proto, fallback=True)


def test_a_malformed_node_keeps_its_error():
    proto = model("(float[2] x, float[3] z) => (float[3] y) { y = Add(x, z) }")
    with pytest.raises(ValueError, match=r"model\[y\]: error: Add: cannot broadcast"):
        compiled(proto, fallback=True)


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("Sofmax", "Softmax"),
        ("softmax", "Softmax"),
        ("ZipMap", "ai.onnx.ml.ZipMap"),
        ("hlir.epx", "hlir.exp"),
    ],
)
def test_an_unknown_name_in_a_list(name, hint):
    with pytest.raises(ValueError, match=f"there is no op `{name}` to allow or deny.*\ndid you mean {hint}"):
        compiled(model(GELU), fallback=True, deny=[name])


def test_without_onnx_runtime(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(cinn.CinnError, match=r"(?s)model\[g\].*cannot be imported.*pip install onnxruntime"):
        compiled(model(GELU), fallback=True)


def test_paddle_has_no_fallback(tmp_path):
    path = ROOT / "examples/paddle/classifier.json"
    assert compiled(path, fallback=True).foreign == []
    with pytest.raises(ValueError, match="no op of a Paddle model can run in Paddle"):
        compiled(path, deny=["softmax"])
    (tmp_path / "m.json").write_text(path.read_text().replace("1.swish", "1.mystery"))
    (tmp_path / "m.pdiparams").symlink_to(path.with_suffix(".pdiparams"))
    with pytest.raises(cinn.CinnError, match=r"(?s)mystery.*fallback=True is only for ONNX models"):
        compiled(tmp_path / "m.json", fallback=True)
