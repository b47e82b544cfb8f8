"""Just enough of 64-bit little-endian ELF to find a library's variables."""

from __future__ import annotations

import struct
from typing import NamedTuple

_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_SYMBOL_TABLE, _NO_BITS = 2, 8
_OBJECT = 1


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class Variable(NamedTuple):
    symbol: str
    address: int
    """From the library's start."""
    size: int
    zeroed: bool
    """Whether it has no initial value."""


def variables(image: bytes) -> list[Variable]:
    (table,) = struct.unpack_from("<Q", image, 0x28)
    (count,) = struct.unpack_from("<H", image, 0x3C)
    sections = [_Section(*row) for row in _SECTION.iter_unpack(image[table : table + count * _SECTION.size])]
    symbols = next(section for section in sections if section.kind == _SYMBOL_TABLE)
    names = sections[symbols.link].offset
    found = []
    for name, info, _, section, address, size in _SYMBOL.iter_unpack(image[symbols.offset :][: symbols.size]):
        if info & 0xF == _OBJECT and 0 < section < count:
            symbol = image[names + name : image.index(b"\0", names + name)].decode()
            found.append(Variable(symbol, address, size, sections[section].kind == _NO_BITS))
    return found
