"""Makes it safe to fork, or to exit, whatever other threads are doing in this package.

A child has only the thread that forked, and an exit destroys native libraries under any daemon thread. So
each of our locks is either `renewed` in the child, or `awaited` by both events.
"""

from __future__ import annotations

import _imp
import atexit
import functools
import logging  # noqa: F401  Its own fork handlers fail if it is first imported while a fork waits.
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import FrameType
from typing import Any, TypeAlias, TypeVar
from weakref import WeakSet, WeakValueDictionary

from cinn_xdsl.base import imports

_Lock = TypeVar("_Lock")
_Value = TypeVar("_Value")
_Releases: TypeAlias = list[Callable[[], None]]

_POLL_SECONDS = 0.002
_FIRST_LOCK_PATIENCE_SECONDS = 0.25
# The import may be a user's, under a traced function, and be waiting for the thread that forks.
_IMPORT_PATIENCE_SECONDS = 30.0

_renewed: WeakSet[Any] = WeakSet()
# Whoever waits takes this first, so that threads cannot keep it waiting by turns.
_turnstile = threading.RLock()
_awaited: WeakValueDictionary[int, Any] = WeakValueDictionary()
_of_thread = threading.local()


def renewed(lock: _Lock) -> _Lock:
    """The same `Lock` or `RLock`, which a child now finds free, unless it is the child's own `RLock`.

    What it guards must be usable even if its holder never finishes.
    """
    _renewed.add(lock)
    return lock


def awaited(lock: _Lock) -> _Lock:
    """The same `RLock`, which a fork or an exit now waits for. It must never guard a user's code."""
    with _turnstile:
        _awaited[id(lock)] = lock
    return lock


def undisturbed() -> AbstractContextManager[Any]:
    """A fork or an exit waits for this body, but other threads do not. It is for native libraries."""
    with _turnstile:
        if (lock := getattr(_of_thread, "lock", None)) is None:
            lock = _of_thread.lock = awaited(threading.RLock())
        return lock


class cached_property(functools.cached_property[_Value]):
    """Without Python 3.11's lock, which all of a class's objects share, and which a child may inherit."""

    def __init__(self, function: Callable[[Any], _Value]) -> None:
        super().__init__(function)
        self.lock = nullcontext()


def _take_awaited(releases: _Releases) -> None:
    """Finalisers take these locks in any order, so this lets go of all whenever one is long in coming."""
    patience = _FIRST_LOCK_PATIENCE_SECONDS
    while True:
        _turnstile.acquire()
        releases.append(_turnstile.release)
        for lock in list(_awaited.values()):
            if not lock.acquire(timeout=patience):
                break
            releases.append(lock.release)
        else:
            return
        _let_go(releases)
        patience *= 2


def _let_go(releases: _Releases) -> None:
    _undo(releases)
    time.sleep(_POLL_SECONDS)


def _undo(releases: _Releases) -> None:
    while releases:
        releases.pop()()


def _before_fork() -> None:
    """It also waits for our imports, of which a first compile has hundreds: a child would find one locked."""
    releases: _Releases = []
    _of_thread.releases, deadline = releases, time.monotonic() + _IMPORT_PATIENCE_SECONDS
    while True:
        _take_awaited(releases)
        # No import can begin while this is held.
        _imp.acquire_lock()
        releases.append(_imp.release_lock)
        if not (stacks := _stacks_within_package()):
            releases.pop()()
        is_importing = imports.is_another_importing() or any("importlib._bootstrap" in s for s in stacks)
        if not is_importing or time.monotonic() > deadline:
            return
        _let_go(releases)


def _stacks_within_package() -> list[list[str]]:
    """For each other thread that runs our code, the modules of its frames, from our outermost one on."""
    stacks = []
    for thread, frame in sys._current_frames().items():
        modules = _modules_of(frame)
        ours = [depth for depth, name in enumerate(modules) if name.partition(".")[0] == imports.PACKAGE]
        if ours and thread != threading.get_ident():
            stacks.append(modules[ours[0] :])
    return stacks


def _modules_of(frame: FrameType | None) -> list[str]:
    modules = []
    while frame is not None:
        modules.append(str(frame.f_globals.get("__name__")))
        frame = frame.f_back
    return modules[::-1]


def _after_fork() -> None:
    _undo(getattr(_of_thread, "releases", []))


def _in_child() -> None:
    _after_fork()
    for lock in (_turnstile, *_awaited.values(), *_renewed):
        if lock.acquire(blocking=False):
            lock.release()
        else:
            # The standard library renews its own locks this way.
            lock._at_fork_reinit()  # type: ignore[union-attr]


class _LastAtExit:
    """Keeps daemon threads out of native libraries for good.

    Any `atexit` handler may still need those threads, and `atexit` drops its handlers only when all have run.
    """

    _is_exiting = False

    def __call__(self) -> None:
        self._is_exiting = True

    def __del__(self) -> None:
        if self._is_exiting:
            _take_awaited([])


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
atexit.register(_LastAtExit())
