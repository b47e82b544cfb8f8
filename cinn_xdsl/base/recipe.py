"""The Python that runs before each call: it finds the module's inputs, and checks that the trace holds.

Tracing `x * W * SCALE`, where the global `W` is an array and `SCALE` is a number, records

    v0 = c0['W']
    v1 = c0['SCALE']
    if not (v1 is c1 or same(v1, c1)): return ...

and the inputs are `a0` and `v0`. Such a name is called a source.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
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
class Step:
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
        self._namespace: dict[str, Any] = {}
        self._constants: dict[int, str] = {}
        self._steps: dict[str, Step] = {}

    def constant(self, value: object) -> str:
        name = self._constants.setdefault(id(value), f"c{len(self._constants)}")
        self._namespace[name] = value
        return name

    def derive(self, template: str, *sources: str) -> str:
        """A source for an expression over others. It is only computed if something needs it."""
        code = template.format(*sources)
        name = self._steps.setdefault(code, Step(code, sources, f"v{len(self._steps)}")).defines
        assert name is not None
        return name

    def guard(self, failure: str, template: str, *sources: str, types: str | None = None) -> None:
        """The trace holds only where the expression is true. `failure` says what it means if it is not."""
        code = f"not ({template.format(*sources)})"
        self._steps.setdefault(code, Step(code, sources, None, failure, types))

    def guard_value(self, known: Known, name: str, remark: str = "") -> None:
        shown = repr(known.example) if np.isscalar(known.example) else "what it was"
        failure, constant = f"{name} is no longer {shown}{remark}", self.constant(known.example)
        self.guard(failure, "{0} is {1} or same({0}, {1})", known.source, constant)

    def guard_type(self, known: Known, name: str) -> None:
        kind = type(known.example)
        failure = f"{name} is no longer of type {kind.__name__}"
        self.guard(failure, "type({}) is {}", known.source, self.constant(kind), types=known.source)

    def script(self, sources: Sequence[str], trusted: Collection[str] = ()) -> Script:
        """It leaves out the guards on the types of the `trusted` sources, which its caller checks."""
        steps = (step for step in self._steps.values() if step.defines or step.types not in trusted)
        return pruned(self.parameters, self._namespace, steps, sources)


@dataclass(frozen=True)
class Script:
    """The steps that give some sources, and the guards."""

    parameters: tuple[str, ...]
    constants: Mapping[str, Any]
    steps: tuple[Step, ...]
    sources: tuple[str, ...]

    @property
    def is_idle(self) -> bool:
        return not self.steps and self.sources == self.parameters

    def finder(self) -> Callable[..., list[Any] | str]:
        """A function of the parameters that gives the values of the sources, or why a guard failed."""
        return self._function([f"return [{', '.join(self.sources)}]"], {}, repr)

    def caller(self, entry: Callable[..., Any], finish: Callable[[Any], Any] | None) -> Callable[..., Any]:
        """Like `finder`, but it passes the values to `entry`, and any miss gives `NotImplemented`."""
        ending = [f"result = entry({', '.join(self.sources)})", "return result"]
        if finish is not None:
            ending[-1] += " if result is NotImplemented else finish(result)"
        return self._function(ending, {"entry": entry, "finish": finish}, lambda _: "NotImplemented")

    def given(self, sources: Sequence[str]) -> Script:
        """With these as more parameters. One that is a parameter already takes the later value."""
        known = set(sources)
        steps = (step for step in self.steps if step.defines not in known)
        return pruned((*self.parameters, *sources), self.constants, steps, self.sources)

    def split(self, count: int) -> tuple[Script, Script]:
        """What needs none of the last `count` parameters, and then what does.

        The second takes only those. It lacks the constants that are the sources of the first.
        """
        first, last = self.parameters[: (at := len(self.parameters) - count)], self.parameters[at:]
        varying, early, late = set(last), list[Step](), list[Step]()
        for step in self.steps:
            (early if varying.isdisjoint(step.uses) else late).append(step)
            if step.defines and late and late[-1] is step:
                varying.add(step.defines)
        fixed = {*first, *(step.defines for step in early)} - varying
        used = (*(name for step in late for name in step.uses), *self.sources)
        shared = [name for name in dict.fromkeys(used) if name in fixed]
        return pruned(first, self.constants, early, shared), pruned(last, self.constants, late, self.sources)

    def _function(
        self, ending: Sequence[str], names: Mapping[str, object], miss: Callable[[str], str]
    ) -> Callable[..., Any]:
        body = (
            f"{step.defines} = {step.code}"
            if step.defines
            else f"if {step.code}: return {miss(step.failure)}"
            for step in self.steps
        )
        lines = [
            "try:",
            f"    [{', '.join(self.parameters)}] = arguments",
            *(f"    {line}" for line in body),
            "except Exception:",
            f"    return {miss('a value that the function reads is missing, or Python cannot compute it')}",
            *ending,
        ]
        namespace = {"same": same, **self.constants, **names}
        exec(compile("\n    ".join(["def run(*arguments):", *lines]), "<cinn guards>", "exec"), namespace)
        function: Callable[..., Any] = namespace["run"]
        return function


def pruned(
    parameters: Sequence[str], constants: Mapping[str, Any], steps: Iterable[Step], sources: Sequence[str]
) -> Script:
    """With only what the sources and the guards need."""
    needed, kept = set(sources), []
    for step in reversed(list(steps)):
        if step.defines is None or step.defines in needed:
            kept.append(step)
            needed.update(step.uses)
    used = {name: value for name, value in constants.items() if name in needed}
    return Script(tuple(parameters), used, tuple(reversed(kept)), tuple(sources))
