"""The table that `explain()` gives."""

from __future__ import annotations

import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from cinn_xdsl.analysis.origins import COPY, Origin, origin_of, origins
from cinn_xdsl.api.reports import COLUMN_WIDTH, Table
from cinn_xdsl.base.launches import Launch
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.locations import place_of, short_name

EXPLANATION = "kernel", "schedule", "bytes moved", "ops", "source", "why not more"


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
    if len(blocks) > COLUMN_WIDTH:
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
