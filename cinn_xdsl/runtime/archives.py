"""Several object files as one string of bytes, in the format of `ar`, which `objdump` reads."""

from __future__ import annotations

from collections.abc import Sequence

_MAGIC = b"!<arch>\n"
# A member's name, time, owner, group, mode and size.
_HEADER = b"%-16s%-12d%-6d%-6d%-8o%-10d`\n"
_HEADER_BYTES, _SIZE = 60, slice(48, 58)


def joined(files: Sequence[bytes]) -> bytes:
    """One file stays as it is."""
    if len(files) == 1:
        return files[0]
    parts = [_MAGIC]
    for number, file in enumerate(files):
        parts += [_HEADER % (b"%d.o/" % number, 0, 0, 0, 0o644, len(file)), file, b"\n" * (len(file) % 2)]
    return b"".join(parts)


def members(code: bytes) -> list[bytes]:
    """The files that `joined` was given."""
    if not code.startswith(_MAGIC):
        return [code]
    files, header = [], len(_MAGIC)
    while header < len(code):
        start = header + _HEADER_BYTES
        files.append(code[start : start + int(code[header:start][_SIZE])])
        header = start + len(files[-1]) + len(files[-1]) % 2
    return files
