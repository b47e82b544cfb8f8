"""Ignores the warnings of one thread.

`warnings.catch_warnings` silences every thread, and for good if two of them overlap in it.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


class _FromThisThread:
    """Stands for the pattern of a filter."""

    def __init__(self) -> None:
        self._thread = threading.current_thread()

    def match(self, message: str) -> bool:
        return threading.current_thread() is self._thread


@contextmanager
def ignoring_warnings() -> Iterator[None]:
    filters: Any = warnings.filters
    entry = "ignore", _FromThisThread(), Warning, None, 0
    try:
        filters.insert(0, entry)
        yield
    finally:
        with suppress(ValueError):
            filters.remove(entry)
