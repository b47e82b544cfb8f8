"""Shows a kernel as loops in the manner of Python, with each block on a line."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.positions import Positions
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import loop as loop_dialect, scalars, sched, syntax
from cinn_xdsl.dialects.names import Names

_OPERATORS = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//", "remainder": "%"},
    **{
        "less": "<",
        "less_equal": "<=",
        "greater": ">",
        "greater_equal": ">=",
        "equal": "==",
        "not_equal": "!=",
    },
    **{"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"},
}
_UPDATES = {"add": "+=", "mul": "*="}
# A longer expression gets a line of its own.
_MAX_TERM = 60


def buffer_names(kernel: sched.KernelOp) -> dict[SSAValue, str]:
    """A name of its own for each buffer. The arguments have first choice."""
    allocs = (op.result for op in loops.statements(kernel) if isinstance(op, sched.AllocOp))
    names = Names(())
    return {buffer: names.fresh(buffer.name_hint or "t") for buffer in (*kernel.args, *allocs)}


def format_kernel(kernel: sched.KernelOp) -> str:
    names = buffer_names(kernel)
    inputs, outputs = (
        ", ".join(f"{names[buffer]}: {loop_dialect.buffer_of(buffer).brief}" for buffer in buffers)
        for buffers in (kernel.inputs, kernel.outputs)
    )
    lines = [f"kernel {kernel.label}({inputs}) -> ({outputs}):", *_body(kernel, names)]
    return "\n".join(lines).replace(" floordiv ", " // ").replace(" mod ", " % ")


def _body(parent: loops.Parent, names: dict[SSAValue, str]) -> Iterator[str]:
    for op in loops.children(parent):
        if isinstance(op, sched.ForOp):
            start, stop = Positions([*loops.loops_around(op), op]).bounds[op]
            mark = {"serial": "", "parallel": "  # parallel", "unrolled": "  # unrolled"}.get(
                op.kind, f"  # {op.kind} of {op.lanes}"
            )
            span = stop if start == 0 else f"{start}, {stop}"
            lines = [
                f"for {op.var} in range({span}):{mark}",
                *_body(op, names),
            ]
        elif isinstance(op, sched.AllocOp):
            scope = f" in {op.wanted_scope}" if op.wanted_scope else ""
            init = f" = {op.init.array[0]}" if op.init else ""
            lines = [f"{names[op.result]}: {loop_dialect.buffer_of(op.result).brief}{scope}{init}"]
        else:
            lines = _Statement(names, Positions(loops.loops_around(op))).lines(op)
        yield from (f"  {line}" for line in lines)


class _Statement:
    def __init__(self, names: dict[SSAValue, str], positions: Positions) -> None:
        self.texts, self.positions = dict(names), positions
        self.names = Names(names.values())

    def lines(self, statement: Operation) -> list[str]:
        if not isinstance(statement, sched.BlockOp):
            return [f"prefetch({self._element(statement)})"]
        lines = []
        for op in loops.children(statement):
            text = self._text(op)
            if not op.results:
                lines.append(text)
            elif len(text) > _MAX_TERM or (op.results[0].has_more_than_one_use() and self._is_computed(op)):
                self.texts[op.results[0]] = self.names.fresh("v")
                lines.append(f"{self.texts[op.results[0]]} = {_bare(text)}")
            else:
                self.texts[op.results[0]] = text
        return [*lines[:-1], f"{lines[-1]}  # block {statement.label}"]

    @staticmethod
    def _is_computed(op: Operation) -> bool:
        return bool(op.operands) and not isinstance(op, sched.LoadOp)

    def _text(self, op: Operation) -> str:
        operands = [self.texts[operand] for operand in op.operands]
        if isinstance(op, sched.LoadOp):
            guard = op.conditions.data
            return f"({self._element(op)} if {self._holds(guard)} else 0)" if guard else self._element(op)
        if isinstance(op, sched.StoreOp):
            value = _bare(operands[0])
            return f"{self._element(op)} = {f'stream({value})' if op.streaming else value}"
        if isinstance(op, sched.ReduceOp):
            state, values = self._element(op), ", ".join(map(_bare, operands[: len(op.values)]))
            if op.reducer.data in _UPDATES:
                return f"{state} {_UPDATES[op.reducer.data]} {values}"
            return f"{state} = {op.reducer.data}({state}, {values})"
        if isinstance(op, arith.ConstantOp):
            dtype = loop_dialect.dtype_of(op.result)
            value = scalars.constant_value(op)
            return str(dtype.accumulator.numpy.type(value) if dtype.kind == "f" else value)
        if isinstance(op, loop_dialect.IndexOp):
            return self.positions.of(op.value.data).as_operand()
        if isinstance(op, loop_dialect.HoldsOp):
            return f"({self._holds(op.conditions.data)})"
        if isinstance(op, loop_dialect.LetOp):
            return f"{op.variable.data} = {_bare(operands[0])}"
        if isinstance(op, loop_dialect.CheckOp):
            return f"assert {_bare(operands[0])}"
        if isinstance(op, loop_dialect.CastOp):
            return f"{DType[op.dtype.data]}({_bare(operands[0])})"
        function = (scalars.function_of(op) or (op.name,))[0]
        if function in _OPERATORS:
            return f"({operands[0]} {_OPERATORS[function]} {operands[1]})"
        return f"{function}({', '.join(map(_bare, operands))})"

    def _element(self, access: Operation) -> str:
        assert isinstance(access, sched.AccessOp)
        index = list(map(self.positions.of, access.index.data))
        return ", ".join(f"{self.texts[buffer]}{index or ''}" for buffer in access.buffers)

    def _holds(self, conditions: Sequence[Expr]) -> str:
        return " and ".join(syntax.format_condition(self.positions.of(each)) for each in conditions) or "True"


def _bare(text: str) -> str:
    """Without the brackets that are around all of it."""
    depth = 0
    for bracket in re.finditer(r"[()]", text):
        depth += 1 if bracket[0] == "(" else -1
        if depth == 0:
            return text[1:-1] if text[0] == "(" and bracket.end() == len(text) else text
    return text
