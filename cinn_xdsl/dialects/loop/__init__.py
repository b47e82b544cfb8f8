"""The loop dialect: explicit loops, buffers and vectors, with no decision left for a back end."""

from xdsl.ir import Dialect

from cinn_xdsl.dialects.loop.carrying import SwapOp as SwapOp, WhileOp as WhileOp
from cinn_xdsl.dialects.loop.cooperation import (
    BarrierOp as BarrierOp,
    GridReduceOp as GridReduceOp,
    ReduceThreadsOp as ReduceThreadsOp,
    UpdateSemaphoreOp as UpdateSemaphoreOp,
)
from cinn_xdsl.dialects.loop.memory import (
    KERNEL_SCOPES as KERNEL_SCOPES,
    AccessOp as AccessOp,
    AllocOp as AllocOp,
    ConstantOp as ConstantOp,
    LoadOp as LoadOp,
    PrefetchOp as PrefetchOp,
    StoreOp as StoreOp,
)
from cinn_xdsl.dialects.loop.natives import NativeCallOp as NativeCallOp
from cinn_xdsl.dialects.loop.steps import STEP as STEP, Step as Step, StepAttr as StepAttr
from cinn_xdsl.dialects.loop.structure import (
    BucketsOp as BucketsOp,
    ForOp as ForOp,
    IfOp as IfOp,
    KernelOp as KernelOp,
    LaunchOp as LaunchOp,
)
from cinn_xdsl.dialects.loop.types import (
    LANE as LANE,
    BufferType as BufferType,
    buffer_of as buffer_of,
    dtype_of as dtype_of,
    lanes_of as lanes_of,
    value_type as value_type,
)
from cinn_xdsl.dialects.loop.values import (
    ApplyOp as ApplyOp,
    CastOp as CastOp,
    CheckOp as CheckOp,
    CombineOp as CombineOp,
    HoldsOp as HoldsOp,
    IndexOp as IndexOp,
    LetOp as LetOp,
    MultiplyAddOp as MultiplyAddOp,
    ReduceLanesOp as ReduceLanesOp,
    ShuffleOp as ShuffleOp,
    SplatOp as SplatOp,
)
from cinn_xdsl.dialects.registry import ops_among

Loop = Dialect("loop", ops_among(globals()), [BufferType, StepAttr])

# Only the ops are public. The other names are for the compiler itself.
__all__ = [op.__name__ for op in Loop.operations]
