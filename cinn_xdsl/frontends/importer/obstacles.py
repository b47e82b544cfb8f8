"""Collects what keeps a model from being imported, to report all of it at once."""

from __future__ import annotations

from collections.abc import Sequence

from cinn_xdsl.base.errors import CinnError, Place
from cinn_xdsl.dialects.wording import counted
from cinn_xdsl.frontends.importer.errors import Needs, Undetermined, Unsupported, place_in, printable, quoted
from cinn_xdsl.frontends.importer.graph import Node

NO_MAPPER = "there is no mapper for it"
FALLBACK_HINT = "fallback=True runs what needs it in ONNX Runtime"


class Blocked(Exception):
    """A node has no outputs, because of an obstacle that has been noted."""


class Obstacles:
    def __init__(self) -> None:
        self._refused: dict[tuple[str, str], dict[Node, None]] = {}
        self._needs = Needs()
        self._first_need: Place | None = None

    def add(self, node: Node, enclosing: Sequence[Node], obstacle: CinnError, place: Place) -> None:
        """`enclosing` are the nodes in whose function bodies `node` is."""
        if isinstance(obstacle, Undetermined):
            self._needs |= obstacle.needs
            self._first_need = self._first_need or place
        else:
            op = printable(node.op) + (f", in {printable(enclosing[0].op)}" if enclosing else "")
            self._refused.setdefault((op, obstacle.message), {})[(enclosing or [node])[0]] = None

    def error(self, source: str, can_fall_back: bool) -> CinnError:
        if not self._refused:
            return Undetermined.of(self._needs, self._first_need)
        lines = [
            f"  {op} ({counted(len(nodes), 'node')}, at {quoted(next(iter(nodes)).label)}): {reason}"
            for (op, reason), nodes in sorted(self._refused.items(), key=lambda item: item[0])
        ]
        count = counted(len({op for op, _ in self._refused}), "unsupported op")
        return Unsupported(
            "\n".join([f"the model has {count}:", *lines]),
            place=place_in(source),
            hint="cinn.register_op_mapper teaches the importer an op"
            + (", and fallback=True runs the rest in ONNX Runtime" if can_fall_back else ""),
        )
