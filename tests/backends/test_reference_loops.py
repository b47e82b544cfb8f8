"""The reference target on sched kernels."""

import numpy as np
import pytest
from random_schedules import REFERENCES, SHAPE, module_of
from random_scripts import assert_matches

import cinn_xdsl as cinn
from cinn_xdsl import lang
from cinn_xdsl.backends.reference import loops
from cinn_xdsl.dialects.reading import parse_module

X = np.random.default_rng(0).standard_normal(SHAPE)


def as_kernels(function, *arrays):
    return cinn.compile(cinn.Schedule(cinn.jit(function).trace(*arrays)).module, target="reference")


@pytest.mark.parametrize("most", [7, 2**15])
@pytest.mark.parametrize("name", REFERENCES)
def test_kernels_of_every_kind(name, most, monkeypatch):
    monkeypatch.setattr(loops, "_MAX_POINTS", most)
    module = cinn.Schedule(module_of(name, ("n", "m"))).module
    assert_matches(cinn.compile(module, target="reference")(X), REFERENCES[name](X), name)


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int32, np.uint64, np.float16, np.float32])
def test_dtypes(dtype):
    def function(x):
        return x.max(axis=0), x.argmin(axis=1), (x > x[::-1]).sum(), x.astype(np.float64) // 3, x.any(axis=1)

    x = (X * 90).astype(np.int64).astype(dtype)
    for found, expected in zip(as_kernels(function, x)(x), function(x), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_the_first_nan_is_the_argmax():
    x = X.copy()
    x[3, [4, 9]] = np.nan
    np.testing.assert_array_equal(as_kernels(lambda x: x.argmax(axis=1), x)(x), x.argmax(axis=1))


def test_a_long_sum_is_taken_in_float64():
    x = np.full(300_000, 0.1, np.float32)
    assert as_kernels(lambda x: x.sum(), x)(x) == np.float32(x.sum(dtype=np.float64))


def test_buckets_that_are_scheduled_already():
    program = cinn.jit(lambda x: x.sum(axis=1)).compile(cinn.Spec(("n", "m"), np.float64))
    module = parse_module(program.ir("sched"), "sched")
    np.testing.assert_allclose(cinn.compile(module, target="reference")(X), X.sum(axis=1))


def test_a_checked_index():
    x, at = lang.placeholder("x", (3,)), lang.placeholder("at", (2,), np.int64)
    module = lang.lower([x, at], [lang.compute("y", (2,), lambda i: x[lang.checked(at[i])])])
    program, values = cinn.compile(module, target="reference"), np.arange(3, dtype=np.float32)
    assert program(values, np.array([-1, 1])).tolist() == [2, 1]
    with pytest.raises(IndexError, match="out of bounds"):
        program(values, np.array([0, 3]))


def test_an_access_that_leaves_its_buffer_at_one_size():
    text = """
    sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
      sched.for j < n {
        sched.block copy {
          %v = sched.load %x[j - max(0, 1 - max(n - 777, 777 - n))] : f32
          sched.store %v, %y[j]
        }
      }
    }
    func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {
      %y = sched.call [@k](%x) : !hlir.tensor<f32[n]>
      func.return %y : !hlir.tensor<f32[n]>
    }"""
    with pytest.raises(IndexError, match="k:5:11: error: index -1 is outside axis 0 of x, of size 777"):
        cinn.compile(parse_module(text, "k"), target="reference")(np.ones(777, np.float32))
