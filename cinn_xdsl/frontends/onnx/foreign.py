"""Makes the `hlir.foreign` with which ONNX Runtime runs a node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import ModelProto, TensorProto, TypeProto, helper, numpy_helper
from xdsl.ir import Attribute, SSAValue

from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.onnx_calls import call_of, graphs_of, has_seed, random_nodes
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.importer import ModelBuilder, Unsupported
from cinn_xdsl.frontends.onnx.excerpts import excerpt
from cinn_xdsl.frontends.onnx.inference import Inferred, infer
from cinn_xdsl.frontends.onnx.tensors import CODES, DTYPES

if TYPE_CHECKING:
    from cinn_xdsl.frontends.onnx.graphs import OnnxNode

# A larger constant is a weight, which decides no shape.
_LARGEST_INFERRED_FROM = 1024


class ForeignWriter:
    def __init__(self, node: OnnxNode, builder: ModelBuilder, value_of: Callable[[str], Any]) -> None:
        self._node, self._builder, self._value_of = node, builder, value_of
        self._outer = node.context.outer
        self._extents: dict[Expr, str] = {}
        """The name by which shape inference knows each symbolic extent."""

    def outputs(self, reason: str) -> list[SSAValue | None]:
        """An output that nothing reads is `None`, since a kernel need not compute those."""
        node, outer = self._node, self._outer
        reads = list(dict.fromkeys(node.reads))
        wanted = [name for name in node.writes if name in outer.read or name in outer.outputs]
        names = {name: name for name in (*reads, *node.writes)}
        if not graphs_of(node.proto):
            # So equal nodes have equal calls.
            names = {
                n: f"{stem}{at}" for stem, ns in (("x", reads), ("y", node.writes)) for at, n in enumerate(ns)
            }
        unheld = {name: outer.unheld[name] for name in reads if name in outer.unheld}
        operands = {name: self._value_of(name) for name in reads if name not in unheld}
        model = excerpt(node.proto, node.context, names, unheld)
        for name, value in operands.items():
            model.graph.input.add(name=names[name], type=self._onnx_type(name, value))
        for name in wanted:
            output = model.graph.output.add(name=names[name])
            if code := outer.codes.get(name):
                output.type.tensor_type.elem_type = code
        known = {
            names[n]: t for n, value in operands.items() if (t := _tensor_of(names[n], value)) is not None
        }
        try:
            inferred = infer(model, known)
        except Unsupported as refusal:
            raise Unsupported(f"{reason}, and ONNX Runtime refuses it: {refusal.message}") from None
        types = [self._result_type(name, each) for name, each in zip(wanted, inferred)]
        op = hlir.ForeignOp(
            "onnx",
            node.op,
            list(operands.values()),
            types,
            reason=reason,
            call=_call(model, [value.type for value in operands.values()], types, inferred),
            ordered=not all(map(has_seed, random_nodes(model))),
        )
        self._builder.insert(op)
        for value, each in zip(op.outputs, inferred):
            if hlir.is_opaque(value):
                self._builder.opaque_types[value] = _with_rank(each)
        results = dict(zip(wanted, op.outputs))
        return [results.get(name) if isinstance(name, str) else None for name in node.outputs]

    def _onnx_type(self, name: str, value: SSAValue) -> TypeProto:
        if hlir.is_opaque(value):
            return self._builder.opaque_types.get(value) or self._outer.opaque_inputs[name]
        type = hlir.type_of(value)
        shape = [
            self._extents.setdefault(e, f"cinn.{len(self._extents)}") if e.const is None else e.const
            for e in type.shape
        ]
        return helper.make_tensor_type_proto(CODES[type.dtype], shape)

    def _result_type(self, name: str, inferred: Inferred) -> Attribute:
        if (dtype := DTYPES.get(inferred.type.tensor_type.elem_type)) is None:
            return hlir.OpaqueType()
        shape = self._certain_shape(name, inferred)
        if shape is None or any(extent is None for extent in shape):
            # With the types that its mapper gives, a node on a list changes nothing in those after it.
            mapped = self._value_of(name)
            if isinstance(mapped, SSAValue) and hlir.type_of(mapped).dtype is dtype:
                return hlir.type_of(mapped)
        if shape is None and (rank := self._declared_rank(name)):
            shape = [None] * rank
        if shape is None:
            return hlir.OpaqueType()
        return hlir.TensorType.of(dtype, [self._builder.new_symbol() if e is None else e for e in shape])

    def _certain_shape(self, name: str, inferred: Inferred) -> list[Expr | None] | None:
        if inferred.shape is None:
            return None
        op = self._node.op
        if op.startswith("com.microsoft.") and "Attention" in op and name != self._node.outputs[0]:
            # Inference takes a cache to be updated in place, but it may grow.
            return [None] * len(inferred.shape)
        symbolic: dict[object, Expr] = {label: extent for extent, label in self._extents.items()}
        # Some of ONNX Runtime's rules read a symbolic extent as 0.
        return [Expr.of(e) if isinstance(e, int) and e > 0 else symbolic.get(e) for e in inferred.shape]

    def _declared_rank(self, name: str) -> int:
        """Models declare wrong shapes, so only a rank is believed, and only to compile the value's readers.

        A rank of 0 is often written for an unknown one.
        """
        if name not in self._outer.read:
            return 0
        if name not in self._outer.ranks and self._node.op == "Loop":
            (body,), position = graphs_of(self._node.proto), self._node.outputs.index(name)
            if position < len(self._node.inputs) - 2:
                sides = body.input[position + 2], body.output[position + 1]
                before, after = (len(side.type.tensor_type.shape.dim) for side in sides)
                return after if before == after else 0
        return self._outer.ranks.get(name, 0)


def _tensor_of(name: str, value: SSAValue) -> TensorProto | None:
    if not isinstance(op := value.owner, hlir.ConstantOp) or (size := op.type.size.const) is None:
        return None
    if size > _LARGEST_INFERRED_FROM:
        return None
    return numpy_helper.from_array(np.array(op.reference([], {})), name)


def _with_rank(inferred: Inferred) -> TypeProto:
    if inferred.shape is None:
        return inferred.type
    return helper.make_tensor_type_proto(inferred.type.tensor_type.elem_type, [None] * len(inferred.shape))


def _call(
    model: ModelProto,
    operands: Sequence[Attribute],
    results: Sequence[Attribute],
    inferred: Sequence[Inferred],
) -> str:
    """The op has the types of its tensors, so the call keeps only those of opaque values."""
    for info, each in zip(model.graph.output, inferred):
        info.type.CopyFrom(each.type)
    for info, type in zip([*model.graph.input, *model.graph.output], [*operands, *results]):
        if not isinstance(type, hlir.OpaqueType):
            info.ClearField("type")
    return call_of(model)
