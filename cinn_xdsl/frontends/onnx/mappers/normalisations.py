"""Normalisations. Those that hlir has a composite for use it, since batch norm folds only from that."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import describe, normal_axis
from cinn_xdsl.frontends.builder.pooling import slides_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported
from cinn_xdsl.frontends.onnx.mappers.operands import maps
from cinn_xdsl.frontends.onnx.mappers.pools import lp_norm
from cinn_xdsl.frontends.onnx.mappers.sliding import per_channel
from cinn_xdsl.frontends.onnx.tensors import dtype_named


def _epsilon(node: MappedNode, default: float = 1e-5) -> float:
    return float(node.attributes.get("epsilon", default))


def _channelled(x: SSAValue) -> SSAValue:
    if len(shape_of(x)) < 2:
        raise CinnValueError(f"the input, of shape {describe(shape_of(x))}, has no axis of channels")
    return x


def _statistics(b: ModelBuilder, x: SSAValue, axes: Sequence[int]) -> tuple[Term, Term]:
    """The mean and the variance, with the axes kept, in the dtype that `x` is computed in."""
    wide = Term(b, x).widened().value
    return Term(b, b.mean(wide, axes, keepdims=True)), Term(b, b.variance(wide, axes, keepdims=True))


def _standardised(b: ModelBuilder, x: SSAValue, axes: Sequence[int], epsilon: float) -> Term:
    mean, variance = _statistics(b, x, axes)
    return (Term(b, x).widened() - mean) * (1 / (variance + epsilon).apply(hlir.SqrtOp))


@maps("BatchNormalization")
def _batch_normalization(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    given, *parameters = node.inputs
    shape = shape_of(given)
    x = given
    if len(shape) == 1 or not node.attributes.get("spatial", 1):
        x = b.reshape(x, [shape[0], product(shape[1:])])
        parameters = [b.ravel(each) for each in parameters]
    dtypes = {dtype_of(each) for each in node.inputs}
    dtype = dtype_of(x) if len(dtypes) == 1 else DType.f64 if DType.f64 in dtypes else DType.f32
    x = b.cast(_channelled(x), dtype)
    message = f"the parameters must have one element for each channel of {describe(shape)}"
    parameters = [b.conform(b.cast(each, dtype), shape_of(x)[1:2], message) for each in parameters]
    running: list[SSAValue] = []
    if node.attributes.get("training_mode") if node.version >= 14 else node.output_count > 1:
        if node.output_count > 3:
            raise Unsupported("the saved mean and variance of training are not defined")
        y = b.emit(hlir.BatchNormTrainingOp([x, *parameters[:2]], 1, _epsilon(node)))
        momentum, axes = node.attributes.get("momentum", 0.9), [0, *range(2, len(shape_of(x)))]
        for old, new, original in zip(parameters[2:], _statistics(b, x, axes), node.inputs[3:]):
            mixed = Term(b, old).widened() * momentum + Term(b, b.ravel(new.value)) * (1 - momentum)
            running.append(b.reshape(mixed.cast(dtype_of(original)).value, shape_of(original)))
    else:
        y = b.emit(hlir.BatchNormOp([x, *parameters], 1, _epsilon(node)))
    return [b.reshape(b.cast(y, dtype_of(given)), shape), *running]


def _layer_axes(node: MappedNode) -> range:
    rank = len(shape_of(node.inputs[0]))
    return range(normal_axis(node.attributes.get("axis", -1), rank), rank)


def _features(b: ModelBuilder, x: SSAValue, axes: range, parameter: SSAValue) -> SSAValue | None:
    """`parameter` in the shape of the normalised axes, unless it also varies along the others."""
    shape = shape_of(parameter)
    if any(extent != 1 for extent in shape[: -len(axes)]) or dtype_of(parameter) is not dtype_of(x):
        return None
    return b.broadcast(b.reshape(parameter, shape[-len(axes) :]), shape_of(x)[axes[0] :])


@maps("LayerNormalization")
def _layer_normalization(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    x, scale, axes, epsilon = node.inputs[0], node.inputs[1], _layer_axes(node), _epsilon(node)
    bias = b.constant(-0.0, dtype_of(x)) if node.input(2) is None else node.inputs[2]
    weights, shifts = (_features(b, x, axes, each) for each in (scale, bias))
    if weights is not None and shifts is not None:
        y = b.emit(hlir.LayerNormOp([x, weights, shifts], axes, epsilon))
    else:
        plain = _standardised(b, x, axes, epsilon).cast(dtype_of(x))
        y = (plain * b.broadcast(scale, shape_of(x)) + b.broadcast(bias, shape_of(x))).value
    if node.output_count < 2:
        return [y]
    mean, variance = _statistics(b, x, axes)
    stash = dtype_named(node.attributes.get("stash_type", 1))
    return [y, mean.cast(stash).value, (1 / (variance + epsilon).apply(hlir.SqrtOp)).cast(stash).value]


@maps("RMSNormalization")
def _rms_normalization(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (x, scale), axes = node.inputs, _layer_axes(node)
    if (weights := _features(b, x, axes, scale)) is not None:
        return b.emit(hlir.RmsNormOp([x, weights], axes, _epsilon(node)))
    ones = b.constant(1, dtype_of(x), shape_of(x)[axes[0] :])
    plain = b.cast(b.emit(hlir.RmsNormOp([x, ones], axes, _epsilon(node))), dtype_of(scale))
    return b.apply(hlir.MulOp, plain, b.broadcast(scale, shape_of(x)))


def _scaled(b: ModelBuilder, node: MappedNode, y: Term) -> SSAValue:
    """With the node's scale and bias for each index of axis 1, and in the input's type."""
    x = node.inputs[0]
    scale, bias = (Term(b, per_channel(b, each, y.value)).widened() for each in node.inputs[1:3])
    return b.reshape((y * scale + bias).cast(dtype_of(x)).value, shape_of(x))


@maps("InstanceNormalization")
def _instance_normalization(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x = _channelled(node.inputs[0])
    return _scaled(b, node, _standardised(b, x, range(2, len(shape_of(x))), _epsilon(node)))


@maps("GroupNormalization")
def _group_normalization(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, groups = _channelled(node.inputs[0]), node.attributes["num_groups"]
    batch, channels, *image = shape_of(x)
    b.require(
        [Expr.of(groups - 1), -(channels % max(groups, 1))],
        f"{channels} channels do not make {groups} groups",
    )
    grouped = b.reshape(x, [batch, groups, channels // groups, *image])
    y = _standardised(b, grouped, range(2, 3 + len(image)), _epsilon(node))
    # Before opset 21, the parameters were for each group.
    return _scaled(b, node, y if node.version < 21 else Term(b, b.reshape(y.value, shape_of(x))))


@maps("MeanVarianceNormalization")
def _mean_variance_normalization(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x = node.inputs[0]
    mean, variance = _statistics(
        b, x, list(node.attributes.get("axes", [0, 2, 3])) or range(len(shape_of(x)))
    )
    spread = variance.apply(hlir.SqrtOp) + _epsilon(node, 1e-9)
    return ((Term(b, x).widened() - mean) / spread).cast(dtype_of(x)).value


@maps("LpNormalization")
def _lp_normalization(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, axis = Term(b, node.inputs[0]), node.attributes.get("axis", -1)
    norm = lp_norm(x, node.attributes.get("p", 2), lambda v: b.reduce(hlir.SumOp, v, axis, keepdims=True))
    return (x.widened() / norm).where(norm.differs(0), 0).cast(dtype_of(x.value)).value


@maps("LRN")
def _local_response_normalization(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, size = Term(b, _channelled(node.inputs[0])).widened(), node.attributes["size"]
    slides = slides_of([size], low=[(size - 1) // 2], high=[size // 2])
    squares = Term(b, b.moveaxis(b.sum_pool(b.moveaxis((x * x).value, 1, -1), slides), -1, 1))
    base: Term = squares * (node.attributes.get("alpha", 1e-4) / size) + node.attributes.get("bias", 1.0)
    return (x / base ** float(node.attributes.get("beta", 0.75))).cast(dtype_of(node.inputs[0])).value
