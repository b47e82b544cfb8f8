"""The memory that views share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import TypeAlias

from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import Place
from cinn_xdsl.frontends.tracer.context import current, refusal
from cinn_xdsl.frontends.tracer.user_code import user_place

IndexMap: TypeAlias = Callable[[SSAValue], SSAValue]
"""Makes the view ops that take one array's elements to another's."""

COPY_FIRST = "write to a copy of it, made with .copy()"

SERIALS = count()

_MAY_BE_A_VIEW = (
    "this array may share memory with one that was changed in place: "
    "that depends on how NumPy lays out an earlier result",
    "call .copy() on the array before you reshape it",
)


@dataclass(eq=False)
class Base:
    """Each write gives it a new version."""

    version: SSAValue | None
    """`None` once a write may or may not have reached it."""
    owner: str | None = None
    """What it is, if no write to it can be traced."""
    input: SSAValue | None = None
    """Set for an array of the caller's, to which the last version is written back."""
    is_swapped: bool = False
    """Whether the caller keeps it in the other byte order. Asking for a native dtype then makes a copy."""
    rivals: list[Base] = field(default_factory=list)
    """Those that may be the same memory in NumPy."""
    relies_on: set[SSAValue] = field(default_factory=set)
    """The inputs whose strides decided which arrays share it. Only a write can show that."""
    doubt: tuple[str, str] = _MAY_BE_A_VIEW
    """The error and the hint for a read without a version."""
    lost_at: Place | None = None
    """The write that left it without a version."""
    serial: int = field(default_factory=SERIALS.__next__)

    def read(self) -> SSAValue:
        if self.version is None:
            error = refusal(*self.doubt)
            if not current().is_running:
                error.place = self.lost_at
            raise error
        return self.version

    def store(self, value: SSAValue) -> None:
        if self.owner is not None:
            raise refusal(f"cannot write to {self.owner}", COPY_FIRST)
        trace, doubtful = current(), [self]
        while doubtful:
            base = doubtful.pop()
            trace.on_write(base)
            if base.input is not None:
                trace.written[base.input] = base.read
            trace.relied_on |= base.relies_on
            doubtful += base.rivals
            base.lost_at = None if base is self else user_place()
            base.version, base.rivals, base.relies_on = None, [], set()
        self.version = value

    def may_be(self, other: Base) -> None:
        """A write to either leaves the other unknown."""
        self.rivals.append(other)
        other.rivals.append(self)
        other.owner = self.owner
