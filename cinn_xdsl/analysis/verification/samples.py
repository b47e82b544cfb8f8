"""Sample iterations of a program: values of its symbols and variables that some call would reach.

The index arithmetic of tails, tiles and buckets is beyond proof. So the verifier refuses only what it can
show to be wrong at one of these points, and therefore never refuses a valid program.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cinn_xdsl.base.expr import Call, Expr

Integers: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

_MAX_POINTS = 2048
_MAX_CALLS = 48
# Empty, short of a vector, ragged, and long enough to be split across tasks.
_EXTENTS = (*range(9), 13, 16, 31, 32, 33, 64, 101, 256, 1000, 4099, 70001, 2**20 + 3)
# No machine holds more, and the offsets of a larger array might overflow.
_MAX_ELEMENTS = 2.0**44

_CALLS: dict[str, Callable[[Integers, Integers], Integers]] = {
    "floordiv": lambda a, b: a // np.maximum(b, 1),
    "mod": lambda a, b: a % np.maximum(b, 1),
    "min": np.minimum,
    "max": np.maximum,
}


class Samples:
    """Each name has an array of values, whose last axis is the points. Lanes add an axis before it.

    `rank` counts the variables of each point that are at neither end of their range. Low ranks are kept.
    """

    def __init__(self, values: dict[str, Integers], rank: Integers) -> None:
        self.values, self.rank = values, rank
        self._calls: dict[str, Integers] = {}

    @staticmethod
    def of_calls(
        symbols: Collection[str],
        required: Sequence[Expr],
        tested: Iterable[Expr],
        shapes: Iterable[Sequence[Expr]],
    ) -> Samples:
        """Values that meet what is `required`, on both sides of each constant that is `tested`."""
        constants = {abs(dict(condition.terms).get((), 0)) for condition in (*required, *tested)}
        edges = {value + step for value in constants for step in (-1, 0, 1) if 0 < value < _MAX_ELEMENTS}
        extents, random = np.array(sorted({*_EXTENTS, *edges})), np.random.default_rng(0)
        # Each draw is from the smallest few, so that requirements such as n * m == k are met by some.
        reach = random.integers(1, len(extents) + 1, _MAX_POINTS)
        drawn = extents[random.integers(0, reach, (len(symbols), _MAX_POINTS))]
        table = np.hstack([np.tile(extents, (len(symbols), 1)), drawn])
        table = table[:, np.sort(np.unique(table, axis=1, return_index=True)[1])] if symbols else table[:, :1]
        calls = Samples(dict(zip(sorted(symbols), table)), np.zeros(table.shape[1], np.int64))
        possible = calls.hold(required)
        for shape in (shape for shape in shapes if any(extent.symbols for extent in shape)):
            sizes = [np.maximum(calls.evaluate(extent), 1.0) for extent in shape]
            possible = possible & (np.prod(sizes, axis=0) <= _MAX_ELEMENTS)
        return calls.pick(np.flatnonzero(possible)[:_MAX_CALLS])

    def __len__(self) -> int:
        return len(self.rank)

    def evaluate(self, value: Expr) -> Integers:
        """It wraps at 64 bits, as compiled code does."""
        result = np.zeros(len(self), np.int64)
        for monomial, coefficient in value.terms:
            term = reduce(
                np.multiply,
                map(self._atom, monomial),
                np.array([coefficient % 2**64], np.uint64).view(np.int64),
            )
            result = result + term
        return result

    def _atom(self, atom: str) -> Integers:
        if not isinstance(atom, Call):
            return self.values[atom]
        if atom not in self._calls:
            self._calls[atom] = reduce(_CALLS[atom.kind], map(self.evaluate, atom.args))
        return self._calls[atom]

    def hold(self, conditions: Iterable[Expr]) -> Mask:
        result = np.ones(len(self), np.bool_)
        for condition in conditions:
            result = result & (self.evaluate(condition) >= 0)
        return result

    def pick(self, points: NDArray[np.intp] | Mask) -> Samples:
        return Samples({name: values[points] for name, values in self.values.items()}, self.rank[points])

    def across_lanes(self, name: str, lanes: int) -> Samples:
        return Samples({**self.values, name: np.arange(lanes)[:, None]}, self.rank)

    def ranging(self, name: str, start: Expr, stop: Expr) -> Samples:
        """At each point, the whole range if there is room, and else its ends and some values between."""
        first, random = self.evaluate(start), np.random.default_rng(len(self.values))
        count = self.evaluate(stop) - first
        each = min(max(_MAX_POINTS // max(len(self), 1), 6), int(count.max(initial=0)))
        choice, point = np.nonzero(np.arange(each)[:, None] < count)
        count = count[point]
        inwards = np.where(choice % 2, count - 1 - choice // 2, choice // 2)
        step = np.where((count <= each) | (choice < max(each // 2, 4)), inwards, random.integers(0, count))
        rank = self.rank[point] + (choice >= 2)
        kept = np.sort(np.argsort(rank + random.random(len(rank)))[:_MAX_POINTS])
        values = {known: values[point[kept]] for known, values in self.values.items()}
        return Samples({**values, name: (first[point] + step)[kept]}, rank[kept])

    def witness(self, wrong: Mask) -> dict[str, int] | None:
        """The values at the point with the smallest extents of those where `wrong` is true."""
        if not wrong.any():
            return None
        found = {name: np.broadcast_to(values, wrong.shape)[wrong] for name, values in self._spanned(wrong)}
        least = np.lexsort([*found.values()][::-1])[0] if found else 0
        return {name: int(values[least]) for name, values in found.items()}

    def _spanned(self, mask: Mask) -> Iterable[tuple[str, Integers]]:
        return ((name, values) for name, values in self.values.items() if values.ndim <= mask.ndim)


def describe(point: dict[str, int]) -> str:
    """As in ` when n = 3, i = 2`."""
    return " when " + ", ".join(f"{name} = {value}" for name, value in point.items()) if point else ""
