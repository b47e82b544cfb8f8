"""Turns an FX graph of ATen ops into the importer's graph, and says how a call's values meet that graph's."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import fx

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import Place
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.strides import Layout
from cinn_xdsl.base.trees import leaves, mapped
from cinn_xdsl.frontends.aten import memory
from cinn_xdsl.frontends.aten.aliases import shared_with_objects
from cinn_xdsl.frontends.aten.effects import has_effects, is_random, may_be_token
from cinn_xdsl.frontends.aten.examples import Examples, is_strided
from cinn_xdsl.frontends.aten.extents import SYMBOLIC, Extents, Formula, Source
from cinn_xdsl.frontends.aten.nodes import NAMED_CONSTANTS, AtenNode, names_read
from cinn_xdsl.frontends.aten.values import Number, Object, Tensor
from cinn_xdsl.frontends.importer import Graph, Input, Node

_PLAIN = type(None), bool, int, float, str, torch.device, *NAMED_CONSTANTS
_NUMBERS = {torch.SymInt: DType.i64, torch.SymFloat: DType.f64, torch.SymBool: DType.bool}
_FRAME = re.compile(r'File "(.*)", line (\d+)')


class Feed(NamedTuple):
    """How a call makes an input of the graph.

    | kind | the input is |
    | --- | --- |
    | `object` | the argument at `position` |
    | `array` | that tensor's elements, in the order of memory |
    | `span` | all of the memory from its first element to its last |
    | `number` | the value of `formula`, with rank 0 |
    | `python` | that value as it is |
    | `extent` | an empty array, whose length is that value |
    """

    kind: str
    position: int = 0
    formula: Formula | None = None


@dataclass(frozen=True)
class Reading:
    graph: Graph
    device: torch.device
    extents: Extents
    held: Sequence[Any]
    """The graph's own tensors and other objects. Their positions follow those of the arguments."""
    arguments: dict[int, Tensor]
    """By position."""
    feeds: dict[str, Feed]
    results: Sequence[Any]
    """Trees like a node's arguments. Each `Object`, and each root without one, is an input or an output."""
    ops: int


def read_graph(module: fx.GraphModule) -> Reading:
    return _Reader(module).read()


def stored_name(tensor: Tensor) -> str:
    """That of the graph's input or output which holds a root's elements."""
    return f"{tensor.name}.data"


