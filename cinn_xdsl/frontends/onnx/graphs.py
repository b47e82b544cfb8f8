"""Turns ONNX's graphs and functions into the importer's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    OperatorSetIdProto,
    TensorProto,
    TypeProto,
    ValueInfoProto,
    defs,
)

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.selection import Selection
from cinn_xdsl.frontends.importer import Graph, Input, MappedNode, ModelBuilder, Node, Stored, Unsupported
from cinn_xdsl.frontends.importer.errors import place_in, printable, quoted
from cinn_xdsl.frontends.importer.graph import Constant
from cinn_xdsl.frontends.importer.obstacles import FALLBACK_HINT
from cinn_xdsl.frontends.onnx.schemas import Schema, check_opset, schema_of
from cinn_xdsl.frontends.onnx.tensors import (
    CODES,
    DTYPES,
    TensorReader,
    as_array,
    domain_of,
    dtype_named,
    text,
)

FunctionKey = tuple[str, str, str]
"""A function's domain, name and overload."""

# ONNX Runtime has these in every opset, and its optimiser writes the first into older models.
_EARLY_IN_ONNX_RUNTIME = "LayerNormalization", "MeanVarianceNormalization", "ThresholdedRelu"


@dataclass(frozen=True)
class Outer:
    """What a foreign node needs to know of the outermost graph, by the names of its values."""

    read: set[str] = field(default_factory=set)
    """Those that a node reads."""
    outputs: set[str] = field(default_factory=set)
    codes: dict[str, int] = field(default_factory=dict)
    """The declared dtypes."""
    ranks: dict[str, int] = field(default_factory=dict)
    """The declared ranks."""
    opaque_inputs: dict[str, TypeProto] = field(default_factory=dict)
    unheld: dict[str, TensorProto] = field(default_factory=dict)
    """The initializers of dtypes that we lack."""
    refusals: list[Unsupported] = field(default_factory=list)
    """What keeps the model from being imported without ONNX Runtime."""


