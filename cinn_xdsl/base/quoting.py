"""The lines that errors quote. `linecache` would keep every file for as long as the process runs."""

from __future__ import annotations

import linecache
import os

_MOST_TEXTS = 16
_texts: dict[str, str] = {}


def remember(file: str, text: str) -> None:
    """A text that is being parsed. It may come from a pipe, or from no file at all."""
    _texts.pop(file, None)
    _texts[file] = text
    for older in list(_texts)[:-_MOST_TEXTS]:
        _texts.pop(older, None)


def line_of(file: str, number: int) -> str:
    """Counting from 1. It is empty if there is none."""
    if number < 1:
        return ""
    if (text := _texts.get(file)) is not None:
        return "".join(text.split("\n")[number - 1 : number])
    if file in linecache.cache:
        return linecache.getline(file, number)
    # `linecache` would read the whole of a device that has no lines, or wait at a pipe.
    if os.path.exists(file) and not os.path.isfile(file):
        return ""
    line = linecache.getline(file, number)
    linecache.cache.pop(file, None)
    return line
