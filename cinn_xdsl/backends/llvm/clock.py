"""How a host function fills `ticks`, when it is given them. `runtime/signature.py` says what they mean."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from cinn_xdsl.backends.llvm.indices import I64, POINTER, declare
from cinn_xdsl.backends.llvm.kernel import stack_array


class Clock:
    def __init__(self, builder: Any, ticks: Any) -> None:
        self._builder, self._ticks = builder, ticks
        self._position = 0
        self._latest: Any = None
        """In a loop, where the time of the latest tick is."""

    def tick(self) -> None:
        """Before the first launch, and after each."""
        with self._if_wanted():
            value = now = self._builder.call(declare(self._builder.module, "cinn_now", I64, []), [])
            if self._latest is not None:
                elapsed = self._builder.sub(now, self._read(self._latest))
                self._write(now, self._latest)
                value = self._builder.add(self._read(self._slot(self._position)), elapsed)
            self._write(value, self._slot(self._position))
        self._position += 1

    @contextmanager
    def looping(self, launches: int) -> Iterator[None]:
        """Within an outermost loop, each tick adds up durations. Running sums then make times of them."""
        positions = range(self._position, self._position + launches)
        self._latest = stack_array(self._builder.function, I64, 1)
        with self._if_wanted():
            self._write(self._read(self._slot(positions.start - 1)), self._latest)
            for position in positions:
                self._write(I64(0), self._slot(position))
        yield
        self._latest = None
        with self._if_wanted():
            for position in positions:
                before, slot = self._read(self._slot(position - 1)), self._slot(position)
                self._write(self._builder.add(before, self._read(slot)), slot)

    def _if_wanted(self) -> AbstractContextManager[Any]:
        wanted = self._builder.icmp_unsigned("!=", self._ticks, POINTER(None))
        branch: AbstractContextManager[Any] = self._builder.if_then(wanted, likely=False)
        return branch

    def _slot(self, position: int) -> Any:
        return self._builder.gep(self._ticks, [I64(position)], source_etype=I64)

    def _read(self, pointer: Any) -> Any:
        return self._builder.load(pointer, typ=I64, align=8)

    def _write(self, value: Any, pointer: Any) -> None:
        self._builder.store(value, pointer, align=8)
