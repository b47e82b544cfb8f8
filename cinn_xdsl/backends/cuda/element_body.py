"""The body of a device function: a graph of pure expressions among a few statements, and its text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import TypeAlias

# An expression longer than this gets a name, so that a polynomial takes several lines.
_LONGEST_NESTED = 60
INDENT = "    "


@dataclass(eq=False)
class Node:
    """An expression with no side effects. In a block, it marks where its value may be given a name."""

    type_name: str
    spell: Callable[..., str]
    """Its text, given that of each operand."""
    operands: Sequence[Node] = ()
    pinned: bool = False
    """Whether it is evaluated where it stands, even if it is used only once."""


@dataclass
class Declare:
    """A variable, which `Statement`s may assign."""

    variable: Node
    first: Node


@dataclass
class Statement:
    template: str
    """Has a `{}` for each operand."""
    operands: Sequence[Node]
    body: Block = field(default_factory=list)


Block: TypeAlias = "list[Node | Declare | Statement]"


def count_uses(roots: Iterable[Node]) -> Counter[Node]:
    """How often each node is read, by `roots` themselves or by a node that they need."""
    uses, waiting = Counter[Node](), list(roots)
    while waiting:
        node = waiting.pop()
        uses[node] += 1
        if uses[node] == 1:
            waiting += node.operands
    return uses


def spell(node: Node, texts: Mapping[Node, str]) -> str:
    """The text of a node, where that of some nodes is already settled."""
    return texts[node] if node in texts else node.spell(*(spell(each, texts) for each in node.operands))


def write(block: Block) -> list[str]:
    """The lines of a function's body. A value is nested where it is used once, and left out if unused."""
    uses = count_uses(_roots(block))
    texts: dict[Node, str] = {}
    constants, variables = (f"t{n}" for n in count()), (f"v{n}" for n in count())

    def lines(block: Block) -> Iterator[str]:
        for entry in block:
            if isinstance(entry, Statement):
                head = entry.template.format(*(spell(operand, texts) for operand in entry.operands))
                inner = [INDENT + line for line in lines(entry.body)]
                yield from [f"{head} {{", *inner, "}"] if entry.body else [f"{head};"]
            elif isinstance(entry, Declare):
                texts[entry.variable] = next(variables)
                yield f"{entry.variable.type_name} {texts[entry.variable]} = {spell(entry.first, texts)};"
            elif uses[entry]:
                text = texts[entry] = spell(entry, texts)
                if entry.pinned or uses[entry] > 1 or (len(text) > _LONGEST_NESTED and entry not in roots):
                    texts[entry] = next(constants)
                    yield f"const {entry.type_name} {texts[entry]} = {text};"

    roots = set(_roots(block))
    return [INDENT + line for line in lines(block)]


def _roots(block: Block) -> Iterator[Node]:
    for entry in block:
        if isinstance(entry, Statement):
            yield from entry.operands
            yield from _roots(entry.body)
        elif isinstance(entry, Declare):
            yield entry.first
