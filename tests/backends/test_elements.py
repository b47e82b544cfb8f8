"""Every elementwise operation that has one right answer, bit for bit against NumPy."""

import re
from fractions import Fraction

import numpy as np
import pytest
from backends.element_cases import arity, constants, ldexp_operands, operand_pairs
from backends.element_harness import (
    AARCH64,
    HOST,
    RUNNABLE,
    SSE2,
    Kernel,
    add_loop,
    all_tuples,
    assert_identical,
    operation,
    special_values,
)
from backends.math_accuracy import ARITY
from llvmlite import ir

from cinn_xdsl.backends.elements.table import EXPANSIONS
from cinn_xdsl.backends.llvm.elements import Elements
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError
from cinn_xdsl.runtime import engine

FLOATS = [dtype for dtype in DType if dtype.kind == "f"]
# Scalars and vectors take different paths through LLVM, and so do old and new processors.
VARIANTS = [("host", 1), ("host", 24), *[("sse2", 4)] * ("sse2" in RUNNABLE)]
OTHER_SIGNATURES = {"where", "ldexp", "multiply_add"}
# NumPy's choice between 0.0 and -0.0 depends on the processor and on the position in the array.
EITHER_ZERO = {"minimum", "maximum", "fmin", "fmax"}


def exact_names(dtype):
    names = [name for name, forms in EXPANSIONS.items() if any(dtype.kind in form.kinds for form in forms)]
    return [
        name for name in names if name not in OTHER_SIGNATURES and (dtype.kind != "f" or name not in ARITY)
    ]


def expected(name, x, y):
    if name.startswith("frexp"):
        mantissa, exponent = np.frexp(x)
        return mantissa if name == "frexp_mantissa" else np.where(np.isfinite(x), exponent, np.int32(0))
    if name == "power":
        return np.power(x.view(f"u{x.itemsize}"), y.view(f"u{y.itemsize}")).view(x.dtype)
    if name == "nextafter":
        # C returns y for equal operands. Some versions of NumPy return x for f16.
        return np.where(x == y, y, np.nextafter(x, y))
    return getattr(np, name)(*(x, y)[: arity(name)])


@pytest.mark.parametrize(("target", "lanes"), VARIANTS)
@pytest.mark.parametrize("dtype", DType, ids=str)
def test_operations_match_numpy(dtype, target, lanes):
    names = exact_names(dtype)
    with np.errstate(all="ignore"):
        x, y = operand_pairs(dtype)
        wanted = [expected(name, x, y) for name in names]

    def body(elements, builder, values):
        return [elements.apply(builder, name, dtype, values[: arity(name)]) for name in names]

    kernel = Kernel(body, [dtype] * 2, [DType.of(w.dtype) for w in wanted], lanes, RUNNABLE[target])
    for name, actual, want in zip(names, kernel(x, y), wanted):
        if name in EITHER_ZERO:
            want = np.where((x == 0) & (y == 0) & (actual == 0), actual, want)
        assert_identical(actual, want, (x, y), name)


@pytest.mark.parametrize("dtype", DType, ids=str)
def test_where_picks_by_a_condition_of_any_nonzero_byte(dtype):
    flags, x, y = all_tuples(np.uint8([0, 1, 2, 128]), special_values(dtype), special_values(dtype))

    def body(elements, builder, values):
        condition = elements.from_memory(builder, values[0], DType.bool)
        return [elements.apply(builder, "where", dtype, [condition, *values[1:]])]

    (actual,) = Kernel(body, [DType.u8, dtype, dtype], [dtype])(flags, x, y)
    assert_identical(actual, np.where(flags, x, y), (flags, x, y))


@pytest.mark.parametrize("target", RUNNABLE)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_ldexp_rounds_once(dtype, target):
    x, n = ldexp_operands(dtype)
    with np.errstate(all="ignore"):
        want = np.ldexp(x.astype(dtype.accumulator.numpy), np.clip(n, -9999, 9999)).astype(dtype.numpy)
    assert_identical(operation("ldexp", dtype, 2, target=RUNNABLE[target])(x, n)[0], want, (x, n))


