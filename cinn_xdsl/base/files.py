"""Files that other processes may change while we read them, or read while we write them."""

from __future__ import annotations

import mmap
import os
import stat
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import MappingProxyType
from typing import Any, BinaryIO, NamedTuple

from cinn_xdsl.base.capacity import expect_room
from cinn_xdsl.base.errors import CinnValueError, Place

DRAFT_SUFFIX = ".draft"

# A process may have only so many mappings, so less than this comes from the heap.
_OWN_PAGES_BYTES = 32 * 1024
# It is still in the processor's cache when it is used.
_PIECE_BYTES = 1 << 20


class Version(NamedTuple):
    """What changes when a file does."""

    device: int
    inode: int
    size: int
    modified_ns: int
    changed_ns: int


_opened: ContextVar[dict[str, set[Version]] | None] = ContextVar("opened", default=None)
_held: ContextVar[Mapping[str, OpenFile]] = ContextVar("held", default=MappingProxyType({}))


class OpenFile:
    """It stays open while this object lives, so it may be deleted, or have another renamed over it."""

    descriptor: int
    status: os.stat_result
    _contents: bytes | None = None

    def __init__(self, path: str) -> None:
        """Raises `OSError`."""
        self._absolute = str(Path(path).absolute())
        self._held = held = _held.get().get(self._absolute)
        if held:
            self.descriptor, self.status, self._contents = held.descriptor, held.status, held._contents
        else:
            # Opening a pipe would wait for a writer.
            self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            self._close = weakref.finalize(self, os.close, self.descriptor)
            self._close.atexit = False
            self.status = os.fstat(self.descriptor)
        status = self.status
        if not stat.S_ISREG(status.st_mode):
            raise OSError(0, "it is not a regular file")
        self.path, self.size, self.opened_ns = path, status.st_size, time.time_ns()
        self.version = Version(
            status.st_dev, status.st_ino, self.size, status.st_mtime_ns, status.st_ctime_ns
        )
        if (opened := _opened.get()) is not None:
            opened.setdefault(self._absolute, set()).add(self.version)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self._absolute, self.size, self.version.modified_ns)

    def close_if_small(self) -> None:
        """Keep its bytes instead of a descriptor, of which a process has only so many."""
        if self.size <= _OWN_PAGES_BYTES and not self._held:
            self._contents = self.read(0, self.size)
            self._close()

    def has_been_written(self) -> bool:
        if self._contents is not None:
            return False
        status = os.fstat(self.descriptor)
        return (status.st_size, status.st_mtime_ns) != (self.size, self.version.modified_ns)

    def read(self, offset: int, length: int) -> bytes:
        return bytes(self.memory(offset, length))

    def memory(self, offset: int, length: int) -> memoryview:
        """A copy that may be written."""
        memory = allocate(length) if length > _OWN_PAGES_BYTES else memoryview(bytearray(length))
        self.read_into(memory, offset)
        return memory

    def pieces(self, offset: int, length: int) -> Iterator[memoryview]:
        """Each overwrites the last, so however many there are, they touch few pages."""
        memory = memoryview(bytearray(min(length, _PIECE_BYTES)))
        for done in range(0, length, _PIECE_BYTES):
            self.read_into(piece := memory[: length - done], offset + done)
            yield piece

    def read_into(self, memory: memoryview, offset: int) -> None:
        if self._contents is not None:
            memory[:] = self._contents[offset : offset + len(memory)]
            return
        done = 0
        while done < len(memory):
            if not (more := os.preadv(self.descriptor, [memory[done:]], offset + done)):
                place = Place(self.path, text="")
                raise CinnValueError("the file has become shorter since it was opened", place=place)
            done += more


def _reopened(path: str, size: int, modified_ns: int) -> OpenFile | None:
    """What an `OpenFile` unpickles as: `None` unless the file is there, and unchanged."""
    try:
        file = OpenFile(path)
    except OSError:
        return None
    return file if (file.size, file.version.modified_ns) == (size, modified_ns) else None


def file_name(path: str | os.PathLike[str]) -> str:
    """A user's path, unless no file could have it."""
    name = os.fsdecode(path)
    try:
        if b"\0" in os.fsencode(name):
            raise CinnValueError(f"the path {name!r} has a null character")
    except UnicodeEncodeError as error:
        cause = f"has {name[error.start]!r}, which the file system's encoding lacks"
        raise CinnValueError(f"the path {name!r} {cause}") from None
    return name


def allocate(size: int) -> memoryview:
    """Pages of its own, which go back to the system when it is freed, and which align its vectors."""
    expect_room(size, "the contents of a file")
    try:
        pages = mmap.mmap(-1, max(size, 1), access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(f"cannot allocate {size:,} bytes for the contents of a file") from error
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(pages)[:size]


@contextmanager
def noting_files() -> Iterator[dict[str, set[Version]]]:
    """Gives the absolute path of each `OpenFile` that the body makes, and the versions that it had."""
    opened: dict[str, set[Version]] = {}
    token = _opened.set(opened)
    try:
        yield opened
    finally:
        _opened.reset(token)


@contextmanager
def reopening(files: Mapping[str, OpenFile]) -> Iterator[None]:
    """In the body, these absolute paths lead to these files, whatever has become of them."""
    token = _held.set(files)
    try:
        yield
    finally:
        _held.reset(token)


@contextmanager
def replacing(path: str | os.PathLike[str], *, mode: int = 0o666, durable: bool = True) -> Iterator[BinaryIO]:
    """A reader sees the old file or the whole new one, whenever this process stops.

    If it is `durable`, that also holds when the machine stops. Raises `OSError`.
    """
    draft = os.path.join(os.path.dirname(path), f".{os.urandom(12).hex()}{DRAFT_SUFFIX}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            yield stream
            stream.flush()
            if durable:
                os.fsync(stream.fileno())
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
