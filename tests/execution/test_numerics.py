"""What is promised of rounding, special values and errors, however the work is divided."""

from functools import cache

import ml_dtypes
import numpy as np
import pytest
import workloads
from execution.compare import (
    REDUCTION_ULPS,
    as_tuple,
    assert_close,
    assert_identical,
    compile_for,
    eager,
    in_float64,
    normal,
)

import cinn_xdsl as cinn

# The shape and axis of a reduction that runs in many tasks, for each way of dividing one.
REDUCTIONS = {
    "whole": ((1_000_003,), None),
    "long rows": ((3, 300_007), 1),
    "short rows": ((100_003, 5), 1),
    "few columns": ((300_007, 3), 0),
    "many columns": ((3001, 259), 0),
    "middle": ((5, 10_007, 17), 1),
}


def spec_of(shape, symbolic, dtype=np.float32):
    return cinn.Spec(("i", "j", "k")[: len(shape)] if symbolic else shape, dtype)


@cache
def moments(layout, symbolic):
    shape, axis = REDUCTIONS[layout]
    return cinn.jit(lambda x: (x.sum(axis), x.mean(axis), x.var(axis))).compile(spec_of(shape, symbolic))


def exact_moments(x, axis):
    return in_float64(lambda x: (x.sum(axis), x.mean(axis), x.var(axis)), x)


def assert_independent_of_threads(program, arrays, set_num_threads):
    runs = set()
    for count in (1, 2, 5, 5, 2):
        set_num_threads(count)
        runs.add(b"".join(result.tobytes() for result in as_tuple(program(*arrays))))
    assert len(runs) == 1


