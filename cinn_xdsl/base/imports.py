"""Lets any number of threads make their first use of the package at once.

Python locks each module on its own. If one thread imports a package while another imports a module in it,
each may wait for the other, and one then gets a half-made module. So all of ours share one lock.
"""

from __future__ import annotations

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


def is_another_importing() -> bool:
    """Whether another thread is in the import of one of our modules."""
    return _lock.owner not in (None, threading.get_ident())


def _modules(folder: str, package: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        name, _, suffix = entry.name.partition(".")
        if not name.startswith("__") and suffix in ("", "py"):
            yield f"{package}.{name}"
            if entry.is_dir():
                yield from _modules(entry.path, f"{package}.{name}")


def _share_the_lock() -> None:
    if os.path.isdir(folder := os.path.dirname(os.path.dirname(__file__))):
        for name in _modules(folder, PACKAGE):
            _machinery._module_locks.setdefault(name, weakref.ref(_lock))


def _renew_in_child() -> None:
    if _lock.owner != threading.get_ident():
        _lock.__init__(PACKAGE)


_share_the_lock()
os.register_at_fork(after_in_child=_renew_in_child)
