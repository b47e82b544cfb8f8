"""Measures a model before it is read: a function that calls another twice doubles it."""

from __future__ import annotations

from collections.abc import Sequence

from onnx import AttributeProto, FunctionProto, ModelProto, NodeProto

from cinn_xdsl.base import limits
from cinn_xdsl.frontends.importer.errors import place_in
from cinn_xdsl.frontends.onnx.graphs import FunctionKey
from cinn_xdsl.frontends.onnx.tensors import domain_of, text


def check_sizes(model: ModelProto, source: str) -> None:
    functions = {_key(each.domain, each.name, each.overload): each for each in model.functions}
    counts: dict[FunctionKey, int] = {}

    def count_of_call(key: FunctionKey, function: FunctionProto, depth: int) -> int:
        if key not in counts:
            # The importer refuses a function that calls itself.
            counts[key] = 0
            counts[key] = count_of(function.node, depth)
        return counts[key]

    def count_of(nodes: Sequence[NodeProto], depth: int) -> int:
        limits.GRAPH_DEPTH.check(depth, place_in(source))
        limits.NODES.check(count := len(nodes), place_in(source))
        for node in nodes:
            if functions and (key := _key(node.domain, node.op_type, node.overload)) in functions:
                count += count_of_call(key, functions[key], depth + 1)
            for attribute in node.attribute:
                if attribute.type == AttributeProto.GRAPH:
                    count += count_of(attribute.g.node, depth + 1)
        limits.NODES.check(count, place_in(source))
        return count

    count_of(model.graph.node, 0)


def _key(domain: str, name: str, overload: str) -> FunctionKey:
    return domain_of(domain), text(name), text(overload)
