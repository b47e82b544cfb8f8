"""Buffers and their accesses. An offset counts elements from the start of the buffer."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
)
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects.attributes import ALWAYS, ConditionsAttr, ElementsAttr, ExprAttr, ExprsAttr, WordAttr
from cinn_xdsl.dialects.directives import Untyped, untyped
from cinn_xdsl.dialects.loop.types import BufferType, buffer_of, expect_type, lanes_of, value_type
from cinn_xdsl.dialects.operation import Op
from cinn_xdsl.dialects.wording import counted

KERNEL_SCOPES = ("local", "shared")
SCOPES = (*KERNEL_SCOPES, "output", "scratch", "semaphore")


@irdl_op_definition
class AllocOp(Op):
    """A buffer.

    A `local` one belongs to a kernel's thread, and a `shared` one to all the threads of a GPU block. The host
    function makes the others: an `output`, a `scratch` buffer, or a `semaphore`, which is scratch that starts
    as zeros. `loop-plan-buffers` gives those two their `offset`, in bytes, within the call's arena.
    """

    name = "loop.alloc"
    scope = prop_def(WordAttr)
    offset = opt_prop_def(ExprAttr)
    result = result_def(BufferType)
    assembly_format = "$scope (`at` $offset^)? attr-dict `:` type($result)"

    def __init__(self, scope: str, type: BufferType) -> None:
        super().__init__(properties={"scope": WordAttr(scope)}, result_types=[type])

    def verify_(self) -> None:
        scope, type = self.scope.data, buffer_of(self.result)
        if scope not in SCOPES:
            raise VerifyException(f"unknown scope `{scope}`: use {', '.join(SCOPES)}")
        if scope in KERNEL_SCOPES and (type.bytes.const is None or not 0 <= type.bytes.const <= 2**20):
            raise VerifyException(
                f"a {scope} buffer has a constant size of at most 1 MiB, unlike {type.brief}"
            )


@irdl_op_definition
class ConstantOp(Op):
    """A read-only buffer of known elements, in the host function."""

    name = "loop.constant"
    elements = prop_def(ElementsAttr)
    result = result_def(BufferType)
    assembly_format = "$elements attr-dict `:` type($result)"

    def __init__(self, elements: ElementsAttr, type: BufferType) -> None:
        super().__init__(properties={"elements": elements}, result_types=[type])

    def verify_(self) -> None:
        dtype, count, type = self.elements.data.dtype, self.elements.count, buffer_of(self.result)
        if dtype != type.dtype or count != type.size:
            raise VerifyException(f"{counted(count, 'element')} of {dtype} cannot fill {type.brief}")


class AccessOp(Op):
    """The base of loads and stores, which touch only the lanes where the conditions hold.

    How the offset depends on `lane.id` makes a vector access contiguous, strided or a gather.
    """

    buffer = operand_def(BufferType)
    index = prop_def(ExprsAttr)
    conditions = prop_def(ConditionsAttr, default_value=ALWAYS)
    custom_directives = (Untyped,)

    @staticmethod
    def at(offset: Expr, conditions: Sequence[Expr] = ()) -> dict[str, Attribute]:
        return {"index": ExprsAttr((offset,)), "conditions": ConditionsAttr(tuple(conditions))}

    @property
    def offset(self) -> Expr:
        return self.index.data[0]

    def verify_access(self, value: SSAValue | None) -> None:
        buffer = buffer_of(self.buffer)
        if len(self.index.data) != 1:
            raise VerifyException(f"{self.name} takes one offset, not {list(self.index.data)}")
        if value is not None:
            expect_type(value, buffer.dtype, lanes_of(value), f"a value in {buffer.brief}")


_PLACE = f"{untyped('buffer')} `` $index (`where` $conditions^)?"


@irdl_op_definition
class LoadOp(AccessOp):
    """Reads an element, or one for each lane. Lanes that are not read are 0."""

    name = "loop.load"
    result = result_def()
    assembly_format = f"{_PLACE} attr-dict `:` type($result)"

    def __init__(
        self, buffer: SSAValue, offset: Expr, lanes: int = 1, conditions: Sequence[Expr] = ()
    ) -> None:
        result = value_type(buffer_of(buffer).dtype, lanes)
        super().__init__(operands=[buffer], properties=self.at(offset, conditions), result_types=[result])

    def verify_(self) -> None:
        self.verify_access(self.result)


@irdl_op_definition
class StoreOp(AccessOp):
    """Writes an element, or one for each lane. A `streaming` store may bypass the caches."""

    name = "loop.store"
    value = operand_def()
    streaming = opt_prop_def(UnitAttr)
    assembly_format = f"(`streaming` $streaming^)? {untyped('value')} `,` {_PLACE} attr-dict"

    def __init__(
        self,
        value: SSAValue,
        buffer: SSAValue,
        offset: Expr,
        conditions: Sequence[Expr] = (),
        streaming: bool = False,
    ) -> None:
        properties = {**self.at(offset, conditions), "streaming": UnitAttr() if streaming else None}
        super().__init__(operands=[value, buffer], properties=properties)

    def verify_(self) -> None:
        self.verify_access(self.value)


@irdl_op_definition
class PrefetchOp(AccessOp):
    """Asks for the cache line of an element, which need not exist."""

    name = "loop.prefetch"
    assembly_format = f"{_PLACE} attr-dict"

    def __init__(self, buffer: SSAValue, offset: Expr) -> None:
        super().__init__(operands=[buffer], properties=self.at(offset))

    def verify_(self) -> None:
        self.verify_access(None)
