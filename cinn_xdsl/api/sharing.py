"""Finds what this process has already built, so that a structure is planned and compiled once.

Nothing here keeps a program alive: an entry goes with the last program that uses it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from cinn_xdsl.base import forks

_Value = TypeVar("_Value")


class Slot(Generic[_Value]):
    """Holds what was built for one key. Whoever uses that keeps the slot."""

    value: _Value | None = None

    def __init__(self) -> None:
        self._lock = forks.renewed(threading.RLock())

    def get(self, build: Callable[[], _Value]) -> tuple[_Value, bool]:
        """The value, and whether this call built it. Of several threads, one builds while the others wait."""
        with self._lock:
            if self.value is not None:
                return self.value, False
            self.value = build()
            return self.value, True


class Shelf(Generic[_Value]):
    def __init__(self) -> None:
        self._slots: WeakValueDictionary[Hashable, Slot[_Value]] = WeakValueDictionary()
        self._lock = forks.renewed(threading.RLock())

    def slot(self, key: Hashable) -> Slot[_Value]:
        with self._lock:
            return self._slots.setdefault(key, Slot())
