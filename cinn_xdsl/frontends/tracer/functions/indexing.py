"""Reads and writes by integers, slices and arrays of integers."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnIndexError, CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import ONE, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import Shape, describe, normal_axis
from cinn_xdsl.frontends.tracer import strides
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import expect_default, implements
from cinn_xdsl.frontends.tracer.keys import Key, Lookup, checked_position
from cinn_xdsl.frontends.tracer.operands import as_array, as_operand, as_value
from cinn_xdsl.frontends.tracer.orders import is_in_c_order
from cinn_xdsl.frontends.tracer.overlaps import as_copied


def read(a: Array, key: Key) -> Array:
    view = a.viewed(key.window)
    if key.gives_view:
        return view.viewed(Lookup(key)) if key.arrays else view
    result = Array(Lookup(key)(view.value) if key.arrays else view.value, scalar=not key.has_ellipsis)
    if result.ndim > 1:
        # In memory, NumPy puts the arrays' axes first.
        sources = [view, *key.arrays.values()]
        inputs = frozenset().union(*(source.layout.inputs for source in sources))
        is_plain = not key.first and all(map(is_in_c_order, sources))
        result.lay_out(result.layout._replace(inputs=inputs) if is_plain else strides.UNKNOWN)
    return result


def assigned(value: Any, dtype: np.dtype[Any]) -> Array:
    """What an assignment makes of its right side. Any cast will do, but a Python number must fit."""
    if isinstance(value, list | tuple):
        return as_array(value, dtype)
    return Array(as_value(as_operand(value), DType.of(dtype)))


def fitted(value: SSAValue, shape: Shape) -> SSAValue:
    """An assignment broadcasts, and also drops axes of one element from the front."""
    b, given = builder(), shape_of(value)
    extra = max(len(given) - len(shape), 0)
    message = f"cannot assign an array of shape {describe(given)} to elements of shape {describe(shape)}"
    value = b.conform(value, (*[ONE] * extra, *given[extra:]), message)
    return b.broadcast(b.reshape(value, given[extra:]), shape)


def write(a: Array, key: Key, value: Any) -> None:
    a.expect_writable()
    # The end of `a[1:] += x`, which has already written through this view.
    is_own = key.gives_view and isinstance(value, Array) and value.memory is a.memory
    if is_own and value.is_view(a, key.window, *([Lookup(key)] if key.arrays else [])):
        return
    update = assigned(value, a.dtype).value
    if key.is_element and shape_of(update):
        raise CinnValueError(f"cannot set one element to an array of shape {describe(shape_of(update))}")
    if key.arrays and not key.gives_view:
        scatter(a, key, update)
    else:
        view = read(a, key) if key.gives_view else a.viewed(key.window)
        view.write(as_copied(view, value, fitted(update, view.type.shape)))


def scatter(
    a: Array, key: Key, updates: SSAValue, combine: str | None = None, where: SSAValue | None = None
) -> None:
    """Write in order, at those of the key's indices for which `where` is true."""
    b, view, lookup = builder(), a.viewed(key.window), Lookup(key)
    rows, index, axis = lookup.merged(view.value), lookup.index, lookup.axis
    extent, count = shape_of(rows)[axis], product(shape_of(index))
    updates = b.reshape(fitted(updates, lookup.shape), [*lookup.before, count, *lookup.after])
    if where is not None:
        # The other updates go to a row of their own.
        index = b.select(where, checked_position(index, extent), b.extent(extent))
        spare = [int(at == axis) for at in range(len(shape_of(rows)))]
        rows = b.pad(rows, [0] * len(spare), spare)
    index = b.reshape(index, [*[ONE] * axis, count, *[ONE] * len(lookup.after)])
    rows = b.scatter(rows, index, updates, axis, combine)
    view.write(lookup.unmerged(rows if where is None else b.slice(rows, axis, 0, -1)))


@implements(np.take, np.ndarray.take)
def take(a: Any, indices: Any, axis: Any = None, out: None = None, mode: str = "raise") -> Array:
    expect_default("out", out, None)
    b, value = builder(), as_array(a).value
    index = as_array(indices, None if isinstance(indices, Array | np.ndarray) else int)
    if index.type.dtype.kind == "f":
        raise CinnTypeError(f"np.take needs indices that are integers, not {index.dtype}")
    value = b.ravel(value) if axis is None or not shape_of(value) else value
    axis, positions = normal_axis(axis or 0, len(shape_of(value))), as_value(index, DType.i64)
    extent = shape_of(value)[axis]
    if mode == "wrap":
        positions = b.apply(hlir.ModOp, positions, b.extent(extent))
    elif mode == "clip":
        positions = b.apply(hlir.MinOp, b.apply(hlir.MaxOp, positions, 0), b.extent(extent - 1))
    elif mode != "raise":
        raise CinnValueError(f"the mode of np.take must be 'raise', 'wrap' or 'clip', not {mode!r}")
    return Array(b.take(value, positions, axis), scalar=True)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Array:
    b, value, index = builder(), as_array(arr).value, as_array(indices)
    if index.type.dtype.kind not in "iu":
        raise CinnIndexError(f"np.take_along_axis needs indices that are integers, not {index.dtype}")
    if axis is None:
        value, axis = b.ravel(value), 0
    return Array(b.take_along_axis(value, index.value, operator.index(axis)))
