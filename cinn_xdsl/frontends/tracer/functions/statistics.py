"""Weighted means, medians, ranges and covariances."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import ONE, product
from cinn_xdsl.frontends.builder.axes import normal_axes
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import implements
from cinn_xdsl.frontends.tracer.functions.foreign_functions import call_listed, reduced
from cinn_xdsl.frontends.tracer.functions.pieces import checked, count, floating, fresh, never_empty, operand
from cinn_xdsl.frontends.tracer.operands import as_axes

# Of longer rows, NumPy selects the middle faster than we sort them.
_LONGEST_SORTED_ROW = 64


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: None = None, keepdims: Any = False) -> Any:
    return np.max(a := operand(a), axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False
) -> Any:
    a, axes = operand(a), as_axes(axis)
    if weights is None:
        mean = np.mean(a, axes, keepdims=keepdims)
        total = count(builder().count(a.value, axes), mean.dtype)
    else:
        weights = _spread_weights(operand(weights), a, axes)
        dtype = np.result_type(a, weights, *[float] * (a.dtype.kind in "biu"))
        total = weights.sum(axes, dtype, keepdims=keepdims)
        mean = np.multiply(a, weights, dtype=dtype).sum(axes, keepdims=keepdims) / total
        mean = checked(mean, total != 0, "the weights sum to zero", "ZeroDivisionError")
    return (mean, fresh(np.broadcast_to(total, mean.shape), scalar=True)) if returned else mean


def _spread_weights(weights: Any, a: Any, axis: Any) -> Any:
    """They have the array's shape, or that of the axes which are averaged."""
    b, shape, given = builder(), a.type.shape, weights.type.shape
    message = f"weights of shape {given} do not fit the axes {axis} of an array of shape {shape}"
    axes = normal_axes(axis, a.ndim)
    if weights.ndim == a.ndim and (given == shape or given != tuple(shape[at] for at in axes)):
        if axis is None and any((n - m).const for n, m in zip(given, shape)):
            raise CinnTypeError(message)
        return Array(b.conform(weights.value, shape, message))
    if axis is None:
        raise CinnTypeError(message)
    ordered = b.transpose(
        b.conform(weights.value, [shape[at] for at in axes], message), np.argsort(axes).tolist()
    )
    return Array(b.reshape(ordered, [n if at in axes else ONE for at, n in enumerate(shape)]))


def _define_median(function: Callable[..., Any], *, skips_nan: bool) -> None:
    @implements(function)
    def median(
        a: Any, axis: Any = None, out: None = None, overwrite_input: Any = False, keepdims: Any = False
    ) -> Any:
        b, a = builder(), operand(a)
        shape, axes = a.type.shape, normal_axes(as_axes(axis), a.ndim)
        length = product(shape[at] for at in axes)
        if not b.ranges.holds(_LONGEST_SORTED_ROW - length):
            return call_listed(f"numpy.{function.__name__}", a, as_axes(axis), keepdims=keepdims)
        moved = b.moveaxis(floating(a).value, axes, range(a.ndim - len(axes), a.ndim))
        rows: Any = Array(b.reshape(moved, [*reduced(shape, axes), length]))
        numbers, ordered = np.sum(~np.isnan(rows), -1, keepdims=True), never_empty(np.sort(rows), np.nan)
        low, high = (np.take_along_axis(ordered, at // 2, -1) for at in (numbers - 1, numbers))
        middle: Any = np.where(numbers % 2 == 1, low, np.mean(np.stack([low, high]), 0))
        middle = middle if skips_nan else np.where(numbers < count(length), middle.dtype.type(np.nan), middle)
        return Array(b.reshape(middle.value, reduced(shape, axes, keepdims)), scalar=True)


_define_median(np.median, skips_nan=False)
_define_median(np.nanmedian, skips_nan=True)


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    given = [operand(each) for each in (m, y) if each is not None]
    if any(each.ndim > 2 for each in given):
        raise CinnValueError("np.cov takes arrays of at most two dimensions")
    if ddof is not None and ddof != int(ddof):
        raise CinnValueError("`ddof` must be an integer")
    dtype, ddof = dtype or np.result_type(*given, float), int(not bias) if ddof is None else int(ddof)
    rows: list[Any] = [np.atleast_2d(each if rowvar else each.T).astype(dtype) for each in given]
    if y is not None and not rowvar and given[1].ndim == 2 and given[1].type.shape[0] == 1:
        rows[1] = rows[1].T
    if rows[0].type.shape[0] == 0:
        return np.zeros_like(rows[0], float, shape=(0, 0))
    x: Any = np.concatenate(rows)
    frequencies, reliabilities = (
        _sample_weights(fweights, x, whole=True),
        _sample_weights(aweights, x, whole=False),
    )
    if fweights is None and aweights is None:
        x = x - x.mean(1, keepdims=True)
        freedom, weighted = count(x.type.shape[1] - ddof, float), x
    else:
        weights = frequencies * reliabilities
        mean, total = average(x, 1, weights, True, keepdims=True)
        x, total = (x - mean).astype(dtype), total[0, 0]
        freedom = total - (ddof if aweights is None else ddof * (weights * reliabilities).sum() / total)
        weighted = x * weights
    products = x @ weighted.T
    return fresh((products * (1 / np.maximum(freedom, 0))).astype(products.dtype).squeeze())


def _sample_weights(weights: Any, x: Any, *, whole: bool) -> Any:
    if weights is None:
        return 1.0
    message = "np.cov needs one weight for each sample"
    w: Any = Array(builder().conform(operand(weights, float).value, x.type.shape[1:], message))
    w = checked(w, w == np.rint(w), "`fweights` must be integers") if whole else w
    return checked(w, ~(w < 0), "a weight cannot be negative")


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    if not (c := cov(x, y, rowvar, dtype=dtype)).ndim:
        return c / c
    deviations = np.sqrt(np.diagonal(c))
    return np.clip(c / deviations[:, None] / deviations, -1, 1)
