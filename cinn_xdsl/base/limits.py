"""The limits on what the compiler takes. Each is far above real use, and docs/limits.md has their table."""

from __future__ import annotations

from dataclasses import dataclass

from cinn_xdsl.base.errors import CinnValueError, Place


@dataclass(frozen=True)
class Limit:
    most: int
    finding: str
    """What was found, with `{}` for the value."""
    hint: str | None = None

    def check(self, value: int, place: Place | None = None) -> None:
        if value > self.most:
            raise self.error(value, place)

    def error(self, value: int, place: Place | None = None) -> CinnValueError:
        message = f"{self.finding.format(f'{value:,}')}, but the limit is {self.most:,}"
        return CinnValueError(message, place=place, hint=self.hint)


# The weights of a model with 250 billion parameters in f32.
SAVED_PROGRAM_BYTES = Limit(2**40, "the saved program has {} bytes")
