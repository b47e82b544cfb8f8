"""The body of a function: a graph of pure expressions among a few statements, and its text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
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
    lanes: int = 1
    """If more than one, its text is that of the lane called `lane`, and its name is an array's."""
    name: str = ""
    """For its variable, if it gets one."""

    def __post_init__(self) -> None:
        self.lanes = max([self.lanes, *(operand.lanes for operand in self.operands)])


@dataclass
class Declare:
    """A variable, which `Statement`s may assign."""

    variable: Node
    first: Node | None
    length: int = 0
    """Of an array."""


@dataclass
class Statement:
    template: str
    """Has a `{}` for each operand."""
    operands: Sequence[Node]
    body: Block | None = None


Block: TypeAlias = "list[Node | Declare | Statement]"


class Body:
    """Collects a block. An expression that is still in scope is not made twice."""

    def __init__(self) -> None:
        self.block: Block = []
        self._visible: dict[Hashable, Node] = {}
        self._leaves: dict[Hashable, Node] = {}

    def leaf(self, type_name: str, text: str, lanes: int = 1) -> Node:
        """A literal or a name."""
        return self._leaves.setdefault((type_name, text, lanes), Node(type_name, lambda: text, lanes=lanes))

    def node(self, type_name: str, form: Callable[..., str], symbol: str, *operands: Node) -> Node:
        """The expression `form(symbol, *operands)`."""
        return self.once((form, symbol, *operands), Node(type_name, partial(form, symbol), operands))

    def once(self, key: Hashable, node: Node) -> Node:
        """`node`, or the one in scope that was added with the same key."""
        if key not in self._visible:
            self._visible[key] = self.add(node)
        return self._visible[key]

    def add(self, node: Node) -> Node:
        self.block.append(node)
        return node

    def declare(self, type_name: str, first: Node | None, length: int = 0) -> Node:
        variable = Node(type_name, str)
        self.block.append(Declare(variable, first, length))
        return variable

    def statement(self, template: str, *operands: Node, lanes: int = 1) -> None:
        self.block.append(Statement(for_lanes(lanes, template), operands))

    def assign(self, variables: Sequence[Node], values: Sequence[Node]) -> None:
        """All at once: no value sees what an earlier one was assigned."""
        values = list(values)
        for position, value in enumerate(values):
            if not count_uses([value]).keys().isdisjoint(variables[:position]):
                values[position] = self.add(Node(value.type_name, lambda text: text, [value], pinned=True))
        self.block += [Statement("{} = {}", pair) for pair in zip(variables, values)]

    @contextmanager
    def nested(self, template: str, *operands: Node) -> Iterator[None]:
        """A statement with a body, such as an `if`."""
        with self.scope() as inner:
            yield
        self.block.append(Statement(template, operands, inner))

    @contextmanager
    def scope(self) -> Iterator[Block]:
        outer = self.block, self._visible
        self.block, self._visible = [], dict(self._visible)
        yield self.block
        self.block, self._visible = outer


def for_lanes(lanes: int, statement: str) -> str:
    return statement if lanes == 1 else f"FOR_LANES({lanes}) {statement}"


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


def write(block: Block, indent: str = INDENT) -> list[str]:
    """The lines of a function's body. A value is nested where it is used once, and left out if unused."""
    uses = count_uses(_roots(block))
    texts: dict[Node, str] = {}
    constants, variables = (f"t{n}" for n in count()), (f"v{n}" for n in count())

    def lines(block: Block) -> Iterator[str]:
        for entry in block:
            if isinstance(entry, Statement):
                head = entry.template.format(*(spell(operand, texts) for operand in entry.operands))
                inner = [INDENT + line for line in lines(entry.body or [])]
                yield from [f"{head} {{", *inner, "}"] if entry.body is not None else [f"{head};"]
            elif isinstance(entry, Declare):
                texts[entry.variable] = next(variables)
                length = f"[{entry.length}]" if entry.length else ""
                first = f" = {spell(entry.first, texts)}" if entry.first else ""
                yield f"{entry.variable.type_name} {texts[entry.variable]}{length}{first};"
            elif uses[entry]:
                text = texts[entry] = spell(entry, texts)
                if entry.pinned or uses[entry] > 1 or (len(text) > _LONGEST_NESTED and entry not in roots):
                    yield from named(entry, entry.name or next(constants), text)

    def named(node: Node, name: str, text: str) -> list[str]:
        texts[node] = name if node.lanes == 1 else f"{name}[lane]"
        if node.lanes == 1:
            is_pointer = node.type_name.endswith("*")
            return [
                f"{node.type_name}const {name} = {text};"
                if is_pointer
                else f"const {node.type_name} {name} = {text};"
            ]
        return [f"{node.type_name} {name}[{node.lanes}];", for_lanes(node.lanes, f"{texts[node]} = {text};")]

    roots = set(_roots(block))
    return [indent + line for line in lines(block)]


def _roots(block: Block) -> Iterator[Node]:
    for entry in block:
        if isinstance(entry, Statement):
            yield from entry.operands
            yield from _roots(entry.body or [])
        elif isinstance(entry, Declare) and entry.first:
            yield entry.first
