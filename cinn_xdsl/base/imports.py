"""Lets any number of threads make their first use of the package at once.

Python locks each module on its own. If one thread imports a package while another imports a module in it,
each may wait for the other, and one then gets a half-made module. So all of ours share one lock.
"""

from __future__ import annotations

import _imp
import importlib
import os
import threading
import weakref
from collections.abc import Iterator
from typing import Any

PACKAGE = __name__.partition(".")[0]

# No public hook runs before a module's lock is taken.
_machinery: Any = vars(importlib)["_bootstrap"]
_lock = _machinery._ModuleLock(PACKAGE)


def share_the_lock() -> None:
    """Now, or else once no import of ours has a lock of its own. Two kinds of lock could deadlock."""
    # No lock is made while this is held.
    _imp.acquire_lock()
    try:
        if busy := next((lock for lock in _locks() if lock is not _lock), None):
            weakref.finalize(busy, share_the_lock).atexit = False
        elif os.path.isdir(folder := os.path.dirname(os.path.dirname(__file__))):
            _machinery._module_locks.update(dict.fromkeys(_modules(folder, PACKAGE), weakref.ref(_lock)))
    finally:
        _imp.release_lock()


def is_another_importing() -> bool:
    """Whether another thread is in the import of one of our modules."""
    return any(lock.owner not in (None, threading.get_ident()) for lock in _locks())


def _locks() -> Iterator[Any]:
    for name, reference in _machinery._module_locks.copy().items():
        if name.startswith(f"{PACKAGE}.") and (lock := reference()) is not None:
            yield lock


def _modules(folder: str, package: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        name, _, suffix = entry.name.partition(".")
        if not name.startswith("__") and suffix in ("", "py"):
            yield f"{package}.{name}"
            if entry.is_dir():
                yield from _modules(entry.path, f"{package}.{name}")


def _renew_in_child() -> None:
    if _lock.owner != threading.get_ident():
        _lock.__init__(PACKAGE)


os.register_at_fork(after_in_child=_renew_in_child)
