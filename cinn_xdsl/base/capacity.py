"""How much memory this process could ever hold.

Linux may grant more, and then kill the process when it is written. So a size is checked first.
"""

from __future__ import annotations

import os
import re
from functools import cache
from pathlib import Path

from cinn_xdsl.base import cgroups


@cache
def memory_capacity(root: Path = Path("/")) -> int:
    """The bytes of the machine's memory and swap, or fewer in a cgroup. `root` holds `proc` and `sys`."""

    def least(most: int, old: list[str], new: list[str]) -> int:
        return min([most, *(numbers[0] for numbers in cgroups.settings("memory", old, new, root))])

    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    swap = re.search(r"^SwapTotal: +(\d+) kB", cgroups.read(root / "proc/meminfo"), re.MULTILINE)
    memory = least(memory, ["memory.limit_in_bytes"], ["memory.max"])
    if not swap or not int(swap[1]):
        return memory
    both = memory + least(int(swap[1]) * 1024, [], ["memory.swap.max"])
    return least(both, ["memory.memsw.limit_in_bytes"], [])


def expect_room(size: int, what: str) -> None:
    """Raise `MemoryError` if `size` bytes could never fit."""
    if size > (capacity := memory_capacity()):
        raise MemoryError(
            f"cannot allocate {size:,} bytes for {what}: this process can have at most {capacity:,}"
        )
