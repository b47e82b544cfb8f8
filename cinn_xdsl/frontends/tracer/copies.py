"""Copies a function of the user's, so that it sees our view of its globals, closure and defaults."""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable
from types import CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from cinn_xdsl.base.errors import CinnError, Place
from cinn_xdsl.base.recipe import Known
from cinn_xdsl.frontends.tracer.classes import NO_EFFECTS
from cinn_xdsl.frontends.tracer.context import Trace, is_tracing
from cinn_xdsl.frontends.tracer.detached import guard_code, is_detached
from cinn_xdsl.frontends.tracer.paths import Path, Paths
from cinn_xdsl.frontends.tracer.proxies import CONVERSIONS
from cinn_xdsl.frontends.tracer.user_code import is_from_library, tests_bool_identity


class NeedsRealBools(BaseException):
    """Ends a trace that has met `flag is True`, which no stand-in can answer."""


class _Globals(dict[str, Any]):
    """The globals of a copied function. Python asks for each the first time that it is read."""

    def __init__(self, read: Callable[[str], Any], builtins: dict[str, Any]) -> None:
        super().__init__(__builtins__=builtins)
        self._read = read

    def __missing__(self, name: str) -> Any:
        try:
            self[name] = self._read(name)
        except KeyError:
            # The lowest bit of the argument of LOAD_GLOBAL says that a call follows.
            frame = sys._getframe(1)
            if name in CONVERSIONS and frame.f_code.co_code[frame.f_lasti + 1] & 1:
                return CONVERSIONS[name]
            raise
        return self[name]

    def get(self, name: str, default: Any = None) -> Any:
        """Tracebacks and debuggers ask for special names, and after the trace, which captures nothing."""
        if name.startswith("__") or not is_tracing():
            return super().get(name, default)
        try:
            return self[name]
        except KeyError:
            return default

    def __contains__(self, name: Any) -> bool:
        return self.get(name, self) is not self


class Copier:
    def __init__(self, trace: Trace, view: Callable[[Any, Path], Any], builtins: dict[str, Any]) -> None:
        self._trace, self._paths, self._view, self._builtins = trace, Paths(trace.recipe), view, builtins
        self._globals: dict[int, tuple[str, _Globals]] = {}

    def copy(
        self, function: FunctionType, path: Path, note: Callable[[FunctionType], object]
    ) -> FunctionType:
        """`note` gets the copy before its variables are viewed, since they may lead back to it."""
        code, recipe = function.__code__, self._trace.recipe
        _expect_no_stores(code, set(code.co_freevars))
        bools = (input.number for input in self._trace.inputs.values() if input.number is not None)
        if any(type(known.example) is bool for known in bools) and tests_bool_identity(code):
            raise NeedsRealBools
        if path.guarded:
            names = guard_code(recipe, Known(path.source, function), path.name)
        else:
            names = Known(recipe.constant(function.__globals__), function.__globals__)
        cells = tuple(CellType() for _ in code.co_freevars)
        given = self._globals_of(names, path.guarded and is_detached(names.example))
        copied = FunctionType(code, given, function.__name__, None, cells)
        note(copied)
        for position, (name, cell) in enumerate(zip(code.co_freevars, function.__closure__ or ())):
            if cell != CellType():
                step = self._paths.step(path, f"{{}}.__closure__[{position}].cell_contents", name)
                cells[position].cell_contents = self._variable(cell.cell_contents, step, path.guarded)
        for attribute in ("__defaults__", "__kwdefaults__", "__dict__"):
            if value := getattr(function, attribute):
                step = self._paths.attribute(path, attribute, f"{path.name}.{attribute}")
                setattr(copied, attribute, self._view(value, step._replace(guarded=path.guarded)))
        return copied

    def _globals_of(self, names: Known, may_be_replaced: bool) -> _Globals:
        real, recipe = names.example, self._trace.recipe

        def read(name: str) -> Any:
            if name not in real and (may_be_replaced or name not in self._builtins):
                recipe.guard(f"`{name}` now exists", "{} not in {}", recipe.constant(name), names.source)
            step = self._paths.step(Path(names.source, name), "{}[{}]", name, name)
            return self._variable(real[name], step, may_be_replaced)

        if id(real) not in self._globals:
            given = _Globals(read, self._builtins)
            given.update(
                (name, real[name]) for name in ("__name__", "__package__", "__spec__") if name in real
            )
            self._globals[id(real)] = names.source, given
        source, given = self._globals[id(real)]
        if source != names.source:
            recipe.guard("two functions no longer share their globals", "{} is {}", names.source, source)
        return given

    def _variable(self, value: Any, path: Path, may_be_replaced: bool) -> Any:
        """Nobody rebinds `np` in the very same function, and a guard on it would slow down every call."""
        is_fixed = not may_be_replaced and isinstance(value, ModuleType) and is_from_library(value)
        return self._view(value, path._replace(guarded=not is_fixed))


def is_in_a_copy(frame: FrameType) -> bool:
    return isinstance(frame.f_globals, _Globals)


def _expect_no_stores(code: CodeType, outer: set[str]) -> None:
    """Refuse `global` and `nonlocal` writes, which would go to the copy's variables."""
    if {dis.opmap["STORE_GLOBAL"], dis.opmap["STORE_DEREF"]} & set(code.co_code[::2]):
        for instruction in dis.get_instructions(code):
            name, kind = instruction.argval, instruction.opname
            if kind == "STORE_GLOBAL" or (kind == "STORE_DEREF" and name in outer):
                line = instruction.positions and instruction.positions.lineno
                place = Place(code.co_filename, line or code.co_firstlineno)
                raise CinnError(f"cannot change `{name}` while tracing", place=place, hint=NO_EFFECTS)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            _expect_no_stores(inner, outer & set(inner.co_freevars))
