"""ONNX's layers against onnxruntime, in the forms that ONNX's own node tests leave out."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import cinn_xdsl as cinn
from cinn_xdsl.frontends.importer import Unsupported

ML = {"domain": "ai.onnx.ml", "opset": 3}
AUTO_PADS = ["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def model_of(op, x, *constants, extents=None, outputs=1, opset=22, domain="", **attributes):
    """One node, whose first input is the model's. `extents` may name some of its axes."""
    names = ["" if value is None else f"c{i}" for i, value in enumerate(constants)]
    results = [f"y{i}" for i in range(outputs)]
    shape = [name or extent for name, extent in zip(extents or [None] * x.ndim, x.shape)]
    graph = helper.make_graph(
        [helper.make_node(op, ["x", *names], results, domain=domain, **attributes)],
        op,
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), shape)],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in zip(names, constants) if name],
    )
    opsets = {"": 22, domain: opset}
    return helper.make_model(
        graph, ir_version=10, opset_imports=[*map(helper.make_opsetid, opsets, opsets.values())]
    )


def check(op, x, *constants, also=(), target="reference", atol=1e-4, **options):
    """Compare on `x`, and with the same program on the arrays in `also`."""
    model = model_of(op, x, *constants, **options)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    theirs, ours = (
        onnxruntime.InferenceSession(model.SerializeToString(), settings),
        cinn.compile(model, target=target),
    )
    for array in (x, *also):
        for found, expected in zip(
            ours.run({"x": array}).values(), theirs.run(None, {"x": array}), strict=True
        ):
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape), options
            np.testing.assert_allclose(found, expected, 1e-4, atol, err_msg=str(options))


def random_window(rng):
    """The attributes of a window, and the extents of an image that it fits in."""
    rank, mode = rng.integers(1, 4), str(rng.choice(AUTO_PADS))
    kernel, strides = rng.integers(1, 5, (2, rank))
    # When it pads to the same size, onnxruntime ignores a dilation, and crops if a stride skips the end.
    dilations = rng.integers(1, 2 if "SAME" in mode else 4, rank)
    strides = np.minimum(strides, kernel) if "SAME" in mode else strides
    window = {"kernel_shape": kernel.tolist(), "strides": strides.tolist(), "dilations": dilations.tolist()}
    window |= (
        {"pads": rng.integers(0, np.tile(kernel, 2)).tolist()} if mode == "NOTSET" else {"auto_pad": mode}
    )
    return window, (kernel - 1) * dilations + rng.integers(3, 8, rank)


def images(rng, channels, extents, symbolic):
    """An input, and the options that make its batch and its extents symbolic."""
    others = [normal(rng.integers(1, 4), channels, *(extents + more)) for more in (1, 2)]
    options = {"extents": ["n", None, *"dhw"[: len(extents)]], "also": others}
    return normal(2, channels, *extents), options if symbolic else {}


def targets(seeds):
    """Every seed checks the meaning, and the first few the compiled code."""
    compiled = [(seed, "cpu") for seed in (0, 3)] + [(4, "cuda-sim")]
    return pytest.mark.parametrize(
        ("seed", "target"), [*((s, "reference") for s in range(5, seeds)), *compiled]
    )


@targets(30)
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_random_convolution(op, seed, target):
    rng = np.random.default_rng(seed)
    window, extents = random_window(rng)
    groups, inputs, outputs = map(int, rng.integers(1, 4, 3))
    x, options = images(rng, groups * inputs, extents, seed % 2)
    channels = (groups * outputs, inputs) if op == "Conv" else (groups * inputs, outputs)
    if op == "ConvTranspose" and "pads" in window:
        window["output_padding"] = rng.integers(0, window["strides"]).tolist()
    w, bias = normal(*channels, *window["kernel_shape"]), normal(groups * outputs)
    check(op, x, w, bias, group=groups, target=target, **window, **options)


@pytest.mark.parametrize("shape", [[8, 9], [9, 6], [10, 8]])
@pytest.mark.parametrize("mode", ["NOTSET", "SAME_UPPER", "SAME_LOWER"])
def test_transposed_convolution_to_a_given_shape(shape, mode):
    check(
        "ConvTranspose",
        normal(1, 2, 4, 4),
        normal(2, 3, 3, 3),
        strides=[2, 2],
        output_shape=shape,
        auto_pad=mode,
    )


