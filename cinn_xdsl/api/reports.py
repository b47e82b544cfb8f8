"""The tables that `explain()` and `profile()` give."""

from __future__ import annotations

import statistics
import string
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from io import StringIO
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from cinn_xdsl.analysis.launches import Launch
from cinn_xdsl.analysis.origins import COPY, Origin, origin_of, origins
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.locations import place_of, short_name

if TYPE_CHECKING:
    from rich.table import Table as RichTable

EXPLANATION = "kernel", "schedule", "bytes moved", "ops", "source", "why not more"

_COLUMN_WIDTH = 48

# A profile repeats the call until it has this many samples, or has taken this long with at least the fewest.
_FEWEST_SAMPLES, _MOST_SAMPLES, _PROFILE_SECONDS = 3, 200, 0.25


@dataclass(frozen=True, repr=False)
class Table:
    """Rows of text under `columns`. Print it."""

    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    numeric: bool = False
    """Whether the columns after the first are aligned to the right."""

    def __rich__(self) -> RichTable:
        from rich import box, table, text

        result = table.Table(box=box.ASCII2, show_lines=not self.numeric, show_edge=False)
        for position, column in enumerate(self.columns):
            justify: Any = "right" if self.numeric and position else "left"
            result.add_column(column, justify=justify, max_width=_COLUMN_WIDTH, overflow="fold")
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


def explanation(launches: Sequence[Launch], fused: ModuleOp | None) -> Table:
    """A row for each launch. Without the fused stage, there is no telling where a kernel came from."""
    rows = [
        (launch.name, _schedule(launch), str(launch.bytes_moved) if _is_measured(launch) else "-")
        for launch in launches
    ]
    if not (named := origins(fused) if fused else {}):
        return Table(EXPLANATION[:3], tuple(rows))
    more = [_origin(launch, origin_of(launch.name, named)) for launch in launches]
    return Table(EXPLANATION, tuple(a + b for a, b in zip(rows, more)))


def host_row(name: str, runner: str, op: Operation, reason: str) -> tuple[str, ...]:
    """The row of an op that is not compiled."""
    return "foreign", f"runs in {runner}", "-", name, _lines([op]), reason


def _origin(launch: Launch, op: Origin | None) -> tuple[str, str, str]:
    if isinstance(op, hlir.FusionOp):
        return _ops(op.members), _lines(op.members), "\n".join(op.reasons) or "-"
    if op is None:
        is_copy = launch.name.rstrip(string.digits) == COPY
        return ("copy", "-", "a loop or an update needs a buffer of its own") if is_copy else ("-", "-", "-")
    if not isinstance(op, hlir.CustomCallOp):
        return _ops([op]), _lines([op]), "it is a kernel of its own"
    return f"custom_call {op.kernel_name.data}", _lines([op]), "a custom call never fuses"


def _is_measured(launch: Launch) -> bool:
    """The pipeline notes a kernel's layout and work as it lowers it, so one written in `loop` has neither."""
    return bool(launch.layout or launch.native)


def _schedule(launch: Launch) -> str:
    loops = ["for {} in {} to {}".format(*each) if each else "while" for each in launch.loops]
    if launch.native:
        return "\n".join([*loops, f"native function {launch.native}"])
    blocks = f"blocks {' or '.join(map(str, dict.fromkeys(launch.blocks)))}"
    if len(blocks) > _COLUMN_WIDTH:
        symbols = sorted({symbol for count in launch.blocks for symbol in count.symbols})
        blocks = f"blocks depend on {', '.join(symbols)}"
    lines = [f"layout {launch.layout}", blocks] if _is_measured(launch) else [blocks]
    return "\n".join([*loops, *lines, *["cross-block reduction"] * launch.cross_block])


def _ops(members: Iterable[Operation], per_line: int = 3) -> str:
    counts = Counter(op.name.removeprefix("hlir.") for op in members)
    names = [name if count == 1 else f"{name} x{count}" for name, count in counts.items()]
    return ",\n".join(", ".join(names[start : start + per_line]) for start in range(0, len(names), per_line))


def _lines(members: Iterable[Operation]) -> str:
    """Each run of consecutive lines, as in `model.py:3-5`, or each node of a model."""
    by_file: dict[str, set[int]] = defaultdict(set)
    for place in filter(None, map(place_of, members)):
        by_file[short_name(place)].add(place.line)
    spans = []
    for file, lines in by_file.items():
        for _, run in groupby(enumerate(sorted(lines)), key=lambda pair: pair[1] - pair[0]):
            first, *rest = (line for _, line in run)
            spans.append(f"{file}:{first}-{rest[-1]}" if rest else f"{file}:{first}" if first else file)
    return "\n".join(spans) or "-"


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
    return Table(("kernel", "time (us)", "GB/s", "GFLOP/s"), tuple(rows), numeric=True)


def _rates(name: str, seconds: float, moved: int, flops: int) -> tuple[str, ...]:
    rates = (f"{amount / seconds / 1e9:.2f}" if seconds and moved else "-" for amount in (moved, flops))
    return name, f"{seconds * 1e6:.2f}", *rates
