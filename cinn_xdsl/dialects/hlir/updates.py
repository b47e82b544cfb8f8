"""The op behind an assignment to a slice."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.expr import ZERO, Expr, ExprLike
from cinn_xdsl.dialects.attributes import ExprsAttr, IntsAttr
from cinn_xdsl.dialects.hlir.base import Array, Symbols, TensorOp
from cinn_xdsl.dialects.hlir.types import ANY_TENSOR, type_of
from cinn_xdsl.dialects.hlir.views import Index, Window


@irdl_op_definition
class UpdateSliceOp(TensorOp):
    """A copy of the input, in which the elements at `starts + index * steps` are those of the update."""

    name = "hlir.update_slice"
    input = operand_def(ANY_TENSOR)
    update = operand_def(ANY_TENSOR)
    starts = prop_def(ExprsAttr)
    steps = prop_def(IntsAttr)
    result = result_def(ANY_TENSOR)
    assembly_format = (
        "$input `,` $update `from` $starts `step` $steps attr-dict"
        " `:` type($input) `,` type($update) `->` type($result)"
    )

    def __init__(
        self, input: SSAValue, update: SSAValue, starts: Sequence[ExprLike], steps: Sequence[int]
    ) -> None:
        super().__init__(
            operands=[input, update],
            properties={"starts": ExprsAttr(tuple(map(Expr.of, starts))), "steps": IntsAttr(tuple(steps))},
            result_types=[input.type],
        )

    @property
    def window(self) -> Window:
        return Window(self.starts.data, self.steps.data, type_of(self.update).shape)

    def verify_(self) -> None:
        source, update = type_of(self.input), type_of(self.update)
        if update.dtype is not source.dtype:
            raise VerifyException(f"cannot update {source.brief} with {update.brief}: cast the update first")
        self.window.verify(source, "writes")
        self.expect_result(source)

    def update_index(self, index: Index) -> tuple[Index, Index]:
        """The element of the update that goes to `index`, and the conditions under which there is one."""
        positions: list[Expr] = []
        conditions: list[Expr] = []
        for at, start, step, count in zip(index, *self.window):
            offset, stride = (at - start if step > 0 else start - at), 1 if count == 1 else abs(step)
            positions.append(ZERO if count == 1 else offset // stride)
            conditions += [offset, (count - 1) * stride - offset, -(offset % stride)]
        return tuple(positions), tuple(conditions)

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        result = np.array(operands[0])
        self.window.of(result, symbols)[...] = operands[1]
        return result