@targets(24)
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_random_pool(op, seed, target):
    rng = np.random.default_rng([seed, len(op)])
    window, extents = random_window(rng)
    x, options = images(rng, 3, extents, seed % 2)
    ceil, flag, other = map(int, rng.integers(0, 2, 3))
    own = {
        "MaxPool": {"outputs": 1 + flag, "storage_order": other},
        "AveragePool": {"count_include_pad": flag * (not ceil or max(window["dilations"]) == 1)},
        "LpPool": {"p": 1 + flag + other},
    }
    check(op, x, ceil_mode=ceil, target=target, **window, **options, **own[op])


@targets(45)
def test_random_resize(seed, target):
    rng = np.random.default_rng(seed)
    x, options = images(rng, 2, rng.integers(4, 9, 2), seed % 2)
    mode = ["nearest", "linear", "cubic"][seed % 3]
    coordinates = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
    options |= {"mode": mode, "coordinate_transformation_mode": str(rng.choice(coordinates))}
    if mode == "nearest":
        options["nearest_mode"] = str(
            rng.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
        )
    elif rng.integers(2):
        options |= {"antialias": 1, "exclude_outside": 1}
    scales, sizes = rng.choice(np.float32([0.25, 0.5, 2, 4]), 2), rng.integers(1, 14, 2)
    given = [scales] if mode == "nearest" or rng.integers(2) else [None, sizes]
    check("Resize", x, None, *given, axes=[2, 3], target=target, **options)


