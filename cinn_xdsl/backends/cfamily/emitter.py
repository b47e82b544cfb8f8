"""The primitives of elementwise operations, as scalar C that leaves nothing undefined."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import ClassVar, Self

import numpy as np

from cinn_xdsl.backends.cfamily import syntax
from cinn_xdsl.backends.cfamily.body import INDENT, Body, Node, Statement, write
from cinn_xdsl.backends.elements.emitter import Binary, Comparison, Emitter, Unary, Value, Values, at_most
from cinn_xdsl.base.dtypes import DType

OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%"},
    **{"and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>"},
}
_LOGICAL_OPERATORS = {"and": "&&", "or": "||", "xor": "!="}
# C defines an overflow of these only for unsigned types that are not promoted to int.
WRAPPING = frozenset({"add", "sub", "mul", "shl"})
PARAMETER_NAMES = "xyz"
_WORDS_PER_LINE = 4


class ScalarEmitter(Emitter):
    """Collects one function, or one expression. The handle of a value is a `Node`.

    A subclass adds what its language spells in its own way: bit casts, halves, popcount and mulhi.
    """

    has_masks = has_shortcuts = False
    types: ClassVar[Mapping[DType, str]]
    inline: ClassVar[str]
    """The qualifiers of a function."""
    out_of_line: ClassVar[str]
    """Those of one that is seldom called."""
    read_only: ClassVar[str]
    """Those of a table."""

    def __init__(self, definitions: dict[str, str], body: Body) -> None:
        self.definitions, self.body = definitions, body
        self.parameters: list[Node] = []
        self._declarations: list[str] = []
        self._converted_from: dict[Node, Value] = {}

    @abstractmethod
    def another(self) -> Self:
        """The emitter of a new function in the same module."""

    @abstractmethod
    def not_finite(self, number: float, dtype: DType) -> str:
        """An expression for an infinity or a NaN, which have no literals."""

    def held(self, dtype: DType) -> DType:
        """The type in which a function takes and gives `dtype`."""
        return dtype.accumulator

    # Functions

    def parameter(self, dtype: DType, name: str = "", *, by_reference: bool = False) -> Value:
        """The next parameter, which has the register type, as a value of `dtype`."""
        held, name = self.held(dtype), name or PARAMETER_NAMES[len(self.parameters)]
        self.parameters.append(Node(self.types[held], lambda: name))
        self._declarations.append(f"{self.types[held]}{'&' * by_reference} {name}")
        return Value(self, held, self.parameters[-1]).to(dtype.accumulator)

    def to_register(self, x: Value) -> Node:
        node: Node = x.to(self.held(x.dtype)).handle
        return node

    def define(self, name: str, result: Node | None, qualifiers: str = "") -> None:
        """Add all that was emitted to the definitions, as a function."""
        ending = [Statement("return {}", [result])] if result else []
        returned, parameters = result.type_name if result else "void", ", ".join(self._declarations)
        head = f"{qualifiers or self.inline} {returned} {name}({parameters})"
        self.definitions[name] = "\n".join([f"{head} {{", *write([*self.body.block, *ending]), "}"])

    # Primitives

    def constant(self, number: float, dtype: DType) -> Value:
        if dtype.kind == "f":
            number = float(dtype.numpy.type(number))
        elif dtype is DType.bool:
            number = int(number) & 1
        else:
            lowest = int(np.iinfo(dtype.numpy).min)
            number = (int(number) - lowest) % (1 << 8 * dtype.bytes) + lowest
        is_finite = math.isfinite(number)
        text = syntax.literal(number, dtype, self.types) if is_finite else self.not_finite(number, dtype)
        return Value(self, dtype, self.body.leaf(self.types[dtype], text), number)

    def unary(self, operation: Unary, x: Value) -> Value:
        if operation == "neg":
            return self._emit(x.dtype, syntax.prefix, "-", x)
        return self._math("fabs" if operation == "abs" else operation, x)

    def binary(self, operation: Binary, x: Value, y: Value) -> Value:
        assert x.dtype is y.dtype, f"{operation} of {x.dtype} and {y.dtype}"
        dtype = x.dtype
        if dtype is DType.bool:
            if operation == "xor" and y.known:
                return self._emit(dtype, syntax.prefix, "!", x)
            return self._emit(dtype, syntax.infix, _LOGICAL_OPERATORS[operation], x, y)
        if dtype.kind == "f":
            return self._emit(dtype, syntax.infix, OPERATORS[operation], x, y)
        if operation in WRAPPING:
            working = DType.u64 if x.width == 64 else DType.u32
            x, y = x.to(working), y.to(working)
        else:
            working = DType.i32 if x.width < 32 else dtype
        if operation in ("shl", "shr") and y.known is not None:
            y = y.to(DType.i32)
        return self._emit(working, syntax.infix, OPERATORS[operation], *map(_promoted, (x, y))).to(dtype)

    def fused_multiply_add(self, x: Value, y: Value, z: Value) -> Value:
        return self._math("fma", x, y, z)

    def compare(self, comparison: Comparison, x: Value, y: Value) -> Value:
        if x.dtype.kind == "u" and comparison == "<" and y.known == 0:
            # The compiler would warn that it is pointless.
            return self.constant(False, DType.bool)
        return self._emit(DType.bool, syntax.infix, comparison, _promoted(x), _promoted(y))

    def select(self, condition: Value, x: Value, y: Value) -> Value:
        return self._emit(x.dtype, _conditional, "", condition, x, y)

    def convert(self, x: Value, dtype: DType) -> Value:
        between_integers = "f" not in (x.dtype.kind, dtype.kind)
        if between_integers and x.known is not None:
            return self.constant(x.known, dtype)
        if between_integers and x.handle in self._converted_from and dtype.bytes <= x.dtype.bytes:
            # The earlier conversion kept all the bits that this one does.
            return self._converted_from[x.handle].to(dtype)
        result = self._emit(dtype, syntax.prefix, f"({self.types[dtype]})", x)
        if between_integers:
            self._converted_from[result.handle] = x
        return result

    def reinterpret(self, x: Value, dtype: DType) -> Value:
        if "f" not in (x.dtype.kind, dtype.kind):
            return x.to(dtype)
        if x.known is not None and dtype.kind != "f":
            return self.constant(x.dtype.numpy.type(x.known).view(dtype.numpy).item(), dtype)
        return self._bit_cast(x, dtype)

    @abstractmethod
    def _bit_cast(self, x: Value, dtype: DType) -> Value:
        """To or from a float."""

    def lookup(self, name: str, table: Sequence[int], index: Value) -> Value:
        name, entries = f"{name}_{DType.u64}", [f"0x{word:016X}," for word in table]
        rows = (" ".join(entries[n : n + _WORDS_PER_LINE]) for n in range(0, len(entries), _WORDS_PER_LINE))
        head = f"{self.read_only} {self.types[DType.u64]} {name}[] = {{"
        self.definitions[name] = "\n".join([head, *(INDENT + row for row in rows), "};"])
        # An index may come from the bits of a NaN, and a GPU makes no promise about those.
        return self._emit(DType.u64, syntax.subscript, name, at_most(index, len(table) - 1))

    def call(self, name: str, formula: Callable[..., Value], operands: Values) -> Value:
        return self.outlined(f"{name}_{operands[0].dtype}", formula, operands, operands[0].dtype)

    def outlined(self, name: str, formula: Callable[..., Value], operands: Values, result: DType) -> Value:
        """`formula(*operands)`, as a call of the function `name`."""
        if name not in self.definitions:
            inner = self.another()
            inner.define(name, inner.to_register(formula(*(inner.parameter(x.dtype) for x in operands))))
        return self._call(self.held(result), name, *(x.to(self.held(x.dtype)) for x in operands)).to(result)

    def loop(self, state: Values, condition: Callable[..., Value], step: Callable[..., Values]) -> Values:
        variables = [self._declare(value) for value in state]
        # Its block is dropped, so no part of the condition gets a name, and all is evaluated each time.
        with self.body.scope():
            active = condition(*variables)
        self._update("while", active, variables, lambda: step(*variables))
        return variables

    def shortcut(self, rare: Value, usual: Values, general: Callable[[], Values]) -> Values:
        variables = [self._declare(value) for value in usual]
        self._update("if", rare, variables, general)
        return variables

    def patch_lanes(
        self, rare: Value, usual: Values, routine: Callable[..., Values], operands: Values
    ) -> Values:
        return self.shortcut(
            rare, usual, lambda: self.members(self.body.add(self.record(routine, operands, usual)), usual)
        )

    def record(self, routine: Callable[..., Values], operands: Values, like: Values) -> Node:
        """A call of `routine`. It gives a struct, because pointers would give the caller a stack frame."""
        stem, dtype = routine.__name__.lstrip("_"), operands[0].dtype
        name, record = f"{stem}_{dtype}", f"{stem}_results_{dtype}"
        if name not in self.definitions:
            fields = " ".join(f"{self.types[value.dtype]} r{n};" for n, value in enumerate(like))
            self.definitions[record] = self._struct(record, fields)
            inner = self.another()
            results = [value.handle for value in routine(*(inner.parameter(x.dtype) for x in operands))]
            inner.define(name, Node(record, partial(self.struct_of, record), results), self.out_of_line)
        return Node(record, partial(syntax.call, name), [self.to_register(x) for x in operands])

    def members(self, record: Node, like: Values) -> Values:
        return [
            Value(self, value.dtype, Node(self.types[value.dtype], partial(_member, f"r{n}"), [record]))
            for n, value in enumerate(like)
        ]

    @abstractmethod
    def _struct(self, name: str, fields: str) -> str:
        """The definition of the type `name`."""

    @abstractmethod
    def struct_of(self, name: str, *fields: str) -> str:
        """A value of that type."""

    # Building blocks

    def _emit(self, dtype: DType, form: Callable[..., str], symbol: str, *operands: Value) -> Value:
        node = self.body.node(self.types[dtype], form, symbol, *(x.handle for x in operands))
        return Value(self, dtype, node)

    def _call(self, dtype: DType, function: str, *operands: Value) -> Value:
        return self._emit(dtype, syntax.call, function, *operands)

    def _math(self, name: str, *operands: Value) -> Value:
        dtype = operands[0].dtype
        return self._call(dtype, f"{name}f" if dtype is DType.f32 else name, *operands)

    def _declare(self, first: Value) -> Value:
        return Value(self, first.dtype, self.body.declare(self.types[first.dtype], first.handle))

    def _update(self, keyword: str, condition: Value, variables: Values, new: Callable[[], Values]) -> None:
        """An `if` or a `while` whose body gives the variables new values."""
        with self.body.nested(f"{keyword} ({{}})", condition.handle):
            self.body.assign([variable.handle for variable in variables], [value.handle for value in new()])


def _promoted(x: Value) -> Value:
    """C promotes a small integer to int anyway, so a literal of one needs no cast."""
    return x.to(DType.i32) if x.known is not None and x.dtype.kind in "iu" and x.width < 32 else x


def _conditional(_: str, condition: str, x: str, y: str) -> str:
    return syntax.conditional(condition, x, y)


def _member(name: str, record: str) -> str:
    return f"{syntax.grouped(record, syntax.Precedence.PRIMARY)}.{name}"
