"""Functions of floats, each with the meaning of the NumPy ufunc that it names."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects.hlir.elementwise import BinaryOp, ConvertingOp, UnaryOp


@irdl_op_definition
class SqrtOp(UnaryOp):
    name = "hlir.sqrt"
    FUNCTION: ClassVar = "sqrt"
    COST: ClassVar = 8


@irdl_op_definition
class CbrtOp(UnaryOp):
    name = "hlir.cbrt"
    FUNCTION: ClassVar = "cbrt"
    COST: ClassVar = 32


@irdl_op_definition
class ExpOp(UnaryOp):
    name = "hlir.exp"
    FUNCTION: ClassVar = "exp"
    COST: ClassVar = 16


@irdl_op_definition
class Exp2Op(UnaryOp):
    name = "hlir.exp2"
    FUNCTION: ClassVar = "exp2"
    COST: ClassVar = 16


@irdl_op_definition
class Expm1Op(UnaryOp):
    name = "hlir.expm1"
    FUNCTION: ClassVar = "expm1"
    COST: ClassVar = 24


@irdl_op_definition
class LogOp(UnaryOp):
    name = "hlir.log"
    FUNCTION: ClassVar = "log"
    COST: ClassVar = 24


@irdl_op_definition
class Log2Op(UnaryOp):
    name = "hlir.log2"
    FUNCTION: ClassVar = "log2"
    COST: ClassVar = 24


@irdl_op_definition
class Log10Op(UnaryOp):
    name = "hlir.log10"
    FUNCTION: ClassVar = "log10"
    COST: ClassVar = 24


@irdl_op_definition
class Log1pOp(UnaryOp):
    name = "hlir.log1p"
    FUNCTION: ClassVar = "log1p"
    COST: ClassVar = 24


@irdl_op_definition
class SinOp(UnaryOp):
    name = "hlir.sin"
    FUNCTION: ClassVar = "sin"
    COST: ClassVar = 24


@irdl_op_definition
class CosOp(UnaryOp):
    name = "hlir.cos"
    FUNCTION: ClassVar = "cos"
    COST: ClassVar = 24


@irdl_op_definition
class TanOp(UnaryOp):
    name = "hlir.tan"
    FUNCTION: ClassVar = "tan"
    COST: ClassVar = 24


@irdl_op_definition
class SinhOp(UnaryOp):
    name = "hlir.sinh"
    FUNCTION: ClassVar = "sinh"
    COST: ClassVar = 24


@irdl_op_definition
class CoshOp(UnaryOp):
    name = "hlir.cosh"
    FUNCTION: ClassVar = "cosh"
    COST: ClassVar = 24


@irdl_op_definition
class TanhOp(UnaryOp):
    name = "hlir.tanh"
    FUNCTION: ClassVar = "tanh"
    COST: ClassVar = 24


@irdl_op_definition
class ErfOp(UnaryOp):
    """`math.erf`."""

    name = "hlir.erf"
    FUNCTION: ClassVar = "erf"
    COST: ClassVar = 24


@irdl_op_definition
class ErfcOp(UnaryOp):
    """`math.erfc`."""

    name = "hlir.erfc"
    FUNCTION: ClassVar = "erfc"
    COST: ClassVar = 64


@irdl_op_definition
class AsinOp(UnaryOp):
    name = "hlir.asin"
    FUNCTION: ClassVar = "arcsin"
    COST: ClassVar = 32


@irdl_op_definition
class AcosOp(UnaryOp):
    name = "hlir.acos"
    FUNCTION: ClassVar = "arccos"
    COST: ClassVar = 32


@irdl_op_definition
class AtanOp(UnaryOp):
    name = "hlir.atan"
    FUNCTION: ClassVar = "arctan"
    COST: ClassVar = 32


@irdl_op_definition
class AsinhOp(UnaryOp):
    name = "hlir.asinh"
    FUNCTION: ClassVar = "arcsinh"
    COST: ClassVar = 32


@irdl_op_definition
class AcoshOp(UnaryOp):
    name = "hlir.acosh"
    FUNCTION: ClassVar = "arccosh"
    COST: ClassVar = 32


@irdl_op_definition
class AtanhOp(UnaryOp):
    name = "hlir.atanh"
    FUNCTION: ClassVar = "arctanh"
    COST: ClassVar = 32


@irdl_op_definition
class Atan2Op(BinaryOp):
    name = "hlir.atan2"
    FUNCTION: ClassVar = "arctan2"
    COST: ClassVar = 40


@irdl_op_definition
class HypotOp(BinaryOp):
    name = "hlir.hypot"
    FUNCTION: ClassVar = "hypot"
    COST: ClassVar = 24


@irdl_op_definition
class LogaddexpOp(BinaryOp):
    name = "hlir.logaddexp"
    FUNCTION: ClassVar = "logaddexp"
    COST: ClassVar = 48


@irdl_op_definition
class Logaddexp2Op(BinaryOp):
    name = "hlir.logaddexp2"
    FUNCTION: ClassVar = "logaddexp2"
    COST: ClassVar = 48


@irdl_op_definition
class FloorOp(UnaryOp):
    name = "hlir.floor"
    FUNCTION: ClassVar = "floor"


@irdl_op_definition
class CeilOp(UnaryOp):
    name = "hlir.ceil"
    FUNCTION: ClassVar = "ceil"


@irdl_op_definition
class TruncOp(UnaryOp):
    name = "hlir.trunc"
    FUNCTION: ClassVar = "trunc"


@irdl_op_definition
class RintOp(UnaryOp):
    name = "hlir.rint"
    FUNCTION: ClassVar = "rint"


@irdl_op_definition
class CopysignOp(BinaryOp):
    name = "hlir.copysign"
    FUNCTION: ClassVar = "copysign"
    COST: ClassVar = 2


@irdl_op_definition
class SignbitOp(ConvertingOp):
    name = "hlir.signbit"
    FUNCTION: ClassVar = "signbit"
    RESULT: ClassVar = DType.bool


@irdl_op_definition
class NextafterOp(BinaryOp):
    name = "hlir.nextafter"
    FUNCTION: ClassVar = "nextafter"
    COST: ClassVar = 10


@irdl_op_definition
class SpacingOp(UnaryOp):
    name = "hlir.spacing"
    FUNCTION: ClassVar = "spacing"
    COST: ClassVar = 10


@irdl_op_definition
class MantissaOp(UnaryOp):
    """`np.frexp(x)[0]`."""

    name = "hlir.mantissa"
    FUNCTION: ClassVar = "frexp_mantissa"
    COST: ClassVar = 8


@irdl_op_definition
class ExponentOp(ConvertingOp):
    """`np.frexp(x)[1]`."""

    name = "hlir.exponent"
    FUNCTION: ClassVar = "frexp_exponent"
    RESULT: ClassVar = DType.i32
    COST: ClassVar = 8
