"""How a traced function's program is called, once the function itself is gone."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from types import SimpleNamespace
from typing import Any

from cinn_xdsl.api.calls import Binding, Inputs, in_order
from cinn_xdsl.api.stored.encoding import is_encodable
from cinn_xdsl.api.stored.vocabulary import name_of
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.guards import class_name
from cinn_xdsl.base.recipe import Script, Step, pruned
from cinn_xdsl.base.structures import Structure
from cinn_xdsl.runtime import dlpack

_SOURCE = re.compile(r"[acv][0-9]+")
_FUNCTIONS = "same", "type", "hasattr", "bool", "int", "float", "min", "max"
_SYNTAX = (
    *(ast.Expression, ast.Name, ast.Load, ast.Constant, ast.Tuple, ast.Starred),
    *(ast.Subscript, ast.Attribute, ast.Call),
    *(ast.Compare, ast.cmpop, ast.BoolOp, ast.boolop, ast.BinOp, ast.operator, ast.UnaryOp, ast.unaryop),
)
_PLAIN_VALUES = (
    "take and return arrays, numbers, strings and containers of them; the function may capture the rest"
)
_AS_COMPILED = "give it the same arguments as `compile` had"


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
    ordered: tuple[str, ...] = ()
    """The parameters that went to `**kwargs`, where the function saw their order."""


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
        _check_script(convention.call)
        _check_script(convention.run)
        self._find, self._find_hidden = convention.call.finder(), convention.run.finder()

    def inputs(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Inputs:
        names = self._convention.parameters
        if len(args) > (most := len(names) - self._convention.keywords):
            raise CinnTypeError(
                f"this program takes {most} arguments by position ({', '.join(names[:most])}), "
                f"but got {len(args)}",
                hint=_AS_COMPILED,
            )
        values, ordered = in_order(names, args, kwargs, "argument"), self._convention.ordered
        if ordered and (given := tuple(name for name in kwargs if name in ordered)) != ordered:
            message = f"this program takes the keywords ({', '.join(ordered)}), but got ({', '.join(given)})"
            raise CinnTypeError(message, hint=_AS_COMPILED)
        return self._checked(self._find(*values))

    def hidden(self, visible: Sequence[Any]) -> Inputs:
        return self._checked(self._find_hidden(*self._as_traced(visible)))

    def convention(self) -> Convention:
        return self._convention


def storable(name: str, script: Script, values: Mapping[str, Any]) -> Script:
    """With `values` as more constants, and no user's class. Raises if function `name` needs Python."""
    constants = {source: _on_host(value, source) for source, value in {**script.constants, **values}.items()}
    steps = [kept for step in script.steps if (kept := _without_class(step, constants))]
    script = pruned(script.parameters, constants, steps, script.sources)
    known = _sources_in(script)
    needy = {source for source, value in script.constants.items() if not is_encodable(value)}
    for step in script.steps:
        if not needy.isdisjoint(step.uses) or not _is_plain(step, known):
            if step.defines is None:
                raise refusal(name, f"it needs Python to refuse a call in which {step.failure}")
            needy.add(step.defines)
    if not needy.isdisjoint(script.sources):
        raise refusal(name, "it needs Python to find its arrays")
    return script


def refusal(name: str, cause: str, hint: str = _PLAIN_VALUES) -> CinnValueError:
    return CinnValueError(f"cannot save or pickle this program of {name}: {cause}", hint=hint)


def _without_class(step: Step, constants: dict[str, Any]) -> Step | None:
    """A guard on a class that a file cannot name goes by the class's name, which joins `constants`."""
    kind = constants.get(step.uses[-1]) if step.types is not None else None
    if not isinstance(kind, type) or name_of(kind):
        return step
    if dlpack.is_foreign(kind):
        # The steps that follow read any library's array.
        return None
    # What stands for such an object in a result may come back as an argument.
    stand_in = kind if issubclass(kind, tuple) else dict if issubclass(kind, dict) else SimpleNamespace
    free = (source for number in count(len(constants)) if (source := f"c{number}") not in constants)
    value, spell, names = step.uses[0], next(free), next(free)
    constants |= {spell: class_name, names: (class_name(kind), class_name(stand_in))}
    return Step(f"{spell}(type({value})) not in {names}", (value, spell, names), None, step.failure)


def _on_host(value: Any, name: str) -> Any:
    if dlpack.device_of(value) is None:
        return value
    from cinn_xdsl.runtime.cuda.borrowing import borrow, on_host

    return on_host(borrow(value, name))


def _check_script(script: Script) -> None:
    known = _sources_in(script)
    if not all(map(_SOURCE.fullmatch, known)) or not known.issuperset(script.sources):
        raise ValueError("a script has a name that is no source")
    for step in script.steps:
        if not _is_plain(step, known):
            raise ValueError(f"`{step.code}` is more Python than a saved program may hold")


def _sources_in(script: Script) -> set[str]:
    return {*script.parameters, *script.constants, *(step.defines for step in script.steps if step.defines)}


def _is_plain(step: Step, known: Collection[str]) -> bool:
    """Whether it only indexes, computes, compares, and calls what a file may name."""
    for node in ast.walk(ast.parse(step.code, mode="eval")):
        is_unknown = isinstance(node, ast.Name) and node.id not in known and node.id not in _FUNCTIONS
        is_special = isinstance(node, ast.Attribute) and node.attr.startswith("__")
        if is_unknown or is_special or not isinstance(node, _SYNTAX):
            return False
    return True
