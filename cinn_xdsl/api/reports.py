"""Printable tables, and the one that `profile()` gives."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from io import StringIO
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from cinn_xdsl.base.launches import Launch

if TYPE_CHECKING:
    from rich.table import Table as RichTable

COLUMN_WIDTH = 48

# A profile repeats the call until it has this many samples, or has taken this long with at least the fewest.
_FEWEST_SAMPLES, _MOST_SAMPLES, _PROFILE_SECONDS = 3, 200, 0.25


@dataclass(frozen=True, repr=False)
class Table:
    """Rows of text under `columns`. Print it."""

    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    _is_numeric: ClassVar[bool] = False
    """Whether the columns after the first are aligned to the right."""

    def __rich__(self) -> RichTable:
        from rich import box, table, text

        result = table.Table(box=box.ASCII2, show_lines=not self._is_numeric, show_edge=False)
        for position, column in enumerate(self.columns):
            justify: Any = "right" if self._is_numeric and position else "left"
            result.add_column(column, justify=justify, max_width=COLUMN_WIDTH, overflow="fold")
        for row in self.rows:
            result.add_row(*map(text.Text, row))
        return result

    def __str__(self) -> str:
        from rich.console import Console

        # Wide enough for any table, so that the text is the same in every terminal.
        stream = StringIO()
        Console(file=stream, width=10_000, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in stream.getvalue().splitlines())

    __repr__ = __str__


class _Figures(Table):
    _is_numeric = True


class Timing(NamedTuple):
    name: str
    seconds: float
    bytes_moved: int = 0
    flops: int = 0


def timings(
    launches: Sequence[Launch], run: Callable[[], list[float]], symbols: Mapping[str, int]
) -> list[Timing]:
    """The median time of each launch. `run` gives the seconds of each."""
    run()  # The first call starts the threads and faults in the memory.
    samples: list[list[float]] = []
    deadline = time.perf_counter() + _PROFILE_SECONDS
    while len(samples) < _FEWEST_SAMPLES or (len(samples) < _MOST_SAMPLES and time.perf_counter() < deadline):
        samples.append(run())
    return [
        Timing(
            each.name,
            statistics.median(times),
            *(n.evaluate(symbols) for n in (each.bytes_moved, each.flops)),
        )
        for each, times in zip(launches, zip(*samples))
    ]


def profile(timings: Sequence[Timing]) -> Table:
    """A row for each timing, and a total."""
    seconds = sum(timing.seconds for timing in timings)
    total = Timing("total", seconds, sum(t.bytes_moved for t in timings), sum(t.flops for t in timings))
    rows = (_rates(*timing) for timing in (*timings, total))
    return _Figures(("kernel", "time (us)", "GB/s", "GFLOP/s"), tuple(rows))


def _rates(name: str, seconds: float, moved: int, flops: int) -> tuple[str, ...]:
    rates = (f"{amount / seconds / 1e9:.2f}" if seconds and moved else "-" for amount in (moved, flops))
    return name, f"{seconds * 1e6:.2f}", *rates
