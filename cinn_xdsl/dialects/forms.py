"""Shows how an op is written, from its `assembly_format`, to a user who wrote it some other way."""

from __future__ import annotations

import re

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.ir import Operation
from xdsl.irdl import BaseAttr, IRDLOperation, OpDef, VariadicDef

from cinn_xdsl.dialects import attributes

_BRACKETS: dict[type, str] = {
    attributes.ExprAttr: "({})",
    attributes.ExprsAttr: "[{}]",
    attributes.ConditionsAttr: "[{}]",
    attributes.RangesAttr: "[{}]",
    attributes.IntsAttr: "[{}]",
    attributes.ElementsAttr: "DTYPE[{}]",
    SymbolRefAttr: "@{}",
    StringAttr: '"{}"',
}

# From a format to its plainest use, in this order.
_SIMPLIFICATIONS = (
    (r"custom<Untyped>\((\$\w+), type\(\$\w+\)\)", r"\1"),
    (r"\((`:` type\(\$\w+\))\^\)\?", r"\1"),
    (r"\([^()]*\^(?:[^()]|\([^()]*\))*\)\?|attr-dict|(?<= )` `(?= )", ""),
    (r"type\(\$(\w+)\)", r"type(\1)"),
    (r"\s*``\s*|\s*(?=`[,()\]]`)|(?<=`[(\[]`)\s*", ""),
    (r"`", ""),
)


def form_of(op_type: type[Operation]) -> str | None:
    """As in `hlir.mean %input over [AXES] : type(input) -> type(result)`, without the optional parts."""
    if not issubclass(op_type, IRDLOperation) or op_type.dialect_name() not in ("hlir", "sched", "loop"):
        return None
    definition = op_type.get_irdl_definition()
    if (text := definition.assembly_format) is None:
        return None
    for pattern, replacement in _SIMPLIFICATIONS:
        text = re.sub(pattern, replacement, text)
    text = re.sub(r"\$(\w+)", lambda match: _placeholder(match[1], definition), text)
    return " ".join([op_type.name, *text.split()])


def _placeholder(name: str, definition: OpDef) -> str:
    if (operand := dict(definition.operands).get(name)) is not None:
        return f"%{name}..." if isinstance(operand, VariadicDef) else f"%{name}"
    if name not in definition.properties:
        return "{...}"
    constraint = definition.properties[name].constr
    brackets = _BRACKETS.get(constraint.attr, "{}") if isinstance(constraint, BaseAttr) else "{}"
    return brackets.format(name.upper())
