"""What a user sees of a search: a bar while it runs, and for `cinn-run` a line about each kernel."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from cinn_xdsl.api.progress import is_terminal, terminal_bar


@dataclass(frozen=True)
class Outcome:
    kernels: Sequence[str]
    """The names of those that share the record."""
    speedups: Sequence[float]
    """Over the default, for each bucket. Empty if the default is kept."""
    candidates: int
    budget: float
    """What its record has been given."""
    seconds: float | None
    """What this search took, or `None` if the record made one needless."""

    def __str__(self) -> str:
        gain = "the default schedule is kept"
        if self.speedups:
            each = ", ".join(f"{speedup:.2f}x" for speedup in self.speedups)
            gain = f"{statistics.geometric_mean(self.speedups):.2f}x the default's speed"
            gain += f" (by bucket: {each})" if len(self.speedups) > 1 else ""
        tried = f"{self.candidates} candidate{'' if self.candidates == 1 else 's'}"
        if self.seconds is not None:
            return f"{', '.join(self.kernels)}: {gain}, after {tried} in {self.seconds:.1f} s"
        more = f"a budget above {self.budget:g} s searches on"
        return f"{', '.join(self.kernels)}: {gain}, from a record of {tried}; {more}"


_outcomes: ContextVar[list[Outcome] | None] = ContextVar("outcomes", default=None)


@contextmanager
def collect_outcomes() -> Iterator[list[Outcome]]:
    """Of the compiles with `tune` within it."""
    found: list[Outcome] = []
    token = _outcomes.set(found)
    try:
        yield found
    finally:
        _outcomes.reset(token)


def announce(outcome: Outcome) -> None:
    if (found := _outcomes.get()) is not None:
        found.append(outcome)


@contextmanager
def progress_bar(seconds: float) -> Iterator[Callable[[str], None]]:
    """Gives a function that redraws it with a new label. Only a terminal shows it."""
    if not is_terminal():
        yield lambda label: None
        return
    bar = terminal_bar("{task.completed:.0f}/{task.total:g} s")
    task, start = bar.add_task("tuning", total=seconds), time.monotonic()
    with bar:
        yield lambda label: bar.update(
            task, description=label, completed=min(time.monotonic() - start, seconds), refresh=True
        )
