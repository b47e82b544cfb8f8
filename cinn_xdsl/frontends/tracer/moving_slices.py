"""Slices whose place is not known while tracing, such as `x[i:i + 3]` in a loop.

Python shortens a slice that leaves its axis. A shape cannot change, so that is an error here. One whose
length is not known either, such as `x[:i]`, is a mask.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ZERO, Expr, maximum
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import shape_of, splat_of
from cinn_xdsl.frontends.builder.axes import Span, count_steps, normal_axis
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, current
from cinn_xdsl.frontends.tracer.integers import as_extent
from cinn_xdsl.frontends.tracer.number import Number
from cinn_xdsl.frontends.tracer.operands import as_array, as_value
from cinn_xdsl.frontends.tracer.selection import same_value

_LEAVES = "a slice that moves leaves its axis, so its length would change"

_ARITHMETIC: dict[type, Callable[..., Expr]] = {
    hlir.AddOp: operator.add,
    hlir.SubOp: operator.sub,
    hlir.MulOp: operator.mul,
    hlir.NegOp: operator.neg,
}
# Past this many ops, an integer counts as an unknown of its own.
_MOST_DEPTH = 6


def position_in_loop(index: Expr, extent: Expr, axis: int) -> Span:
    """Where the sign of an index changes, only a remainder can be shown to stay inside the axis."""
    b, variables = builder(), current().loop_variables or ()
    span = b.position(index, extent, axis)
    if index.symbols.isdisjoint(variables) or b.ranges.holds(index) or b.ranges.holds(-index - 1):
        return span
    return Span(b.ranges.simplify(index % extent), 1, span.count)


def span_in_loop(start: Expr | None, stop: Expr | None, step: int, extent: Expr) -> Span | None:
    """For ends that depend on the variable of a loop."""
    b, variables = builder(), current().loop_variables or ()
    if start is None or stop is None or not step or start.symbols.isdisjoint(variables):
        return None
    start, stop = (end + extent if b.ranges.holds(-end - 1) else end for end in (start, stop))
    count = count_steps(stop - start, step, b.ranges)
    if not count.symbols.isdisjoint(variables):
        return None
    ends = start, start + (count - 1) * step
    inside = [stop, *ends, *(extent - 1 - end for end in ends)]
    b.require(
        [each if b.ranges.holds(count - 1) else maximum(each, -count) for each in inside],
        _LEAVES,
        "IndexError",
    )
    return Span(start, step, count)


def positions_at_run_time(item: slice, step: int) -> SSAValue | None:
    """For ends that only the running program knows, but whose difference is known."""
    ends = item.start, item.stop
    if not step or any(end is None for end in ends) or not any(map(_is_computed, ends)):
        return None
    b, unknowns = builder(), dict[SSAValue, str]()
    start, stop = (as_value(as_array(end), DType.i64) for end in ends)
    length = as_polynomial(stop, unknowns) - as_polynomial(start, unknowns)
    if not length.symbols.isdisjoint(unknowns.values()):
        arguments = {name: value for value, name in unknowns.items() if name in length.symbols}
        numbers = {name: _argument(value) for name, value in arguments.items()}
        if any(number is None for number in numbers.values()):
            return None
        length = length.substitute({name: as_extent(number) for name, number in numbers.items()})
    count = count_steps(length, step, b.ranges)
    positions = b.apply(hlir.AddOp, b.apply(hlir.MulOp, b.iota(count), step), start)
    # The lookup checks the range, and counts from the end. But both ends must count from the same one.
    agree = b.apply(hlir.EqualOp, b.apply(hlir.LessOp, start, 0), b.apply(hlir.LessOp, stop, 0))
    return b.emit(hlir.CheckOp(positions, b.broadcast(agree, [count]), "IndexError", _LEAVES))


def mask_of_slice(item: slice, extent: Expr) -> SSAValue | None:
    """Which positions it takes, if only the running program knows how many."""
    ends, variables = (item.start, item.stop), current().loop_variables or ()
    if not (variables or any(map(_is_computed, ends))):
        return None
    if (step := 1 if item.step is None else operator.index(item.step)) < 1:
        return None
    if positions_at_run_time(item, step) is not None:
        return None
    if not any(map(_is_data, ends)):
        first, last = (None if end is None else as_extent(end) for end in ends)
        moves = any(end is not None and not end.symbols.isdisjoint(variables) for end in (first, last))
        if not moves or span_in_loop(first, last, step, extent):
            return None
    b = builder()
    positions: Any = Array(b.iota(extent))

    def from_the_front(end: Any) -> Any:
        given: Any = as_array(end, np.int64) if _is_data(end) else Array(b.extent(as_extent(end)))
        return np.where(given < 0, np.maximum(given + Array(b.extent(extent)), 0), given)

    start = 0 if item.start is None else from_the_front(item.start)
    taken = (positions >= start) & ((positions - start) % step == 0)
    return as_array(taken if item.stop is None else taken & (positions < from_the_front(item.stop))).value


def rolled(value: SSAValue, shift: Any, axis: int) -> SSAValue:
    """`np.roll` along one axis. With a shift that moves, its two slices would change their lengths."""
    b, variables = builder(), current().loop_variables or ()
    if not _is_computed(shift) and (extent := as_extent(shift)).symbols.isdisjoint(variables):
        return b.roll(value, extent, axis)
    length = shape_of(value)[normal_axis(axis, len(shape_of(value)))]
    sources = b.apply(hlir.SubOp, b.iota(length), as_value(as_array(shift), DType.i64))
    return b.take(value, b.apply(hlir.ModOp, sources, b.extent(length)), axis)


def _is_computed(end: Any) -> bool:
    if type(end) is Array:
        return (
            not end.ndim and end.dtype.kind in "iu" and current().evaluate(end.value, may_guard=False) is None
        )
    return type(end) is Number and end.kind is int and end.expr is None and end.known is None


def _is_data(end: Any) -> bool:
    """Whether it is computed, and no guard can keep it fixed."""
    return _is_computed(end) and (type(end) is Number or end.concrete() is None)


def _argument(value: SSAValue) -> Number | None:
    input = current().inputs.get(value)
    return None if input is None or input.number is None else Number(int, value, input.name, input.number)


def as_polynomial(
    value: SSAValue, unknowns: dict[SSAValue, str], at: Expr = ZERO, depth: int = _MOST_DEPTH
) -> Expr:
    """An integer, or the element `at` of the positions of a slice. It adds to `unknowns`."""
    op = value.owner
    if (number := splat_of(value)) is not None:
        return Expr.of(int(number))
    if isinstance(op, hlir.CheckOp | hlir.BroadcastOp | hlir.ReshapeOp):
        return as_polynomial(op.input, unknowns, at, depth)
    if isinstance(op, hlir.IotaOp):
        return at
    if isinstance(op, hlir.ExtentOp):
        return op.value.data
    if depth and isinstance(op, hlir.CastOp) and op.operand_dtype.kind in "iu" and op.type.dtype.bytes == 8:
        return as_polynomial(op.input, unknowns, at, depth - 1)
    if depth and isinstance(op, hlir.ElementwiseOp) and type(op) in _ARITHMETIC:
        return _ARITHMETIC[type(op)](*(as_polynomial(each, unknowns, at, depth - 1) for each in op.operands))
    # No symbol can have such a name.
    twin = next((each for each in unknowns if same_value(each, value)), value)
    return Expr.of(unknowns.setdefault(twin, f"#{len(unknowns)}"))
