"""Between a call as the user writes it, and the flat lists of a module's inputs and outputs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.recipe import Script
from cinn_xdsl.base.structures import Structure
from cinn_xdsl.runtime.signature import Signature

if TYPE_CHECKING:
    from cinn_xdsl.api.stored.conventions import Convention

Entry: TypeAlias = Callable[..., Any]
"""Makes a whole call, or returns `NotImplemented`."""
Inputs: TypeAlias = list[Any]


class Runnable(Protocol):
    """An executable of any kind."""

    @property
    def signature(self) -> Signature: ...

    def __call__(self, *inputs: object) -> Any: ...

    def entry(self, *layout: Any, **named_layout: Any) -> Callable[..., Any]: ...


def miss(*args: Any) -> Any:
    return NotImplemented


def in_order(
    names: Sequence[str], args: Sequence[Any], named: Mapping[str, Any], noun: str = "input"
) -> Inputs:
    """The values that are given by position, and then those that are given by name."""
    hint = f"the {noun}s are {', '.join(names)}" if names else f"the program has no {noun}s"
    rest = dict.fromkeys(names[len(args) :])
    for name in named:
        if name not in rest:
            problem = "is given twice" if name in names else "does not exist"
            raise CinnTypeError(f"the {noun} `{name}` {problem}", hint=hint)
    if missing := [name for name in rest if name not in named]:
        raise CinnTypeError(f"the {noun} `{missing[0]}` is missing", hint=hint)
    return [*args, *(named[name] for name in rest)]


class Binding(ABC):
    """Adapts the arguments and results of a traced function to its module."""

    def __init__(
        self,
        name: str,
        numbers: Sequence[type | None],
        visible: int,
        result: Structure,
        scalar_outputs: tuple[int, ...],
    ) -> None:
        """`numbers` has the type of each input that is a number."""
        self.visible = visible
        """How many of the module's inputs the caller gives. The hidden ones follow them."""
        self._name, self._numbers, self._scalar_outputs = name, tuple(numbers), scalar_outputs
        self._result, self._assemble = result, result.assembler()

    @abstractmethod
    def inputs(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Inputs: ...

    @abstractmethod
    def hidden(self, visible: Sequence[Any]) -> Inputs:
        """Any other argument is as it was for `compile`."""

    @abstractmethod
    def convention(self) -> Convention:
        """With all that the function has captured as it is now."""

    def results(self, arrays: list[Any]) -> Any:
        for position in self._scalar_outputs:
            if isinstance(arrays[position], np.ndarray):
                arrays[position] = arrays[position][()]
        return self._assemble(arrays)

    def fast_entry(self, script: Script, executable: Runnable) -> Entry:
        """Where it can be, it is the native entry."""
        kinds = {
            at: kind for at, kind in enumerate(self._numbers) if kind and not issubclass(kind, np.generic)
        }
        native, assemble = executable.entry(kinds, self._scalar_outputs), self._assemble
        if not self._result.is_flat(len(executable.signature.outputs)):
            return script.caller(native, lambda found: assemble(found if type(found) is tuple else (found,)))
        return native if script.is_idle else script.caller(native, None)

    def _as_traced(self, visible: Sequence[Any]) -> Inputs:
        """A feed may have an array for a number, but guards expect what the function was given."""
        values = list(visible)
        for at, (kind, value) in enumerate(zip(self._numbers, visible)):
            # The executable says what is wrong with anything else.
            with suppress(TypeError, ValueError, OverflowError):
                values[at] = value if kind is None or np.ndim(value) else kind(value)
        return values

    def _checked(self, found: Inputs | str) -> Inputs:
        if isinstance(found, str):
            raise CinnValueError(
                f"this program of {self._name} does not fit the call: {found}",
                hint="compile it again, or call the jitted function, which does that when it must",
            )
        return found
