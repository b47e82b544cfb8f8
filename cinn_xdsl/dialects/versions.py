"""The version of textual IR. A module without `cinn.version` is of version 1."""

from __future__ import annotations

import re

from xdsl.dialects.builtin import IntegerAttr, ModuleOp

from cinn_xdsl.base.errors import CinnValueError, Place
from cinn_xdsl.dialects.locations import place_of

ATTRIBUTE = "cinn.version"
VERSION = 1

# A string, a comment, or else the attribute.
_STATED = re.compile(r'"?cinn\.version"?\s*=\s*(\d{1,18})\b|"(?:[^"\\\n]++|\\.)*+"?|//.*')


def check_text_version(text: str, file: str) -> None:
    """Later text may have syntax that we do not know, so this does not parse it."""
    for match in _STATED.finditer(text) if ATTRIBUTE in text else ():
        if match[1] and int(match[1]) > VERSION:
            line_start = text.rfind("\n", 0, match.start()) + 1
            place = Place(file, text.count("\n", 0, line_start) + 1, match.start() - line_start + 1)
            raise _too_new(int(match[1]), place)


def check_version(module: ModuleOp) -> None:
    if (stated := module.attributes.get(ATTRIBUTE)) is None:
        return
    if not isinstance(stated, IntegerAttr) or stated.value.data < 1:
        raise CinnValueError(f"{ATTRIBUTE} must be an integer from 1, not {stated}", place=place_of(module))
    if stated.value.data > VERSION:
        raise _too_new(stated.value.data, place_of(module))


def _too_new(version: int, place: Place | None) -> CinnValueError:
    message = f"this IR has version {version}, and this release reads up to version {VERSION}"
    return CinnValueError(message, place=place, hint="upgrade cinn-xdsl")
