"""Where files are kept between processes. Each kind has a folder of its own, so it can be cleared alone."""

from __future__ import annotations

import hashlib
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

CODE, TUNING = "code", "tuning"

_APPLICATION = "cinn-xdsl"

_hashes: dict[str, tuple[object, str]] = {}
"""For each file, what `stat` said when it was read, and its hash."""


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


def folder_version(kind: str) -> list[tuple[str, str]]:
    """It changes with the files of that kind, but a copy of the folder, as in an image, has the same."""
    folder, hashes = cache_folder(kind), []
    for name in sorted(cached_names(kind)):
        with suppress(OSError):
            status = os.stat(path := f"{folder}/{name}")
            stamp = status.st_ino, status.st_size, status.st_ctime_ns
            if (known := _hashes.get(path)) is None or known[0] != stamp:
                known = _hashes[path] = stamp, _hash(path) if stat.S_ISREG(status.st_mode) else ""
            hashes.append((name, known[1]))
    return hashes


def _hash(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
