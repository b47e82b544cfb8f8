"""`a[key]`, `a[key] = value` and `ufunc.at(a, key, value)`, for any key. This is where masks come in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import ZERO, Expr, minimum
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import describe, replaced
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import StandIn, builder, current, refusal
from cinn_xdsl.frontends.tracer.dispatch import call, name_of
from cinn_xdsl.frontends.tracer.functions import indexing
from cinn_xdsl.frontends.tracer.functions.masks import Aligned, NeedsElements, nonzero, takes_selections
from cinn_xdsl.frontends.tracer.keys import (
    Key,
    axes_taken,
    is_mask,
    items_of,
    key_of,
    picks_are_adjacent,
    spelled_out,
)
from cinn_xdsl.frontends.tracer.moving_slices import mask_of_slice
from cinn_xdsl.frontends.tracer.operands import as_array, as_value
from cinn_xdsl.frontends.tracer.overlaps import expect_in_step
from cinn_xdsl.frontends.tracer.selection import Selection, same_value
from cinn_xdsl.frontends.tracer.write_through import limited_to


class _Picked(NamedTuple):
    """A key with indices that a mask selects. Each of the others is made 0."""

    key: Key
    indices: Aligned

    def selection(self, full: Array) -> Selection:
        rank = max(index.ndim for index in self.key.arrays.values())
        return self.indices.selection(full, full.ndim - self.key.first - rank)


def _resolved(a: Array, key: Any) -> Key | Selection | _Picked:
    """The cheapest form of `a[key]`. A `Selection` has a view of `a`."""
    items = items_of(key)
    if any(isinstance(item, Selection) and is_mask(item) for item in items):
        raise NeedsElements
    if not any(is_mask(item) or isinstance(item, Selection) for item in items):
        sliced = _sliced(a, items)
        return key_of(items, a.type.shape) if sliced is None else sliced
    items = _with_checked_masks(a, items)
    arrays = [item for item in items if isinstance(item, Array | Selection)]
    arrays = [item for item in arrays if is_mask(item) or not item.is_scalar]
    if len(arrays) == 1 and is_mask(arrays[0]):
        return _masked_view(a, items, arrays[0])
    if any(is_mask(item) and not item.ndim for item in items):
        raise refusal("cannot index with True or False beside an array", "use None for the new axis")
    items = [part for item in items for part in (nonzero(item) if is_mask(item) else [item])]
    places = [at for at, item in enumerate(items) if isinstance(item, Array | Selection)]
    try:
        aligned = Aligned([items[at] for at in places])
    except NeedsElements:
        return key_of([i.gather() if isinstance(i, Selection) else i for i in items], a.type.shape)
    for at, index in zip(places, aligned.operands):
        if isinstance(items[at], Selection):
            items[at] = Array(builder().select(aligned.spread_mask, index.value, 0))
        elif index.ndim:
            items[at] = index
    return _Picked(key_of(items, a.type.shape), aligned)


def _sliced(a: Array, items: Sequence[Any]) -> Selection | None:
    """The view that a slice gives whose length only the running program knows."""
    ends = (end for item in items if type(item) is slice for end in (item.start, item.stop))
    if not any(isinstance(end, StandIn) for end in ends):
        return None
    if not all(item.is_scalar for item in items if isinstance(item, Array)):
        return None
    spelled = spelled_out(items, a.ndim)
    for at, extent in zip(_places(spelled), a.type.shape):
        if isinstance(spelled[at], slice) and (mask := mask_of_slice(spelled[at], extent)) is not None:
            view = indexing.read(a, key_of([*spelled[:at], slice(None), *spelled[at + 1 :]], a.type.shape))
            axis = _axes_left(spelled[:at])
            spread = builder().expand_dims(mask, range(1, view.ndim - axis))
            return Selection(view.viewed(limited_to(spread)), mask, axis)
    return None


def _places(spelled: Sequence[Any]) -> list[int]:
    """Where the item for each axis is."""
    return [at for at, item in enumerate(spelled) if item is not None]


def _is_basic(key: Any) -> bool:
    return not any(is_mask(item) or isinstance(item, Selection) for item in items_of(key))


def _axes_left(items: Sequence[Any]) -> int:
    return sum(item is None or isinstance(item, slice) for item in items)


def _with_checked_masks(a: Array, items: Sequence[Any]) -> list[Any]:
    """With each mask spelled in the extents of `a`, and with a mask for all the results of one `nonzero`."""
    b, rest, found, axis = builder(), list(items), [], 0
    unnamed = sum(map(axes_taken, spelled_out(items, a.ndim))) - sum(map(axes_taken, items))
    while rest:
        item, count = rest[0], 1
        if isinstance(item, Selection) and item.position_along == 0:
            shape = shape_of(item.mask)
            given = [(each.mask, each.position_along) for each in rest if isinstance(each, Selection)]
            is_whole = all(isinstance(each, Selection) for each in rest[: len(shape)])
            is_whole &= given == [(item.mask, at) for at in range(len(shape))]
            if is_whole and a.type.shape[axis : axis + len(shape)] == shape:
                item, count = Array(item.mask), len(shape)
        if is_mask(item):
            extents = a.type.shape[axis : axis + item.ndim]
            message = f"a mask of shape {describe(item.type.shape)} cannot index axes {describe(extents)}"
            differences = [given - extent for given, extent in zip(item.type.shape, extents)]
            b.require([*differences, *(-each for each in differences)], message, "IndexError")
            item = Array(b.conform(item.value, extents, message))
        found.append(item)
        axis += unnamed if item is ... else axes_taken(item)
        del rest[:count]
    return found


def _masked_view(a: Array, items: Sequence[Any], mask: Any) -> Selection:
    spelled = spelled_out(items, a.ndim)
    at = next(at for at, item in enumerate(spelled) if item is mask)
    axis = _axes_left(spelled[:at])
    rest = [*spelled[:at], *[slice(None)] * mask.ndim, *spelled[at + 1 :], ...]
    view = indexing.read(a, key_of(rest, a.type.shape))
    if picks_are_adjacent(items):
        return Selection(view, mask.value, axis)
    moved = range(axis, axis + mask.ndim)
    return Selection(
        view.viewed(lambda value: builder().moveaxis(value, moved, range(len(moved)))), mask.value
    )


def _within(selection: Selection, items: Sequence[Any]) -> Selection:
    """`x[mask][key]`, where the key leaves the selected axis whole, or selects from it again."""
    spelled, flat = spelled_out(items, selection.ndim), selection.flat_view()
    at = _places(spelled)[selection.axis]
    chosen, spelled[at] = spelled[at], slice(None)
    if any(is_mask(item) or isinstance(item, Selection) for item in spelled):
        raise NeedsElements
    key = key_of(spelled, flat.type.shape)
    axis = _axes_left(spelled[:at])
    if key.arrays and key.first <= axis:
        axis += max(index.ndim for index in key.arrays.values())
    found = selection.of_flat(indexing.read(flat, key), axis)
    if isinstance(chosen, slice) and all(end is None for end in (chosen.start, chosen.stop, chosen.step)):
        return found
    is_mask_of_same = isinstance(chosen, Selection) and is_mask(chosen) and chosen.ndim == 1
    if at or key.arrays or not is_mask_of_same or not same_value(chosen.mask, selection.mask):
        raise NeedsElements
    return Selection(found.full, builder().apply(hlir.AndOp, selection.mask, chosen.full.value))


def _at_position(a: Any, key: Any) -> tuple[Any, Any]:
    """Of `x[mask][0]`, the same as an index into all the elements. Any other stays as it is."""
    if not isinstance(a, Selection) or any(map(is_mask, items := items_of(key))):
        return a, key
    spelled = spelled_out(items, a.ndim)
    turn = spelled[at := _places(spelled)[a.axis]]
    if not isinstance(turn, Expr) and not (isinstance(turn, Array) and turn.is_scalar):
        return a, key
    if current().evaluate(a.mask, may_guard=False) is not None:
        raise NeedsElements
    b = builder()
    given: Any = Array(b.extent(turn)) if isinstance(turn, Expr) else turn.astype(np.int64)
    mask: Any = Array(b.ravel(a.mask))
    count = mask.sum()
    turn = call(np.where, given < 0, given + count, given)
    position, is_inside = (mask.cumsum() <= turn).sum(), (turn >= 0) & (turn < count)
    message = "the index is out of bounds for the selected elements"
    spelled[at] = Array(
        b.emit(hlir.CheckOp(position.value, is_inside.value, "IndexError", message)), scalar=True
    )
    return a.flat_view(), (*spelled, *[...] * any(item is ... for item in items))


def _target(a: Array | Selection, key: Any, *, writes: bool = False) -> Key | Selection | _Picked:
    if isinstance(a, Array):
        return _resolved(a, key)
    items = items_of(key)
    if any(is_mask(item) and item.ndim != 1 for item in items):
        raise NeedsElements
    if (found := _within(a, items)).full.memory is not a.full.memory and writes:
        raise NeedsElements
    return found


@takes_selections(np.ndarray.__getitem__)
def getitem(a: Any, key: Any) -> Array | Selection:
    a, key = _at_position(a, key)
    found = _target(a, key)
    if isinstance(found, Key):
        return indexing.read(a, found)
    if isinstance(found, _Picked):
        return found.selection(indexing.read(a, found.key))
    is_view = found.mask is a.mask if isinstance(a, Selection) else _is_basic(key)
    return found if is_view else Selection(Array(found.full.value), found.mask, found.axis)


@takes_selections(np.ndarray.__setitem__)
def setitem(a: Any, key: Any, value: Any) -> None:
    a, key = _at_position(a, key)
    found = _target(a, key, writes=True)
    if isinstance(found, Key):
        indexing.write(a, found, value)
    elif isinstance(found, _Picked):
        _scatter_picked(a, found, value, None)
    else:
        found.full.expect_writable()
        if isinstance(value, Array | Selection) and (isinstance(a, Selection) or _is_basic(key)):
            expect_in_step(found.full, value.full if isinstance(value, Selection) else value)
        _write_selected(found, value)


def _values_for(target: Selection, value: Any) -> SSAValue:
    """The right side of an assignment, with an element for each of those of `target.full`."""
    if not isinstance(value, Selection):
        value = indexing.assigned(value, target.dtype)
        at = value.ndim - (target.ndim - target.axis)
        if at >= 0 and value.type.shape[at] != 1:
            value = _dealt_out(value.value, at, target)
    _, update = Aligned([target, value]).operands
    return indexing.fitted(as_value(update, target.full.type.dtype), target.full.type.shape)


def _dealt_out(values: SSAValue, axis: int, target: Selection) -> Selection:
    """The values along `axis` go to the selected places in turn."""
    b, length = builder(), shape_of(values)[axis]
    ones = b.cast(b.ravel(target.mask), DType.i64)
    # The places that are not selected need a value too, even if none is given.
    none = (ZERO,) * len(shape_of(values))
    values = b.pad(values, none, replaced(none, axis, b.ranges.simplify(1 - minimum(length, 1))))
    turn = b.apply(
        hlir.MinOp, b.scan(hlir.SumOp, ones, 0, exclusive=True), b.extent(shape_of(values)[axis] - 1)
    )
    matches = b.apply(hlir.EqualOp, b.reduce(hlir.SumOp, ones), b.extent(length))
    fits = b.apply(hlir.OrOp, matches, b.apply(hlir.EqualOp, b.extent(length), 1))
    turn = b.check(turn, fits, f"cannot assign {length} values to another number of selected elements")
    return target.of_flat(Array(b.take(values, turn, axis)), axis)


def _write_selected(target: Selection, value: Any) -> None:
    mask = Aligned([target]).spread_mask
    target.full.write(builder().select(mask, _values_for(target, value), target.full.value))


def _scatter_picked(a: Array, picked: _Picked, value: Any, combine: str | None) -> None:
    a.expect_writable()
    updates = _values_for(picked.selection(indexing.read(a, picked.key)), value)
    indexing.scatter(a, picked.key, updates, combine, picked.indices.spread_mask)


_COMBINERS: dict[np.ufunc, str] = {
    **{np.add: "add", np.subtract: "add", np.multiply: "mul", np.minimum: "min", np.maximum: "max"},
    **{np.logical_or: "max", np.logical_and: "min", np.bitwise_or: "max", np.bitwise_and: "min"},
}


def _steps(ufunc: np.ufunc, dtype: np.dtype[Any], given: Any) -> Any:
    """The operand in the array's dtype, if that changes no more than its rounding."""
    loop = ufunc.resolve_dtypes((dtype, given.dtype, None))[-1]
    is_bitwise = "_" in ufunc.__name__
    converts = {loop.kind, dtype.kind} <= set("iu") or loop.kind == dtype.kind
    if ufunc not in _COMBINERS or not converts or (is_bitwise and dtype.kind != "b"):
        raise refusal(
            f"{name_of(ufunc)}.at of {given.dtype} into {dtype} is not supported with an array of indices",
            "use add, subtract, multiply, minimum or maximum, with values of the array's dtype",
        )
    converted = given.astype(dtype)
    if ufunc in (np.minimum, np.maximum) and loop != dtype and dtype.kind != "f":
        # A sum wraps alike in any dtype, but a comparison does not.
        fits, message = call(np.all, converted == given), f"a value does not fit {dtype}"
        converted = converted | Array(builder().check(as_array(0, dtype).value, fits.value, message))
    return -converted if ufunc is np.subtract else converted


