"""Keeps tensors in the layout that a convolution gives them, for as long as the ops after it do not mind.

    relu(transpose(conv(x, w)))    becomes    transpose(relu(conv(x, w)))

Each transposition sinks in this way until it meets the next convolution's own, and the two cancel.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir.loops import ops_within
from cinn_xdsl.dialects.module import entry_function
from cinn_xdsl.dialects.retyping import adopt_tensor_types
from cinn_xdsl.frontends.builder import Builder, shape_of
from cinn_xdsl.passes.base import Rewriter

_T = TypeVar("_T")
Order = Sequence[int]
"""The axes of a tensor, in the order in which they lie in memory."""


@dataclass(frozen=True)
class HlirCarryLayouts(ModulePass):
    """Run the ops between convolutions channels-last, so that no transposition is left between them."""

    name = "hlir-carry-layouts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops = list(ops_within(entry_function(op).body.block))
        if not any(isinstance(inner, hlir.ConvOp) for inner in ops):
            return
        adopt_tensor_types(op)
        carried: dict[SSAValue, Order] = {}
        for inner in ops:
            order = next((carried[value] for value in inner.operands if value in carried), None)
            rule = next((rule for kind, rule in _RULES.items() if isinstance(inner, kind)), None)
            if isinstance(inner, hlir.TransposeOp) and isinstance(inner.input.owner, hlir.ConvOp):
                carried[inner.result] = _inverse(inner.axes.data)
            elif order is not None and rule is not None:
                rewriter = Rewriter(inner)
                b = Builder(rewriter.insert)
                if (moved := rule(b, inner, order)) is not None:
                    value, order = moved
                    rewriter.replace_with(result := b.transpose(value, _inverse(order)))
                    if result is not value:
                        carried[result] = order


def _inverse(order: Order) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def _permuted(items: Sequence[_T], order: Order) -> list[_T]:
    return [items[axis] for axis in order]


def _laid_out(b: Builder, value: SSAValue, order: Order) -> SSAValue:
    """`value` with its axes in `order`."""
    op, shape = value.owner, _permuted(shape_of(value), order)
    if isinstance(op, hlir.TransposeOp):
        return b.transpose(op.input, _permuted(op.axes.data, order))
    if isinstance(op, hlir.BroadcastOp):
        source = b.expand_dims(op.input, range(len(order) - op.source.rank))
        return b.broadcast(_laid_out(b, source, order), shape)
    return b.transpose(value, order)


_Moved = tuple[SSAValue, Order] | None


def _elementwise(b: Builder, op: hlir.ElementwiseOp, order: Order) -> _Moved:
    operands = [_laid_out(b, operand, order) for operand in op.operands]
    result = hlir.TensorType.of(op.type.dtype, _permuted(op.type.shape, order))
    return b.emit(type(op).create(operands=operands, result_types=[result])), order


def _transpose(b: Builder, op: hlir.TransposeOp, order: Order) -> _Moved:
    return _laid_out(b, op.input, order), _permuted(_inverse(op.axes.data), order)


def _concat(b: Builder, op: hlir.ConcatOp, order: Order) -> _Moved:
    pieces = [_laid_out(b, piece, order) for piece in op.inputs]
    return b.emit(hlir.ConcatOp(pieces, order.index(op.axis.data))), order


def _pad(b: Builder, op: hlir.PadOp, order: Order) -> _Moved:
    low, high = _permuted(op.low.data, order), _permuted(op.high.data, order)
    return b.emit(hlir.PadOp(_laid_out(b, op.input, order), op.value, low, high)), order


def _slice(b: Builder, op: hlir.SliceOp, order: Order) -> _Moved:
    starts, steps = _permuted(op.starts.data, order), _permuted(op.steps.data, order)
    shape = _permuted(op.type.shape, order)
    return b.emit(hlir.SliceOp(_laid_out(b, op.input, order), starts, steps, shape)), order


def _gather(b: Builder, op: hlir.GatherOp, order: Order) -> _Moved:
    source, indices = (_laid_out(b, operand, order) for operand in op.operands)
    return b.emit(hlir.GatherOp(source, indices, order.index(op.axis.data))), order


def _windows(b: Builder, op: hlir.WindowsOp, order: Order) -> _Moved:
    source, axes = _laid_out(b, op.input, order), [order.index(axis) for axis in op.axes.data]
    windows = hlir.WindowsOp(source, axes, op.sizes, op.strides.data, op.dilations.data)
    return b.emit(windows), [*order, *range(len(order), op.type.rank)]


def _reduce(b: Builder, op: hlir.ReduceOp, order: Order) -> _Moved:
    axes = [order.index(axis) for axis in op.axes.data]
    # A position within several axes depends on their order.
    if isinstance(op, hlir.ArgReduceOp) and axes != sorted(axes):
        return None
    source, kept = _laid_out(b, op.input, order), [axis for axis in order if axis not in op.axes.data]
    new = (
        hlir.VarianceOp(source, axes, op.ddof.data)
        if isinstance(op, hlir.VarianceOp)
        else type(op)(source, axes)
    )
    return b.emit(new), [sorted(kept).index(axis) for axis in kept]


def _reshape(b: Builder, op: hlir.ReshapeOp, order: Order) -> _Moved:
    """Possible if each run of axes that it regroups lies together in memory."""
    runs = op.runs()
    wide = [axis for axis in order if op.source.shape[axis] != 1]
    runs.sort(key=lambda run: wide.index(run[0][0]))
    if [axis for old, _ in runs for axis in old] != wide:
        return None
    new = [axis for _, axes in runs for axis in axes]
    new = [axis for axis in range(op.type.rank) if axis not in new] + new
    return b.emit(hlir.ReshapeOp(_laid_out(b, op.input, order), _permuted(op.type.shape, new))), new


_RULES: dict[type[Any], Callable[..., _Moved]] = {
    hlir.ElementwiseOp: _elementwise,
    hlir.TransposeOp: _transpose,
    hlir.ConcatOp: _concat,
    hlir.PadOp: _pad,
    hlir.SliceOp: _slice,
    hlir.GatherOp: _gather,
    hlir.WindowsOp: _windows,
    hlir.ReduceOp: _reduce,
    hlir.ReshapeOp: _reshape,
}
