"""Reads protobuf's wire format. Paddle's messages are few and plain, so they need no schema compiler."""

from __future__ import annotations

import struct
from collections import defaultdict

from cinn_xdsl.frontends.paddle.program import DTYPE_CODES, Malformed

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class Message:
    """Fields by number. Each holds bytes until it is asked for, so packed and repeated ones read alike."""

    def __init__(self, data: bytes) -> None:
        self._fields: defaultdict[int, list[bytes]] = defaultdict(list)
        position = 0
        while position < len(data):
            tag, start = _varint(data, position)
            if (wire_type := tag & 7) == _VARINT:
                position = _varint(data, start)[1]
            elif wire_type == _LENGTH_DELIMITED:
                length, start = _varint(data, start)
                position = start + length
            elif wire_type in _FIXED_BYTES:
                position = start + _FIXED_BYTES[wire_type]
            else:
                raise Malformed("it is not a protobuf message")
            if not start <= position <= len(data):
                raise Malformed("a field runs past the end of its message")
            self._fields[tag >> 3].append(data[start:position])

    def messages(self, number: int) -> list[Message]:
        return [Message(data) for data in self._fields[number]]

    def message(self, number: int) -> Message:
        return Message(b"".join(self._fields[number]))

    def strings(self, number: int) -> list[str]:
        return [data.decode(errors="backslashreplace") for data in self._fields[number]]

    def string(self, number: int) -> str:
        return ["", *self.strings(number)][-1]

    def ints(self, number: int) -> list[int]:
        data, position, values = b"".join(self._fields[number]), 0, []
        while position < len(data):
            value, position = _varint(data, position)
            values.append(value)
        return values

    def integer(self, number: int) -> int:
        return [0, *self.ints(number)][-1]

    def floats(self, number: int, code: str) -> list[float]:
        """`code` is "f" or "d", as in `struct`."""
        try:
            return [value for (value,) in struct.iter_unpack(f"<{code}", b"".join(self._fields[number]))]
        except struct.error:
            raise Malformed("it ends within a number") from None


def tensor_description(message: Message) -> tuple[str, list[int]]:
    """The dtype's name and the shape."""
    code = message.integer(1)
    return DTYPE_CODES.get(code, f"number {code}"), message.ints(2)


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """The signed number there, and the position after it."""
    value = 0
    for end in range(position, min(position + 10, len(data))):
        value |= (data[end] & 0x7F) << 7 * (end - position)
        if data[end] < 0x80:
            return (value + 2**63) % 2**64 - 2**63, end + 1
    raise Malformed("it ends within a number")
