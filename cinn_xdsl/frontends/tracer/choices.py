"""Chooses the lengths that are symbols in a trace: those that have changed, and that Python can do without.

The choice is found by trial. Each length that has changed starts with a symbol of its own. A trace that
learns that two must be equal, or that Python needs the number, is thrown away, and the next starts from that.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, Iterable
from itertools import count
from typing import TypeAlias, TypeVar

from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.base.expr import Expr

History: TypeAlias = dict[Hashable, int | str | None]
"""The value that each length or number has had in every trace of a function. `None` if it has had several."""

# Each trial runs the function again. Most functions need two or three.
_MOST_TRIALS = 16

_Result = TypeVar("_Result")


class Retrace(BaseException):
    """Ends a trial from which there is no more to learn."""


class Choices:
    """What the trials of one call have learnt."""

    def __init__(self, history: History, *, exact: bool = False) -> None:
        self._history = history
        self.exact = exact
        """Whether every length stays as it is."""
        self.obstacle = ""
        """Why, if symbols were tried."""
        self.needs: dict[str, str] = {}
        """Where Python needed the value of a symbol."""
        self.integers: set[Hashable] = set()
        """The integer arguments that go into a shape that changes."""
        self.itemised: set[Hashable] = set()
        """The lists of numbers whose items the function needs."""
        self.lessons = 0
        self._solved: dict[str, Expr] = {}
        self._symbols: dict[Hashable, str] = {}
        self._reserved: set[str] = set()
        self._seen: dict[Hashable, int | str] = {}
        self.is_general = False
        """Whether the latest trial met something that has changed."""

    def has_changed(self, length: Hashable, value: int | str) -> bool:
        self._seen[length] = value
        has_changed = not self.exact and self._history.get(length, value) != value
        self.is_general |= has_changed
        return has_changed

    def symbol_for(self, length: Hashable) -> str:
        if length not in self._symbols:
            names = (f"n{number}" for number in count(len(self._symbols)))
            taken = {*self._reserved, *self._symbols.values()}
            self._symbols[length] = next(name for name in names if name not in taken)
        return self._symbols[length]

    def reserve(self, names: Iterable[str]) -> None:
        """Those of a `Spec`'s symbols. If one of ours has such a name, the trials start afresh."""
        self._reserved.update(names)
        if not self._reserved.isdisjoint(self._symbols.values()):
            self._symbols, self._solved, self.needs = {}, {}, {}
            raise Retrace

    def solved(self, value: Expr) -> Expr:
        """It without the symbols that have turned out to be constants, or to follow from others."""
        return value.substitute(self._solved)

    def solve(self, symbol: str, value: Expr) -> None:
        self._solved = {other: known.substitute({symbol: value}) for other, known in self._solved.items()}
        self._solved[symbol] = value
        self.lessons += 1

    def give_up(self, error: Exception) -> None:
        """Keep every length as it is. If the error is the user's, the next trace raises it as NumPy would."""
        is_ours = isinstance(error, CinnError)
        self.obstacle = getattr(error, "message", "") if is_ours else f"{type(error).__name__}: {error}"
        if place := is_ours and getattr(error, "place", None):
            self.obstacle += f" at {place}"
        logging.getLogger(__name__).info("the shapes stay fixed, since with symbols: %s", self.obstacle)
        self.exact = True

    def settle(self, trial: Callable[[], _Result]) -> _Result:
        """The result of the first trial that teaches nothing."""
        for _ in range(_MOST_TRIALS):
            lessons, self.is_general = self.lessons, False
            try:
                result = trial()
                if self.lessons == lessons:
                    return result
            except Retrace:
                pass
            except Exception as error:
                if self.lessons == lessons:
                    if self.exact or not (self.is_general or self._symbols):
                        raise
                    self.give_up(error)
        self.give_up(CinnError("Python needs too many of the lengths"))
        return trial()

    def remember(self) -> None:
        """Add the call to the history. One that failed should not make later code more general."""
        for length, value in self._seen.items():
            self._history[length] = value if self._history.get(length, value) == value else None
