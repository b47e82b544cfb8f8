"""A file of numbered sections and one JSON value, in which every byte is checked.

    magic (8 bytes), version (u32), the index's CRC-32 (u32), the index's offset (u64)
    the sections, end to end
    the index, up to the end of the file: {"sections": [[size, CRC-32], ...], "contents": ...}

Integers are little-endian. The index comes last, so that a writer holds only one section at a time.
"""

from __future__ import annotations

import json
import struct
import zlib
from itertools import accumulate
from typing import Any, BinaryIO

from cinn_xdsl.base import limits
from cinn_xdsl.base.errors import CinnValueError, Place, file_error
from cinn_xdsl.base.files import OpenFile, allocate

MAGIC = b"\x89CINN\r\n\x1a"
"""As in PNG's, these bytes do not survive a transfer as text."""
VERSION = 1

_HEAD = struct.Struct("<8sIIQ")
# It is still in the processor's cache when it is checked.
_PIECE_BYTES = 1 << 20


class Writer:
    """`stream` is empty, and can seek."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._sections: list[tuple[int, int]] = []
        stream.write(bytes(_HEAD.size))

    def add(self, data: bytes | memoryview) -> int:
        """Gives the section's number."""
        self._stream.write(data)
        self._sections.append((len(data), zlib.crc32(data)))
        return len(self._sections) - 1

    def finish(self, contents: object) -> None:
        index = json.dumps({"sections": self._sections, "contents": contents}, separators=(",", ":")).encode()
        offset = self._stream.tell()
        self._stream.write(index)
        self._stream.seek(0)
        self._stream.write(_HEAD.pack(MAGIC, VERSION, zlib.crc32(index), offset))


class Reader:
    """A section is read when it is asked for. `name` is what errors call the file."""

    def __init__(self, source: OpenFile | bytes, name: str) -> None:
        self._source, self.place = source, Place(name, text="")
        size = len(source) if isinstance(source, bytes) else source.size
        limits.SAVED_PROGRAM_BYTES.check(size, self.place)
        head = self._read(0, min(size, _HEAD.size))
        if not head or not MAGIC.startswith(head[: len(MAGIC)]):
            hint = "cinn.load reads what program.save wrote; for a model or textual IR, use cinn.compile"
            raise CinnValueError("this is not a saved program", place=self.place, hint=hint)
        if len(head) < _HEAD.size:
            raise self.damaged("it is cut short")
        _, version, checksum, offset = _HEAD.unpack(head)
        if version != VERSION:
            message = (
                f"the saved program has version {version} of the format, and this release reads {VERSION}"
            )
            raise CinnValueError(message, place=self.place, hint="upgrade cinn-xdsl")
        if not _HEAD.size <= offset < size:
            raise self.damaged("it is cut short")
        limits.SAVED_INDEX_BYTES.check(size - offset, self.place)
        if zlib.crc32(text := self._read(offset, size - offset)) != checksum:
            raise self.damaged("it is cut short, or its index does not match its checksum")
        try:
            index = json.loads(text)
            self.contents: Any = index["contents"]
            self._checksums = [checksum for _, checksum in index["sections"]]
            self._starts = [*accumulate((int(size) for size, _ in index["sections"]), initial=_HEAD.size)]
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            raise self.damaged("its index is not valid") from None
        if self._starts[-1] != offset or self._starts != sorted(self._starts):
            raise self.damaged("its sections do not fill it")
        self._unchecked = set(range(len(self._checksums)))

    def size_of(self, number: int) -> int:
        if not 0 <= number < len(self._checksums):
            raise self.damaged(f"it has no section {number}")
        return self._starts[number + 1] - self._starts[number]

    def section(self, number: int) -> memoryview:
        """A copy that may be written, since the file may change at any time."""
        self._check(number, memory := allocate(self.size_of(number)))
        return memory

    def check_the_rest(self) -> None:
        """The sections that nobody has asked for."""
        piece = memoryview(bytearray(_PIECE_BYTES))
        for number in sorted(self._unchecked):
            self._check(number, piece)

    def damaged(self, how: str) -> CinnValueError:
        hint = "copy it again, or compile the program and save it again"
        return CinnValueError(f"the saved program is damaged: {how}", place=self.place, hint=hint)

    def _check(self, number: int, memory: memoryview) -> None:
        """Read a section into `memory`, or through it if that is only a piece long."""
        size, checksum = self.size_of(number), 0
        for done in range(0, size, _PIECE_BYTES):
            piece = memory[done if size <= len(memory) else 0 :][: min(_PIECE_BYTES, size - done)]
            self._read_into(piece, self._starts[number] + done)
            checksum = zlib.crc32(piece, checksum)
        if checksum != self._checksums[number]:
            raise self.damaged(f"section {number} does not match its checksum")
        self._unchecked.discard(number)

    def _read(self, offset: int, length: int) -> bytes:
        self._read_into(memory := memoryview(bytearray(length)), offset)
        return bytes(memory)

    def _read_into(self, memory: memoryview, offset: int) -> None:
        if isinstance(self._source, bytes):
            memory[:] = memoryview(self._source)[offset : offset + len(memory)]
            return
        try:
            self._source.read_into(memory, offset)
        except OSError as error:
            raise file_error("read", error, self.place) from None
