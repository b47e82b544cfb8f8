"""Reads the protobuf `.pdmodel` of Paddle 2. Its ops read and write variables, through named slots."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from cinn_xdsl.frontends.importer import Input, Node
from cinn_xdsl.frontends.importer.errors import quoted
from cinn_xdsl.frontends.paddle.program import DTYPE_CODES, Malformed, Program, control_flow, declared
from cinn_xdsl.frontends.paddle.protobuf import Message, tensor_description
from cinn_xdsl.frontends.paddle.respelling import Slots, form_of

_DENSE_TENSOR = 7
_BLOCK, _BLOCKS, _VARIABLE, _VARIABLES = 8, 10, 13, 14


def _scalar(scalar: Message) -> float:
    if (kind := scalar.integer(1)) in (1, 2):
        return scalar.integer(kind + 1)
    return [0.0, *scalar.floats(4, "d")][-1]


# By the number of an attribute's type.
_ATTRIBUTES: dict[int, Callable[[Message], Any]] = {
    0: lambda a: a.integer(3),
    1: lambda a: [0.0, *a.floats(4, "f")][-1],
    2: lambda a: a.string(5),
    3: lambda a: a.ints(6),
    4: lambda a: a.floats(7, "f"),
    5: lambda a: a.strings(8),
    6: lambda a: bool(a.integer(10)),
    7: lambda a: [bool(each) for each in a.ints(11)],
    9: lambda a: a.integer(13),
    11: lambda a: a.ints(15),
    12: lambda a: a.floats(16, "d"),
    15: lambda a: [0.0, *a.floats(19, "d")][-1],
    16: lambda a: _scalar(a.message(20)),
    17: lambda a: [_scalar(each) for each in a.messages(21)],
}


@dataclass
class _Op:
    kind: str
    inputs: Slots
    outputs: Slots
    attributes: dict[str, Any]
    has_blocks: bool = False

    def end(self, slots: Slots, slot: str) -> tuple[int, str]:
        """For a feed or a fetch, its place among the others, and its variable."""
        if len(names := slots.get(slot, [])) != 1 or not isinstance(self.attributes.get("col"), int):
            raise Malformed(f"a {self.kind} op needs one variable and a column")
        return self.attributes["col"], names[0]


def read_program(data: bytes) -> Program:
    if not (blocks := Message(data).messages(1)):
        raise Malformed("it has no blocks of ops")
    ops = [_op(message) for message in blocks[0].messages(4)]
    if nesting := [op.kind for op in ops if op.has_blocks]:
        raise control_flow(nesting)
    variables = {v.string(1): v for v in blocks[0].messages(3) if v.message(2).integer(1) == _DENSE_TENSOR}

    def typed(name: str) -> Input:
        if name not in variables:
            raise Malformed(f"the input {quoted(name)} is not declared as a tensor")
        return declared(name, *tensor_description(variables[name].message(2).message(3).message(1)))

    fed = sorted(op.end(op.outputs, "Out") for op in ops if op.kind == "feed")
    fetched = sorted(op.end(op.inputs, "X") for op in ops if op.kind == "fetch")
    program = Program([typed(name) for _, name in fed])
    program.parameters = {name: typed(name) for name, variable in variables.items() if variable.integer(3)}
    nodes = [
        form_of(op.kind, op.inputs, op.outputs).node(op.inputs, op.outputs, op.attributes)
        for op in ops
        if op.kind not in ("feed", "fetch")
    ]
    latest = _assign_once(program, nodes)
    program.outputs = [latest.get(name, name) for _, name in fetched]
    return program


def _op(message: Message) -> _Op:
    inputs, outputs = ({slot.string(1): slot.strings(2) for slot in message.messages(n)} for n in (1, 2))
    op = _Op(message.string(3), inputs, outputs, {})
    for attribute in message.messages(4):
        name, kind = attribute.string(1), attribute.integer(2)
        if kind in (_BLOCK, _BLOCKS):
            op.has_blocks = True
        elif kind in (_VARIABLE, _VARIABLES):
            inputs[name] = attribute.strings(17 if kind == _VARIABLE else 18)
        elif kind not in _ATTRIBUTES:
            raise Malformed(f"the attribute {quoted(name)} has the unknown type {kind}")
        elif kind == 0 and name.endswith("dtype"):
            code = attribute.integer(3)
            op.attributes[name] = None if code < 0 else DTYPE_CODES.get(code, f"number {code}")
        else:
            op.attributes[name] = _ATTRIBUTES[kind](attribute)
    return op


def _assign_once(program: Program, nodes: Sequence[Node]) -> dict[str, str]:
    """Add the nodes, with a name for each value that a variable takes, and give the last of those names."""
    remaining = Counter(name for node in nodes for name in node.writes)
    fed = {input.name for input in program.inputs}
    latest: dict[str, str] = {}

    def write(name: str) -> str:
        remaining[name] -= 1
        latest[name] = f"{name}#{remaining[name]}" if remaining[name] or name in fed else name
        return latest[name]

    def renamed(items: Sequence[Any], rename: Callable[[str], str]) -> list[Any]:
        return [n and (rename(n) if isinstance(n, str) else [*map(rename, n)]) for n in items]

    for node in nodes:
        program.expect_stateless(node.op, node.writes)
        inputs = renamed(node.inputs, lambda name: latest.get(name, name))
        program.nodes.append(Node(node.op, "", inputs, renamed(node.outputs, write), node.attributes))
    return latest
