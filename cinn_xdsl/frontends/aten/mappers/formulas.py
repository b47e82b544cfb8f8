"""What the mappers of layers share. They compute narrow floats in f32, and round each result once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.ir import SSAValue

from cinn_xdsl.base.expr import ZERO, Expr, maximum
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.aten.mappers.operands import operand
from cinn_xdsl.frontends.builder import Builder, dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import Axes, Span
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, Unsupported

_WIDEST_GUESS = 8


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


def per_axis(node: MappedNode, name: str, rank: int) -> list[int]:
    """One number may stand for all axes."""
    numbers = constants(node.attributes[name], name)
    return numbers * rank if len(numbers) == 1 else numbers


def cropped(
    b: Builder, value: SSAValue, first: int, starts: Sequence[int], counts: Sequence[Expr]
) -> SSAValue:
    """`Builder.crop` of the axes from `first` on, with one padding for all."""
    shape = shape_of(value)
    low, high, spans = [ZERO] * len(shape), [ZERO] * len(shape), {}
    for axis, (start, count) in enumerate(zip(starts, counts), first):
        low[axis] = Expr.of(max(-start, 0))
        excess = count + start - shape[axis]
        # A constant width keeps the extents simple, and a few more zeros do no harm.
        enough = (Expr.of(n) for n in range(_WIDEST_GUESS) if b.ranges.holds(n - excess))
        high[axis] = next(enough, maximum(excess, 0))
        spans[axis] = Span(Expr.of(max(start, 0)), 1, count)
    return b.window(b.pad(value, low, high), spans)
