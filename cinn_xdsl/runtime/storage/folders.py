"""Where files are kept between processes. Each kind has a folder of its own, so it can be cleared alone."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from pathlib import Path

CODE, TUNING = "code", "tuning"

_APPLICATION = "cinn-xdsl"


def cache_folder(kind: str) -> Path | None:
    """It may not exist yet. `None` if CINN_CACHE_DIR is `off`, or the user has no home."""
    if given := os.environ.get("CINN_CACHE_DIR"):
        try:
            return None if given == "off" else Path(os.path.expanduser(given), kind).absolute()
        except OSError:
            # It is relative to a folder that has been deleted.
            return None
    if sys.platform == "linux" and not os.environ.get("XDG_CACHE_HOME"):
        # What platformdirs would say, without the milliseconds that importing it takes.
        folder = Path(os.path.expanduser("~/.cache"), _APPLICATION, kind)
    else:
        import platformdirs

        folder = platformdirs.user_cache_path(_APPLICATION, appauthor=False) / kind
    return folder if folder.is_absolute() else None


def cached_names(kind: str) -> list[str]:
    try:
        return [] if (folder := cache_folder(kind)) is None else os.listdir(folder)
    except OSError:
        return []


def folder_version(kind: str) -> list[tuple[str, int, int, int]]:
    """It changes whenever a file of that kind does."""
    folder, stamps = cache_folder(kind), []
    for name in sorted(cached_names(kind)):
        with suppress(OSError):
            status = os.stat(f"{folder}/{name}")
            stamps.append((name, status.st_ino, status.st_size, status.st_ctime_ns))
    return stamps
