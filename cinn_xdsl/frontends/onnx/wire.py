"""Takes the large tensors out of a model's bytes before protobuf sees them, so that it never holds them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from cinn_xdsl.base import limits
from cinn_xdsl.base.files import OpenFile

# For each message, the numbers of the fields that lead to tensors.
_NESTED = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": {},
}
# Packed floats and doubles have the same bytes as raw data.
_DATA_FIELDS = {9: "raw_data", 4: "float_data", 10: "double_data"}
_DOC_STRING = 12
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_LONGEST_HEADER = 20
_SMALLEST_SKIPPED = 4096


class Malformed(Exception):
    pass


class Skipped(NamedTuple):
    """Where a tensor's data is in the file."""

    field: str
    offset: int
    length: int


class _Field(NamedTuple):
    number: int
    start: int
    payload: int
    end: int


class Skimmer:
    def __init__(self, file: OpenFile) -> None:
        self._file = file
        self.skipped: dict[str, Skipped] = {}
        """By the doc string that the tensor is given. No file can hold one, since it has random digits."""
        self._kept_bytes = 0
        self._stem = os.urandom(8).hex()

    def skim(self) -> bytes:
        return self._message("model", 0, self._file.size, 0)

    def _message(self, kind: str, start: int, end: int, depth: int) -> bytes:
        limits.MESSAGE_DEPTH.check(depth)
        fields = list(islice(self._fields(start, end), limits.MESSAGE_FIELDS.most + 1))
        limits.MESSAGE_FIELDS.check(len(fields))
        data = [field for field in fields if kind == "tensor" and field.number in _DATA_FIELDS]
        pieces, kept, mark = [], start, b""
        for field in fields:
            if field.end - field.payload < _SMALLEST_SKIPPED:
                continue
            if field.number in _NESTED[kind]:
                inner = self._message(_NESTED[kind][field.number], field.payload, field.end, depth + 1)
                pieces += [self._keep(kept, field.start), _encoded(field.number, inner)]
                kept = field.end
            elif data == [field]:
                key = f"{self._stem}{len(self.skipped)}"
                self.skipped[key] = Skipped(
                    _DATA_FIELDS[field.number], field.payload, field.end - field.payload
                )
                pieces.append(self._keep(kept, field.start))
                kept, mark = field.end, _encoded(_DOC_STRING, key.encode())
        return b"".join([*pieces, self._keep(kept, end), mark])

    def _keep(self, start: int, end: int) -> bytes:
        self._kept_bytes += end - start
        limits.ONNX_GRAPH_BYTES.check(self._kept_bytes)
        return self._file.read(start, end - start)

    def _fields(self, position: int, end: int) -> Iterator[_Field]:
        window, base = b"", position
        while position < end:
            if position + _LONGEST_HEADER > base + len(window):
                window, base = self._file.read(position, min(_SMALLEST_SKIPPED, end - position)), position
            tag, payload = _varint(window, position - base)
            if (wire_type := tag & 7) in (_VARINT, _LENGTH_DELIMITED):
                value, payload = _varint(window, payload)
                length = 0 if wire_type == _VARINT else value
            elif wire_type in _FIXED_BYTES:
                length = _FIXED_BYTES[wire_type]
            else:
                raise Malformed(f"byte {position} starts no field")
            if not tag >> 3:
                raise Malformed(f"byte {position} starts no field")
            if (stop := base + payload + length) > end:
                raise Malformed(f"the field at byte {position} runs to byte {stop}, past the end at {end}")
            yield _Field(tag >> 3, position, base + payload, stop)
            position = stop


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """The number there, and the position after it."""
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    raise Malformed("it ends within a number")


def _encoded(number: int, payload: bytes) -> bytes:
    header = bytearray()
    for value in (number << 3 | _LENGTH_DELIMITED, len(payload)):
        while value >= 0x80:
            header.append(value & 0x7F | 0x80)
            value >>= 7
        header.append(value)
    return bytes(header) + payload
