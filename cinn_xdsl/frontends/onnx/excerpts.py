"""Cuts one node out of a model, as a model of its own that refers to no file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, helper

from cinn_xdsl.base.onnx_calls import graphs_of, nodes_within
from cinn_xdsl.frontends.onnx.schemas import NEWEST_OPSET, OLDEST_OPSET, schema_of
from cinn_xdsl.frontends.onnx.tensors import domain_of, text

if TYPE_CHECKING:
    from cinn_xdsl.frontends.onnx.graphs import Context

# The first that has overloads of functions.
_IR_VERSION = 10


def excerpt(
    proto: NodeProto, context: Context, names: Mapping[str, str], initializers: Mapping[str, TensorProto]
) -> ModelProto:
    """It has no inputs or outputs yet. `names` renames the node's values."""
    model = ModelProto(ir_version=_IR_VERSION)
    node = model.graph.node.add()
    node.CopyFrom(proto)
    for field in ("name", "doc_string", "metadata_props"):
        node.ClearField(field)
    for side in (node.input, node.output):
        side[:] = [names.get(text(name), "") for name in side]
    for name, tensor in initializers.items():
        model.graph.initializer.append(tensor)
        model.graph.initializer[-1].name = names[name]
    model.functions.extend(_functions_called(node, context))
    model.opset_import.extend(helper.make_opsetid(*each) for each in sorted(_opsets(model, context).items()))
    for tensor in _tensors_of(model):
        context.tensors.embed(tensor)
    return model


def _functions_called(node: NodeProto, context: Context) -> Iterable[FunctionProto]:
    called, pending = {}, [node]
    while pending:
        for each in nodes_within([pending.pop()]):
            key = domain_of(each.domain), text(each.op_type), text(each.overload)
            if key in context.functions and key not in called:
                called[key] = context.functions[key]
                pending += called[key].node
    return called.values()


def _opsets(model: ModelProto, context: Context) -> dict[str, int]:
    node, domain = model.graph.node[0], domain_of(model.graph.node[0].domain)
    opsets = {domain_of(o.domain): o.version for function in model.functions for o in function.opset_import}
    opsets.update(context.opsets)
    if model.functions or graphs_of(node):
        return opsets
    # ONNX Runtime refuses the newest opsets, even for an op that they have not changed.
    if not domain and OLDEST_OPSET <= (version := opsets.get(domain, 0)) <= NEWEST_OPSET:
        schema = schema_of(domain, text(node.op_type), version)
        return {domain: max(schema.since_version, OLDEST_OPSET) if schema else version}
    return {each: version for each, version in opsets.items() if each in ("", domain)}


def _tensors_of(model: ModelProto) -> Iterator[TensorProto]:
    nodes = list(nodes_within([*model.graph.node, *(n for f in model.functions for n in f.node)]))
    graphs: list[GraphProto] = [model.graph, *(graph for node in nodes for graph in graphs_of(node))]
    attributes = [a for node in nodes for a in node.attribute]
    attributes += (a for function in model.functions for a in function.attribute_proto)
    sparse = [tensor for graph in graphs for tensor in graph.sparse_initializer]
    for attribute in attributes:
        yield from [attribute.t] if attribute.HasField("t") else attribute.tensors
        sparse += (
            [attribute.sparse_tensor] if attribute.HasField("sparse_tensor") else attribute.sparse_tensors
        )
    yield from (tensor for graph in graphs for tensor in graph.initializer)
    yield from (part for tensor in sparse for part in (tensor.values, tensor.indices))