class _Reader:
    def __init__(self, module: fx.GraphModule) -> None:
        self._module = module
        examples = [leaf for node in module.graph.nodes for leaf in leaves(node.meta.get("val"))]
        devices = (example.device for example in examples if isinstance(example, torch.Tensor))
        self._device = next((device for device in devices if device.type == "cuda"), torch.device("cpu"))
        self._placeholders = module.graph.find_nodes(op="placeholder")
        self._extents = Extents()
        self._examples = Examples(self._extents, self._device, shared_with_objects(module.graph))
        self._values: dict[fx.Node, Any] = {}
        self._inputs: list[Input] = []
        self._feeds: dict[str, Feed] = {}
        self._nodes: list[Node] = []
        self._held: list[Any] = []
        self._arguments: dict[int, Tensor] = {}
        self._numbers: dict[fx.Node, Number] = {}
        self._stored: set[Tensor] = set()

    def read(self) -> Reading:
        self._take_numbers()
        for position, node in enumerate(self._placeholders):
            example = None if may_be_token(node) else node.meta.get("val")
            self._values[node] = self._input(node.name, example, position)
        for node in self._module.graph.nodes:
            if node.op == "get_attr":
                value = operator.attrgetter(str(node.target))(self._module)
                self._values[node] = self._input(node.name, node.meta.get("val", value), self._hold(value))
            elif node.op == "call_function" and not self._is_mere_number(node):
                self._values[node] = self._call(node)
        results = self._argument(self._module.graph.output_node().args[0])
        outputs = list(dict.fromkeys(filter(None, map(self._output, leaves(results)))))
        for symbol, formula in self._extents.given.items():
            self._feed(Input(symbol, DType.bool, [Expr.of(symbol), 0]), Feed("extent", formula=formula))
        graph = Graph(
            "torch", self._inputs, {}, self._nodes, outputs, "graph", guarantees=self._extents.guarantees
        )
        ops = sum(isinstance(node, AtenNode) for node in self._nodes)
        return Reading(
            graph, self._device, self._extents, self._held, self._arguments, self._feeds, results, ops
        )

    def _take_numbers(self) -> None:
        """Whole symbols come first, since the other expressions mostly follow from them."""
        numbers: list[tuple[Any, Source]] = []
        examples = [node.meta.get("val") for node in self._placeholders]
        for method in ("size", "stride"):
            for position, example in enumerate(examples):
                if is_strided(example):
                    values = getattr(example, method)()
                    numbers += ((value, Source(position, method, axis)) for axis, value in enumerate(values))
        numbers += ((example, Source(position)) for position, example in enumerate(examples))
        symbolic = [number for number in numbers if isinstance(number[0], SYMBOLIC)]
        for value, source in sorted(symbolic, key=lambda number: not number[0].node.expr.is_Symbol):
            self._extents.take(value, source)

    def _input(self, name: str, example: Any, position: int) -> Tensor | Object:
        whole = self._object(name, Feed("object", position))
        if not isinstance(tensor := self._examples.tensor(name, example), Tensor):
            return whole
        ranges = Ranges().assuming(self._extents.guarantees)
        is_span = not tensor.is_dense and memory.is_nested(tensor.layout, ranges)
        shape = [memory.span(tensor.layout)] if is_span else tensor.stored_type.shape
        self._feed(
            Input(stored_name(tensor), tensor.dtype, shape), Feed("span" if is_span else "array", position)
        )
        self._internal(
            "memory.strided" if is_span else "memory.load", stored_name(tensor), name, tensor.layout
        )
        if not self._examples.is_plain(tensor):
            tensor = replace(tensor, object=whole)
        self._arguments[position] = tensor
        return tensor

    def _output(self, value: Any) -> str | None:
        """The name of the graph's output that a result needs. An argument needs none."""
        if isinstance(value, Tensor):
            value = value.root.object or value.root
        if isinstance(value, Object):
            return None if value.name in self._feeds else value.name
        if not isinstance(value, Tensor) or stored_name(value) in self._feeds:
            return None
        if value not in self._stored:
            self._internal("memory.store", value.name, stored_name(value), value.layout)
            self._stored.add(value)
        return stored_name(value)

    def _call(self, node: fx.Node) -> Any:
        target: Any = node.target
        example = node.meta.get("val")
        args, kwargs = self._argument(node.args), self._argument(node.kwargs)
        if target is operator.getitem and isinstance(args[0], list | tuple):
            return args[0][args[1]]
        is_op = isinstance(target, torch._ops.OpOverload)
        operands = [leaf for leaf in leaves([args, kwargs]) if isinstance(leaf, Tensor)]
        finds = sum(map(self._examples.find_extents, leaves(example))) > 0
        obstacles = [
            None if is_op else "it is no ATen op",
            "random ops stay with PyTorch, in their order" if is_random(node) else None,
            "the shape of its result depends on data" if finds else None,
        ]
        results: list[Tensor | Object | None] = []

        def result(leaf: Any) -> Tensor | Object | None:
            made = None
            if leaf is not None or ("val" not in node.meta and (not is_op or target._schema.returns)):
                name = node.name if leaf is example else f"{node.name}.{len(results)}"
                made, obstacle = self._examples.result(name, leaf, operands, target)
                obstacles.append(obstacle)
            results.append(made)
            return made

        value = mapped(result, example)
        objects = [each.object for each in results if isinstance(each, Tensor) and each.object]
        named = _by_schema(target, args, kwargs) if is_op else {}
        callee = None if is_op else self._object(f"{node.name}.callee", Feed("object", self._hold(target)))
        if target is torch.ops.aten.as_strided.default and isinstance(value, Tensor) and value.viewed:
            named = {"self": value.viewed, "viewed": value.viewed.layout, "view": value.layout}
            obstacles.append(None if value.viewed.is_dense else "the tensor that it views is not dense")
        self._nodes.append(
            AtenNode(
                op=str(target) if is_op else _name_of(node),
                name=node.name,
                inputs=names_read([callee, args, kwargs, named]),
                outputs=[None if each is None else each.name for each in (*results, *objects)],
                place=_place_of(node),
                has_effects=finds or has_effects(node),
                callee=callee,
                args=args,
                kwargs=kwargs,
                named=named,
                results=results,
                device=str(self._device),
                hint=self._extents.hint,
                obstacle=next(filter(None, obstacles), None),
                unread=() if finds else _unread(node),
                origin=str(node.meta.get("original_aten") or target),
            )
        )
        return value

    def _is_mere_number(self, node: fx.Node) -> bool:
        """Whether it only computes a number that its readers can have without it."""
        example = node.meta.get("val")
        if not isinstance(example, SYMBOLIC) or has_effects(node):
            return False
        return self._extents.of(example) is not None or self._extents.formula(example) is not None

    def _argument(self, tree: Any) -> Any:
        def convert(leaf: Any) -> Any:
            if isinstance(leaf, fx.Node):
                number = self._number(leaf) if isinstance(leaf.meta.get("val"), SYMBOLIC) else None
                return self._values[leaf] if number is None else number
            if isinstance(leaf, _PLAIN):
                return leaf
            return self._object(f"held.{len(self._held)}", Feed("object", self._hold(leaf)))

        return mapped(convert, tree)

    def _number(self, node: fx.Node) -> Any:
        """A symbolic number as an expression, a constant or an input, unless it depends on data."""
        example = node.meta["val"]
        if (extent := self._extents.of(example)) is not None:
            return extent
        if (formula := self._extents.formula(example)) is None:
            return None
        if not formula.expression.free_symbols:
            return formula([])
        if node not in self._numbers:
            name = f"{node.name}.number"
            self._feed(Input(name, _NUMBERS[type(example)], ()), Feed("number", formula=formula))
            self._numbers[node] = Number(name, self._object(name, Feed("python", formula=formula)))
        return self._numbers[node]

    def _hold(self, value: Any) -> int:
        self._held.append(value)
        return len(self._placeholders) + len(self._held) - 1

    def _object(self, stem: str, feed: Feed) -> Object:
        self._feed(Input(name := f"{stem}.object", DType.bool, (), is_opaque=True), feed)
        return Object(name)

    def _feed(self, input: Input, feed: Feed) -> None:
        self._inputs.append(input)
        self._feeds[input.name] = feed

    def _internal(self, op: str, source: str, name: str, layout: Layout) -> None:
        self._nodes.append(Node(op, name, [source], [name], {"layout": layout}, is_internal=True))


