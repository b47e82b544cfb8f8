"""Tries points one by one, for the conditions that isl can only approximate, such as `i * i < n`."""

from __future__ import annotations

from collections.abc import Sequence

from cinn_xdsl.base.expr import Expr

_MAX_POINTS = 200_000
# How many values to try of a symbol that has no small range, such as a size.
_OPEN_VALUES = 6


class Search:
    """`symbols` are in the order of their loops. If `is_complete` after `run`, no point was left out."""

    def __init__(self, symbols: Sequence[str], conditions: Sequence[Expr]) -> None:
        self.symbols, self.is_complete, self._left = symbols, True, _MAX_POINTS
        self._conditions: list[list[Expr]] = [[] for _ in symbols]
        for condition in conditions:
            self._conditions[max(map(symbols.index, condition.symbols), default=0)].append(condition)

    def run(self, point: dict[str, int]) -> dict[str, int] | None:
        """The first point that extends `point` and satisfies the conditions."""
        if len(point) == len(self.symbols):
            return point
        symbol, conditions = self.symbols[len(point)], self._conditions[len(point)]
        for value in self._values(symbol, conditions, point):
            if (left := self._left - 1) < 0:
                self.is_complete = False
                break
            self._left, longer = left, {**point, symbol: value}
            if all(c.evaluate(longer) >= 0 for c in conditions) and (found := self.run(longer)) is not None:
                return found
        return None

    def _values(self, symbol: str, conditions: Sequence[Expr], point: dict[str, int]) -> range:
        lows, highs = list[int](), list[int]()
        for condition in conditions:
            if (parts := condition.linear_in(symbol)) is not None:
                slope, rest = (part.evaluate(point) for part in parts)
                if slope > 0:
                    lows.append(-(rest // slope))
                elif slope < 0:
                    highs.append(rest // -slope)
        if lows and highs and min(highs) - max(lows) < _MAX_POINTS:
            return range(max(lows), min(highs) + 1)
        self.is_complete = False
        start = max(lows, default=min(highs, default=_OPEN_VALUES) - _OPEN_VALUES)
        return range(start, start + _OPEN_VALUES)
