"""Leaves a kernel's grid reduces, and all that follows them, to the block that finishes last."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis.host_loops import largest, loops_around, outermost
from cinn_xdsl.analysis.phases import Phase, classify, has_open_grid_reduce
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import ONE, Expr, flatten, maximum, product
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.locations import inherit_location, place_of
from cinn_xdsl.dialects.moving import detached
from cinn_xdsl.passes.lowering.buffers import size_in_bucket


@dataclass(frozen=True)
class LoopInsertSemaphoreFences(ModulePass):
    """Put one `loop.update_semaphore` before each kernel's grid reduces, however many there are."""

    name = "loop-insert-semaphore-fences"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels = [
            kernel for kernel in op.ops if isinstance(kernel, loop.KernelOp) and has_open_grid_reduce(kernel)
        ]
        launches = [launch for launch in op.walk() if isinstance(launch, loop.LaunchOp)] if kernels else []
        for kernel in kernels:
            _fence(kernel, [launch for launch in launches if launch.callee == kernel.label])


def _fence(kernel: loop.KernelOp, launches: list[loop.LaunchOp]) -> None:
    statements, body = classify(kernel), kernel.body.block
    late = statements[[statement.phase for statement in statements].index(Phase.GRID_REDUCE) :]
    for statement in late:
        if statement.phase is Phase.UPSTREAM and not isinstance(statement.op, loop.BarrierOp):
            raise CinnValueError(
                f"this {statement.op.name} must run in every block, but follows a grid reduce",
                place=place_of(statement.op),
                hint="run loop-group-cross-block-reductions first",
            )
    # The last axis of the grid is the chunks, and the others are spatial tiles, each with its own counter.
    *tiles, (_, chunks) = kernel.blocks.data or [("", ONE)]
    shape = [extent for _, extent in tiles]
    type = loop.BufferType.of(DType.i32, [_most_tiles(shape, launches)])
    counters = body.insert_arg(type, len(body.args))
    update = loop.UpdateSemaphoreOp(counters, flatten([Expr.of(name) for name, _ in tiles], shape), chunks)
    counters.name_hint, update.last.name_hint = "counters", "last"
    guard = loop.IfOp(update.last)
    inherit_location([update, guard], late[0].op)
    guard.body.block.add_ops(detached(statement.op for statement in late))
    body.add_ops([update, guard])
    for launch in launches:
        alloc = loop.AllocOp("semaphore", type)
        Rewriter.insert_op(alloc, InsertPoint.before(outermost(launch)))
        launch.operands = [*launch.operands, alloc.result]


def _most_tiles(shape: list[Expr], launches: list[loop.LaunchOp]) -> Expr:
    """The iterations of a host loop share their counters, which each launch leaves as zeros."""
    nests = list(map(loops_around, launches))
    if any(nests):
        return product(maximum(0, *(largest(extent, nest) for nest in nests)) for extent in shape)
    conditions = {launch.conditions.data for launch in launches}
    return size_in_bucket(product(shape), conditions.pop() if len(conditions) == 1 else ())