@pytest.mark.parametrize("symbolic", [False, True], ids=["static", "symbolic"])
@pytest.mark.parametrize("layout", REDUCTIONS)
class TestMoments:
    def test_the_bits_do_not_depend_on_the_threads(self, layout, symbolic, set_num_threads):
        x = normal(*REDUCTIONS[layout][0])
        assert_independent_of_threads(moments(layout, symbolic), [x], set_num_threads)

    def test_copies_of_a_tenth_do_not_drift(self, layout, symbolic):
        shape, axis = REDUCTIONS[layout]
        x = np.full(shape, 0.1, np.float32)
        assert_close(moments(layout, symbolic)(x)[:2], exact_moments(x, axis)[:2], ulps=REDUCTION_ULPS)

    def test_variance_survives_a_large_mean(self, layout, symbolic):
        shape, axis = REDUCTIONS[layout]
        x = normal(*shape) + 1e4
        # E[x²] - E[x]² would be off by 10 or so.
        np.testing.assert_allclose(moments(layout, symbolic)(x)[2], exact_moments(x, axis)[2], 1e-3, 1e-5)

    @pytest.mark.parametrize("special", [np.nan, np.inf])
    def test_a_special_value_reaches_only_its_own_result(self, layout, symbolic, special):
        shape, axis = REDUCTIONS[layout]
        x = normal(*shape) + 4
        x.flat[x.size // 3] = special
        assert_close(moments(layout, symbolic)(x), exact_moments(x, axis), ulps=REDUCTION_ULPS, scale=1)


def test_a_variance_beside_stores_whose_order_cannot_be_proved_free():
    def function(x):
        flat = x.reshape(-1)
        return np.stack([flat] * 5, -1).var(keepdims=True), flat.astype(np.float32), x.any(0, keepdims=True)

    program = cinn.jit(function).compile(cinn.Spec(("n", "m"), np.float32))
    for x in normal(13, 32) + 10, normal(3000, 32) + 10:
        for found, expected in zip(program(x), function(x.astype(np.float64)), strict=True):
            np.testing.assert_allclose(found, expected, 1e-5)


@pytest.mark.parametrize("name", ["batch_norm_nhwc", "layer_norm_backward", "cross_entropy"])
def test_fused_reductions_do_not_depend_on_the_threads(name, set_num_threads):
    assert_independent_of_threads(cinn.jit(getattr(workloads, name)), workloads.inputs(name), set_num_threads)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("axis", [0, 1])
def test_narrow_floats_accumulate_in_float32(dtype, axis):
    x = np.moveaxis(np.full((3, 100_003), 0.1, dtype), 1, axis).copy()
    found = cinn.jit(lambda x: (x.sum(axis), x.mean(axis)))(x)
    assert {result.dtype for result in found} == {x.dtype}
    assert_close(found, exact_moments(x, axis)[:2], ulps=1)


@pytest.mark.parametrize("machine", ["host", "avx2", "sse"])
def test_arithmetic_rounds_once_for_each_operation(machine):
    def arithmetic(a, b, c):
        return a * b + c, a * b - a * b, a / 3, a / b[0], 1 / np.sqrt(abs(a)), (a + b) - a, a * 3 * 7

    arrays = [normal(1003, seed=seed) for seed in range(3)]
    assert_identical(compile_for(machine, arithmetic, *arrays)(*arrays), eager(arithmetic, *arrays))


def places(length):
    """Indices at the ends, and on both sides of where lanes, vectors and tasks may begin."""
    edges = (0, 1, 15, 16, 63, 64, 255, 256, 16383, 16384, length // 2, length - 2, length - 1)
    return sorted({edge for edge in edges if edge < length})


@pytest.mark.parametrize(
    ("machine", "shape", "axis", "symbolic"),
    [
        *((machine, (2, 131), 1, False) for machine in ("host", "avx2", "sse", "cramped")),
        ("host", (131, 19), 0, False),
        ("host", (100_003,), 0, False),
        ("host", (2, 100_003), 1, True),
        ("host", (20_011, 5), 0, False),
        ("host", (20_011, 5), 0, True),
    ],
    ids=str,
)
def test_nan_ties_and_zeros_in_extremes(machine, shape, axis, symbolic):
    def extremes(x):
        return x.argmax(axis), x.argmin(axis), x.max(axis), x.min(axis)

    program, spots = compile_for(machine, extremes, spec_of(shape, symbolic)), places(shape[axis])
    # What fills the array, what is at the first place, and what is at all the later ones.
    patterns = [
        (1, 2, 2),
        (1, -2, -2),
        (1, np.nan, np.nan),
        (1, np.nan, np.inf),
        (1, -np.inf, np.nan),
        (-np.inf, -np.inf, -np.inf),
        (np.inf, np.inf, np.inf),
        (-1, -0.0, -0.0),
        (1, -0.0, -0.0),
        (-1, -0.0, 0.0),
        (1, 0.0, -0.0),
    ]
    for fill, first, later in patterns:
        for i, spot in enumerate(spots):
            x = np.full(shape, fill, np.float32)
            np.moveaxis(x, axis, 0)[spots[i:]] = later
            np.moveaxis(x, axis, 0)[spot] = first
            found, expected, where = program(x), eager(extremes, x), f"for {fill, first, later} at {spot}"
            if first == later and np.signbit(first) != np.signbit(later):
                # Which of two zeros is NumPy's maximum depends on the CPU.
                assert_close(found, expected, ulps=0, where=where)
            else:
                assert_identical(found, expected, where)


@pytest.mark.parametrize("shape", [(3, 5), (3, 131), (3, 100_003), (20_011, 5)], ids=str)
def test_sums_and_products_of_negative_zeros(shape):
    def function(x):
        return x.sum(0), x.sum(1), x.sum(), x.prod(0), x.prod(1)

    x = np.full(shape, -0.0, np.float32)
    assert_identical(cinn.jit(function)(x), eager(function, x))


LOOKUPS = {
    "elements": lambda table, index: table[:, 0][index],
    "rows": lambda table, index: table[index],
    "summed": lambda table, index: table[index].sum(),
    "along an axis": lambda table, index: np.take_along_axis(table, index[:, None], axis=0),
}


@pytest.mark.parametrize("count", [5, 100_003])
@pytest.mark.parametrize("lookup", LOOKUPS)
def test_an_index_out_of_range_raises_and_the_next_call_works(lookup, count):
    function, jitted = LOOKUPS[lookup], cinn.jit(LOOKUPS[lookup])
    table, index = np.arange(21, dtype=np.float32).reshape(7, 3), np.arange(count) % 14 - 7
    for place in (0, count // 2, count - 1):
        for wrong in (7, -8, 2**32, 2**63 - 1, -(2**63)):
            bad = index.copy()
            bad[place] = wrong
            with pytest.raises(IndexError) as caught:
                jitted(table, bad)
            assert isinstance(caught.value, cinn.CinnError)
        assert_identical(jitted(table, index), eager(function, table, index))


def test_every_index_is_out_of_range_in_an_empty_table():
    program = cinn.jit(LOOKUPS["rows"]).compile(cinn.Spec(("n", 3), np.float32), cinn.Spec(("k",), np.int64))
    table = np.zeros((0, 3), np.float32)
    with pytest.raises(IndexError):
        program(table, np.zeros(40, np.int64))
    assert program(table, np.zeros(0, np.int64)).shape == (0, 3)


def test_offsets_past_31_bits():
    def function(x, rows):
        return x[-1], x[:, -1], x[rows, 5], x[::4096].max(axis=1), x[::4096].sum(axis=0)

    # Pages of zeros that are never written take no memory.
    x, rows = np.zeros((2**12 + 1, 2**19 + 1), np.uint8), np.int32([4096, -1, 0])
    x[-1] = np.arange(x.shape[1]) % 251
    assert_identical(cinn.jit(function)(x, rows), eager(function, x, rows))
