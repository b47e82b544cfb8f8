"""Gives the compiler's memory back to the system, so that a model's weights do not come on top of it."""

from __future__ import annotations

import ctypes
import gc
import mmap
import re
import sys
from pathlib import Path

# The start, end and permissions of each mapping of LLVM's library, and the KB of it that have been written.
_LLVM_MAPPING = re.compile(
    r"^([0-9a-f]+)-([0-9a-f]+) (\S+) [^\n]*/libllvmlite\.so\n.*?^Anonymous: +(\d+) kB",
    re.MULTILINE | re.DOTALL,
)


def shed() -> None:
    """Free the garbage of a compile. On Linux, also drop the pages that it only read of LLVM's library.

    Those are about 80 MB. They stay in the system's file cache, from which the next compile maps them again.
    """
    gc.collect()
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
    for start, end, permissions, written in _LLVM_MAPPING.findall(mappings):
        # A page that was relocated differs from the file, and must stay.
        if "w" not in permissions and written == "0":
            libc.madvise(int(start, 16), int(end, 16) - int(start, 16), mmap.MADV_DONTNEED)