@dataclass(frozen=True)
class Context:
    """What the nodes of one graph or function body have in common."""

    tensors: TensorReader
    functions: Mapping[FunctionKey, FunctionProto]
    opsets: Mapping[str, int] = field(default_factory=dict)
    bindings: Mapping[str, AttributeProto] = field(default_factory=dict)
    """The attributes of the call whose body this is."""
    callers: tuple[FunctionKey, ...] = ()
    outer: Outer = field(default_factory=Outer)

    def importing(self, opsets: Iterable[OperatorSetIdProto]) -> Context:
        return replace(self, opsets={**self.opsets, **{domain_of(o.domain): o.version for o in opsets}})

    def model(self, proto: GraphProto) -> Graph:
        graph = self.graph(proto)
        inputs = [self._input(info) for info in proto.input if text(info.name) not in graph.constants]
        typed = (
            info for info in (*proto.value_info, *proto.output) if info.type.tensor_type.elem_type in DTYPES
        )
        declared = {text(info.name): self._input(info) for info in typed}
        self._describe(proto, graph, declared)
        refusal = next(iter(self.outer.refusals), None)
        return replace(graph, inputs=inputs, parameters=(), declared=declared, refusal=refusal)

    def _describe(self, proto: GraphProto, graph: Graph, declared: Mapping[str, Input]) -> None:
        outer = self.outer
        outer.read.update(name for node in graph.nodes for name in node.reads)
        outer.outputs.update(graph.outputs)
        outer.codes.update((name, CODES[type.dtype]) for name, type in declared.items())
        outer.ranks.update((name, len(t.shape)) for name, t in declared.items() if t.shape is not None)
        outer.unheld.update(
            (text(t.name), deepcopy(t)) for t in proto.initializer if t.data_type not in DTYPES
        )

    def graph(self, proto: GraphProto) -> Graph:
        constants: dict[str, Constant] = {}

        def define(name: str, constant: Constant) -> None:
            if constants.setdefault(name, constant) is not constant:
                raise self._error(f"two initializers are called {quoted(name)}")

        for tensor in proto.initializer:
            define(text(tensor.name), self.tensors.dense(tensor))
        for sparse in proto.sparse_initializer:
            define(text(sparse.values.name), self.tensors.sparse(sparse))
        inputs = [name for info in proto.input if (name := text(info.name)) not in constants]
        return self._assemble(inputs, constants, proto.node, [text(info.name) for info in proto.output])

    def function(self, proto: FunctionProto, outputs: int) -> Graph:
        return self._assemble([*map(text, proto.input)], {}, proto.node, [*map(text, proto.output[:outputs])])

    def _assemble(
        self,
        inputs: list[str],
        constants: dict[str, Constant],
        protos: Iterable[NodeProto],
        outputs: list[str],
    ) -> Graph:
        nodes = []
        for node in map(self._node, protos):
            # A large constant is a weight, wherever the exporter put it.
            value = node.attributes.get("value") if node.op == "Constant" else None
            if (
                isinstance(value, Stored)
                and len(node.writes) == 1
                and node.writes[0] not in (*constants, *inputs)
            ):
                constants[node.writes[0]] = value
            else:
                arrays = {k: as_array(v) if isinstance(v, Stored) else v for k, v in node.attributes.items()}
                nodes.append(replace(node, attributes=arrays))
        return Graph("onnx", (), constants, nodes, outputs, self.tensors.source, parameters=inputs)

    def _node(self, proto: NodeProto) -> OnnxNode:
        if any(attribute.ref_attr_name for attribute in proto.attribute):
            proto = self._bound(proto)
        domain, op = domain_of(proto.domain), text(proto.op_type)
        return OnnxNode(
            op=f"{domain}.{op}" if domain else op,
            name=text(proto.name),
            inputs=[text(name) or None for name in proto.input],
            outputs=[text(name) or None for name in proto.output],
            attributes={text(attribute.name): self._attribute(attribute) for attribute in proto.attribute},
            version=self.opsets.get(domain, 0),
            # A program may keep its graph, and a part of a ModelProto would keep all the weights in it.
            proto=proto if self.tensors.file else deepcopy(proto),
            context=self,
        )

    def _bound(self, proto: NodeProto) -> NodeProto:
        """The node with the call's attributes for its references. One that the call lacks is left out."""
        bound = NodeProto()
        bound.CopyFrom(proto)
        del bound.attribute[:]
        for attribute in proto.attribute:
            given = self.bindings.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
            if given is not None:
                bound.attribute.append(given)
                bound.attribute[-1].name = text(attribute.name)
        return bound

    def _attribute(self, proto: AttributeProto) -> Any:
        match proto.type:
            case AttributeProto.INT:
                return proto.i
            case AttributeProto.INTS:
                return list(proto.ints)
            case AttributeProto.FLOAT:
                return proto.f
            case AttributeProto.FLOATS:
                return list(proto.floats)
            case AttributeProto.STRING:
                return text(proto.s)
            case AttributeProto.STRINGS:
                return [*map(text, proto.strings)]
            case AttributeProto.TENSOR:
                return self.tensors.dense(proto.t)
            case AttributeProto.TENSORS:
                return [as_array(self.tensors.dense(tensor)) for tensor in proto.tensors]
            case AttributeProto.SPARSE_TENSOR:
                return self.tensors.sparse(proto.sparse_tensor)
            case AttributeProto.GRAPH:
                return self.graph(proto.g)
            case AttributeProto.TYPE_PROTO:
                return deepcopy(proto.tp)
        return Unsupported(f"the type of its attribute {quoted(text(proto.name))} is not supported")

    def _input(self, info: ValueInfoProto) -> Input:
        name, kind, tensor = text(info.name), info.type.WhichOneof("value"), info.type.tensor_type
        if kind is None:
            raise self._error(f"the input {quoted(name)} has no type")
        try:
            if kind != "tensor_type":
                raise Unsupported(
                    f"it is a {kind.removesuffix('_type')} value, and only tensors are supported"
                )
            dtype = dtype_named(tensor.elem_type)
        except Unsupported as refusal:
            self.outer.opaque_inputs[name] = deepcopy(info.type)
            message = f"cannot take the input {quoted(name)}: {refusal.message}"
            self.outer.refusals.append(Unsupported(message, hint=FALLBACK_HINT))
            return Input(name, DType.bool, (), is_opaque=True)
        shape = [d.dim_value if d.HasField("dim_value") else text(d.dim_param) for d in tensor.shape.dim]
        return Input(name, dtype, shape if tensor.HasField("shape") else None)

    def _error(self, message: str) -> CinnValueError:
        return CinnValueError(message, place=place_in(self.tensors.source))


