"""An ATen op as a node of the importer: what its mapper is given, and how it becomes foreign."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from xdsl.ir import Attribute, SSAValue

from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.selection import Selection
from cinn_xdsl.base.strides import Layout
from cinn_xdsl.base.trees import leaves, mapped
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.aten import memory
from cinn_xdsl.frontends.aten.values import Number, Object, Tensor
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Node, Unsupported

NAMED_CONSTANTS = torch.dtype, torch.layout, torch.memory_format
"""Those that print as their name in `torch`."""
DEVICE = "@device"
"""The attribute that says where an op runs. No argument of a schema can have this name."""
SHAPES = "@shapes"
"""The attribute that has the shape of each tensor argument in the call that is being compiled."""


@dataclass(frozen=True, eq=False, kw_only=True)
class AtenNode(Node):
    """The leaves of its arguments are `Tensor`s, `Number`s, `Object`s, expressions and Python's constants."""

    callee: Object | None
    """What to call, unless `op` names it in `torch.ops`."""
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    named: Mapping[str, Any]
    """Every argument of its schema, in order."""
    results: Sequence[Tensor | Object | None]
    device: str
    hint: Callable[[Any], int]
    """The value of one of PyTorch's sizes in the call that is being compiled."""
    obstacle: str | None
    """Why no mapper could compile it."""
    unread: Collection[int]
    """The positions of the results that nothing needs. PyTorch may give `None` for those."""
    origin: str
    """The op whose decomposition it is part of, or else its own."""

    @property
    def mapper_names(self) -> Sequence[str]:
        return self.op, self.op.rpartition(".")[0]

    def refusal(self, lists: Selection) -> str | None:
        """To allow an op is to allow its parts."""
        is_part = lists.allow is not None and not lists.refusal(self.origin)
        return (Selection(deny=lists.deny) if is_part else lists).refusal(self.op)

    def prepared(self, call: MappedNode) -> MappedNode:
        if self.obstacle is not None:
            raise Unsupported(self.obstacle)
        values = dict(zip(self.reads, call.inputs))

        def given(leaf: Any) -> Any:
            if isinstance(leaf, Tensor | Number):
                return values[leaf.name]
            return leaf.const if isinstance(leaf, Expr) and leaf.const is not None else leaf

        named = mapped(given, self.named)
        types = [result.type if isinstance(result, Tensor) else None for result in self.results]
        tensors = {name: each.example for name, each in self.named.items() if isinstance(each, Tensor)}
        shapes = {name: [*map(self.hint, example.shape)] for name, example in tensors.items()}
        attributes = {**named, DEVICE: self.device, SHAPES: shapes}
        return replace(call, inputs=list(named.values()), attributes=attributes, types=types)

    def finished(self, builder: ModelBuilder, outputs: Any) -> Any:
        """A mapper may give a wider dtype, or a shape that broadcasts to the right one."""
        values = [] if outputs is None else outputs if isinstance(outputs, Sequence) else [outputs]
        return [
            builder.broadcast(builder.cast(value, result.dtype), result.layout.sizes)
            if isinstance(value, SSAValue) and isinstance(result, Tensor)
            else value
            for value, result in zip(values, self.results)
        ]

    def foreign(self, builder: ModelBuilder, value_of: Callable[[str], Any], reason: str) -> Sequence[Any]:
        writer = _CallWriter(builder, value_of)
        results = [None if at in self.unread else result for at, result in enumerate(self.results)]
        call = {
            "device": self.device,
            **({} if self.callee is None else {"callee": writer.argument(self.callee)}),
            "args": [writer.argument(argument) for argument in self.args],
            "kwargs": {name: writer.argument(argument) for name, argument in self.kwargs.items()},
            "results": [writer.result(result) for result in results],
        }
        text = json.dumps(call, separators=(",", ":")).replace('"', "'")
        inputs, extents = list(writer.operands), list(writer.extents)
        op = hlir.ForeignOp(
            "torch",
            self.op,
            inputs,
            writer.types,
            reason=reason,
            call=text,
            extents=extents,
            ordered=self.has_effects,
        )
        builder.insert(op)
        made = iter(op.outputs)
        outputs: list[SSAValue | None] = []
        objects: list[SSAValue | None] = []
        for result, declared in zip(results, self.results):
            output: SSAValue | None = None if result is None else next(made)
            if isinstance(result, Tensor) and output is not None:
                output = memory.loaded(builder, output, result.layout.order)
            outputs.append(output)
            if isinstance(declared, Tensor) and declared.object:
                objects.append(None if result is None else next(made))
        return [*outputs, *objects]


def names_read(arguments: Any) -> list[str]:
    return list(dict.fromkeys(a.name for a in leaves(arguments) if isinstance(a, Tensor | Number | Object)))


class _CallWriter:
    """Spells a call as `runtime/foreign/aten.py` reads it, and gathers the operands and extents of its op."""

    def __init__(self, builder: ModelBuilder, value_of: Callable[[str], Any]) -> None:
        self._builder, self._value_of = builder, value_of
        self.operands: dict[SSAValue, int] = {}
        self.extents: dict[Expr, int] = {}
        self.types: list[Attribute] = []
        self._roots: dict[Tensor, dict[str, Any]] = {}

    def argument(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.argument(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.argument(list(value))}
        if isinstance(value, dict):
            return {"dict": [self.argument(list(item)) for item in value.items()]}
        if isinstance(value, Tensor):
            root = self._root(value.root)
            return root if value.viewed is None else {"view": root, **self._layout(value.layout)}
        if isinstance(value, Number):
            return self.argument(value.object)
        if isinstance(value, Object):
            return {"object": self._operand(self._value_of(value.name))}
        if isinstance(value, Expr):
            return self._extent(value)
        if isinstance(value, NAMED_CONSTANTS):
            return {"torch": str(value).removeprefix("torch.")}
        if isinstance(value, torch.device):
            return {"device": str(value)}
        return (
            {"text": value.encode().hex()} if isinstance(value, str) and not value.isidentifier() else value
        )

    def result(self, value: Tensor | Object | None) -> Any:
        if not isinstance(value, Tensor):
            self.types += [hlir.OpaqueType()] if value else []
            return value and "object"
        self.types += [value.stored_type, hlir.OpaqueType()] if value.object else [value.stored_type]
        # Its strides may need extents that only it can tell, so they are not among the op's.
        kind = "both" if value.object else "copy" if value.viewed else "array"
        return {kind: list(value.layout.order)}

    def _root(self, tensor: Tensor) -> Any:
        if tensor.object is not None:
            return self.argument(tensor.object)
        if tensor not in self._roots:
            array = memory.stored(self._builder, self._value_of(tensor.name), tensor.layout.order)
            self._roots[tensor] = {"array": self._operand(array), **self._layout(tensor.layout)}
        return self._roots[tensor]

    def _operand(self, value: SSAValue) -> int:
        return self.operands.setdefault(value, len(self.operands))

    def _extent(self, value: Expr) -> Any:
        return {"extent": self.extents.setdefault(value, len(self.extents))} if value.symbols else value.const

    def _layout(self, layout: Layout) -> dict[str, Any]:
        sizes, strides = ([*map(self._extent, part)] for part in (layout.sizes, layout.strides))
        return {
            "sizes": sizes,
            "strides": strides,
            "order": layout.order,
            "offset": self._extent(layout.offset),
        }
