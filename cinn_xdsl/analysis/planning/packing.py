"""Offsets for blocks of known sizes, such that those which are live together do not overlap."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Placing by size looks at each pair that is live together. With more pairs a block, it would not be linear.
_MOST_PAIRS_A_BLOCK = 32


class Block(NamedTuple):
    size: int
    first: int
    last: int
    """It is live from `first` to this, inclusive."""


def pack(blocks: Sequence[Block]) -> list[int]:
    """The tighter of two best-fit packings: in the order of time, and from the largest block down."""
    found = [_by_time(blocks)]
    if (neighbours := _live_together(blocks)) is not None:
        found.append(_by_size(blocks, neighbours))
    return min(found, key=lambda offsets: extent(blocks, offsets))


def extent(blocks: Sequence[Block], offsets: Sequence[int]) -> int:
    return max((offset + block.size for block, offset in zip(blocks, offsets)), default=0)


def _events(blocks: Sequence[Block]) -> Iterator[tuple[int, bool]]:
    """Each block that is not empty, and whether it ends, in the order of time."""
    at: dict[int, list[tuple[int, bool]]] = defaultdict(list)
    numbers = [number for number, block in enumerate(blocks) if block.size]
    for number in numbers:
        at[blocks[number].first].append((number, False))
    for number in numbers:
        at[blocks[number].last].append((number, True))
    return (event for time in sorted(at) for event in at[time])


def _by_time(blocks: Sequence[Block]) -> list[int]:
    offsets, gaps = [0] * len(blocks), _Gaps()
    for number, ends in _events(blocks):
        if ends:
            gaps.free(offsets[number], offsets[number] + blocks[number].size)
        else:
            offsets[number] = gaps.take(blocks[number].size)
    return offsets


class _Gaps:
    """The free stretches below `_top`, above which all is free."""

    def __init__(self) -> None:
        self._top = 0
        self._sized: list[tuple[int, int]] = []
        self._stops: dict[int, int] = {}
        self._starts: dict[int, int] = {}

    def take(self, size: int) -> int:
        if (best := bisect_left(self._sized, (size, 0))) == len(self._sized):
            self._top += size
            return self._top - size
        start = self._sized[best][1]
        if start + size < (stop := self._remove(start)):
            self.free(start + size, stop)
        return start

    def free(self, start: int, stop: int) -> None:
        if start in self._starts:
            self._remove(start := self._starts[start])
        if stop in self._stops:
            stop = self._remove(stop)
        if stop == self._top:
            self._top = start
        else:
            self._stops[start], self._starts[stop] = stop, start
            insort(self._sized, (stop - start, start))

    def _remove(self, start: int) -> int:
        stop = self._stops.pop(start)
        del self._starts[stop], self._sized[bisect_left(self._sized, (stop - start, start))]
        return stop


def _live_together(blocks: Sequence[Block]) -> list[list[int]] | None:
    neighbours: list[list[int]] = [[] for _ in blocks]
    live: set[int] = set()
    budget = _MOST_PAIRS_A_BLOCK * len(blocks)
    for number, ends in _events(blocks):
        if ends:
            live.remove(number)
            continue
        if (budget := budget - len(live)) < 0:
            return None
        neighbours[number] += live
        for other in live:
            neighbours[other].append(number)
        live.add(number)
    return neighbours


def _by_size(blocks: Sequence[Block], neighbours: Sequence[Sequence[int]]) -> list[int]:
    placed: dict[int, tuple[int, int]] = {}
    for number in sorted(range(len(blocks)), key=lambda number: -blocks[number].size):
        size, top, gaps = blocks[number].size, 0, []
        for start, stop in sorted(placed[other] for other in neighbours[number] if other in placed):
            if start - top >= size:
                gaps.append((start - top, top))
            top = max(top, stop)
        offset = min(gaps)[1] if gaps else top
        placed[number] = offset, offset + size
    return [placed[number][0] for number in range(len(blocks))]
