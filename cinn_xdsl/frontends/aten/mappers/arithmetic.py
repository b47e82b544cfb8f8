"""Sums, products, quotients and powers, element by element."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.aten.mappers.conversions import converted, fitted
from cinn_xdsl.frontends.aten.mappers.operands import is_on_cpu, maps, result_type
from cinn_xdsl.frontends.builder import Builder, dtype_of, shape_of, splat_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported


def _rounded(b: Builder, value: Any, dtype: DType) -> Term:
    """Rounded to `dtype`, and then widened to compute with."""
    return Term(b, converted(b, value, dtype)).widened()


def _operands(b: Builder, node: MappedNode, *, scales: bool) -> list[Term]:
    """The first two. A single number beside f16 or bf16 keeps the precision of f32 where PyTorch's does.

    On a CPU, that is only as the second operand of an op that `scales`.
    """
    dtype = result_type(node).dtype
    may_keep = (False, scales) if is_on_cpu(node) else (True, True)
    return [
        _rounded(b, value, dtype.accumulator if keeps and not _has_axes(value) else dtype)
        for value, keeps in zip(node.inputs, may_keep)
    ]


def _has_axes(value: Any) -> bool:
    return isinstance(value, SSAValue) and bool(shape_of(value))


@maps("add.Tensor", "add.Scalar", "sub.Tensor", "sub.Scalar", "rsub.Tensor", "rsub.Scalar")
def _add(b: ModelBuilder, node: MappedNode) -> SSAValue:
    dtype, name, alpha = result_type(node).dtype, node.op.split(".")[1], node.attributes["alpha"]
    if name != "add" and any(isinstance(x, SSAValue) and dtype_of(x) is DType.bool for x in node.inputs[:2]):
        raise Unsupported("it subtracts bools, and must raise")
    x, y = _operands(b, node, scales=False)
    x, y = (y, x) if name == "rsub" else (x, y)
    if alpha != 1:
        y *= Term(b, fitted(b, alpha, dtype if is_on_cpu(node) else dtype.accumulator)).widened()
    return (x + y if name == "add" else x - y).value


@maps("mul.Tensor", "mul.Scalar")
def _mul(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, y = _operands(b, node, scales=True)
    return (x * y).value


@maps("div", "true_divide", "floor_divide")
def _div(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """A divisor of integers must be known not to be 0."""
    dtype = result_type(node).dtype
    mode = "floor" if "floor_divide" in node.op else node.attributes.get("rounding_mode")
    x, y = _operands(b, node, scales=True)
    if dtype.kind != "f":
        _expect_nonzero(b, node.inputs[1], y.value, dtype)
        return ((x if mode == "floor" else x - _fmod(x, y)) // y).value
    if mode is None:
        return (x / y).value
    if dtype is not dtype.accumulator and _has_axes(node.inputs[1]):
        raise Unsupported(f"PyTorch rounds each step of it to {dtype}")
    return (x // y if mode == "floor" else (x / y).apply(hlir.TruncOp)).value


@maps("fmod.Tensor", "fmod.Scalar", "remainder.Tensor", "remainder.Scalar", "remainder.Scalar_Tensor")
def _remainder(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """A divisor of integers must be known not to be 0."""
    dtype = result_type(node).dtype
    x, y = (_rounded(b, value, dtype) for value in node.inputs)
    if dtype.kind != "f":
        _expect_nonzero(b, node.inputs[1], y.value, dtype)
    if "fmod" in node.op:
        return _fmod(x, y).value
    if dtype.kind != "f":
        return (x % y).value
    # Unlike NumPy's, a remainder of zero keeps the sign of the dividend.
    rest = _fmod(x, y)
    return (rest + y).where(rest.differs(0) & (rest < 0).differs(y < 0), rest).value


def _fmod(x: Term, y: Term) -> Term:
    return Term(x.builder, x.builder.apply(hlir.FmodOp, x.value, y.value))


def _expect_nonzero(b: Builder, given: Any, divisor: SSAValue, dtype: DType) -> None:
    """PyTorch raises on an integer over 0, where a kernel would give 0."""
    # An extent might wrap to 0 in a narrower dtype.
    is_positive = isinstance(given, Expr) and dtype is DType.i64 and b.ranges.holds(given - 1)
    if not is_positive and not splat_of(divisor):
        raise Unsupported("its integer divisor may be 0, and then it must raise")


_POWERS: dict[float, Callable[[Term], Term]] = {
    -2: lambda x: 1 / (x * x),
    -1: lambda x: 1 / x,
    -0.5: lambda x: 1 / x.apply(hlir.SqrtOp),
    0.5: lambda x: x.apply(hlir.SqrtOp),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
}


@maps("pow.Tensor_Scalar", "pow.Tensor_Tensor", "pow.Scalar")
def _pow(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (base, exponent), dtype = node.inputs, result_type(node).dtype
    x = _rounded(b, base, dtype)
    if dtype is DType.bool:
        raise Unsupported("it is a power of bools")
    if not node.op.endswith("Tensor_Scalar"):
        y = _rounded(b, exponent, dtype)
        return (_integer_power(x, y) if dtype.kind == "i" else x**y).value
    if dtype.kind != "f" and (isinstance(exponent, SSAValue) or not b.ranges.holds(ZERO + exponent)):
        raise Unsupported("its integer exponent may be negative, and then it must raise")
    if isinstance(exponent, int | float) and exponent in _POWERS:
        return _POWERS[exponent](x).value
    return (x ** Term(b, fitted(b, exponent, dtype)).widened()).value


def _integer_power(x: Term, y: Term) -> Term:
    """A negative power is truncated, so it is 0 unless `x` is 1 or -1."""
    power = x ** y.where(y >= 0, y & 1)
    return power.where((y >= 0) | abs(x).equals(1), 0)
