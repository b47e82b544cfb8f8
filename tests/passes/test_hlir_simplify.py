"""Simplifying changes no bit of a result, whatever special values go in."""

import itertools

import numpy as np
import pytest
from modules import build
from xdsl.context import Context

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of
from cinn_xdsl.passes.hlir_simplify import HlirSimplify

FLOATS = [dtype for dtype in DType if dtype.kind == "f"]


def awkward(dtype):
    if dtype.kind != "f":
        return np.array([0, 1, -1, 2, 127, -128, 255, 2**15, 2**31 - 1, -(2**63), 2**53 + 1]).astype(
            dtype.numpy
        )
    values = [0.0, np.inf, np.nan, 1, 0.1, 1 / 3, 300.7, 6e4, 3e38, 1e308, 1e-7, 1e-39, 1.4e-45, 5e-324]
    with np.errstate(all="ignore"):
        return np.array([*values, *np.negative(values)]).astype(dtype.numpy)


def before_and_after(function, *arrays):
    module = build(lambda b, *values: tuple(function(b, *values)), *arrays)
    before = cinn.compile(module, target="reference").run({f"input{n}": a for n, a in enumerate(arrays)})
    HlirSimplify().apply(Context(), module)
    after = cinn.compile(module, target="reference").run({f"input{n}": a for n, a in enumerate(arrays)})
    return list(zip(before.values(), after.values(), strict=True))


def assert_same_bits(function, *arrays):
    for position, (before, after) in enumerate(before_and_after(function, *arrays)):
        assert (before.dtype, before.shape) == (after.dtype, after.shape)
        numbers = before == before
        assert (numbers == (after == after)).all(), position
        assert before[numbers].tobytes() == after[numbers].tobytes(), position


@pytest.mark.parametrize("dtype", DType, ids=str)
def test_arithmetic_with_a_constant(dtype):
    constants = [0.0, -0.0, 1, -1, 2, 0.25, 3, 2.0**-24, 2.0**-149, 2.0**127] if dtype.kind == "f" else [0, 1]

    def results(b, x):
        for op, constant in itertools.product((hlir.AddOp, hlir.SubOp, hlir.MulOp, hlir.DivOp), constants):
            if dtype.kind in op.KINDS:
                yield from (b.apply(op, x, constant), b.apply(op, constant, x))

    assert_same_bits(results, awkward(dtype))


@pytest.mark.parametrize("dtype", DType, ids=str)
def test_pairs_of_casts(dtype):
    def results(b, x):
        return (b.cast(b.cast(x, middle), last) for middle, last in itertools.product(DType, DType))

    assert_same_bits(results, awkward(dtype))


@pytest.mark.parametrize("dtype", [DType.bool, DType.i8, DType.f16, DType.f32], ids=str)
def test_reductions_of_one_element(dtype):
    def results(b, x):
        for op in hlir.Hlir.operations:
            if issubclass(op, hlir.ReduceOp) and dtype.kind in op.KINDS:
                yield from (b.emit(op(x, axes)) for axes in ([], [1]))
        if dtype.kind == "f":
            yield b.variance(x, 1, ddof=1)

    assert_same_bits(results, awkward(dtype)[:, None])


@pytest.mark.parametrize("dtype", [DType.u8, DType.i32, DType.bf16, DType.f32], ids=str)
@pytest.mark.parametrize("source", ["splat", "constant", "broadcast"])
def test_every_elementwise_op_on_known_or_repeated_values(source, dtype):
    values = np.abs(awkward(dtype)[:5])

    def results(b, x):
        sources = {"splat": b.constant(3, dtype, [5]), "constant": b.constant(values, dtype), "broadcast": x}
        value = b.broadcast(sources[source], [2, 5])
        for op in hlir.Hlir.operations:
            is_plain = issubclass(op, hlir.UnaryOp | hlir.BinaryOp | hlir.ComparisonOp)
            if is_plain and dtype.kind in op.KINDS and op is not hlir.PowOp:
                yield b.apply(op, *[value] * len(op.get_irdl_definition().operands))
        yield b.select(b.apply(hlir.LessOp, value, 2), value, 7)

    assert_same_bits(results, values)


def test_chains_of_views():
    steps = [
        lambda b, x: b.transpose(x, (1, 2, 0)),
        lambda b, x: b.transpose(x, (0, 2, 1)),
        lambda b, x: b.flip(x, 1),
        lambda b, x: b.slice(x, 1, 1, None, 2),
        lambda b, x: b.reshape(x, (2, -1, 1)),
        lambda b, x: b.emit(hlir.ConcatOp([x, b.slice(x, 0, 0, 0), x], 0)),
    ]

    def results(b, x):
        for value in (x, b.constant(np.arange(96).reshape(4, 6, 4), dtype_of(x))):
            yield from (second(b, first(b, value)) for first, second in itertools.product(steps, steps))

    assert_same_bits(results, np.arange(96, dtype=np.int16).reshape(4, 6, 4))


def test_integer_powers_wrap():
    assert_same_bits(lambda b, x: (b.apply(hlir.PowOp, x, n) for n in range(6)), awkward(DType.i16))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float_powers_stay_within_4_ulp(dtype):
    x = np.concatenate([awkward(dtype), np.random.default_rng(0).normal(0, 4, 2000).astype(dtype.numpy)])
    exponents = [*range(-2, 5), -1.5, -0.5, 1.5, 2.5]
    for before, after in before_and_after(lambda b, x: (b.apply(hlir.PowOp, x, n) for n in exponents), x):
        numbers = before == before
        assert (numbers == (after == after)).all()
        first, second = (array[numbers].view(f"i{dtype.bytes}").astype(object) for array in (before, after))
        assert np.abs(first - second).max() <= 4
