"""Counts of the elements that fall in each of a known number of bins."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, splat_of
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, current
from cinn_xdsl.frontends.tracer.dispatch import fold, implements
from cinn_xdsl.frontends.tracer.extents import assume
from cinn_xdsl.frontends.tracer.functions.grids import linspace
from cinn_xdsl.frontends.tracer.functions.lookups import searchsorted
from cinn_xdsl.frontends.tracer.functions.pieces import (
    checked,
    common_dtype,
    count,
    dtype_from,
    flat,
    floating,
    operand,
)
from cinn_xdsl.frontends.tracer.integers import as_extent
from cinn_xdsl.frontends.tracer.number import from_extent
from cinn_xdsl.frontends.tracer.operands import as_operand

_DEPENDS = "the shape of its result depends on the values of an array"
_SAME_ELEMENTS = hlir.ReshapeOp, hlir.BroadcastOp, hlir.SliceOp, hlir.TransposeOp, hlir.GatherOp, hlir.CheckOp
# How far back a bound is looked for: through a whole binary search.
_DEEPEST = 48


def _totals(bins: Any, weights: Any, length: Expr) -> Any:
    """The sum of the weights in each bin, or their number."""
    b, weights = builder(), count(1) if weights is None else weights
    zeros = b.constant(0, weights.type.dtype, [length])
    return Array(b.scatter(zeros, bins.value, weights.value, 0, "add"))


def _like(a: Any, weights: Any) -> Any:
    return Array(
        builder().conform(operand(weights).value, a.type.shape, "the weights must have the array's shape")
    )


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    x, length = operand(x), as_extent(minlength)
    if x.ndim != 1:
        raise CinnValueError(f"np.bincount takes an array of one dimension, not {x.ndim}")
    if x.type.dtype.kind == "f":
        raise CinnTypeError(f"np.bincount takes integers, not {x.dtype}")
    if not _is_below(x.value, length):
        hint = "bound it with np.bincount(np.minimum(x, n - 1), minlength=n), or use np.add.at"
        return fold(
            np.bincount, (x, weights, minlength), {}, f"np.bincount is not supported here: {_DEPENDS}", hint
        )
    bins = checked(operand(x, int), x >= 0, "np.bincount takes no negative numbers")
    return _totals(np.maximum(bins, 0), None if weights is None else _like(x, weights).astype(float), length)


def _is_below(root: SSAValue, limit: Expr) -> bool:
    """Whether every one of these integers is sure to be less than `limit`."""

    @cache
    def below(value: SSAValue, slack: int, depth: int) -> bool:
        dtype, op = dtype_of(value), value.owner

        def holds(largest: Expr | int) -> bool:
            return assume(limit + slack - largest - 1)

        def operands(*chosen: SSAValue, more: int = 0) -> Iterator[bool]:
            return (below(each, slack + more, depth - 1) for each in chosen)

        if dtype.kind == "f" or not depth:
            return False
        if (splat := splat_of(value)) is not None:
            return holds(int(splat))
        if dtype.bytes <= 2 and holds(1 if dtype.kind == "b" else int(np.iinfo(dtype.numpy).max)):
            return True
        if isinstance(op, hlir.ArgReduceOp):
            return holds(builder().count(op.operands[0], op.axes.data) - 1)
        if isinstance(op, hlir.ExtentOp):
            return holds(op.value.data)
        if isinstance(op, _SAME_ELEMENTS):
            return all(operands(op.operands[0]))
        if isinstance(op, hlir.CastOp) and np.can_cast(dtype_of(op.input).numpy, dtype.numpy):
            return all(operands(op.input))
        if isinstance(op, hlir.MinOp):
            return any(operands(*reversed(op.operands)))
        if isinstance(op, hlir.MaxOp | hlir.ConcatOp | hlir.SelectOp):
            return all(operands(*op.operands[isinstance(op, hlir.SelectOp) :]))
        if isinstance(op, hlir.ModOp):
            return holds(0) and all(operands(op.operands[1], more=1))
        if (
            isinstance(op, hlir.AddOp | hlir.SubOp)
            and dtype is DType.i64
            and (shift := splat_of(op.operands[1]))
        ):
            return all(operands(op.operands[0], more=int(shift) * (1 if isinstance(op, hlir.SubOp) else -1)))
        elements = current().evaluate(value)
        return elements is not None and (not elements.size or holds(int(elements.max())))

    return below(root, 0, _DEEPEST)


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    if isinstance(bins, str):
        message = f"a histogram with bins={bins!r} is not supported: {_DEPENDS}"
        return fold(
            np.histogram_bin_edges, (a, bins, range, weights), {}, message, "give their number or edges"
        )
    if (edges := operand(bins)).ndim > 1:
        raise CinnValueError("`bins` must be a number or have one dimension")
    if edges.ndim:
        return checked(edges, ~np.any(edges[:-1] > edges[1:]), "`bins` must increase monotonically")
    a, number = _countable(a), as_extent(bins)
    builder().require([number - 1], "the number of bins must be positive")
    first, last = _extremes(a) if range is None else map(as_operand, range)
    dtype = np.result_type(common_dtype(first, last, a), 1.0)
    first, last = (operand(end, dtype_from(np.linspace, first, last, num=1)) for end in (first, last))
    margin = (first == last).astype(first.dtype) / 2
    edges = linspace(first - margin, last + margin, from_extent(number + 1), dtype=dtype)
    message = f"the range of a histogram must be finite, and wide enough for {number} bins"
    return checked(edges, np.all(edges[:-1] < edges[1:]) & np.isfinite(first) & np.isfinite(last), message)


def _countable(a: Any) -> Any:
    return flat(operand(a, np.uint8) if operand(a).dtype == bool else a)


def _extremes(a: Any) -> tuple[Any, Any]:
    """An empty array has the range from 0 to 1."""
    if a.type.size == 0:
        return 0, 1
    if builder().ranges.holds(a.type.size - 1):
        return a.min(), a.max()
    a, is_empty = floating(a), count(a.type.size) == 0
    return np.where(is_empty, 0, a.min(initial=np.inf)), np.where(is_empty, 1, a.max(initial=-np.inf))


@implements(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    edges, values = operand(histogram_bin_edges(a, bins, range, weights)), _countable(a)
    dtype = np.dtype(int) if weights is None else operand(weights).dtype
    if weights is not None:
        weights = flat(_like(operand(a), weights))
        weights = weights.astype(float) if weights.type.dtype.kind == "f" else weights
    # The first and the last of these totals are of what lies outside. The last edge is inside.
    places = searchsorted(edges, values, "right")
    places = np.where(values == edges[-1], count(edges.type.size - 1), places)
    totals = _totals(places, weights, edges.type.size + 1)[1:-1].astype(dtype)
    return totals / np.diff(edges).astype(float) / totals.sum() if density else totals, edges
