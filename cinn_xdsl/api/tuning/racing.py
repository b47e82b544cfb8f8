"""Decides which of two programs is faster, on a machine whose speed wanders.

The two take turns, and only the ratios of neighbouring times count.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from typing import TypeAlias

Timer: TypeAlias = Callable[[str], Sequence[float]]
"""Gives a program's seconds at each size."""

# After each round of a heat, a candidate is out if even its best ratio is above this.
_HEAT_LIMITS = (1.6, 1.1, 1.0)
# A final is won with at most this many rounds lost. It ends early if so many rounds are each won by so much.
_FINAL_ROUNDS, _MOST_LOST = 13, 2
_ROUTS = ((2, 0.2), (4, 0.5), (7, 0.8))
# A ratio that is worth a final at once.
_CLEAR = 0.5
# The ratio that a candidate needs to become the leader, and that a leader needs to replace the default.
LEAD, KEEP = 0.985, 0.97


class Race:
    """Ratios are the time of `program` over that of `rival`."""

    def __init__(self, timer: Timer, program: str, rival: str) -> None:
        self._timer, self._program, self._rival = timer, program, rival
        self._rounds: list[list[float]] = []

    @property
    def ratio(self) -> float:
        return statistics.median(self._ratios)

    def heat(self) -> bool:
        """Quickly, whether it may be faster. Some candidates pass by luck, so a final must follow."""
        for limit in _HEAT_LIMITS:
            self._round()
            if min(self._ratios) > limit:
                return False
            if max(self._ratios) <= _CLEAR:
                break
        return self.ratio <= LEAD

    def final(self, margin: float) -> bool:
        """From new times, whether the ratio is at most `margin`, with no size at which it is slower."""
        self._rounds.clear()
        for count in range(1, _FINAL_ROUNDS + 1):
            self._round()
            if sum(ratio >= 1 for ratio in self._ratios) > _MOST_LOST:
                return False
            if any(count >= rounds and max(self._ratios) <= ratio for rounds, ratio in _ROUTS):
                break
        return self.ratio <= margin and all(statistics.median(size) <= 1 for size in zip(*self._rounds))

    @property
    def _ratios(self) -> list[float]:
        return [statistics.geometric_mean(sizes) for sizes in self._rounds]

    def _round(self) -> None:
        # Each goes first in turn, in case that is an advantage.
        if len(self._rounds) % 2:
            theirs, ours = self._timer(self._rival), self._timer(self._program)
        else:
            ours, theirs = self._timer(self._program), self._timer(self._rival)
        self._rounds.append([mine / other for mine, other in zip(ours, theirs)])
