"""Runs the bench in a process of its own, which can be stopped in the middle of LLVM or of a kernel."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from cinn_xdsl.api.tuning.bench import Bench, Job
from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.runtime.threads import get_num_threads

# The path comes first, so that the worker imports this copy of the package, and not the user's script.
_START = "import sys; sys.path[:] = sys.argv[2:]; from cinn_xdsl.api.tuning.worker import serve; serve()"
# `poll` takes its time in milliseconds, as a C int.
_LONGEST_WAIT = 2**20


class Stopped(CinnError):
    """The worker is gone, with the job that it had."""


class OutOfTime(Stopped):
    pass


class Worker:
    """Has the methods of a `Bench`, each with the seconds that it may take."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """It does not wait, so the caller can work while the worker imports."""
        if self._process is not None:
            return
        self._connection, theirs = Pipe()
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    env={**os.environ, "CINN_NUM_THREADS": str(get_num_threads())},
                    pass_fds=[theirs.fileno()],
                    # Ctrl-C is for this process, which then stops the worker.
                    start_new_session=True,
                )
            except OSError as error:
                raise CinnError(f"cannot start {sys.executable!r} to time it: {error.strerror}") from None

    def stop(self) -> None:
        if (process := self._process) is not None:
            self._process = None
            # With the C compiler that it may be waiting for.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            self._connection.close()

    def begin(self, job: Job, limit: float) -> None:
        self.start()
        self._ask("begin", job, limit)

    def fault(self, program: str, limit: float) -> str | None:
        found: str | None = self._ask("fault", program, limit)
        return found

    def seconds(self, program: str, limit: float) -> list[float]:
        times: list[float] = self._ask("seconds", program, limit)
        return times

    def _ask(self, method: str, argument: object, limit: float) -> Any:
        assert self._process is not None
        try:
            self._connection.send((method, argument))
            if not self._connection.poll(min(max(limit, 0), _LONGEST_WAIT)):
                self.stop()
                raise OutOfTime(f"it took more than {limit:.1f} s")
            answer = self._connection.recv()
        except (EOFError, OSError):
            process = self._process
            self.stop()
            raise Stopped(f"the process that ran it ended with status {process.returncode}") from None
        if isinstance(answer, CinnError):
            raise answer
        return answer


def serve() -> None:
    """Until the other end is closed, which it also is if the parent is killed."""
    connection, bench = Connection(int(sys.argv[1])), None
    try:
        while True:
            method, argument = connection.recv()
            answer = None
            try:
                if method == "begin":
                    # The last job's arrays go before the next one's are made.
                    bench = None
                    bench = Bench(argument)
                else:
                    answer = getattr(bench, method)(argument)
            except CinnError as error:
                answer = CinnError(error.message, hint=error.hint)
            except Exception as error:
                answer = CinnError(f"{type(error).__name__}: {error}")
            connection.send(answer)
    except (EOFError, OSError):
        return
