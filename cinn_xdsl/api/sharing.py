"""Finds what this process has already built, so that a structure is planned and compiled once.

Nothing here keeps a program alive: an entry goes with the last program that uses it.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation

from cinn_xdsl.analysis.structure import structure_of
from cinn_xdsl.base.errors import Failure, Place
from cinn_xdsl.dialects.contents import defined_values
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import entry_function, names_of, options_of
from cinn_xdsl.runtime.signature import Parameter, Signature

_Value = TypeVar("_Value")


class Slot(Generic[_Value]):
    """Holds what was built for one key. Whoever uses that keeps the slot."""

    value: _Value | None = None

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def get(self, build: Callable[[], _Value]) -> tuple[_Value, bool]:
        """The value, and whether this call built it. Of several threads, one builds while the others wait."""
        # A forked child may inherit a lock that a thread of its parent holds.
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            if self.value is not None:
                return self.value, False
            self.value = build()
            return self.value, True


class Shelf(Generic[_Value]):
    def __init__(self) -> None:
        self._slots: WeakValueDictionary[Hashable, Slot[_Value]] = WeakValueDictionary()
        self._lock = threading.RLock()
        os.register_at_fork(after_in_child=self._renew_lock)

    def slot(self, key: Hashable) -> Slot[_Value]:
        with self._lock:
            return self._slots.setdefault(_Hashed(key), Slot())

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()


class _Hashed:
    """A key that is hashed once, as a model's is long."""

    def __init__(self, key: Hashable) -> None:
        self._key, self._hash = key, hash(key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, _Hashed) and self._key == other._key)


def module_key(module: ModuleOp) -> Hashable:
    """Its ops, types, constants, target and options, without names of values or locations."""
    entry = entry_function(module)

    def spelling(op: Operation, name: str, value: Attribute) -> Hashable:
        if name in ("cinn.inputs", "cinn.outputs") and isinstance(op, FuncOp):
            return None
        return None if op is entry and name == "sym_name" else value

    key = structure_of([module], spelling), [*module.ops].index(entry)
    if options_of(module).opt_level == 0:
        # The messages of its checks name values.
        return key, tuple(value.name_hint for op in module.walk() for value in defined_values(op))
    return key


def adapted(signature: Signature, source: ModuleOp, module: ModuleOp) -> Signature | None:
    """The signature of `source` with the names and places of `module`, which has the same key.

    `None` if that cannot be told, because ops that share the place of an error in `source` do not here.
    """
    errors = (*signature.failures, *(failure for _, failure in signature.requirements))
    places: dict[Place | None, set[Place | None]] = {failure.place: set() for failure in errors}
    for theirs, ours in zip(source.walk(), module.walk()) if places else ():
        if (place := place_of(theirs)) in places:
            places[place].add(place_of(ours))
    if any(len(found) > 1 for found in places.values()):
        return None

    def moved(failure: Failure) -> Failure:
        # A place that no op has is in a registered kernel, which both programs call.
        return replace(failure, place=next(iter(places[failure.place]), failure.place))

    inputs, outputs = names_of(entry_function(module))
    return replace(
        signature,
        inputs=_renamed(signature.inputs, inputs),
        outputs=_renamed(signature.outputs, outputs),
        requirements=tuple((condition, moved(failure)) for condition, failure in signature.requirements),
        failures=tuple(map(moved, signature.failures)),
    )


def _renamed(parameters: Iterable[Parameter], names: Sequence[str]) -> tuple[Parameter, ...]:
    return tuple(replace(parameter, name=name) for parameter, name in zip(parameters, names, strict=True))
