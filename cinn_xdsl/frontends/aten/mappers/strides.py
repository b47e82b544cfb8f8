"""The nodes that the reader puts between tensors and memory, and `as_strided`."""

from __future__ import annotations

from xdsl.ir import SSAValue

from cinn_xdsl.frontends.aten import memory
from cinn_xdsl.frontends.aten.mappers.operands import maps
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, register_op_mapper


@register_op_mapper("torch", "memory.load")
def _load(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return memory.loaded(b, node.inputs[0], node.attributes["layout"].order)


@register_op_mapper("torch", "memory.store")
def _store(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return memory.stored(b, node.inputs[0], node.attributes["layout"].order)


@register_op_mapper("torch", "memory.strided")
def _strided(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return memory.strided(b, node.inputs[0], node.attributes["layout"])


@maps("as_strided.default")
def _as_strided(b: ModelBuilder, node: MappedNode) -> SSAValue:
    # The reader gives it the tensor that owns the memory, with its layout and that of the view.
    owner, owners_layout, layout = node.inputs
    return memory.strided(b, b.ravel(memory.stored(b, owner, owners_layout.order)), layout)
