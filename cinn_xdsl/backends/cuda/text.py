"""Lines of CUDA C, in nested scopes, and the names that they may use."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from cinn_xdsl.backends.cuda.elements import is_reserved
from cinn_xdsl.backends.cuda.prelude import PRELUDE_NAMES
from cinn_xdsl.dialects.names import Names

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class compl concept const consteval constexpr constinit const_cast continue co_await co_return co_yield
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires restrict return short signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true try typedef typeid
    typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
_MACROS = "errno linux unix i386 stdin stdout stderr math_errhandling"
_TAKEN = frozenset([*_KEYWORDS.split(), *_MACROS.split(), *PRELUDE_NAMES, "lane", "min", "max"])


class Identifiers(Names):
    def fresh(self, stem: str) -> str:
        """As near to `stem` as C allows. Capitals might be a macro or a builtin, so they get a suffix too."""
        stem = re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_")
        stem = stem if stem[:1].isalpha() else f"v{stem}"
        name = super().fresh(stem)
        if name in _TAKEN or is_reserved(name) or (len(name) > 1 and not name.islower()):
            return f"{name}_"
        return name


class Lines:
    """A function's body. A scope joins the one around it when it closes, so outer ones can still grow."""

    def __init__(self) -> None:
        self._open: list[list[str]] = [[]]

    @property
    def depth(self) -> int:
        return len(self._open) - 1

    def add(self, line: str, depth: int | None = None) -> None:
        """At an outer `depth`, the line goes before the scopes that are open within that one.

        An assignment joins the declaration that it follows.
        """
        lines = self._open[-1 if depth is None else depth]
        name, assigns, _ = line.partition(" = ")
        if assigns and lines and re.fullmatch(rf"[a-z ]+ {re.escape(name)};", lines[-1]):
            line = lines.pop().removesuffix(f"{name};") + line
        lines.append(line)

    @contextmanager
    def nested(self, *heading: str) -> Iterator[None]:
        self._open.append([])
        yield
        body = self._open.pop()
        self._open[-1] += [*heading[:-1], f"{heading[-1]} {{", *(f"    {line}" for line in body), "}"]

    def text(self) -> str:
        return "".join(f"    {line}\n" for line in self._open[0])


def for_lanes(lanes: int, statement: str) -> str:
    return statement if lanes == 1 else f"FOR_LANES({lanes}) {statement}"