@pytest.mark.parametrize("target", RUNNABLE.values(), ids=RUNNABLE)
@pytest.mark.parametrize("dtype", [DType.f32, DType.f64], ids=str)
def test_only_multiply_add_is_fused(dtype, target):
    def body(elements, builder, values):
        product = elements.apply(builder, "multiply", dtype, values[:2])
        written_out = elements.apply(builder, "add", dtype, [product, values[2]])
        return [written_out, elements.apply(builder, "multiply_add", dtype, values)]

    x, y = np.random.default_rng(0).uniform(1, 2, (2, 64)).astype(dtype.numpy)
    error = [float(Fraction(float(a)) * Fraction(float(b)) - Fraction(float(a * b))) for a, b in zip(x, y)]
    written_out, fused = Kernel(body, [dtype] * 3, [dtype] * 2, target=target)(x, y, -(x * y))
    assert written_out.tolist() == [0] * 64
    assert fused.tolist() == (error if target.has_fma else [0] * 64)


@pytest.mark.parametrize("name", ["minimum", "maximum"])
@pytest.mark.parametrize("number", [0.0, 7.0, np.inf, np.nan])
def test_extremes_against_a_constant(name, number):
    def body(elements, builder, values):
        operands = [values[0], elements.constant(number, DType.f32, 8)]
        return [elements.apply(builder, name, DType.f32, order) for order in (operands, operands[::-1])]

    x = special_values(DType.f32)
    for actual in Kernel(body, [DType.f32], [DType.f32] * 2)(x):
        np.testing.assert_array_equal(actual, getattr(np, name)(x, np.float32(number)))


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("dtype", DType, ids=str)
def test_constants_keep_their_bits(dtype, lanes):
    numbers, wanted = constants(dtype)

    def body(elements, builder, values):
        return [elements.constant(number, dtype, lanes) for number in numbers]

    actual = np.concatenate(Kernel(body, [dtype], [dtype] * len(numbers), lanes)(wanted[:1]))
    assert_identical(actual, wanted, (numbers,))


@pytest.mark.parametrize("name", ["floor_divide", "remainder", "fmod"])
@pytest.mark.parametrize("dtype", [DType.i32, DType.u32, DType.i64], ids=str)
def test_division_by_a_constant_has_no_divide_instruction(name, dtype):
    def body(elements, builder, values):
        return [elements.apply(builder, name, dtype, [values[0], elements.constant(7, dtype, 8)])]

    kernel, x = Kernel(body, [dtype], [dtype]), special_values(dtype)
    assert not re.search(r"^\s+[isu]?div", kernel.assembly(), re.MULTILINE)
    assert_identical(kernel(x)[0], getattr(np, name)(x, dtype.numpy.type(7)), (x,))


@pytest.mark.parametrize("fast_math", [False, True])
def test_fast_math_relaxes_only_plain_arithmetic(fast_math):
    def body(elements, builder, values):
        for name in ("exp", "sin", "remainder", "maximum", "divide"):
            values = [elements.apply(builder, name, DType.f32, values[: arity(name)]), values[1]]
        return values[:1]

    module = ir.Module()
    add_loop(Elements(module, HOST, fast_math), "kernel", body, [DType.f32] * 2, [DType.f32], 8)
    relaxed = re.findall(r"= (\w+) ((?:(?:contract|arcp|reassoc|nnan|ninf|fast) )+)", str(module))
    assert relaxed == [("fdiv", "contract arcp reassoc ")] * fast_math


@pytest.mark.parametrize("target", [SSE2, AARCH64], ids=["sse2", "aarch64"])
@pytest.mark.parametrize("dtype", [DType.f16, DType.bf16, DType.f64, DType.i64], ids=str)
def test_no_operation_or_cast_calls_a_library(dtype, target):
    def body(elements, builder, values):
        names = exact_names(dtype) + (list(ARITY) if dtype in (DType.f16, DType.f64) else [])
        results = [elements.apply(builder, name, dtype, values[: arity(name)]) for name in names]
        for other in DType:
            results.append(
                elements.cast(builder, elements.cast(builder, values[0], dtype, other), other, dtype)
            )
        for number, result in enumerate(results):
            builder.store(result, ir.GlobalVariable(elements.module, result.type, f"sink{number}"))
        return []

    module = ir.Module()
    add_loop(Elements(module, target), "kernel", body, [dtype] * 2, [], 2)
    assembly = engine.assembly(str(module), target)
    callees = re.findall(r"^\s+(?:callq|bl)\s+(\S+)", assembly, re.MULTILINE)
    assert [callee for callee in callees if not callee.startswith("cinn.")] == []


def test_an_operation_refuses_a_dtype_that_it_lacks():
    with pytest.raises(CinnTypeError, match="no elementwise operation exp for i32"):
        operation("exp", DType.i32)
