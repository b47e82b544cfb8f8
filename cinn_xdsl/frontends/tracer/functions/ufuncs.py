"""NumPy's elementwise ufuncs. NumPy itself chooses the dtypes of each call."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.guards import is_among
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import Builder, dtype_of, shape_of, splat_of
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, refusal
from cinn_xdsl.frontends.tracer.dispatch import IMPLEMENTATIONS, implements
from cinn_xdsl.frontends.tracer.functions.foreign import Data, run_in_numpy
from cinn_xdsl.frontends.tracer.library_names import public_name
from cinn_xdsl.frontends.tracer.number import Number
from cinn_xdsl.frontends.tracer.operands import (
    Operand,
    as_array,
    as_mask,
    as_operand,
    as_value,
    element_type,
    promotion_type,
)

Formula: TypeAlias = Callable[..., SSAValue | tuple[SSAValue, SSAValue]]
"""Takes the builder and the operands, which have the dtypes of NumPy's loop."""

_PRIMITIVES: dict[np.ufunc, type[hlir.ElementwiseOp]] = {
    ufunc: op
    for op in hlir.Hlir.operations
    if issubclass(op, hlir.ElementwiseOp) and isinstance(ufunc := getattr(np, op.FUNCTION, None), np.ufunc)
}
_COMPARISONS = {ufunc for ufunc, op in _PRIMITIVES.items() if issubclass(op, hlir.ComparisonOp)}

# NumPy computes these powers by other means when the exponent is a scalar.
_EXACT_POWERS: dict[float, Callable[[Builder, SSAValue], SSAValue]] = {
    -1: lambda b, x: b.apply(hlir.DivOp, 1, x),
    0: lambda b, x: b.constant(1, dtype_of(x), shape_of(x)),
    0.5: lambda b, x: b.apply(hlir.SqrtOp, x),
    1: lambda b, x: x,
    2: lambda b, x: b.apply(hlir.MulOp, x, x),
}


def _op(op: type[hlir.ElementwiseOp]) -> Formula:
    return lambda b, *operands: b.apply(op, *operands)


def _identity(b: Builder, x: SSAValue) -> SSAValue:
    return x


def _always(answer: bool) -> Formula:
    return lambda b, x: b.constant(answer, DType.bool, shape_of(x))


def _logical(op: type[hlir.ElementwiseOp]) -> Formula:
    return lambda b, *operands: b.apply(op, *(b.cast(operand, DType.bool) for operand in operands))


def _scaled(numerator: float, denominator: float) -> Formula:
    def scale(b: Builder, x: SSAValue) -> SSAValue:
        wide = dtype_of(x).accumulator
        factor = wide.numpy.type(numerator) / wide.numpy.type(denominator)
        return b.cast(b.apply(hlir.MulOp, b.cast(x, wide), factor), dtype_of(x))

    return scale


def _isinf(b: Builder, x: SSAValue) -> SSAValue:
    return b.apply(hlir.EqualOp, b.apply(hlir.AbsOp, x), math.inf)


def _heaviside(b: Builder, x: SSAValue, at_zero: SSAValue) -> SSAValue:
    step = b.apply(hlir.MaxOp, b.apply(hlir.SignOp, x), 0)
    return b.select(b.apply(hlir.EqualOp, x, 0), at_zero, step)


def _modf(b: Builder, x: SSAValue) -> tuple[SSAValue, SSAValue]:
    whole = b.apply(hlir.TruncOp, x)
    return b.apply(hlir.CopysignOp, b.select(_isinf(b, x), 0, b.apply(hlir.SubOp, x, whole)), x), whole


def _power(b: Builder, x: SSAValue, exponent: SSAValue) -> SSAValue:
    is_float, known = dtype_of(x).kind == "f", splat_of(exponent)
    if known is not None and known < 0 and not is_float:
        raise CinnValueError("integers to negative integer powers are not allowed")
    if shape_of(exponent):
        return b.apply(hlir.PowOp, x, exponent)
    if known is not None and float(known) in _EXACT_POWERS:
        return _EXACT_POWERS[float(known)](b, x)
    return b.apply(hlir.PowOp, x, exponent)


