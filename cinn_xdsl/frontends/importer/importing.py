"""Makes an hlir module of a graph, by running the mapper of each node."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue

from cinn_xdsl.analysis.verification import verify_program
from cinn_xdsl.base import limits
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnError, CinnTypeError, CinnValueError, Place
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.selection import Selection
from cinn_xdsl.base.stretching import Shapes, Stretching
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.contents import whole_extents
from cinn_xdsl.dialects.hlir.base import Array
from cinn_xdsl.dialects.locations import location_of
from cinn_xdsl.dialects.module import set_names
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.dialects.sizes import check_array
from cinn_xdsl.dialects.wording import counted
from cinn_xdsl.frontends.importer.building import Facts, Learnt, ModelBuilder
from cinn_xdsl.frontends.importer.errors import (
    Undetermined,
    Unsupported,
    blame_a_users_mapper,
    place_in,
    printable,
    quoted,
)
from cinn_xdsl.frontends.importer.fallback import Fallback
from cinn_xdsl.frontends.importer.graph import Graph, Input, Node, Stored
from cinn_xdsl.frontends.importer.obstacles import FALLBACK_HINT, NO_MAPPER, Blocked, Obstacles
from cinn_xdsl.frontends.importer.registry import MappedNode, is_users, mappers_of
from cinn_xdsl.frontends.importer.sorting import live_nodes
from cinn_xdsl.frontends.importer.symbols import Symbols, input_shapes

Scope: TypeAlias = MutableMapping[str, Any]
"""By name: an SSA value, a list of them, `None`, a constant that is not built yet, or `_MISSING`."""

# The outputs of a node that could not be imported.
_MISSING = object()
# What a mapper raises when a node lacks an input or an attribute, or has one of the wrong kind.
_MALFORMED = (
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    ArithmeticError,
    AssertionError,
    StopIteration,
)


class _Inner(Exception):
    """A node of a graph within another node cannot be compiled, so the whole of that one is foreign."""


def import_graph(
    graph: Graph,
    shapes: Shapes | None = None,
    values: Mapping[str, Array] | None = None,
    fallback: Selection | None = None,
) -> tuple[ModuleOp, Stretching]:
    """The module of a graph, and what tells the calls that the graph allows but the module does not.

    `shapes` pins extents, and `values` has the inputs that decide shapes. It raises `Undetermined` if it
    needs more of either. With `fallback`, a node becomes `hlir.foreign` if it cannot be compiled, or if those
    lists keep it out.
    """
    if fallback is None and (refusal := graph.refusal):
        raise Unsupported(refusal.message, place=place_in(graph.source), hint=refusal.hint)
    facts = Facts()
    types = input_shapes(graph, {**(shapes or {}), **{name: a.shape for name, a in (values or {}).items()}})
    for input in graph.fed:
        if not input.is_opaque:
            type = hlir.TensorType.of(input.dtype, types[input.name])
            check_array(type, place_in(graph.source, input.name))
    while True:
        try:
            module = _Importer(graph, types, values or {}, facts, fallback).module()
            tensors = {input.name: types[input.name] for input in graph.fed if not input.is_opaque}
            return module, Stretching(tensors, [*facts.stretches])
        except Learnt:
            continue


class _Importer:
    def __init__(
        self,
        graph: Graph,
        shapes: Mapping[str, Sequence[Expr]],
        values: Mapping[str, Array],
        facts: Facts,
        fallback: Selection | None,
    ) -> None:
        self._graph, self._mappers = graph, mappers_of(graph.format)
        self._block = Block(
            arg_types=[
                hlir.OpaqueType()
                if input.is_opaque
                else hlir.TensorType.of(input.dtype, (e.substitute(facts.merged) for e in shapes[input.name]))
                for input in graph.fed
            ]
        )
        for argument, input in zip(self._block.args, graph.fed):
            if input.name.isascii() and input.name.isidentifier():
                argument.name_hint = input.name
        names = (input.name for input in graph.fed)
        self._builder = ModelBuilder(
            self._block, names, values, facts, graph.guarantees, fallback is not None
        )
        self._fallback = None if fallback is None else Fallback(graph, self._builder, fallback, self._value)
        self._obstacles = Obstacles()
        self._declared_symbols = Symbols()
        self._enclosing: list[Node] = []
        self._depth = 0
        self._orders: dict[Graph, list[Node]] = {}

    def module(self) -> ModuleOp:
        graph, place = self._graph, place_in(self._graph.source)
        if not graph.outputs and graph.guarantees is None:
            raise CinnValueError("the model has no outputs", place=place)
        self._builder.location = location_of(place)
        can_fall_back = graph.format == "onnx" and self._fallback is None
        try:
            results = self._inline({}, graph, self._block.args)
        except Blocked:
            raise self._obstacles.error(graph.source, can_fall_back) from None
        for name, result in zip(graph.outputs, results):
            if not isinstance(result, SSAValue):
                hint = FALLBACK_HINT if can_fall_back else None
                raise Unsupported(f"the output {quoted(name)} is not a tensor", place=place, hint=hint)
            if (declared := graph.declared.get(name)) is None or hlir.is_opaque(result):
                continue
            if declared.dtype is not (type := hlir.type_of(result)).dtype:
                message = f"the output {quoted(name)} is declared as {declared.dtype}, but is {type.brief}"
                raise CinnTypeError(message, place=place)
        self._block.add_op(ReturnOp(*results))
        self._erase_unused()
        types = [argument.type for argument in self._block.args], [result.type for result in results]
        function = FuncOp("main", types, Region(self._block))
        set_names(function, [input.name for input in graph.fed], output_names(graph))
        module = ModuleOp([function])
        module.location = function.location = location_of(place)
        verify_program(module)
        return module

    def _erase_unused(self) -> None:
        """A foreign op is also needed for its effects, or for an extent that it finds."""
        given = set(whole_extents(self._block.args))
        for op in reversed(list(self._block.ops)):
            if isinstance(op, hlir.ForeignOp):
                if (
                    op.ordered is None
                    and given.issuperset(op.result_symbols)
                    and not any(r.uses for r in op.results)
                ):
                    self._block.erase_op(op)
            elif op.results and not any(result.uses for result in op.results):
                self._block.erase_op(op)

    def _inline(self, outer: Scope, graph: Graph, arguments: Sequence[Any]) -> list[Any]:
        """The outputs of `graph`. It goes on past a node that it cannot import, to find all the others."""
        if len(arguments) != (count := len(graph.arguments)):
            raise CinnValueError(f"its graph takes {counted(count, 'input')}, not {len(arguments)}")
        own = {**graph.constants, **dict(zip(graph.arguments, arguments))}
        scope = ChainMap(own, outer) if outer else own
        if graph not in self._orders:
            self._orders[graph] = live_nodes(graph, self._graph.source, outer)
        limits.GRAPH_DEPTH.check(self._depth)
        self._builder.nodes += len(self._orders[graph]) or 1
        limits.NODES.check(self._builder.nodes, None if self._depth else place_in(graph.source))
        location, is_blocked = self._builder.location, False
        self._depth += 1
        try:
            for node in self._orders[graph]:
                try:
                    (self._probe if is_blocked else self._import)(node, scope)
                except Blocked:
                    scope.update({name: self._stand_in(graph.declared.get(name)) for name in node.writes})
                    is_blocked = True
        finally:
            self._builder.location = location
            self._depth -= 1
        if is_blocked:
            raise Blocked
        is_outermost = graph is self._graph
        value = self._fallback.operand if self._fallback and is_outermost else self._value
        return [value(name, scope) for name in graph.outputs]

    def _stand_in(self, declared: Input | None) -> Any:
        """For a value that cannot be computed. If the file gives its type, its readers can be tried."""
        if declared is None or declared.shape is None:
            return _MISSING
        shape = self._declared_symbols.shape(declared.name, declared.shape)
        return self._block.insert_arg(hlir.TensorType.of(declared.dtype, shape), len(self._block.args))

    def _probe(self, node: Node, scope: Scope) -> None:
        """The import has failed, and only looks for more obstacles. An error may be a stand-in's fault."""
        try:
            with self._builder.attempt(tentative=True):
                self._import(node, scope)
        except (CinnError, *_MALFORMED):
            raise Blocked from None

    def _value(self, name: str | Sequence[str] | None, scope: Scope) -> Any:
        if not isinstance(name, str):
            return None if name is None else [self._value(each, scope) for each in name]
        if isinstance(value := scope[name], Stored):
            value = scope[name] = self._builder.constant(value.weight, value.dtype, value.shape)
        elif isinstance(value, np.ndarray):
            value = scope[name] = self._builder.constant(value, DType.of(value.dtype))
        elif isinstance(value, Unsupported):
            raise Unsupported(value.message)
        return list(value) if isinstance(value, list) else value

    def _import(self, node: Node, scope: Scope) -> None:
        if any(scope[name] is _MISSING for name in node.reads):
            if self._fallback is None:
                self._note_unmapped(node)
            raise Blocked
        # What a function's body does is the work of the node that calls it.
        place = node.place or place_in(self._graph.source, (self._enclosing or [node])[0].label)
        self._builder.location = location_of(place)
        try:
            if self._fallback is None or node.is_internal:
                self._define(node, self._map(node, scope), scope)
            else:
                self._compile_or_leave(node, scope, self._fallback)
        except (Unsupported, Undetermined) as obstacle:
            self._obstacles.add(node, self._enclosing, obstacle, place)
            raise Blocked from None
        except CinnError as error:
            _blame(error, node, place)
            raise
        except Exception as error:
            if self._is_users(node):
                blame_a_users_mapper(error, node.op, place)
            elif isinstance(error, _MALFORMED):
                raise _malformed(error, node, scope, place) from None
            raise

    def _compile_or_leave(self, node: Node, scope: Scope, fallback: Fallback) -> None:
        failure: Exception | None = None
        mapped: Callable[[], Mapping[str, Any]] = dict
        if reason := fallback.listing(node):
            mapped = cache(partial(self._rehearse, node, scope, fallback))
        else:
            try:
                return self._compile(node, scope, fallback)
            except (Unsupported, _Inner) as refusal:
                reason = str(refusal.args[0])
            except (CinnError, *_MALFORMED) as error:
                # If the framework takes the node, it is valid, in a form that the mapper lacks.
                if isinstance(error, Undetermined) or self._depth > 1 or self._is_users(node):
                    raise
                failure = error
                reason = (
                    f"its mapper failed: {error.message if isinstance(error, CinnError) else repr(error)}"
                )
        if self._depth > 1:
            raise _Inner(f"{printable(node.op)}, within it: {reason}")
        try:
            self._define(node, fallback.outputs(node, scope, reason, mapped), scope)
        except Unsupported as refusal:
            raise failure or refusal from None

    def _compile(self, node: Node, scope: Scope, fallback: Fallback) -> None:
        fallback.check_operands(node, scope)
        location = self._builder.location
        try:
            with self._builder.attempt():
                self._define(node, self._map(node, scope), scope)
                fallback.check_results(node, scope)
        finally:
            self._builder.location = location

    def _rehearse(self, node: Node, scope: Scope, fallback: Fallback) -> Mapping[str, Any]:
        """The outputs that the node would have if it were compiled. Only what it requires will stay."""
        outputs: dict[str, Any] = {}
        if self._graph.guarantees is None and not any(isinstance(a, Graph) for a in node.attributes.values()):
            with suppress(CinnError, Blocked, _Inner, *_MALFORMED):
                self._compile(node, ChainMap(outputs, scope), fallback)
                return outputs
        return {}

    def _is_users(self, node: Node) -> bool:
        return any(is_users(self._graph.format, name) for name in node.mapper_names)

    def _map(self, node: Node, scope: Scope) -> Any:
        count = max((n for n, name in enumerate(node.outputs, 1) if name is not None), default=0)
        inputs = [self._value(name, scope) for name in node.inputs]
        attributes, inline = dict(node.attributes), partial(self._inline, scope)
        call = node.prepared(MappedNode(node.op, node.name, inputs, attributes, node.version, count, inline))
        node.check(call)
        refusal = Unsupported(NO_MAPPER)
        if names := [name for name in node.mapper_names if name in self._mappers]:
            name = min(names, key=lambda name: not is_users(self._graph.format, name))
            try:
                with self._builder.attempt():
                    return node.finished(self._builder, self._mappers[name](self._builder, call))
            except Unsupported as error:
                refusal = error
        if (body := node.body(call)) is None:
            raise refusal
        self._enclosing.append(node)
        try:
            return self._inline({}, body, [call.input(n) for n in range(len(body.arguments))])
        finally:
            self._enclosing.pop()

    def _define(self, node: Node, outputs: Any, scope: Scope) -> None:
        results = list(outputs) if isinstance(outputs, Sequence) else [outputs]
        if len(node.outputs) == 1 and not isinstance(node.outputs[0], str | None) and len(results) != 1:
            results = [results]
        for position, names in enumerate(node.outputs):
            if names is None:
                continue
            if position >= len(results):
                raise Unsupported(f"its output {position} is not computed")
            result = results[position]
            if isinstance(names, str):
                scope[names] = self._checked(result, position)
                continue
            items = result if isinstance(result, Sequence) else [result]
            if len(items) != len(names):
                raise CinnValueError(f"it has {counted(len(names), 'output')}, but computes {len(items)}")
            scope.update({name: self._checked(item, position) for name, item in zip(names, items)})

    def _checked(self, result: Any, position: int) -> Any:
        if isinstance(result, SSAValue):
            check_array(result.type)
            return self._builder.folded(result)
        if result is None:
            # It matters only if something reads it.
            return Unsupported(f"it reads an output that is not computed, at position {position} of its node")
        if not isinstance(result, list):
            raise CinnValueError(f"its mapper gives {type(result).__name__}, and not a value of the builder")
        return result

    def _note_unmapped(self, node: Node) -> None:
        if node.op not in self._mappers and not node.has_body:
            place = place_in(self._graph.source, (self._enclosing or [node])[0].label)
            self._obstacles.add(node, self._enclosing, Unsupported(NO_MAPPER), place)
        for graph in node.attributes.values():
            for inner in graph.nodes if isinstance(graph, Graph) else ():
                self._note_unmapped(inner)


