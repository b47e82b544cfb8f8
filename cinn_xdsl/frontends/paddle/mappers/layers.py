"""Products and norms."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import normal_axis
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import ModelBuilder
from cinn_xdsl.frontends.paddle.mappers.arguments import channel_axis, maps


def _scaled(b: ModelBuilder, x: SSAValue, factor: float) -> SSAValue:
    return x if factor == 1 else b.apply(hlir.MulOp, x, factor)


@maps("matmul", "bmm", "mv")
def _matmul(
    b: ModelBuilder,
    x: SSAValue,
    y: SSAValue,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1,
) -> SSAValue:
    operands = (x, transpose_x), (y, transpose_y)
    x, y = (b.moveaxis(v, -1, -2) if swap and len(shape_of(v)) > 1 else v for v, swap in operands)
    return _scaled(b, b.matmul(x, y), alpha)


@maps("addmm")
def _addmm(
    b: ModelBuilder, input: SSAValue, x: SSAValue, y: SSAValue, *, beta: float = 1, alpha: float = 1
) -> SSAValue:
    return b.apply(hlir.AddOp, _matmul(b, x, y, alpha=alpha), _scaled(b, input, beta))


@maps("dot")
def _dot(b: ModelBuilder, x: SSAValue, y: SSAValue) -> SSAValue:
    return b.reduce(hlir.SumOp, b.apply(hlir.MulOp, x, y), -1)


@maps("einsum")
def _einsum(b: ModelBuilder, x: Sequence[SSAValue], *, equation: str) -> SSAValue:
    return b.einsum(equation, *x)


def _features(
    b: ModelBuilder, given: SSAValue | None, default: float, shape: Sequence[Expr], dtype: DType
) -> SSAValue:
    """A norm's scale or bias. Those of a model in half precision are often float32."""
    return b.constant(default, dtype, shape) if given is None else b.reshape(b.cast(given, dtype), shape)


@maps("batch_norm", "sync_batch_norm")
def _batch_norm(
    b: ModelBuilder,
    x: SSAValue,
    mean: SSAValue,
    variance: SSAValue,
    scale: SSAValue | None = None,
    bias: SSAValue | None = None,
    *,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    is_test: bool = False,
    use_global_stats: bool = False,
    trainable_statistics: bool = False,
) -> SSAValue:
    axis, wide = normal_axis(channel_axis(data_format), len(shape_of(x))), dtype_of(x).accumulator
    shape = shape_of(mean)
    sizes = [shape[0] if at == axis else size for at, size in enumerate(shape_of(x))]
    operands = [b.conform(b.cast(x, wide), sizes, f"it has statistics for {shape[0]} channels")]
    operands += [_features(b, scale, 1, shape, wide), _features(b, bias, 0, shape, wide)]
    if not use_global_stats and (trainable_statistics or not is_test):
        return b.cast(b.emit(hlir.BatchNormTrainingOp(operands, axis, epsilon)), dtype_of(x))
    operands += [b.cast(mean, wide), b.cast(variance, wide)]
    return b.cast(b.emit(hlir.BatchNormOp(operands, axis, epsilon)), dtype_of(x))


@maps("layer_norm")
def _layer_norm(
    b: ModelBuilder,
    x: SSAValue,
    scale: SSAValue | None = None,
    bias: SSAValue | None = None,
    *,
    epsilon: float = 1e-5,
    begin_norm_axis: int = 1,
) -> SSAValue:
    rank, wide = len(shape_of(x)), dtype_of(x).accumulator
    first = normal_axis(begin_norm_axis, rank)
    shape = shape_of(x)[first:]
    operands = [b.cast(x, wide), _features(b, scale, 1, shape, wide), _features(b, bias, 0, shape, wide)]
    return b.cast(b.emit(hlir.LayerNormOp(operands, range(first, rank), epsilon)), dtype_of(x))


@maps("group_norm", "instance_norm")
def _group_norm(
    b: ModelBuilder,
    x: SSAValue,
    scale: SSAValue | None = None,
    bias: SSAValue | None = None,
    *,
    epsilon: float = 1e-5,
    groups: int | None = None,
    data_format: str = "NCHW",
) -> SSAValue:
    """An instance norm has a group for each channel."""
    axis, wide = channel_axis(data_format), dtype_of(x).accumulator
    planes = b.moveaxis(b.cast(x, wide), axis, 1)
    batch, channels, *space = shape_of(planes)
    parts = (channels, 1) if groups is None else (groups, channels // groups)
    grouped, axes = b.reshape(planes, [batch, *parts, *space]), range(2, 3 + len(space))
    spread = (Term(b, b.variance(grouped, axes, keepdims=True)) + epsilon).apply(hlir.SqrtOp)
    standard = (Term(b, grouped) - b.mean(grouped, axes, keepdims=True)) / spread
    y = b.reshape(standard.value, shape_of(planes))
    for op, given in ((hlir.MulOp, scale), (hlir.AddOp, bias)):
        if given is not None:
            y = b.apply(op, y, b.reshape(b.cast(given, wide), [channels, *[1] * len(space)]))
    return b.cast(b.moveaxis(y, 1, axis), dtype_of(x))
