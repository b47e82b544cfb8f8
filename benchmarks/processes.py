"""Child processes that cannot outlast a deadline, which is a value of `time.monotonic`."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent

# A process that is stuck in the driver may not die at once, and is not worth waiting for.
_SECONDS_TO_DIE = 2

_running: set[subprocess.Popen[bytes]] = set()
_stopping = threading.Event()


def start(
    command: Sequence[str | Path], variables: Mapping[str, str], **streams: Any
) -> subprocess.Popen[bytes]:
    """The child imports this checkout, whether or not the package is installed."""
    if _stopping.is_set():
        raise SystemExit(1)
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    path = os.pathsep.join([str(ROOT), str(ROOT / "tests"), *map(os.path.abspath, inherited)])
    # Many children run at once, so none needs a pool of threads.
    environment = {**os.environ, "PYTHONPATH": path, "PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": "1"}
    process = subprocess.Popen(
        command, cwd=ROOT, env=environment | dict(variables), process_group=0, **streams
    )
    _running.add(process)
    return process


def stop(process: subprocess.Popen[bytes], patience: float = _SECONDS_TO_DIE) -> None:
    """End it and all that it started."""
    if process in _running:
        _running.discard(process)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            process.wait(min(patience, _SECONDS_TO_DIE))


def run(
    command: Sequence[str | Path], variables: Mapping[str, str], log: Path, deadline: float
) -> int | None:
    """Its exit status, or `None` if the time ran out."""
    with log.open("w") as file:
        process = start(command, variables, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    try:
        return process.wait(left(deadline))
    except subprocess.TimeoutExpired:
        return None
    finally:
        stop(process)


def left(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0)


@contextmanager
def supervised() -> Iterator[None]:
    """Each child has a process group of its own, so a signal to the parent would leave it running."""

    def interrupt(number: int, frame: object) -> None:
        _stopping.set()
        for process in list(_running):
            stop(process, 0)
        sys.exit(128 + number)

    before = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for process in list(_running):
            stop(process, 0)
        for number, handler in before.items():
            signal.signal(number, handler)
