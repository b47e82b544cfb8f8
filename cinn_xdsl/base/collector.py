"""Pauses Python's garbage collector while IR is built."""

from __future__ import annotations

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cinn_xdsl.base import memos

_pausing: dict[int, bool] = {}
"""The threads that have begun a pause, and whether each found it on, and so will turn it on again."""


@contextmanager
def paused_collector() -> Iterator[None]:
    """Building IR makes many cycles and little garbage, so collections would only slow it.

    A pause ends with the body that began it, so compiles that keep overlapping do not keep it off.
    """
    if not (was_on := gc.isenabled()) and _pausing:
        yield
        return
    thread = threading.get_ident()
    try:
        _pausing[thread] = was_on
        if was_on:
            gc.disable()
        yield
    finally:
        try:
            # First, so that the collection which follows need not visit what they hold.
            memos.end_building()
        finally:
            if was_on:
                gc.enable()
            _pausing.pop(thread, None)


def _resume_in_child() -> None:
    for thread in _pausing.keys() - {threading.get_ident()}:
        if _pausing.pop(thread):
            gc.enable()


os.register_at_fork(after_in_child=_resume_in_child)
