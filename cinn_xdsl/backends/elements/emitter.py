"""The primitives that a back end provides, and the values that formulas are written with."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from cinn_xdsl.base.dtypes import DType

Unary = Literal["neg", "abs", "sqrt", "floor", "ceil", "trunc", "rint", "popcount"]
Binary = Literal["add", "sub", "mul", "mulhi", "div", "rem", "and", "or", "xor", "shl", "shr"]
Comparison = Literal["==", "!=", "<", "<=", ">", ">="]

Operand: TypeAlias = "Value | float"
Values: TypeAlias = "Sequence[Value]"


class Emitter(ABC):
    """Writes primitive operations as a target's code, for one lane or for a vector of them.

    Primitives never see f16 or bf16, which are held in f32. They mean what they do in C, except that
    signed integers wrap. Formulas keep clear of what C leaves undefined: zero divisors, shifts by the
    width or more, and floats converted to an integer type that cannot hold them.
    """

    has_fma: bool
    """Whether `fused_multiply_add` may be called."""
    has_rounding: bool
    """Whether `unary` takes floor, ceil, trunc and rint."""
    has_half: bool
    """Whether `encode_half` and `decode_half` may be called."""
    has_masks: bool = True
    """Whether a comparison gives a mask of bits, which is cheaper to combine than to select by."""
    has_shortcuts: bool = True
    """Whether `shortcut` tests a whole vector at once, and so pays even to skip a few instructions."""

    @abstractmethod
    def constant(self, number: float, dtype: DType) -> Value:
        """`number` in every lane. An integer wraps to the width of `dtype`."""

    @abstractmethod
    def unary(self, operation: Unary, x: Value) -> Value:
        """popcount takes an integer, and the others take a float."""

    @abstractmethod
    def binary(self, operation: Binary, x: Value, y: Value) -> Value:
        """The operands have one dtype. mulhi is the upper half of the product of two u64."""

    @abstractmethod
    def fused_multiply_add(self, x: Value, y: Value, z: Value) -> Value: ...

    @abstractmethod
    def compare(self, comparison: Comparison, x: Value, y: Value) -> Value: ...

    @abstractmethod
    def select(self, condition: Value, x: Value, y: Value) -> Value: ...

    @abstractmethod
    def convert(self, x: Value, dtype: DType) -> Value:
        """C's conversion to any dtype but bool."""

    @abstractmethod
    def reinterpret(self, x: Value, dtype: DType) -> Value:
        """The same bits as another dtype of the same width."""

    @abstractmethod
    def encode_half(self, x: Value) -> Value:
        """The u16 bits of the f16 nearest to an f32."""

    @abstractmethod
    def decode_half(self, bits: Value) -> Value:
        """The f32 equal to the f16 with these u16 bits."""

    def unfused_product(self, x: Value, y: Value) -> Value:
        """`x * y`, rounded even if `fast_math` lets the target's compiler fuse other products into sums."""
        return x * y

    def round_natively(self, x: Value, dtype: DType) -> Value | None:
        """The f32 nearest to `x` that is an f16 or a bf16, or None to leave that to the formulas."""
        return None

    @abstractmethod
    def lookup(self, name: str, table: Sequence[int], index: Value) -> Value:
        """An entry of a constant table of u64. Only a routine of `patch_lanes` may use it."""

    @abstractmethod
    def call(self, name: str, formula: Callable[..., Value], operands: Values) -> Value:
        """`formula(*operands)`, written once for all uses of `name`. It returns its first operand's dtype."""

    @abstractmethod
    def loop(self, state: Values, condition: Callable[..., Value], step: Callable[..., Values]) -> Values:
        """In each lane, `while condition(*state): state = step(*state)`.

        `step` may also run on lanes that have finished, and its result is dropped there.
        """

    @abstractmethod
    def shortcut(self, rare: Value, usual: Values, general: Callable[[], Values]) -> Values:
        """`general()`, or just `usual` if `rare` holds in no lane. The two agree where it does not hold.

        Across many lanes, the cheapest `rare` to test is the sign of a number.
        """

    @abstractmethod
    def patch_lanes(
        self, rare: Value, usual: Values, routine: Callable[..., Values], operands: Values
    ) -> Values:
        """In each lane, `routine(*operands) if rare else usual`.

        The routine is compiled once under its Python name, as scalar code outside the hot path.
        """


def _operator(operation: Binary, *, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        x, y = self, self.like(other)
        return self.emitter.binary(operation, *((y, x) if reflected else (x, y)))

    return method


def _comparison(comparison: Comparison) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        return self.emitter.compare(comparison, self, self.like(other))

    return method


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    """A scalar or a vector in the code being written. Python's operators emit C's."""

    emitter: Emitter
    dtype: DType
    handle: Any
    """The back end's own name for it."""
    known: float | None = None
    """The number in every lane, if it is a constant."""

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __mod__ = _operator("rem")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return self.emitter.compare("==", self, self.like(other))

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return self.emitter.compare("!=", self, self.like(other))

    def __neg__(self) -> Value:
        return self.emitter.unary("neg", self) if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> Value:
        if self.dtype.kind == "f":
            return self.emitter.unary("abs", self)
        return where(self < 0, -self, self) if self.dtype.kind == "i" else self

    def __invert__(self) -> Value:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a value is only known at run time: use where() to choose by it")

    def like(self, operand: Operand) -> Value:
        """`operand`, where a Python number takes this value's dtype."""
        return operand if isinstance(operand, Value) else self.emitter.constant(operand, self.dtype)

    def to(self, dtype: DType) -> Value:
        return self if dtype is self.dtype else self.emitter.convert(self, dtype)

    def view(self, dtype: DType) -> Value:
        return self if dtype is self.dtype else self.emitter.reinterpret(self, dtype)

    @property
    def bits(self) -> Value:
        """The same bits as an unsigned integer."""
        return self.view(DType[f"u{self.width}"])

    @property
    def signed(self) -> Value:
        """The same bits as a signed integer."""
        return self.view(DType[f"i{self.width}"])

    @property
    def width(self) -> int:
        return 8 * self.dtype.bytes


def where(condition: Value, x: Operand, y: Operand) -> Value:
    """`x` in the lanes where `condition` holds, else `y`. One of them may be a Python number."""
    typed = x if isinstance(x, Value) else y
    assert isinstance(typed, Value)
    return condition.emitter.select(condition, typed.like(x), typed.like(y))


def multiply_add(x: Value, y: Operand, z: Operand) -> Value:
    """`x * y + z`, rounded once where the target can do that, and twice elsewhere."""
    if x.emitter.has_fma:
        return x.emitter.fused_multiply_add(x, x.like(y), x.like(z))
    return x * y + z


def sqrt(x: Value) -> Value:
    return x.emitter.unary("sqrt", x)


def at_most(x: Value, limit: Operand) -> Value:
    """The smaller of the two, and `x` if either is NaN. This is one instruction on x86."""
    limit = x.like(limit)
    return where(limit < x, limit, x)


def at_least(x: Value, limit: Operand) -> Value:
    """The larger of the two, and `x` if either is NaN. This is one instruction on x86."""
    limit = x.like(limit)
    return where(limit > x, limit, x)


def clamp(x: Value, limit: float) -> Value:
    """`x` brought into [-limit, limit]. NaN stays NaN."""
    return at_most(at_least(x, -limit), limit)
