"""The functions that join, roll or repeat arrays."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import normal_axis
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, refusal
from cinn_xdsl.frontends.tracer.dispatch import expect_default, implements
from cinn_xdsl.frontends.tracer.functions.views import at_least
from cinn_xdsl.frontends.tracer.moving_slices import rolled
from cinn_xdsl.frontends.tracer.operands import (
    as_array,
    as_axes,
    as_extents,
    as_value,
    element_type,
    is_sequence,
    probe,
)


def _common(arrays: Iterable[Any], dtype: Any, casting: Any) -> list[SSAValue]:
    """The pieces, in the dtype of the whole."""
    if not hasattr(arrays, "__getitem__"):
        raise CinnTypeError(f"the arrays to join must be a sequence, not {type(arrays).__name__}")
    pieces = [as_array(array) for array in arrays]
    whole = np.concatenate([probe(piece) for piece in pieces], dtype=dtype, casting=casting)
    return [as_value(piece, element_type(whole.dtype)) for piece in pieces]


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: None = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Array:
    expect_default("out", out, None)
    b, pieces = builder(), _common(arrays, dtype, casting)
    return Array(b.concat(list(map(b.ravel, pieces))) if axis is None else b.concat(pieces, as_axes(axis)))


@implements(np.stack)
def stack(
    arrays: Any, axis: Any = 0, out: None = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Array:
    expect_default("out", out, None)
    return Array(builder().stack(_common(arrays, dtype, casting), as_axes(axis)))


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    pieces = [at_least(1, piece) for piece in tup]
    return concatenate(pieces, int(bool(pieces) and pieces[0].ndim > 1), dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    return concatenate([at_least(2, piece) for piece in tup], dtype=dtype, casting=casting)


@implements(np.column_stack)
def column_stack(tup: Any) -> Array:
    pieces = map(as_array, tup)
    return concatenate([piece if piece.ndim > 1 else at_least(2, piece).T for piece in pieces], 1)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    b, value, shifts = builder(), as_array(a).value, list(shift) if is_sequence(shift) else [shift]
    shape, axes = shape_of(value), as_axes(0 if axis is None else axis)
    value = b.ravel(value) if axis is None else value
    for which, axis in np.broadcast(np.arange(len(shifts)), np.array(axes, int)):
        value = rolled(value, shifts[which], int(axis))
    return Array(b.reshape(value, shape))


@implements(np.repeat, np.ndarray.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Array:
    b, value = builder(), as_array(a).value
    if isinstance(repeats, Array) and repeats.concrete() is None:
        message = "np.repeat by an array is not supported: the shape of its result depends on its values"
        raise refusal(message, "call it outside the jitted function, or list the argument in static=")
    value = b.ravel(value) if axis is None or not shape_of(value) else value
    axis, counts = normal_axis(axis or 0, len(shape_of(value))), as_extents(repeats)
    if len(counts) == 1:
        return Array(b.repeat(value, counts[0], axis))
    b.agree(shape_of(value)[axis], Expr.of(len(counts)), f"{len(counts)} counts do not fit axis {axis}")
    positions = np.repeat(np.arange(len(counts)), [int(count) for count in repeats])
    return Array(b.take(value, b.constant(positions, DType.i64), axis))


@implements(np.tile)
def tile(A: Any, reps: Any) -> Array:
    return Array(builder().tile(as_array(A).value, as_extents(reps)))
