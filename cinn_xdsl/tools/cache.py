"""`cinn-cache`: shows the disk cache of compiled code, or clears it."""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cinn_xdsl.base.errors import CinnValueError, Place
from cinn_xdsl.runtime.storage import cache
from cinn_xdsl.runtime.storage.folders import CODE, cache_folder
from cinn_xdsl.tools.common import exit_status, usage_error

COMMAND = "cinn-cache"


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(COMMAND, lambda: _run(argv))


def _run(argv: Sequence[str] | None) -> int:
    parser = argparse.ArgumentParser(
        COMMAND, description="Show the disk cache of compiled code, or clear it."
    )
    parser.error = usage_error(COMMAND)  # type: ignore[assignment, method-assign]
    actions = "info gives its folder and size, list each entry, and clear deletes them, but no tuning record"
    parser.add_argument("action", nargs="?", default="info", choices=("info", "list", "clear"), help=actions)
    action = parser.parse_args(argv).action
    if (folder := cache_folder(CODE)) is None:
        print("the cache is off")
        return 0
    try:
        _act(action, folder, cache.entries(folder) if folder.exists() else [])
    except BrokenPipeError:
        raise
    except OSError as error:
        message = f"cannot {'clear' if action == 'clear' else 'read'} the cache: {error.strerror}"
        raise CinnValueError(message, place=Place(str(folder), text="")) from None
    return 0


def _act(action: str, folder: Path, entries: Sequence[cache.Entry]) -> None:
    size = _size(sum(entry.size for entry in entries))
    if action == "info":
        print(
            f"folder: {folder}\nentries: {len(entries)}\nsize: {size} of at most {_size(cache.size_limit())}"
        )
    elif action == "list":
        for entry in entries:
            used = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.used_ns // 10**9))
            about = cache.description(entry).encode(errors="backslashreplace").decode()
            print(f"{os.path.basename(entry.path)[:12]}  {used}  {_size(entry.size):>9}  {about}")
    else:
        for entry in entries:
            with suppress(FileNotFoundError):
                os.unlink(entry.path)
        print(f"deleted {len(entries)} entries, {size}")


def _size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.1f} {' KMGT'[power]}B" if power else f"{size} B"


if __name__ == "__main__":
    sys.exit(main())
