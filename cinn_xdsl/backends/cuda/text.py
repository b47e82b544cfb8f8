"""Lines of CUDA C, in nested scopes, and the names that they may use."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from cinn_xdsl.backends.cfamily import names
from cinn_xdsl.backends.cfamily.body import for_lanes as for_lanes
from cinn_xdsl.backends.cuda.elements import is_reserved
from cinn_xdsl.backends.cuda.prelude import PRELUDE_NAMES


class Identifiers(names.Identifiers):
    def is_reserved(self, name: str) -> bool:
        return name in (*PRELUDE_NAMES, "min", "max") or is_reserved(name)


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
