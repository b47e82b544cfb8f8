"""Ops on scalars and vectors that `arith` and `math` lack. The bodies of sched blocks use them too."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.attributes import ALWAYS, ConditionsAttr, ExprAttr, IntsAttr, WordAttr
from cinn_xdsl.dialects.directives import Untyped, untyped
from cinn_xdsl.dialects.loop.types import dtype_of, expect_type, lanes_of, named_dtype, value_type
from cinn_xdsl.dialects.operation import Op
from cinn_xdsl.dialects.reducers import verify_state
from cinn_xdsl.dialects.reporting import ReportingOp
from cinn_xdsl.dialects.wording import counted

FUNCTIONS = {
    op.FUNCTION: op
    for op in hlir.Hlir.operations
    if issubclass(op, hlir.ElementwiseOp) and op is not hlir.CastOp
}
"""The scalar form of each elementwise op, by NumPy's name for it."""


class ValueOp(Op):
    result = result_def()
    custom_directives = (Untyped,)


@irdl_op_definition
class ApplyOp(ValueOp):
    """The NumPy function of that name on that dtype, as in `loop.apply floor_divide u8 %a, %b : i8`."""

    name = "loop.apply"
    function = prop_def(WordAttr)
    dtype = prop_def(WordAttr)
    arguments = var_operand_def()
    traits = traits_def(Pure())
    assembly_format = f"$function $dtype {untyped('arguments')} attr-dict `:` type($result)"

    def __init__(self, function: str, dtype: DType, arguments: Sequence[SSAValue]) -> None:
        super().__init__(
            operands=[arguments],
            properties={"function": WordAttr(function), "dtype": WordAttr(dtype.name)},
            result_types=[value_type(FUNCTIONS[function].RESULT or dtype, lanes_of(arguments[0]))],
        )

    def verify_(self) -> None:
        function, dtype, lanes = self.function.data, named_dtype(self.dtype.data), lanes_of(self.result)
        if function not in FUNCTIONS or dtype.kind not in FUNCTIONS[function].KINDS:
            raise VerifyException(f"there is no function `{function}` of {dtype}")
        expected = FUNCTIONS[function].operand_dtypes(dtype)
        if len(self.arguments) != len(expected):
            raise VerifyException(
                f"`{function}` takes {counted(len(expected), 'operand')}, not {len(self.arguments)}"
            )
        for position, (argument, argument_dtype) in enumerate(zip(self.arguments, expected)):
            expect_type(argument, argument_dtype, lanes, f"operand {position} of `{function}`")
        expect_type(self.result, FUNCTIONS[function].RESULT or dtype, lanes, f"the result of `{function}`")


@irdl_op_definition
class CastOp(ValueOp):
    """The scalar form of `hlir.cast`."""

    name = "loop.cast"
    input = operand_def()
    source = prop_def(WordAttr)
    dtype = prop_def(WordAttr)
    traits = traits_def(Pure())
    assembly_format = f"{untyped('input')} `from` $source `to` $dtype attr-dict `:` type($result)"

    def __init__(self, input: SSAValue, source: DType, dtype: DType) -> None:
        super().__init__(
            operands=[input],
            properties={"source": WordAttr(source.name), "dtype": WordAttr(dtype.name)},
            result_types=[value_type(dtype, lanes_of(input))],
        )

    def verify_(self) -> None:
        expect_type(self.input, named_dtype(self.source.data), lanes_of(self.result), "the operand")
        expect_type(self.result, named_dtype(self.dtype.data), lanes_of(self.result), "the result")


@irdl_op_definition
class IndexOp(ValueOp):
    """The value of an index expression."""

    name = "loop.index"
    value = prop_def(ExprAttr)
    assembly_format = "$value attr-dict `:` type($result)"

    def __init__(self, value: Expr, dtype: DType = DType.i64, lanes: int = 1) -> None:
        super().__init__(properties={"value": ExprAttr(value)}, result_types=[value_type(dtype, lanes)])

    def verify_(self) -> None:
        if dtype_of(self.result) not in (DType.i32, DType.i64):
            raise VerifyException(f"an index is made of i32 or i64, not {self.result.type}")


@irdl_op_definition
class HoldsOp(ValueOp):
    """Whether all the conditions hold."""

    name = "loop.holds"
    conditions = prop_def(ConditionsAttr)
    assembly_format = "$conditions attr-dict `:` type($result)"

    def __init__(self, conditions: Sequence[Expr], lanes: int = 1) -> None:
        super().__init__(
            properties={"conditions": ConditionsAttr(tuple(conditions))},
            result_types=[value_type(DType.bool, lanes)],
        )

    def verify_(self) -> None:
        expect_type(self.result, DType.bool, lanes_of(self.result), "the result")


@irdl_op_definition
class LetOp(Op):
    """Names an i64 that is not negative, so that the index expressions after it can use it."""

    name = "loop.let"
    variable = prop_def(WordAttr)
    value = operand_def()
    custom_directives = (Untyped,)
    assembly_format = f"$variable `=` {untyped('value')} attr-dict"

    def __init__(self, variable: str, value: SSAValue) -> None:
        super().__init__(operands=[value], properties={"variable": WordAttr(variable)})

    def verify_(self) -> None:
        expect_type(self.value, DType.i64, lanes_of(self.value), f"the value of {self.variable.data}")


