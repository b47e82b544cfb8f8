"""How the threads of a block, and the blocks of a launch, combine their results."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue
from xdsl.irdl import (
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
from cinn_xdsl.dialects.loop.values import FoldOp
from cinn_xdsl.dialects.operation import Op
from cinn_xdsl.dialects.reducers import REDUCERS, verify_state

_NO_THREADS = ExprsAttr(())


@irdl_op_definition
class BarrierOp(Op):
    """Waits for all the threads of the block, which then see each other's stores."""

    name = "loop.barrier"
    assembly_format = "attr-dict"


@irdl_op_definition
class ReduceThreadsOp(FoldOp):
    """Combines, lane by lane, the states of the threads that differ only along some axes.

    Each of them gets the same result. `%s = loop.reduce_threads add f32 %v across [tx] : f32`
    """

    name = "loop.reduce_threads"
    across = prop_def(ExprsAttr)
    assembly_format = f"$reducer $dtype {untyped('inputs')} `across` $across attr-dict `:` type($state)"

    def __init__(
        self, reducer: str, dtypes: Sequence[DType], inputs: Sequence[SSAValue], across: Sequence[str]
    ) -> None:
        super().__init__(reducer, dtypes, inputs, lanes_of(inputs[0]))
        self.across = ExprsAttr(tuple(map(Expr.of, across)))

    def verify_(self) -> None:
        lanes = max(map(lanes_of, self.inputs), default=1)
        self.verify_fold(1, lanes, lanes)
        if self.reducer.data not in REDUCERS:
            raise VerifyException(f"threads are in no order, so they cannot combine by `{self.reducer.data}`")


@irdl_op_definition
class GridReduceOp(Op):
    """Folds, in the order of the chunks, the partial results that the blocks of a tile have stored.

    `%s = loop.grid_reduce add %sums[c] over [c < 64] : f32`

    With `across [tx]`, the threads along those axes take the chunks in turn, and fold what they get.
    """

    name = "loop.grid_reduce"
    reducer = prop_def(WordAttr)
    partials = var_operand_def(BufferType)
    index = prop_def(ExprsAttr)
    chunks = prop_def(RangesAttr)
    conditions = prop_def(ConditionsAttr, default_value=ALWAYS)
    across = prop_def(ExprsAttr, default_value=_NO_THREADS)
    state = var_result_def()
    custom_directives = (Untyped,)
    assembly_format = (
        f"$reducer {untyped('partials')} `` $index `over` $chunks (`where` $conditions^)?"
        " (`across` $across^)? attr-dict `:` type($state)"
    )

    def __init__(
        self,
        reducer: str,
        partials: Sequence[SSAValue],
        offset: Expr,
        chunks: tuple[str, Expr],
        lanes: int,
        conditions: Sequence[Expr],
        across: Sequence[str] = (),
    ) -> None:
        super().__init__(
            operands=[partials],
            properties={
                "reducer": WordAttr(reducer),
                "index": ExprsAttr((offset,)),
                "chunks": RangesAttr((chunks,)),
                "conditions": ConditionsAttr(tuple(conditions)),
                "across": ExprsAttr(tuple(map(Expr.of, across))),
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
class UpdateSemaphoreOp(Op):
    """Publishes this block's stores, and tells whether it is the last of `arrivals` to do so.

    The last block then sees the stores of all the others, and resets the counter. No block waits.
    On a GPU it is also a barrier, and all the threads of a block get the same answer.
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
