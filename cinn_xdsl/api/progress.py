"""The bar that a terminal shows while a compile takes long."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.base import forks
from cinn_xdsl.passes.pipelines import PIPELINE
from cinn_xdsl.passes.running import watched_by

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE_SECONDS = 2.0
_REDRAW_SECONDS = 0.2

_is_within: ContextVar[bool] = ContextVar("is_within_a_compile", default=False)
# Compiles in several threads share one terminal.
_terminal = forks.renewed(threading.Lock())


@contextmanager
def showing_progress(enabled: bool = True) -> Iterator[None]:
    """Draws a bar on standard error, if that is a terminal, once the body has run for two seconds.

    The outermost decides, so one that is not `enabled` silences those within it.
    """
    is_drawn = enabled and not _is_within.get() and is_terminal()
    token = _is_within.set(True)
    try:
        if not is_drawn:
            yield
            return
        bar = _Bar()
        drawer = threading.Thread(target=bar.draw, name="cinn-progress", daemon=True)
        try:
            # Python starts no thread while it exits, or if the system has none to give.
            with suppress(RuntimeError):
                drawer.start()
            with watched_by(bar):
                yield
        finally:
            bar.finished.set()
            if drawer.is_alive():
                drawer.join()
    finally:
        _is_within.reset(token)


def is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):
        return False


def terminal_bar(amount: str) -> Progress:
    """A bar, then `amount` formatted with its task, then a label. It leaves nothing on the terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    # A thread of its own that redraws would disturb the tuner's times.
    return Progress(
        BarColumn(bar_width=24),
        TextColumn(amount),
        TextColumn("{task.description}", markup=False),
        console=Console(file=sys.stderr),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )


class _Bar:
    """Counts the passes of the pipeline, with a step before them and one after."""

    def __init__(self) -> None:
        self.finished = threading.Event()
        self._passes = [name for names in PIPELINE.values() for name in names]
        self._start = time.monotonic()
        self._done, self._label = 0, "reading the program"

    def before(self, name: str, module: ModuleOp) -> None:
        self._label = name
        # A pass may be in the pipeline twice, and a second compile starts over.
        for start in (self._done, 0):
            if name in self._passes[start:]:
                self._done = self._passes.index(name, start) + 1
                break

    def after(self, name: str, module: ModuleOp, seconds: float) -> None:
        if name == self._passes[-1]:
            self._label = "generating code"

    def draw(self) -> None:
        if self.finished.wait(PATIENCE_SECONDS) or not _terminal.acquire(blocking=False):
            return
        try:
            with terminal_bar("{task.fields[seconds]:.0f} s") as bar:
                task = bar.add_task("", total=len(self._passes) + 1, seconds=0)
                while True:
                    seconds, label = time.monotonic() - self._start, f"compiling: {self._label}"
                    bar.update(task, completed=self._done, description=label, seconds=seconds, refresh=True)
                    if self.finished.wait(_REDRAW_SECONDS):
                        return
        finally:
            _terminal.release()
