"""The ways in which an import stops, and how a model's names appear in messages."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass

from cinn_xdsl.base.errors import CinnError, CinnValueError, Place

_LONGEST_NAME = 160


class Unsupported(CinnError):
    """A mapper raises it for a valid form of its op that it does not handle."""


@dataclass(frozen=True)
class Needs:
    """What only a call can tell."""

    values: frozenset[str] = frozenset()
    """The inputs whose elements are needed."""
    shapes: frozenset[str] = frozenset()
    """The inputs whose rank the model leaves open."""
    extents: frozenset[tuple[str, int]] = frozenset()
    """Inputs, each with an axis whose extent is needed."""

    def __or__(self, other: Needs) -> Needs:
        return Needs(self.values | other.values, self.shapes | other.shapes, self.extents | other.extents)

    def __str__(self) -> str:
        parts = [
            *(f"the values of {quoted(name)}" for name in sorted(self.values)),
            *(f"the shape of {quoted(name)}" for name in sorted(self.shapes)),
            *(f"axis {axis} of {quoted(name)}" for name, axis in sorted(self.extents)),
        ]
        return " and ".join(parts)


class Undetermined(CinnValueError):
    """The module cannot be made until a call gives `needs`."""

    needs = Needs()

    @staticmethod
    def of(needs: Needs, place: Place | None = None) -> Undetermined:
        hint = "give those inputs, or pin their shapes" if needs.values else "pin that input's shape"
        error = Undetermined(f"the model's structure depends on {needs}", place=place, hint=hint)
        error.needs = needs
        return error


def printable(name: str) -> str:
    """A name from a model, on one line of bounded length."""
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME // 2]}...{name[-_LONGEST_NAME // 2 :]}"
    return name if name.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def quoted(name: str) -> str:
    return f"`{printable(name)}`"


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))


def place_in(source: str, label: str | None = None) -> Place:
    """A model, or a node of it. Models have no lines, so the node's name is part of the file's."""
    if label is None:
        return Place(printable(source), text="")
    # Generated code holds these, and must not depend on where the model is kept.
    return Place(f"{printable(os.path.basename(source))}[{printable(label)}]", text="")


_IN_A_MAPPER = "in the op mapper of"


def blame_a_users_mapper(error: Exception, op: str, place: Place) -> None:
    error.add_note(f"{_IN_A_MAPPER} {printable(op)}, for {place}")


def is_from_a_users_mapper(error: Exception) -> bool:
    return any(note.startswith(_IN_A_MAPPER) for note in getattr(error, "__notes__", ()))
