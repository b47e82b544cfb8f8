"""Runs cases in a child process, which may crash, hang or run away with the memory."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import itertools
import multiprocessing
import os
import signal
import time
from collections.abc import Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

import psutil

from fuzzing.cases import Kind, Outcome, outcome_of

_POLL_SECONDS = 0.1
# Finding a process's children reads all of /proc, so quick cases go without.
_POLLS_FOR_CPU = 10


@dataclass(frozen=True)
class Limits:
    """What one case may use. A busy machine slows the clock on the wall, and neither of these."""

    cpu_seconds: float = 60
    """A child that uses no CPU at all for this long has hung too."""
    megabytes: int = 3000


class Worker:
    """One child tries case after case, and another takes its place when it is lost."""

    def __init__(self, kinds: Mapping[str, Kind], limits: Limits, stacks: Path) -> None:
        self.kinds, self.limits, self.stacks = kinds, limits, stacks
        self.child: BaseProcess | None = None

    def run(self, name: str, seed: int, folder: Path) -> Outcome:
        if self.child is None:
            self._start()
        self.pipe.send((name, seed, folder))
        try:
            if not (fault := self._wait()):
                outcome: Outcome = self.pipe.recv()
                # What earlier cases left behind is not to be blamed on the next.
                if self._megabytes() > self.limits.megabytes / 2:
                    self.close()
                return outcome
            # This has `faulthandler` write the stacks.
            self.process.send_signal(signal.SIGABRT)
        except (EOFError, ConnectionError, psutil.NoSuchProcess):
            fault = ""
        status = self.close()
        ending = signal.Signals(-status).name if status < 0 else f"exit status {status}"
        return Outcome("faulty", f"{fault or f'crash by {ending}'} in {name}", self.stacks.read_text())

    def close(self) -> int:
        """Gives the child's exit status."""
        child, self.child = self.child, None
        if child is None:
            return 0
        self.pipe.close()
        child.join(5)
        # The group has any C compiler that the child started.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        child.join()
        return child.exitcode or 0

    def _start(self) -> None:
        # This process has imported the compiler and run none of it, so a fork is a fresh start at no cost.
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        self.child = context.Process(target=self._serve, args=(theirs,))
        self.child.start()
        theirs.close()
        self.process = psutil.Process(self.child.pid)

    def _serve(self, pipe: Connection) -> None:
        self.pipe.close()
        os.setpgid(0, 0)
        # Collections then pass over only what the cases make.
        gc.freeze()
        with self.stacks.open("w") as stacks, contextlib.suppress(EOFError, ConnectionError):
            faulthandler.enable(stacks)
            while True:
                name, seed, folder = pipe.recv()
                pipe.send(outcome_of(self.kinds[name], seed, folder))

    def _wait(self) -> str:
        """Until the child answers or ends. Gives the limit that it passed first, if any."""
        readings: list[float] = []
        last_busy = time.monotonic()
        for polls in itertools.count(1):
            if self.pipe.poll(_POLL_SECONDS):
                break
            if self._megabytes() > self.limits.megabytes:
                return "runaway memory"
            if polls % _POLLS_FOR_CPU == 0:
                if (used := self._cpu_seconds()) not in readings[-1:]:
                    readings.append(used)
                    last_busy = time.monotonic()
                if max(used - readings[0], time.monotonic() - last_busy) > self.limits.cpu_seconds:
                    return "hang"
        return ""

    def _cpu_seconds(self) -> float:
        """Of the child, and of the programs that it has run or is running."""
        total = 0.0
        for process in self.process, *self.process.children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
        return total

    def _megabytes(self) -> float:
        return float(self.process.memory_info().rss / 2**20)
