"""How a traced function's program is called, once the function itself is gone."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cinn_xdsl.api.calls import Binding, Inputs, in_order
from cinn_xdsl.api.stored.vocabulary import name_of
from cinn_xdsl.base.errors import CinnTypeError
from cinn_xdsl.base.recipe import Script, pruned
from cinn_xdsl.base.structures import Structure
from cinn_xdsl.runtime import dlpack

_SOURCE = re.compile(r"[acv][0-9]+")
_FUNCTIONS = "same", "type", "hasattr", "bool", "int", "float", "min", "max"
_SYNTAX = (
    *(ast.Expression, ast.Name, ast.Load, ast.Constant, ast.Tuple, ast.Starred),
    *(ast.Subscript, ast.Attribute, ast.Call),
    *(ast.Compare, ast.cmpop, ast.BoolOp, ast.boolop, ast.BinOp, ast.operator, ast.UnaryOp, ast.unaryop),
)


@dataclass(frozen=True)
class Convention:
    name: str
    parameters: tuple[str, ...]
    keywords: int
    """How many of the last parameters cannot be given by position."""
    call: Script
    """From the arguments to the module's inputs."""
    run: Script
    """From the visible inputs to the hidden ones."""
    numbers: tuple[type | None, ...]
    """For each input that is a number, its type."""
    result: Structure
    scalar_outputs: tuple[int, ...] = ()


class StoredBinding(Binding):
    def __init__(self, convention: Convention) -> None:
        self._convention = convention
        super().__init__(
            convention.name,
            convention.numbers,
            len(convention.run.parameters),
            convention.result,
            convention.scalar_outputs,
        )
        check_script(convention.call)
        check_script(convention.run)
        self._find, self._find_hidden = convention.call.finder(), convention.run.finder()

    def inputs(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Inputs:
        names = self._convention.parameters
        if len(args) > (most := len(names) - self._convention.keywords):
            raise CinnTypeError(
                f"this program takes {most} arguments by position ({', '.join(names[:most])}), "
                f"but got {len(args)}",
                hint="give it the same arguments as `compile` had",
            )
        return self._checked(self._find(*in_order(names, args, kwargs, "argument")))

    def hidden(self, visible: Sequence[Any]) -> Inputs:
        return self._checked(self._find_hidden(*self._as_traced(visible)))

    def convention(self) -> Convention:
        return self._convention


def with_constants(script: Script, values: Mapping[str, Any]) -> Script:
    """A script that can be stored, if its constants can.

    It has no user's class, so it takes any object that has the right attributes or items.
    """
    constants = {name: _on_host(value, name) for name, value in {**script.constants, **values}.items()}
    classes = {name for name, value in constants.items() if isinstance(value, type) and not name_of(value)}
    steps = [step for step in script.steps if step.types is None or classes.isdisjoint(step.uses)]
    return pruned(script.parameters, constants, steps, script.sources)


def _on_host(value: Any, name: str) -> Any:
    if dlpack.device_of(value) is None:
        return value
    from cinn_xdsl.runtime.cuda.borrowing import borrow, on_host

    view = borrow(value, name)
    assert view is not None
    return on_host(view)


def check_script(script: Script) -> None:
    """Raise `ValueError` unless it only indexes, computes, compares, and calls what a file may name."""
    known = {*script.parameters, *script.constants, *(step.defines for step in script.steps if step.defines)}
    if not all(map(_SOURCE.fullmatch, known)) or not known.issuperset(script.sources):
        raise ValueError("a script has a name that is no source")
    for step in script.steps:
        for node in ast.walk(ast.parse(step.code, mode="eval")):
            is_unknown = isinstance(node, ast.Name) and node.id not in known and node.id not in _FUNCTIONS
            is_special = isinstance(node, ast.Attribute) and node.attr.startswith("__")
            if is_unknown or is_special or not isinstance(node, _SYNTAX):
                raise ValueError(f"`{step.code}` is more Python than a saved program may hold")
