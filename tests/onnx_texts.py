"""Small ONNX models from text, and ONNX Runtime's answers for them."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import cinn_xdsl as cinn


def model(text, opset=18, **initializers):
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "my": 1]> g {text}')
    proto.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), n) for n, v in initializers.items())
    return proto


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def compiled(proto, target="reference", **options):
    return cinn.compile(proto, target=target, **options)


def assert_agrees(program, proto, *inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    feed = dict(zip(program.inputs, map(np.asarray, inputs)))
    expected = onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feed)
    for actual, wanted in zip(program.run(feed).values(), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-5, strict=True)
