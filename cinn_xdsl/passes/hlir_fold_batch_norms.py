"""Moves a batch norm into the constant weights of the convolution or matmul before it.

    batch_norm(conv(x, w) + b)    becomes    conv(x, w * factor) + (b * factor + shift)

Neither a sum of products nor a composite fixes an order of rounding, so this needs no `fast_math`.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from cinn_xdsl.analysis.constants import known_values
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir.loops import blocks_within
from cinn_xdsl.dialects.module import entry_function
from cinn_xdsl.dialects.retyping import adopt_tensor_types
from cinn_xdsl.frontends.builder import Builder, shape_of
from cinn_xdsl.passes.base import Rewriter


@dataclass(frozen=True)
class HlirFoldBatchNorms(ModulePass):
    """Scale the constant weights of a convolution or matmul, in place of the batch norm after it."""

    name = "hlir-fold-batch-norms"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in blocks_within(entry_function(op).body.block):
            if norms := [inner for inner in block.ops if isinstance(inner, hlir.BatchNormOp)]:
                adopt_tensor_types(op)
                known = known_values(block)
                for norm in norms:
                    if norm.type.dtype in (DType.f32, DType.f64) and all(
                        v in known for v in norm.operands[1:]
                    ):
                        _fold(norm, known)


def _fold(norm: hlir.BatchNormOp, known: Collection[SSAValue]) -> None:
    value, axis = norm.input, norm.axis.data
    scaled: list[tuple[Operation, int, int]] = []
    """Each op whose operand takes the factor, that operand, and its axis for the channels."""
    while value.has_one_use() and not isinstance(op := value.owner, hlir.ContractionOp):
        if isinstance(op, hlir.TransposeOp):
            value, axis = op.input, op.axes.data[axis]
        elif isinstance(op, hlir.AddOp) and _is_bias(op.rhs, known):
            scaled.append((op, 1, axis))
            value = op.lhs
        else:
            return
    op = value.owner
    if not (value.has_one_use() and isinstance(op, hlir.ContractionOp) and op.rhs in known):
        return
    if axis != op.type.rank - 1:
        return
    for user, position, channels in [(op, 1, len(shape_of(op.rhs)) - 1), *scaled]:
        b, operand = Builder(Rewriter(user).insert), user.operands[position]
        # The statistics may be defined after `user`.
        factor = _factor(b, norm, *(_copied(b, norm.operands[n]) for n in (1, 4)))
        factor = b.expand_dims(factor, range(1, len(shape_of(operand)) - channels))
        user.operands[position] = b.apply(hlir.MulOp, operand, factor)
    rewriter = Rewriter(norm)
    b = Builder(rewriter.insert)
    moved = b.apply(hlir.MulOp, norm.running_mean, _factor(b, norm, norm.scale, norm.running_variance))
    shift = b.expand_dims(b.apply(hlir.SubOp, norm.bias, moved), norm.shared_axes)
    rewriter.replace_with(b.apply(hlir.AddOp, norm.input, shift))


def _is_bias(value: SSAValue, known: Collection[SSAValue]) -> bool:
    return value in known or (isinstance(value.owner, hlir.BroadcastOp) and value.owner.input in known)


def _factor(b: Builder, norm: hlir.BatchNormOp, scale: SSAValue, variance: SSAValue) -> SSAValue:
    deviation = b.apply(hlir.SqrtOp, b.apply(hlir.AddOp, variance, norm.epsilon.value.data))
    return b.apply(hlir.DivOp, scale, deviation)


def _copied(b: Builder, value: SSAValue) -> SSAValue:
    """A known value, computed again where the builder stands."""
    op = value.owner
    assert isinstance(op, hlir.TensorOp)
    return b.emit(op.clone({operand: _copied(b, operand) for operand in dict.fromkeys(op.operands)}))
