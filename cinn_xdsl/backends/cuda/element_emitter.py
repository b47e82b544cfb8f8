"""The primitives of elementwise operations, as CUDA C that leaves nothing undefined."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from cinn_xdsl.backends.cuda import element_syntax as syntax
from cinn_xdsl.backends.cuda.element_body import Block, Declare, Node, Statement, count_uses, write
from cinn_xdsl.backends.cuda.element_library import FROM_FLOAT, INLINE, TO_FLOAT, Library
from cinn_xdsl.backends.cuda.element_syntax import TYPES
from cinn_xdsl.backends.elements.emitter import Binary, Comparison, Emitter, Unary, Value, Values, at_most
from cinn_xdsl.base.dtypes import DType

_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%"},
    **{"and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>"},
}
_LOGICAL_OPERATORS = {"and": "&&", "or": "||", "xor": "!="}
# C++ defines an overflow of these only for unsigned types that are not promoted to int.
_WRAPPING = frozenset({"add", "sub", "mul", "shl"})
_BIT_CASTS = {
    (DType.f32, DType.i32): "__float_as_int",
    (DType.f32, DType.u32): "__float_as_uint",
    (DType.i32, DType.f32): "__int_as_float",
    (DType.u32, DType.f32): "__uint_as_float",
    (DType.f64, DType.i64): "__double_as_longlong",
    (DType.i64, DType.f64): "__longlong_as_double",
}
_PARAMETER_NAMES = "xyz"


def register_dtype(dtype: DType) -> DType:
    """The type of a variable that holds `dtype`. Integers are signless, and so are all held as signed."""
    return DType[f"i{8 * dtype.bytes}"] if dtype.kind == "u" else dtype.accumulator


class CudaEmitter(Emitter):
    """Collects one function, or one expression. The handle of a value is a `Node`."""

    has_fma = has_rounding = has_half = True
    has_masks = False

    def __init__(self, library: Library) -> None:
        self.library = library
        self.parameters: list[Node] = []
        self._declarations: list[str] = []
        self._block: Block = []
        self._visible: dict[Hashable, Value] = {}
        self._converted_from: dict[Node, Value] = {}
        self._magnitude_of: dict[Node, Value] = {}

    # Functions

    def parameter(self, dtype: DType, name: str = "", *, by_reference: bool = False) -> Value:
        """The next parameter, which has the register type, as a value of `dtype`."""
        held, name = register_dtype(dtype), name or _PARAMETER_NAMES[len(self.parameters)]
        self.parameters.append(Node(TYPES[held], lambda: name))
        self._declarations.append(f"{TYPES[held]}{'&' * by_reference} {name}")
        return Value(self, held, self.parameters[-1]).to(dtype.accumulator)

    def to_register(self, x: Value) -> Node:
        node: Node = _held(x).handle
        return node

    def assign(self, variables: Sequence[Node], values: Sequence[Node]) -> None:
        """All at once: no value sees what an earlier one was assigned."""
        values = list(values)
        for position, value in enumerate(values):
            if not count_uses([value]).keys().isdisjoint(variables[:position]):
                values[position] = Node(value.type_name, lambda text: text, [value], pinned=True)
                self._block.append(values[position])
        self._block += [Statement("{} = {}", pair) for pair in zip(variables, values)]

    def define(self, name: str, result: Node | None, qualifiers: str = INLINE) -> None:
        """Add all that was emitted to the library, as a function."""
        ending = [Statement("return {}", [result])] if result else []
        head = (
            f"{qualifiers} {result.type_name if result else 'void'} {name}({', '.join(self._declarations)})"
        )
        self.library.definitions[name] = "\n".join([f"{head} {{", *write([*self._block, *ending]), "}"])

    # Primitives

    def constant(self, number: float, dtype: DType) -> Value:
        if dtype.kind == "f":
            number = float(dtype.numpy.type(number))
        elif dtype is DType.bool:
            number = int(number) & 1
        else:
            lowest = int(np.iinfo(dtype.numpy).min)
            number = (int(number) - lowest) % (1 << 8 * dtype.bytes) + lowest
        text = (syntax.literal if math.isfinite(number) else self.library.not_finite)(number, dtype)
        return Value(self, dtype, Node(TYPES[dtype], lambda: text), number)

    def unary(self, operation: Unary, x: Value) -> Value:
        if operation == "neg":
            return self._emit(x.dtype, syntax.prefix, "-", x)
        if operation == "popcount":
            builtin, wide = ("__popcll", DType.u64) if x.width == 64 else ("__popc", DType.u32)
            return self._call(DType.i32, builtin, x.bits.to(wide)).to(x.dtype)
        if operation != "abs":
            return self._math(operation, x)
        size = self._math("fabs", x)
        self._magnitude_of[size.handle] = x
        return size

    def binary(self, operation: Binary, x: Value, y: Value) -> Value:
        assert x.dtype is y.dtype, f"{operation} of {x.dtype} and {y.dtype}"
        dtype = x.dtype
        if operation == "mulhi":
            return self._call(dtype, "__umul64hi", x, y)
        if dtype is DType.bool:
            if operation == "xor" and y.known:
                return self._emit(dtype, syntax.prefix, "!", x)
            return self._emit(dtype, syntax.infix, _LOGICAL_OPERATORS[operation], x, y)
        if dtype.kind == "f":
            return self._emit(dtype, syntax.infix, _OPERATORS[operation], x, y)
        if operation in _WRAPPING:
            working = DType.u64 if x.width == 64 else DType.u32
            x, y = x.to(working), y.to(working)
        else:
            working = DType.i32 if x.width < 32 else dtype
        if operation in ("shl", "shr") and y.known is not None:
            y = y.to(DType.i32)
        return self._emit(working, syntax.infix, _OPERATORS[operation], *map(_promoted, (x, y))).to(dtype)

    def fused_multiply_add(self, x: Value, y: Value, z: Value) -> Value:
        return self._math("fma", x, y, z)

    def unfused_product(self, x: Value, y: Value) -> Value:
        return self._call(x.dtype, self.library.unfused_product(x.dtype), x, y)

    def compare(self, comparison: Comparison, x: Value, y: Value) -> Value:
        if x.dtype.kind == "u" and comparison == "<" and y.known == 0:
            # The compiler would warn that it is pointless.
            return self.constant(False, DType.bool)
        return self._emit(DType.bool, syntax.infix, comparison, _promoted(x), _promoted(y))

    def select(self, condition: Value, x: Value, y: Value) -> Value:
        for side in (x.handle, y.handle):
            # Work that stays inside a side of `?:` becomes a branch, across which nothing is scheduled.
            side.pinned |= any(operand.operands for operand in side.operands)
        return self._emit(x.dtype, _conditional, "", condition, x, y)

    def convert(self, x: Value, dtype: DType) -> Value:
        between_integers = "f" not in (x.dtype.kind, dtype.kind)
        if between_integers and x.known is not None:
            return self.constant(x.known, dtype)
        if between_integers and x.handle in self._converted_from and dtype.bytes <= x.dtype.bytes:
            # The earlier conversion kept all the bits that this one does.
            return self._converted_from[x.handle].to(dtype)
        result = self._emit(dtype, syntax.prefix, f"({TYPES[dtype]})", x)
        if between_integers:
            self._converted_from[result.handle] = x
        return result

    def reinterpret(self, x: Value, dtype: DType) -> Value:
        if "f" not in (x.dtype.kind, dtype.kind):
            return x.to(dtype)
        if x.known is not None and dtype.kind != "f":
            return self.constant(x.dtype.numpy.type(x.known).view(dtype.numpy).item(), dtype)
        if x.handle in self._magnitude_of:
            # A GPU's fabs need not clear the sign of a NaN.
            return self._magnitude_of[x.handle].view(dtype) & (1 << x.width - 1) - 1
        if (x.dtype, dtype) not in _BIT_CASTS:
            return x.view(DType.i64).view(dtype)
        return self._call(dtype, _BIT_CASTS[x.dtype, dtype], x)

    def round_natively(self, x: Value, dtype: DType) -> Value:
        return self._call(DType.f32, self.library.rounding(dtype), x)

    def encode_half(self, x: Value) -> Value:
        self.library.include(DType.f16)
        return self._call(DType.u16, "__half_as_ushort", self._call(DType.f16, FROM_FLOAT[DType.f16], x))

    def decode_half(self, bits: Value) -> Value:
        self.library.include(DType.f16)
        return self._call(DType.f32, TO_FLOAT[DType.f16], self._call(DType.f16, "__ushort_as_half", bits))

    def lookup(self, name: str, table: Sequence[int], index: Value) -> Value:
        # An index may come from the bits of a NaN, and a GPU makes no promise about those.
        return self._emit(
            DType.u64, _subscript, self.library.table(name, table), at_most(index, len(table) - 1)
        )

    def call(self, name: str, formula: Callable[..., Value], operands: Values) -> Value:
        dtype = operands[0].dtype
        name = f"{name}_{dtype}"
        if name not in self.library.definitions:
            inner = CudaEmitter(self.library)
            inner.define(name, inner.to_register(formula(*(inner.parameter(x.dtype) for x in operands))))
        return self._call(register_dtype(dtype), name, *map(_held, operands)).to(dtype)

    def loop(self, state: Values, condition: Callable[..., Value], step: Callable[..., Values]) -> Values:
        variables = [self._declare(value) for value in state]
        # Its block is dropped, so no part of the condition gets a name, and all is evaluated each time.
        with self._scope():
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
        stem, dtype = routine.__name__.lstrip("_"), operands[0].dtype
        name, record = f"{stem}_{dtype}", f"{stem}_results_{dtype}"
        if name not in self.library.definitions:
            # The results come back in a struct, because references would give the caller a stack frame.
            fields = " ".join(f"{TYPES[value.dtype]} r{n};" for n, value in enumerate(usual))
            self.library.definitions[record] = f"struct {record} {{ {fields} }};"
            inner = CudaEmitter(self.library)
            results = [value.handle for value in routine(*(inner.parameter(x.dtype) for x in operands))]
            inner.define(name, Node(record, _braces, results), "__device__ __noinline__")

        def general() -> Values:
            results = Node(record, partial(syntax.call, name), [self.to_register(x) for x in operands])
            self._block.append(results)
            return [
                Value(self, value.dtype, Node(TYPES[value.dtype], partial(_member, f"r{n}"), [results]))
                for n, value in enumerate(usual)
            ]

        return self.shortcut(rare, usual, general)

    # Building blocks

    def _emit(self, dtype: DType, form: Callable[..., str], symbol: str, *operands: Value) -> Value:
        """The expression `form(symbol, *operands)`, or the same one from earlier if it is in scope."""
        key = (form, symbol, *(x.handle if x.known is None else x.handle.spell() for x in operands))
        if key not in self._visible:
            node = Node(TYPES[dtype], partial(form, symbol), [x.handle for x in operands])
            self._block.append(node)
            self._visible[key] = Value(self, dtype, node)
        return self._visible[key]

    def _call(self, dtype: DType, function: str, *operands: Value) -> Value:
        return self._emit(dtype, syntax.call, function, *operands)

    def _math(self, name: str, *operands: Value) -> Value:
        dtype = operands[0].dtype
        return self._call(dtype, f"{name}f" if dtype is DType.f32 else name, *operands)

    def _declare(self, first: Value) -> Value:
        variable = Node(TYPES[first.dtype], str)
        self._block.append(Declare(variable, first.handle))
        return Value(self, first.dtype, variable)

    def _update(self, keyword: str, condition: Value, variables: Values, new: Callable[[], Values]) -> None:
        """An `if` or a `while` whose body gives the variables new values."""
        with self._scope() as body:
            self.assign([variable.handle for variable in variables], [value.handle for value in new()])
        self._block.append(Statement(f"{keyword} ({{}})", [condition.handle], body))

    @contextmanager
    def _scope(self) -> Iterator[Block]:
        outer = self._block, self._visible
        self._block, self._visible = [], dict(self._visible)
        yield self._block
        self._block, self._visible = outer


def _held(x: Value) -> Value:
    return x.to(register_dtype(x.dtype))


def _promoted(x: Value) -> Value:
    """C++ promotes a small integer to int anyway, so a literal of one needs no cast."""
    return x.to(DType.i32) if x.known is not None and x.dtype.kind in "iu" and x.width < 32 else x


def _conditional(_: str, condition: str, x: str, y: str) -> str:
    return syntax.conditional(condition, x, y)


def _subscript(table: str, index: str) -> str:
    return f"{table}[{index}]"


def _member(name: str, record: str) -> str:
    return f"{record}.{name}"


def _braces(*fields: str) -> str:
    return f"{{{', '.join(fields)}}}"
