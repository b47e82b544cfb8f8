"""Ranges and grids of coordinates. Each stays a formula of its index, and has NumPy's bits."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import maximum
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import SHAPE_ONLY, call, implements
from cinn_xdsl.frontends.tracer.functions.pieces import (
    along,
    common_dtype,
    count,
    dtype_from,
    either,
    fresh,
    operand,
    positions,
)
from cinn_xdsl.frontends.tracer.integers import as_extent
from cinn_xdsl.frontends.tracer.number import from_extent
from cinn_xdsl.frontends.tracer.operands import as_extents, as_operand

GRID_INDEXING = type(np.mgrid).__getitem__

SHAPE_ONLY.update((np.linspace, np.indices, np.fromfunction, GRID_INDEXING))


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    b, length, inexact = builder(), as_extent(num), dtype_from(np.linspace, start, stop, num=1)
    b.require([length], f"the number of samples, {length}, must not be negative")
    start, stop = (operand(operand(end), inexact) for end in (start, stop))
    delta, gaps = stop - start, length - int(bool(endpoint))
    divisor = count(b.ranges.simplify(maximum(gaps, 1)), inexact)
    index, step = along(positions(length), 0, delta.ndim + 1), delta / divisor
    ramp = index.astype(inexact)
    # A step can underflow where its multiples do not.
    y = either(np.any(step == 0), lambda: ramp / divisor * delta, lambda: ramp * step) + start
    if endpoint:
        y = np.where(index == count(b.ranges.simplify(maximum(gaps, 1))), stop, y)
    if dtype is not None:
        y = (np.floor(y) if np.issubdtype(dtype, np.integer) else y).astype(dtype)
    y = fresh(np.moveaxis(y, 0, axis))
    if not retstep:
        return y
    if gaps.const is not None:
        return y, step if gaps.const > 0 else math.nan
    return y, fresh(np.where(count(gaps) > 0, step, np.nan), scalar=True)


@implements(np.logspace)
def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    if isinstance(base := as_operand(base), Array) and base.ndim:
        rank = max(operand(each).ndim for each in (start, stop, base))
        start, stop, base = (call(np.array, each, ndmin=rank) for each in (start, stop, base))
        base = np.expand_dims(base, axis)
    powers = np.power(base, linspace(start, stop, num, endpoint, axis=axis))
    return powers if dtype is None else powers.astype(dtype)


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: Any = "xy") -> Any:
    kind: Any = type(np.meshgrid([0], copy=bool(copy), sparse=bool(sparse), indexing=indexing))
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    grids = [
        np.expand_dims(operand(x).reshape(-1), [other for other in range(len(xi)) if other != axis])
        for x, axis in zip(xi, axes)
    ]
    grids = grids if sparse else list(np.broadcast_arrays(*grids))
    return kind(map(fresh, grids) if copy else grids)


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    shape = as_extents(dimensions)
    axes = [along(positions(n).astype(dtype), axis, len(shape)) for axis, n in enumerate(shape)]
    if sparse:
        return tuple(axes)
    return np.stack(np.broadcast_arrays(*axes)) if axes else call(np.zeros, 0, dtype)


@implements(np.fromfunction)
def fromfunction(function: Callable[..., Any], shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*indices(shape, dtype), **kwargs)


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Any, ...]:
    vectors = [operand(arg, None if isinstance(arg, np.ndarray) or len(arg) else int) for arg in args]
    if any(vector.ndim != 1 for vector in vectors):
        raise CinnValueError("each argument of np.ix_ must have one dimension")
    vectors = [np.nonzero(vector)[0] if vector.dtype == bool else vector for vector in vectors]
    others = ([other for other in range(len(args)) if other != axis] for axis in range(len(args)))
    return tuple(map(np.expand_dims, vectors, others))


@implements(GRID_INDEXING)
def grid(which: Any, key: Any) -> Any:
    """`np.mgrid[key]` and `np.ogrid[key]`."""
    spans = [key] if isinstance(key, slice) else list(key)
    bounds = [(0 if s.start is None else s.start, s.stop, 1 if s.step is None else s.step) for s in spans]
    if isinstance(key, slice) and not is_count(key.step):
        return call(np.arange, *bounds[0])
    real = [abs(bound) if is_count(bound) else bound for each in bounds for bound in each]
    dtype = common_dtype(0, *real)
    axes = [along(_grid_axis(*each, dtype), axis, len(spans)) for axis, each in enumerate(bounds)]
    if isinstance(key, slice):
        return axes[0]
    return tuple(axes) if which.sparse else np.stack(np.broadcast_arrays(*axes))


def is_count(step: Any) -> bool:
    """An imaginary step is a number of points."""
    return isinstance(step, complex | np.complexfloating)


def _grid_axis(start: Any, stop: Any, step: Any, dtype: np.dtype[Any]) -> Any:
    if is_count(step):
        length = as_extent(int(abs(step)))
        step = 1 if length == 1 else (stop - start) / float(abs(step) - 1)
    elif all(bound.__class__ is int for bound in (start, stop, step)) and (step := operator.index(step)) > 0:
        length = as_extent(stop - start).ceil_div(step)
    else:
        length = as_extent(math.ceil((stop - start) / (step * 1.0)))
    return (positions(length).astype(dtype) * step + start).astype(dtype)


def _define_frequencies(function: Callable[..., Any], *, half: bool) -> None:
    @implements(function)
    def frequencies(n: Any, d: Any = 1.0) -> Any:
        length = as_extent(n)
        index = positions(length // 2 + 1 if half else length)
        index = index if half else np.where(index < count((length + 1) // 2), index, index - count(length))
        return index * (1.0 / (from_extent(length) * d))


_define_frequencies(np.fft.fftfreq, half=False)
_define_frequencies(np.fft.rfftfreq, half=True)