@dataclass(frozen=True, eq=False, kw_only=True)
class OnnxNode(Node):
    proto: NodeProto
    context: Context

    @property
    def _key(self) -> FunctionKey:
        return domain_of(self.proto.domain), text(self.proto.op_type), text(self.proto.overload)

    @property
    def _schema(self) -> Schema | None:
        return None if self._key in self.context.functions else schema_of(*self._key[:2], self.version)

    @property
    def has_body(self) -> bool:
        return self._key in self.context.functions or bool(self._schema and self._schema.has_body)

    def refusal(self, lists: Selection) -> str | None:
        """The bodies that ONNX defines are no part of the model, and a constant is no work."""
        is_models = all(key in self.context.functions for key in self.context.callers)
        return lists.refusal(self.op) if is_models and self.op != "Constant" else None

    def foreign(self, builder: ModelBuilder, value_of: Callable[[str], Any], reason: str) -> Sequence[Any]:
        # Few models need it.
        from cinn_xdsl.frontends.onnx.foreign import ForeignWriter

        return ForeignWriter(self, builder, value_of).outputs(reason)

    def check(self, call: MappedNode) -> None:
        if not self._key[0] and self.version:
            check_opset(self.version)
        for value in self.attributes.values():
            if isinstance(value, Unsupported):
                raise Unsupported(value.message)
        if (schema := self._schema) is not None:
            schema.check_node(self.proto)
            schema.check_types(call.inputs)
        elif self._key not in self.context.functions and not self._key[0] and defs.has(self.op):
            hint = FALLBACK_HINT if self.op in _EARLY_IN_ONNX_RUNTIME else None
            raise CinnValueError(f"opset {self.version} does not have this op yet", hint=hint)

    def body(self, call: MappedNode) -> Graph | None:
        context, key = self.context, self._key
        function: FunctionProto | None
        if (function := context.functions.get(key)) is not None:
            _check_call(self.proto, function, (*context.callers, key))
            defaults = {attribute.name: attribute for attribute in function.attribute_proto}
        elif self._schema and (function := self._schema.body(self.proto, call.inputs)) is not None:
            defaults = self._schema.defaults()
        else:
            return None
        bindings = defaults | {attribute.name: attribute for attribute in self.proto.attribute}
        inner = replace(context, bindings=bindings, callers=(*context.callers, key))
        return inner.importing(function.opset_import).function(function, call.output_count)


def _check_call(node: NodeProto, function: FunctionProto, chain: Sequence[FunctionKey]) -> None:
    if chain[-1] in chain[:-1]:
        names = " -> ".join(printable(name) for _, name, _ in chain[chain.index(chain[-1]) :])
        raise CinnValueError(f"the function calls itself: {names}")
    if len(node.input) > len(function.input) or len(node.output) > len(function.output):
        raise CinnValueError(
            f"the node has {len(node.input)} inputs and {len(node.output)} outputs, "
            f"but the function has {len(function.input)} and {len(function.output)}"
        )
