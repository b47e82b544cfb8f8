"""Elementwise operations, casts and reducers, as expressions of CUDA C."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cinn_xdsl.backends.cfamily import syntax
from cinn_xdsl.backends.cfamily.body import Node, count_uses, spell
from cinn_xdsl.backends.cuda.element_emitter import CudaEmitter, register_dtype
from cinn_xdsl.backends.cuda.element_library import FROM_FLOAT, HEADERS, TO_FLOAT, Library
from cinn_xdsl.backends.cuda.element_syntax import TYPES
from cinn_xdsl.backends.elements import casts, reducers, table
from cinn_xdsl.backends.elements.emitter import Value, Values, where
from cinn_xdsl.base.dtypes import DType

# What the library defines ends in a dtype. The rest are the builtins that expressions call.
_RESERVED = re.compile(
    rf"\w+_({'|'.join(map(str, DType))})|__\w+|memcpy|(fma|fabs|sqrt|floor|ceil|trunc|rint)f?"
)
# These give the same bits for either signedness, so they need no conversions.
_SIGNLESS = frozenset({"where", "equal", "not_equal", "bitwise_and", "bitwise_or", "bitwise_xor", "invert"})
# With more operations than in `round_f16(a + b)`, a function's name reads better than its body.
_MOST_WRITTEN_OUT = 2


def is_reserved(name: str) -> bool:
    """Whether a kernel or a variable of this name could clash with what an expression refers to."""
    return _RESERVED.fullmatch(name) is not None


class Elements:
    """Writes the scalar expressions of one module, and collects the definitions that they need.

    Operands and results have exactly the register type of their dtype, and each operand appears once in a
    result. As in C, `where` and the logic of bools may leave an operand unevaluated.
    """

    def __init__(self) -> None:
        self._library = Library()
        self._forms: dict[str, Callable[..., str]] = {}

    def register_type(self, dtype: DType) -> str:
        """An integer is always signed, and f16 and bf16 are a float that is already rounded."""
        return TYPES[register_dtype(dtype)]

    def memory_type(self, dtype: DType) -> str:
        if dtype in HEADERS:
            self._library.include(dtype)
            return TYPES[dtype]
        return TYPES[DType.u8] if dtype is DType.bool else self.register_type(dtype)

    def from_memory(self, value: str, dtype: DType) -> str:
        if dtype in HEADERS:
            self._library.include(dtype)
            return syntax.call(TO_FLOAT[dtype], value)
        return syntax.infix("!=", value, "0") if dtype is DType.bool else value

    def to_memory(self, value: str, dtype: DType) -> str:
        if dtype in HEADERS:
            self._library.include(dtype)
            # The conversion rounds, and NVRTC cannot see that doing so twice changes nothing.
            rounding = re.fullmatch(rf"round_{dtype}\((.*)\)", value)
            is_one_call = syntax.precedence_of(value) is syntax.Precedence.PRIMARY
            return syntax.call(FROM_FLOAT[dtype], rounding[1] if rounding and is_one_call else value)
        return syntax.converted(value, TYPES[DType.u8]) if dtype is DType.bool else value

    def constant(self, value: Any, dtype: DType) -> str:
        """A number, rounded or wrapped to `dtype`."""
        with np.errstate(over="ignore"):
            number = float(dtype.numpy.type(value)) if dtype.kind in "bf" else int(value)
        return spell(CudaEmitter(self._library).constant(number, register_dtype(dtype)).handle, {})

    def apply(self, name: str, dtype: DType, operands: Sequence[str]) -> str:
        """The NumPy ufunc `name`, on data of `dtype`."""
        if name in _SIGNLESS and dtype.kind == "u":
            dtype = register_dtype(dtype)
        dtypes = table.operand_dtypes(name, dtype, len(operands))
        if name == "divide" and dtype.accumulator is DType.f32:
            return self._form(f"divide_{dtype}", dtypes, lambda xs: _divide(xs[0], xs[1], dtype))(*operands)
        return self._form(f"{name}_{dtype}", dtypes, lambda xs: table.apply(name, dtype, xs))(*operands)

    def cast(self, value: str, source: DType, result: DType) -> str:
        name = f"cast_{source}_to_{result}"
        return self._form(name, [source], lambda xs: casts.cast(xs[0], source, result))(value)

    def combiner(self, kind: str, dtypes: Sequence[DType]) -> str:
        """The name of `void f(T0& state0, ..., T0 other0, ...)`, which merges `other` into `state`."""
        name = "_".join(["combine", kind, *map(str, dtypes)])
        if name not in self._library.definitions:
            emitter = CudaEmitter(self._library)
            state = [emitter.parameter(d, f"state{n}", by_reference=True) for n, d in enumerate(dtypes)]
            other = [emitter.parameter(d, f"other{n}") for n, d in enumerate(dtypes)]
            merged = [emitter.to_register(x) for x in reducers.combine(kind, dtypes, state, other)]
            emitter.body.assign(emitter.parameters[: len(dtypes)], merged)
            emitter.define(name, None)
        return name

    def definitions(self) -> str:
        """The includes, tables and functions that the expressions so far need, each before its users."""
        return self._library.text()

    @property
    def names(self) -> set[str]:
        """What `definitions` defines so far. `is_reserved` holds for these, and for all that may follow."""
        return set(self._library.definitions)

    def _form(
        self, name: str, dtypes: Sequence[DType], formula: Callable[[Values], Value]
    ) -> Callable[..., str]:
        """What makes the text of a formula from that of its operands: itself if short, and else a call."""
        if name not in self._forms:
            emitter = CudaEmitter(self._library)
            result = emitter.to_register(formula([emitter.parameter(dtype) for dtype in dtypes]))
            if _is_short(result, emitter.parameters):
                self._forms[name] = lambda *texts: spell(result, dict(zip(emitter.parameters, texts)))
            else:
                emitter.define(name, result)
                self._forms[name] = lambda *texts: syntax.call(name, *texts)
        return self._forms[name]


def _divide(x: Value, y: Value, dtype: DType) -> Value:
    """A zero, as in a masked softmax, would take its whole warp down the slow path of the division.

    The number in its place is so small that only dividing it by 0 overflows.
    """
    is_zero = x == 0
    quotient = table.apply("divide", dtype, [where(is_zero, 2.0**-24, x), y])
    return where(is_zero, x * quotient, quotient)


def _is_short(result: Node, parameters: Sequence[Node]) -> bool:
    uses = count_uses([result])
    operations = [node for node in uses if node.operands]
    return len(operations) <= _MOST_WRITTEN_OUT and all(uses[n] == 1 for n in (*operations, *parameters))
