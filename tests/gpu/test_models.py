"""Small ONNX models of the usual layers, against ONNX's own evaluator."""

import numpy as np
import pytest
from gpus import TARGET

import cinn_xdsl as cinn

onnx = pytest.importorskip("onnx")


class Model:
    def __init__(self):
        self.nodes, self.constants, self.generator = [], [], np.random.default_rng(0)

    def constant(self, values):
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(values), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weight(self, *shape, low=-0.25):
        return self.constant(self.generator.uniform(low, 0.25, shape).astype(np.float32))

    def op(self, kind, *inputs, **attributes):
        self.nodes.append(onnx.helper.make_node(kind, inputs, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def check(self, path, shapes, *calls):
        from onnx.reference import ReferenceEvaluator

        x, y = (
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
            for name, shape in zip(("x", self.nodes[-1].output[0]), shapes)
        )
        graph = onnx.helper.make_graph(self.nodes, "model", [x], [y], self.constants)
        onnx.save(
            model := onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 20)]), path
        )
        program = cinn.compile(path, target=TARGET)
        assert "__shared__" in program.source()
        for shape in calls:
            given = self.generator.standard_normal(shape, np.float32)
            (expected,) = ReferenceEvaluator(model).run(None, {"x": given})
            np.testing.assert_allclose(program(given), expected, rtol=1e-4, atol=1e-5)


def test_a_transformer_layer(tmp_path):
    m, width = Model(), 48

    def linear(x, inputs, outputs):
        return m.op("Add", m.op("MatMul", x, m.weight(inputs, outputs)), m.weight(outputs))

    def heads(order):
        return m.op(
            "Transpose", m.op("Reshape", linear("x", width, width), m.constant([0, 0, 3, 16])), perm=order
        )

    scores = m.op("Softmax", m.op("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1])))
    mixed = m.op("Transpose", m.op("MatMul", scores, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    attended = m.op("Add", linear(m.op("Reshape", mixed, m.constant([0, 0, width])), width, width), "x")
    normal = m.op("LayerNormalization", attended, m.weight(width), m.weight(width))
    m.op("Add", linear(m.op("Gelu", linear(normal, width, 100)), 100, width), normal)
    m.check(tmp_path / "layer.onnx", [(2, 37, width)] * 2, (2, 37, width))


def test_a_convolutional_network(tmp_path):
    m = Model()

    def layer(x, inputs, outputs, size, group=1, stride=1):
        weight = m.weight(outputs, inputs // group, size, size)
        y = m.op("Conv", x, weight, group=group, pads=[size // 2] * 4, strides=[stride] * 2)
        statistics = *(m.weight(outputs) for _ in range(3)), m.weight(outputs, low=0.1)
        return m.op("Relu", m.op("BatchNormalization", y, *statistics))

    stem = m.op("MaxPool", layer("x", 3, 24, 7, stride=2), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    branch = layer(layer(layer(stem, 24, 32, 3), 32, 32, 3, group=32), 32, 24, 1, group=2)
    features = m.op("Flatten", m.op("GlobalAveragePool", m.op("Add", branch, stem)))
    m.op("Gemm", features, m.weight(10, 24), m.weight(10), transB=1)
    m.check(tmp_path / "net.onnx", [("batch", 3, 30, 30), ("batch", 10)], (1, 3, 30, 30), (3, 3, 30, 30))
