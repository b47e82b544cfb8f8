"""Layer, group and batch norm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.aten.mappers.formulas import expect_elements, like, wide
from cinn_xdsl.frontends.aten.mappers.operands import maps, result_type
from cinn_xdsl.frontends.builder import Builder, shape_of
from cinn_xdsl.frontends.builder.axes import replaced
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder


def _statistics(b: Builder, x: Term, axes: Sequence[int]) -> tuple[Term, Term]:
    """The mean and the biased variance."""
    expect_elements(b, [b.count(x.value, axes)])
    return Term(b, b.mean(x.value, axes, keepdims=True)), Term(b, b.variance(x.value, axes, keepdims=True))


def _inverse_deviation(b: Builder, variance: Term, epsilon: Any) -> Term:
    return 1 / (variance + like(b, epsilon, variance)).apply(hlir.SqrtOp)


def _affine(b: Builder, x: Term, node: MappedNode, trailing: int = 0) -> SSAValue:
    """The weight and the bias are followed by so many axes of `x`."""
    for name, op in (("weight", hlir.MulOp), ("bias", hlir.AddOp)):
        if (given := node.attributes[name]) is not None:
            x = Term(b, b.apply(op, x.value, like(b, b.expand_dims(given, range(-trailing, 0)), x).value))
    return x.value


@maps("native_layer_norm")
def _layer_norm(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    x, rank = wide(b, node.inputs[0]), len(shape_of(node.inputs[0]))
    mean, variance = _statistics(b, x, range(rank - len(node.attributes["normalized_shape"]), rank))
    factor = _inverse_deviation(b, variance, node.attributes["eps"])
    return [_affine(b, (x - mean) * factor, node), mean.value, factor.value]


@maps("native_group_norm")
def _group_norm(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    shape, groups = shape_of(node.inputs[0]), node.attributes["group"]
    x = wide(b, b.reshape(node.inputs[0], replaced(shape, 1, groups, shape[1] // groups)))
    axes = range(2, len(shape) + 1)
    mean, variance = _statistics(b, x, axes)
    factor = _inverse_deviation(b, variance, node.attributes["eps"])
    result = _affine(b, Term(b, b.reshape(((x - mean) * factor).value, shape)), node, len(shape) - 2)
    return [result, b.squeeze(mean.value, axes), b.squeeze(factor.value, axes)]


# Whether each takes the batch's own statistics, unless its argument `training` says.
_BATCH_NORMS = {
    "_native_batch_norm_legit.no_stats": True,
    "_native_batch_norm_legit_functional.default": True,
    "_native_batch_norm_legit_no_training.default": False,
    "_batch_norm_with_update_functional.default": True,
    "_batch_norm_no_update.default": False,
}


@maps(*_BATCH_NORMS)
def _batch_norm(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    given, x = node.attributes, wide(b, node.inputs[0])
    rank = len(shape_of(x.value))
    axes = [0, *range(2, rank)]
    names = [name for name in ("running_mean", "running_var") if given.get(name) is not None]
    running = [like(b, given[name], x) for name in names]
    if given.get("training", _BATCH_NORMS[node.op.removeprefix("aten.")]):
        mean, variance = (Term(b, b.squeeze(each.value, axes)) for each in _statistics(b, x, axes))
        count, momentum = like(b, b.count(x.value, axes), x), like(b, given["momentum"], x)
        latest = mean, variance * (count / (count - 1))
        running = [momentum * new + (1 - momentum) * old for old, new in zip(running, latest)]
    else:
        mean, variance = running
    factor = _inverse_deviation(b, variance, given["eps"])
    centre, scale = (b.expand_dims(each.value, range(2 - rank, 0)) for each in (mean, factor))
    results = [_affine(b, (x - centre) * scale, node, rank - 2), mean.value, factor.value]
    if node.op.startswith("aten._batch_norm"):
        reserve = result_type(node, 3)
        results.append(b.constant(0, reserve.dtype, reserve.shape))
    results += [each.value for each in running]
    # On a CPU, the statistics that are saved without training are empty.
    return [
        b.constant(0, type.dtype, type.shape) if type and type.size == 0 else result
        for result, type in zip(results, node.types)
    ]
