"""Reads the subscripts of an einsum."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.dialects.wording import counted

Labels: TypeAlias = tuple[str, ...]
"""A name for each axis: its letter, or for one under `...`, such as `...2`, its distance from their end."""

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


def parse_subscripts(subscripts: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    """The labels of each operand, and of the result."""

    def error(cause: str, hint: str | None = None) -> CinnValueError:
        return CinnValueError(f"in the einsum {subscripts!r}, {cause}", hint=hint)

    def parts(term: str) -> tuple[str, bool, str]:
        if (match := _TERM.fullmatch(term)) is None:
            raise error(f"the term {term!r} must be letters, with at most one `...`")
        return match[1], bool(match[2]), match[3]

    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if len(terms := inputs.split(",")) != len(ranks):
        raise error(f"there are subscripts for {counted(len(terms), 'operand')}, but it has {len(ranks)}")
    operands, most = [], 0
    for position, (term, rank) in enumerate(zip(terms, ranks)):
        before, dots, after = parts(term)
        if (hidden := rank - len(before + after)) < 0 or (hidden and not dots):
            raise error(f"the term {term!r} does not fit operand {position}, which has dimension {rank}")
        operands.append((*before, *_hidden(hidden), *after))
        most = max(most, hidden)
    uses = Counter(letter for letter in inputs if letter.isalpha())
    if not arrow:
        return operands, (*_hidden(most), *sorted(letter for letter, count in uses.items() if count == 1))
    before, dots, after = parts(output)
    for letter, count in Counter(before + after).items():
        if count > 1 or letter not in uses:
            raise error(f"the result's subscript {letter} is {'repeated' if count > 1 else 'in no operand'}")
    if most and not dots:
        raise error("the result has no place for the axes under `...`", "write `...` after the `->` too")
    return operands, (*before, *_hidden(most), *after)


def _hidden(count: int) -> Labels:
    return tuple(f"...{distance}" for distance in range(count, 0, -1))
