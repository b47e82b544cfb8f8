"""What the mappers of layers share. They compute narrow floats in f32, and round each result once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from xdsl.ir import SSAValue

from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.aten.mappers.operands import operand
from cinn_xdsl.frontends.builder import Builder, dtype_of
from cinn_xdsl.frontends.builder.axes import Axes
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import Unsupported


def wide(b: Builder, value: SSAValue) -> Term:
    return Term(b, value).widened()


def like(b: Builder, value: Any, other: Term) -> Term:
    """A tensor or a number, in the dtype of `other`."""
    return Term(b, operand(b, value, dtype_of(other.value)))


def summed(b: Builder, term: Term, axes: Axes, *, keepdims: bool = True) -> Term:
    return Term(b, b.reduce(hlir.SumOp, term.value, axes, keepdims=keepdims))


def constants(values: Iterable[Any], what: str) -> list[int]:
    numbers = [Expr.of(value).const for value in values]
    if None in numbers:
        raise Unsupported(f"its {what} may change between calls")
    return [number for number in numbers if number is not None]


def expect_elements(b: Builder, extents: Iterable[Expr]) -> None:
    """For a formula that has no value over an empty axis, where PyTorch has one."""
    if not all(b.ranges.holds(extent - 1) for extent in extents):
        raise Unsupported("an axis may be empty")
