"""Creation."""

from __future__ import annotations

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr, maximum
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import count_steps, describe
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import ModelBuilder, Unsupported
from cinn_xdsl.frontends.paddle.mappers.arguments import (
    Ints,
    Scalar,
    dtype_or,
    extent,
    extents,
    literal,
    maps,
    maps_each,
    number,
    scalar,
)
from cinn_xdsl.frontends.paddle.program import dtype_named


def _filled(b: ModelBuilder, value: Scalar, shape: Sequence[Expr], dtype: DType) -> SSAValue:
    b.require(shape, f"an extent of the shape {describe(shape)} is negative")
    return b.broadcast(scalar(b, value, dtype), shape)


@maps("full", "full_with_tensor")
def _full(b: ModelBuilder, value: Scalar, shape: Ints, *, dtype: str) -> SSAValue:
    return _filled(b, value, extents(b, shape), dtype_named(dtype))


@maps("full_like")
def _full_like(b: ModelBuilder, x: SSAValue, value: Scalar, *, dtype: str | None = None) -> SSAValue:
    return _filled(b, value, shape_of(x), dtype_or(dtype, x))


@maps("full_batch_size_like")
def _full_batch_size_like(
    b: ModelBuilder,
    x: SSAValue,
    *,
    shape: Ints,
    dtype: str,
    value: float,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
) -> SSAValue:
    sizes = extents(b, shape)
    sizes[output_dim_idx] = shape_of(x)[input_dim_idx]
    return _filled(b, value, sizes, dtype_named(dtype))


@maps("full_int_array")
def _full_int_array(b: ModelBuilder, *, value: list[int], dtype: str) -> SSAValue:
    return b.constant(value, dtype_named(dtype))


@maps("assign_value")
def _assign_value(
    b: ModelBuilder,
    output: SSAValue | None = None,
    *,
    shape: list[int],
    dtype: str,
    values: Sequence[float] = (),
) -> SSAValue:
    return b.reshape(literal(b, values, dtype_named(dtype)), shape)


@maps("arange")
def _arange(
    b: ModelBuilder, start: SSAValue, end: SSAValue, step: SSAValue, *, dtype: str | None = None
) -> SSAValue:
    result = dtype_or(dtype, start)
    if not (stride := number(b, step)):
        raise CinnValueError("the step is 0")
    bounds = [_before_cast(bound) for bound in (start, end)]
    whole = [dtype_of(bound).kind != "f" or float(number(b, bound)).is_integer() for bound in bounds]
    if all(whole) and float(stride).is_integer():
        count = count_steps(extent(b, bounds[1]) - extent(b, bounds[0]), int(stride), b.ranges)
    else:
        first, last = (b.known(bound).reshape(()) for bound in (start, end))
        count = Expr.of(max(math.ceil((last - first) / stride), 0))
    wide = result.accumulator
    steps = Term(b, b.iota(count)).cast(wide) * scalar(b, step, wide)
    return (steps + scalar(b, start, wide)).cast(result).value


def _before_cast(value: SSAValue) -> SSAValue:
    """A range of floats may end at an extent, which stays symbolic if it is read as an integer."""
    source = value
    while isinstance(source.owner, hlir.CastOp | hlir.ReshapeOp) and dtype_of(source).kind == "f":
        source = source.owner.operands[0]
    return value if dtype_of(source).kind == "f" else source


@maps("linspace")
def _linspace(b: ModelBuilder, start: Scalar, stop: Scalar, count: Ints, *, dtype: str) -> SSAValue:
    result, size = dtype_named(dtype), extent(b, count)
    if result.kind != "f":
        raise Unsupported("it makes integers")
    first, last = (Term(b, scalar(b, bound, result)).cast(DType.f64) for bound in (start, stop))
    fractions = Term(b, b.iota(size)).cast(DType.f64) / maximum(size - 1, 1)
    return (first + (last - first) * fractions).cast(result).value


def _diagonals(b: ModelBuilder, rows: Expr, columns: Expr) -> Term:
    return b.positions(columns) - b.positions(rows, 1)


@maps("eye")
def _eye(b: ModelBuilder, num_rows: Ints, num_columns: Ints = -1, *, dtype: str) -> SSAValue:
    rows, columns = extent(b, num_rows), extent(b, num_columns)
    return _diagonals(b, rows, rows if columns == -1 else columns).equals(0).cast(dtype_named(dtype)).value


@maps_each({"tril": hlir.LessEqualOp, "triu": hlir.GreaterEqualOp})
def _triangle(
    compare: type[hlir.ElementwiseOp], b: ModelBuilder, x: SSAValue, *, diagonal: int = 0
) -> SSAValue:
    return b.select(b.apply(compare, _diagonals(b, *shape_of(x)[-2:]).value, diagonal), x, 0)


@maps("one_hot")
def _one_hot(
    b: ModelBuilder,
    x: SSAValue,
    num_classes: Ints,
    *,
    dtype: str = "float32",
    allow_out_of_range: bool = False,
) -> SSAValue:
    classes, labels = b.iota(extent(b, num_classes)), b.cast(x, DType.i64)
    # Looking a label up is what checks its range.
    labels = labels if allow_out_of_range else b.take(classes, labels, 0)
    return b.cast(b.apply(hlir.EqualOp, b.expand_dims(labels, -1), classes), dtype_named(dtype))


@maps("meshgrid")
def _meshgrid(b: ModelBuilder, inputs: Sequence[SSAValue]) -> list[SSAValue]:
    shape = [b.count(vector) for vector in inputs]
    columns = (b.reshape(v, [shape[n], *[1] * (len(shape) - 1 - n)]) for n, v in enumerate(inputs))
    return [b.broadcast(column, shape) for column in columns]


@maps_each({"shape": DType.i32, "shape64": DType.i64})
def _shape(dtype: DType, b: ModelBuilder, x: SSAValue) -> SSAValue:
    sizes = [b.extent(size, dtype) for size in shape_of(x)]
    return b.stack(sizes) if sizes else b.constant(0, dtype, [0])


@maps("numel")
def _numel(b: ModelBuilder, x: SSAValue) -> SSAValue:
    return b.extent(b.count(x))


@maps("sequence_mask")
def _sequence_mask(b: ModelBuilder, x: SSAValue, max_len: Ints, *, out_dtype: str) -> SSAValue:
    length = extent(b, max_len)
    if (length.const or 0) < 0:
        length = extent(b, b.reduce(hlir.ReduceMaxOp, x))
    return (b.positions(length) < b.expand_dims(b.cast(x, DType.i64), -1)).cast(dtype_named(out_dtype)).value
