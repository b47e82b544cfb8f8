"""Conversions between every pair of dtypes, bit for bit."""

import math

import numpy as np
import pytest
from backends.element_cases import EVERY_16_BITS, cast_operands, rounding_operands
from backends.element_harness import RUNNABLE, Kernel, assert_identical

from cinn_xdsl.base.dtypes import DType


def expected(x, source, result):
    if source.kind != "f" or result.kind not in "iu":
        return x.astype(result.numpy)
    limits = np.iinfo(result.numpy)
    saturated = [
        0 if math.isnan(v) else int(min(max(v, limits.min), limits.max)) for v in x.astype(float).tolist()
    ]
    return np.array(saturated, result.numpy)


def compiled_casts(source, results, lanes, target):
    def body(elements, builder, values):
        return [elements.cast(builder, values[0], source, result) for result in results]

    return Kernel(body, [source], results, lanes, RUNNABLE[target])


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("target", RUNNABLE)
@pytest.mark.parametrize("source", DType, ids=str)
def test_casts_match_numpy_and_saturate(source, target, lanes):
    x = cast_operands(source)
    with np.errstate(all="ignore"):
        for result, actual in zip(DType, compiled_casts(source, list(DType), lanes, target)(x)):
            assert_identical(actual, expected(x, source, result), (x,), f"to {result}")


@pytest.mark.parametrize("target", RUNNABLE)
@pytest.mark.parametrize("narrow", [DType.f16, DType.bf16], ids=str)
@pytest.mark.parametrize("wide", [DType.f32, DType.f64], ids=str)
def test_every_16_bit_float_and_every_tie_between_two(wide, narrow, target):
    with np.errstate(all="ignore"):
        every = EVERY_16_BITS.view(narrow.numpy)
        (widened,) = compiled_casts(narrow, [wide], 8, target)(every)
        assert_identical(widened, every.astype(wide.numpy), (every,))
        x = rounding_operands(wide, narrow)
        assert_identical(compiled_casts(wide, [narrow], 8, target)(x)[0], x.astype(narrow.numpy), (x,))


@pytest.mark.parametrize("target", RUNNABLE)
@pytest.mark.parametrize("dtype", [DType.f16, DType.bf16], ids=str)
def test_each_step_rounds_though_it_stays_in_a_register(dtype, target):
    def body(elements, builder, values):
        x = elements.cast(builder, values[0], DType.f32, dtype)
        square = elements.apply(builder, "multiply", dtype, [x, x])
        return [elements.cast(builder, elements.apply(builder, "add", dtype, [square, x]), dtype, DType.f32)]

    x = np.random.default_rng(0).uniform(-300, 300, 1000).astype(np.float32)
    with np.errstate(over="ignore"):
        rounded = x.astype(dtype.numpy)
        want = (rounded * rounded + rounded).astype(np.float32)
    assert_identical(Kernel(body, [DType.f32], [DType.f32], target=RUNNABLE[target])(x)[0], want, (x,))
