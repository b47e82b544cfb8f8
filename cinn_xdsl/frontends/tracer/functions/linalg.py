"""Norms, and the products that are made of simpler ones. NumPy runs the factorisations."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import product
from cinn_xdsl.base.numpy_calls import CinnLinAlgError
from cinn_xdsl.frontends.builder.axes import normal_axes, normal_axis
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import call, implements
from cinn_xdsl.frontends.tracer.functions.foreign_functions import reduced
from cinn_xdsl.frontends.tracer.functions.pieces import fresh, operand
from cinn_xdsl.frontends.tracer.number import Number
from cinn_xdsl.frontends.tracer.operands import as_axes

# For choosing an order of products.
_TYPICAL_EXTENT = 1024


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x, order = _inexact(x), ord.pin() if isinstance(ord, Number) else ord
    axes = normal_axes(as_axes(axis), x.ndim)
    if (axis is None and order is None) or (len(axes) == 2 and order in (None, "fro", "f")):
        return _vector_norm(x, 2, axes, keepdims)
    if len(axes) not in (1, 2):
        raise CinnValueError(f"a norm is over one or two axes, not {len(axes)}")
    if len(axes) == 1:
        return _vector_norm(x, order, axes, keepdims)
    result = _matrix_norm(np.moveaxis(x, axes, (-2, -1)), order)
    return Array(builder().reshape(result.value, reduced(x.type.shape, axes, keepdims)), scalar=True)


def _inexact(x: Any) -> Any:
    return x if (x := operand(x)).dtype.kind == "f" else x.astype(float)


def _largest(x: Any, axis: Any, keepdims: Any = False) -> Any:
    return x.max(axis, keepdims=keepdims, initial=0)


def _vector_norm(x: Any, order: Any, axes: Sequence[int], keepdims: Any) -> Any:
    if isinstance(order, str):
        raise CinnValueError(f"{order!r} is no norm of vectors")
    if order is None or order == 2:
        return np.sqrt((x * x).sum(axes, keepdims=keepdims))
    if order in (np.inf, -np.inf):
        return _largest(abs(x), axes, keepdims) if order > 0 else abs(x).min(axes, keepdims=keepdims)
    if order in (0, 1):
        return (abs(x) if order else (x != 0).astype(x.dtype)).sum(axes, keepdims=keepdims)
    total = (abs(x) ** order).astype(x.dtype).sum(axes, keepdims=keepdims)
    return total ** np.reciprocal(order, dtype=x.dtype)


def _matrix_norm(x: Any, order: Any) -> Any:
    if order in ("nuc", 2, -2):
        sizes = np.linalg.svd(x, compute_uv=False)
    elif order in (1, -1, np.inf, -np.inf):
        sizes = abs(x).sum(-2 if abs(order) == 1 else -1)
    else:
        raise CinnValueError(f"{order!r} is no norm of matrices")
    return sizes.sum(-1) if order == "nuc" else _largest(sizes, -1) if order > 0 else sizes.min(-1)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    x, order = _inexact(x), ord.pin() if isinstance(ord, Number) else ord
    return _vector_norm(x, order, normal_axes(as_axes(axis), x.ndim), keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.cross)
def cross(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Any:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = operand(a), operand(b)
    dtype = np.promote_types(a.dtype, b.dtype)
    p, q = (list(np.moveaxis(operand(x, dtype), at, 0)) for x, at in ((a, axisa), (b, axisb)))
    # NumPy says whether it still takes vectors of two elements.
    np.cross(np.zeros(len(p)), np.zeros(len(q)))

    def component(i: int, j: int) -> Any:
        """A vector of two elements has no terms for its third."""
        has_first, has_second = i < len(p) and j < len(q), j < len(p) and i < len(q)
        if has_first and has_second:
            return p[i] * q[j] - p[j] * q[i]
        return p[i] * q[j] if has_first else -(p[j] * q[i])

    if len(p) == len(q) == 2:
        return fresh(component(0, 1))
    return np.stack([component(1, 2), component(2, 0), component(0, 1)], axisc)


@implements(np.linalg.cross)
def linalg_cross(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    for x in (operand(x1), operand(x2)):
        if x.shape[normal_axis(axis, x.ndim)] != 3:
            raise CinnValueError("np.linalg.cross takes vectors of three elements")
    return cross(x1, x2, axis=axis)


@implements(np.linalg.outer)
def outer(x1: Any, x2: Any, /) -> Any:
    if operand(x1).ndim != 1 or operand(x2).ndim != 1:
        raise CinnValueError("np.linalg.outer takes arrays of one dimension")
    return np.outer(operand(x1), x2)


@implements(np.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> Any:
    return np.matrix_transpose(operand(x))


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    rank = max(operand(a).ndim, operand(b).ndim)
    a, b = (call(np.array, operand(each), ndmin=rank) for each in (a, b))
    blocks = np.expand_dims(a, range(1, 2 * rank, 2)) * np.expand_dims(b, range(0, 2 * rank, 2))
    return Array(
        builder().reshape(blocks.value, list(map(product, zip(a.type.shape, b.type.shape)))), scalar=True
    )


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    if (a := operand(a)).ndim < 2 or (a.type.shape[-1] - a.type.shape[-2]).const:
        raise CinnLinAlgError(f"cannot take a power of an array of shape {a.type.shape}, which is not square")
    builder().agree(a.type.shape[-2], a.type.shape[-1], "only a square matrix has powers")
    if not isinstance(n, int | np.integer):
        raise CinnTypeError("the exponent must be an integer")
    if (n := operator.index(n)) == 0:
        return fresh(np.broadcast_to(call(np.eye, a.shape[-1], dtype=a.dtype), a.shape))
    square, result = np.linalg.inv(a) if n < 0 else a, None
    for bit in range(abs(n).bit_length()):
        square = square @ square if bit else square
        if abs(n) >> bit & 1:
            result = square if result is None else result @ square
    return result


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any, *, out: None = None) -> Any:
    matrices = list(map(operand, arrays))
    if len(matrices) < 2:
        raise CinnValueError("np.linalg.multi_dot needs at least two arrays")
    if len(matrices) == 2:
        return np.dot(*matrices)
    vectors = [axis for axis in (0, -1) if matrices[axis].ndim == 1]
    for axis in vectors:
        matrices[axis] = np.expand_dims(matrices[axis], axis)
    if any(matrix.ndim != 2 for matrix in matrices):
        raise CinnLinAlgError("np.linalg.multi_dot takes matrices, and a vector at each end")
    extents = [*(matrix.type.shape[0] for matrix in matrices), matrices[-1].type.shape[1]]
    sizes = [estimate(extent, dict.fromkeys(extent.symbols, _TYPICAL_EXTENT)) for extent in extents]

    @cache
    def cheapest(first: int, end: int) -> tuple[int, int]:
        """The cost of the product of these matrices, and where to split them."""
        costs = (
            (cheapest(first, at)[0] + cheapest(at, end)[0] + sizes[first] * sizes[at] * sizes[end], at)
            for at in range(first + 1, end)
        )
        return min(costs, default=(0, first))

    def multiplied(first: int, end: int) -> Any:
        at = cheapest(first, end)[1]
        return matrices[first] if at == first else np.dot(multiplied(first, at), multiplied(at, end))

    return fresh(multiplied(0, len(matrices)).squeeze(tuple(vectors)), scalar=True)
