"""IR as a value that can be hashed and compared, whatever its SSA names and locations."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeAlias

from xdsl.ir import Attribute, Operation, SSAValue

from cinn_xdsl.dialects.contents import defined_values

Spelling: TypeAlias = Callable[[Operation, str, Attribute], Hashable]
"""What counts of an op's property or attribute, given its name. That of a type is `""`."""


def structure_of(ops: Iterable[Operation], spelling: Spelling) -> tuple[Hashable, ...]:
    """Equal for two lists of ops if they differ only in what `spelling` leaves out."""
    numbers: dict[SSAValue, int] = {}
    parts: list[Hashable] = []
    for op in (inner for outer in ops for inner in outer.walk()):
        parts += type(op), tuple([numbers[operand] for operand in op.operands])
        for entries in (op.properties, op.attributes):
            parts.append(tuple([(name, spelling(op, name, entries[name])) for name in sorted(entries)]))
        for value in defined_values(op):
            numbers[value] = len(numbers)
            parts.append(spelling(op, "", value.type))
        # The walk is flat, so these say where each block ends.
        parts += (tuple([len(block.ops) for block in region.blocks]) for region in op.regions)
    return tuple(parts)
