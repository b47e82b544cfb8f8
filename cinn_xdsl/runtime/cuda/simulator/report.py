"""Puts the checker's faults into words."""

from __future__ import annotations

import re
import signal
from collections.abc import Callable

from cinn_xdsl.base.errors import Place
from cinn_xdsl.runtime.cuda.device import KernelCall
from cinn_xdsl.runtime.cuda.simulator.errors import SimulationError
from cinn_xdsl.runtime.cuda.simulator.module import FILE, Module
from cinn_xdsl.runtime.cuda.simulator.native import Access, Fault, Party, Problem, State

_DOES = {Access.READ: "reads", Access.WRITE: "writes", Access.ATOMIC: "atomically updates"}
_DID = {Access.READ: "read", Access.WRITE: "wrote", Access.ATOMIC: "atomically updated"}

_RACES = {
    Problem.NO_BARRIER: "no barrier is between the two: add a __syncthreads()",
    Problem.NO_SEMAPHORE: "no semaphore orders the two blocks: it takes a fence and an atomic in each",
    Problem.NO_FENCE_BEFORE: (
        "the other thread has no __threadfence() before its block's atomic, with a barrier between"
    ),
    Problem.NO_FENCE_AFTER: "this thread has no __threadfence() after its block's atomic",
    Problem.AFTER_FENCE: "the other access comes after its thread's __threadfence(): move it before",
}

_ABSENCES = {
    State.AT_BARRIER: "waits at the barrier",
    State.AT_SHUFFLE: "waits at another shuffle",
    State.RETURNED: "has returned",
    State.ABSENT: "does not exist",
}


def explain(fault: Fault, call: KernelCall, seed: int) -> SimulationError:
    return _Report(fault, call).error(seed)


