"""Pauses Python's garbage collector while IR is built."""

from __future__ import annotations

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cinn_xdsl.base import memos

_pausing: set[int] = set()
"""The threads that have turned it off, and will turn it on again."""


@contextmanager
def paused_collector() -> Iterator[None]:
    """Building IR makes many cycles and little garbage, so collections would only slow it.

    A pause ends with the body that began it, so compiles that keep overlapping do not keep it off.
    """
    if not gc.isenabled():
        yield
        return
    thread = threading.get_ident()
    try:
        _pausing.add(thread)
        gc.disable()
        yield
    finally:
        try:
            # First, so that the collection which follows need not visit what they hold.
            memos.end_building()
        finally:
            gc.enable()
            _pausing.discard(thread)


def _resume_in_child() -> None:
    if _pausing - {threading.get_ident()}:
        _pausing.clear()
        gc.enable()


os.register_at_fork(after_in_child=_resume_in_child)
