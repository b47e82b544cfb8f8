"""Cuts the text of a module into units, which are modules that LLVM compiles apart and at once.

Nothing is inlined but what is marked, so a function gets the same code in any unit.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

# A unit costs LLVM a millisecond to set up, which is a fifth of what this much text takes.
_LEAST_CHARACTERS = 8_000
# Enough to balance the threads of a large machine. Each has pages of its own when it is loaded.
_MOST_UNITS = 32

# As llvmlite prints them.
_NAME = re.compile(r'@"[^"]*"')
_GLOBAL = re.compile(r'^(define .*\n\{(?s:.*?)\n\}\n|declare .*\n|@".*\n)', re.MULTILINE)
# What may be in several units, each with a copy of its own.
_COPIED = re.compile(r'declare |define internal .* alwaysinline\b|@"[^"]*" = private constant ')


def units_of(source: str) -> list[str]:
    """Linked together, they do what `source` does. They do not depend on the number of threads."""
    pieces = _GLOBAL.split(source)
    texts = {_NAME.findall(text.partition("\n")[0])[0]: text for text in pieces[1::2]}
    owned = {name: text for name, text in texts.items() if not _COPIED.match(text)}
    if not all(text.startswith("define ") for text in owned.values()) or len(groups := _groups(owned)) < 2:
        return [source]
    uses = {name: {*_NAME.findall(text)} for name, text in texts.items()}
    needs = [_needed(group, uses, owned) for group in groups]
    shared = {name for group, needed in zip(groups, needs) for name in needed.difference(group)}

    def spelt(name: str, group: set[str]) -> str:
        text = texts[name]
        if name not in owned or name not in shared:
            return text
        rest = text.removeprefix("define ").removeprefix("internal ")
        return f"define {rest}" if name in group else f"declare {rest.splitlines()[0]}\n"

    # The target, and the metadata.
    common = "".join(piece for piece in pieces[::2] if piece.strip())
    return [
        "".join([common, *(spelt(name, group) for name in texts if name in needed)])
        for group, needed in zip(groups, needs)
    ]


def _groups(functions: Mapping[str, str]) -> list[set[str]]:
    """Runs of functions, each of which is at least as long as a unit should be."""
    left = sum(map(len, functions.values()))
    least, size = max(_LEAST_CHARACTERS, left // _MOST_UNITS), 0
    groups: list[set[str]] = [set()]
    for name, text in functions.items():
        if min(size, left) >= least:
            groups.append(set())
            size = 0
        groups[-1].add(name)
        size, left = size + len(text), left - len(text)
    return groups


def _needed(group: Iterable[str], uses: Mapping[str, set[str]], owned: Mapping[str, str]) -> set[str]:
    """The group, and all that it names, itself or through what is copied."""
    needed, unread = set(group), list(group)
    while unread:
        found = uses[unread.pop()] - needed
        needed |= found
        unread += (name for name in found if name not in owned)
    return needed
