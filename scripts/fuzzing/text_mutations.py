"""Edits of IR text. Most keep its syntax, and many keep its types, so that they reach the passes."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache
from random import Random

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects.context import new_context

_DIALECTS = "hlir", "sched", "loop", "arith", "math", "func"
_NUMBER = r"(?<![\w.%#^])\d+(?![\w.])"
_FLOAT = r"(?<![\w.%])-?\d+\.\d*(?:e[+-]?\d+)?"
_DTYPE = rf"\b(?:{'|'.join(DType.__members__)})\b"
_VALUE = r"%[\w.]+"
_OP = rf"(?<![!#\w])(?:{'|'.join(_DIALECTS)})\.\w+"
_WORD = r"(?<![\w.%@!#])[A-Za-z_][\w.]*"
_STRING = r'"[^"\n]*"'
_GROUP = r"\[[^][\n]*\]|\([^()\n]*\)|\{[^{}\n]*\}"
_TOKEN = rf"{_STRING}|[%@!#^]?[\w.]+|->|\S"
_CLASSES = [_VALUE, _WORD, _WORD, _STRING, r"@[\w.]+", r"![\w.]+(?:<[^<>]*>)?", r"\[[^][\n]*\]"]

_SMALL = [0, 0, 1, 1, 2, 3, 7, 16, 33, 65, -1]
_LARGE = [1000, 2**31 - 1, 2**31, 2**32, 2**62, 2**63 - 1, 2**63, -(2**63), 2**64, 10**30]
_FORMULAS = ["n", "m", "n - {}", "{} - n", "n * {}", "n floordiv {}", "{} mod n", "min(n, {})", "max({}, n)"]
_FLOATS = ["0.0", "-0.0", "-1.0", "0.5", "1.0e-45", "1.0e39", "1.0e999", "inf", "-inf", "nan", "0x7FC0", "1"]
_STRINGS = ['""', '"a b"', '"é"', r'"\00"', r'"\FF"', r'"*/ \" \\"', '"%s{}"', '"main"', '"int"', '"0"']
_CHARACTERS = '\0\t\n\x0c"#%(),-./0:<>@[\\]^e{}é²٣\u2028\ufeff'


def mutated(text: str, random: Random, others: Sequence[str] = ()) -> str:
    """With one edit, or a few. Some borrow from one of `others`."""
    for _ in range(random.choice([1, 1, 1, 1, 1, 2, 2, 3])):
        edit = random.choices(list(_EDITS), list(_EDITS.values()))[0]
        text = edit(text, random, random.choice([text, random.choice(others or [text])]))
    return text


def _replaced(text: str, random: Random, pattern: str, new: Callable[[str], object], all: float = 0) -> str:
    """One match, or with the chance `all` every equal one, which keeps types in agreement."""
    if not (matches := list(re.finditer(pattern, text))):
        return text
    old = random.choice(matches)
    replacement = str(new(old[0]))
    if random.random() < all:
        return re.sub(pattern, lambda match: replacement if match[0] == old[0] else match[0], text)
    return text[: old.start()] + replacement + text[old.end() :]


def _number(text: str, random: Random, other: str) -> str:
    def new(old: str) -> object:
        near = [int(old) + 1, int(old) - 1, int(old) * 2, -int(old)]
        return random.choice(random.choice([near, _SMALL, _SMALL, _LARGE, _FORMULAS]))

    return _replaced(text, random, _NUMBER, lambda old: str(new(old)).format(old), all=0.5)


def _float(text: str, random: Random, other: str) -> str:
    return _replaced(text, random, _FLOAT, lambda _: random.choice(_FLOATS))


def _string(text: str, random: Random, other: str) -> str:
    return _replaced(text, random, _STRING, lambda _: random.choice(_STRINGS), all=0.5)


def _dtype(text: str, random: Random, other: str) -> str:
    return _replaced(text, random, _DTYPE, lambda _: random.choice([*DType.__members__, "i1"]), all=0.8)


def _symbol(text: str, random: Random, other: str) -> str:
    new = random.choice([*_SMALL, *_FORMULAS, "int", "min", "lane.id", "a$b", "i"])
    return _replaced(text, random, r"(?<![\w.%@!])[a-z]\d?(?![\w.])", lambda _: str(new).format(2), all=0.7)


@cache
def _siblings(name: str) -> list[str]:
    """The ops that share its base class, and so most likely its syntax."""
    context = new_context()
    for dialect in _DIALECTS:
        context.load_registered_dialect(dialect)
    ops = {op.name: op for op in context.loaded_ops}
    return sorted(key for key, op in ops.items() if name not in ops or op.__base__ is ops[name].__base__)


def _op(text: str, random: Random, other: str) -> str:
    return _replaced(text, random, _OP, lambda old: random.choice(_siblings(old)))


def _alike(text: str, random: Random, other: str) -> str:
    """Puts another value, keyword, type or list where one stands."""
    pattern = random.choice([_VALUE, *_CLASSES])
    found = re.findall(pattern, text if pattern == _VALUE else other)
    return _replaced(text, random, pattern, lambda old: random.choice(found or [old]), all=0.2)


def _rearranged(items: list[str], random: Random, borrowed: Sequence[str]) -> list[str]:
    at, to = random.randrange(len(items)), random.randrange(len(items))
    match random.randrange(5):
        case 0:
            del items[at]
        case 1:
            items.insert(random.choice([at, to]), items[at])
        case 2:
            items[at], items[to] = items[to], items[at]
        case 3:
            items[at - 1], items[at] = items[at], items[at - 1]
        case 4:
            items.insert(at, random.choice(borrowed or items))
    return items


def _list(text: str, random: Random, other: str) -> str:
    def new(old: str) -> str:
        items = _rearranged(old[1:-1].split(", "), random, []) if random.random() < 0.85 else []
        return old[0] + ", ".join(items) + old[-1]

    return _replaced(text, random, _GROUP, new, all=0.5)


def _line(text: str, random: Random, other: str) -> str:
    return "\n".join(_rearranged(text.split("\n"), random, other.splitlines()))


def _region(text: str, random: Random, other: str) -> str:
    """Drops, repeats, empties or unwraps an op with a body."""
    pattern = re.compile(r"^( *)\S.*\{\n((?:\1 .*\n)*)\1\}.*\n", re.MULTILINE)
    starts = (line.start() for line in re.finditer("^", text, re.MULTILINE))
    if not (regions := [match for start in starts if (match := pattern.match(text, start))]):
        return text
    old = random.choice(regions)
    new = random.choice(["", old[0] * 2, old[0].replace(old[2], ""), old[2]])
    return text[: old.start()] + new + text[old.end() :]


def _token(text: str, random: Random, other: str) -> str:
    new = random.choice(re.findall(_TOKEN, other) or [""])
    return _replaced(text, random, _TOKEN, lambda old: random.choice(["", new, f"{old} {new}"]))


def _character(text: str, random: Random, other: str) -> str:
    at = random.randint(0, len(text))
    return text[:at] + random.choice(["", *(random.choice(_CHARACTERS) + text[at + n :] for n in (0, 1))])


_EDITS = {
    **{_number: 8, _alike: 6, _list: 4, _line: 3, _dtype: 3, _op: 3, _symbol: 2},
    **{_region: 1, _token: 1, _character: 1, _float: 1, _string: 1},
}
