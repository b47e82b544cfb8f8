"""Takes a function's result apart into the module's outputs, and puts it together again after each call."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Collection, Mapping
from operator import itemgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.classes import Shadow, real_class
from cinn_xdsl.frontends.tracer.context import current, refusal
from cinn_xdsl.frontends.tracer.number import Number, settled
from cinn_xdsl.frontends.tracer.number_lists import NumberList
from cinn_xdsl.frontends.tracer.operands import as_array
from cinn_xdsl.frontends.tracer.proxies import TypeProxy, Watched
from cinn_xdsl.frontends.tracer.recipe import PLAIN
from cinn_xdsl.frontends.tracer.texts import Assembler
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

    def collect(self, result: Any) -> Assembler:
        """Add the arrays in a result, and return what puts it together again."""
        result, position = settled(result), len(self.values)
        if isinstance(result, Number):
            self.values.append(result.value)
            return lambda outputs: outputs[position].item()
        if isinstance(result, Undecided):
            sides = Array(result.is_numpy), result.numpy, result.python
            return self._sequence(sides, lambda parts: parts[1] if np.asarray(parts[0]) else parts[2])
        if type(result) is NumberList:
            result.concrete()
        if isinstance(result, TypeProxy | type):
            kind = result._real if isinstance(result, TypeProxy) else real_class(result)
            return lambda _: kind
        if isinstance(result, str) and not isinstance(result, Watched):
            return current().texts.filler(result, self.collect)
        if isinstance(result, Array | np.ndarray | np.generic):
            return self._array(as_array(result))
        if isinstance(result, PLAIN) and not isinstance(result, slice):
            return lambda _: result
        if id(result) in self._enclosing:
            raise refusal("cannot return a value that contains itself", "return its arrays in a tuple")
        self._enclosing.add(id(result))
        assemble = self._compound(result)
        self._enclosing.remove(id(result))
        return assemble

    def _array(self, array: Array) -> Assembler:
        position = len(self.values)
        # As in NumPy, `a += 1; return a` gives the caller's own array.
        if (input := array.memory.input) in self._written and array.is_view(array.memory):
            assert input is not None
            if (first := self.write_backs.setdefault(input, position)) != position:
                return itemgetter(first)
        self.values.append(array.value)
        self.scalars += [position] * array.is_scalar
        return itemgetter(position)

    def _compound(self, result: Any) -> Assembler:
        kind = real_class(result.__class__) if isinstance(result, Watched) else real_class(type(result))
        if kind is slice:
            return self._sequence((result.start, result.stop, result.step), lambda parts: slice(*parts))
        if type(result) in (tuple, list) or (isinstance(result, tuple) and hasattr(type(result), "_make")):
            return self._sequence(result, getattr(kind, "_make", kind))
        if issubclass(type(result), dict):
            empty = copy.copy(result)
            empty.clear()
            entries = [(self.collect(key), self.collect(item)) for key, item in result.items()]
            return lambda outputs: _filled(empty, [(key(outputs), item(outputs)) for key, item in entries])
        names = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
        is_new = isinstance(type(result), Shadow) or type(result) is SimpleNamespace
        if not is_new and not dataclasses.is_dataclass(kind):
            hint = "return arrays and numbers, or tuples, lists, dicts and new objects that hold them"
            raise refusal(f"cannot return a {kind.__name__}", hint)
        if not isinstance(result, Watched):
            state: Any = object.__getstate__(result)
            names = [name for part in (state if type(state) is tuple else [state]) for name in part or ()]
        values = [getattr(result, name) for name in names]
        return self._sequence(values, lambda parts: _instance(kind, dict(zip(names, parts))))

    def _sequence(self, items: Any, make: Callable[[list[Any]], Any]) -> Assembler:
        parts = [self.collect(item) for item in items]
        return lambda outputs: make([part(outputs) for part in parts])


def _filled(empty: dict[Any, Any], entries: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """Not with `update`, which a `Counter` takes to mean counting."""
    filled = {} if type(empty) is dict else copy.copy(empty)
    for key, item in entries:
        filled[key] = item
    return filled


def _instance(kind: type, attributes: dict[str, Any]) -> object:
    """Its constructor has already run, in the trace."""
    instance: object = kind() if kind is SimpleNamespace else object.__new__(kind)
    for name, value in attributes.items():
        object.__setattr__(instance, name, value)
    return instance
