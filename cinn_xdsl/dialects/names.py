"""Fresh names for loop variables and blocks."""

from __future__ import annotations

from collections.abc import Iterable


class Names:
    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._numbers: dict[str, int] = {}

    def fresh(self, stem: str) -> str:
        """`stem`, with a number after it if that is needed to make it new."""
        name, number = stem, self._numbers.get(stem, 0)
        while name in self._taken:
            name = f"{stem}{(number := number + 1)}"
        self._taken.add(name)
        self._numbers[stem] = number
        return name
