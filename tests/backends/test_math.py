"""The math functions: their error over the whole range, and the results that must be exact."""

import mpmath
import numpy as np
import pytest
from backends.element_harness import HOST, RUNNABLE, Kernel, assert_identical, operation
from backends.math_accuracy import ARITY, HAS_LONG_DOUBLE, reference, samples, ulp_errors
from llvmlite import ir

from cinn_xdsl.backends.llvm.elements import Elements
from cinn_xdsl.base.dtypes import DType

each_target = pytest.mark.parametrize("target", RUNNABLE.values(), ids=RUNNABLE)
each_dtype = pytest.mark.parametrize("dtype", [DType.f32, DType.f64], ids=str)
needs_long_double = pytest.mark.skipif(not HAS_LONG_DOUBLE, reason="the reference for f64 is long double")


def evaluate(name, dtype, *operands, lanes=8, target=HOST):
    return operation(name, dtype, len(operands), lanes, target)(*operands)[0]


def assert_within(limit, name, dtype, operands, actual):
    errors = ulp_errors(name, dtype, operands, actual)
    at = errors.argmax()
    assert errors[at] <= limit, f"{name}{[x[at] for x in operands]} gave {actual[at]}"


@each_target
@pytest.mark.parametrize("dtype", [DType.f32, pytest.param(DType.f64, marks=needs_long_double)], ids=str)
@pytest.mark.parametrize("name", ARITY)
def test_error_is_within_4_ulp(name, dtype, target):
    operands = samples(name, dtype, 4000)
    assert_within(4, name, dtype, operands, evaluate(name, dtype, *operands, target=target))


@pytest.mark.parametrize("dtype", [DType.f16, DType.bf16], ids=str)
def test_16_bit_results_are_all_but_correctly_rounded(dtype):
    def body(elements, builder, values):
        return [elements.apply(builder, name, dtype, values[:arity]) for name, arity in ARITY.items()]

    x = np.arange(2**16, dtype=np.uint16).view(dtype.numpy)
    operands = [x, np.random.default_rng(0).permutation(x)]
    for name, actual in zip(ARITY, Kernel(body, [dtype] * 2, [dtype] * len(ARITY))(*operands)):
        assert_within(0.501, name, dtype, operands[: ARITY[name]], actual)


@each_dtype
@pytest.mark.parametrize("name", ARITY)
def test_bits_depend_on_neither_lanes_nor_neighbours(name, dtype):
    operands = samples(name, dtype, 200)
    alone = evaluate(name, dtype, *operands, lanes=1)
    order = np.random.default_rng(0).permutation(len(alone))
    shuffled = [x[order] for x in operands]
    # The functions with a branch also run at a width that LLVM has to split unevenly.
    for lanes in (8, 24) if name in ("sin", "tan", "log") else (8,):
        assert_identical(evaluate(name, dtype, *shuffled, lanes=lanes), alone[order], shuffled)


@each_target
@each_dtype
def test_familiar_results_are_exact(dtype, target):
    def check(name, *operands, gives):
        actual = evaluate(name, dtype, *np.broadcast_arrays(*map(np.atleast_1d, operands)), target=target)
        np.testing.assert_array_equal(actual, np.asarray(gives).astype(dtype.numpy), name)

    limits, n = np.finfo(dtype.numpy), np.arange(1.0, 200)
    exponents = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    check("exp2", exponents, gives=np.ldexp(1.0, exponents))
    check("log2", np.ldexp(1.0, exponents), gives=exponents)
    check("log10", [10.0**k for k in range(23)], gives=range(23))
    check("cbrt", n**3, gives=n)
    check("hypot", 3 * n, 4 * n, gives=5 * n)
    check("power", n, 3, gives=n * n * n)
    check("power", n * n, 0.5, gives=n)
    check("power", 10, range(11), gives=[10**k for k in range(11)])
    check("power", 2, exponents, gives=np.ldexp(1.0, exponents))
    check("exp", [0, -1e9, -np.inf], gives=[1, 0, 0])
    check("cos", [0, 1e-9, np.pi, 2 * np.pi], gives=[1, 1, -1, 1])
    check("sin", [np.pi / 2, -np.pi / 2], gives=[1, -1])
    check("arcsin", 1, gives=np.pi / 2)
    check("arccos", [1, 0, -1], gives=[0, np.pi / 2, np.pi])
    check("arctan", [1, np.inf], gives=[np.pi / 4, np.pi / 2])
    check("cosh", 0, gives=1)
    for name in ("tanh", "erf"):
        check(name, [30, np.inf, -np.inf], gives=[1, 1, -1])


@each_target
@each_dtype
@pytest.mark.parametrize(("name", "peak"), [("sin", np.pi / 2), ("cos", 0), ("tanh", 12), ("erf", 4)])
def test_bounded_functions_stay_within_1(name, peak, dtype, target):
    offsets = np.random.default_rng(0).uniform(-1, 1, 20000) * 2.0 ** np.linspace(-30, 3, 20000)
    assert abs(evaluate(name, dtype, peak + offsets, target=target)).max() == 1


@needs_long_double
@pytest.mark.parametrize("name", ["erf", "sin"])
def test_the_long_double_reference_agrees_with_mpmath(name):
    x = np.array([1e-300, 0.3, 1, 2.5, 5.9, 1e22, 1e100])
    with mpmath.workprec(100):
        for operand, value in zip(x, reference(name, DType.f64, [x])):
            exact = getattr(mpmath, name)(operand)
            assert abs(mpmath.fdiv(*value.as_integer_ratio()) / exact - 1) < 2.0**-58


def test_a_function_is_emitted_once_however_often_it_is_used():
    module = ir.Module()
    elements = Elements(module, HOST)
    vector = elements.register_type(DType.f64, 4)
    function = ir.Function(module, ir.FunctionType(vector, [vector]), "f")
    builder, (x,) = ir.IRBuilder(function.append_basic_block()), function.args
    for name in ("sin", "cos", "sin", "cos"):
        x = elements.apply(builder, name, DType.f64, [x])
    defined = {f.name for f in module.functions if not f.is_declaration}
    assert defined == {"f", "cinn.sin.f64x4", "cinn.cos.f64x4", "cinn.reduce_huge_angle.f64"}
    assert [len(block.instructions) for block in function.blocks] == [4]


@each_target
@pytest.mark.parametrize("dtype", [DType.f32, pytest.param(DType.f64, marks=needs_long_double)], ids=str)
def test_exp_near_the_ends_of_its_range_beside_ordinary_neighbours(dtype, target):
    limits = np.finfo(dtype.numpy)
    top, bottom = np.log(float(limits.max)), np.log(float(limits.smallest_subnormal))
    ends = np.concatenate([np.linspace(top - 45, top + 1, 1500), np.linspace(bottom - 4, bottom + 45, 1500)])
    x = (
        np.stack([ends, np.resize([0.5, -3, -np.inf, np.nan, np.inf, 1e30], 3000)], 1)
        .ravel()
        .astype(dtype.numpy)
    )
    found = evaluate("exp", dtype, x, target=target)
    assert_within(4, "exp", dtype, [x], found)
    assert_identical(found, evaluate("exp", dtype, x, lanes=1, target=target), [x])
