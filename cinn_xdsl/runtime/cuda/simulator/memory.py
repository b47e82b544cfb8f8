"""Global memory: its allocations, which of their bytes are defined, and which operations used them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cinn_xdsl.base.capacity import expect_room
from cinn_xdsl.runtime.cuda.simulator.errors import SimulationError
from cinn_xdsl.runtime.cuda.simulator.streams import Operation

_POISON = 0xFF
"""A NaN in every floating-point type."""

# An address is an allocation's number and an offset. None is used twice, so a stale one is always caught.
_OFFSET_BITS = 36
# As on a GPU, a multiple of 256 and no more.
_FIRST_OFFSET = 256


@dataclass(frozen=True)
class _Use:
    operation: Operation
    start: int
    end: int
    writes: bool


class _Allocation:
    def __init__(self, size: int) -> None:
        self.data = np.full(size, _POISON, np.uint8)
        self.defined = np.zeros(size, np.bool_)
        self.uses: list[_Use] = []


@dataclass(frozen=True)
class Bytes:
    """Part of an allocation."""

    data: NDArray[np.uint8]
    defined: NDArray[np.bool_]


class Memory:
    def __init__(self) -> None:
        self._allocations: dict[int, _Allocation] = {}
        self._count = 0
        self.used = 0

    def allocate(self, size: int, capacity: int) -> int:
        if size <= 0:
            raise SimulationError(f"cannot allocate {size} bytes", hint="an empty array needs no memory")
        if self.used + size > min(capacity, 2**_OFFSET_BITS - _FIRST_OFFSET):
            raise MemoryError(
                f"cannot allocate {size} bytes: the simulator has used {self.used} of {capacity}"
            )
        # Each byte has another beside it, which says whether it has been written.
        expect_room(2 * (self.used + size), "the simulator's memory")
        allocation = _Allocation(size)
        self._count += 1
        self._allocations[self._count] = allocation
        self.used += size
        return (self._count << _OFFSET_BITS) + _FIRST_OFFSET

    def free(self, address: int) -> None:
        number, offset = _split(address)
        if offset or not 0 < number <= self._count:
            raise SimulationError(f"cannot free {address:#x}, which is not the start of an allocation")
        if number not in self._allocations:
            raise SimulationError(f"double free: {address:#x} was already freed")
        size = self._allocations.pop(number).data.size
        self.used -= size

    def forget(self, address: int, size: int) -> None:
        """Make the bytes as undefined as fresh ones. Their earlier uses may still race with later ones."""
        number, start = _split(address)
        if (allocation := self._allocations.get(number)) is None:
            raise SimulationError(f"cannot reuse {address:#x}, which is not allocated")
        allocation.data[start : start + size], allocation.defined[start : start + size] = _POISON, False

    def use(self, operation: Operation, name: str, address: int, size: int, writes: bool) -> Bytes:
        """The bytes, once it is clear that they exist and that no other stream may be using them."""
        if size == 0:
            return Bytes(np.empty(0, np.uint8), np.empty(0, np.bool_))
        number, start = _split(address)
        doing = f"{operation.what} {'writes' if writes else 'reads'} {name}"
        allocation = self._allocations.get(number)
        if allocation is None:
            reason = "was freed" if 0 < number <= self._count else "is not the device's memory"
            raise SimulationError(f"{doing} at {address:#x}, which {reason}")
        if not 0 <= start <= start + size <= allocation.data.size:
            where = f"bytes {start}:{start + size} of an allocation of {allocation.data.size}"
            raise SimulationError(f"out of bounds: {doing}, which is {where}")

        new = _Use(operation, start, start + size, writes)
        for old in allocation.uses:
            overlaps = old.start < new.end and new.start < old.end
            if overlaps and (writes or old.writes) and not operation.follows(old.operation):
                raise SimulationError(
                    f"stream race: {doing} on {operation.queue.name}, while {old.operation} may still be"
                    f" {'writing' if old.writes else 'reading'} it",
                    hint="record an event on the one stream, and make the other wait for it",
                )
        allocation.uses = [*(old for old in allocation.uses if not _supersedes(new, old)), new]
        return Bytes(allocation.data[start : new.end], allocation.defined[start : new.end])


def _split(address: int) -> tuple[int, int]:
    return address >> _OFFSET_BITS, address % 2**_OFFSET_BITS - _FIRST_OFFSET


def _supersedes(new: _Use, old: _Use) -> bool:
    """Whether all that could race with the old use would race with the new one too."""
    covers = new.start <= old.start and old.end <= new.end
    return covers and new.writes >= old.writes and new.operation.follows(old.operation)
