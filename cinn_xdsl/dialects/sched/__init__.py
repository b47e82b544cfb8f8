"""The sched dialect: kernels as loop nests, and the scripts that schedule them."""

from xdsl.ir import Dialect

from cinn_xdsl.dialects.registry import ops_among
from cinn_xdsl.dialects.sched.payload import (
    SCOPES as SCOPES,
    THREAD_AXES as THREAD_AXES,
    THREAD_X as THREAD_X,
    THREAD_Y as THREAD_Y,
    AccessOp as AccessOp,
    AllocOp as AllocOp,
    BlockOp as BlockOp,
    CallOp as CallOp,
    ForOp as ForOp,
    KernelOp as KernelOp,
    LoadOp as LoadOp,
    ReduceOp as ReduceOp,
    StoreOp as StoreOp,
    TouchOp as TouchOp,
)
from cinn_xdsl.dialects.sched.script import (
    BindOp as BindOp,
    BlockHandle as BlockHandle,
    CacheReadOp as CacheReadOp,
    CacheWriteOp as CacheWriteOp,
    CascadeOp as CascadeOp,
    ComputeAtOp as ComputeAtOp,
    ComputeInlineOp as ComputeInlineOp,
    DecomposeReductionOp as DecomposeReductionOp,
    FuseOp as FuseOp,
    GetBlockOp as GetBlockOp,
    GetLoopOp as GetLoopOp,
    LoopHandle as LoopHandle,
    PadOp as PadOp,
    ParallelOp as ParallelOp,
    PrefetchOp as PrefetchOp,
    ReorderOp as ReorderOp,
    ReverseComputeAtOp as ReverseComputeAtOp,
    ReverseComputeInlineOp as ReverseComputeInlineOp,
    RfactorOp as RfactorOp,
    ScriptOp as ScriptOp,
    SinkOp as SinkOp,
    SkewOp as SkewOp,
    SplitOp as SplitOp,
    StepOp as StepOp,
    StreamStoreOp as StreamStoreOp,
    TileOp as TileOp,
    TwoPassOp as TwoPassOp,
    UnrollOp as UnrollOp,
    VectorizeOp as VectorizeOp,
)

Sched = Dialect("sched", ops_among(globals()), [LoopHandle, BlockHandle])

# Only the ops are public. The other names are for the compiler itself.
__all__ = [op.__name__ for op in Sched.operations]
