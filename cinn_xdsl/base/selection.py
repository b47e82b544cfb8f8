"""The lists with which a user keeps ops from being compiled."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Selection:
    """A name stands for that op, and for those whose names go on after a dot, such as its overloads."""

    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.allow is not None or bool(self.deny)

    @property
    def names(self) -> tuple[str, ...]:
        return *(self.allow or ()), *self.deny

    def refusal(self, name: str) -> str | None:
        """Why the op is kept out, if it is."""
        if any(covers(listed, name) for listed in self.deny):
            return "it is on the deny list"
        if self.allow is not None and not any(covers(listed, name) for listed in self.allow):
            return "it is not on the allow list"
        return None

    def of_hlir(self) -> Selection:
        """The part that names ops of hlir. An allow list that names none of them allows them all."""
        part = self._part(_is_hlir)
        return Selection(part.allow or None, part.deny)

    def of_framework(self) -> Selection:
        """The rest. An empty allow list allows nothing."""
        part = self._part(lambda name: not _is_hlir(name))
        return Selection(None if self.allow and not part.allow else part.allow, part.deny)

    def _part(self, belongs: Callable[[str], bool]) -> Selection:
        allow = None if self.allow is None else tuple(filter(belongs, self.allow))
        return Selection(allow, tuple(filter(belongs, self.deny)))


def covers(listed: str, name: str) -> bool:
    return name == listed or name.startswith(f"{listed}.")


def _is_hlir(name: str) -> bool:
    return name.startswith("hlir.")
