"""The builder that op mappers are given."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

import numpy as np
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base import limits
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import LONGEST_AXIS, ONE, Expr, ExprLike
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir.base import Array
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.frontends.builder import Builder, dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import Axes, Shape, as_shape
from cinn_xdsl.frontends.importer.errors import Needs, Undetermined, Unsupported, quoted
from cinn_xdsl.frontends.importer.evaluating import Evaluator, Partial, open_symbols
from cinn_xdsl.frontends.importer.scalars import Arithmetic, Opaque, Ratio
from cinn_xdsl.frontends.walking import bottom_up

SMALL_INPUT = 256
"""The most elements of an input that a model may be specialised on."""

# An input with more elements is likelier data than a shape or a flag. A compile for each value of it would be
# slower than leaving its reader to the framework.
_LARGEST_SETTING = 16
# Up to this size, a value that no input affects is replaced by what it comes to.
_LARGEST_FOLDED = 64


@dataclass
class Facts:
    """What an import has learnt of the symbols. It starts again with each, to spell every extent one way."""

    merged: dict[str, Expr] = field(default_factory=dict)
    bounds: list[tuple[list[Expr], str, str, LocationAttr | None]] = field(default_factory=list)
    """Conditions, with the message, the error and the location of their requirement."""
    stretches: dict[tuple[Expr, Expr], None] = field(default_factory=dict)
    """Each symbolic extent that is broadcast to another extent, and that one. They are taken to be equal."""


class Learnt(BaseException):
    """There is a new fact. No mapper's `except` may stop it."""


