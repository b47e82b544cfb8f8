"""Products of matrices, and determinants."""

from __future__ import annotations

from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import Builder, dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import describe
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported
from cinn_xdsl.frontends.onnx.mappers.operands import as_float, maps, widened

# Elimination is unrolled, and each row takes a few kernels.
_MAX_DETERMINANT_ROWS = 32


@maps("MatMul")
def _matmul(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.matmul(*node.inputs)


@maps("Gemm")
def _gemm(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, weights, bias = map(node.input, range(3))
    dtype, rank = dtype_of(x), len(shape_of(x))
    if len(shape_of(weights)) != 2 or rank == 0 or (rank != 2 and node.version < 29):
        shapes = f"{describe(shape_of(x))} and {describe(shape_of(weights))}"
        raise CinnValueError(f"it multiplies matrices, but its inputs have the shapes {shapes}")
    x = b.moveaxis(x, -1, -2) if node.attributes.get("transA") and rank > 1 else x
    y = b.matmul(x, b.transpose(weights) if node.attributes.get("transB") else weights)
    alpha, beta = node.attributes.get("alpha", 1.0), node.attributes.get("beta", 1.0)

    def scaled(value: SSAValue, factor: float) -> SSAValue:
        is_whole = float(alpha).is_integer() and float(beta).is_integer() and min(alpha, beta) >= 0
        value = widened(b, value) if is_whole else as_float(b, value)
        return value if factor == 1 else b.apply(hlir.MulOp, value, factor)

    y = scaled(y, alpha)
    if bias is not None and beta != 0:
        y = b.apply(hlir.AddOp, y, b.broadcast(scaled(bias, beta), shape_of(y)))
    return b.cast(y, dtype)


@maps("Einsum")
def _einsum(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.einsum(node.attributes["equation"], *node.inputs)


@maps("Det")
def _det(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """At most 32 rows, and their number must not be symbolic."""
    (x,) = node.inputs
    if len(shape := shape_of(x)) < 2 or shape[-1] != shape[-2]:
        raise CinnValueError(f"it takes square matrices, but the input has the shape {describe(shape)}")
    if (rows := shape[-1].const) is None or rows > _MAX_DETERMINANT_ROWS:
        raise Unsupported(f"its matrices have {shape[-1]} rows, and the limit is {_MAX_DETERMINANT_ROWS}")
    rest = widened(b, x)
    determinant = b.constant(1, dtype_of(rest), [*shape[:-2], 1, 1])
    for _ in range(rows):
        factor, rest = _eliminate(b, rest)
        determinant = b.apply(hlir.MulOp, determinant, factor)
    return b.cast(b.reshape(determinant, shape[:-2]), dtype_of(x))


def _eliminate(b: Builder, x: SSAValue) -> tuple[SSAValue, SSAValue]:
    """One step of Gaussian elimination: a factor of the determinant, and the matrix that has the rest."""
    shape = shape_of(x)
    best = b.reduce(hlir.ArgMaxOp, b.apply(hlir.AbsOp, b.slice(x, -1, 0, 1)), -2, keepdims=True)
    first = b.slice(x, -2, 0, 1)
    top = b.take_along_axis(x, best, -2)
    # A scatter is a kernel of its own, which also keeps the steps from fusing into one huge kernel.
    others = b.slice(b.scatter(x, b.broadcast(best, shape_of(first)), first, len(shape) - 2), -2, 1, None)
    (pivot, row), (column, rest) = b.split(top, [1], -1), b.split(others, [1], -1)
    # If the pivot is 0, so is its column.
    ratios = b.apply(hlir.DivOp, column, b.select(b.apply(hlir.EqualOp, pivot, 0), 1, pivot))
    factor = b.select(b.apply(hlir.EqualOp, best, 0), pivot, b.apply(hlir.NegOp, pivot))
    rest = b.apply(hlir.SubOp, rest, b.apply(hlir.MulOp, ratios, row))
    # Zeros keep the shape, so that the steps are equal kernels, which compile once. They are never a pivot.
    return factor, b.pad(rest, [0] * len(shape), [*[0] * (len(shape) - 2), 1, 1])
