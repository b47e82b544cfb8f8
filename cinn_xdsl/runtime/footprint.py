"""Gives the compiler's memory back to the system, so that a model's weights do not come on top of it."""

from __future__ import annotations

import ctypes
import gc
import mmap
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The start, end and permissions of each mapping of LLVM's library, and the KB of it that have been written:
# those in memory, and those in swap.
_LLVM_MAPPING = re.compile(
    r"^([0-9a-f]+)-([0-9a-f]+) (\S+) [^\n]*/libllvmlite\.so\n.*?^Anonymous: +(\d+) kB.*?^Swap: +(\d+) kB",
    re.MULTILINE | re.DOTALL,
)


def shed() -> None:
    """Free the garbage of a compile. On Linux, also drop the pages that it only read of LLVM's library.

    Those are about 80 MB. They stay in the system's file cache, from which the next compile maps them again.
    """
    # A full collection would take 0.1 s to find a few megabytes more.
    gc.collect(0)
    if sys.platform != "linux":
        return
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)
    try:
        mappings = Path("/proc/self/smaps").read_text(errors="replace")
    except OSError:
        return
    libc.madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    for start, size in unwritten_pages(mappings):
        libc.madvise(start, size, mmap.MADV_DONTNEED)


def unwritten_pages(mappings: str) -> Iterator[tuple[int, int]]:
    """The address and size of each part of LLVM's library that the text of smaps shows to equal the file."""
    found = _LLVM_MAPPING.findall(mappings)
    writable = {start for start, _, permissions, *_ in found if "w" in permissions}
    for start, end, _, *written in found:
        # What was relocated and then made read-only lies just before the data, whatever the counts say.
        if writable.isdisjoint((start, end)) and not any(map(int, written)):
            yield int(start, 16), int(end, 16) - int(start, 16)
