"""Proves that no value from outside a tensor can reach a stage's result, for any sizes.

A load starts a fault for each way in which it may be out of bounds. Faults flow to the users of a value,
and each `where` or reduction adds the conditions under which it takes that value. A fault that reaches
the result with a point that satisfies all its conditions is an error, and the point is its witness.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from cinn_xdsl.base.errors import CinnError, CinnIndexError, CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.frontends.compute import nodes
from cinn_xdsl.frontends.compute.cases import Case, Cases, common
from cinn_xdsl.frontends.compute.nodes import Array, Assumption, Load, Node, Reduce, Variable, shown
from cinn_xdsl.frontends.compute.spaces import Space

# Past these, faults are merged and conditions dropped. That may refuse more, but never less.
_MAX_FAULTS = 64
_MAX_CONDITIONS = 64


class Fault(NamedTuple):
    source: Load | Assumption
    axis: int
    position: Expr
    case: Case
    """Its first condition is the one that says what is wrong."""
    is_exact: bool = True


def prove_accesses(array: Array, facts: Sequence[Expr]) -> None:
    """Raise unless the stage is safe at every size that satisfies `facts`."""
    stage = array.stage
    assert stage is not None
    # Within a stage that has elements, all its assumptions about sizes hold.
    assumed = [node.condition for node in stage.nodes if isinstance(node, Assumption) and not node.free]
    prover = _Prover(array, Space([*facts, *assumed], stage.axes))
    faults: dict[str, list[Fault]] = {}
    for node in stage.nodes:
        faults[node.key] = prover.faults_of(node, [faults[operand.key] for operand in node.operands])
    for fault in faults[stage.value.key]:
        if (error := prover.error_for(fault)) is not None:
            raise error


class _Prover:
    def __init__(self, array: Array, space: Space) -> None:
        self.array, self.space, self.cases = array, space, Cases(space)
        self.bound: dict[str, str] = {}
        """The label of each symbol that stands for an axis or a datum inside a reduction."""

    def faults_of(self, node: Node, inherited: list[list[Fault]]) -> list[Fault]:
        if nodes.is_where(node):
            in_both = set(inherited[1]).intersection(inherited[2])
            for branch, is_true in ((1, True), (2, False)):
                alone = [fault for fault in inherited[branch] if fault not in in_both]
                shared = [fault for fault in inherited[branch] if fault in in_both]
                inherited[branch] = shared + self._guarded(alone, node.operands[0], is_true)
        elif isinstance(node, Reduce):
            inside = [*self._guarded(inherited[0], node.mask, True), *inherited[1]]
            bounds = tuple(bound for axis in node.axes for bound in axis.bounds)
            inherited[:2] = [[self._closed(fault, node) for fault in self._narrowed(inside, [bounds])]]
        elif isinstance(node, Load):
            inherited.append(self._of_load(node))
        elif isinstance(node, Assumption) and node.free:
            inherited.append(self._narrowed([Fault(node, 0, node.condition, ())], [(-node.condition - 1,)]))
        faults = list(dict.fromkeys(fault for each in inherited for fault in each))
        return faults if len(faults) <= _MAX_FAULTS else _merged(faults)

    def _of_load(self, load: Load) -> list[Fault]:
        faults: list[Fault] = []
        for axis, (position, extent) in enumerate(zip(load.operands, load.array.shape)):
            if not (isinstance(position, nodes.Check) and position.error == "IndexError"):
                for case, value in self.cases.terms(position):
                    outside = [(-value - 1, *case), (value - extent, *case)]
                    faults += self._narrowed([Fault(load, axis, value, ())], outside)
        return faults

    def _guarded(self, faults: Sequence[Fault], condition: Node, is_true: bool) -> list[Fault]:
        return self._narrowed(faults, self.cases.where(condition, is_true)) if faults else []

    def _narrowed(self, faults: Iterable[Fault], cases: Sequence[Case]) -> list[Fault]:
        """Each fault in each case, without those that plainly cannot happen."""
        narrowed: list[Fault] = []
        for fault in faults:
            for case in cases:
                new = [c for c in dict.fromkeys((*case, *self.cases.bounds(case))) if c not in fault.case]
                if not self.space.is_plainly_empty(self._without_data(fault.case), self._without_data(new)):
                    every = (*fault.case, *new)
                    kept = (*every[:1], *every[1:][-_MAX_CONDITIONS:])
                    narrowed.append(fault._replace(case=kept, is_exact=fault.is_exact and kept == every))
        return narrowed

    def _data_in(self, values: Iterable[Expr]) -> list[str]:
        symbols = {symbol for value in values for symbol in value.symbols}
        return sorted(symbol for symbol in symbols if symbol in self.bound or symbol in self.cases.data)

    def _without_data(self, conditions: Iterable[Expr]) -> list[Expr]:
        return [condition for condition in conditions if not self._data_in([condition])]

    def _closed(self, fault: Fault, node: Reduce) -> Fault:
        """Rename what varies within a reduction, since the conditions around it may use the same axis."""
        data = [s for s in self._data_in(fault.case) if s in self.cases.data]
        varying = [*node.axes, *(s for s in data if self.cases.data[s].node.free.intersection(node.axes))]
        names = {symbol: f"{symbol}{node.key}" for symbol in varying}
        self.bound.update({name: self._label(symbol) for symbol, name in names.items()})
        case = tuple(condition.substitute(names) for condition in fault.case)
        return fault._replace(position=fault.position.substitute(names), case=case)

    def _label(self, symbol: str) -> str:
        if isinstance(symbol, Variable):
            return symbol.label
        datum = self.cases.data.get(symbol)
        return self.bound.get(symbol, symbol) if datum is None else _text(datum.node)

    def error_for(self, fault: Fault) -> CinnError | None:
        shape = fault.source.array.shape if isinstance(fault.source, Load) else ()
        # Mentioning a size makes the witness give it a value.
        sizes = [Expr.of(size) for extent in shape for size in sorted(extent.symbols)]
        found = self.space.find([*fault.case, *sizes], self._data_in([fault.position, *fault.case]))
        if found is None:
            return None
        point, is_certain = found
        is_certain = is_certain and fault.is_exact and fault.position.symbols <= point.keys()
        # Only a loaded value can really be anything that its dtype holds.
        is_certain = is_certain and all(self._label(symbol) != "..." for symbol in fault.position.symbols)
        witness = ", ".join(f"{label} = {value}" for label, value in _labelled(point, self._label))
        when = f" when {witness}" if witness and is_certain else ""
        if isinstance(load := fault.source, Assumption):
            doubt = "" if is_certain else "cannot rule out that "
            return CinnValueError(f"in {self.array.name}, {doubt}{load.message}{when}", place=load.place)
        name, access = load.array.name, f"{load.array.name}[{', '.join(map(_text, load.operands))}]"
        if is_certain:
            claim = f"{self.array.name} may read outside {name}, which is {load.array}: "
            claim += f"{access} reaches {fault.position.evaluate(point)} on axis {fault.axis}{when}"
        else:
            claim = (
                f"cannot prove that {access} stays within axis {fault.axis} of {name}, which is {load.array}"
            )
        extent = load.array.shape[fault.axis]
        is_empty = is_certain and extent.const is None and extent.evaluate(point) == 0
        return CinnIndexError(claim, place=load.place, hint=_hint(load, fault.axis, is_empty))


def _labelled(point: dict[str, int], label: Callable[[str], str]) -> list[tuple[str, int]]:
    """Sizes, then indices, then data."""
    sizes = [(symbol, point[symbol]) for symbol in sorted(point) if symbol.isidentifier()]
    others = [(label(symbol), value) for symbol, value in point.items() if not symbol.isidentifier()]
    return sizes + [pair for pair in others if pair[0] != "..."]


def _text(node: Node, depth: int = 2) -> str:
    while isinstance(node, nodes.Cast | nodes.Check):
        node = node.operands[0]
    if isinstance(node, Load) and depth:
        return f"{node.array.name}[{', '.join(_text(operand, depth - 1) for operand in node.operands)}]"
    return shown(node.expr) if isinstance(node, nodes.Index) else "..."


def _hint(load: Load, axis: int, is_empty: bool) -> str:
    position, extent = load.operands[axis], f"{load.array.name}.shape[{axis}]"
    if isinstance(position, nodes.Index) and (position.expr.const or 0) < 0:
        return f"an index does not count from the end: write {extent} - {-position.expr}"
    if isinstance(position, nodes.Index):
        hint = "guard the access with lang.where, or clamp the index with lang.clip"
    else:
        hint = "clamp the index with lang.clip, guard it with lang.where, or check it with lang.checked"
    if is_empty:
        return f"{hint}; if the axis is never empty, give lang.lower require=[{extent} >= 1]"
    return hint + (
        "; to rule out some sizes, give lang.lower require=" * bool(load.array.shape[axis].symbols)
    )


def _merged(faults: Sequence[Fault]) -> list[Fault]:
    """One fault for each thing that may be wrong, with the conditions that all its cases share."""
    groups: dict[object, list[Fault]] = {}
    for fault in faults:
        groups.setdefault((fault.source, fault.axis, fault.case[:1]), []).append(fault)
    return [
        first._replace(case=common([first.case, *(other.case for other in others)]), is_exact=False)
        if others
        else first
        for first, *others in groups.values()
    ]
