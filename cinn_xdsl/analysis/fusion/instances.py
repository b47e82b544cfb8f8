"""Where each value of a group is needed, found by pushing indices from the outputs to the inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.analysis.fusion.patches import patches_among
from cinn_xdsl.analysis.fusion.variables import Index, Variables
from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.dialects import hlir

# Bounds on the recomputation within a group, which keep the IR linear in the graph.
_MAX_COPIES_PER_OP = 4
_SPARE_COPIES = 32
# Each pair of a value's instances may be tried for unification, so only the first few are partners.
_MAX_PARTNERS = 8


class Unfusable(Exception):
    """The ops cannot be one kernel. The message says why."""


@dataclass(eq=False)
class Instance:
    """One element of a value, as a function of the iteration variables."""

    value: SSAValue
    op: hlir.TensorOp | None
    """`None` for an input of the group."""
    index: Index
    guard: Index
    """Conditions, each an expression that is >= 0, without which the index may be out of range."""
    operands: list[Instance] = field(default_factory=list)
    choices: list[Index] = field(default_factory=list)
    """For concat, pad and update_slice: the conditions under which each operand but the last is taken."""
    reduced: Index = ()
    """For a reduction: its position along each reduced axis."""
    gathered: str | None = None
    """For a gather: the symbol that stands for the index that it loads."""
    same_as: Instance | None = None


class Instances:
    """`ordered` has every instance, operands first, and `outputs` has one for each non-empty output."""

    def __init__(self, members: Sequence[hlir.TensorOp], outputs: Sequence[SSAValue]) -> None:
        self.variables = Variables()
        self._members = set(members)
        self._wanted: dict[SSAValue, list[Instance]] = {}
        self._copies_left = _MAX_COPIES_PER_OP * len(members) + _SPARE_COPIES
        self.patches = patches_among(self._members, outputs)
        """The instance of such an output is an element of its update."""
        stored = (self.patches[at].update if at in self.patches else v for at, v in enumerate(outputs))
        self.outputs = {
            position: self._want(value, self.variables.span(hlir.type_of(value).shape), ())
            for position, value in enumerate(stored)
            if hlir.type_of(value).size != 0
        }
        self.ordered: list[Instance] = []
        for op in reversed(members):
            for instance in self._distinct(op.results[0]):
                self._expand(instance, op)
        for value in sorted(self._wanted, key=lambda value: -estimate(hlir.type_of(value).size)):
            self._distinct(value)
        self._join_equal_spaces()
        self._settle()

    def _want(self, value: SSAValue, index: Index, guard: Index) -> Instance:
        op = value.owner if value.owner in self._members else None
        assert op is None or isinstance(op, hlir.TensorOp)
        if guard and all(map(self.variables.ranges.contains, index, hlir.type_of(value).shape)):
            guard = ()
        instance = Instance(value, op, index, guard)
        self._wanted.setdefault(value, []).append(instance)
        return instance

    def _distinct(self, value: SSAValue) -> list[Instance]:
        """The instances of `value` that remain once all that can be made equal are."""
        kept: list[Instance] = []
        by_place: dict[tuple[Index, Index], Instance] = {}
        for instance in self._wanted.pop(value, []):
            self._update(instance)
            instance.same_as = by_place.get(place := (instance.index, instance.guard))
            for other in kept[:_MAX_PARTNERS] if instance.same_as is None else ():
                if len(other.guard) == len(instance.guard) and self._unify(other, instance):
                    instance.same_as = other
                    break
            if instance.same_as is None:
                kept.append(instance)
                by_place[place] = instance
        for instance in kept:
            self._update(instance)
        self.ordered += kept
        return kept

    def _unify(self, first: Instance, second: Instance) -> bool:
        return self.variables.unify(first.index + first.guard, second.index + second.guard)

    def _update(self, instance: Instance) -> None:
        instance.index = self.variables.resolve(instance.index)
        instance.guard = instance.guard and self.variables.resolve(instance.guard)

    def _expand(self, instance: Instance, op: hlir.TensorOp) -> None:
        self._update(instance)
        index, guard = instance.index, instance.guard
        if isinstance(op, hlir.ViewOp):
            instance.operands = [
                self._want(op.input, self.variables.factorise(op.source_index(index)), guard)
            ]
        elif isinstance(op, hlir.FoldOp):
            instance.reduced = self.variables.span(op.folded_shape, index)
            sources = op.operand_indices(index, instance.reduced)
            if isinstance(op, hlir.ConvOp):
                sources = [*map(self.variables.factorise, sources)]
            instance.operands = [self._want(value, at, guard) for value, at in zip(op.operands, sources)]
        elif isinstance(op, hlir.GatherOp):
            instance.gathered, axis = self.variables.name("at"), op.axis.data
            source = (*index[:axis], Expr.of(instance.gathered), *index[axis + 1 :])
            # An index out of range reads element 0 instead, if there is one.
            inside = self._undecided([hlir.type_of(op.input).shape[axis] - 1])
            instance.operands = [
                self._want(op.indices, index, guard),
                self._want(op.input, source, guard + inside),
            ]
        elif isinstance(op, hlir.ConcatOp):
            self._expand_concat(instance, op)
        elif isinstance(op, hlir.PadOp):
            self._expand_pad(instance, op)
        elif isinstance(op, hlir.UpdateSliceOp):
            self._expand_update(instance, op)
        elif isinstance(op, hlir.ElementwiseOp | hlir.CheckOp) or not op.operands:
            instance.operands = [self._want(operand, index, guard) for operand in op.operands]
        else:
            raise Unfusable(f"{op.name} is not a primitive: run hlir-decompose first")
        if op.operands and not isinstance(op, hlir.ViewOp):
            self._copies_left -= 1
            if self._copies_left < 0:
                raise Unfusable("too many values would be computed more than once")

    def _undecided(self, conditions: Sequence[Expr]) -> Index:
        return tuple(condition for condition in conditions if not self.variables.ranges.holds(condition))

    def _possible(self, conditions: Sequence[Expr]) -> bool:
        return all(self.variables.ranges.decide(condition) is not False for condition in conditions)

    def _expand_concat(self, instance: Instance, op: hlir.ConcatOp) -> None:
        index, axis, start = instance.index, op.axis.data, ZERO
        for piece in op.inputs:
            extent = hlir.type_of(piece).shape[axis]
            position, start = index[axis] - start, start + extent
            inside = self._undecided([position, extent - 1 - position])
            if extent != 0 and self._possible(inside):
                source = (*index[:axis], ZERO if extent == 1 else position, *index[axis + 1 :])
                instance.operands.append(self._want(piece, source, instance.guard + inside))
                instance.choices.append((extent - 1 - position,))
        del instance.choices[-1:]

    def _expand_pad(self, instance: Instance, op: hlir.PadOp) -> None:
        shape = hlir.type_of(op.input).shape
        source = tuple(position - low for position, low in zip(instance.index, op.low.data))
        inside = self._undecided([c for i, extent in zip(source, shape) for c in (i, extent - 1 - i)])
        if 0 not in shape and self._possible(inside):
            instance.operands.append(self._want(op.input, source, instance.guard + inside))
            instance.choices.append(inside)
        instance.operands.append(self._want(op.value, (), ()))

    def _expand_update(self, instance: Instance, op: hlir.UpdateSliceOp) -> None:
        source, conditions = map(self.variables.resolve, op.update_index(instance.index))
        inside = self._undecided(conditions)
        if 0 not in op.window.shape and self._possible(inside):
            instance.operands.append(self._want(op.update, source, instance.guard + inside))
            if not inside:
                return
            instance.choices.append(inside)
        instance.operands.append(self._want(op.input, instance.index, instance.guard))

    def _join_equal_spaces(self) -> None:
        """Let statements that share no value still share loops, where their shapes are equal."""
        first: dict[Index, Instance] = {}
        sources = [
            instance.operands[0] for instance in self.ordered if isinstance(instance.op, hlir.ReduceOp)
        ]
        for instance in [*sources, *self.outputs.values()]:
            self.variables.unify(
                first.setdefault(hlir.type_of(instance.value).shape, instance).index, instance.index
            )

    def _settle(self) -> None:
        self.ordered.reverse()
        self.outputs = {position: found.same_as or found for position, found in self.outputs.items()}
        for instance in self.ordered:
            self._update(instance)
            instance.operands = [operand.same_as or operand for operand in instance.operands]
            instance.choices = [self.variables.resolve(choice) for choice in instance.choices]
            instance.reduced = self.variables.resolve(instance.reduced)
