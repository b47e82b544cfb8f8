"""The negative log likelihood, which is the second half of cross entropy."""

from __future__ import annotations

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.frontends.aten.mappers.arguments import from_the_front
from cinn_xdsl.frontends.aten.mappers.conversions import expect_one_dtype
from cinn_xdsl.frontends.aten.mappers.formulas import expect_elements, like, summed, wide
from cinn_xdsl.frontends.aten.mappers.operands import maps
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder

_NONE, _MEAN, _SUM = range(3)


class _Targets:
    """They keep the axis of the classes, with an extent of 1."""

    def __init__(self, b: ModelBuilder, node: MappedNode) -> None:
        self.scores = wide(b, node.attributes["self"])
        shape = shape_of(self.scores.value)
        self.axis = min(len(shape) - 1, 1)
        self.shape = [1 if axis == self.axis else extent for axis, extent in enumerate(shape)]
        expect_elements(b, [shape[self.axis]])
        target = Term(b, b.reshape(node.attributes["target"], self.shape)).cast(DType.i64)
        self.counts = target.differs(node.attributes["ignore_index"])
        self.index = from_the_front(b, target.where(self.counts, 0).value, shape[self.axis])
        weight = node.attributes["weight"]
        expect_one_dtype(node.attributes["self"], weight)
        self.weights = like(b, 1 if weight is None else b.take(b.ravel(weight), self.index, 0), self.scores)


@maps("nll_loss_forward", "nll_loss2d_forward")
def _nll_loss(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    targets, reduction = _Targets(b, node), node.attributes["reduction"]
    picked = Term(b, b.take_along_axis(targets.scores.value, targets.index, targets.axis))
    losses = (-picked * targets.weights).where(targets.counts, 0)
    if reduction == _NONE and targets.axis > 0:
        return [b.squeeze(losses.value, targets.axis), like(b, 0, losses).value]
    weights = targets.weights.where(targets.counts, 0)
    loss, total = (summed(b, each, None, keepdims=False) for each in (losses, weights))
    return [(loss / total if reduction == _MEAN else loss).value, total.value]


@maps("nll_loss_backward", "nll_loss2d_backward")
def _nll_loss_backward(b: ModelBuilder, node: MappedNode) -> SSAValue:
    targets, reduction, gradient = _Targets(b, node), node.attributes["reduction"], wide(b, node.inputs[0])
    if reduction == _NONE:
        gradient = Term(b, b.reshape(gradient.value, targets.shape))
    elif reduction == _MEAN:
        gradient /= wide(b, node.attributes["total_weight"])
    shape = shape_of(targets.scores.value)
    classes = b.positions(shape[targets.axis], len(shape) - 1 - targets.axis)
    # Unlike a scatter, a comparison fuses with the gradient of the softmax.
    share = (-gradient * targets.weights).where(targets.counts, 0)
    return share.where(classes.equals(targets.index), 0).value
