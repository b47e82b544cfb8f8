"""The hlir dialect: a small, closed set of tensor operations in SSA form."""

from xdsl.ir import Dialect

from cinn_xdsl.dialects.attributes import SHARED_ATTRIBUTES
from cinn_xdsl.dialects.hlir.arithmetic import (
    AbsOp as AbsOp,
    AddOp as AddOp,
    AndOp as AndOp,
    DivOp as DivOp,
    EqualOp as EqualOp,
    FloorDivOp as FloorDivOp,
    FmaxOp as FmaxOp,
    FminOp as FminOp,
    FmodOp as FmodOp,
    GcdOp as GcdOp,
    GreaterEqualOp as GreaterEqualOp,
    GreaterOp as GreaterOp,
    LcmOp as LcmOp,
    LessEqualOp as LessEqualOp,
    LessOp as LessOp,
    MaxOp as MaxOp,
    MinOp as MinOp,
    ModOp as ModOp,
    MulOp as MulOp,
    NegOp as NegOp,
    NotEqualOp as NotEqualOp,
    NotOp as NotOp,
    OrOp as OrOp,
    PopcountOp as PopcountOp,
    PowOp as PowOp,
    ShiftLeftOp as ShiftLeftOp,
    ShiftRightOp as ShiftRightOp,
    SignOp as SignOp,
    SubOp as SubOp,
    XorOp as XorOp,
)
from cinn_xdsl.dialects.hlir.base import PureOp as PureOp, TensorOp as TensorOp, UnfusedOp as UnfusedOp
from cinn_xdsl.dialects.hlir.calls import CustomCallOp as CustomCallOp, NativeCallOp as NativeCallOp
from cinn_xdsl.dialects.hlir.composites import (
    ActivationOp as ActivationOp,
    BatchNormOp as BatchNormOp,
    BatchNormTrainingOp as BatchNormTrainingOp,
    CompositeOp as CompositeOp,
    GeluOp as GeluOp,
    GeluTanhOp as GeluTanhOp,
    LayerNormOp as LayerNormOp,
    LogSoftmaxOp as LogSoftmaxOp,
    MeanOp as MeanOp,
    NormOp as NormOp,
    ReluOp as ReluOp,
    RmsNormOp as RmsNormOp,
    SigmoidOp as SigmoidOp,
    SiluOp as SiluOp,
    SoftmaxLikeOp as SoftmaxLikeOp,
    SoftmaxOp as SoftmaxOp,
)
from cinn_xdsl.dialects.hlir.contractions import (
    ContractionOp as ContractionOp,
    ConvOp as ConvOp,
    MatmulOp as MatmulOp,
)
from cinn_xdsl.dialects.hlir.elementwise import (
    BinaryOp as BinaryOp,
    CastOp as CastOp,
    ComparisonOp as ComparisonOp,
    ElementwiseOp as ElementwiseOp,
    LdexpOp as LdexpOp,
    SelectOp as SelectOp,
    UnaryOp as UnaryOp,
)
from cinn_xdsl.dialects.hlir.foreign import (
    ForeignOp as ForeignOp,
    OpaqueType as OpaqueType,
    SubgraphOp as SubgraphOp,
    is_opaque as is_opaque,
)
from cinn_xdsl.dialects.hlir.functions import (
    AcoshOp as AcoshOp,
    AcosOp as AcosOp,
    AsinhOp as AsinhOp,
    AsinOp as AsinOp,
    Atan2Op as Atan2Op,
    AtanhOp as AtanhOp,
    AtanOp as AtanOp,
    CbrtOp as CbrtOp,
    CeilOp as CeilOp,
    CopysignOp as CopysignOp,
    CoshOp as CoshOp,
    CosOp as CosOp,
    ErfcOp as ErfcOp,
    ErfOp as ErfOp,
    Exp2Op as Exp2Op,
    Expm1Op as Expm1Op,
    ExponentOp as ExponentOp,
    ExpOp as ExpOp,
    FloorOp as FloorOp,
    HypotOp as HypotOp,
    Log1pOp as Log1pOp,
    Log2Op as Log2Op,
    Log10Op as Log10Op,
    Logaddexp2Op as Logaddexp2Op,
    LogaddexpOp as LogaddexpOp,
    LogOp as LogOp,
    MantissaOp as MantissaOp,
    NextafterOp as NextafterOp,
    RintOp as RintOp,
    SignbitOp as SignbitOp,
    SinhOp as SinhOp,
    SinOp as SinOp,
    SpacingOp as SpacingOp,
    SqrtOp as SqrtOp,
    TanhOp as TanhOp,
    TanOp as TanOp,
    TruncOp as TruncOp,
)
from cinn_xdsl.dialects.hlir.indexing import ConcatOp as ConcatOp, GatherOp as GatherOp, PadOp as PadOp
from cinn_xdsl.dialects.hlir.loops import ForOp as ForOp, LoopOp as LoopOp, WhileOp as WhileOp
from cinn_xdsl.dialects.hlir.ordering import (
    ArgSortOp as ArgSortOp,
    OrderingOp as OrderingOp,
    ScanOp as ScanOp,
    ScatterOp as ScatterOp,
    SortingOp as SortingOp,
    SortOp as SortOp,
)
from cinn_xdsl.dialects.hlir.reductions import (
    AllOp as AllOp,
    AnyOp as AnyOp,
    ArgMaxOp as ArgMaxOp,
    ArgMinOp as ArgMinOp,
    ArgReduceOp as ArgReduceOp,
    FoldOp as FoldOp,
    ProdOp as ProdOp,
    ReduceMaxOp as ReduceMaxOp,
    ReduceMinOp as ReduceMinOp,
    ReduceOp as ReduceOp,
    SumOp as SumOp,
    VarianceOp as VarianceOp,
)
from cinn_xdsl.dialects.hlir.sources import ConstantOp as ConstantOp, ExtentOp as ExtentOp, IotaOp as IotaOp
from cinn_xdsl.dialects.hlir.structure import (
    CheckOp as CheckOp,
    FusionOp as FusionOp,
    RequireOp as RequireOp,
    YieldOp as YieldOp,
)
from cinn_xdsl.dialects.hlir.types import TensorType as TensorType, type_of as type_of
from cinn_xdsl.dialects.hlir.updates import UpdateSliceOp as UpdateSliceOp
from cinn_xdsl.dialects.hlir.views import (
    BroadcastOp as BroadcastOp,
    ReshapeOp as ReshapeOp,
    SliceOp as SliceOp,
    TransposeOp as TransposeOp,
    ViewOp as ViewOp,
    WindowsOp as WindowsOp,
)
from cinn_xdsl.dialects.registry import ops_among

Hlir = Dialect("hlir", ops_among(globals()), [TensorType, OpaqueType, *SHARED_ATTRIBUTES])

# Only the ops are public. The other names are for the compiler itself.
__all__ = [op.__name__ for op in Hlir.operations]
