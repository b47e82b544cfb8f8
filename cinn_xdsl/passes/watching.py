"""Shows what the passes did: the IR after each, what it changed, and how long it took."""

from __future__ import annotations

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import StringIO

from xdsl.dialects.builtin import ModuleOp
from xdsl.printer import Printer

from cinn_xdsl.passes.running import watched_by


@dataclass(frozen=True)
class PassRun:
    """One run of a pass, with the text of the module before and after it."""

    name: str
    seconds: float
    before: str
    after: str

    @property
    def diff(self) -> str:
        """A unified diff, which is empty if the pass changed nothing."""
        old, new = (text.splitlines(keepends=True) for text in (self.before, self.after))
        return "".join(difflib.unified_diff(old, new, f"before {self.name}", f"after {self.name}"))


class PassLog:
    """The passes that ran, in order."""

    def __init__(self) -> None:
        self.runs: list[PassRun] = []

    def diffs(self) -> str:
        """The diff of each pass that changed something."""
        return "".join(run.diff for run in self.runs)

    def timings(self) -> str:
        """A table of the time in each pass."""
        return timings((run.name, run.seconds) for run in self.runs)


class _Recorder:
    def __init__(self, log: PassLog) -> None:
        self._log = log
        self._before: list[str] = []

    def before(self, name: str, module: ModuleOp) -> None:
        self._before.append(text_of(module))

    def after(self, name: str, module: ModuleOp, seconds: float) -> None:
        self._log.runs.append(PassRun(name, seconds, self._before.pop(), text_of(module)))


@contextmanager
def record_passes() -> Iterator[PassLog]:
    """Record every pass that this thread runs within the `with` block."""
    with watched_by(_Recorder(log := PassLog())):
        yield log


def text_of(module: ModuleOp, generic: bool = False, locations: bool = False) -> str:
    """An op's own syntax may not hold what a faulty pass has made, but the generic one does."""
    stream = StringIO()
    try:
        Printer(stream, print_generic_format=generic, print_debuginfo=locations).print_op(module)
    except Exception as error:
        return f"// the IR cannot be printed: {error!r}\n" if generic else text_of(module, True, locations)
    return f"{stream.getvalue()}\n"


def timings(runs: Iterable[tuple[str, float]]) -> str:
    """A row for each pass, in the order of their first runs, and a total."""
    seconds, counts = defaultdict[str, float](float), Counter[str]()
    for name, taken in runs:
        seconds[name] += taken
        counts[name] += 1
    total, width = sum(seconds.values()), max(map(len, ["total", *seconds]))
    rows = [*((name, counts[name], seconds[name]) for name in seconds), ("total", counts.total(), total)]
    lines = (f"{name:{width}} {n:5} {s * 1e3:10.2f} {s / (total or 1):7.1%}" for name, n, s in rows)
    return "\n".join([f"{'pass':{width}} {'runs':>5} {'time (ms)':>10} {'share':>7}", *lines])
