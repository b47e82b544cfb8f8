"""The key of a kernel's record: all that decides its code, and none of its names.

Records are found by this alone, so a change to what is hashed loses every one of them.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import fields

from xdsl.ir import Attribute, Operation, SSAValue

from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.dialects.attributes import ArrayType, ConditionsAttr, ExprAttr, ExprsAttr, WordAttr
from cinn_xdsl.dialects.module import Options

# The properties that only name or word things.
_IGNORED = ("sym_name", "title", "message")


def outline_key(kernel: sched.KernelOp) -> str:
    """From the arguments alone. It starts the key, and cheaply shows that most kernels have no record."""
    types = map(loop_dialect.buffer_of, kernel.args)
    return _digest((f"{type.dtype}{[extent.const for extent in type.shape]}" for type in types), 8)


def key_of(kernel: sched.KernelOp, target: str, machine: Target | Gpu, options: Options) -> str:
    # A field that a later release adds has its default, and so changes no key.
    settings = (
        f"{field.name}={getattr(record, field.name)}"
        for record in (machine, options)
        for field in sorted(fields(record), key=lambda field: field.name)
        if getattr(record, field.name) != field.default
    )
    return f"{outline_key(kernel)}-{_digest([target, *settings, *Structure(kernel).words], 24)}"


def _digest(words: Iterable[str], digits: int) -> str:
    return hashlib.sha256("\n".join(words).encode()).hexdigest()[:digits]


class Structure:
    """A kernel as words, with its values and symbols numbered in the order in which they appear."""

    def __init__(self, kernel: sched.KernelOp) -> None:
        self.symbols: dict[str, str] = {}
        """Sizes, loop variables and gathered indices."""
        self._values: dict[SSAValue, int] = {}
        self.words = [*map(self._define, kernel.args), *self._words(kernel)]

    def _words(self, op: Operation) -> Iterator[str]:
        yield op.name
        yield str([self._values[operand] for operand in op.operands])
        for name, value in sorted(op.properties.items()):
            if name == "variable" and isinstance(value, WordAttr):
                yield self._expression(Expr.of(value.data))
            elif name not in _IGNORED and (text := self._attribute(value)):
                yield f"{name}={text}"
        yield from map(self._define, op.results)
        for region in op.regions:
            for inner in region.ops:
                yield from self._words(inner)
            yield "end"

    def _define(self, value: SSAValue) -> str:
        self._values[value] = len(self._values)
        return self._attribute(value.type)

    def _attribute(self, value: Attribute) -> str:
        if isinstance(value, ArrayType):
            return f"{value.dtype}[{','.join(map(self._expression, value.shape))}]"
        if isinstance(value, ExprsAttr | ConditionsAttr):
            return ",".join(map(self._expression, value.data))
        return self._expression(value.data) if isinstance(value, ExprAttr) else str(value)

    def _expression(self, value: Expr) -> str:
        for symbol in sorted(value.symbols):
            self.symbols.setdefault(symbol, f"s{len(self.symbols)}")
        return str(value.substitute(self.symbols))
