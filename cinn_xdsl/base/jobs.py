"""Work that runs without the GIL, shared with helper threads.

Whoever needs a result does the work, unless a helper has. So nothing depends on a helper: it may fail to
start, or be lost in a fork, and an error is raised by the thread that asked.
"""

from __future__ import annotations

import ctypes
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Generic, TypeVar

from cinn_xdsl.base import forks

_Value = TypeVar("_Value")

# LLVM recurses, and a helper has whatever stack the user asked for on behalf of other threads.
_LEAST_STACK_BYTES = 1 << 20
# 0 is the system's default. To ask `threading.stack_size` would reset it.
_stack_bytes = ctypes.PYFUNCTYPE(ctypes.c_size_t)(("PyThread_get_stacksize", ctypes.pythonapi))


class Job(Generic[_Value]):
    """`work` runs again after it has raised, so it should change nothing."""

    _value: _Value

    def __init__(self, work: Callable[[], _Value]) -> None:
        self._work: Callable[[], _Value] | None = work
        self._lock = forks.renewed(threading.RLock())

    def begin(self) -> None:
        """Let a helper do it, while the caller goes on."""
        _start_helper(deque([self]))

    def result(self) -> _Value:
        with self._lock:
            if self._work is not None:
                self._value, self._work = self._work(), None
            return self._value


def results(works: Iterable[Callable[[], _Value]], threads: int) -> list[_Value]:
    """What each gives. They begin in order, on at most `threads` threads, the caller's among them."""
    jobs = [Job(work) for work in works]
    waiting = deque(jobs)
    try:
        helpers = [_start_helper(waiting) for _ in range(min(threads, len(jobs)) - 1)]
        for job in _taken(waiting):
            job.result()
    finally:
        # After an error or Ctrl-C, the helpers end with the jobs that they have begun.
        waiting.clear()
    for helper in helpers:
        if helper.is_alive():
            helper.join()
    return [job.result() for job in jobs]


def _start_helper(waiting: deque[Job[_Value]]) -> threading.Thread:
    def help() -> None:
        with suppress(Exception):
            for job in _taken(waiting):
                job.result()

    helper = threading.Thread(target=help, name="cinn-helper", daemon=True)
    # While it exits, Python 3.11 would wait for ever for the thread to start.
    if not sys.is_finalizing() and not 0 < _stack_bytes() < _LEAST_STACK_BYTES:
        # Later ones start none from `atexit` on, and the system may have none to give.
        with suppress(RuntimeError):
            helper.start()
    return helper


def _taken(waiting: deque[Job[_Value]]) -> Iterator[Job[_Value]]:
    with suppress(IndexError):
        while True:
            yield waiting.popleft()
