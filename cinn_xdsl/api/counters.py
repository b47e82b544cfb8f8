"""Counts of what this process has compiled."""

from __future__ import annotations

import threading
from dataclasses import dataclass, fields

from cinn_xdsl.base import forks


@dataclass(frozen=True)
class Stats:
    kernels_compiled: int
    """Equal kernels of a program count once, and so do the buckets of one."""
    cache_hits: int
    """Programs that were loaded from a disk cache, and so not compiled."""
    plans_built: int
    """Host functions that were compiled. One gives the order of a program's launches, and its scratch."""
    plans_shared: int
    """Programs that took the plan and the code of another: clones, and those of the same structure."""


_counts = {field.name: 0 for field in fields(Stats)}
_counting = forks.renewed(threading.RLock())


def count(**events: int) -> None:
    with _counting:
        for name, number in events.items():
            _counts[name] += number


def stats() -> Stats:
    """The counts so far. They do not change afterwards, so two of them can be compared."""
    with _counting:
        return Stats(**_counts)
