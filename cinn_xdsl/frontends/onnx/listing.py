"""Checks the names in the allow and deny lists of an ONNX model."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches

from onnx import defs

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.onnx_calls import nodes_within
from cinn_xdsl.base.selection import covers
from cinn_xdsl.frontends.importer import Graph
from cinn_xdsl.frontends.importer.errors import place_in, printable, quoted
from cinn_xdsl.frontends.onnx.graphs import OnnxNode
from cinn_xdsl.frontends.onnx.tensors import domain_of, text


def check_names(graph: Graph, names: Iterable[str]) -> None:
    """Each must be an op of ONNX's or of the model's, or the domain of one."""
    nodes = [node for node in graph.nodes if isinstance(node, OnnxNode)]
    bodies = (inner for node in nodes[:1] for f in node.context.functions.values() for inner in f.node)
    own = {_name(n.domain, n.op_type) for n in nodes_within([*(node.proto for node in nodes), *bodies])}
    known = own.union(_name(schema.domain, schema.name) for schema in defs.get_all_schemas())
    for name in names:
        if not any(covers(name, op) for op in known):
            # A name without its domain is likelier meant for the model's op than for a similar one.
            spellings = {op.rpartition(".")[2].lower(): op for op in (*sorted(known), *sorted(own))}
            close = get_close_matches(name.rpartition(".")[2].lower(), spellings, 1)
            hint = "the lists take names such as Softmax, com.microsoft.Gelu and hlir.exp"
            raise CinnValueError(
                f"there is no op {quoted(name)} to allow or deny, in ONNX or in the model",
                place=place_in(graph.source),
                hint=f"did you mean {printable(spellings[close[0]])}?" if close else hint,
            )


def _name(domain: str, op: str) -> str:
    return f"{domain_of(domain)}.{text(op)}".removeprefix(".")
