"""`np.pad`. NumPy runs the modes that have no formula here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.frontends.builder import PAD_MODES
from cinn_xdsl.frontends.builder.axes import normal_axis, replaced
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import implements
from cinn_xdsl.frontends.tracer.functions.foreign import Data, run_in_numpy
from cinn_xdsl.frontends.tracer.integers import as_extent
from cinn_xdsl.frontends.tracer.operands import as_array, as_operand, as_value, is_sequence

_STATISTICS: dict[str, Callable[..., Any]] = {"maximum": np.max, "minimum": np.min, "mean": np.mean}


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Any:
    b, a = builder(), as_array(array)
    if isinstance(pad_width, dict):
        given = {normal_axis(axis, a.ndim): _pairs(width, 1)[0] for axis, width in pad_width.items()}
        pad_width = [given.get(axis, (0, 0)) for axis in range(a.ndim)]
    pairs = _pairs(pad_width, a.ndim)
    widths = [list(map(as_extent, pair)) for pair in pairs]
    low, high = [pair[0] for pair in widths], [pair[1] for pair in widths]
    if mode in ("reflect", "symmetric") and kwargs.get("reflect_type") == "even":
        del kwargs["reflect_type"]
    if not kwargs and (mode in PAD_MODES or mode == "empty"):
        return Array(b.pad(a.value, low, high, "constant" if mode == "empty" else mode))
    if mode == "constant" and kwargs.keys() == {"constant_values"}:
        return _with_constants(a, widths, kwargs["constant_values"])
    b.require(low + high, f"the widths {pad_width} must not be negative")
    if not kwargs and mode in _STATISTICS:
        return _with_statistics(a, widths, _STATISTICS[mode])
    options = {name: Data(value) if name == "end_values" else value for name, value in kwargs.items()}
    shape = tuple(extent + sum(pair, ZERO) for extent, pair in zip(a.type.shape, widths))
    return run_in_numpy("numpy.pad", [Data(a), pairs or 0, mode], options, lambda: [shape])


def _with_constants(a: Array, widths: Sequence[Sequence[Expr]], constants: Any) -> Array:
    b, made = builder(), dict[int, SSAValue]()
    items = [item for pair in _pairs(constants, a.ndim) for item in pair]
    for item in items:
        if id(item) not in made:
            made[id(item)] = as_value(as_array(as_operand(item)), a.type.dtype)
    if len(made) == 1:
        low, high = zip(*widths)
        return Array(b.pad(a.value, low, high, fill=made[id(items[0])]))
    # A later axis decides the corners.
    value, none = a.value, [ZERO] * a.ndim
    for axis in range(a.ndim):
        before, after = ([*none[:axis], width, *none[axis + 1 :]] for width in widths[axis])
        value = b.pad(value, before, none, fill=made[id(items[2 * axis])])
        value = b.pad(value, none, after, fill=made[id(items[2 * axis + 1])])
    return Array(value)


def _with_statistics(a: Array, widths: Sequence[Sequence[Expr]], statistic: Callable[..., Any]) -> Array:
    b = builder()
    for axis, pair in enumerate(widths):
        if any(width != 0 for width in pair):
            b.require([a.type.shape[axis] - 1], f"cannot extend the empty axis {axis} by a statistic")
            found = statistic(a, axis, keepdims=True)
            fill = as_value(np.round(found) if a.dtype.kind in "iu" else found, a.type.dtype)
            before, after = (b.broadcast(fill, replaced(a.type.shape, axis, width)) for width in pair)
            a = Array(b.concat([before, a.value, after], axis))
    return Array(a.value)


def _pairs(value: Any, rank: int) -> list[tuple[Any, Any]]:
    """What comes before and after each axis: `value`, broadcast to the shape `(rank, 2)`."""

    def stretched(items: Any, length: int) -> list[Any]:
        items = list(items) if is_sequence(items) else [items]
        if len(items) not in (1, length):
            raise CinnValueError(f"np.pad cannot broadcast {value} to the shape ({rank}, 2)")
        return list(items) * (length if len(items) == 1 else 1)

    rows = list(value) if is_sequence(value) else [value]
    rows = rows if any(map(is_sequence, rows)) else [rows]
    return [(first, second) for first, second in stretched([stretched(row, 2) for row in rows], rank)]
