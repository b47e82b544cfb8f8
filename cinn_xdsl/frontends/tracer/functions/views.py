"""The functions that give a view of an array, or only ask about its type."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import normal_axis
from cinn_xdsl.frontends.tracer.array import Array, IndexMap
from cinn_xdsl.frontends.tracer.context import StandIn, builder, refusal
from cinn_xdsl.frontends.tracer.dispatch import expect_default, implements
from cinn_xdsl.frontends.tracer.integers import as_extent
from cinn_xdsl.frontends.tracer.number import from_extent
from cinn_xdsl.frontends.tracer.operands import as_array, as_axes, as_extents, as_operand, is_sequence, probe
from cinn_xdsl.frontends.tracer.strides import can_reshape


def _view(a: Any, index_map: IndexMap) -> Array:
    """A view, except that a scalar's stays a scalar while it has no axes."""
    array = as_array(a)
    view = array.viewed(index_map)
    return Array(view.value, scalar=True) if isinstance(a, np.generic) else view


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: str = "C") -> Array:
    expect_default("order", order, "C", "F")
    a, extents = as_array(a), as_extents(shape)
    if order == "F":
        return transpose(reshape(transpose(a), list(map(from_extent, extents[::-1]))))
    view = _view(a, partial(builder().reshape, shape=extents))
    if view.value is a.value or not isinstance(op := view.value.owner, hlir.ReshapeOp):
        return view
    return view if can_reshape(None, op) else a.view_or_copy(view, can_reshape(a.layout.strides, op))


@implements(np.ndarray.reshape)
def reshape_method(a: Array, /, *shape: Any, order: str = "C") -> Array:
    if not shape:
        raise CinnTypeError("reshape needs a shape")
    return reshape(a, shape[0] if len(shape) == 1 else shape, order)


@implements(np.ravel, np.ndarray.ravel)
def ravel(a: Any, order: str = "C") -> Array:
    expect_default("order", order, "C", "F")
    return reshape(as_array(a).contiguous(order), -1, order)


@implements(np.ndarray.flatten)
def flatten(a: Array, order: str = "C") -> Array:
    return Array(ravel(a, order).value)


@implements(np.ndarray.view)
def view_method(a: Array, dtype: Any = None) -> Array:
    if dtype is not None and dtype is not np.ndarray and a.dtype != dtype:
        raise refusal("cannot view an array as another dtype or class", "convert its values with astype")
    return _view(a, lambda value: value)


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Array:
    order = None if axes is None else as_axes(axes if is_sequence(axes) else [axes])
    return _view(a, partial(builder().transpose, axes=order))


@implements(np.ndarray.transpose)
def transpose_method(a: Array, /, *axes: Any) -> Array:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes, np.ndarray.swapaxes)
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Array:
    a = as_array(a)
    order, first, second = list(range(a.ndim)), normal_axis(axis1, a.ndim), normal_axis(axis2, a.ndim)
    order[first], order[second] = second, first
    return transpose(a, order)


@implements(np.matrix_transpose)
def matrix_transpose(x: Any, /) -> Array:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    return _view(a, partial(builder().moveaxis, source=as_axes(source), destination=as_axes(destination)))


@implements(np.squeeze, np.ndarray.squeeze)
def squeeze(a: Any, axis: Any = None) -> Array:
    return _view(a, partial(builder().squeeze, axes=as_axes(axis)))


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Array:
    return as_array(a).viewed(partial(builder().expand_dims, axes=as_axes(axis)))


def at_least(rank: int, a: Any) -> Array:
    a = as_array(a)
    return expand_dims(a, range(rank - a.ndim))


def _define_at_least(rank: int, function: Callable[..., Any]) -> None:
    @implements(function)
    def several(*arrays: Any) -> Array | tuple[Array, ...]:
        return at_least(rank, *arrays) if len(arrays) == 1 else tuple(at_least(rank, a) for a in arrays)


_define_at_least(1, np.atleast_1d)
_define_at_least(2, np.atleast_2d)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Array:
    b, extents = builder(), as_extents(shape)
    b.require(extents, f"cannot broadcast to the shape {tuple(extents)}, which has a negative extent")
    return as_array(array).viewed(partial(b.broadcast, shape=extents), writable=False)


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False) -> Array:
    b, x, sizes = builder(), as_array(x), as_extents(window_shape)
    axes = range(x.ndim) if axis is None else as_axes(axis if is_sequence(axis) else [axis])
    if len(axes) != len(sizes):
        raise CinnValueError(f"the window {tuple(sizes)} needs one extent for each of the axes {tuple(axes)}")

    def windows(value: SSAValue) -> SSAValue:
        # One at a time, since an axis may be repeated.
        for each, size in zip((normal_axis(each, x.ndim) for each in axes), sizes):
            extent = shape_of(value)[each]
            b.require([size, extent - size], f"a window of {size} does not fit axis {each}, of size {extent}")
            value = b.emit(hlir.WindowsOp(value, [each], [size], [1], [1]))
        return value

    return as_array(x).viewed(windows, writable=False)


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Array:
    m = as_array(m)
    view = m.viewed(partial(builder().flip, axes=as_axes(axis)))
    return view if m.ndim else Array(view.value, scalar=True)


@implements(np.flipud)
def flipud(m: Any) -> Array:
    return flip(m, 0)


@implements(np.fliplr)
def fliplr(m: Any) -> Array:
    return flip(m, 1)


def _define_split(function: Callable[..., Any], *, even: bool) -> None:
    @implements(function)
    def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Array]:
        b, a, cuts = builder(), as_array(ary), indices_or_sections
        if not is_sequence(cuts) and int(cuts) != cuts:
            raise CinnValueError(f"cannot split an array into {cuts} parts")
        sections, axis = [as_extent(cut) for cut in cuts] if is_sequence(cuts) else int(cuts), as_axes(axis)
        made: dict[SSAValue, list[SSAValue]] = {a.value: b.split(a.value, sections, axis, even=even)}

        def part(number: int, value: SSAValue) -> SSAValue:
            if value not in made:
                made[value] = b.split(value, sections, axis, even=even)
            return made[value][number]

        return [a.viewed(partial(part, number)) for number in range(len(made[a.value]))]


_define_split(np.split, even=True)
_define_split(np.array_split, even=False)


@implements(np.shape)
def shape(a: Any) -> tuple[Any, ...]:
    return as_array(a).shape


@implements(np.ndim)
def ndim(a: Any) -> int:
    return as_array(a).ndim


@implements(np.size)
def size(a: Any, axis: Any = None) -> Any:
    return from_extent(builder().count(as_array(a).value, as_axes(axis)))


@implements(np.broadcast_shapes)
def broadcast_shapes(*args: Any) -> tuple[Any, ...]:
    return tuple(map(from_extent, builder().broadcast_shapes(*(tuple(as_extents(arg)) for arg in args))))


def _define_query(function: Callable[..., Any]) -> None:
    @implements(function)
    def query(*args: Any) -> Any:
        return function(*(probe(as_operand(arg)) if isinstance(arg, StandIn) else arg for arg in args))


for _function in (np.result_type, np.iscomplexobj, np.isrealobj, np.can_cast, np.common_type):
    _define_query(_function)


@implements(np.iterable)
def iterable(y: Any) -> bool:
    return is_sequence(y)


@implements(np.isscalar)
def isscalar(element: Any) -> bool:
    return isinstance(element, int | float | np.generic)
