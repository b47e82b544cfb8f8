"""How the states of reductions merge."""

import numpy as np
import pytest
from backends.element_harness import Kernel, all_tuples, assert_identical, special_values

from cinn_xdsl.base.dtypes import DType

DTYPES = [DType.bool, DType.i8, DType.u32, DType.i64, DType.f16, DType.f32, DType.f64]


def merger(kind, dtypes, lanes=8):
    def body(elements, builder, values):
        return elements.combine(builder, kind, dtypes, values[: len(dtypes)], values[len(dtypes) :])

    return Kernel(body, dtypes * 2, dtypes, lanes)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    ("kind", "ufunc"), [("add", np.add), ("mul", np.multiply), ("min", np.minimum), ("max", np.maximum)]
)
def test_plain_reducers(kind, ufunc, dtype):
    x, y = all_tuples(special_values(dtype), special_values(dtype))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(merger(kind, [dtype])(x, y)[0], ufunc(x, y), strict=True)


@pytest.mark.parametrize(("index", "lanes"), [(DType.i32, 8), (DType.i64, 1)], ids=str)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("kind", ["argmin", "argmax"])
def test_arg_reducers_pick_as_numpy_does_in_either_order(kind, dtype, index, lanes):
    x, y = all_tuples(special_values(dtype), special_values(dtype))
    first, second = (x, np.full(len(x), 0)), (y, np.full(len(y), 1))
    winner = getattr(np, kind)([x, y], axis=0)
    any_order, in_order = (merger(name, [dtype, index], lanes) for name in (kind, f"{kind}_next"))
    for value, position in (
        any_order(*first, *second),
        any_order(*second, *first),
        in_order(*first, *second),
    ):
        np.testing.assert_array_equal(position, winner)
        assert_identical(value, np.where(winner, y, x), (x, y))


@pytest.mark.parametrize("dtype", [DType.f32, DType.f64], ids=str)
def test_variance_merges_the_moments_of_two_parts(dtype):
    def moments(parts):
        return np.array([(len(part), part.mean(), part.var() * len(part)) for part in parts]).T

    data = np.random.default_rng(0).normal(10, 3, 40)
    left, right = moments([data[:n] for n in range(1, 40)]), moments([data[n:] for n in range(1, 40)])
    merged = merger("variance", [dtype] * 3)(*left, *right)
    np.testing.assert_allclose(merged, moments([data] * 39), rtol=8 * np.finfo(dtype.numpy).eps)


@pytest.mark.parametrize("dtype", [DType.f32, DType.f64], ids=str)
def test_an_empty_variance_state_changes_nothing(dtype):
    largest = np.finfo(dtype.numpy).max
    states = [(0, 0, 0), (5, 0.1, 0.7), (1000, largest, 0), (1000, -largest, largest), (1, np.inf, 0)]
    state = np.array(states, dtype.numpy).T
    merge, empty = merger("variance", [dtype] * 3), np.zeros_like(state)
    np.testing.assert_array_equal(merge(*state, *empty), state)
    np.testing.assert_array_equal(merge(*empty, *state), state)
