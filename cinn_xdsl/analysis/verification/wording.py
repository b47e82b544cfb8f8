"""How the checks word an error."""

from __future__ import annotations

from xdsl.ir import BlockArgument, Operation, SSAValue

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.dialects.attributes import brief
from cinn_xdsl.dialects.locations import place_of


def error(op: Operation, message: str, hint: str | None = None) -> CinnValueError:
    return CinnValueError(message, place=place_of(op), hint=hint)


def name_of(value: SSAValue) -> str:
    if value.name_hint:
        return f"%{value.name_hint}"
    if isinstance(value, BlockArgument):
        return f"argument {value.index}"
    assert isinstance(value.owner, Operation)
    place = place_of(value.owner)
    return f"the result of {value.owner.name}" + (f" on line {place.line}" if place else "")


def type_name(value: SSAValue) -> str:
    return brief(value.type)
