"""Measures the error of the math functions against a higher precision, in units in the last place."""

import math

import ml_dtypes
import mpmath
import numpy as np
from backends.element_harness import all_tuples, random_bits, special_values

from cinn_xdsl.base.dtypes import DType

UNARY = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "erf", "erfc"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
)
BINARY = ("power", "arctan2", "hypot", "logaddexp", "logaddexp2")
ARITY = dict.fromkeys(UNARY, 1) | dict.fromkeys(BINARY, 2)

HAS_LONG_DOUBLE = np.finfo(np.longdouble).nmant > 60
# The f64 that lies nearest to a multiple of pi / 2.
HARDEST_ANGLE = 6381956970095103 * 2.0**797


def reference(name, dtype, operands):
    wide = [x.astype(np.longdouble if dtype is DType.f64 else np.float64) for x in operands]
    return ({"erf": _erf, "erfc": _erfc}.get(name) or getattr(np, name))(*wide)


def _erf(x):
    if x.dtype == np.float64:
        return np.frompyfunc(math.erf, 1, 1)(x).astype(np.float64)
    # NumPy has no erf. This series has only positive terms, and beyond 7 the value is 1 to 70 bits.
    x = np.clip(x, -7, 7)
    total = np.ones_like(x)
    for n in range(200, 0, -1):
        total = 1 + total * (2 * x * x) / (2 * n + 1)
    return x * total * np.exp(-x * x) / np.sqrt(np.arctan(np.longdouble(1)))


def _erfc(x):
    if x.dtype == np.float64:
        return np.frompyfunc(math.erfc, 1, 1)(x).astype(np.float64)
    # Laplace's continued fraction, and the square in two exact parts.
    tail = np.clip(x, 1, 30)
    fraction, head = tail, np.rint(tail * 1024) / 1024
    for n in range(300, 0, -1):
        fraction = tail + n / 2 / fraction
    bell = np.exp(-head * head) * np.exp((head - tail) * (head + tail))
    return np.where(x > 1, bell / fraction / np.sqrt(4 * np.arctan(np.longdouble(1))), 1 - _erf(x))


def ulp_errors(name, dtype, operands, actual):
    """The error of each result. A wrong NaN, or a zero of the wrong sign, is an infinite error."""
    limits = ml_dtypes.finfo(dtype.numpy)
    with np.errstate(all="ignore"):
        exact = reference(name, dtype, operands)
        actual, size = actual.astype(exact.dtype), abs(exact)
        if name.startswith("logaddexp"):
            # A negative operand cancels against the logarithm, in NumPy too, so the error is relative to it.
            size = np.maximum(size, abs(np.maximum(*operands).astype(exact.dtype)))
            size = np.where(np.isnan(size), 0, size)
        exponent = np.frexp(np.clip(size, float(limits.smallest_normal), float(limits.max)))[1]
        ulp = np.ldexp(np.ones_like(exact), exponent - limits.nmant - 1)
        # Infinity counts as the float after the largest.
        top = np.ldexp(exact.dtype.type(1), limits.maxexp)
        errors = abs(np.clip(actual, -top, top) - np.clip(exact, -top, top)) / ulp
    errors[np.isnan(errors) | (np.isinf(exact) & (actual != exact))] = np.inf
    errors[np.isnan(actual) & np.isnan(exact)] = 0
    errors[(actual == 0) & (np.signbit(actual) != np.signbit(exact))] = np.inf
    return errors.astype(np.float64)


def samples(name, dtype, size, seed=0):
    """Operands over the whole range of a function: special values, and several families of `size` each."""
    rng = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        families = [all_tuples(*[special_values(dtype)] * ARITY[name])]
        families += zip(*(_spread(rng, dtype, size) for _ in range(ARITY[name])))
        if name in ("sin", "cos", "tan"):
            families += [[x] for x in _angles(rng, dtype, size)]
        if name == "erfc":
            families += [[rng.uniform(0, 28, size)]]
        if name == "power":
            families += _powers(rng, dtype, size)
        return [np.concatenate([x.astype(dtype.numpy) for x in column]) for column in zip(*families)]


def _spread(rng, dtype, size):
    limits = ml_dtypes.finfo(dtype.numpy)
    signs = rng.choice([-1, 1], size)
    yield random_bits(rng, dtype, size)
    yield signs * 2 ** rng.uniform(-30, 30, size)
    yield signs * (1 + rng.choice([-1, 1], size) * 2 ** rng.uniform(-limits.nmant, 0, size))
    yield signs * float(limits.smallest_normal) * 2 ** rng.uniform(-limits.nmant, 2, size)
    yield signs * (limits.maxexp * math.log(2) + rng.uniform(-1, 1, size))
    for limit in (1, 2, 7, 1.2 * limits.maxexp):
        yield rng.uniform(-limit, limit, size)


def _angles(rng, dtype, size):
    quarter = np.arctan(np.longdouble(1)) * 2
    yield np.arange(size) * quarter
    yield np.rint(2 ** rng.uniform(0, 45, size)) * quarter
    yield rng.uniform(-1, 1, size) * 2 ** rng.uniform(15, 45, size)
    yield np.array([HARDEST_ANGLE, *_nearest_to_quarter_turns(ml_dtypes.finfo(dtype.numpy).nmant + 1)])


def _nearest_to_quarter_turns(precision):
    """In each binade up to 2**64, a float very near a multiple of pi / 2, from a continued fraction."""
    with mpmath.workprec(400):
        for exponent in range(1 - precision, 65 - precision):
            rest, older, newer = mpmath.pi / 2 / mpmath.mpf(2) ** exponent, 0, 1
            while (following := int(rest) * newer + older) < 2**precision:
                rest, older, newer = 1 / mpmath.frac(rest), newer, following
            yield math.ldexp(newer, exponent)


def _powers(rng, dtype, size):
    """Pairs whose power is anywhere between underflow and overflow."""
    limits = ml_dtypes.finfo(dtype.numpy)
    for bases in _spread(rng, dtype, size // 2):
        bases = bases.astype(dtype.numpy).astype(np.float64)
        exponents = rng.uniform(-1.2, 1.05, len(bases)) * limits.maxexp / np.log2(abs(bases))
        yield [bases, np.where(bases < 0, np.rint(exponents), exponents)]
