"""Guards for the user's code that runs as it is, because we could not put a copy in its place.

That is the methods of a class that `classes` cannot stand in for, and what a library calls back. Such code
reads real arrays, which become constants, so the guards compare their contents.
"""

from __future__ import annotations

import dis
import inspect
from collections.abc import Iterable
from enum import Enum
from types import CellType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from cinn_xdsl.base.recipe import PLAIN, Known, Recipe
from cinn_xdsl.frontends.tracer.detached import guard_code, is_detached
from cinn_xdsl.frontends.tracer.inlined import Inlined
from cinn_xdsl.frontends.tracer.user_code import is_from_library

_COMPARED = (*PLAIN, np.ndarray, tuple, list, dict)


class UncopiedCode:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._done: set[object] = set()
        self._functions: dict[FunctionType, str] = {}
        self.may_have_run = False

    def guard(self, known: Known, name: str) -> None:
        """Guard a value, and all that it leads to."""
        value = known.example
        if isinstance(value, _COMPARED):
            self._recipe.guard_value(Known(known.source, _snapshot(value)), f"`{name}`")
        elif isinstance(value, MappingProxyType):
            self.guard(Known(self._recipe.derive("dict({})", known.source), dict(value)), name)
        elif isinstance(value, Inlined):
            self._recipe.guard_type(known, f"`{name}`")
            self.guard(Known(self._recipe.derive("{}.__wrapped__", known.source), value.__wrapped__), name)
        elif isinstance(value, FunctionType | type | ModuleType | np.ufunc) and is_from_library(value):
            self._recipe.guard_value(known, f"`{name}`")
        elif isinstance(value, type):
            self._recipe.guard_value(known, f"`{name}`")
            self.guard_class(value)
        elif isinstance(value, FunctionType):
            self._guard_function(known, name)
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
                if (method := _method_in(member)) is not None:
                    constants = map(self._recipe.constant, (_method_in, vars(base), name))
                    source = self._recipe.derive("{}({}[{}])", *constants)
                    self._guard_function(Known(source, method), f"{base.__name__}.{name}")
                elif not name.startswith("__") and name.isidentifier():
                    source = self._recipe.derive("{}." + name, self._recipe.constant(base))
                    self.guard(Known(source, getattr(base, name, None)), f"{base.__name__}.{name}")

    def guard_unpickled_methods(self, values: Iterable[object]) -> None:
        """Those of a named tuple or an enum. Unpickling its class again replaces them, and their globals."""
        for kind in {type(value) for value in values if isinstance(value, tuple | Enum)}:
            if is_from_library(kind):
                continue
            members = (
                member for base in kind.__mro__ for name, member in vars(base).items() if name != "__new__"
            )
            if any(method and is_detached(method.__globals__) for method in map(_method_in, members)):
                self.guard_class(kind)

    def guard_globals(self, code: CodeType, names: dict[str, Any], source: str | None = None) -> None:
        """Guard those that `code` reads. `source` is that of `names`, unless they are always the same."""
        if not self._is_new((code, id(names))):
            return
        source = source or self._recipe.constant(names)
        for instruction in dis.get_instructions(code):
            if instruction.opname == "LOAD_GLOBAL" and (name := instruction.argval) in names:
                found = self._recipe.derive("{}[{}]", source, self._recipe.constant(name))
                self.guard(Known(found, names[name]), name)
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                self.guard_globals(inner, names, source)

    def _guard_function(self, known: Known, name: str) -> None:
        if is_from_library(function := known.example):
            return
        if function in self._functions:
            first = self._functions[function]
            self._recipe.guard(f"`{name}` is another function", "{} is {}", known.source, first)
            return
        self._functions[function], self.may_have_run = known.source, True
        names = guard_code(self._recipe, known, name)
        self.guard_globals(function.__code__, names.example, names.source)
        for at, (variable, cell) in enumerate(zip(function.__code__.co_freevars, function.__closure__ or ())):
            if cell != CellType():
                source = self._recipe.derive(f"{{}}.__closure__[{at}].cell_contents", known.source)
                self.guard(Known(source, cell.cell_contents), variable)
        for attribute in ("__defaults__", "__kwdefaults__"):
            if defaults := getattr(function, attribute):
                source = self._recipe.derive("{}." + attribute, known.source)
                self.guard(Known(source, defaults), f"{name}.{attribute}")

    def _guard_attributes(self, known: Known, name: str) -> None:
        for attribute, value in vars(known.example).items():
            if not attribute.startswith("_") and isinstance(value, _COMPARED):
                source = self._recipe.derive("vars({})[{}]", known.source, self._recipe.constant(attribute))
                self.guard(Known(source, value), f"{name}.{attribute}")

    def _is_new(self, key: object) -> bool:
        new = key not in self._done
        self._done.add(key)
        return new


def _method_in(member: Any) -> FunctionType | None:
    """The function behind a member of a class."""
    member = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    member = member.__wrapped__ if isinstance(member, Inlined) else member
    return member if isinstance(member, FunctionType) else None


def _snapshot(value: Any) -> Any:
    if type(value) is dict:
        return {key: _snapshot(item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(map(_snapshot, value))
    return value.copy() if isinstance(value, np.ndarray) else value
