"""Index expressions and conditions as LLVM values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

from llvmlite import ir

from cinn_xdsl.base import memos
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Call, Expr, maximum, minimum
from cinn_xdsl.dialects.loop import LANE

I1, I8, I32, I64 = map(ir.IntType, (1, 8, 32, 64))
POINTER = ir.PointerType()


@memos.while_building
def vector_of(element: Any, lanes: int) -> Any:
    return element if lanes == 1 else ir.VectorType(element, lanes)


def lane_count(value: Any) -> int:
    return int(value.type.count) if isinstance(value.type, ir.VectorType) else 1


def integers(values: Sequence[int], element: Any = I32) -> Any:
    return _integers(tuple(values), element)


@memos.while_building
def _integers(values: tuple[int, ...], element: Any) -> Any:
    """llvmlite makes and prints a constant for each lane, and a few masks recur throughout a kernel."""
    return ir.Constant(ir.VectorType(element, len(values)), list(values))


def splat(builder: Any, value: Any, lanes: int) -> Any:
    if lane_count(value) == lanes:
        return value
    empty = filled(value.type, lanes, ir.Undefined)
    first = builder.insert_element(empty, value, I32(0))
    return builder.shuffle_vector(first, empty, filled(I32, lanes))


@memos.while_building
def filled(element: Any, lanes: int, value: Any = None) -> Any:
    """With `value`, or else zero, in every lane."""
    return ir.Constant(vector_of(element, lanes), value)


def frozen(builder: Any, value: Any) -> Any:
    """The same value, which LLVM may neither take to be undefined nor trace to its source."""
    builder._insert(result := ir.Instruction(builder.block, value.type, "freeze", [value]))
    return result


def declare(module: Any, name: str, result: Any, arguments: Sequence[Any]) -> Any:
    return module.globals.get(name) or ir.Function(module, ir.FunctionType(result, arguments), name)


class Indices:
    """Evaluates expressions at a builder's position, and reuses the values that dominate it."""

    def __init__(self, builder: Any, symbols: Mapping[str, Any]) -> None:
        self.builder = builder
        self._symbols = dict(symbols)
        self._known: dict[Expr | str, Any] = {}

    @contextmanager
    def nested(self) -> Iterator[None]:
        """What is computed or bound in here is forgotten afterwards."""
        saved = dict(self._symbols), dict(self._known)
        yield
        self._symbols, self._known = saved

    @contextmanager
    def counting(self, name: str, start: Any, stop: Any) -> Iterator[None]:
        """A loop around what is built in here, whose variable is the symbol `name`."""
        builder, before = self.builder, self.builder.block
        body, after = builder.append_basic_block(name), builder.append_basic_block(f"{name}.end")
        builder.cbranch(builder.icmp_signed("<", start, stop), body, after)
        builder.position_at_end(body)
        counter = builder.phi(I64, name)
        counter.add_incoming(start, before)
        with self.nested():
            self.bind(name, counter)
            yield
        following = builder.add(counter, I64(1), flags=["nsw"])
        counter.add_incoming(following, builder.block)
        builder.cbranch(builder.icmp_signed("<", following, stop), body, after)
        builder.position_at_end(after)

    def bind(self, name: str, value: Any) -> None:
        if name in self._symbols:
            self._known = {}
        self._symbols[name] = value

    def folded(self, value: Expr) -> Expr:
        """`value`, with the variables of unrolled loops as the constants that they are."""
        bound = ((name, self._symbols.get(name)) for name in value.symbols)
        return value.substitute(
            {
                name: found.constant
                for name, found in bound
                if isinstance(found, ir.Constant) and isinstance(found.constant, int)
            }
        )

    def varies(self, value: Expr) -> bool:
        return any(name == LANE or lane_count(self._symbol(name)) > 1 for name in value.symbols)

    def value(self, value: Expr, lanes: int = 1) -> Any:
        """An i64, or a vector of `lanes` of them if the expression differs from lane to lane."""
        if value.const is not None:
            return I64(value.const)
        if LANE in value.symbols and lanes == 1:
            return self.value(value.substitute({LANE: 0}))
        if value in self._known:
            return self._known[value]
        *terms, last = sorted(value.terms, key=lambda term: (not term[0], LANE in "".join(term[0])))
        factors = [self._atom(atom, lanes) for atom in last[0]] + [I64(last[1])] * (
            last[1] != 1 or not last[0]
        )
        result = reduce(lambda a, b: self.builder.mul(*self._alike(a, b)), factors)
        if terms:
            result = self.builder.add(*self._alike(self.value(Expr(dict(terms)), lanes), result))
        if not self.varies(value):
            self._known[value] = result
        return result

    def holds(self, conditions: Sequence[Expr], lanes: int = 1) -> Any:
        """An i1, or `lanes` of them if a condition differs from lane to lane."""
        tests = [self._holds(self.folded(condition), lanes) for condition in conditions] or [I1(1)]
        return reduce(lambda a, b: self.builder.and_(*self._alike(a, b)), tests)

    def _holds(self, condition: Expr, lanes: int) -> Any:
        if lanes > 1 and condition.symbols == {LANE}:
            return integers([int(condition.evaluate({LANE: lane}) >= 0) for lane in range(lanes)], I1)
        slope, rest = condition.linear_in(LANE) or (condition, condition)
        if lanes > 1 and slope.const and abs(slope.const) * lanes < 2**30 and not self.varies(rest):
            # Clamped to the reach of the lanes, the comparison fits in 32 bits.
            reach = abs(slope.const) * lanes
            bound = self.builder.trunc(self.value(maximum(minimum(rest, reach), -reach)), I32)
            steps = integers([-slope.const * lane for lane in range(lanes)])
            return self.builder.icmp_signed(">=", splat(self.builder, bound, lanes), steps)
        value = self.value(condition, lanes)
        return self.builder.icmp_signed(">=", value, ir.Constant(value.type, None))

    def _symbol(self, name: str) -> Any:
        if name not in self._symbols:
            raise CinnValueError(f"the symbol {name} is not defined here")
        return self._symbols[name]

    def _alike(self, *values: Any) -> list[Any]:
        return [splat(self.builder, value, max(map(lane_count, values))) for value in values]

    def _atom(self, atom: str, lanes: int) -> Any:
        if not isinstance(atom, Call):
            return integers(range(lanes), I64) if atom == LANE else self._symbol(atom)
        if atom in self._known:
            return self._known[atom]
        args = [self.value(arg, lanes) for arg in atom.args]
        if atom.kind in ("min", "max"):
            result = reduce(lambda a, b: self._pick("<" if atom.kind == "min" else ">", a, b), args)
        else:
            result = self._divide(atom.kind, args[0], args[1], atom.args[1].const)
        if lane_count(result) == 1:
            self._known[atom] = result
        return result

    def _pick(self, comparison: str, a: Any, b: Any) -> Any:
        a, b = self._alike(a, b)
        return self.builder.select(self.builder.icmp_signed(comparison, a, b), a, b)

    def _divide(self, kind: str, dividend: Any, divisor: Any, constant: int | None) -> Any:
        builder = self.builder
        if constant and not constant & (constant - 1):
            if kind == "mod":
                return builder.and_(*self._alike(dividend, I64(constant - 1)))
            return builder.ashr(*self._alike(dividend, I64(constant.bit_length() - 1)))
        dividend, divisor = self._alike(dividend, divisor if constant else self._pick(">", divisor, I64(1)))
        # For a negative a, floor(a / b) is ~(~a / b).
        sign = builder.ashr(*self._alike(dividend, I64(63)))
        quotient = builder.xor(builder.udiv(builder.xor(dividend, sign), divisor), sign)
        return quotient if kind == "floordiv" else builder.sub(dividend, builder.mul(quotient, divisor))
