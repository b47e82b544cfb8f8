"""A tuning record, and its text. docs/tuning.md gives the format, which every later release must read."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.base.errors import CinnValueError, Place
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.dialects.verify import verify_module

VERSION = 1

_TITLE = "// cinn-xdsl tuning record, version "
_NOTE = re.compile(r"\s*//\s*(\w+):\s*(.*)")
_NOTES: dict[str, Callable[[Any], bool]] = {
    "target": lambda value: isinstance(value, str),
    "budget": lambda value: _is_amount(value),
    "candidates": lambda value: isinstance(value, int) and _is_amount(value),
    "buckets": lambda value: isinstance(value, list) and all(map(_is_gain, value)),
}


class NewerRecord(CinnValueError):
    """A later release wrote it, and may still want it."""


@dataclass(frozen=True)
class Gain:
    """How the script of one bucket did against the default."""

    speedup: float = 1.0
    choices: Mapping[str, Any] = field(default_factory=dict)
    """Those that the script was written from. A longer search starts at them."""


@dataclass(frozen=True)
class Record:
    kernel: sched.KernelOp
    target: str
    scripts: Sequence[sched.ScriptOp] = ()
    """There are none if nothing has beaten the default."""
    gains: Sequence[Gain] = ()
    """For each script."""
    budget: float = 0.0
    """The most seconds that a program with this kernel has been given, in a search that ran to its end."""
    candidates: int = 0

    @property
    def total_speedup(self) -> float:
        """For comparing two records of one kernel."""
        return 1 + sum(gain.speedup - 1 for gain in self.gains)


def format_record(record: Record, attributes: Mapping[str, Any]) -> str:
    """`attributes` are the module's, and tell a reader which machine and options the record is for."""
    notes = {
        "target": record.target,
        "budget": record.budget,
        "candidates": record.candidates,
        "buckets": [{"speedup": round(gain.speedup, 3), "choices": gain.choices} for gain in record.gains],
    }
    kept = {name: attributes[name] for name in ("cinn.target", "cinn.options") if name in attributes}
    module = ModuleOp([op.clone() for op in (record.kernel, *record.scripts)], kept)
    lines = [f"// {name}: {json.dumps(value)}" for name, value in notes.items()]
    return "\n".join([f"{_TITLE}{VERSION}", *lines, str(module), ""])


def parse_record(text: str, file: str) -> Record:
    """Raises a `CinnError` that says what is wrong with it."""
    title, *lines = text.split("\n")
    if not title.startswith(_TITLE) or not (version := title.removeprefix(_TITLE).strip()).isdecimal():
        raise CinnValueError(f"it does not start with `{_TITLE}{VERSION}`", place=Place(file, 1))
    if int(version) > VERSION:
        raise NewerRecord(f"it has version {version}, and this release reads up to version {VERSION}")
    notes = _read_notes(lines, file)
    module = parse_module(text, file, implicit_module=False)
    verify_module(module)
    ops = list(module.ops)
    scripts = [op for op in ops[1:] if isinstance(op, sched.ScriptOp)]
    if not ops or not isinstance(kernel := ops[0], sched.KernelOp) or len(scripts) != len(ops) - 1:
        raise CinnValueError("it must hold one kernel, and then the scripts for it", place=Place(file))
    gains = [Gain(float(bucket["speedup"]), bucket["choices"]) for bucket in notes["buckets"]]
    gains = gains if len(gains) == len(scripts) else [Gain()] * len(scripts)
    return Record(kernel, notes["target"], scripts, gains, notes["budget"], notes["candidates"])


def _read_notes(lines: Sequence[str], file: str) -> dict[str, Any]:
    notes: dict[str, Any] = {}
    for number, line in enumerate(lines, 2):
        if (match := _NOTE.fullmatch(line)) and match[1] in _NOTES:
            try:
                notes[match[1]] = json.loads(match[2])
            except (ValueError, RecursionError):
                raise CinnValueError(f"its `{match[1]}` is not JSON", place=Place(file, number)) from None
    for name, is_valid in _NOTES.items():
        if not is_valid(notes.get(name)):
            raise CinnValueError(f"it has no valid `{name}`", place=Place(file))
    return notes


def _is_amount(value: object) -> bool:
    """JSON also has NaN, and integers that no float can hold."""
    return isinstance(value, int | float) and 0 <= value <= sys.float_info.max


def _is_gain(entry: object) -> bool:
    return (
        isinstance(entry, dict)
        and _is_amount(entry.get("speedup"))
        and entry["speedup"] > 0
        and isinstance(entry.get("choices"), dict)
    )