def test_a_scale_is_the_fraction_that_it_was_rounded_from():
    options = {"extents": [None, None, "h", "w"], "also": [normal(1, 1, 20, 5)], "mode": "linear"}
    check("Resize", normal(1, 1, 10, 10), None, np.float32([1, 1, 0.7, 0.6]), **options)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizing_in_old_opsets(mode):
    x, scales, nothing = normal(1, 2, 6, 5), np.float32([1, 1, 2, 1.5]), np.float32([])
    check("Upsample", x, scales=scales.tolist(), mode=mode, opset=7)
    check("Upsample", x, scales, mode=mode, opset=9)
    check("Resize", x, np.float32([1, 1, 0.75, 2.5]), mode=mode, opset=10)
    check("Resize", x, nothing, nothing, np.int64([1, 2, 12, 3]), mode=mode, opset=11)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("border", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligned", [0, 1])
def test_grid_sample(mode, border, aligned):
    options = {"extents": [None, None, "h", "w"], "also": [normal(2, 3, 2, 7)], "align_corners": aligned}
    check("GridSample", normal(2, 3, 5, 4), normal(2, 6, 7, 2) * 2, mode=mode, padding_mode=border, **options)


@pytest.mark.parametrize("op", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("fancy", [False, True])
def test_recurrent_layers(op, direction, fancy):
    gates, ways = {"RNN": 1, "GRU": 3, "LSTM": 4}[op], 1 + (direction == "bidirectional")
    given = [normal(ways, gates * 4, 5), normal(ways, gates * 4, 4), normal(ways, gates * 8)]
    options = {"hidden_size": 4, "direction": direction, "outputs": 2 + (op == "LSTM"), "opset": 7}
    if not fancy:
        return check(op, normal(3, 2, 5), *given, extents=["t", "n", None], also=[normal(2, 1, 5)], **options)
    given += [np.int32([4, 1, 3]), normal(ways, 3, 4)]
    if op == "LSTM":
        given += [normal(ways, 3, 4) / 2, normal(ways, 12)]
    names = ["HardSigmoid", "Softsign", "Tanh"][: min(gates, 2) + (op == "LSTM")] * ways
    options |= {"activations": names, "activation_alpha": [0.3] * ways, "activation_beta": [0.4] * ways}
    options |= {"GRU": {"linear_before_reset": 1}, "LSTM": {"input_forget": ways - 1}}.get(op, {})
    check(op, normal(4, 3, 5), *given, clip=1.5, **options)


@pytest.mark.parametrize("length", [96, 67, 300])
@pytest.mark.parametrize(("parts", "inverse", "onesided"), [(1, 0, 1), (2, 0, 0), (2, 1, 1)])
def test_long_fourier_transforms(length, parts, inverse, onesided):
    x = normal(2, length - 3, parts)
    model = model_of("DFT", x, np.int64(length), inverse=inverse, onesided=onesided, opset=17)
    transform = np.fft.irfft if inverse else np.fft.rfft if onesided else np.fft.fft
    expected = transform(x @ [1, 1j] if parts == 2 else x[..., 0].astype(float), length)
    found = cinn.compile(model, target="reference")(x)
    np.testing.assert_allclose(found @ [1, 1j][: found.shape[-1]], expected, 1e-6, 1e-6)


def test_a_complex_inverse_transform_is_refused():
    with pytest.raises(cinn.CinnError, match=r"DFT .*an inverse must be one-sided"):
        cinn.compile(model_of("DFT", normal(2, 8, 2), inverse=1, opset=17))


BLOCK_BYTES = {
    "q4_0": 18,
    "q4_1": 20,
    "q5_0": 22,
    "q5_1": 24,
    "q8_0": 34,
    "q8_1": 36,
    "iq4_nl": 18,
    "mxfp4": 17,
}


@pytest.mark.parametrize(("format", "size"), BLOCK_BYTES.items())
def test_packed_blocks_of_any_bytes(format, size):
    x = integers(np.uint8, 600 * size)
    model = model_of("DequantizePacked", x, format=f"gguf:{format}", shape=[300, 64], opset=29)
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
    np.testing.assert_array_equal(cinn.compile(model, target="reference")(x), expected)


def forest(prefix, targets):
    """Two trees, of depths 2 and 1."""
    modes = ["BRANCH_LEQ", "BRANCH_GT", "LEAF", "LEAF", "LEAF", "BRANCH_LT", "LEAF", "LEAF"]
    return {
        "nodes_treeids": [0, 0, 0, 0, 0, 1, 1, 1],
        "nodes_nodeids": [0, 1, 2, 3, 4, 0, 1, 2],
        "nodes_modes": modes,
        "nodes_featureids": [0, 1, 0, 0, 0, 2, 0, 0],
        "nodes_values": [0.1, -0.2, 0, 0, 0, 0.3, 0, 0],
        "nodes_truenodeids": [1, 3, 0, 0, 0, 1, 0, 0],
        "nodes_falsenodeids": [2, 4, 0, 0, 0, 2, 0, 0],
        "nodes_missing_value_tracks_true": [1, 0, 0, 0, 0, 0, 0, 0],
        f"{prefix}_treeids": np.repeat([0, 0, 0, 1, 1], targets).tolist(),
        f"{prefix}_nodeids": np.repeat([2, 3, 4, 1, 2], targets).tolist(),
        f"{prefix}_ids": [*range(targets)] * 5,
        f"{prefix}_weights": normal(5 * targets).tolist(),
        "base_values": normal(targets).tolist(),
    }


IMAGE, CHANNELS, ROWS = normal(2, 6, 5, 4), [normal(6), normal(7)[1:]], normal(20, 3)
GAPPED = np.where(normal(21, 3)[1:] > 1, np.float32("nan"), ROWS)
STATISTICS = [*CHANNELS, normal(6) / 2, abs(normal(6))]
ANY_IMAGE = {"extents": ["n", None, "h", "w"], "also": [normal(1, 6, 3, 7)]}
ANY_ROWS = {"extents": ["n", None], "also": [ROWS[:1]], **ML}
BYTES = [np.float32(0.02), np.uint8(120)]
BOXES = [np.float32([[0, 1, 7, 6], [-4, 2, 3, 14], [3, 3, 3.5, 3.25]]), np.int64([1, 0, 1])]
CASES = [
    ("BatchNormalization", [IMAGE, *STATISTICS], {"opset": 9, "epsilon": 0.01, **ANY_IMAGE}),
    ("BatchNormalization", [IMAGE, *[abs(normal(6, 5, 4))] * 4], {"opset": 7, "spatial": 0}),
    ("InstanceNormalization", [IMAGE + 30, *CHANNELS], {"opset": 7, **ANY_IMAGE}),
    ("GroupNormalization", [IMAGE, *CHANNELS], {"num_groups": 2, **ANY_IMAGE}),
    ("LayerNormalization", [IMAGE, normal(4)], {"axis": 2, "outputs": 3}),
    ("LayerNormalization", [IMAGE, normal(6, 1, 4), normal(4)], {}),
    ("RMSNormalization", [IMAGE, normal(2, 1, 1, 4)], {"opset": 23}),
    ("MeanVarianceNormalization", [IMAGE], {"opset": 9, **ANY_IMAGE}),
    ("LpNormalization", [IMAGE], {"opset": 7, "p": 1, "axis": 1, **ANY_IMAGE}),
    ("LRN", [IMAGE], {"opset": 7, "size": 3, "alpha": 0.5, **ANY_IMAGE}),
    ("GlobalAveragePool", [IMAGE], {"opset": 7, **ANY_IMAGE}),
    ("GlobalLpPool", [IMAGE], {"opset": 7, "p": 3, **ANY_IMAGE}),
    (
        "MaxPool",
        [integers(np.int8, 1, 2, 5)],
        {"opset": 12, "kernel_shape": [2], "pads": [1, 1], "outputs": 2},
    ),
    (
        "Col2Im",
        [normal(2, 12, 9), np.int64([6, 5]), np.int64([2, 3])],
        {"strides": [2, 1], "dilations": [3, 1], "pads": [1, 0, 1, 0]},
    ),
    (
        "DeformConv",
        [IMAGE, normal(4, 3, 2, 3), normal(2, 36, 3, 2), normal(4), normal(2, 18, 3, 2)],
        {"group": 2, "offset_group": 3, "strides": [2, 1], "pads": [1, 0, 0, 0]},
    ),
    (
        "RoiAlign",
        [IMAGE, *BOXES],
        {"opset": 10, "sampling_ratio": 2, "output_height": 3, "spatial_scale": 0.5},
    ),
    ("ConvTranspose", [IMAGE, normal(6, 2, 3, 4)], {"strides": [2, 1], "output_shape": [6, 5], **ANY_IMAGE}),
    (
        "Resize",
        [IMAGE, None, None, np.int64([7, 9])],
        {"axes": [2, 3], "keep_aspect_ratio_policy": "not_larger", "mode": "linear", **ANY_IMAGE},
    ),
    ("RoiAlign", [IMAGE, *BOXES], {"opset": 16, "sampling_ratio": 3, "output_width": 2}),
    (
        "Attention",
        [IMAGE, normal(2, 2, 5, 4), normal(2, 2, 5, 3)],
        {"opset": 23, "is_causal": 1, "extents": [None, None, "t", None], "also": [normal(2, 6, 2, 4)]},
    ),
    (
        "STFT",
        [normal(2, 200, 1), np.int64(24), normal(80)],
        {"extents": ["n", "t", None], "also": [normal(1, 81, 1)]},
    ),
    ("QuantizeLinear", [IMAGE, abs(normal(6)) / 50, integers(np.int8, 6)], {"opset": 13, **ANY_IMAGE}),
    ("DequantizeLinear", [integers(np.int8, 3, 7), normal(3, 3), integers(np.int8, 3, 3)], {"block_size": 3}),
    ("DynamicQuantizeLinear", [IMAGE], {"outputs": 3, "also": [IMAGE * 0]}),
    (
        "MatMulInteger",
        [integers(np.uint8, 2, 3, 9), integers(np.uint8, 9, 4), np.uint8(7), integers(np.uint8, 4)],
        {},
    ),
    (
        "QLinearConv",
        [
            integers(np.uint8, 1, 4, 5),
            *BYTES,
            integers(np.uint8, 2, 2, 3),
            np.float32([0.001, 0.002]),
            np.uint8([9, 9]),
            *BYTES,
            np.int32([500, -90]),
        ],
        {"group": 2, "pads": [1, 1]},
    ),
    ("Scaler", [ROWS], {"offset": [1.0, 2, 3], "scale": [0.5, 1, 2], **ANY_ROWS}),
    ("Normalizer", [ROWS], {"norm": "L2", **ANY_ROWS}),
    ("Normalizer", [ROWS], {"norm": "MAX", **ANY_ROWS}),
    ("Imputer", [GAPPED], {"replaced_value_float": np.nan, "imputed_value_floats": [1.0, 2, 3], **ANY_ROWS}),
    ("FeatureVectorizer", [ROWS, ROWS], {"inputdimensions": [2, 4], **ML}),
    ("OneHotEncoder", [np.int64([[4, 1, 7]])], {"cats_int64s": [1, 4], **ML}),
    (
        "LabelEncoder",
        [np.int64([4, 1, 7])],
        {"keys_int64s": [1, 4], "values_floats": [0.5, 2], "default_float": 9.0, **ML},
    ),
    (
        "LinearRegressor",
        [ROWS],
        {"coefficients": normal(6).tolist(), "intercepts": [1.0, 2], "targets": 2, **ANY_ROWS},
    ),
    (
        "LinearClassifier",
        [ROWS],
        {
            "coefficients": normal(9).tolist(),
            "intercepts": [0.1, 0, 0.2],
            "classlabels_ints": [5, 7, 9],
            "post_transform": "SOFTMAX",
            "outputs": 2,
            **ANY_ROWS,
        },
    ),
    (
        "TreeEnsembleRegressor",
        [GAPPED],
        {"n_targets": 2, "aggregate_function": "AVERAGE", **forest("target", 2), **ANY_ROWS},
    ),
    (
        "TreeEnsembleRegressor",
        [GAPPED],
        {"n_targets": 1, "aggregate_function": "MIN", **forest("target", 1), **ANY_ROWS},
    ),
    (
        "TreeEnsembleClassifier",
        [GAPPED],
        {
            "classlabels_int64s": [5, 7, 9],
            "post_transform": "LOGISTIC",
            "outputs": 2,
            **forest("class", 3),
            **ANY_ROWS,
        },
    ),
]


@pytest.mark.parametrize(("op", "inputs", "options"), CASES, ids=[case[0] for case in CASES])
def test_other_forms(op, inputs, options):
    check(op, *inputs, **options)


KERNEL = normal(4, 6, 3, 3)
MISTAKES = [
    ("Conv", [IMAGE, KERNEL], {"kernel_shape": [2, 2]}, "kernel_shape is"),
    ("Conv", [IMAGE, KERNEL], {"pads": [1, 1]}, "pads must be 4 widths"),
    ("Conv", [IMAGE, KERNEL], {"auto_pad": "SAME"}, "auto_pad cannot be 'SAME'"),
    ("Conv", [IMAGE, KERNEL], {"strides": [0, 1]}, "strides of a window must be at least 1"),
    ("Conv", [IMAGE, KERNEL, normal(5)], {}, "does not match the channels"),
    ("ConvTranspose", [IMAGE, KERNEL], {}, "cannot convolve"),
    ("MaxPool", [IMAGE], {"kernel_shape": [2]}, "a window of 1 axes does not fit"),
    ("MaxPool", [IMAGE], {"kernel_shape": [9, 9]}, "does not fit"),
    ("Resize", [IMAGE], {}, "either a scale or a size"),
    ("Resize", [IMAGE, None, np.float32([1, 1, 0, 1])], {}, "a factor of 0"),
    ("GroupNormalization", [IMAGE, *CHANNELS], {"num_groups": 4}, "6 channels do not make 4 groups"),
    (
        "LSTM",
        [normal(2, 1, 3), normal(1, 8, 3), normal(1, 6, 2)],
        {"hidden_size": 2},
        "`R` must have the shape",
    ),
    (
        "TreeEnsembleRegressor",
        [ROWS],
        {**forest("target", 1), "nodes_truenodeids": [1, 0] * 4, **ML},
        "has a cycle",
    ),
]


@pytest.mark.parametrize(("op", "inputs", "options", "message"), MISTAKES, ids=[case[0] for case in MISTAKES])
def test_a_bad_node_is_named_with_its_fault(op, inputs, options, message):
    with pytest.raises(cinn.CinnError, match=message) as caught:
        cinn.compile(model_of(op, *inputs, **options), target="reference")
    assert op in str(caught.value)


def test_a_number_of_samples_that_depends_on_the_boxes_is_refused():
    with pytest.raises(Unsupported, match="sampling_ratio"):
        cinn.compile(model_of("RoiAlign", IMAGE, *BOXES), target="reference")
