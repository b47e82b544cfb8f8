"""The values that an op defines, and the expressions and symbols that it mentions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from xdsl.ir import Attribute, Operation, SSAValue

from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects.attributes import ArrayType, ConditionsAttr, ExprAttr, ExprsAttr, IntsAttr


def defined_values(op: Operation) -> Iterator[SSAValue]:
    """The results of `op`, and the arguments of its blocks."""
    yield from op.results
    for region in op.regions:
        for block in region.blocks:
            yield from block.args


def exprs_of(attribute: Attribute) -> tuple[Expr, ...]:
    if isinstance(attribute, ArrayType):
        return attribute.shape
    if isinstance(attribute, ExprsAttr | ConditionsAttr):
        return attribute.data
    return (attribute.data,) if isinstance(attribute, ExprAttr) else ()


def symbols_of(op: Operation) -> set[str]:
    """The symbols in the op's properties, and in the types of what it uses and defines."""
    attributes = *op.operand_types, *(value.type for value in defined_values(op)), *op.properties.values()
    return {symbol for attribute in attributes for expr in exprs_of(attribute) for symbol in expr.symbols}


def index_numbers_of(op: Operation) -> Iterator[int]:
    """The integers in the expressions and lists of the op's properties and results."""
    for attribute in (*op.result_types, *op.properties.values()):
        if isinstance(attribute, IntsAttr):
            yield from attribute.data
        for value in exprs_of(attribute):
            yield from value.numbers() if value.const is None else (value.const,)


def whole_extents(values: Iterable[SSAValue]) -> list[str]:
    """The symbols whose values the shapes of `values` tell, each once."""
    extents = (extent for value in values for extent in exprs_of(value.type))
    return list(dict.fromkeys(extent.symbol for extent in extents if extent.symbol is not None))