def _by_schema(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """PyTorch lets one number stand for a list of a fixed length."""
    named = {}
    for position, argument in enumerate(op._schema.arguments):
        value = args[position] if position < len(args) else kwargs.get(argument.name, argument.default_value)
        named[argument.name] = [value] * argument.N if argument.N and isinstance(value, int | Expr) else value
    return named


def _unread(node: fx.Node) -> set[int]:
    example = node.meta.get("val")
    if not isinstance(example, list | tuple) or len(leaves(example)) != len(example):
        return set()
    if any(user.target is not operator.getitem or type(user.args[1]) is not int for user in node.users):
        return set()
    read: list[Any] = [user.args[1] for user in node.users if user.users]
    return set(range(len(example))) - {position % len(example) for position in read}


def _name_of(node: fx.Node) -> str:
    if (target := node.target) is torch.ops.higher_order.with_effects:
        return str(node.args[1])
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"higher_order.{target.__name__}"
    return f"{getattr(target, '__module__', '').lstrip('_')}.{getattr(target, '__name__', target)}"


def _place_of(node: fx.Node) -> Place | None:
    """The innermost line outside PyTorch, if there is one."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(f"{torch.__path__[0]}/")] or frames
    return Place(own[-1][0], int(own[-1][1])) if own else None