def _define_at(ufunc: np.ufunc) -> None:
    @takes_selections(ufunc.at)
    def at(a: Any, indices: Any, b: Any = None, /) -> None:
        if (b is None) != (ufunc.nin == 1):
            raise CinnValueError(f"{name_of(ufunc)}.at takes {ufunc.nin + 1} arguments")
        a = a if isinstance(a, Selection) else as_array(a)
        operands = [] if b is None else [b if isinstance(b, Selection) else as_array(b)]
        found = _target(a, indices, writes=True)
        if isinstance(found, Selection) or (isinstance(found, Key) and not found.arrays):
            # No element comes twice.
            if isinstance(found, Selection) and operands:
                whole = Selection(found.full.astype(operands[0].dtype), found.mask, found.axis)
                operands = [Selection(Array(_values_for(whole, operands[0])), found.mask, found.axis)]
            setitem(a, indices, call(ufunc, getitem(a, indices), *operands))
        elif not operands:
            raise refusal(f"{name_of(ufunc)}.at is not supported with an array of indices", "use a mask")
        elif isinstance(found, _Picked):
            _scatter_picked(a, found, _steps(ufunc, a.dtype, *operands), _COMBINERS.get(ufunc))
        else:
            a.expect_writable()
            updates = as_array(_steps(ufunc, a.dtype, *operands)).value
            indexing.scatter(a, found, updates, _COMBINERS[ufunc])


for _ufunc in {each for each in vars(np).values() if isinstance(each, np.ufunc)}:
    if _ufunc.signature is None and _ufunc.nout == 1:
        _define_at(_ufunc)
