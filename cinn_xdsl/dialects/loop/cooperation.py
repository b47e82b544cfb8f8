"""How the blocks of one launch combine their results."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects.attributes import ALWAYS, ConditionsAttr, ExprAttr, ExprsAttr, RangesAttr, WordAttr
from cinn_xdsl.dialects.directives import Untyped, untyped
from cinn_xdsl.dialects.loop.types import BufferType, buffer_of, expect_type, lanes_of, value_type
from cinn_xdsl.dialects.reducers import REDUCERS, verify_state


@irdl_op_definition
class GridReduceOp(IRDLOperation):
    """Folds, in the order of the chunks, the partial results that the blocks of a tile have stored.

    `%s = loop.grid_reduce add %sums[c] over [c < 64] : f32`
    """

    name = "loop.grid_reduce"
    reducer = prop_def(WordAttr)
    partials = var_operand_def(BufferType)
    index = prop_def(ExprsAttr)
    chunks = prop_def(RangesAttr)
    conditions = prop_def(ConditionsAttr, default_value=ALWAYS)
    state = var_result_def()
    custom_directives = (Untyped,)
    assembly_format = (
        f"$reducer {untyped('partials')} `` $index `over` $chunks (`where` $conditions^)?"
        " attr-dict `:` type($state)"
    )

    def __init__(
        self,
        reducer: str,
        partials: Sequence[SSAValue],
        offset: Expr,
        chunks: tuple[str, Expr],
        lanes: int,
        conditions: Sequence[Expr],
    ) -> None:
        super().__init__(
            operands=[partials],
            properties={
                "reducer": WordAttr(reducer),
                "index": ExprsAttr((offset,)),
                "chunks": RangesAttr((chunks,)),
                "conditions": ConditionsAttr(tuple(conditions)),
            },
            result_types=[[value_type(buffer_of(partial).dtype, lanes) for partial in partials]],
        )

    @property
    def dtypes(self) -> list[DType]:
        return [buffer_of(partial).dtype for partial in self.partials]

    def verify_(self) -> None:
        verify_state(self.reducer.data, self.dtypes)
        counts = len(self.index.data), len(self.chunks.data), len(self.state)
        if self.reducer.data not in REDUCERS or counts != (1, 1, len(self.partials)):
            raise VerifyException(
                "loop.grid_reduce takes one offset and one range, and has a result for each buffer"
            )
        for position, (value, dtype) in enumerate(zip(self.state, self.dtypes)):
            expect_type(value, dtype, lanes_of(self.state[0]), f"result {position}")


@irdl_op_definition
class UpdateSemaphoreOp(IRDLOperation):
    """Publishes this block's stores, and tells whether it is the last of `arrivals` to do so.

    The last block then sees the stores of all the others, and resets the counter. Nobody waits.
    """

    name = "loop.update_semaphore"
    counters = operand_def(BufferType)
    index = prop_def(ExprsAttr)
    arrivals = prop_def(ExprAttr)
    last = result_def(i1)
    custom_directives = (Untyped,)
    assembly_format = f"{untyped('counters')} `` $index `of` $arrivals attr-dict"

    def __init__(self, counters: SSAValue, offset: Expr, arrivals: Expr) -> None:
        properties = {"index": ExprsAttr((offset,)), "arrivals": ExprAttr(arrivals)}
        super().__init__(operands=[counters], properties=properties, result_types=[i1])

    def verify_(self) -> None:
        counters = buffer_of(self.counters)
        if counters.dtype is not DType.i32 or len(self.index.data) != 1:
            raise VerifyException(
                f"a semaphore is at one offset in a buffer of i32, "
                f"not at {list(self.index.data)} in {counters.brief}"
            )
