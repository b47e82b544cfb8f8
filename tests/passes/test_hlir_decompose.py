"""Each composite, decomposed and compiled, gives what its own formula gives in float64."""

import ml_dtypes
import numpy as np
import pytest
from modules import build

import cinn_xdsl as cinn
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir.composites import CompositeOp
from cinn_xdsl.passes.pipelines import run_pipeline

# Each takes x[5, 6, 7], and v[6] and w[6] that are positive.
COMPOSITES = {
    hlir.ReluOp: lambda x, v, w: (x,),
    hlir.SigmoidOp: lambda x, v, w: (x,),
    hlir.SiluOp: lambda x, v, w: (x,),
    hlir.GeluOp: lambda x, v, w: (x,),
    hlir.GeluTanhOp: lambda x, v, w: (x,),
    hlir.MeanOp: lambda x, v, w: (x, [0, 2]),
    hlir.SoftmaxOp: lambda x, v, w: (x, [1]),
    hlir.LogSoftmaxOp: lambda x, v, w: (x, [1, 2]),
    hlir.LayerNormOp: lambda x, v, w: ([x, v, w], [1], 0.25),
    hlir.RmsNormOp: lambda x, v, w: ([x, v], [1], 0.25),
    hlir.BatchNormOp: lambda x, v, w: ([x, v, w, w, v], 1, 0.25),
    hlir.BatchNormTrainingOp: lambda x, v, w: ([x, v, w], 1, 0.25),
}
TOLERANCES = {np.float16: 1e-3, ml_dtypes.bfloat16: 8e-3, np.float32: 2e-6, np.float64: 1e-14}


def example(op, dtype):
    generator = np.random.default_rng(0)
    arrays = generator.normal(0, 2, (5, 6, 7)), *generator.uniform(0.5, 2, (2, 6))
    arrays = [array.astype(dtype) for array in arrays]
    return build(lambda b, *values: b.emit(op(*COMPOSITES[op](*values))), *arrays), arrays


def assert_close(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    tolerance = TOLERANCES[expected.dtype.type]
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=tolerance, atol=tolerance)


def test_every_composite_has_a_case():
    assert set(COMPOSITES) == {op for op in hlir.Hlir.operations if issubclass(op, CompositeOp)}


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("op", COMPOSITES)
def test_the_fused_stage_keeps_the_meaning(op, dtype):
    module, arrays = example(op, dtype)
    expected = cinn.compile(module, target="reference")(*arrays)
    run_pipeline(module, until="fused", verify=True)
    assert not any(isinstance(each, CompositeOp) for each in module.walk())
    assert_close(cinn.compile(module, target="reference")(*arrays), expected)


@pytest.mark.parametrize("op", COMPOSITES)
def test_compiled(op):
    module, arrays = example(op, np.float32)
    assert_close(cinn.compile(module)(*arrays), cinn.compile(module, target="reference")(*arrays))


def test_the_norms_are_the_textbook_ones():
    def reference(op):
        module, arrays = example(op, np.float64)
        return cinn.compile(module, target="reference")(*arrays)

    x, v, w = example(hlir.ReluOp, np.float64)[1]
    v, w = v[:, None], w[:, None]
    for op, axes in ((hlir.LayerNormOp, 1), (hlir.BatchNormTrainingOp, (0, 2))):
        standard = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.25)
        assert_close(reference(op), standard * v + w)
    assert_close(reference(hlir.BatchNormOp), (x - w) / np.sqrt(v + 0.25) * v + w)
    assert_close(reference(hlir.RmsNormOp), x / np.sqrt((x * x).mean(1, keepdims=True) + 0.25) * v)
    np.testing.assert_allclose(reference(hlir.GeluTanhOp), reference(hlir.GeluOp), atol=1e-3)
