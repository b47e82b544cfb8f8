"""Single ONNX nodes in the forms that ONNX's own tests miss: old opsets, other dtypes, edges of ranges."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from onnx import TensorProto, helper, numpy_helper

rng = np.random.default_rng(0)
I64_MAX, I64_MIN = 2**63 - 1, -(2**63)


@dataclass
class Fixed:
    """An input that is a constant of the model."""

    array: np.ndarray


def fixed(values, dtype=np.int64):
    return Fixed(np.array(values, dtype))


def floats(*shape, dtype=np.float32):
    return np.array(rng.standard_normal(shape) * 3, dtype)


def ints(*shape, low=-9, high=10, dtype=np.int64):
    return rng.integers(low, high, shape).astype(dtype)


def f32(*values):
    return np.array(values, np.float32)


class Case:
    def __init__(self, op, *inputs, opset=21, outputs=1, **attributes):
        self.op, self.inputs, self.opset, self.outputs, self.attributes = (
            op,
            inputs,
            opset,
            outputs,
            attributes,
        )
        self.feed = {f"x{n}": value for n, value in enumerate(inputs) if isinstance(value, np.ndarray)}

    def __str__(self):
        return f"{self.op}-{self.opset}"

    def model(self, symbolic=False):
        """If `symbolic`, each extent above 1 of the fed inputs has a name, the same for equal extents."""
        names = ["" if value is None else f"x{n}" for n, value in enumerate(self.inputs)]
        outputs = [f"y{n}" for n in range(self.outputs)]
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(array.dtype),
                [f"n{extent}" if symbolic and extent > 1 else extent for extent in array.shape],
            )
            for name, array in self.feed.items()
        ]
        constants = [
            numpy_helper.from_array(value.array, name)
            for name, value in zip(names, self.inputs)
            if isinstance(value, Fixed)
        ]
        node = helper.make_node(self.op, names, outputs, "node", **self.attributes)
        return model_of([node], inputs, outputs, constants, self.opset)


def model_of(nodes, inputs, outputs, constants, opset):
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "graph", inputs, results, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def arithmetic():
    for dtype in (np.int8, np.int32, np.int64):
        limits = np.iinfo(dtype)
        tops = np.array([limits.min + 1, -7, -6, -1, 0, 1, 6, 7, limits.max], dtype)[:, None]
        bottoms = np.array([limits.min, -3, -1, 1, 2, limits.max], dtype)
        yield Case("Div", tops, bottoms)
        yield Case("Mod", tops, bottoms)
    yield Case("Div", ints(5, low=0, high=255, dtype=np.uint8), fixed(7, np.uint8))
    yield Case("Div", ints(7), fixed(4), opset=7)
    yield Case("Mod", ints(7, dtype=np.int32), fixed(-4, np.int32), fmod=1, opset=10)
    yield Case("Mod", floats(7), floats(7), fmod=1)
    yield Case("Pow", np.arange(-3, 4)[np.arange(7) != 3, None], np.arange(-3, 5))
    yield Case("Pow", ints(5, low=1, dtype=np.int32), f32(0.5, 1.5, 2.5, -1, 0))
    yield Case("Pow", f32(-1, -1, 2), np.array([2**24 + 1, 2**24, -3]))
    yield Case("Pow", floats(5), fixed(3))
    yield Case("Pow", np.abs(floats(5)), fixed(0.3, np.float64))
    yield Case("Sum", floats(2, 1), floats(3), floats(), opset=8)
    yield Case("Mean", floats(2, 3), floats(2, 3), floats(2, 3), opset=7)
    yield Case("Max", f32(1, np.nan, 3), f32(np.nan, 2, -np.inf))
    yield Case("Min", ints(3, 1), ints(4), ints(1))
    yield Case("Add", floats(0, 3), floats(3))
    yield Case("Round", f32(-2.5, -0.5, 0.5, 1.5, 2.4999))
    yield Case("Sign", ints(9, dtype=np.int16))
    yield Case("Where", ints(3, 1) > 0, ints(4), ints(2, 1, 1))
    yield Case("Clip", floats(9), min=-1.0, opset=7)
    yield Case("Clip", floats(9), f32(2)[0, ...], f32(1)[0, ...])
    yield Case("Clip", ints(9, dtype=np.int8), None, fixed(3, np.int8))
    for positive, negative in product((0, 1), repeat=2):
        yield Case(
            "IsInf", f32(np.inf, -np.inf, np.nan, 0), detect_positive=positive, detect_negative=negative
        )
    for to in (TensorProto.BOOL, TensorProto.INT8, TensorProto.FLOAT16, TensorProto.DOUBLE):
        yield Case("Cast", f32(-100.9, -0.5, -0.0, 0.9, 127.2), to=to, opset=9)
        yield Case("Cast", np.array([-70000, -129, 0, 200, 256]), to=to)
    yield Case("Dropout", floats(4), ratio=0.5, opset=7)
    yield Case("Dropout", floats(4), fixed(0.5, np.float32), fixed(False, bool), outputs=2)


def activations():
    wide = f32(-1e4, -90, -3, -1e-6, 0, 1e-6, 0.7, 3, 90, 1e4)
    for op in "Sigmoid", "Elu", "Selu", "Celu", "HardSigmoid", "HardSwish", "Softplus", "Softsign", "Mish":
        yield Case(op, wide)
    yield Case("ThresholdedRelu", wide, alpha=0.7)
    yield Case("Gelu", wide, approximate="tanh")
    yield Case("LeakyRelu", wide, alpha=2.0, opset=7)
    yield Case("Celu", floats(9), alpha=-2.0)
    yield Case("Shrink", ints(9, dtype=np.int32), bias=1.5, lambd=2.5)
    yield Case("PRelu", floats(2, 3, 4), floats(3, 1), opset=7)
    yield Case("Relu", ints(9, dtype=np.int8))


def generators():
    for start, limit, delta in (0, 7, 3), (7, -2, -4), (3, 3, 1), (5, 0, 2):
        yield Case("Range", fixed(start), fixed(limit), fixed(delta))
        yield Case("Range", *(fixed(number / 4, np.float32) for number in (start, limit, delta)))
    yield Case("Range", *(np.array(number, np.int16) for number in (-30000, 30000, 20000)))
    yield Case("ConstantOfShape", fixed([2, 0]), opset=9)
    yield Case("ConstantOfShape", fixed([]), value=numpy_helper.from_array(np.array([True])))
    yield Case("Constant", value_floats=[1.5, 2.0])
    yield Case("Constant", value_int=-3)
    yield Case("EyeLike", floats(3, 5), k=-1, dtype=TensorProto.INT64)
    yield Case("Trilu", ints(2, 3, 5) > -5, np.array(-1), upper=0)
    yield Case("Trilu", f32(np.nan, np.inf, 1)[:, None] * f32(1, 2), fixed(I64_MAX))
    yield Case("OneHot", np.array([[-4, -3], [2, 3]]), fixed(3), f32(-1, 5), axis=1)
    yield Case("OneHot", f32(0, 2.0), fixed([4], np.float32), f32(0, 1), axis=0, opset=9)
    yield Case("BlackmanWindow", fixed(9), periodic=0, output_datatype=TensorProto.DOUBLE)
    yield Case("HammingWindow", fixed(8))


def reductions():
    for name in ["Sum", "Prod", "Mean", "SumSquare", "L1", "L2", "LogSum", "LogSumExp", "Max", "Min"]:
        op, x = f"Reduce{name}", np.abs(floats(2, 3, 4))
        yield Case(op, x, axes=[-1, 0], keepdims=0, opset=11)
        yield Case(op, x, fixed([]), noop_with_empty_axes=1)
        yield Case(op, x[0, 0, 0, ...])
        yield Case(op, ints(3, 4, low=1, dtype=np.int32) * (1 if "Log" in op else -1), fixed([1]))
        if name != "Mean":
            yield Case(op, floats(2, 0, 3), fixed([1]))
    yield Case("ReduceLogSumExp", f32(1000, 1001, -np.inf, -np.inf).reshape(2, 2), fixed([1]))
    yield Case("ReduceMax", ints(2, 0, dtype=np.int32), fixed([1]), keepdims=0)
    yield Case("ReduceMin", ints(4, 3) > -5, fixed([0]))
    for op, last in product(("ArgMax", "ArgMin"), (0, 1)):
        yield Case(
            op, ints(3, 9, low=0, high=3, dtype=np.int32), axis=-1, select_last_index=last, keepdims=last
        )
    for op in "Softmax", "LogSoftmax", "Hardmax":
        yield Case(op, floats(2, 3, 4), opset=7)
        yield Case(op, floats(2, 3, 4), axis=-3, opset=11)
        yield Case(op, floats(2, 3, 4).round(), axis=1)
        yield Case(op, floats(2, 0))
    for reverse, exclusive in product((0, 1), repeat=2):
        yield Case("CumSum", ints(3, 4), fixed([-2], np.int32), reverse=reverse, exclusive=exclusive)
    yield Case("CumSum", floats(0, 2), fixed(0))
    yield Case("TopK", floats(5, 3), k=2, axis=0, outputs=2, opset=7)
    yield Case("TopK", ints(3, 9, low=0, high=3), fixed([4]), outputs=2)
    yield Case("TopK", ints(3, 9, low=0, high=3), fixed([9]), largest=0, outputs=2)
    yield Case("TopK", floats(3, 4), fixed([0]), outputs=2)


def shapes():
    x = floats(2, 3, 4)
    yield Case("Shape", x, start=-9, end=-1)
    yield Case("Shape", x, start=2, end=1)
    yield Case("Size", x)
    yield Case("Reshape", x, fixed([0, -1, 1]), opset=7)
    yield Case("Reshape", floats(0, 3), fixed([3, 0]), allowzero=1)
    yield Case("Reshape", floats(1, 1), fixed([]))
    for axis in -3, -1, 3:
        yield Case("Flatten", x, axis=axis)
    yield Case("Squeeze", floats(1, 3, 1), opset=7)
    yield Case("Squeeze", floats(1, 3, 1), axes=[-1], opset=11)
    yield Case("Unsqueeze", x, axes=[-1, 0], opset=11)
    yield Case("Transpose", x)
    yield Case("Concat", floats(2, 0), floats(2, 3), floats(2, 1), axis=-1)
    yield Case("Split", x, split=[1, 0, 3], axis=2, outputs=3, opset=7)
    yield Case("Split", x, axis=-1, outputs=2, opset=13)
    yield Case("Split", floats(7), num_outputs=3, outputs=3)
    yield Case("Slice", x, starts=[1, -9], ends=[9, -1], opset=7)
    yield Case("Slice", x, *(fixed(each, np.int32) for each in ([1], [2**31 - 1], [-1])), opset=10)
    yield Case("Expand", floats(3, 1), fixed([2, 1, 4]))
    yield Case("Expand", x, fixed([1]))
    yield Case("Expand", floats(3, 1), fixed([0]))
    yield Case("Tile", x, fixed([2, 1, 3]))
    yield Case("Tile", x, fixed([2, 0, 3]))
    yield Case("Pad", floats(3, 4), pads=[1, 0, 0, 2], value=1.5, opset=7)
    for mode in "constant", "edge", "reflect", "wrap":
        yield Case("Pad", floats(5, 4), fixed([2, -1, -1, 2]), mode=mode)
    yield Case("Pad", ints(2, 3), fixed([1, 2]), np.array([7]), fixed([-1]))
    yield Case("CenterCropPad", floats(7, 4), fixed([4, 7]))
    yield Case("CenterCropPad", x, fixed([1]), axes=[-1])
    for mode in "DCR", "CRD":
        yield Case("DepthToSpace", floats(2, 18, 3, 4), blocksize=3, mode=mode)
    yield Case("SpaceToDepth", floats(2, 3, 4, 6), blocksize=2, opset=7)


def indexing():
    x = floats(5, 3, 4)
    yield Case("Gather", x, fixed(-2), axis=-2, opset=11)
    yield Case("Gather", x, fixed([[1]]), axis=2)
    yield Case("Gather", x, ints(2, 6, low=-3, high=3, dtype=np.int32), axis=1)
    yield Case("Gather", x, ints(0))
    yield Case("GatherElements", x, ints(2, 7, 1, low=-3, high=3), axis=1)
    yield Case("GatherND", x, fixed([-1, 2, -4]))
    yield Case("GatherND", x, fixed(ints(2, 6, 2, low=-3, high=3)))
    yield Case("GatherND", x, ints(5, 2, 1, low=-3, high=3), batch_dims=1)
    yield Case("GatherND", x, ints(5, 3, 1, low=-4, high=4), batch_dims=2)
    yield Case("Scatter", floats(3, 4), np.array([[2, 0]]), floats(1, 2), opset=9)
    for reduction in "add", "mul", "min", "max":
        yield Case(
            "ScatterElements", x, ints(2, 7, 2, low=-3, high=3), floats(2, 7, 2), axis=1, reduction=reduction
        )
        yield Case("ScatterND", x, fixed(ints(9, 2, low=-3, high=3)), floats(9, 4), reduction=reduction)
    yield Case("ScatterND", x > 0, fixed([-1]), floats(3, 4) > 0, opset=11)
    yield Case("ScatterND", x, ints(0, 1), floats(0, 3, 4))
    yield Case("ReverseSequence", x, np.array([5, 1, 3]))
    yield Case("Compress", x, fixed([False, True, True], bool), axis=-1)
    yield Case("Compress", x, fixed([False], bool), opset=9)
    yield Case("NonZero", fixed(ints(3, 4, low=0, high=2)))
    yield Case("NonZero", fixed(np.ones((2, 3))))


def matrices():
    yield Case("MatMul", ints(2, 1, 3, 4), ints(5, 4, 2))
    yield Case("MatMul", floats(4), floats(2, 4, 3), opset=7)
    yield Case("MatMul", floats(2, 0), floats(0, 3))
    yield Case(
        "Gemm", floats(4, 2), floats(3, 4), floats(2, 1), transA=1, transB=1, alpha=0.5, beta=-2.0, opset=7
    )
    yield Case("Gemm", floats(2, 4), floats(4, 3), f32(np.nan), beta=0.0)
    yield Case("Einsum", floats(2, 3, 3), floats(3, 4), equation="...ii, ij -> j...")
    yield Case("Einsum", ints(2, 3), equation="ba")
    yield Case("Det", fixed(floats(2, 5, 5), np.float32))
    yield Case("Det", fixed([[0, 1, 2], [0, 3, 4], [0, 5, 7]], np.float32))


FAMILIES = arithmetic, activations, generators, reductions, shapes, indexing, matrices
CASES = [case for family in FAMILIES for case in family()]
