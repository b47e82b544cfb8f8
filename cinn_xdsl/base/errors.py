"""Errors that say where, what, and what to do."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from cinn_xdsl.base.quoting import line_of

_EXCERPT_REACH = 200


@dataclass(frozen=True)
class Place:
    """A position in a user's file. Lines and columns count from 1, and 0 is unknown."""

    file: str
    line: int = 0
    column: int = 0
    text: str | None = field(default=None, compare=False)
    """The line itself, where it cannot be read from `file`."""

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part)

    def excerpt(self) -> list[str]:
        """The line, and a caret under the column."""
        text = (line_of(self.file, self.line) if self.text is None else self.text).rstrip()
        if not text:
            return []
        # A constant's line can be megabytes long.
        start = max(self.column - _EXCERPT_REACH, 0)
        text = text[start : self.column + _EXCERPT_REACH]
        if not self.column:
            return [text]
        margin = "".join(c if c == "\t" else " " for c in text[: self.column - 1 - start])
        return [text, margin + "^"]


def place_of_definition(function: object) -> Place | None:
    """The line of its `def`, if it is written in Python."""
    code = getattr(function, "__code__", None)
    return None if code is None else Place(code.co_filename, code.co_firstlineno)


class CinnError(Exception):
    """The base of every error that the compiler raises."""

    def __init__(self, message: str, *, place: Place | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.place = place
        self.hint = hint

    def __str__(self) -> str:
        lines = [self.message]
        if self.place is not None:
            lines = [f"{self.place}: error: {self.message}", *self.place.excerpt()]
        return "\n".join([*lines, self.hint] if self.hint else lines)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.message,), vars(self)


class CinnValueError(CinnError, ValueError):
    """Raised where NumPy raises `ValueError`."""


class CinnTypeError(CinnError, TypeError):
    """Raised where NumPy raises `TypeError`."""


class CinnIndexError(CinnError, IndexError):
    """Raised where NumPy raises `IndexError`."""


class CinnOverflowError(CinnError, OverflowError):
    """Raised where NumPy or Python raises `OverflowError`."""


class CinnZeroDivisionError(CinnError, ZeroDivisionError):
    """Raised where Python raises `ZeroDivisionError`."""


class CinnRecursionError(CinnError, RecursionError):
    """Raised where a traced function runs out of Python's frames."""


class ScheduleError(CinnError):
    """A schedule was refused, because it could change the result or does not fit the kernel."""


def file_error(verb: str, error: OSError, place: Place) -> CinnValueError:
    """The system would not `read` or `write` a user's file."""
    return CinnValueError(f"cannot {verb} the file: {error.strerror or error}", place=place)


@dataclass(frozen=True)
class Failure:
    """An error that compiled code may report at run time."""

    kind: str
    """A key of `FAILURE_KINDS`."""
    message: str
    place: Place | None = None

    def error(self) -> CinnError:
        return FAILURE_KINDS[self.kind](self.message, place=self.place)


FAILURE_KINDS: dict[str, type[CinnError]] = {
    "ValueError": CinnValueError,
    "IndexError": CinnIndexError,
    "OverflowError": CinnOverflowError,
    "ZeroDivisionError": CinnZeroDivisionError,
}
