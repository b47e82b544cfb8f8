"""Every elementwise ufunc, on every dtype, against NumPy."""

import operator

import numpy as np
import pytest
from frontends.differential import DTYPES, assert_same, check, check_or_same_error, eager, together, values

import cinn_xdsl as cinn

UFUNCS = sorted(
    {u for u in vars(np).values() if isinstance(u, np.ufunc) and u.signature is None and u is not np.isnat},
    key=lambda ufunc: ufunc.__name__,
)
FLOATS = [-2.5, -1, -0.5, -0.0, 0, 0.25, 1, 1.5, 3, 7, np.inf, -np.inf, np.nan]


def samples(dtype, ufunc=None):
    if dtype.kind in "iub":
        # NumPy leaves the reciprocal of 0 to the processor, and raises for a negative power.
        low = 1 if ufunc in (np.reciprocal, np.power) else -3
        return np.resize(np.arange(low, 8), len(FLOATS)).astype(dtype)
    return np.array(FLOATS, dtype)


def accepted(functions, *args):
    def accepts(function):
        try:
            eager(function, *args)
        except (TypeError, OverflowError, ValueError):
            return False
        return True

    return {name: function for name, function in functions.items() if accepts(function)}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_unary(dtype, target):
    x, positive = samples(dtype), samples(dtype, np.reciprocal)
    functions = {u.__name__: lambda x, _, u=u: u(x) for u in UFUNCS if u.nin == 1}
    functions["reciprocal"] = lambda _, positive: np.reciprocal(positive)
    check(together(accepted(functions, x, positive)), x, positive, target=target)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_binary(dtype, target):
    args = samples(dtype)[:, None], samples(dtype), samples(dtype, np.power)
    functions = {u.__name__: lambda x, y, _, u=u: u(x, y) for u in UFUNCS if u.nin == 2}
    functions["power"] = lambda x, _, exponent: np.power(x, exponent)
    functions["ldexp"] = lambda x, *_: np.ldexp(x, np.arange(-6, 7, dtype=np.int32))
    check(together(accepted(functions, *args)), *args, target=target)


@pytest.mark.parametrize("first", DTYPES, ids=str)
def test_mixed_dtypes_promote(first):
    for second in DTYPES:
        x, y = samples(first)[:, None], samples(second)
        ufuncs = (np.add, np.divide, np.less, np.not_equal, np.logical_and, np.left_shift, np.ldexp)
        functions = {ufunc.__name__: ufunc for ufunc in ufuncs}
        functions["where"] = lambda x, y: np.where(y > 0, x, y)
        functions["clip"] = lambda x, y: np.clip(x, y, None)
        check(together(accepted(functions, x, y)), x, y)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("number", [True, 2, -1, 300, 0.1, np.float32(2), np.int8(3)], ids=repr)
def test_scalars_promote(dtype, number):
    x = samples(dtype)
    for function in (
        *(operator.mul, operator.truediv, operator.lt, operator.pow, operator.and_, np.maximum),
        lambda x, y: y - x,
        lambda x, y: np.where(x > 0, x, y),
        lambda x, y: np.clip(x, y, 5),
    ):
        check_or_same_error(function, x, number)
        check_or_same_error(lambda x, function=function: function(x, number), x)


def test_signed_and_unsigned_compare_exactly(target):
    def compare(a, b):
        ops = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
        return [(op(a, b), op(b, a), op(b, -1), op(a, 2**63), op(2**70, b)) for op in ops]

    signed = np.array([-1, 0, 2**63 - 1, 2**63 - 2, -(2**63)])[:, None]
    check(compare, signed, np.array([0, 2**63 - 1, 2**63, 2**64 - 1], np.uint64), target=target)


@pytest.mark.parametrize("exponent", [2, 0.5, -1, 1, 0, 2.0, 3])
def test_scalar_exponents_take_numpys_shortcuts(exponent, target):
    x = np.array(FLOATS, np.float32)
    constant, argument = cinn.jit(lambda x, p: (x**exponent, x**p), target=target)(x, exponent)
    for found in (constant, argument):
        expected = eager(operator.pow, x, exponent)
        assert_same(found, expected)
        assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()
    assert ("hlir.pow" in str(cinn.jit(lambda x: x**exponent).trace(x))) == (exponent == 3)


def test_operators(target):
    names = [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "lshift",
        "rshift",
        "and_",
        "or_",
        "xor",
        "eq",
        "ne",
        "lt",
        "le",
        "gt",
        "ge",
    ]

    def all_operators(x, y):
        binary = [getattr(operator, name) for name in names]
        return [(op(x, y), op(3, y), op(np.int16(3), y)) for op in binary], -x, +x, ~x, abs(x), divmod(x, y)

    check(all_operators, values(7, dtype=np.int32), values(7, dtype=np.uint8) % 5, target=target)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.add(x, 1, dtype=np.float64),
        lambda x: np.add(x, x, dtype=np.int32),
        lambda x: np.add(x, x, dtype=np.int32, casting="unsafe"),
        lambda x: np.multiply(x, [1, 2, 3]),
        lambda x: np.multiply(x, [1, 2]),
        lambda x: x & x,
        lambda x: -(x > 0),
        lambda x: x.astype(int) ** -2,
    ],
)
def test_keywords_and_errors(function):
    check_or_same_error(function, values(3))


def test_a_negative_integer_exponent_raises_at_the_call(target):
    with pytest.raises(ValueError, match="negative integer powers"):
        cinn.jit(np.power, target=target)(np.array([2, 1]), np.array([3, -1]))
