"""The disk cache of compiled code. Any trouble with it costs a compile and a line in the log.

An entry is a container, named by a hash of its key, and then one of its key and the compiler. It appears
whole or not at all, and is never changed, so processes share the folder without locks.
"""

from __future__ import annotations

import hashlib
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from cinn_xdsl.base.errors import CinnError, CinnValueError
from cinn_xdsl.base.files import DRAFT_SUFFIX, OpenFile, noting_files, replacing
from cinn_xdsl.base.jobs import Job
from cinn_xdsl.runtime.storage.container import Reader, Writer
from cinn_xdsl.runtime.storage.fingerprint import fingerprint, is_known
from cinn_xdsl.runtime.storage.folders import CODE, cache_folder, cached_names

DEFAULT_SIZE = "4G"
# Each write lists the folder, which must stay quick beside a compile.
MOST_ENTRIES = 4096

# A draft that has not grown for this long was left by a process that died.
_ABANDONED_SECONDS = 600
_OURS = re.compile(rf"[0-9a-f]{{40}}\.cinn|\.[0-9a-f]+{re.escape(DRAFT_SUFFIX)}")
_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}

_Value = TypeVar("_Value")
_reported: set[str] = set()


class Entry(NamedTuple):
    used_ns: int
    size: int
    path: str

    @property
    def is_draft(self) -> bool:
        return self.path.endswith(DRAFT_SUFFIX)


def size_limit() -> int:
    text = os.environ.get("CINN_CACHE_SIZE", "").strip() or DEFAULT_SIZE
    if not (match := re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) ?([KMGT]?)(?:I?B)?", text.upper())):
        raise CinnValueError(f"CINN_CACHE_SIZE must be a size such as 500M or 10G, not {text!r}")
    return int(float(match[1]) * _UNITS[match[2]])


def is_on() -> bool:
    return cache_folder(CODE) is not None and fingerprint() is not None


def has(key: str) -> bool:
    return (path := _path(key)) is not None and os.path.exists(path)


def may_have(key: str) -> bool:
    """As `has`, but rather than wait for the fingerprint, it counts the entry of any compiler."""
    if is_known():
        return has(key)
    stem = _stem(key)
    return any(name.startswith(stem) for name in cached_names(CODE))


def prepare() -> None:
    """Have another thread take the fingerprint, which `keep` needs, while the caller is without the GIL."""
    if not is_known() and cache_folder(CODE) is not None:
        Job(fingerprint).begin()


def fetch(key: str, read: Callable[[Reader, Any], _Value]) -> _Value | None:
    """What `read` makes of the entry's sections and value, if there is a sound one."""
    if not (is_known() or may_have(key)) or (path := _path(key)) is None:
        return None
    try:
        _require_private(os.stat(path.parent))
        # It is not among the files of the model that is being compiled.
        with noting_files():
            _require_private((file := OpenFile(str(path))).status)
        reader = Reader(file, str(path))
        if not isinstance(reader.contents, dict) or reader.contents.get("name") != path.name:
            raise reader.damaged("it is the entry of another key")
        value = read(reader, reader.contents["value"])
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, CinnError) as error:
        _report(f"cannot use an entry of the cache in {path.parent}", error)
        return None
    with suppress(OSError):
        _mark_used(path)
    return value


def keep(key: str, about: str, write: Callable[[Writer], object], least_bytes: int = 0) -> None:
    """`write` adds the sections, and gives the value. `about` is for people who list the entries."""
    if (path := _path(key)) is None or least_bytes > (limit := size_limit()):
        return
    try:
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        _require_private(os.stat(path.parent))
        # An entry that a power cut has torn fails its checksums, so none need wait for the disk.
        with replacing(path, mode=0o600, durable=False) as stream:
            writer = Writer(stream)
            writer.finish({"name": path.name, "about": about, "value": write(writer)})
        with suppress(FileNotFoundError):
            _mark_used(path)
        _trim(path.parent, limit)
    except OSError as error:
        _report(f"cannot write to the cache in {path.parent}", error)


def entries(folder: Path) -> list[Entry]:
    """Those that were used last come first. Files that are not ours are left out. Raises `OSError`."""
    found = []
    # One at a time, since each keeps its status, which would take megabytes for a full folder.
    with os.scandir(folder) as listing:
        for each in listing:
            if _OURS.fullmatch(each.name):
                with suppress(FileNotFoundError):
                    status = each.stat(follow_symlinks=False)
                    found.append(Entry(status.st_mtime_ns, status.st_size, each.path))
    return sorted(found, reverse=True)


def description(entry: Entry) -> str:
    if entry.is_draft:
        return "unfinished"
    try:
        return str(Reader(OpenFile(entry.path), entry.path).contents["about"])
    except (OSError, CinnError, KeyError, TypeError):
        return "damaged"


def _path(key: str) -> Path | None:
    if (folder := cache_folder(CODE)) is None or (compiler := fingerprint()) is None:
        return None
    return folder / f"{_stem(key)}{_hash(f'{compiler} {key}')[:32]}.cinn"


def _stem(key: str) -> str:
    return _hash(key)[:8]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _require_private(status: os.stat_result) -> None:
    """What an entry holds gets run."""
    if status.st_uid not in (os.geteuid(), 0) or status.st_mode & 0o022:
        raise PermissionError(0, "other users can write to it")


def _mark_used(path: Path) -> None:
    """The system's own stamps are too coarse to order entries that are used one after another."""
    os.utime(path, ns=(now := time.time_ns(), now))


def _trim(folder: Path, limit: int) -> None:
    """Drop the entries that were used longest ago. Whoever is reading one keeps it open."""
    count = size = 0
    abandoned = time.time_ns() - _ABANDONED_SECONDS * 10**9
    for entry in entries(folder):
        if entry.is_draft:
            is_dropped = entry.used_ns < abandoned
        elif not (is_dropped := entry.size > limit):
            count, size = count + 1, size + entry.size
            is_dropped = count > MOST_ENTRIES or size > limit
        if is_dropped:
            with suppress(OSError):
                os.unlink(entry.path)


def _report(trouble: str, error: OSError | CinnError) -> None:
    """Once for each trouble. A warning could be turned into an error, and would then cost the call."""
    if trouble not in _reported:
        import logging

        _reported.add(trouble)
        cause = error.message if isinstance(error, CinnError) else error.strerror
        logging.getLogger("cinn_xdsl").warning("cinn-xdsl %s, and compiles instead: %s", trouble, cause)