def output_names(graph: Graph) -> list[str]:
    """A graph may list one output twice, and then the second gets a number."""
    names, first = Names(graph.outputs), {name: n for n, name in reversed(list(enumerate(graph.outputs)))}
    return [name if first[name] == n else names.fresh(name) for n, name in enumerate(graph.outputs)]


def _blame(error: CinnError, node: Node, place: Place) -> None:
    if error.place is None:
        error.message = f"{printable(node.op)}: {error.message}"
        error.args = (error.message,)
    error.place = error.place or place


def _malformed(error: Exception, node: Node, scope: Scope, place: Place) -> CinnValueError:
    def brief(name: Any) -> str:
        value = scope.get(name) if isinstance(name, str) else name
        return hlir.type_of(value).brief if isinstance(value, SSAValue) else "a list" if value else "none"

    cause = f"{type(error).__name__}: {printable(str(error))}"
    if isinstance(error, KeyError) and isinstance(key := error.args[0], str) and key not in node.attributes:
        cause = f"it lacks {quoted(key)}"
    attributes = ", ".join(f"{name}={value!r}" for name, value in node.attributes.items())
    return CinnValueError(
        f"this {printable(node.op)} node is malformed ({cause})",
        place=place,
        hint=f"its inputs are ({', '.join(map(brief, node.inputs))}), "
        f"and its attributes ({printable(attributes)})",
    )
