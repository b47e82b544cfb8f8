"""The ONNX op mappers against ONNX Runtime, where ONNX's own tests do not reach."""

from itertools import product

import numpy as np
import onnx
import onnxruntime
import pytest
from frontends.onnx_op_cases import CASES, I64_MAX, I64_MIN, Case, f32, fixed, floats, ints, model_of

import cinn_xdsl as cinn
from cinn_xdsl import onnx_backend


def peer(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def check(model, *feeds, target="reference"):
    ours, theirs = onnx_backend.prepare(model, target=target), peer(model)
    for feed in feeds:
        for found, expected in zip(ours.run(list(feed.values())), theirs.run(None, feed), strict=True):
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, rtol=2e-5, atol=2e-6, strict=True)
            else:
                np.testing.assert_array_equal(found, expected, strict=True)


def run(case, target="reference"):
    return onnx_backend.prepare(case.model(), target=target).run(list(case.feed.values()))


def graph(text, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> graph {text}')


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_node_matches_onnx_runtime(case):
    check(case.model(), case.feed)
    check(case.model(symbolic=True), case.feed)


@pytest.mark.parametrize("case", CASES[::6], ids=str)
def test_a_compiled_node_matches_onnx_runtime(case):
    check(case.model(symbolic=True), case.feed, target="cpu")


@pytest.mark.parametrize("step", [1, 2, -1, -3, I64_MAX])
def test_a_slice_is_clamped_for_every_extent(step):
    bounds = [I64_MIN, -4, -1, 0, 2, 5]
    # ONNX Runtime takes the largest end to mean "all of it" for a backward slice too, unlike the standard.
    pairs = list(product([*bounds, I64_MAX], bounds + [I64_MAX] * (step > 0)))
    names = {number: f"c{n}" for n, number in enumerate({*bounds, I64_MAX, step})}
    constants = [onnx.numpy_helper.from_array(np.array([number]), name) for number, name in names.items()]
    nodes = [
        onnx.helper.make_node("Slice", ["x", names[start], names[end], names[0], names[step]], [f"y{n}"])
        for n, (start, end) in enumerate(pairs)
    ]
    for extent, sizes in ("n", range(7)), (3, [3]):
        x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [extent])
        model = model_of(nodes, [x], [node.output[0] for node in nodes], constants, 13)
        check(model, *({"x": floats(size)} for size in sizes))


SHAPE_ARITHMETIC = """(float[b, n, 6] x) => (heads, mask, places, ramp, left, right, cropped, hot, counted) {
    zero = Constant <value_int = 0> ()
    one = Constant <value_int = 1> ()
    two = Constant <value_int = 2> ()
    axes = Constant <value_ints = [0]> ()
    time = Constant <value_ints = [1]> ()
    tail = Constant <value_ints = [-1, 3]> ()
    shape = Shape (x)
    front = Shape <end = 2> (x)
    n = Gather (shape, one)
    ns = Unsqueeze (n, axes)
    split = Concat <axis = 0> (front, tail)
    heads = Reshape (x, split)
    square = Concat <axis = 0> (ns, ns)
    ones = ConstantOfShape <value = float[1] {1}> (square)
    half = Div (n, two)
    mask = Trilu <upper = 0> (ones, half)
    steps = Range (n, zero, minus)
    minus = Neg (one)
    places = Expand (steps, front)
    start = Cast <to = 1> (one)
    stop = Cast <to = 1> (n)
    ramp = Range (start, stop, start)
    halves = Unsqueeze (half, axes)
    rest = Sub (ns, halves)
    sizes = Concat <axis = 0> (halves, rest)
    left, right = Split <axis = 1> (x, sizes)
    back = Neg (rest)
    cropped = Slice (x, back, ns, time)
    pair = Constant <value_floats = [0.0, 1.0]> ()
    hot = OneHot (steps, n, pair)
    counted = NonZero (ones)
}"""


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_shapes_that_the_graph_computes_stay_symbolic(target):
    model = graph(SHAPE_ARITHMETIC)
    check(model, *({"x": floats(*front, 6)} for front in [(1, 1), (2, 5), (3, 8)]), target=target)
    assert "f32[b, n, 2, 3]" in cinn.compile(model, target="reference").ir("hlir")


WRITTEN_OUT = """(float[n, 4] x) => (y) {
    top = ReduceMax <axes = [%d]> (x)
    shifted = Sub (x, top)
    exps = Exp (shifted)
    total = ReduceSum <axes = [1]> (exps)
    log = Log (total)
    y = Sub (shifted, log)
}"""


