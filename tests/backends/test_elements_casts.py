"""Conversions between every pair of dtypes, bit for bit."""

import math

import numpy as np
import pytest
from backends.element_harness import RUNNABLE, Kernel, assert_identical, random_bits, special_values

from cinn_xdsl.base.dtypes import DType

EVERY_16_BITS = np.arange(2**16, dtype=np.uint16)


def expected(x, source, result):
    if source.kind != "f" or result.kind not in "iu":
        return x.astype(result.numpy)
    limits = np.iinfo(result.numpy)
    saturated = [
        0 if math.isnan(v) else int(min(max(v, limits.min), limits.max)) for v in x.astype(float).tolist()
    ]
    return np.array(saturated, result.numpy)


def with_neighbours(x):
    return np.concatenate([x, np.nextafter(x, x + x), np.nextafter(x, x - x)])


def compiled_casts(source, results, lanes, target):
    def body(elements, builder, values):
        return [elements.cast(builder, values[0], source, result) for result in results]

    return Kernel(body, [source], results, lanes, RUNNABLE[target])


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("target", RUNNABLE)
@pytest.mark.parametrize("source", DType, ids=str)
def test_casts_match_numpy_and_saturate(source, target, lanes):
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        x = np.concatenate([special_values(source), random_bits(rng, source, 500)])
        if source.kind == "f":
            limits = np.outer([-1, 1], 2.0 ** np.array([7, 8, 15, 16, 31, 32, 63, 64])).ravel()
            x = np.concatenate([x, with_neighbours(limits.astype(source.numpy))])
        elif source.kind != "b":
            x = np.concatenate([x, x >> rng.integers(0, 8 * source.bytes, len(x)).astype(x.dtype)])
            # Next to a tie between two bf16 values, where rounding twice goes wrong.
            ties = [(tie << shift) + side for tie in (257, 259) for shift in range(56) for side in (-1, 0, 1)]
            ties = np.array(ties, np.uint64).astype(x.dtype)
            x = np.concatenate([x, ties, -ties])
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
        ties = widened[:-1] / 2 + widened[1:] / 2
        x = with_neighbours(np.concatenate([widened, ties, np.array([65520, -65520], wide.numpy)]))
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
