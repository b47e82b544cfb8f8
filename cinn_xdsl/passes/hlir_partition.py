"""Moves all that can be compiled into modules of its own, and leaves the host's steps in the function.

    %a = hlir.exp %x                        %a = hlir.subgraph @subgraph0(%x)
    %b = hlir.foreign ... (%a)      ->      %b = hlir.foreign ... (%a)
    %c = hlir.add %a, %b                    %c = hlir.subgraph @subgraph1(%a, %b)

An op of hlir that the lists keep out stays in the function too, and the host runs it in NumPy. So does a
loop around any of the host's steps, and its body is partitioned in the same way.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis.subgraphs import Subgraph, partition
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.selection import Selection
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.contents import exprs_of, symbols_of, whole_extents
from cinn_xdsl.dialects.hlir.loops import ops_within, variables_within
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import entry_function, stage_of
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.dialects.partitions import REASON, is_partitioned, mark_partitioned
from cinn_xdsl.dialects.retyping import adopt_tensor_types, substitute_symbols
from cinn_xdsl.passes.hlir_require_shapes import insert_requirements


@dataclass(frozen=True)
class HlirPartition(ModulePass):
    """Gather the ops that compile into the largest subgraphs that make no cycle through the other ops."""

    name = "hlir-partition"

    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        partition_module(op, Selection(self.allow or None, self.deny))


def partition_module(module: ModuleOp, selection: Selection) -> None:
    _check(module, selection)
    if is_partitioned(module):
        return
    adopt_tensor_types(module)
    function = entry_function(module)
    insert_requirements(function)
    block = function.body.block
    for op in ops_within(block):
        if _can_be_listed(type(op)) and (reason := selection.refusal(op.name)):
            op.attributes[REASON] = StringAttr(reason)
    _Rebuilder(module, function).rebuild(function.body)
    mark_partitioned(module)


def _is_for_host(op: Operation) -> bool:
    if isinstance(op, hlir.LoopOp):
        return any(map(hlir.is_opaque, op.operands)) or any(map(_is_for_host, op.body.ops))
    return isinstance(op, hlir.ForeignOp) or REASON in op.attributes


def _can_be_listed(kind: type[Operation]) -> bool:
    return issubclass(kind, hlir.PureOp) and kind is not hlir.ConstantOp


def _check(module: ModuleOp, selection: Selection) -> None:
    known = [kind.name for kind in hlir.Hlir.operations if _can_be_listed(kind)]
    for name in selection.names:
        if name not in known:
            close = get_close_matches(f"hlir.{name.removeprefix('hlir.')}", known, 1)
            hint = f"did you mean {close[0]}?" if close else "the lists take names such as hlir.exp"
            raise CinnValueError(f"there is no op `{name}` to allow or deny", hint=hint)
    ops = list(ops_within(entry_function(module).body.block))
    is_late = stage_of(module) != "hlir" or any(op.dialect_name() in ("sched", "loop") for op in ops)
    if is_late or (
        selection and (is_partitioned(module) or any(isinstance(op, hlir.FusionOp) for op in ops))
    ):
        raise CinnValueError(
            "ops can only be kept out at the hlir stage, before the module is partitioned or fused",
            place=place_of(module),
        )


def _symbols_in_order(op: Operation) -> list[str]:
    attributes = *op.result_types, *op.properties.values()
    return [symbol for each in attributes for expr in exprs_of(each) for symbol in sorted(expr.symbols)]


class _Requirements:
    """Gives out each requirement as soon as its symbols have values."""

    def __init__(self, block: Block) -> None:
        self._known: dict[str, int] = {}
        """Each symbol that has a value, with its turn."""
        self._symbols = {op: symbols_of(op) for op in block.ops if isinstance(op, hlir.RequireOp)}
        self._positions = {op: at for at, op in enumerate(self._symbols)}
        self._waiting: dict[str | None, list[hlir.RequireOp]] = defaultdict(list, {None: [*self._symbols]})
        """By a symbol that each lacks."""
        self._checked: dict[str, dict[Expr, int]] = defaultdict(dict)
        """Each bounded expression with its tightest lower bound, by the symbol that came last of its own."""

    def ready(self, symbols: Sequence[str]) -> list[hlir.RequireOp]:
        """Those that can be checked now that these symbols have values too."""
        for symbol in symbols:
            self._known.setdefault(symbol, len(self._known))
        ready = []
        for op in [op for key in (None, *symbols) for op in self._waiting.pop(key, ())]:
            if lacking := self._symbols[op].difference(self._known):
                self._waiting[min(lacking)].append(op)
                continue
            ready.append(op)
            for condition in op.conditions.data:
                self._note(condition)
        return sorted(ready, key=self._positions.__getitem__)

    def facts(self, symbols: Collection[str]) -> set[Expr]:
        """What the host has checked of just these symbols."""
        bounds = (bound for symbol in symbols for bound in self._checked[symbol].items())
        return {expr - least for expr, least in bounds if all(s in symbols for s in expr.symbols)}

    def _note(self, condition: Expr) -> None:
        """Each layer may bound an extent again, and each subgraph would repeat all of those bounds."""
        if condition.symbols:
            bounds = self._checked[max(condition.symbols, key=self._known.__getitem__)]
            least = -dict(condition.terms).get((), 0)
            bounds[condition + least] = max(least, bounds.get(condition + least, least))


class _Rebuilder:
    def __init__(self, module: ModuleOp, function: FuncOp) -> None:
        self._module, self._function = module, function
        self._values: dict[SSAValue, SSAValue] = {}
        self._requirements = _Requirements(function.body.block)
        self._names = Names(name.data for op in module.ops if (name := getattr(op, "sym_name", None)))
        self._count = 0

    def rebuild(self, body: Region) -> None:
        """That of the function, or of a loop that the host repeats."""
        old, is_outermost = body.block, body is self._function.body
        new = Block(arg_types=old.arg_types)
        for before, after in zip(old.args, new.args):
            self._values[before], after.name_hint = after, before.name_hint
        if is_outermost:
            self._check(whole_extents(old.args), new)
        for step in partition(old, _is_for_host):
            if isinstance(step, Subgraph):
                self._values.update(zip(step.outputs, self._call(step, new)))
                continue
            if isinstance(step, hlir.LoopOp):
                self.rebuild(step.body)
            new.add_op(step.clone(self._values))
            if isinstance(step, hlir.ForeignOp) and is_outermost:
                self._check(step.result_symbols, new)
        assert old.last_op is not None
        own = self._own_results(old.last_op.operands, new) if is_outermost else {}
        new.add_op(end := old.last_op.clone(self._values))
        end.operands = [own.get(at, value) for at, value in enumerate(end.operands)]
        body.erase_block(old, safe_erase=False)
        body.add_block(new)

    def _check(self, symbols: Sequence[str], block: Block) -> None:
        block.add_ops([op.clone() for op in self._requirements.ready(symbols)])

    def _own_results(self, values: Sequence[SSAValue], block: Block) -> dict[int, SSAValue]:
        """No result shares memory with an input or another, so a last subgraph copies any that may."""
        first = {value: at for at, value in reversed(list(enumerate(values)))}
        shared = {
            at: value
            for at, value in enumerate(values)
            if not hlir.is_opaque(value)
            and (isinstance(self._values[value].owner, Block | hlir.LoopOp) or first[value] != at)
        }
        copied = list(shared.values())
        return (
            dict(zip(shared, self._call(Subgraph([], list(dict.fromkeys(copied)), copied), block)))
            if copied
            else {}
        )

    def _call(self, subgraph: Subgraph, block: Block) -> Sequence[SSAValue]:
        told = whole_extents(subgraph.inputs)
        used = [s for value in subgraph.inputs for e in hlir.type_of(value).shape for s in sorted(e.symbols)]
        used += (symbol for op in subgraph.ops for inner in op.walk() for symbol in _symbols_in_order(inner))
        bound = {*told, *(name for op in subgraph.ops for name in variables_within(op))}
        carried = [symbol for symbol in dict.fromkeys(used) if symbol not in bound]
        name, self._count = self._names.fresh(f"subgraph{self._count}"), self._count + 1
        function = self._function_of(subgraph, carried)
        # Symbols are named by their position, so that equal subgraphs are equal in those too.
        renaming = {symbol: f"d{at}" for at, symbol in enumerate((*told, *carried))}
        substitute_symbols(function, renaming)
        # They tell the passes the ranges of the symbols.
        if facts := sorted((c.substitute(renaming) for c in self._requirements.facts(renaming)), key=str):
            require = hlir.RequireOp(facts, "ValueError", "the host rules out these extents")
            require.location = self._function.location
            Rewriter.insert_op(require, InsertPoint.at_start(function.body.block))
        inner = ModuleOp([function], dict(self._module.attributes), StringAttr(name))
        self._module.body.block.insert_op_before(inner, self._function)
        inputs = [self._values[value] for value in subgraph.inputs]
        call = hlir.SubgraphOp(name, inputs, [*map(Expr.of, carried)], [v.type for v in subgraph.outputs])
        inner.location = function.location = call.location = self._function.location
        for old, new in zip(subgraph.outputs, call.outputs):
            new.name_hint = old.name_hint
        block.add_op(call)
        return call.outputs

    def _function_of(self, subgraph: Subgraph, carried: Sequence[str]) -> FuncOp:
        carriers = [hlir.TensorType.of(DType.bool, [symbol, 0]) for symbol in carried]
        body = Block(arg_types=[*(value.type for value in subgraph.inputs), *carriers])
        inner: dict[SSAValue, SSAValue] = dict(zip(subgraph.inputs, body.args))
        for value, argument in zip(subgraph.inputs, body.args):
            argument.name_hint = value.name_hint
        body.add_ops([op.clone(inner) for op in subgraph.ops])
        body.add_op(ReturnOp(*(inner[value] for value in subgraph.outputs)))
        return FuncOp("main", (body.arg_types, [value.type for value in subgraph.outputs]), Region(body))
