"""The decisions that lead to one script. Writing the script is what discovers them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias, TypeVar

Value: TypeAlias = bool | int | float | str
_Value = TypeVar("_Value", bound=Value)


class Choices:
    """Answers each question as `wanted` does, if that is among the options, and else in the usual way."""

    def __init__(self, wanted: Mapping[str, object]) -> None:
        self._wanted = wanted
        self.options: dict[str, tuple[Value, ...]] = {}
        """Of each question that was asked."""
        self.unusual: dict[str, Value] = {}

    def pick(self, question: str, options: Sequence[_Value]) -> _Value:
        """The first option is the usual one, and the others follow from the most promising to the least."""
        if len(distinct := tuple(dict.fromkeys(options))) > 1:
            self.options[question] = distinct
        for option in distinct[1:]:
            if option == self._wanted.get(question):
                self.unusual[question] = option
                return option
        return distinct[0]

    def whether(self, question: str, usually: bool) -> bool:
        return self.pick(question, (usually, not usually))

    def scaled(self, question: str, usual: int, scales: Sequence[float]) -> int:
        return max(round(usual * self.pick(question, (1, *scales))), 1)
