"""The folder of records. Trouble with it costs a warning and the tuned speed, and nothing else."""

from __future__ import annotations

import fcntl
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cinn_xdsl.api.tuning.records import NewerRecord, Record, format_record, parse_record
from cinn_xdsl.base.errors import CinnError, CinnValueError
from cinn_xdsl.base.files import replacing
from cinn_xdsl.dialects.reading import read_text

_PACKAGE = str(Path(__file__).parents[2]) + os.sep


def warn(message: str) -> None:
    """At the user's line that compiles."""
    level, frame = 1, sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, RuntimeWarning, stacklevel=level)


class Store:
    """With no folder, it keeps nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._seen: dict[str, str] = {}
        """The text of each record as this process last read or wrote it."""
        self._unusable: set[str] = set()
        self._has_failed = False

    def path(self, key: str) -> Path | None:
        return None if self._folder is None else self._folder / f"{key}.mlir"

    def read(self, key: str) -> Record:
        file = str(self.path(key))
        self._seen[key] = _read(file)
        return parse_record(self._seen[key], file)

    def give_up_on(self, key: str, error: CinnError, is_tuning: bool) -> None:
        self._unusable.add(key)
        if isinstance(error, NewerRecord):
            outcome = "The kernel has its default schedule. Upgrade cinn-xdsl, or set another CINN_CACHE_DIR."
        elif is_tuning:
            outcome = "The kernel is tuned again, and this file is kept with the suffix .old."
        else:
            outcome = "The kernel has its default schedule. Tune it again, or delete the file."
        file = str(self.path(key))
        place = error.place if error.place is not None and error.place.file == file else file
        warn(f"cannot use the tuning record {place}: {error.message}. {outcome}")

    def is_writable(self) -> bool:
        """It warns if not."""
        try:
            if self._folder is not None:
                self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._folder.mkdir(exist_ok=True)
                tempfile.TemporaryFile(dir=self._folder).close()
        except OSError as error:
            warn(
                f"cannot keep tuning records in {self._folder}: {error.strerror}. Nothing is tuned. "
                "Set CINN_CACHE_DIR to a folder that can be written, or to `off` to tune without records."
            )
            return False
        return True

    def write(self, key: str, record: Record, attributes: Mapping[str, Any]) -> None:
        """A reader sees the old record or the new one, whenever this process stops."""
        if (path := self.path(key)) is None:
            return
        try:
            with _locked(path.parent):
                if (merged := self._merged(key, path, record)) is not None:
                    with replacing(path) as stream:
                        stream.write((text := format_record(merged, attributes)).encode())
                    if merged.scripts is record.scripts:
                        self._seen[key] = text
        except OSError as error:
            if not self._has_failed:
                warn(f"cannot write the tuning record {path}: {error.strerror}. Only this program is tuned.")
            self._has_failed = True

    def _merged(self, key: str, path: Path, record: Record) -> Record | None:
        """What to write, given what another process may have written meanwhile. `None` to leave that."""
        if not path.exists():
            return record
        try:
            if (text := _read(str(path))) != self._seen.get(key):
                theirs = parse_record(text, str(path))
                better = theirs if theirs.total_speedup > record.total_speedup else record
                return replace(better, budget=max(theirs.budget, record.budget))
            if key not in self._unusable:
                return record
        except NewerRecord:
            return None
        except CinnError:
            pass
        self._unusable.discard(key)
        path.replace(path.with_suffix(".old"))
        return record


def _read(file: str) -> str:
    if os.path.exists(file) and not os.path.isfile(file):
        # A pipe would wait for a writer.
        raise CinnValueError("cannot read the file: it is not a regular file")
    return read_text(file)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems have no locks. A race there may keep the lesser of two good records.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        # Closing alone would leave it locked, if another thread has forked meanwhile.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)
