"""How a traced function's result is put together from the outputs of its module."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

Assembler: TypeAlias = Callable[[Sequence[Any]], Any]
"""Makes a value from the module's outputs."""


@dataclass(frozen=True)
class Structure:
    """It is data, so that a saved program can hold it.

    | kind | detail | parts |
    | `output`, or `item` for a Python number | its position | |
    | `value` | the value, which is the same in every call | |
    | `text` | an `Assembler` that formats or prints | |
    | `either` | | a condition, and the two choices |
    | `tuple`, `list`, `slice` | | the items |
    | `dict` | an empty one of its class | each key, and then its value |
    | `namedtuple`, `object` | the class, and the names of the fields | the fields |
    """

    kind: str
    detail: Any = None
    parts: tuple[Structure, ...] = ()

    @staticmethod
    def flat(outputs: int) -> Structure:
        """As a module gives them: the one output, or else a tuple."""
        parts = tuple(Structure("output", position) for position in range(outputs))
        return parts[0] if outputs == 1 else Structure("tuple", None, parts)

    def is_flat(self, outputs: int) -> bool:
        is_plain = all(part.kind == "output" for part in self.parts) and self.kind in ("output", "tuple")
        return is_plain and self == Structure.flat(outputs)

    def assembler(self) -> Assembler:
        detail = self.detail
        match self.kind:
            case "output":
                return itemgetter(detail)
            case "item":
                return lambda outputs: outputs[detail].item()
            case "value":
                return lambda _: detail
            case "text":
                text: Assembler = detail
                return text
        make, parts = _MAKERS[self.kind], [part.assembler() for part in self.parts]
        return lambda outputs: make(detail, [part(outputs) for part in parts])


def _dict(empty: dict[Any, Any], parts: list[Any]) -> dict[Any, Any]:
    """Not with `update`, which a `Counter` takes to mean counting."""
    filled = {} if type(empty) is dict else copy.copy(empty)
    for at in range(0, len(parts), 2):
        filled[parts[at]] = parts[at + 1]
    return filled


def _object(detail: tuple[type, Sequence[str]], parts: list[Any]) -> object:
    """Its constructor has already run, in the trace."""
    kind, names = detail
    instance: object = kind() if kind is SimpleNamespace else object.__new__(kind)
    for name, value in zip(names, parts):
        object.__setattr__(instance, name, value)
    return instance


_MAKERS: dict[str, Callable[[Any, list[Any]], Any]] = {
    "either": lambda _, parts: parts[1] if np.asarray(parts[0]) else parts[2],
    "tuple": lambda _, parts: tuple(parts),
    "list": lambda _, parts: parts,
    "slice": lambda _, parts: slice(*parts),
    "dict": _dict,
    "namedtuple": lambda detail, parts: detail[0]._make(parts),
    "object": _object,
}
