"""Python's integers have no limit, and an index has 64 bits: the answer is NumPy's, or an error."""

import sys

import numpy as np
import pytest
from frontends.differential import assert_same, from_source, values

import cinn_xdsl as cinn

MATRIX = cinn.Spec(("n", "m"), np.float32)


def function_of(expression):
    return eval(f"lambda x: {expression}", {"np": np, "cinn": cinn})


@pytest.mark.parametrize("far", [2**48, sys.maxsize // 2, sys.maxsize, 2**64 + 1])
@pytest.mark.parametrize("extent", ["n", 5])
def test_slices_with_ends_and_steps_beyond_any_array(far, extent, tmp_path):
    def function(x):
        y = x.copy()
        y[-far:far:far] = 7
        y[1:far] += 1
        ends = None, -far, 1, far
        return y, [x[a:b:step] for a in ends for b in ends for step in (2, -1, far, -far)]

    cinn.jit(function).compile(cinn.Spec((extent,), np.int32)).save(tmp_path / "far.cinn")
    program = cinn.load(tmp_path / "far.cinn")
    assert "hlir.slice" in program.ir("hlir")
    for size in range(7) if extent == "n" else [extent]:
        assert_same(program(values(size, dtype=np.int32)), function(values(size, dtype=np.int32)))


@pytest.mark.parametrize(
    "expression", ["np.roll(x, 2**64 + 1)", "x[: len(x) * 2**64]", "x + len(x) // 2**64"]
)
def test_an_index_beyond_64_bits_is_refused(expression):
    (function,) = from_source("x", [expression]).values()
    with pytest.raises(cinn.CinnError, match=r":\d+: error: -?\d+ does not fit in the 64 bits of an index"):
        cinn.jit(function).trace(MATRIX)


def test_arithmetic_on_the_extent_of_a_spec_does_not_wrap():
    program = cinn.jit(lambda x: len(x) * 2**61 % 7).compile(MATRIX)
    assert program(values(2, 1)) == 2**62 % 7
    with pytest.raises(ValueError, match="may not fit in 64 bits"):
        program(values(3, 1))


@pytest.mark.parametrize(
    "expression",
    [
        "x[: 2**62 - 1].sum()",
        "x[: 10**16] * 2",
        "x[:: 2**53]",
        "x[-(2**62) + 1 :].sum(0)",
        "x[: 2**47] * 2",
        "np.arange(0, len(x), 2**50)",
        "np.arange(len(x), 0, -(2**63) + 1)",
    ],
)
def test_a_far_position_survives_scheduling(expression):
    function = function_of(expression)
    program = cinn.jit(function).compile(cinn.Spec(("n", 1000), np.int32))
    for size in 0, 1, 6, 40:
        x = values(size, 1000, dtype=np.int32)
        assert_same(program(x), function(x))


@pytest.mark.parametrize("expression", ["x[:: 2**40][:: 2**20] + 1", "x[: min(len(x), 2**62)].sum()"])
def test_an_index_that_a_schedule_makes_too_wide(expression):
    jitted = cinn.jit(function := function_of(expression))
    with pytest.raises(cinn.CinnError, match=r":1: error: .* does not fit in the 64 bits of an index"):
        jitted.compile(cinn.Spec(("n", 3), np.int32))
    for size in 5, 6, 40:
        x = values(size, 3, dtype=np.int32)
        assert_same(jitted(x), function(x))


@pytest.mark.parametrize(
    ("expression", "fitting", "beyond", "error", "message"),
    [
        ("1 << len(x)", 62, 63, OverflowError, "does not fit in 64 bits"),
        ("-1 << len(x)", 63, 64, OverflowError, "does not fit in 64 bits"),
        ("len(x) << 60", 7, 8, OverflowError, "does not fit in 64 bits"),
        ("64 >> (len(x) - 2)", 70, 1, ValueError, "negative shift count"),
        ("10 ** len(x)", 18, 19, OverflowError, "does not fit in 64 bits"),
        ("(len(x) ^ 1) * 2**60", 6, 8, OverflowError, "does not fit in 64 bits"),
        ("7 // (len(x) & 1)", 3, 4, ZeroDivisionError, "division by zero"),
        ("len(x) ** 5", 5000, 7000, ValueError, "may not fit in 64 bits"),
        ("cinn.fori_loop(0, len(x), lambda i, v: v + i * 2**60 % 7, 0)", 4, 9, ValueError, "may not fit"),
        ("cinn.fori_loop(0, len(x), lambda i, v: v + (1 << i) % 7, 0)", 63, 64, OverflowError, "not fit"),
    ],
)
def test_an_int_that_no_guard_sees_is_pythons_or_raises(expression, fitting, beyond, error, message):
    function = function_of(expression)
    program = cinn.jit(function).compile(cinn.Spec(("n",), np.int8))
    assert program(x := np.zeros(fitting, np.int8)) == function(x)
    with pytest.raises(error, match=f":1: error: .*{message}"):
        program(np.zeros(beyond, np.int8))
