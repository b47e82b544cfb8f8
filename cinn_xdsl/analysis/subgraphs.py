"""Splits a function into subgraphs that compile, and steps that the host runs between them.

An op's round is the most times that a path to it leaves compiled code for the host. A round runs its host
steps, and then all of its other ops as one subgraph. Values only flow to the same round or a later one, so
there is no cycle, and the longest path shows that no partition has fewer subgraphs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.contents import symbols_of, whole_extents

_SOURCES = hlir.ConstantOp, hlir.IotaOp, hlir.ExtentOp
# A longer chain of views is stored, so that the copies of it grow no faster than the graph.
_LONGEST_REPEATED_CHAIN = 8


@dataclass(frozen=True, eq=False)
class Subgraph:
    """Ops in their order. Constants and views cost nothing to repeat, and may be in several subgraphs."""

    ops: list[Operation]
    inputs: list[SSAValue]
    outputs: list[SSAValue]

    @property
    def internals(self) -> list[SSAValue]:
        """The values that it computes and keeps to itself."""
        outputs = set(self.outputs)
        return [value for op in self.ops for value in op.results if value not in outputs]


def partition(block: Block, is_for_host: Callable[[Operation], bool]) -> list[Subgraph | Operation]:
    """The steps, in an order in which they can run. A constant that the host reads is among them."""
    return _Rounds(block, is_for_host).steps()


class _Rounds:
    def __init__(self, block: Block, is_for_host: Callable[[Operation], bool]) -> None:
        *ops, self._end = block.ops
        self._position = {op: at for at, op in enumerate(ops) if not isinstance(op, hlir.RequireOp)}
        self._hosted = {op: None for op in self._position if is_for_host(op)}
        self._round: dict[Operation, int] = {}
        self._chains: dict[Operation, int] = {}
        """The ops that each reader repeats, with the length of the chain of such that ends in them."""
        self._place_early(set(whole_extents(block.args)))
        self._find_repeated()
        self._delay_trees()

    def steps(self) -> list[Subgraph | Operation]:
        hosted: dict[int, dict[Operation, None]] = defaultdict(dict)
        wanted: dict[int, dict[SSAValue, None]] = defaultdict(dict)

        def want(value: SSAValue) -> None:
            if (owner := self._compiled_owner(value)) is not None:
                wanted[self._round[owner]][value] = None

        for op in self._hosted:
            for value in op.operands:
                if isinstance(value.owner, hlir.ConstantOp):
                    hosted[self._round[value.owner]][value.owner] = None
                else:
                    want(value)
            hosted[self._round[op]][op] = None
        for value in self._end.operands:
            want(value)
        backwards: list[Subgraph | Operation] = []
        for number in range(max(self._round.values(), default=0), -1, -1):
            if wanted[number]:
                backwards.append(subgraph := self._subgraph(number, list(wanted[number])))
                for value in subgraph.inputs:
                    want(value)
            backwards += sorted(hosted[number], key=self._position.__getitem__, reverse=True)
        return backwards[::-1]

    def _place_early(self, given: set[str]) -> None:
        born: dict[str, int] = {}
        last_ordered = 0
        for op in self._position:
            is_hosted = op in self._hosted
            bounds = [born[s] for inner in op.walk() for s in symbols_of(inner) if s in born] if born else []
            for value in op.operands:
                if isinstance(owner := value.owner, Operation):
                    leaves = is_hosted and not (owner in self._hosted or isinstance(owner, hlir.ConstantOp))
                    bounds.append(self._round[owner] + leaves)
            self._round[op] = max(bounds, default=0)
            if is_hosted and any(isinstance(f, hlir.ForeignOp) and f.ordered is not None for f in op.walk()):
                last_ordered = self._round[op] = max(self._round[op], last_ordered)
            if isinstance(op, hlir.ForeignOp):
                for symbol in set(op.result_symbols) - given:
                    born.setdefault(symbol, self._round[op])

    def _find_repeated(self) -> None:
        """A slice of a computed tensor is not among them, since the whole would have to be stored."""
        for op in self._position:
            if op not in self._hosted and isinstance(op, (*_SOURCES, hlir.ViewOp)):
                owners = [owner for value in op.operands if (owner := self._compiled_owner(value))]
                length = 1 + max((self._chains.get(owner, 0) for owner in owners), default=0)
                if length <= _LONGEST_REPEATED_CHAIN and not (isinstance(op, hlir.SliceOp) and owners):
                    self._chains[op] = length

    def _delay_trees(self) -> None:
        """What needs only the function's inputs, such as a cast of a weight, joins its first reader."""
        trees: dict[Operation, None] = {}

        def can_follow(value: SSAValue) -> bool:
            owner = value.owner
            return isinstance(owner, Block) or (
                owner in trees and (owner in self._chains or value.get_unique_use() is not None)
            )

        for op in self._position:
            if op not in self._hosted and all(map(can_follow, op.operands)):
                trees[op] = None
        for op in reversed(trees):
            readers = (use.operation for value in op.results for use in value.uses)
            latest = (self._round[each] - (each in self._hosted) for each in readers if each is not self._end)
            self._round[op] = max(min(latest, default=0), self._round[op])

    def _subgraph(self, number: int, outputs: list[SSAValue]) -> Subgraph:
        members: set[Operation] = set()
        pending = list(outputs)
        while pending:
            owner = self._compiled_owner(pending.pop())
            if owner and owner not in members and (self._round[owner] == number or owner in self._chains):
                members.add(owner)
                pending += owner.operands
        ops = sorted(members, key=self._position.__getitem__)
        inputs = dict.fromkeys(value for op in ops for value in op.operands if value.owner not in members)
        outputs.sort(key=lambda value: self._position[self._compiled_owner(value) or self._end])
        return Subgraph(ops, list(inputs), outputs)

    def _compiled_owner(self, value: SSAValue) -> Operation | None:
        owner = value.owner
        return owner if isinstance(owner, Operation) and owner not in self._hosted else None
