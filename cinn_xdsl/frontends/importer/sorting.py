"""The order in which a graph's nodes are imported."""

from __future__ import annotations

from collections.abc import Container

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.frontends.importer.errors import place_in, printable, quoted
from cinn_xdsl.frontends.importer.graph import Graph, Node

_LONGEST_CYCLE_SHOWN = 8


def live_nodes(graph: Graph, source: str, outer: Container[str] = ()) -> list[Node]:
    """The nodes that the outputs need, each after those that it reads, and otherwise in the file's order."""
    given = {*graph.constants, *graph.arguments}
    producers = _producers(graph, given, source)

    def producer(name: str, reader: Node | None) -> Node | None:
        if name not in producers and name not in given and name not in outer:
            raise CinnValueError(
                f"nothing defines the {'value' if reader else 'output'} {quoted(name)}",
                place=place_in(source, reader.label if reader else None),
            )
        return producers.get(name)

    needs: dict[Node, list[Node]] = {}
    pending = [node for name in graph.outputs if (node := producer(name, None))]
    pending += (node for node in graph.nodes if node.has_effects)
    while pending:
        if (node := pending.pop()) not in needs:
            needs[node] = [other for name in node.reads if (other := producer(name, node))]
            pending += needs[node]

    order: dict[Node, None] = {}
    for root in graph.nodes:
        path = {root: iter(needs[root])} if root in needs and root not in order else {}
        while path:
            last = next(reversed(path))
            if (needed := next(path[last], None)) is None:
                order[path.popitem()[0]] = None
            elif needed in path:
                raise _cycle([*path][[*path].index(needed) :], source)
            elif needed not in order:
                path[needed] = iter(needs[needed])
    return list(order)


def _producers(graph: Graph, given: set[str], source: str) -> dict[str, Node]:
    inputs: set[str] = set()
    for name in graph.arguments:
        if name in inputs:
            raise CinnValueError(f"two inputs are called {quoted(name)}", place=place_in(source))
        inputs.add(name)
    producers: dict[str, Node] = {}
    for node in graph.nodes:
        for name in node.writes:
            if name in producers or name in given:
                first = f"the node {quoted(producers[name].label)}" if name in producers else None
                raise CinnValueError(
                    f"the value {quoted(name)} is defined twice: here, and by "
                    f"{first or ('an input' if name in inputs else 'a constant')}",
                    place=place_in(source, node.label),
                )
            producers[name] = node
    return producers


def _cycle(nodes: list[Node], source: str) -> CinnValueError:
    labels = [printable(node.label) for node in (nodes[0], *reversed(nodes))]
    if len(labels) > _LONGEST_CYCLE_SHOWN:
        labels[_LONGEST_CYCLE_SHOWN - 1 : -1] = ["..."]
    return CinnValueError(
        f"the graph has a cycle: {' -> '.join(labels)}", place=place_in(source, nodes[0].label)
    )
