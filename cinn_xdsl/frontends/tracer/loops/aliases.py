"""A carried array is a value, and shares memory with nothing. This refuses the writes that would show it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import refusal
from cinn_xdsl.frontends.tracer.loops.scope import Scope
from cinn_xdsl.frontends.tracer.loops.state import Slot
from cinn_xdsl.frontends.tracer.memory import Base

_SHARED = (
    "this array may share memory with one that was changed in place: a loop's state passed through both",
    "call .copy() on what goes into the loop, or on what comes out",
)


class _Flow(NamedTuple):
    """The memory of a slot's array before the loop, and at the start and the end of the body."""

    name: str
    first: Base
    given: Base
    result: Base
    is_written: bool


class Aliases:
    """`moving` has each slot that the loop carries, with what the body is given and what it returns."""

    def __init__(self, scope: Scope, moving: Sequence[tuple[Slot, Any, Any]]) -> None:
        self._scope = scope
        arguments = scope.block.args[len(scope.block.args) - len(moving) :]
        self._flows = {
            slot: _Flow(
                slot.name, slot.first.memory, old.memory, new.memory, old.memory.version is not argument
            )
            for (slot, old, new), argument in zip(moving, arguments)
            if type(new) is type(old) is type(slot.first) is Array and not old.is_scalar
        }
        self._by_given = {flow.given: flow for flow in self._flows.values()}

    def spend_first_arrays(self) -> bool:
        """A first array that the body writes and then replaces is lost. Returns whether any was only now."""
        flows, written = list(self._flows.values()), self._scope.written
        for flow in flows:
            if flow.first in written or not written.keys().isdisjoint(_kin(flow.result)):
                raise _shared(f"`{flow.name}` shares memory with another array that the body writes")
        changed = {each for flow in flows if flow.is_written for each in self._sources(flow)}
        for flow in (flow for flow in flows if flow in changed):
            others = [other for other in flows if other is not flow]
            kin = _kin(flow.result)
            if any(map(self._scope.is_outer, kin)) or any(
                other.result in kin or (other.first in _kin(flow.first)) for other in others
            ):
                raise _shared(f"the body writes to `{flow.name}`, which shares memory with another array")
            if flow.first.input is not None:
                message = f"the body writes to the caller's array in `{flow.name}`, and then replaces it"
                raise refusal(message, "start from a copy of it, or return the array that the body was given")
        lost = [flow.first for flow in changed if flow.first.version is not None]
        for base in lost:
            base.store(base.read())
            base.version, base.doubt = None, _SHARED
        return bool(lost)

    def entangle(self, finals: dict[Slot, Any], count: int | None) -> None:
        """A result may be an array from outside, or another result. A write to one then spoils the other."""
        origins = {slot: self._origins(flow, count) for slot, flow in self._flows.items()}
        pairs = [(base, finals[slot].memory) for slot in origins for base, _ in origins[slot]]
        pairs = [(base, final) for base, final in pairs if self._scope.is_outer(base) and base.version]
        pairs += [
            (finals[a].memory, finals[b].memory)
            for a, b in combinations(origins, 2)
            if origins[a] & origins[b]
        ]
        for one, other in pairs:
            one.may_be(other)
            one.doubt = other.doubt = _SHARED

    def _sources(self, flow: _Flow) -> list[_Flow]:
        """It, and the slots that its array was in before, from the last iteration back."""
        chain = [flow]
        while (before := self._before(chain[-1])) is not None and before not in chain:
            chain.append(before)
        return chain

    def _before(self, flow: _Flow) -> _Flow | None:
        return next((self._by_given[base] for base in _kin(flow.result) if base in self._by_given), None)

    def _origins(self, flow: _Flow, count: int | None) -> set[tuple[Base, int]]:
        """The memory that it may end with, and how many iterations ago the body made that."""
        chain = self._sources(flow)
        if count is not None and count < len(chain):
            return {(base, 0) for base in _kin(chain[count].first)}
        if self._before(chain[-1]) is not None:
            return {(base, 0) for each in chain for base in _kin(each.first) if base.version}
        return {(base, 0 if self._scope.is_outer(base) else len(chain)) for base in _kin(chain[-1].result)}


def _kin(base: Base) -> list[Base]:
    """It, and the memory that may be the same."""
    found = [base]
    for each in found:
        found += (rival for rival in each.rivals if rival not in found)
    return found


def _shared(message: str) -> CinnError:
    return refusal(message, "put a copy of it in the state, made with .copy()")
