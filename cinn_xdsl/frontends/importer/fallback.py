"""Leaves nodes to their framework: those that the lists name, and those that cannot be compiled."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xdsl.ir import SSAValue

from cinn_xdsl.base.forks import cached_property
from cinn_xdsl.base.selection import Selection
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.locations import location_of
from cinn_xdsl.frontends.importer.building import ModelBuilder
from cinn_xdsl.frontends.importer.errors import Unsupported, place_in
from cinn_xdsl.frontends.importer.graph import Graph, Node


class Fallback:
    """Only a node of the outermost graph can run by itself, so every scope here is that graph's."""

    def __init__(
        self, graph: Graph, builder: ModelBuilder, lists: Selection, value: Callable[[str, Any], Any]
    ) -> None:
        """`value` looks up a name in a scope."""
        self._graph, self._builder, self._lists, self._value = graph, builder, lists, value
        self._sequences: dict[str, Any] = {}
        """The opaque twin of each value that is a list in the scope."""

    def listing(self, node: Node) -> str | None:
        """Why the lists keep the node out, if they do."""
        return node.refusal(self._lists)

    def check_operands(self, node: Node, scope: Mapping[str, Any]) -> None:
        if any(isinstance(value := scope[name], SSAValue) and hlir.is_opaque(value) for name in node.reads):
            raise Unsupported("it reads a value of a type that is not compiled")

    def check_results(self, node: Node, scope: Mapping[str, Any]) -> None:
        if any(isinstance(scope[name], Unsupported) and name in self._read for name in node.writes):
            raise Unsupported("one of its outputs is not computed")

    def outputs(
        self,
        node: Node,
        scope: Mapping[str, Any],
        reason: str,
        mapped: Callable[[], Mapping[str, Any]] = dict,
    ) -> Sequence[Any]:
        """Those of the node's foreign op. `mapped` has them as its mapper would make them."""

        def value_of(name: str) -> Any:
            return mapped().get(name) if name in node.writes else self.operand(name, scope)

        return node.foreign(self._builder, value_of, reason)

    def operand(self, name: str, scope: Mapping[str, Any]) -> Any:
        """A sequence is no value of hlir, so for the framework the nodes that made it run again there."""
        if not isinstance(scope[name], list):
            return self._value(name, scope)
        pending, location = [name], self._builder.location
        while pending:
            node = self._producers[pending[-1]]
            if pending[-1] in self._sequences:
                pending.pop()
            elif lists := [n for n in node.reads if isinstance(scope[n], list) and n not in self._sequences]:
                pending += lists
            else:
                self._builder.location = location_of(place_in(self._graph.source, node.label))
                made = self.outputs(node, scope, "its sequence is read outside compiled code")
                self._sequences.update((n, v) for n, v in zip(node.outputs, made) if isinstance(n, str))
        self._builder.location = location
        return self._sequences[name]

    @cached_property
    def _read(self) -> set[str]:
        return {*self._graph.outputs, *(name for node in self._graph.nodes for name in node.reads)}

    @cached_property
    def _producers(self) -> dict[str, Node]:
        return {name: node for node in self._graph.nodes for name in node.writes}
