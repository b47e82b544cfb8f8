"""The primitives of elementwise operations, on the vector types of GCC and Clang.

GCC takes apart, lane by lane, much of what is wider than a register. So a value is a row of pieces that each
fit one, and a conversion to another width splits or joins them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from cinn_xdsl.backends.c import registers
from cinn_xdsl.backends.c.pieces import Pieces, Rows, signed
from cinn_xdsl.backends.c.registers import Register
from cinn_xdsl.backends.c.scalars import CEmitter
from cinn_xdsl.backends.cfamily import syntax
from cinn_xdsl.backends.cfamily.body import Node, Statement, write
from cinn_xdsl.backends.cfamily.emitter import OPERATORS, PARAMETER_NAMES, WRAPPING
from cinn_xdsl.backends.elements import casts
from cinn_xdsl.backends.elements.emitter import Binary, Comparison, Emitter, Unary, Value, Values, where
from cinn_xdsl.base.dtypes import DType

_EXTREMES = {"<": "lesser", ">": "larger"}
# By the number of lanes: the feature, and the conversions of x between floats and `words` of halves.
_HALVES = {
    8: ("F16C", "vcvtps2ph256(x, 0)", "vcvtph2ps256((words)x)"),
    16: (
        "AVX512F",
        "vcvtps2ph512_mask(x, 0, (words){0}, -1)",
        "vcvtph2ps512_mask((words)x, (f32x16){0}, -1, 4)",
    ),
}


class VectorEmitter(Emitter):
    """The handle of a value is its `Pieces`."""

    has_rounding = True

    def __init__(self, scalar: CEmitter, lanes: int) -> None:
        self.scalar, self.library, self.body, self.lanes = scalar, scalar.library, scalar.body, lanes
        self.rows = Rows(scalar, lanes)
        self._comparisons: dict[tuple[Node, ...], tuple[Any, ...]] = {}
        self._negated: dict[tuple[Node, ...], Value] = {}
        self.has_fma = scalar.has_fma
        self.has_half = self.library.target.has("f16c") and self.rows.register(DType.f32).lanes in _HALVES

    def splat(self, x: Value) -> Value:
        return Value(self, x.dtype, self.rows.splat(x), x.known)

    def from_lanes(self, x: Value) -> Value:
        """From a scalar value whose text depends on `lane`."""
        if x.dtype is DType.bool:
            return self.from_lanes(x.to(DType.i32)) != 0
        return Value(self, x.dtype, self.rows.from_lanes(x))

    def to_lanes(self, x: Value) -> Value:
        held = self.rows.to_lanes(x.handle)
        return held != 0 if x.dtype is DType.bool else held

    def any(self, condition: Value) -> Node:
        mask = condition.handle
        merged = reduce(partial(self.body.node, mask.nodes[0].type_name, syntax.infix, "|"), mask.nodes)
        return self.body.node("bool", syntax.call, self.rows.function("any", mask.held), merged)

    # Primitives

    def constant(self, number: float, dtype: DType) -> Value:
        return self.splat(self.scalar.constant(number, dtype))

    def unary(self, operation: Unary, x: Value) -> Value:
        if operation == "neg":
            return self._each(x.dtype, syntax.prefix, "-", x)
        if operation == "abs":
            return (x.bits & (1 << x.width - 1) - 1).view(x.dtype)
        if operation != "popcount":
            return self._helper(operation, x)
        bits, ones = x.bits, (1 << x.width) - 1
        bits = bits - ((bits >> 1) & ones // 3)
        bits = (bits & ones // 5) + ((bits >> 2) & ones // 5)
        bits = (bits + (bits >> 4)) & ones // 17
        return ((bits * (ones // 255)) >> x.width - 8).view(x.dtype)

    def binary(self, operation: Binary, x: Value, y: Value) -> Value:
        assert x.dtype is y.dtype, f"{operation} of {x.dtype} and {y.dtype}"
        if x.dtype is DType.bool:
            if operation == "xor" and y.known:
                return _mask(self._each(x.handle.held, syntax.prefix, "~", x))
            return _mask(self.binary(operation, *self._masks(x, y)))
        if x.dtype.kind == "i" and operation in WRAPPING:
            return self.binary(operation, x.bits, y.bits).view(x.dtype)
        negates = operation == "sub" and x.known == 0 and x.dtype.kind == "u"
        if negates and y.handle.nodes in self._negated:
            return self._negated[y.handle.nodes]
        result = self.rows.infix(x.dtype, OPERATORS[operation], x.handle, y.handle)
        if negates:
            self._negated[result.nodes] = y
        return Value(self, x.dtype, result)

    def fused_multiply_add(self, x: Value, y: Value, z: Value) -> Value:
        return self._helper("fma", x, y, z)

    def compare(self, comparison: Comparison, x: Value, y: Value) -> Value:
        if x.dtype is DType.bool:
            x, y = (mask.bits for mask in self._masks(x, y))
        mask = self.rows.infix(signed(x.dtype), comparison, x.handle, y.handle)
        self._comparisons[mask.nodes] = comparison, x.handle.nodes, y.handle.nodes
        return Value(self, DType.bool, mask)

    def select(self, condition: Value, x: Value, y: Value) -> Value:
        if x.dtype is DType.bool:
            return (condition & x) | (~condition & y)
        comparison, *sides = self._comparisons.get(condition.handle.nodes, ("",))
        if x.dtype.kind == "f" and comparison in _EXTREMES and sides == [x.handle.nodes, y.handle.nodes]:
            return self._helper(_EXTREMES[comparison], x, y)
        mask = self._as_integers(condition, signed(x.dtype))
        return self._each(x.dtype, syntax.call, self.rows.function("select", x.dtype), mask, x, y)

    def convert(self, x: Value, dtype: DType) -> Value:
        if x.handle.scalar is not None:
            return self.splat(x.handle.scalar.to(dtype))
        if x.dtype is DType.bool:
            return (-self._as_integers(x, signed(dtype)).bits).signed.to(dtype)
        kinds = x.dtype.kind, dtype.kind
        if "f" not in kinds and dtype.bytes == x.dtype.bytes:
            return x.view(dtype)
        if kinds.count("f") == 1 and min(x.dtype.bytes, dtype.bytes) < 4:
            # No processor converts between floats and smaller integers.
            return x.to(DType.i32).to(dtype)
        if max(x.dtype.bytes, dtype.bytes) > 2 * min(x.dtype.bytes, dtype.bytes):
            # GCC keeps a conversion in vectors only if it doubles or halves the width.
            bits = 2 * x.width if dtype.bytes > x.dtype.bytes else x.width // 2
            return x.to(DType[f"{x.dtype.kind}{bits}"]).to(dtype)
        return Value(self, dtype, self.rows.convert(x.handle, dtype))

    def reinterpret(self, x: Value, dtype: DType) -> Value:
        if x.handle.scalar is not None:
            return self.splat(x.handle.scalar.view(dtype))
        return Value(self, dtype, self.rows.reinterpret(x.handle, dtype))

    def encode_half(self, x: Value) -> Value:
        return self._half(
            "encode", x, DType.u16, lambda x: casts.encode(casts.round_to(x, DType.f16), DType.f16)
        )

    def decode_half(self, bits: Value) -> Value:
        return self._half("decode", bits, DType.f32, lambda bits: casts.decode(bits, DType.f16))

    def _half(self, stem: str, x: Value, result: DType, formula: Callable[..., Value]) -> Value:
        lanes = self.rows.register(DType.f32).lanes
        name, (feature, encode, decode) = f"{stem}_f16x{lanes}", _HALVES[lanes]
        if name not in self.library.definitions:
            inner = VectorEmitter(self.scalar.another(), lanes)
            inner.has_half = False
            head, lines = inner._function(name, formula, [x.dtype])
            builtin = f"({Register(result, lanes)})__builtin_ia32_{encode if stem == 'encode' else decode}"
            words = f"typedef short words __attribute__((vector_size({2 * lanes})));\n"
            form = words * ("words" in builtin) + f"return {builtin};"
            self.library.definitions[name] = registers.definition(
                self.library, head, "", [(feature, form)], lines
            )
        return Value(self, result, self.rows.call(name, [x.handle], result))

    def lookup(self, name: str, table: Sequence[int], index: Value) -> Value:
        raise NotImplementedError("only scalar routines use tables")

    def call(self, name: str, formula: Callable[..., Value], operands: Values) -> Value:
        return self.outlined(f"{name}_{operands[0].dtype}", formula, operands, operands[0].dtype)

    def outlined(self, name: str, formula: Callable[..., Value], operands: Values, result: DType) -> Value:
        """`formula(*operands)`, as a call of a function for each piece. A mask has no one type to pass as."""
        dtypes = [x.dtype for x in operands]
        if DType.bool in (result, *dtypes):
            return formula(*operands)
        lanes = min(self.rows.register(dtype).lanes for dtype in (result, *dtypes))
        name = f"{name}x{lanes}"
        if name not in self.library.definitions:
            head, lines = VectorEmitter(self.scalar.another(), lanes)._function(name, formula, dtypes)
            self.library.definitions[name] = registers.definition(self.library, head, "", [], lines)
        return Value(self, result, self.rows.call(name, [x.handle for x in operands], result))

    def _function(self, name: str, formula: Callable[..., Value], dtypes: Sequence[DType]) -> tuple[str, str]:
        """The head and the statements of a function of one piece."""
        types = [(self.rows.type_name(dtype), letter) for dtype, letter in zip(dtypes, PARAMETER_NAMES)]
        parameters = (Value(self, d, Pieces(d, (self.body.leaf(*t),))) for d, t in zip(dtypes, types))
        (result,) = formula(*parameters).handle.nodes
        lines = write([*self.body.block, Statement("return {}", [result])], indent="")
        return f"{result.type_name} {name}({', '.join(map(' '.join, types))})", "\n".join(lines)

    def loop(self, state: Values, condition: Callable[..., Value], step: Callable[..., Values]) -> Values:
        variables = list(map(self.declare, state))
        # Its block is dropped, so no part of the condition gets a name, and all is evaluated each time.
        with self.body.scope():
            active = self.any(condition(*variables))
        with self.body.nested("while ({})", active):
            stepped = zip(step(*variables), variables)
            self.assign(variables, [where(condition(*variables), new, old) for new, old in stepped])
        return variables

    def shortcut(self, rare: Value, usual: Values, general: Callable[[], Values]) -> Values:
        variables = list(map(self.declare, usual))
        with self.body.nested("if (__builtin_expect({}, false))", self.any(rare)):
            self.assign(variables, general())
        return variables

    def patch_lanes(
        self, rare: Value, usual: Values, routine: Callable[..., Values], operands: Values
    ) -> Values:
        def lane_by_lane() -> Values:
            scalar, kept = self.scalar, list(map(self.to_lanes, usual))
            called = scalar.record(routine, list(map(self.to_lanes, operands)), kept)
            name = called.type_name
            unchanged = Node(name, partial(scalar.struct_of, name), [value.handle for value in kept])
            record = Node(name, syntax.conditional, [self.to_lanes(rare).handle, called, unchanged])
            return list(map(self.from_lanes, scalar.members(self.body.add(record), kept)))

        return self.shortcut(rare, usual, lane_by_lane)

    # Building blocks

    def declare(self, first: Value) -> Value:
        nodes = tuple(self.body.declare(node.type_name, node) for node in first.handle.nodes)
        return Value(self, first.dtype, Pieces(first.handle.held, nodes))

    def assign(self, variables: Values, values: Values) -> None:
        held = (
            self._as_integers(new, old.handle.held) if old.dtype is DType.bool else new
            for old, new in zip(variables, values)
        )
        self.body.assign(*([node for x in side for node in x.handle.nodes] for side in (variables, held)))

    def _each(self, dtype: DType, form: Callable[..., str], symbol: str, *operands: Value) -> Value:
        return Value(self, dtype, self.rows.each(dtype, form, symbol, *(x.handle.nodes for x in operands)))

    def _helper(self, stem: str, *operands: Value) -> Value:
        dtype = operands[0].dtype
        return self._each(dtype, syntax.call, self.rows.function(stem, dtype), *operands)

    def _as_integers(self, mask: Value, dtype: DType) -> Value:
        """-1 where a bool is true, and 0 elsewhere."""
        if (flag := mask.handle.scalar) is not None:
            return self.splat(flag.emitter.constant(-flag.known, dtype) if flag.known else -flag.to(dtype))
        return Value(self, mask.handle.held, mask.handle).to(dtype)

    def _masks(self, x: Value, y: Value) -> Values:
        """Two bools as integers of one width."""
        dtype = (x if x.handle.scalar is None else y).handle.held
        return self._as_integers(x, dtype), self._as_integers(y, dtype)


def _mask(integers: Value) -> Value:
    return Value(integers.emitter, DType.bool, replace(integers.handle, scalar=None))
