"""Lays out a call's scratch buffers in one arena."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.analysis.launches import arenas
from cinn_xdsl.base.expr import ZERO, Expr, maximum
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.attributes import ExprAttr
from cinn_xdsl.dialects.module import target_of

_ALIGNMENT = 64


@dataclass(frozen=True)
class LoopPlanBuffers(ModulePass):
    """Give each scratch buffer an offset in the arena. Buffers that are never live together share memory."""

    name = "loop-plan-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = [function for function in op.ops if isinstance(function, FuncOp) and function.body.blocks]
        for function in functions:
            for scopes in arenas(isinstance(target_of(op), Gpu)):
                offset = ZERO
                for slot in _assign_slots(list(function.body.block.ops), scopes):
                    for alloc in slot.allocs:
                        alloc.offset = ExprAttr(offset)
                    offset += slot.size.ceil_div(_ALIGNMENT) * _ALIGNMENT


@dataclass(eq=False)
class _Slot:
    """A stretch of the arena. Sizes may be symbolic, so memory is reused by whole slots."""

    size: Expr = ZERO
    allocs: list[loop.AllocOp] = field(default_factory=list)


def _assign_slots(ops: list[Operation], scopes: Collection[str]) -> list[_Slot]:
    last_use: dict[SSAValue, Operation] = {
        value: op for op in ops for inner in op.walk() for value in inner.operands
    }
    slots: list[_Slot] = []
    free: list[_Slot] = []
    freed_by: dict[Operation, list[_Slot]] = defaultdict(list)
    for op in ops:
        if isinstance(op, loop.AllocOp) and op.scope.data in scopes:
            size = loop.buffer_of(op.result).bytes
            if not free:
                slots.append(_Slot())
                free.append(slots[-1])
            free.remove(slot := min(free, key=lambda slot: abs(estimate(slot.size) - estimate(size))))
            slot.size = maximum(slot.size, size) if slot.allocs else size
            slot.allocs.append(op)
            freed_by[last_use.get(op.result, op)].append(slot)
        free += freed_by.pop(op, [])
    return slots
