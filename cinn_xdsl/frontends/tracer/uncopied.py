"""Guards for the user's code that runs as it is, because we could not put a copy in its place.

That is the methods of a class that `classes` cannot stand in for, and what a library calls back. Such code
reads real arrays, which become constants, so the guards compare their contents.
"""

from __future__ import annotations

import dis
import inspect
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from cinn_xdsl.base.recipe import PLAIN, Known, Recipe
from cinn_xdsl.frontends.tracer.user_code import is_from_library

_COMPARED = (*PLAIN, np.ndarray, tuple, list, dict)


class UncopiedCode:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._done: set[object] = set()
        self.may_have_run = False

    def guard(self, known: Known, name: str) -> None:
        """Guard a value, and all that it leads to."""
        value = known.example
        if isinstance(value, _COMPARED):
            self._recipe.guard_value(Known(known.source, _snapshot(value)), f"`{name}`")
        elif isinstance(value, FunctionType | type | ModuleType) and is_from_library(value):
            return
        elif isinstance(value, type):
            self._recipe.guard_value(known, f"`{name}`")
            self.guard_class(value)
        elif isinstance(value, FunctionType):
            self._recipe.guard_value(known, f"`{name}`")
            self._guard_function(value)
        elif hasattr(value, "__dict__"):
            self._guard_attributes(known, name)

    def guard_callable(self, function: Any, name: str) -> None:
        """A library's may wrap one of the user's, as `np.frompyfunc` and `@np.errstate(...)` do."""
        if isinstance(function, np.ufunc):
            self.may_have_run |= function.__name__.endswith("(vectorized)")
        elif not is_from_library(wrapped := inspect.unwrap(function, stop=lambda f: not is_from_library(f))):
            self.may_have_run = True
            self.guard(Known(self._recipe.constant(wrapped), wrapped), name)

    def guard_class(self, kind: type) -> None:
        for base in kind.__mro__:
            if is_from_library(base) or not self._is_new(base):
                continue
            for name, member in vars(base).items():
                member = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
                if isinstance(member, FunctionType):
                    self._guard_function(member)
                elif not name.startswith("__") and name.isidentifier():
                    source = self._recipe.derive("{}." + name, self._recipe.constant(base))
                    self.guard(Known(source, getattr(base, name, None)), f"{base.__name__}.{name}")

    def guard_code(self, code: CodeType, names: dict[str, Any]) -> None:
        """Guard the globals that `code` reads."""
        if not self._is_new(code):
            return
        for instruction in dis.get_instructions(code):
            if instruction.opname == "LOAD_GLOBAL" and (name := instruction.argval) in names:
                source = self._recipe.derive("{}[{}]", *map(self._recipe.constant, (names, name)))
                self.guard(Known(source, names[name]), name)
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                self.guard_code(inner, names)

    def _guard_function(self, function: FunctionType) -> None:
        if is_from_library(function) or not self._is_new(function):
            return
        self.may_have_run = True
        self.guard_code(function.__code__, function.__globals__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            if cell != CellType():
                source = self._recipe.derive("{}.cell_contents", self._recipe.constant(cell))
                self.guard(Known(source, cell.cell_contents), name)

    def _guard_attributes(self, known: Known, name: str) -> None:
        for attribute, value in vars(known.example).items():
            if not attribute.startswith("_") and isinstance(value, _COMPARED):
                source = self._recipe.derive("vars({})[{}]", known.source, self._recipe.constant(attribute))
                self.guard(Known(source, value), f"{name}.{attribute}")

    def _is_new(self, key: object) -> bool:
        new = key not in self._done
        self._done.add(key)
        return new


def _snapshot(value: Any) -> Any:
    if type(value) is dict:
        return {key: _snapshot(item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(map(_snapshot, value))
    return value.copy() if isinstance(value, np.ndarray) else value
