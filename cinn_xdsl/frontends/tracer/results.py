"""Takes a function's result apart into the module's outputs."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Collection, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.limits import CONTAINER_DEPTH
from cinn_xdsl.base.recipe import PLAIN
from cinn_xdsl.base.structures import Structure
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.classes import Shadow, real_class
from cinn_xdsl.frontends.tracer.context import beyond, current, refusal
from cinn_xdsl.frontends.tracer.number import Number, settled
from cinn_xdsl.frontends.tracer.number_lists import NumberList
from cinn_xdsl.frontends.tracer.operands import as_array
from cinn_xdsl.frontends.tracer.proxies import TypeProxy, Watched
from cinn_xdsl.frontends.tracer.undecided import Undecided


class Outputs:
    def __init__(self, written: Collection[SSAValue]) -> None:
        self._written = written
        self.values: list[SSAValue] = []
        self.scalars: list[int] = []
        self.write_backs: dict[SSAValue, int] = {}
        """The output that each written input gets."""
        self._enclosing: set[int] = set()

    def add_written(self, versions: Mapping[SSAValue, SSAValue]) -> None:
        for input, version in versions.items():
            if input not in self.write_backs:
                self.write_backs[input] = len(self.values)
                self.values.append(version)

    def collect(self, result: Any) -> Structure:
        """Add the arrays in a result, and return how to put it together again."""
        result, position = settled(result), len(self.values)
        if isinstance(result, Number):
            self.values.append(result.value)
            return Structure("item", position)
        if isinstance(result, Undecided):
            sides = Array(result.is_numpy), result.numpy, result.python
            return self._of("either", sides)
        if type(result) is NumberList:
            result.concrete()
        if isinstance(result, TypeProxy | type):
            kind = result._real if isinstance(result, TypeProxy) else real_class(result)
            return Structure("value", kind)
        if isinstance(result, str) and not isinstance(result, Watched):
            return current().texts.filler(result, self.collect)
        if isinstance(result, Array | np.ndarray | np.generic):
            return self._array(as_array(result))
        if isinstance(result, PLAIN) and not isinstance(result, slice):
            return Structure("value", result)
        if id(result) in self._enclosing:
            raise refusal("cannot return a value that contains itself", "return its arrays in a tuple")
        if len(self._enclosing) == CONTAINER_DEPTH.most:
            raise beyond(CONTAINER_DEPTH, len(self._enclosing) + 1)
        self._enclosing.add(id(result))
        structure = self._compound(result)
        self._enclosing.remove(id(result))
        return structure

    def _array(self, array: Array) -> Structure:
        position = len(self.values)
        # As in NumPy, `a += 1; return a` gives the caller's own array.
        if (input := array.memory.input) in self._written and array.is_view(array.memory):
            assert input is not None
            if (first := self.write_backs.setdefault(input, position)) != position:
                return Structure("output", first)
        self.values.append(array.value)
        self.scalars += [position] * array.is_scalar
        return Structure("output", position)

    def _compound(self, result: Any) -> Structure:
        kind = real_class(result.__class__) if isinstance(result, Watched) else real_class(type(result))
        if kind is slice:
            return self._of("slice", (result.start, result.stop, result.step))
        if type(result) in (tuple, list):
            return self._of(type(result).__name__, result)
        if isinstance(result, tuple) and hasattr(type(result), "_make"):
            return self._of("namedtuple", result, (kind, getattr(kind, "_fields", ())))
        if issubclass(type(result), dict):
            empty = copy.copy(result)
            empty.clear()
            return self._of("dict", [each for entry in result.items() for each in entry], empty)
        names = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
        is_new = isinstance(type(result), Shadow) or type(result) is SimpleNamespace
        if not is_new and not dataclasses.is_dataclass(kind):
            hint = "return arrays and numbers, or tuples, lists, dicts and new objects that hold them"
            raise refusal(f"cannot return a {kind.__name__}", hint)
        if not isinstance(result, Watched):
            state: Any = object.__getstate__(result)
            names = [name for part in (state if type(state) is tuple else [state]) for name in part or ()]
        return self._of("object", [getattr(result, name) for name in names], (kind, tuple(names)))

    def _of(self, kind: str, items: Any, detail: object = None) -> Structure:
        return Structure(kind, detail, tuple([self.collect(item) for item in items]))