class _Report:
    def __init__(self, fault: Fault, call: KernelCall) -> None:
        self.fault, self.call = fault, call
        self.module: Module = call.module
        self.lines = self.module.source.split("\n")

    def error(self, seed: int) -> SimulationError:
        problem, kernel = Problem(self.fault.problem), f"kernel `{self.call.kernel}`"
        if problem is Problem.TOO_LONG:
            hint = "the simulator counts up to 2**26 blocks, and 2**28 barriers and fences in each"
            return SimulationError(f"{kernel} is too large to simulate", hint=hint)
        if problem is Problem.NO_MEMORY:
            return SimulationError(f"there is not enough memory to simulate {kernel}")
        what, hint = _WORDINGS[problem](self)
        message = f"{kernel}, {self.who(self.fault.party)}: {what} (seed {seed})"
        line = self.module.line_of(self.fault.party)
        place = Place(FILE, line, text=self.lines[line - 1]) if 0 < line <= len(self.lines) else None
        return SimulationError(message, place=place, hint=hint)

    def who(self, party: Party) -> str:
        block, thread = _index(party.block, self.call.grid), _index(party.thread, self.call.threads)
        return f"block {block}, thread {thread}"

    def where(self, party: Party) -> str:
        line = self.module.line_of(party)
        return f" on line {line}" if line else ""

    def region(self) -> tuple[str, int, int | None]:
        """Its name, its size in bytes, and that of an element if it is known."""
        if self.fault.region < len(self.call.pointers):
            pointer = self.call.pointers[self.fault.region]
            return pointer.name, pointer.size * pointer.dtype.bytes, pointer.dtype.bytes
        shared = self.module.shared[self.fault.region - len(self.call.pointers)]
        return f"shared {shared.name}", shared.size, shared.element_bytes

    def elements(self) -> str:
        offset, size = self.fault.offset, self.fault.bytes
        name, total, unit = self.region()
        if unit is None or offset % unit or size % unit:
            return f"bytes {offset}:{offset + size} of {name}"
        if self.fault.region >= len(self.call.pointers) and (offset, total) == (0, unit):
            return name
        return f"{name}[{offset // unit}" + (f":{(offset + size) // unit}]" if size > unit else "]")

    def access(self) -> str:
        return f"{_DOES[self.fault.party.access]} {self.elements()}"

    def race(self) -> tuple[str, str]:
        other = self.fault.other
        what = f"data race: {self.access()}, which {self.who(other)} {_DID[other.access]}{self.where(other)}"
        return what, _RACES[self.fault.problem]

    def out_of_bounds(self) -> tuple[str, str]:
        name, total, unit = self.region()
        extent = f"{total // unit} elements" if unit else f"{total} bytes"
        return f"out of bounds: {self.access()}, but {name} has {extent}", "guard the access"

    def wild_pointer(self) -> tuple[str, str]:
        what = f"{_DOES[self.fault.party.access]} {self.fault.bytes} bytes at {self.fault.offset % 2**64:#x}"
        hint = "a kernel may use its parameters, its shared and local variables, and read constants"
        return f"out of bounds: {what}, which is in no buffer", hint

    def read_only(self) -> tuple[str, str]:
        return (
            f"{self.access()}, which is read-only",
            "if the kernel may write it, mark the buffer as written",
        )

    def misaligned(self) -> tuple[str, str]:
        where = "a local variable or a constant" if self.fault.region < 0 else self.elements()
        what = f"misaligned: accesses {where} at an address that is not a multiple of {self.fault.bytes}"
        return what, "use a narrower access"

    def never_written(self) -> tuple[str, str]:
        return f"{self.access()}, which was never written", "write it first, or guard the read"

    def bad_index(self) -> tuple[str, str]:
        # The compiler gives the array's type, and the column of the index's closing bracket.
        kind, line = self.fault.type.decode().strip("'"), self.fault.party.line
        name = (
            _array_before(self.lines[line - 1][: self.fault.detail]) if line <= len(self.lines) else "array"
        )
        return (
            f"out of bounds: indexes {name}[{self.fault.offset}], but {name} is a {kind}",
            "guard the access",
        )

    def barrier_missed(self) -> tuple[str, str]:
        other = "waits at another" if self.fault.detail == State.AT_BARRIER else _ABSENCES[self.fault.detail]
        return f"waits at a barrier, but {self.absentee(other)}", "every thread of a block must reach it"

    def shuffle_missed(self) -> tuple[str, str]:
        what = f"waits at a shuffle, but {self.absentee(_ABSENCES[self.fault.detail])}"
        return what, "every lane in the mask must reach the same shuffle, with the same mask"

    def absentee(self, doing: str) -> str:
        waits = self.fault.detail in (State.AT_BARRIER, State.AT_SHUFFLE)
        other = self.fault.other
        return f"thread {_index(other.thread, self.call.threads)} {doing}{self.where(other) if waits else ''}"

    def not_in_mask(self) -> tuple[str, str]:
        return "shuffles with a mask that leaves out its own lane", "name every lane that takes part"

    def trap(self) -> tuple[str, str]:
        if self.fault.detail == signal.SIGFPE:
            return "divides an integer by zero, or the least one by -1", "a GPU gives any value: guard it"
        hint = "look for too much local memory, a write past a local array, or a missing return"
        return f"crashes with {signal.Signals(self.fault.detail).name}", hint


_WORDINGS: dict[Problem, Callable[[_Report], tuple[str, str]]] = {
    **dict.fromkeys(_RACES, _Report.race),
    Problem.OUT_OF_BOUNDS: _Report.out_of_bounds,
    Problem.WILD_POINTER: _Report.wild_pointer,
    Problem.READ_ONLY: _Report.read_only,
    Problem.MISALIGNED: _Report.misaligned,
    Problem.NEVER_WRITTEN: _Report.never_written,
    Problem.BAD_INDEX: _Report.bad_index,
    Problem.BARRIER_MISSED: _Report.barrier_missed,
    Problem.SHUFFLE_MISSED: _Report.shuffle_missed,
    Problem.NOT_IN_MASK: _Report.not_in_mask,
    Problem.SIGNAL: _Report.trap,
}


def _index(number: int, extents: tuple[int, int]) -> str:
    return str(number) if extents[1] == 1 else f"({number % extents[0]}, {number // extents[0]})"


def _array_before(text: str) -> str:
    """What is indexed by the brackets that the text ends with."""
    depth = 0
    for position in reversed(range(len(text))):
        depth += {"]": 1, "[": -1}.get(text[position], 0)
        if depth <= 0:
            found = re.search(r"[\w.]+(\[[^][]*\])*(?=\[$)", text[: position + 1])
            return found[0] if found else "array"
    return "array"