@irdl_op_definition
class CheckOp(ReportingOp):
    """Makes the call raise, once the kernel has finished, if `valid` is false where the conditions hold."""

    name = "loop.check"
    valid = operand_def()
    conditions = prop_def(ConditionsAttr, default_value=ALWAYS)
    custom_directives = (Untyped,)
    assembly_format = f"{untyped('valid')} (`where` $conditions^)? `else` $error $message attr-dict"

    def __init__(self, valid: SSAValue, conditions: Sequence[Expr], error: str, message: str) -> None:
        properties = {"conditions": ConditionsAttr(tuple(conditions)), **self.report(error, message)}
        super().__init__(operands=[valid], properties=properties)

    def verify_(self) -> None:
        super().verify_()
        expect_type(self.valid, DType.bool, lanes_of(self.valid), "the operand")


@irdl_op_definition
class SplatOp(ValueOp):
    """A scalar in every lane."""

    name = "loop.splat"
    input = operand_def()
    traits = traits_def(Pure())
    assembly_format = f"{untyped('input')} attr-dict `:` type($result)"

    def __init__(self, input: SSAValue, lanes: int) -> None:
        super().__init__(operands=[input], result_types=[value_type(dtype_of(input), lanes)])

    def verify_(self) -> None:
        expect_type(self.input, dtype_of(self.result), 1, "the operand")


@irdl_op_definition
class ShuffleOp(ValueOp):
    """The given lanes of two vectors laid end to end."""

    name = "loop.shuffle"
    first = operand_def()
    second = operand_def()
    lanes = prop_def(IntsAttr)
    traits = traits_def(Pure())
    assembly_format = f"{untyped('first')} `,` {untyped('second')} `lanes` $lanes attr-dict `:` type($result)"

    def __init__(self, first: SSAValue, second: SSAValue, lanes: Sequence[int]) -> None:
        super().__init__(
            operands=[first, second],
            properties={"lanes": IntsAttr(tuple(lanes))},
            result_types=[value_type(dtype_of(first), len(lanes))],
        )

    def verify_(self) -> None:
        dtype, width, lanes = dtype_of(self.first), lanes_of(self.first), self.lanes.data
        if width < 2 or len(lanes) < 2 or not all(0 <= lane < 2 * width for lane in lanes):
            raise VerifyException(f"cannot pick the lanes {list(lanes)} from two of {self.first.type}")
        expect_type(self.second, dtype, width, "the second operand")
        expect_type(self.result, dtype, len(lanes), "the result")


class FoldOp(Op):
    """The base of the ops that give a reducer's state. `dtype` is that of its first value."""

    reducer = prop_def(WordAttr)
    dtype = prop_def(WordAttr)
    inputs = var_operand_def()
    state = var_result_def()
    custom_directives = (Untyped,)
    assembly_format = f"$reducer $dtype {untyped('inputs')} attr-dict `:` type($state)"

    def __init__(self, reducer: str, dtypes: Sequence[DType], inputs: Sequence[SSAValue], lanes: int) -> None:
        super().__init__(
            operands=[inputs],
            properties={"reducer": WordAttr(reducer), "dtype": WordAttr(dtypes[0].name)},
            result_types=[[value_type(dtype, lanes) for dtype in dtypes]],
        )

    @property
    def dtypes(self) -> list[DType]:
        return [named_dtype(self.dtype.data), *map(dtype_of, self.state[1:])]

    def verify_fold(self, states: int, lanes_in: int, lanes_out: int) -> None:
        verify_state(self.reducer.data, self.dtypes if self.state else ())
        if len(self.inputs) != states * len(self.state):
            raise VerifyException(
                f"{self.name} needs {counted(states * len(self.state), 'operand')}, not {len(self.inputs)}"
            )
        for position, (value, dtype) in enumerate(zip(self.inputs, self.dtypes * states)):
            expect_type(value, dtype, lanes_in, f"operand {position}")
        for position, (value, dtype) in enumerate(zip(self.state, self.dtypes)):
            expect_type(value, dtype, lanes_out, f"result {position}")


@irdl_op_definition
class CombineOp(FoldOp):
    """Combines two states, lane by lane."""

    name = "loop.combine"
    traits = traits_def(Pure())

    def verify_(self) -> None:
        lanes = max(map(lanes_of, self.inputs), default=1)
        self.verify_fold(2, lanes, lanes)


@irdl_op_definition
class ReduceLanesOp(FoldOp):
    """Combines the lanes of a state into one, as a balanced tree."""

    name = "loop.reduce_lanes"
    traits = traits_def(Pure())

    def verify_(self) -> None:
        lanes = max(map(lanes_of, self.inputs), default=1)
        if lanes & (lanes - 1):
            raise VerifyException(f"loop.reduce_lanes needs a power of two of lanes, not {lanes}")
        self.verify_fold(1, lanes, 1)


@irdl_op_definition
class MultiplyAddOp(ValueOp):
    """`a * b + c` in a sum of products, rounded once where the target can."""

    name = "loop.multiply_add"
    arguments = var_operand_def()
    traits = traits_def(Pure())
    assembly_format = f"{untyped('arguments')} attr-dict `:` type($result)"

    def __init__(self, a: SSAValue, b: SSAValue, c: SSAValue) -> None:
        super().__init__(operands=[[a, b, c]], result_types=[c.type])

    def verify_(self) -> None:
        types = [argument.type for argument in self.arguments]
        if dtype_of(self.result) not in (DType.f32, DType.f64) or types != [self.result.type] * 3:
            found = ", ".join(map(str, [*types, self.result.type]))
            raise VerifyException(
                f"loop.multiply_add needs three operands and a result of f32 or f64, not {found}"
            )
