"""The Python that runs before each call: it finds the module's inputs, and checks that the trace holds.

Tracing `x * W * SCALE`, where the global `W` is an array and `SCALE` is a number, records

    v0 = c0['W']
    v1 = c0['SCALE']
    if not (v1 is c1 or same(v1, c1)): return ...

and the inputs are `a0` and `v0`. Such a name is called a source.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from cinn_xdsl.base.guards import same

PLAIN = (type(None), type(...), int, float, complex, str, bytes, range, slice, Enum, np.generic, np.dtype)
"""The types of the values that cannot change, and hold no array."""


REGISTRY = "registry"
"""Stands for a source in `types` and `trusted`. A new kernel calls for a new trace, but spoils no program."""

REQUIREMENTS = "requirements"
"""Stands likewise for what the module requires of its symbols, which a compiled entry checks itself."""


class Known(NamedTuple):
    """A value as it was while tracing, and the source that holds it in a later call."""

    source: str
    example: Any


@dataclass(frozen=True)
class _Step:
    code: str
    uses: tuple[str, ...]
    defines: str | None = None
    """`None` for a guard."""
    failure: str = ""
    types: str | None = None
    """The source whose type the guard checks, if it does nothing else."""


class Recipe:
    def __init__(self, arity: int) -> None:
        self.parameters = [f"a{position}" for position in range(arity)]
        self._namespace: dict[str, Any] = {"same": same}
        self._constants: dict[int, str] = {}
        self._steps: dict[str, _Step] = {}

    def constant(self, value: object) -> str:
        name = self._constants.setdefault(id(value), f"c{len(self._constants)}")
        self._namespace[name] = value
        return name

    def derive(self, template: str, *sources: str) -> str:
        """A source for an expression over others. It is only computed if something needs it."""
        code = template.format(*sources)
        name = self._steps.setdefault(code, _Step(code, sources, f"v{len(self._steps)}")).defines
        assert name is not None
        return name

    def guard(self, failure: str, template: str, *sources: str, types: str | None = None) -> None:
        """The trace holds only where the expression is true. `failure` says what it means if it is not."""
        code = f"not ({template.format(*sources)})"
        self._steps.setdefault(code, _Step(code, sources, None, failure, types))

    def guard_value(self, known: Known, name: str, remark: str = "") -> None:
        shown = repr(known.example) if np.isscalar(known.example) else "what it was"
        failure, constant = f"{name} is no longer {shown}{remark}", self.constant(known.example)
        self.guard(failure, "{0} is {1} or same({0}, {1})", known.source, constant)

    def guard_type(self, known: Known, name: str) -> None:
        kind = type(known.example)
        failure = f"{name} is no longer of type {kind.__name__}"
        self.guard(failure, "type({}) is {}", known.source, self.constant(kind), types=known.source)

    def has_guards(self, trusted: Collection[str]) -> bool:
        return any(step.defines is None and step.types not in trusted for step in self._steps.values())

    def finder(self, sources: Sequence[str], trusted: Collection[str] = ()) -> Callable[..., list[Any] | str]:
        """A function of the call's arguments that gives the values of `sources`, or why a guard failed.

        It leaves out the guards on the types of the `trusted` sources, which its caller checks.
        """
        return self._function(sources, trusted, [f"return [{', '.join(sources)}]"], {}, repr)

    def caller(
        self,
        sources: Sequence[str],
        trusted: Collection[str],
        entry: Callable[..., Any],
        finish: Callable[[Any], Any] | None,
    ) -> Callable[..., Any]:
        """Like `finder`, but it passes the values to `entry`, and any miss gives `NotImplemented`."""
        ending = [f"result = entry({', '.join(sources)})", "return result"]
        if finish is not None:
            ending[-1] += " if result is NotImplemented else finish(result)"
        names = {"entry": entry, "finish": finish}
        return self._function(sources, trusted, ending, names, lambda _: "NotImplemented")

    def _function(
        self,
        sources: Sequence[str],
        trusted: Collection[str],
        ending: Sequence[str],
        names: Mapping[str, object],
        miss: Callable[[str], str],
    ) -> Callable[..., Any]:
        needed, body = set(sources), []
        for step in reversed(self._steps.values()):
            if step.defines in needed:
                body.append(f"{step.defines} = {step.code}")
            elif step.defines is None and step.types not in trusted:
                body.append(f"if {step.code}: return {miss(step.failure)}")
            else:
                continue
            needed.update(step.uses)
        lines = [
            "try:",
            f"    [{', '.join(self.parameters)}] = arguments",
            *(f"    {line}" for line in reversed(body)),
            "except Exception:",
            f"    return {miss('a value that the function reads is missing, or Python cannot compute it')}",
            *ending,
        ]
        namespace = {**self._namespace, **names}
        exec(compile("\n    ".join(["def run(*arguments):", *lines]), "<cinn guards>", "exec"), namespace)
        function: Callable[..., Any] = namespace["run"]
        return function
