"""Slices whose starts follow no formula, such as random batches. A table has the starts, so they gather."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.ir import SSAValue

from cinn_xdsl.base.expr import ONE, ZERO
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import Builder, shape_of
from cinn_xdsl.frontends.builder.axes import Span, replaced


def can_jump(op: hlir.SliceOp | hlir.UpdateSliceOp, axes: Sequence[int]) -> bool:
    """A scatter has one axis, and takes the whole of the others."""
    if isinstance(op, hlir.SliceOp):
        return True
    others = zip(shape_of(op.input), shape_of(op.update), op.steps.data)
    is_whole = (axis in axes or (old == new and step == 1) for axis, (old, new, step) in enumerate(others))
    return len(axes) == 1 and all(is_whole)


def jumping(b: Builder, op: hlir.SliceOp | hlir.UpdateSliceOp, offsets: Mapping[int, SSAValue]) -> SSAValue:
    """What `op` would give if each of the `offsets`, an i64 of rank 0, were added to its start."""
    counts = shape_of(op.result if isinstance(op, hlir.SliceOp) else op.update)
    spans = dict(enumerate(map(Span, op.starts.data, op.steps.data, counts)))
    positions = {}
    for axis, offset in offsets.items():
        span = spans.pop(axis)
        first = offset if span.start == ZERO else b.apply(hlir.AddOp, offset, b.extent(span.start))
        # The builder's own broadcast would take the stand-in for a table to be a plain constant.
        spread = b.emit(hlir.BroadcastOp(first, [span.count]))
        positions[axis] = b.apply(hlir.AddOp, b.apply(hlir.MulOp, b.iota(span.count), span.step), spread)
    if isinstance(op, hlir.UpdateSliceOp):
        ((axis, indices),) = positions.items()
        indices = b.reshape(indices, replaced((ONE,) * len(counts), axis, counts[axis]))
        return b.scatter(op.input, indices, op.update, axis)
    value = b.window(op.input, spans)
    for axis, indices in positions.items():
        value = b.take(value, indices, axis)
    return value
