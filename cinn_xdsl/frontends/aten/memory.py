"""Between a tensor and its elements as they lie in memory. These views fold into the kernels."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.expr import ONE, ZERO, Expr, maximum, minimum, total
from cinn_xdsl.base.strides import Layout, inverse
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import Builder, shape_of
from cinn_xdsl.frontends.builder.axes import Span


def loaded(b: Builder, stored: SSAValue, order: Sequence[int]) -> SSAValue:
    return b.transpose(stored, inverse(order))


def stored(b: Builder, value: SSAValue, order: Sequence[int]) -> SSAValue:
    """What `loaded` made goes back as it came, so that no kernel copies it between two foreign ops."""
    if isinstance(op := value.owner, hlir.TransposeOp) and tuple(op.axes.data) == inverse(order):
        return op.operands[0]
    return b.transpose(value, order)


def span(layout: Layout, axes: Sequence[int] | None = None) -> Expr:
    """From the first element to the last, along `axes` or all."""
    chosen = layout.order if axes is None else axes
    return total((layout.sizes[axis] - 1) * layout.strides[axis] for axis in chosen) + 1


def is_nested(layout: Layout, ranges: Ranges) -> bool:
    """Whether each step along an axis passes all of the axes within it."""
    axes = _moving_axes(layout)
    fits = (ranges.holds(layout.strides[axis] - span(layout, axes[at + 1 :])) for at, axis in enumerate(axes))
    return all(fits) and all(ranges.holds(size - 1) for size in layout.sizes)


def strided(b: Builder, flat: SSAValue, layout: Layout) -> SSAValue:
    """The tensor whose elements are those of the vector `flat`, at the layout's offset and strides."""
    axes, sizes = _moving_axes(layout), layout.sizes
    if not is_nested(layout, b.ranges):
        index = b.extent(layout.offset)
        for axis in axes:
            steps = b.apply(hlir.MulOp, b.iota(sizes[axis]), b.extent(layout.strides[axis]))
            index = b.apply(
                hlir.AddOp, index, b.reshape(steps, [sizes[axis], *[ONE] * (len(sizes) - axis - 1)])
            )
        return b.broadcast(b.take(flat, index, 0), sizes)
    value = b.window(flat, {0: Span(layout.offset, 1, span(layout))})
    for at, axis in enumerate(axes):
        value = _with_length(b, value, sizes[axis] * layout.strides[axis])
        value = b.reshape(value, [*shape_of(value)[:at], sizes[axis], layout.strides[axis]])
    value = b.squeeze(_with_length(b, value, ONE), -1)
    value = b.transpose(value, sorted(range(len(axes)), key=axes.__getitem__))
    return b.broadcast(b.reshape(value, [n if axis in axes else ONE for axis, n in enumerate(sizes)]), sizes)


def _moving_axes(layout: Layout) -> list[int]:
    return [axis for axis in layout.order if layout.sizes[axis] != 1 and layout.strides[axis] != 0]


def _with_length(b: Builder, value: SSAValue, length: Expr) -> SSAValue:
    """Cut or pad the last axis. The padding is never read: it only makes whole rows."""
    *outer, old = shape_of(value)
    value = b.window(value, {len(outer): Span(ZERO, 1, b.ranges.simplify(minimum(old, length)))})
    none = [ZERO] * len(outer)
    return b.pad(value, [*none, ZERO], [*none, b.ranges.simplify(maximum(length - old, 0))])
