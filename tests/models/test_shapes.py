"""Shape arithmetic, symbols, and programs that are specialised at the call."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_texts import assert_agrees, compiled, floats, model
from xdsl.ir import Block

import cinn_xdsl as cinn
from cinn_xdsl.api.models import recent
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of
from cinn_xdsl.frontends.importer import ModelBuilder, Undetermined
from cinn_xdsl.frontends.importer.building import Facts

RESHAPE = "(float[n, 6] x, int64[2] shape) => (float[a, b] y) { t = Relu(x) y = Reshape(t, shape) }"
NUMBERS = {"zero": [0], "one": [1], "two": [2], "three": [3], "minus": [-1], "half": np.float32([0.5])}


@pytest.mark.parametrize(
    "length",
    [
        "k = Mul(n, m)",
        "k = Div(n, two)",
        "d = Sub(n, m) q = Div(d, two) k = Abs(q)",
        "k = Mod(n, three)",
        "d = Sub(n, m) q = Mod<fmod=1>(d, three) k = Add(q, two)",
        "k = ReduceProd(s)",
        "k = ReduceMax(s)",
        "c = Less(n, m) k = Where(c, n, three)",
        "c = Equal(n, two) e = Not(c) k = Cast<to=7>(e)",
        "f = Cast<to=1>(n) h = Mul(f, half) w = Floor(h) k = Cast<to=7>(w)",
        "f = Cast<to=1>(n) t = Cast<to=1>(three) h = Div(f, t) w = Ceil(h) k = Cast<to=7>(w)",
        "i = Cast<to=6>(s) j = Gather(i, one) k = Cast<to=7>(j)",
        "r = Range(zero, three, one) t = Mul(r, n) k = ReduceSum(t)",
        "a = Squeeze(n) r = Range(zero, a, two) k = Shape(r)",
    ],
)
def test_shape_arithmetic_stays_symbolic(length):
    proto = model(
        f"""(float[n, m] x) => (float[?] y) {{
            s = Shape(x) n = Gather(s, zero) m = Slice(s, one, two) {length} y = ConstantOfShape(k) }}""",
        **NUMBERS,
    )
    program = compiled(proto)
    assert type(program) is cinn.Program
    for shape in (1, 1), (2, 7), (7, 2), (0, 3):
        (expected,) = ReferenceEvaluator(proto).run(None, {"x": floats(*shape)})
        assert program(floats(*shape)).shape == expected.shape


def test_random_arithmetic_has_the_values_of_its_ops():
    integer = [hlir.AddOp, hlir.SubOp, hlir.MulOp, hlir.FloorDivOp, hlir.ModOp, hlir.FmodOp, hlir.MinOp]
    real = [hlir.AddOp, hlir.SubOp, hlir.MulOp, hlir.DivOp, hlir.MaxOp, hlir.FloorOp, hlir.CeilOp, hlir.NegOp]
    compared = 0
    for seed in range(150):
        rng, block = random.Random(seed), Block(arg_types=[hlir.TensorType.of(DType.f32, ["n", "m"])])
        b = ModelBuilder(block, ["x"], {}, Facts())
        values = [b.extent("n"), b.extent("m"), b.extent(rng.choice([-3, -1, 2, 3, 8]))]
        for _ in range(4):
            dtype = rng.choice([DType.i64, DType.i64, DType.i32, DType.f32, DType.f32])
            x, y = b.cast(values[-1], dtype), b.cast(rng.choice(values), dtype)
            op = rng.choice([*(real if dtype_of(x).kind == "f" else integer), hlir.LessOp, hlir.EqualOp])
            values.append(b.apply(op, *([x] if issubclass(op, hlir.UnaryOp) else rng.sample([x, y], 2))))
        try:
            with b.attempt(tentative=True):
                (extent,) = b.extents(result := b.cast(values[-1], DType.i64))
        except Undetermined:
            continue
        for symbols in ({"n": n, "m": m} for n in (0, 1, 2, 7) for m in (0, 1, 3, 8)):
            known = {}
            requires = [c for op in block.ops if isinstance(op, hlir.RequireOp) for c in op.conditions.data]
            if any(condition.evaluate(symbols) < 0 for condition in requires):
                continue
            compared += bool(extent.symbols)
            with np.errstate(all="ignore"):
                for op in (op for op in block.ops if op.results):
                    known[op.results[0]] = np.asarray(op.reference([known[v] for v in op.operands], symbols))
            assert extent.evaluate(symbols) == known[result], (seed, symbols, extent)
    assert compared > 600


def test_expand_as_torch_exports_it():
    proto = model(
        """(float[n, m] x, float[1, 4] v) => (float[?, 4] y) {
            s = Shape<end=1>(x) t = Concat<axis=0>(s, minus) r = Shape(t)
            ones = ConstantOfShape<value=int64[1] {1}>(r) negative = Mul(ones, minus)
            kept = Equal(t, negative) shape = Where(kept, ones, t) y = Expand(v, shape) }""",
        **NUMBERS,
    )
    program = compiled(proto)
    assert program.outputs["y"].shape == ("n", 4)
    assert "hlir.extent" not in program.ir()
    assert_agrees(program, proto, floats(3, 2), floats(1, 4))


def test_symbols_that_must_be_equal_are_merged():
    proto = model(
        "(float[b, s] x, float[?, t] m, float[u] v) => (float[?, ?] y) { a = Mul(m, v) y = Add(x, a) }"
    )
    program = compiled(proto)
    assert [spec.shape for spec in program.inputs.values()] == [("b", "s"), ("b", "s"), ("s",)]
    with pytest.raises(ValueError, match="extent `b` is 2 in axis 0 of argument `x`, but 3"):
        program(floats(2, 4), floats(3, 4), floats(4))


def test_a_slice_of_a_table_is_as_long_as_the_input():
    proto = model(
        "(float[s] x) => (float[?] y) { n = Shape(x) p = Slice(table, zero, n) [add] y = Add(x, p) }",
        table=floats(8),
        zero=[0],
    )
    program = compiled(proto)
    assert "f32[min" not in program.ir()
    assert_agrees(program, proto, floats(5))
    with pytest.raises(ValueError, match=r"model\[add\]: error: cannot broadcast"):
        program(floats(9))


def test_an_extent_may_have_to_be_the_sum_of_others():
    proto = model(
        "(float[p] old, float[s] x, float[t] m) => (float[?] y) { a = Concat<axis=0>(old, x) y = Add(a, m) }"
    )
    assert_agrees(program := compiled(proto), proto, floats(3), floats(2), floats(5))
    with pytest.raises(ValueError, match="cannot broadcast"):
        program(floats(3), floats(2), floats(6))


def test_any_text_names_an_extent():
    texts = ["a b", "a+b", "a_b", "min", "2", "长度", "lane.id", "?", "?", "x" * 500, "a b"]
    proto = model(f"(float[{', '.join('n' * len(texts))}] x) => (float y) {{ y = Neg(x) }}")
    for dim, text in zip(proto.graph.input[0].type.tensor_type.shape.dim, texts):
        dim.dim_param = text
    shape = compiled(proto).inputs["x"].shape
    assert len(set(shape)) == len(texts) - 1
    assert shape[0] == shape[-1]


def test_shapes_pins_a_symbol_in_every_input():
    proto = model("(float[n, 4] x, float[n, k] z) => (float[?, ?] y) { y = Concat<axis=1>(x, z) }")
    assert compiled(proto, shapes={"x": (2, 4)}).inputs["z"].shape == (2, "k")
    for shapes in {"x": (2, 5)}, {"x": (2,)}, {"x": (2, 4), "z": (3, 1)}:
        with pytest.raises(ValueError, match="cannot have the shape"):
            compiled(proto, shapes=shapes)
    with pytest.raises(ValueError, match="shapes names 'w', but the inputs are `x`, `z`"):
        compiled(proto, shapes={"w": (1,)})


def test_an_input_that_decides_a_shape():
    program, x = compiled(proto := model(RESHAPE), "cpu"), floats(2, 6)
    assert program.inputs == {"x": cinn.Spec(("n", 6), np.float32), "shape": cinn.Spec((2,), np.int64)}
    assert program.outputs == {"y": cinn.Spec(("a", "b"), np.float32)}
    assert program.foreign == []
    assert "specialised on the values of `shape`" in repr(program)
    with pytest.raises(ValueError, match="call it first"):
        program.ir()
    assert_agrees(program, proto, x, shape := np.array([-1, 3]))
    assert "f32[n * 2, 3]" in program.ir("hlir")
    assert len(program.kernels) == 1
    assert "define" in program.source()
    assert "model[t]" in str(program.explain())
    assert "total" in str(program.profile(x, shape=shape))
    before, out = cinn.stats().kernels_compiled, np.empty((10, 3), np.float32)
    assert copy.deepcopy(program).run({"x": floats(5, 6), "shape": shape}, {"y": out})["y"] is out
    assert cinn.stats().kernels_compiled == before
    shape[:] = 1, -1
    assert program.clone()(shape=shape, x=x).shape == (1, 12)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([floats(2, 6)], "the input `shape` is missing"),
        ([floats(2, 6), np.int32([3, 4])], "`shape` must have dtype int64"),
        ([floats(2, 6), np.array([12])], r"`shape` must have shape \(2,\)"),
        ([floats(2, 6), np.array([5, 5])], r"model\[y\]: error: .*cannot reshape"),
    ],
)
def test_a_specialising_program_checks_its_inputs(inputs, message):
    with pytest.raises(cinn.CinnError, match=message):
        compiled(model(RESHAPE))(*inputs)


def test_variants_are_bounded_and_shared_by_threads(monkeypatch):
    monkeypatch.setattr(recent, "MOST_VARIANTS", 3)
    program, widths = compiled(model(RESHAPE)), [1, 2, 3, 4, 6, 12] * 4
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda width: program(floats(2, 6), np.array([-1, width])).shape[1], widths)
    assert list(results) == widths
    assert len(program._variants.programs) == 3


def test_one_answer_shows_the_need_for_another():
    proto = model(
        """(float[n, 6] x, int64[2] shape, int64[1] axes) => (float y) {
            r = Reshape(x, shape) y = ReduceSum<keepdims=0>(r, axes) }"""
    )
    program = compiled(proto)
    for axis in 0, 1:
        assert_agrees(program, proto, floats(2, 6), [3, 4], [axis])


def test_an_extent_with_no_expression_is_specialised_on():
    proto = model(
        """(float[n, m] x) => (float[?] y) {
            s = Shape<start=1>(x) f = Cast<to=1>(s) r = Sqrt(f) k = Cast<to=7>(r) y = ConstantOfShape(k) }"""
    )
    program = compiled(proto)
    assert [len(program(floats(n, m))) for n, m in [(1, 9), (2, 17), (3, 9)]] == [3, 4, 3]
    assert program.inputs["x"].shape == ("n", "m")
    assert "f32[n, 9]" in program.ir()
    assert type(compiled(proto, shapes={"x": ("n", 9)})) is cinn.Program


def test_an_input_of_open_rank():
    program = compiled(proto := model("(float[] x) => (float[] y) { y = Transpose(x) }"))
    for shape in (2, 3), (2, 3, 4):
        assert_agrees(program, proto, floats(*shape))


def test_a_shape_that_depends_on_bulk_data_is_refused():
    text = "(int64[{}] x) => (float[?] y) {{ k = ReduceMax(x) [fill] y = ConstantOfShape(k) }}"
    with pytest.raises(cinn.CinnError, match=r"ConstantOfShape \(1 node, at `fill`\): .* the input `x`"):
        compiled(model(text.format(1000)))
    program = compiled(model(text.format("n")))
    assert program(np.arange(4)).shape == (3,)
    with pytest.raises(cinn.CinnError, match=r"the input `x`, which is i64\[1000\]"):
        program(np.arange(1000))