_FORMULAS: dict[np.ufunc, Formula] = {
    **{ufunc: _op(op) for ufunc, op in _PRIMITIVES.items()},
    np.positive: _identity,
    np.conjugate: _identity,
    np.fabs: _op(hlir.AbsOp),
    np.square: _EXACT_POWERS[2],
    np.reciprocal: _EXACT_POWERS[-1],
    np.power: _power,
    np.float_power: _op(hlir.PowOp),
    np.isnan: lambda b, x: b.apply(hlir.NotEqualOp, x, x),
    np.isinf: _isinf,
    np.isfinite: lambda b, x: b.apply(hlir.LessOp, b.apply(hlir.AbsOp, x), math.inf),
    np.logical_and: _logical(hlir.AndOp),
    np.logical_or: _logical(hlir.OrOp),
    np.logical_xor: _logical(hlir.XorOp),
    np.logical_not: _logical(hlir.NotOp),
    np.deg2rad: _scaled(math.pi, 180),
    np.radians: _scaled(math.pi, 180),
    np.rad2deg: _scaled(180, math.pi),
    np.degrees: _scaled(180, math.pi),
    np.heaviside: _heaviside,
    np.divmod: lambda b, x, y: (b.apply(hlir.FloorDivOp, x, y), b.apply(hlir.ModOp, x, y)),
    np.modf: _modf,
    np.frexp: lambda b, x: (b.apply(hlir.MantissaOp, x), b.apply(hlir.ExponentOp, x)),
    np.ldexp: lambda b, x, exponent: b.apply(hlir.LdexpOp, x, b.cast(exponent, DType.i64)),
}

_INTEGER_FORMULAS: dict[np.ufunc, Formula] = {
    np.floor: _identity,
    np.ceil: _identity,
    np.trunc: _identity,
    np.fmin: _op(hlir.MinOp),
    np.fmax: _op(hlir.MaxOp),
    np.isnan: _always(False),
    np.isinf: _always(False),
    np.isfinite: _always(True),
    np.reciprocal: lambda b, x: b.select(b.apply(hlir.EqualOp, b.apply(hlir.AbsOp, x), 1), x, 0),
}


SCIPY_FORMULAS: dict[str, Formula] = {}
"""Those of `scipy.special`, by name. SciPy itself runs the others."""


def _formula_by_name(ufunc: np.ufunc) -> Formula:
    name = str(public_name(ufunc))

    def in_scipy(b: Builder, *values: SSAValue) -> Any:
        shapes = [b.broadcast_shapes(*map(shape_of, values))] * ufunc.nout
        results = run_in_numpy(name, [Data(Array(value)) for value in values], {}, lambda: shapes)
        return tuple(as_array(r).value for r in results) if ufunc.nout > 1 else as_array(results).value

    return SCIPY_FORMULAS.get(name, in_scipy)


def destinations(ufunc: np.ufunc, out: Any) -> tuple[Array | None, ...]:
    """The `out` argument, with an item for each result."""
    outs = out if isinstance(out, tuple) else (out,) * ufunc.nout
    if not all(target is None or (isinstance(target, Array) and not target.is_scalar) for target in outs):
        if any(target is not None and not isinstance(target, np.ndarray) for target in outs):
            raise CinnTypeError("`out` must be an array")
        raise refusal("cannot write to an array that was made outside the traced code", "pass it in")
    return outs


