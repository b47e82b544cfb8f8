"""Finds the stretches of a sequence that repeat, in O(n log n) steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

_MODULUS, _RADIX = 2**61 - 1, 1_000_003


class Run(NamedTuple):
    """From `start` up to `stop`, each item equals the one a `period` before it."""

    start: int
    stop: int
    period: int

    @property
    def length(self) -> int:
        return self.stop - self.start

    @property
    def repeats(self) -> int:
        return self.length // self.period


def runs_in(items: Sequence[int]) -> Iterator[Run]:
    """Each longest run of three repeats or more, with its shortest period."""
    size = len(items)
    hashes = [0, *accumulate(items, lambda before, item: (before * _RADIX + item) % _MODULUS)]
    reach = [0] * size
    for period in range(1, size // 3 + 1):
        shift = pow(_RADIX, period, _MODULUS)
        # Of three repeats, two start at a multiple of the period.
        for at in range(0, size - 2 * period + 1, period):
            middle, end = at + period, at + 2 * period
            # Two repeats within a known run only find that run again.
            if items[at] != items[middle] or reach[at] >= end:
                continue
            if (hashes[end] - hashes[middle] - (hashes[middle] - hashes[at]) * shift) % _MODULUS:
                continue
            run = _extended(items, at, period)
            reach[run.start : run.stop] = (max(old, run.stop) for old in reach[run.start : run.stop])
            if run.repeats >= 3:
                yield run


def _extended(items: Sequence[int], at: int, period: int) -> Run:
    start, stop = at, at + period
    while start and items[start - 1] == items[start - 1 + period]:
        start -= 1
    while stop < len(items) and items[stop] == items[stop - period]:
        stop += 1
    return Run(start, stop, period)
