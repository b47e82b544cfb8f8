"""Diagonals and triangles of matrices."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import ZERO, Expr, maximum, minimum
from cinn_xdsl.frontends.builder.axes import Span, normal_axes
from cinn_xdsl.frontends.tracer import strides
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import OUTSIDE, SHAPE_ONLY, fold, implements
from cinn_xdsl.frontends.tracer.functions.pieces import along, flat, operand, positions
from cinn_xdsl.frontends.tracer.integers import as_extent
from cinn_xdsl.frontends.tracer.operands import as_array

SHAPE_ONLY.update((np.eye, np.identity, np.tri))


def _offsets(rows: Expr, columns: Expr) -> Any:
    """At each position, the number of its diagonal."""
    return positions(columns) - along(positions(rows), 0, 2)


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C") -> Any:
    if as_array(k).type.dtype.kind == "f":
        raise CinnTypeError("the number of a diagonal must be an integer")
    return (_offsets(as_extent(N), as_extent(N if M is None else M)) == k).astype(dtype)


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    extents = (builder().ranges.simplify(maximum(as_extent(n), 0)) for n in (N, N if M is None else M))
    return (_offsets(*extents) <= k).astype(dtype)


def _triangle(m: Any, keeps: np.ufunc, k: Any) -> Any:
    if not (shape := (m := operand(m)).type.shape[-2:]):
        raise CinnTypeError("an array of dimension 0 has no triangle")
    return np.where(keeps(_offsets(shape[0], shape[-1]), k), m, m.dtype.type(0))


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    return _triangle(m, np.less_equal, k)


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    return _triangle(m, np.greater_equal, k)


@implements(np.diagonal, np.ndarray.diagonal)
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    b, a, offset = builder(), as_array(a), operator.index(offset)
    if a.ndim < 2:
        raise CinnValueError(f"an array of dimension {a.ndim} has no diagonal")
    axes, starts = normal_axes((axis1, axis2), a.ndim), (max(-offset, 0), max(offset, 0))
    lengths = (a.type.shape[axis] - start for axis, start in zip(axes, starts))
    length = b.ranges.simplify(maximum(minimum(*lengths), 0))
    square = {axis: Span(ZERO if length == 0 else Expr.of(at), 1, length) for axis, at in zip(axes, starts)}

    def elements(value: SSAValue) -> SSAValue:
        return b.einsum("...ii->...i", b.moveaxis(b.window(value, square), axes, (-2, -1)))

    view = a.viewed(elements, writable=False)
    view.lay_out(strides.UNKNOWN)
    return view


@implements(np.linalg.diagonal)
def linalg_diagonal(x: Any, /, *, offset: Any = 0) -> Any:
    return diagonal(x, offset, -2, -1)


@implements(np.trace, np.ndarray.trace)
def trace(
    a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: None = None
) -> Any:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@implements(np.linalg.trace)
def linalg_trace(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    if (v := operand(v)).ndim not in (1, 2):
        raise CinnValueError(f"np.diag takes an array of one or two dimensions, not {v.ndim}")
    return diagonal(v, k) if v.ndim == 2 else diagflat(v, k)


@implements(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Any:
    k = operator.index(k)
    padded = Array(builder().pad(flat(v).value, [0], [abs(k)]))
    size, spread = padded.type.size, along(padded, int(k < 0), 2)
    return np.where(_offsets(size, size) == k, spread, spread.dtype.type(0))


def _define_indices_from(function: Callable[..., Any]) -> None:
    @implements(function)
    def indices_from(arr: Any, *args: Any, **kwargs: Any) -> Any:
        like = np.broadcast_to(False, tuple(map(operator.index, as_array(arr).shape)))
        return fold(function, (like, *args), kwargs, "the number of a diagonal must be a Python int", OUTSIDE)


for _function in (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from):
    _define_indices_from(_function)
