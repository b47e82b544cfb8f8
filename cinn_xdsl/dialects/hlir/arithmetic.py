"""Arithmetic, bitwise and comparison ops, each with the meaning of the NumPy ufunc that it names."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects.hlir.elementwise import BinaryOp, ComparisonOp, ConvertingOp, UnaryOp


@irdl_op_definition
class NegOp(UnaryOp):
    name = "hlir.neg"
    FUNCTION: ClassVar = "negative"
    KINDS: ClassVar = "iuf"


@irdl_op_definition
class AbsOp(UnaryOp):
    name = "hlir.abs"
    FUNCTION: ClassVar = "absolute"
    KINDS: ClassVar = "biuf"


@irdl_op_definition
class SignOp(UnaryOp):
    name = "hlir.sign"
    FUNCTION: ClassVar = "sign"
    KINDS: ClassVar = "iuf"
    COST: ClassVar = 4


@irdl_op_definition
class AddOp(BinaryOp):
    name = "hlir.add"
    FUNCTION: ClassVar = "add"
    KINDS: ClassVar = "biuf"


@irdl_op_definition
class SubOp(BinaryOp):
    name = "hlir.sub"
    FUNCTION: ClassVar = "subtract"
    KINDS: ClassVar = "iuf"


@irdl_op_definition
class MulOp(BinaryOp):
    name = "hlir.mul"
    FUNCTION: ClassVar = "multiply"
    KINDS: ClassVar = "biuf"


@irdl_op_definition
class DivOp(BinaryOp):
    name = "hlir.div"
    FUNCTION: ClassVar = "divide"
    COST: ClassVar = 6


@irdl_op_definition
class FloorDivOp(BinaryOp):
    name = "hlir.floor_div"
    FUNCTION: ClassVar = "floor_divide"
    KINDS: ClassVar = "iuf"
    COST: ClassVar = 24


@irdl_op_definition
class ModOp(BinaryOp):
    name = "hlir.mod"
    FUNCTION: ClassVar = "remainder"
    KINDS: ClassVar = "iuf"
    COST: ClassVar = 24


@irdl_op_definition
class FmodOp(BinaryOp):
    name = "hlir.fmod"
    FUNCTION: ClassVar = "fmod"
    KINDS: ClassVar = "iuf"
    COST: ClassVar = 24


@irdl_op_definition
class PowOp(BinaryOp):
    name = "hlir.pow"
    FUNCTION: ClassVar = "power"
    KINDS: ClassVar = "iuf"
    COST: ClassVar = 64


@irdl_op_definition
class MinOp(BinaryOp):
    name = "hlir.min"
    FUNCTION: ClassVar = "minimum"
    KINDS: ClassVar = "biuf"
    COST: ClassVar = 2


@irdl_op_definition
class MaxOp(BinaryOp):
    name = "hlir.max"
    FUNCTION: ClassVar = "maximum"
    KINDS: ClassVar = "biuf"
    COST: ClassVar = 2


@irdl_op_definition
class FminOp(BinaryOp):
    name = "hlir.fmin"
    FUNCTION: ClassVar = "fmin"
    COST: ClassVar = 3


@irdl_op_definition
class FmaxOp(BinaryOp):
    name = "hlir.fmax"
    FUNCTION: ClassVar = "fmax"
    COST: ClassVar = 3


@irdl_op_definition
class AndOp(BinaryOp):
    name = "hlir.and"
    FUNCTION: ClassVar = "bitwise_and"
    KINDS: ClassVar = "biu"


@irdl_op_definition
class OrOp(BinaryOp):
    name = "hlir.or"
    FUNCTION: ClassVar = "bitwise_or"
    KINDS: ClassVar = "biu"


@irdl_op_definition
class XorOp(BinaryOp):
    name = "hlir.xor"
    FUNCTION: ClassVar = "bitwise_xor"
    KINDS: ClassVar = "biu"


@irdl_op_definition
class NotOp(UnaryOp):
    name = "hlir.not"
    FUNCTION: ClassVar = "invert"
    KINDS: ClassVar = "biu"


@irdl_op_definition
class ShiftLeftOp(BinaryOp):
    name = "hlir.shift_left"
    FUNCTION: ClassVar = "left_shift"
    KINDS: ClassVar = "iu"
    COST: ClassVar = 2


@irdl_op_definition
class ShiftRightOp(BinaryOp):
    name = "hlir.shift_right"
    FUNCTION: ClassVar = "right_shift"
    KINDS: ClassVar = "iu"
    COST: ClassVar = 2


@irdl_op_definition
class PopcountOp(ConvertingOp):
    name = "hlir.popcount"
    FUNCTION: ClassVar = "bitwise_count"
    KINDS: ClassVar = "iu"
    RESULT: ClassVar = DType.u8
    COST: ClassVar = 8


@irdl_op_definition
class GcdOp(BinaryOp):
    name = "hlir.gcd"
    FUNCTION: ClassVar = "gcd"
    KINDS: ClassVar = "iu"
    COST: ClassVar = 128


@irdl_op_definition
class LcmOp(BinaryOp):
    name = "hlir.lcm"
    FUNCTION: ClassVar = "lcm"
    KINDS: ClassVar = "iu"
    COST: ClassVar = 128


@irdl_op_definition
class EqualOp(ComparisonOp):
    name = "hlir.equal"
    FUNCTION: ClassVar = "equal"


@irdl_op_definition
class NotEqualOp(ComparisonOp):
    name = "hlir.not_equal"
    FUNCTION: ClassVar = "not_equal"


@irdl_op_definition
class LessOp(ComparisonOp):
    name = "hlir.less"
    FUNCTION: ClassVar = "less"


@irdl_op_definition
class LessEqualOp(ComparisonOp):
    name = "hlir.less_equal"
    FUNCTION: ClassVar = "less_equal"


@irdl_op_definition
class GreaterOp(ComparisonOp):
    name = "hlir.greater"
    FUNCTION: ClassVar = "greater"


@irdl_op_definition
class GreaterEqualOp(ComparisonOp):
    name = "hlir.greater_equal"
    FUNCTION: ClassVar = "greater_equal"
