"""Edits of bytes, of JSON documents and of protobuf messages. The last two keep the outer format valid."""

from __future__ import annotations

import copy
import json
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

_INTEGERS = [0, 0, 1, 1, 2, 3, 5, -1, -1, -2, 100, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]
_FLOATS = [0.0, -1.0, 0.5, 1e-30, 1e30, math.inf, -math.inf, math.nan]
_JSON_VALUES = [None, True, False, "", "x", "é\0\ud800", [], [[]], {}, 2**64, 10**400, *_FLOATS, *_INTEGERS]
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED = {1: struct.Struct("<d"), 5: struct.Struct("<f")}


def damaged(data: bytes, random: Random) -> bytes:
    """Other bytes than `data`. Headers and directories are at the ends, so those get more of the damage."""
    edge = random.randrange(min(len(data), 256) or 1)
    at = random.choice([edge, max(len(data) - 1 - edge, 0), *[random.randrange(len(data) or 1)] * 2])
    before, after, count = data[:at], data[at:], random.choice([1, 1, 2, 4, 8, 64])
    flipped = bytes(byte ^ 1 << random.randrange(8) for byte in after[:1])
    word = random.choice(_INTEGERS).to_bytes(8, "little", signed=True)[: random.choice([1, 4, 8])]
    choices = [
        *[before + flipped + after[1:]] * 3,
        *[before + word + after[len(word) :]] * 2,
        before + random.randbytes(count) + after[count:],
        before + after[:count] + after,
        before + after[count:],
        before,
        data + random.randbytes(count),
    ]
    return random.choice([choice for choice in choices if choice != data])


def mutated_json(document: Any, random: Random) -> bytes:
    root = [copy.deepcopy(document)]
    for _ in range(random.choice([1, 1, 2, 3])):
        slots = list(_slots(root))
        owner, key = random.choice(slots)
        old, edit = owner[key], random.randrange(10)
        if edit == 0 and owner is not root:
            del owner[key]
        elif edit == 1 and isinstance(owner, list):
            owner.insert(key, copy.deepcopy(old))
        elif edit < 4:
            owner[key] = copy.deepcopy(random.choice(_JSON_VALUES))
        elif type(old) is int and edit < 8:
            owner[key] = random.choice([old + 1, old - 1, *_INTEGERS])
        elif type(old) is float:
            owner[key] = random.choice(_FLOATS)
        else:
            alike = [each[name] for each, name in slots if name == key and type(each[name]) is type(old)]
            owner[key] = copy.deepcopy(random.choice(alike))
    return json.dumps(root[0]).encode()


def _slots(owner: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(owner, dict | list):
        for key in owner if isinstance(owner, dict) else range(len(owner)):
            yield owner, key
            yield from _slots(owner[key])


@dataclass
class _Field:
    tag: int
    value: int | bytes | list[_Field]


def mutated_message(data: bytes, random: Random) -> bytes:
    """It needs no schema: whatever reads as a message is taken for one."""
    root = _decoded(data)
    for _ in range(random.choice([1, 1, 2, 3])):
        slots = list(_fields(root))
        path, message, at = random.choice(slots)
        field, edit = message[at], random.randrange(10)
        if edit == 0 and len(slots) > 1 and message is not root:
            del message[at]
        elif edit == 1:
            message.insert(random.randint(0, len(message)), copy.deepcopy(field))
        elif edit == 2:
            field.tag = random.randint(1, 25) << 3 | field.tag & 7
        elif edit == 3:
            message[at] = random.choice([_Field(field.tag & ~7, 1), _Field(field.tag & ~7 | 2, b"")])
        elif isinstance(field.value, int):
            field.value = random.choice([field.value + 1, field.value - 1, *_INTEGERS])
        elif fixed := _FIXED.get(field.tag & 7):
            field.value = fixed.pack(random.choice(_FLOATS))
        elif edit < 6:
            field.value = damaged(_payload(field), random)
        else:
            message[at] = copy.deepcopy(random.choice([m[n] for other, m, n in slots if other == path]))
    return _encoded(root)


def _fields(message: list[_Field], path: str = "") -> Iterator[tuple[str, list[_Field], int]]:
    for at, field in enumerate(message):
        yield (inner := f"{path}/{field.tag}"), message, at
        if isinstance(field.value, list):
            yield from _fields(field.value, inner)


def _decoded(data: bytes) -> list[_Field]:
    fields, at = [], 0

    def number() -> int:
        nonlocal at
        start, at = at, next(n for n in range(at, at + 10) if data[n] < 0x80) + 1
        return sum((byte & 0x7F) << 7 * n for n, byte in enumerate(data[start:at]))

    while at < len(data):
        if (tag := number()) & 7 == _VARINT:
            fields.append(_Field(tag, number()))
            continue
        length = number() if tag & 7 == _LENGTH_DELIMITED else _FIXED[tag & 7].size
        payload, at = data[at : at + length], at + length
        if len(payload) < length:
            raise IndexError
        fields.append(_Field(tag, payload if tag & 7 in _FIXED else _message_or_bytes(payload)))
    return fields


def _message_or_bytes(data: bytes) -> bytes | list[_Field]:
    try:
        fields = _decoded(data)
    except (LookupError, StopIteration):
        return data
    return fields if all(field.tag >> 3 for field in fields) and _encoded(fields) == data else data


def _encoded(message: list[_Field]) -> bytes:
    parts = []
    for field in message:
        payload = _payload(field)
        length = _varint(len(payload)) if field.tag & 7 == _LENGTH_DELIMITED else b""
        parts += [_varint(field.tag), length, payload]
    return b"".join(parts)


def _payload(field: _Field) -> bytes:
    if isinstance(field.value, int):
        return _varint(field.value % 2**64)
    return field.value if isinstance(field.value, bytes) else _encoded(field.value)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
