"""Every elementwise operation, by the name of its NumPy ufunc."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from cinn_xdsl.backends.elements import (
    exponential,
    floats,
    hyperbolic,
    integers,
    logarithm,
    ordering,
    powers,
    remainders,
    trigonometric,
)
from cinn_xdsl.backends.elements.casts import round_to
from cinn_xdsl.backends.elements.emitter import Value, Values, multiply_add, sqrt, where
from cinn_xdsl.backends.elements.erf import erf, erfc
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError


@dataclass(frozen=True)
class Expansion:
    """How to compute an operation for some kinds of dtype."""

    kinds: str
    formula: Callable[..., Value]
    rounds: bool = False
    """Whether an f16 or bf16 result, computed in f32, may need rounding."""
    shared: bool = False
    """Whether it is long, or has branches, and so is written once as a function."""
    takes_dtype: bool = False
    """Whether the formula takes the dtype first, because f16 and bf16 differ from f32."""


def _exact(kinds: str, formula: Callable[..., Value]) -> list[Expansion]:
    return [Expansion(kinds, formula)]


def _arithmetic(kinds: str, formula: Callable[..., Value]) -> list[Expansion]:
    return [Expansion(kinds, formula, rounds=True)]


def _function(formula: Callable[..., Value], kinds: str = "f") -> list[Expansion]:
    return [Expansion(kinds, formula, rounds=True, shared=True)]


EXPANSIONS: dict[str, list[Expansion]] = {
    "add": _arithmetic("iuf", operator.add) + _exact("b", operator.or_),
    "subtract": _arithmetic("iuf", operator.sub),
    "multiply": _arithmetic("iuf", operator.mul) + _exact("b", operator.and_),
    "divide": _arithmetic("f", operator.truediv),
    "multiply_add": _arithmetic("f", multiply_add),
    "sqrt": _arithmetic("f", sqrt),
    "negative": _exact("iuf", operator.neg),
    "absolute": _exact("biuf", operator.abs),
    "floor_divide": _exact("iu", integers.floor_divide) + _function(remainders.floor_divide),
    "remainder": _exact("iu", integers.remainder) + _function(remainders.remainder),
    "fmod": _exact("iu", integers.fmod) + _function(remainders.fmod),
    "power": _function(integers.power, "iu") + _function(powers.power),
    # Order
    "equal": _exact("biuf", operator.eq),
    "not_equal": _exact("biuf", operator.ne),
    "less": _exact("biuf", operator.lt),
    "less_equal": _exact("biuf", operator.le),
    "greater": _exact("biuf", operator.gt),
    "greater_equal": _exact("biuf", operator.ge),
    "where": _exact("biuf", where),
    "minimum": _exact("biuf", ordering.minimum),
    "maximum": _exact("biuf", ordering.maximum),
    "fmin": _exact("f", ordering.fmin),
    "fmax": _exact("f", ordering.fmax),
    "sign": [Expansion("iuf", ordering.sign, takes_dtype=True)],
    "nextafter": [Expansion("f", ordering.nextafter, takes_dtype=True)],
    "spacing": [Expansion("f", ordering.spacing, takes_dtype=True)],
    # The bits of integers
    "bitwise_and": _exact("biu", operator.and_),
    "bitwise_or": _exact("biu", operator.or_),
    "bitwise_xor": _exact("biu", operator.xor),
    "invert": _exact("biu", operator.invert),
    "left_shift": _exact("iu", integers.left_shift),
    "right_shift": _exact("iu", integers.right_shift),
    "bitwise_count": _exact("iu", integers.bitwise_count),
    "gcd": _function(integers.gcd, "iu"),
    "lcm": _function(integers.lcm, "iu"),
    # The parts of floats
    "floor": _exact("f", floats.floor),
    "ceil": _exact("f", partial(floats.round_to_integer, "ceil")),
    "trunc": _exact("f", floats.trunc),
    "rint": _exact("f", partial(floats.round_to_integer, "rint")),
    "signbit": _exact("f", floats.signbit),
    "copysign": _exact("f", floats.copysign),
    "ldexp": _function(floats.ldexp),
    "frexp_mantissa": _exact("f", lambda x: floats.frexp(x)[0]),
    "frexp_exponent": _exact("f", lambda x: floats.frexp(x)[1]),
    # Math functions
    "cbrt": _function(powers.cbrt),
    "hypot": _function(powers.hypot),
    "exp": _function(exponential.exp),
    "exp2": _function(exponential.exp2),
    "expm1": _function(exponential.expm1),
    "log": _function(logarithm.log),
    "log2": _function(logarithm.log2),
    "log10": _function(logarithm.log10),
    "log1p": _function(logarithm.log1p),
    "logaddexp": _function(logarithm.logaddexp),
    "logaddexp2": _function(logarithm.logaddexp2),
    "sin": _function(trigonometric.sin),
    "cos": _function(trigonometric.cos),
    "tan": _function(trigonometric.tan),
    "arcsin": _function(trigonometric.arcsin),
    "arccos": _function(trigonometric.arccos),
    "arctan": _function(trigonometric.arctan),
    "arctan2": _function(trigonometric.arctan2),
    "sinh": _function(hyperbolic.sinh),
    "cosh": _function(hyperbolic.cosh),
    "tanh": _function(hyperbolic.tanh),
    "arcsinh": _function(hyperbolic.arcsinh),
    "arccosh": _function(hyperbolic.arccosh),
    "arctanh": _function(hyperbolic.arctanh),
    "erf": _function(erf),
    "erfc": _function(erfc),
}

# The operations that `fast_math` lets a back end contract and reorder. Each is a single primitive.
RELAXABLE = frozenset({"add", "subtract", "multiply", "divide", "sqrt"})


def operand_dtypes(name: str, dtype: DType, count: int) -> list[DType]:
    """The dtypes of an operation's `count` operands, given that of its data."""
    unusual = {"where": [DType.bool, dtype, dtype], "ldexp": [dtype, DType.i64]}
    return unusual.get(name, [dtype] * count)


def apply(name: str, dtype: DType, operands: Values) -> Value:
    """Emit the operation `name` on data of `dtype`."""
    expansion = next((each for each in EXPANSIONS.get(name, ()) if dtype.kind in each.kinds), None)
    if expansion is None:
        raise CinnTypeError(f"there is no elementwise operation {name} for {dtype}")
    formula = partial(expansion.formula, dtype) if expansion.takes_dtype else expansion.formula
    result = operands[0].emitter.call(name, formula, operands) if expansion.shared else formula(*operands)
    return round_to(result, dtype) if expansion.rounds else result