def loop_of(
    ufunc: np.ufunc, operands: Sequence[Operand], outs: Sequence[Array | None], dtype: Any, casting: Any
) -> list[DType]:
    """The dtypes in which NumPy would take the operands and give the results."""
    given = (*map(promotion_type, operands), *(None if target is None else target.dtype for target in outs))
    chosen: dict[str, Any] = (
        {} if dtype is None else {"signature": (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout}
    )
    return list(map(element_type, ufunc.resolve_dtypes(given, casting=casting, **chosen)))


@implements(np.ufunc.__call__)
def apply_ufunc(
    ufunc: np.ufunc,
    /,
    *inputs: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: str = "K",
    subok: bool = True,
) -> Any:
    b, operands, mask = builder(), [as_operand(value) for value in inputs], as_mask(where)
    outs = destinations(ufunc, out)
    if ufunc in _COMPARISONS:
        operands = _comparable(operands)
    if ufunc is np.power:
        operands[1] = _exponent(*operands)
    loop = loop_of(ufunc, operands, outs, dtype, casting)
    values = [as_value(operand, element) for operand, element in zip(operands, loop)]
    if mask is not None and ufunc is np.power and loop[1].kind == "i":
        # A negative exponent that is masked is no error.
        values[1] = b.select(mask, values[1], 0)

    if ufunc in _COMPARISONS and loop[0] is not loop[1]:
        results: Any = _compare_signed_with_unsigned(b, _PRIMITIVES[ufunc], *values)
    else:
        formula = _INTEGER_FORMULAS.get(ufunc) if loop[0].kind != "f" else None
        results = (formula or _FORMULAS.get(ufunc) or _formula_by_name(ufunc))(b, *values)
    if ufunc.nout > 1:
        shape = b.broadcast_shapes(shape_of(results[0]), *(out.type.shape for out in outs if out is not None))
        results = [b.broadcast(value, shape) for value in results]
    arrays = [deliver(value, out, mask) for value, out in zip(results if ufunc.nout > 1 else [results], outs)]
    return tuple(arrays) if ufunc.nout > 1 else arrays[0]


@implements(np.ufunc.outer)
def outer(
    ufunc: np.ufunc, a: Any, b: Any, /, *, out: Any = None, where: Any = True, dtype: Any = None
) -> Any:
    if ufunc.nin != 2 or ufunc.signature:
        raise CinnValueError(f"`outer` needs an elementwise function of two operands, not {ufunc.__name__}")
    a, b = as_array(a), as_array(b)
    column = builder().expand_dims(a.value, range(a.ndim, a.ndim + b.ndim))
    return apply_ufunc(ufunc, Array(column), b, out=out, where=where, dtype=dtype)


for _ufunc in _FORMULAS:
    IMPLEMENTATIONS[_ufunc] = partial(apply_ufunc, _ufunc)


def deliver(value: SSAValue, out: Array | None, mask: SSAValue | None) -> Array:
    """A ufunc's result, as a new array or in `out`, which keeps its elements where `mask` is false."""
    b = builder()
    if out is None:
        return Array(value if mask is None else b.select(mask, value, 0), scalar=True)
    value = b.cast(value, out.type.dtype)
    out.write(b.broadcast(value if mask is None else b.select(mask, value, out.value), out.type.shape))
    return out


@implements(np.ndarray.__pow__)
def power_operator(base: Any, exponent: Any, out: Any = None) -> Any:
    """`**` squares without promoting, which only a bool shows."""
    bools = isinstance(base, Array) and base.dtype == bool and not base.is_scalar
    if bools and exponent.__class__ is int and exponent == 2:
        return apply_ufunc(np.square, base, out=out)
    return apply_ufunc(np.power, base, exponent, out=out)


def _exponent(base: Operand, exponent: Operand) -> Operand:
    """Specialise on an exponent that is an argument, if its value has a meaning of its own."""
    if not isinstance(exponent, Number) or exponent.known is None:
        return exponent
    all_integers = exponent.kind is int and np.dtype(promotion_type(base)).kind in "biu"
    special = exponent.check(is_among, frozenset(_EXACT_POWERS))
    special = special or (all_integers and exponent.check(operator.lt, 0))
    pinned: Operand = exponent.pin() if special else exponent
    return pinned


def _comparable(operands: Sequence[Operand]) -> list[Operand]:
    """A Python integer compares by its value with an integer array, whatever that dtype's range."""
    kinds = [np.dtype(promotion_type(operand)) for operand in operands]
    if not all(kind.kind in "iu" for kind in kinds):
        return list(operands)

    def strong(operand: Operand, other: np.dtype[Any]) -> Operand:
        if isinstance(operand, Array | Number):
            return as_array(operand)
        if np.iinfo(other).min <= operand <= np.iinfo(other).max:
            return as_array(operand, other)
        return as_array(math.inf if operand > 0 else -math.inf)

    return list(map(strong, operands, reversed(kinds)))


def _compare_signed_with_unsigned(
    b: Builder, op: type[hlir.ElementwiseOp], lhs: SSAValue, rhs: SSAValue
) -> SSAValue:
    signed_first = dtype_of(lhs).kind == "i"
    negative = b.apply(hlir.LessOp, lhs if signed_first else rhs, 0)
    if_negative = getattr(np, op.FUNCTION)(*((-1, 0) if signed_first else (0, -1)))
    return b.select(negative, if_negative, b.apply(op, b.cast(lhs, DType.u64), b.cast(rhs, DType.u64)))
