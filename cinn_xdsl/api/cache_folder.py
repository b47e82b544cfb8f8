"""Where files are kept between processes. Each kind has a folder of its own, so it can be cleared alone."""

from __future__ import annotations

import os
import sys
from pathlib import Path

_APPLICATION = "cinn-xdsl"


def cache_folder(kind: str) -> Path | None:
    """It may not exist yet. `None` if CINN_CACHE_DIR is `off`."""
    if given := os.environ.get("CINN_CACHE_DIR"):
        return None if given == "off" else Path(os.path.expanduser(given), kind).absolute()
    import platformdirs

    return platformdirs.user_cache_path(_APPLICATION, appauthor=False) / kind


def cached_names(kind: str) -> list[str]:
    """The files of that kind. Every compile asks, so it is quick where there are none."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("CINN_CACHE_DIR", "XDG_CACHE_HOME"))):
        # What platformdirs would say, without the milliseconds that importing it takes.
        folder: str | Path | None = os.path.expanduser(f"~/.cache/{_APPLICATION}/{kind}")
    else:
        folder = cache_folder(kind)
    try:
        return [] if folder is None else os.listdir(folder)
    except OSError:
        return []
