"""Reads JSON, with errors that name a line and a column."""

from __future__ import annotations

import json
import re
from typing import Any

from cinn_xdsl.base import limits
from cinn_xdsl.base.errors import CinnValueError, Place
from cinn_xdsl.dialects.reading import decode
from cinn_xdsl.frontends.importer.errors import printable

_NEXT_BRACKET = re.compile(r'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.?)*+"?)*+([\[\]{}]?)')


def read_json(data: bytes, file: str, what: str) -> Any:
    """`what` is the kind of file that it should be."""
    text, depth = decode(data, file, what), 0
    for match in _NEXT_BRACKET.finditer(text):
        if (depth := depth + (1 if match[1] in ("[", "{") else -1)) > limits.JSON_DEPTH.most:
            message = f"this is not {what}: {limits.JSON_DEPTH.error(depth).message}"
            raise CinnValueError(message, place=_place(text, match.start(1), file))
        if depth <= 0:
            break
    try:
        value = json.loads(text)
        if "\\ud" in text.lower():
            json.dumps(value, ensure_ascii=False).encode()
        return value
    except UnicodeEncodeError as error:
        cause, place = f"a string has {error.object[error.start]}, which is half a character", Place(file)
    except json.JSONDecodeError as error:
        cause, place = error.msg.removesuffix(" at"), _place(text, error.pos, file)
    except ValueError:
        cause, place = "a number has too many digits", Place(file)
    raise CinnValueError(f"this is not {what}: it is not JSON ({printable(cause)})", place=place)


def _place(text: str, position: int, file: str) -> Place:
    start = text.rfind("\n", 0, position) + 1
    line = text[start:].partition("\n")[0]
    return Place(file, text.count("\n", 0, start) + 1, position - start + 1, line)
