"""The words of errors in IR: clearer ones for xDSL's, and hints for the usual slips."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Collection, Mapping

# Every pattern that matches is applied, in this order.
_REWORDINGS: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (r"^Could not parse entire input!$", "expected an operation"),
    (r"^in block definition$", "expected an operation or `}`"),
    (r"^End of file reached before closing string.*", "this string is not closed, or has a bad escape"),
    (r"^Expected suffix identifier after.*", "expected a name straight after this sign"),
    (r"^Expected shape type\.$", "expected a number or an element type"),
    (r"^expect symbol name$", "expected a name, as in @main"),
    (r"^attribute expected$", "expected a type or an attribute"),
    (r"^('\S+'|\w+) expected", r"expected \1"),
    (r"^Expected", "expected"),
    (r"^expected (?=(operand|identifier|integer literal)\b)", "expected an "),
    (r"^expected (?=(type|float literal)\b)", "expected a "),
    (r"(?:(?<=^expected )|(?<= or ))'(\S+)'", r"`\1`"),
    (r"^undefined symbol alias '(\S+)'$", r"\1 is not defined"),
    (r"^'(\S+)' is not registered$", r"there is no type or attribute \1"),
    (
        r"^expected (\d+) operand types but had (\d+)$",
        lambda m: f"this op has {counted(int(m[2]), 'operand')}, but {counted(int(m[1]), 'type')}",
    ),
    (
        r"^Operation has (\d+) results, but was given (\d+).*",
        lambda m: f"this op has {counted(int(m[1]), 'result')}, but {counted(int(m[2]), 'name')}",
    ),
    (r"^Unexpected attribute", "this op cannot take"),
    (r"^expected ArrayAttr attribute, but got.*", "a list must be in square brackets, even a list of one"),
)

# By the text at which the parser stopped.
_SLIPS = (
    (r"(?<=\d)[eE][-+]?\d|(?<![\d.])\d+[eE][-+]?\d", "a float needs a point, as in 1.0e-5"),
    (r"/(?!/)|%\s|(?://|ceildiv).*[\])]", "an index expression divides with floordiv and mod"),
    (r"\?", "give the extent a name, as in !hlir.tensor<f32[n, 8]>"),
    (r"(?<=tensor<)[a-z]\w*x", "only our type has symbols, as in !hlir.tensor<f32[n, 8]>"),
    (r"(hlir\.tensor|loop\.buffer)<", "a type starts with !, as in !hlir.tensor<f32[n, 8]>"),
    (r"#\s", "a comment starts with //"),
)


def counted(count: object, noun: str) -> str:
    """As in `1 lane` and `2 lanes`."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def reworded(message: str) -> str:
    """A message of xDSL's, on one line and in our words."""
    message = " ".join(message.split())
    for pattern, replacement in _REWORDINGS:
        message = re.sub(pattern, replacement, message)
    return message


def slip_at(text: str, position: int) -> str | None:
    """A hint, if `text` goes on from `position` as another language would."""
    return next(
        (hint for pattern, hint in _SLIPS if re.compile(rf" *({pattern})").match(text, position)), None
    )


def did_you_mean(name: str, ops: Collection[str], synonyms: Mapping[str, str]) -> str | None:
    """A hint for an op that does not exist. `synonyms` maps other words for ops to their full names."""
    word = name.rpartition(".")[2]
    words = word, f"reduce_{word}", word.removeprefix("reduce_")
    # Meaning comes before spelling, since `hlir.sum` looks more like `hlir.sub` than `hlir.reduce_sum`.
    meant = [op for op in ops if op.rpartition(".")[2] in words or op == synonyms.get(word)]
    close = sorted(meant) or difflib.get_close_matches(name, ops, 1, cutoff=0.85)
    return f"did you mean {' or '.join(close)}?" if close else None