class ModelBuilder(Builder):
    """A `Builder` that can also tell what a value will be, where a shape or an axis depends on it."""

    def __init__(
        self,
        block: Block,
        names: Iterable[str],
        values: Mapping[str, Array],
        facts: Facts,
        guarantees: Sequence[Expr] | None = None,
        can_fall_back: bool = False,
    ) -> None:
        super().__init__(block.add_op)
        self.opaque_types: dict[SSAValue, Any] = {}
        """What the format knows of the opaque results of its foreign ops."""
        self.nodes = 0
        """How many have been imported, each as often as it was inlined."""
        self._can_fall_back = can_fall_back
        self._block, self._facts = block, facts
        self._names = dict(zip(block.args, names))
        self._given: dict[SSAValue, Array] = {a: values[n] for a, n in self._names.items() if n in values}
        self._sources: dict[SSAValue, frozenset[SSAValue]] = {}
        # A framework that has checked the shapes also spells them, so there is nothing to learn.
        self._is_tentative = self._is_checked = guarantees is not None
        self._axes = {
            extent.symbol: (name, axis)
            for argument, name in reversed(self._names.items())
            if not hlir.is_opaque(argument)
            for axis, extent in enumerate(shape_of(argument))
            if extent.symbol is not None
        }
        self._symbol_names = Names(self._axes)
        for symbol in sorted(self._axes):
            self.ranges = self.ranges.within(symbol, 0, LONGEST_AXIS)
        self._evaluate = Evaluator(lambda: Arithmetic(self.ranges, self._ensure), self._given)
        self._fold = Evaluator(lambda: Arithmetic(self.ranges, self.ranges.holds), {}, _LARGEST_FOLDED)
        for conditions, message, error, self.location in facts.bounds:
            super().require((c.substitute(facts.merged) for c in conditions), message, error)
        super().require(guarantees or (), "the extents are outside the ranges for which the graph was made")

    def new_symbol(self) -> Expr:
        """An extent of a foreign op's result that only running the op can tell."""
        symbol = self._symbol_names.fresh("found")
        self.ranges = self.ranges.within(symbol, 0, LONGEST_AXIS)
        return Expr.of(symbol)

    def known(self, value: SSAValue) -> Array:
        """The elements of `value`. If a call decides them, the model is compiled for each such call."""
        result = self._partial(value)
        if isinstance(result, Opaque) or result.dtype == object:
            raise self._undetermined(open_symbols(result))
        return result

    def ints(self, value: SSAValue) -> list[int]:
        """The elements as a flat list."""
        limits.LISTED_ELEMENTS.check((array := self.known(value)).size)
        return [int(number) for number in array.ravel()]

    def extents(self, value: SSAValue) -> list[Expr]:
        """The elements as a flat list of expressions, which may use the symbols."""
        if dtype_of(value).kind == "f":
            value = self.cast(value, DType.i64)
        result = self._partial(value)
        if isinstance(result, Opaque):
            raise self._undetermined(result.symbols)
        limits.LISTED_ELEMENTS.check(result.size)
        if opaque := [element.symbols for element in result.ravel() if isinstance(element, Opaque)]:
            raise self._undetermined(frozenset().union(*opaque))
        return [self.ranges.simplify(Expr.of(element)) for element in result.ravel()]

    def number(self, extent: Expr | int) -> int:
        """The value of an extent. If it is symbolic, the model is compiled for each value that calls give."""
        if (extent := self.ranges.simplify(Expr.of(extent))).const is None:
            raise self._undetermined(extent.symbols)
        return extent.const

    def insert(self, op: Operation) -> None:
        try:
            op.verify_()
        except VerifyException as error:
            op.drop_all_references()
            raise CinnValueError(str(error)) from None
        super().insert(op)

    def require(self, conditions: Iterable[Expr], message: str, error: str = "ValueError") -> None:
        whole = list(conditions)
        parts = [part for condition in whole for part in _conjuncts(condition)]
        before = self.ranges
        super().require(parts, message, error)
        # `min(n, 512) >= n` bounds n, and then that extent is just n.
        bounds = [p for p in parts if p not in whole and _is_bound(p) and not before.holds(p)]
        bounds = [bound for bound in bounds if self._is_given(bound)]
        if bounds and not self._is_tentative:
            self._facts.bounds.append((bounds, message, error, self.location))
            raise Learnt

    def agree(self, a: Expr, b: Expr, message: str) -> Expr:
        if a == b or not a.symbols or not b.symbols or a.symbols == b.symbols:
            return super().agree(a, b, message)
        if a.symbol and b.symbol and self._is_given(a, b) and not self._is_tentative:
            kept, dropped = sorted((a.symbol, b.symbol), key=self._seniority)
            renaming = {dropped: Expr.of(kept)}
            self._facts.merged = {s: e.substitute(renaming) for s, e in self._facts.merged.items()} | renaming
            raise Learnt
        self.require([a - b, b - a], message)
        return min(a, b, key=lambda extent: (len(extent.calls()), len(extent.symbols), len(str(extent))))

    def broadcast_shapes(self, *shapes: Shape) -> Shape:
        for shape, target in permutations(shapes, 2):
            self._note_stretches(shape, target)
        return super().broadcast_shapes(*shapes)

    def broadcast(self, value: SSAValue, shape: Sequence[ExprLike]) -> SSAValue:
        self._note_stretches(shape_of(value), as_shape(shape))
        return super().broadcast(value, shape)

    def squeeze(self, value: SSAValue, axes: Axes = None) -> SSAValue:
        if axes is None and not self._is_checked and not self._is_given(*shape_of(value)):
            raise Unsupported("its rank depends on the result of a foreign op")
        return super().squeeze(value, axes)

    def _note_stretches(self, shape: Shape, target: Shape) -> None:
        for a, b in zip(reversed(shape), reversed(target)):
            if a.symbols and b not in (a, ONE) and not self._stretches(a, b) and not self._is_checked:
                if not self._is_given(a, b):
                    raise Unsupported("whether it broadcasts depends on the result of a foreign op")
                self._facts.stretches[a, b] = None

    def _is_given(self, *extents: Expr) -> bool:
        """Whether the inputs' shapes decide them. Other symbols come from foreign ops or stand-ins."""
        return all(extent.symbols <= self._axes.keys() for extent in extents)

    def folded(self, value: SSAValue) -> SSAValue:
        """A constant or an extent in the place of a small value that no input's elements affect."""
        if isinstance(value.owner, hlir.ConstantOp | hlir.ExtentOp) or self._inputs_behind(value):
            return value
        if isinstance(result := self._fold(value), Opaque):
            return value
        if result.dtype != object:
            return self.constant(result, dtype_of(value))
        if result.size == 1 and isinstance(element := result.ravel()[0], Expr | Ratio):
            if isinstance(element, Ratio) and element.denominator != 1:
                return value
            extent = element.numerator if isinstance(element, Ratio) else element
            return self.reshape(self.extent(extent, dtype_of(value)), shape_of(value))
        return value

    @contextmanager
    def attempt(self, *, tentative: bool = False) -> Iterator[list[Operation]]:
        """Take back what the body builds and requires, if it raises. Otherwise the list gets its ops.

        What is required of `tentative` ops, which may not be the ones that run, teaches the import nothing.
        """
        last, state = self._block.last_op, (self.ranges, set(self._required))
        was_tentative, self._is_tentative = self._is_tentative, self._is_tentative or tentative
        made: list[Operation] = []
        try:
            yield made
        except Exception:
            for op in self._ops_after(last):
                if isinstance(op, hlir.RequireOp):
                    self._block.erase_op(op)
                    self._evaluate.forget()
                    self._fold.forget()
            self.ranges, self._required = state
            raise
        finally:
            self._is_tentative = was_tentative
        made += self._ops_after(last)

    def _ops_after(self, last: Operation | None) -> list[Operation]:
        ops, op = [], self._block.first_op if last is None else last.next_op
        while op is not None:
            ops.append(op)
            op = op.next_op
        return ops

    def _seniority(self, symbol: str) -> tuple[int, int]:
        name, axis = self._axes[symbol]
        return list(self._names.values()).index(name), axis

    def _ensure(self, condition: Expr) -> bool:
        if (known := self.ranges.decide(condition)) is None:
            self.require([condition], "the model's arithmetic on these extents overflows or divides by 0")
        return known is not False

    def _inputs_behind(self, value: SSAValue) -> frozenset[SSAValue]:
        """The results of foreign ops count as inputs."""

        def is_input(value: SSAValue) -> bool:
            return isinstance(value.owner, Block | hlir.ForeignOp)

        def gather(value: SSAValue, operands: list[frozenset[SSAValue]]) -> frozenset[SSAValue]:
            return frozenset([value]) if is_input(value) else frozenset().union(*operands)

        return bottom_up(value, self._sources, gather, is_input)

    def _partial(self, value: Any) -> Partial:
        if not isinstance(value, SSAValue):
            raise CinnTypeError(f"a tensor is needed, but {'none' if value is None else 'a list'} is given")
        behind = self._inputs_behind(value).difference(self._given)
        missing = sorted((v for v in behind if isinstance(v, BlockArgument)), key=lambda a: a.index)
        if len(missing) < len(behind):
            raise Unsupported("a shape or a choice depends on the result of a foreign op")
        if any(argument not in self._names for argument in missing):
            raise CinnValueError("it depends on a node that cannot be imported")
        for argument in missing:
            type = hlir.type_of(argument)
            least = np.prod([extent.const or 1 for extent in type.shape], dtype=object)
            is_data = self._can_fall_back and (type.size.const is None or least > _LARGEST_SETTING)
            if is_data or least > SMALL_INPUT or (type.size.const is None and type.rank > 1):
                raise bulk_data(self._names[argument], type.brief)
        if missing:
            raise Undetermined.of(Needs(values=frozenset(self._names[argument] for argument in missing)))
        return self._evaluate(value)

    def _undetermined(self, symbols: frozenset[str]) -> Exception:
        if not symbols <= self._axes.keys():
            return Unsupported("it needs the value of an extent that comes from a node that is not compiled")
        if not symbols:
            return Unsupported("a shape depends on an op that cannot be evaluated while compiling")
        return Undetermined.of(Needs(extents=frozenset(self._axes[symbol] for symbol in symbols)))


def bulk_data(name: str, type: str) -> Unsupported:
    return Unsupported(
        f"a shape or a choice depends on the data of the input {quoted(name)}, which is {type}"
    )


def _conjuncts(condition: Expr) -> list[Expr]:
    """`min(a, b) >= c` as `a >= c` and `b >= c`, and likewise `max(a, b) <= c`."""
    for call in condition.calls():
        if call.kind in ("min", "max") and (parts := condition.linear_in(call)):
            slope, rest = parts
            if (slope.const or 0) * (1 if call.kind == "min" else -1) > 0:
                return [part for arg in call.args for part in _conjuncts(slope * arg + rest)]
    return [condition]


def _is_bound(condition: Expr) -> bool:
    return len(condition.symbols) == 1 and condition.stride(min(condition.symbols)) in (1, -1)
