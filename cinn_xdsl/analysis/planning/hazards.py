"""The fewest edges that order every read after a write, write after a read, and write after a write.

A set of steps is an integer with a bit for each, so a union costs a machine word for 30 steps.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple


class Span(NamedTuple):
    """A stretch of some memory. Those that count in different units may lie anywhere in it."""

    memory: Hashable
    start: int = 0
    stop: int = 1
    unit: Hashable = None


class Accesses(NamedTuple):
    reads: Sequence[Span]
    writes: Sequence[Span]


def fewest_edges(steps: Iterable[Accesses]) -> list[tuple[int, ...]]:
    """For each step, the earlier ones that it waits for. No edge follows from the others."""
    histories: dict[Hashable, _History] = defaultdict(_History)
    closures: list[int] = []
    """Each step, with all that it follows."""
    edges: list[tuple[int, ...]] = []
    for reads, writes in steps:
        itself, hazards = 1 << len(edges), 0
        for span in reads:
            hazards |= histories[span.memory].read(span, itself)
        for span in writes:
            hazards |= histories[span.memory].write(span, itself)
        closure, after = itself, list[int]()
        # None of the others can imply the latest of the hazards that are left.
        while hazards := hazards & ~closure:
            after.append(hazards.bit_length() - 1)
            closure |= closures[after[-1]]
        closures.append(closure)
        edges.append(tuple(reversed(after)))
    return edges


def missing_edges(
    needed: Iterable[Sequence[int]], given: Iterable[Sequence[int]]
) -> Iterator[tuple[int, int]]:
    """Each step and an earlier one that it must wait for, to which no path of the given edges leads."""
    closures: list[int] = []
    for step, (must, does) in enumerate(zip(needed, given)):
        closures.append(reduce(or_, (closures[earlier] for earlier in does), 1 << step))
        yield from ((step, earlier) for earlier in must if not closures[step] >> earlier & 1)


class _History:
    """Of one memory, in pieces: the steps that last wrote each, and those that have read it since."""

    def __init__(self) -> None:
        self._unit: Hashable = None
        self._starts: list[float] = [-math.inf]
        self._writers, self._readers = [0], [0]

    def read(self, span: Span, step: int) -> int:
        """Gives the steps that the read must follow."""
        pieces = self._pieces(span)
        self._readers[pieces] = [readers | step for readers in self._readers[pieces]]
        return reduce(or_, self._writers[pieces], 0)

    def write(self, span: Span, step: int) -> int:
        pieces = self._pieces(span)
        hazards = reduce(or_, self._writers[pieces] + self._readers[pieces], 0)
        if pieces.start < pieces.stop:
            self._starts[pieces], self._writers[pieces], self._readers[pieces] = [span.start], [step], [0]
        return hazards

    def _pieces(self, span: Span) -> slice:
        if span.unit != self._unit:
            self._unit, self._starts = span.unit, [-math.inf]
            self._writers, self._readers = [reduce(or_, self._writers)], [reduce(or_, self._readers)]
        return slice(self._cut(span.start), self._cut(span.stop))

    def _cut(self, at: int) -> int:
        """The piece that starts there."""
        piece = bisect_right(self._starts, at)
        if self._starts[piece - 1] == at:
            return piece - 1
        self._starts.insert(piece, at)
        self._writers.insert(piece, self._writers[piece - 1])
        self._readers.insert(piece, self._readers[piece - 1])
        return piece