@pytest.mark.parametrize("text", ["(float[n, 4] x) => (y) { y = LogSoftmax (x) }", WRITTEN_OUT % 1])
def test_a_log_probability_near_zero_is_accurate(text):
    x = f32([5, -15, -16, -np.inf], [2, 2, -1, 2], [1, np.nan, 0, 0])
    wide = x.astype(np.float64)
    expected = wide - np.log(np.exp(wide).sum(1, keepdims=True))
    np.testing.assert_allclose(onnx_backend.prepare(graph(text, 11)).run([x])[0], expected, rtol=1e-5)


def test_a_maximum_over_another_axis_is_not_a_log_softmax():
    check(graph(WRITTEN_OUT % 0, 11), {"x": f32([0, 0, 0, 0], [-30, -31, -32, -33])})


def test_the_total_of_a_long_f16_softmax_does_not_overflow():
    (y,) = run(Case("Softmax", np.zeros(2**17, np.float16)))
    np.testing.assert_array_equal(y, np.full(2**17, 2**-17, np.float16), strict=True)


def test_sequences_live_inside_a_graph():
    model = graph("""(float[5, n] x) => (joined, stacked, last, length) {
        two = Constant <value_int = 2> ()
        back = Constant <value_int = -1> ()
        parts = SplitToSequence (x, two)
        more = SequenceInsert (parts, x, back)
        fewer = SequenceErase (more, two)
        joined = ConcatFromSequence <axis = 0> (more)
        rows = SplitToSequence <keepdims = 0> (x)
        scaled = SequenceMap <body = times (float[n] row, float[5, n] all) => (float[5, n] y) {
            y = Mul (row, all)
        }> (rows, x)
        stacked = ConcatFromSequence <axis = -1, new_axis = 1> (scaled)
        last = SequenceAt (fewer, back)
        length = SequenceLength (fewer)
    }""")
    check(model, {"x": floats(5, 3)}, {"x": floats(5, 1)})


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize(
    "case",
    [
        Case("Gather", floats(3), np.array([3])),
        Case("GatherND", floats(3, 4), np.array([[0, 4]])),
        Case("GatherND", floats(3, 4), np.array([[1, -5]])),
        Case("ScatterND", floats(3, 4), np.array([[0, 4]]), floats(1)),
        Case("TensorScatter", floats(1, 4, 2), floats(1, 2, 2), np.array([-1]), opset=24),
        Case("ReverseSequence", floats(3, 2), np.array([1, 4])),
    ],
    ids=str,
)
def test_an_index_out_of_range_raises(case, target):
    with pytest.raises(IndexError):
        run(case, target)


BAD_NODES = [
    (Case("Add", floats(2), floats(3)), "cannot broadcast"),
    (Case("BitShift", ints(2), ints(2), direction="UP", opset=28), "'LEFT', 'RIGHT'"),
    (Case("Clip", floats(2), floats(2)), "`min` must have one element"),
    (Case("Dropout", floats(2), None, fixed(True, bool)), "at random"),
    (Case("Range", fixed(0), fixed(1), fixed(0)), "must not be 0"),
    (Case("ConstantOfShape", fixed([-1])), "negative"),
    (Case("ReduceSum", floats(2), fixed([1])), "axis 1 is out of bounds"),
    (Case("Reshape", floats(6), fixed([-2, 3])), "cannot reshape"),
    (Case("Reshape", floats(6), fixed([6, 0])), "cannot reshape"),
    (Case("Split", floats(5), fixed([2, 2]), outputs=2), "cannot split 5 elements"),
    (Case("Slice", floats(5), fixed([0]), fixed([1, 2])), "one length"),
    (Case("Slice", floats(5), fixed([0]), fixed([1]), None, fixed([0])), "cannot be zero"),
    (Case("Pad", floats(2), fixed([-2, -1])), "remove more"),
    (Case("Tile", floats(2), fixed([2, 2])), "do not match"),
    (Case("DepthToSpace", floats(1, 6, 2, 2), blocksize=2), "6 channels"),
    (Case("Gather", floats(2), fixed(2)), "out of bounds"),
    (Case("GatherElements", floats(2, 2), ints(3, 3)), "do not fit"),
    (Case("Gemm", floats(2), floats(2, 2)), "multiplies matrices"),
    (Case("Det", floats(2, 3)), "square"),
    (Case("NonZero", floats(2)), "depends on the data"),
]


@pytest.mark.parametrize(("case", "cause"), BAD_NODES, ids=[case.op for case, _ in BAD_NODES])
def test_a_bad_node_is_named_with_the_cause(case, cause):
    with pytest.raises(cinn.CinnError, match=cause) as caught:
        run(case)
    assert case.op in str(caught.value)
