"""Looks for an iteration of a kernel that leaves a buffer, or reads one that nothing has written."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.analysis.verification.kernels import lanes_of_op, written_buffers
from cinn_xdsl.analysis.verification.samples import Samples, describe
from cinn_xdsl.analysis.verification.wording import error, name_of
from cinn_xdsl.base.expr import ONE, ZERO, Expr
from cinn_xdsl.dialects import loop, scalars, sched
from cinn_xdsl.dialects.kernels import NamedKernel

_ANY_VALUE = Expr.of(-(2**31)), Expr.of(2**31)


def check_accesses(
    kernel: NamedKernel, calls: Samples, filled: Collection[SSAValue], launch: loop.LaunchOp | None = None
) -> None:
    """`filled` has the arguments that hold data when the kernel starts."""
    axes = (*kernel.blocks.data, *kernel.threads.data) if isinstance(kernel, loop.KernelOp) else ()
    for name, extent in axes:
        calls = calls.ranging(name, ZERO, extent)
    _Accesses(kernel, filled, launch).check_body(kernel.body.block, calls)


class _Accesses:
    def __init__(
        self, kernel: NamedKernel, filled: Collection[SSAValue], launch: loop.LaunchOp | None
    ) -> None:
        self.given: dict[SSAValue, SSAValue] = dict(zip(kernel.args, launch.buffers if launch else ()))
        self.written_so_far, self.written_somewhere = set(filled), written_buffers(kernel)
        self.unclamped: set[str] = set()

    def check_body(self, body: Block, samples: Samples) -> None:
        for op in body.ops:
            if isinstance(op, sched.ForOp):
                # Lowering drops a loop that never runs, and its writes with it.
                if op.extent != ZERO:
                    self.check_body(op.body.block, samples.ranging(op.var, ZERO, op.extent))
            elif isinstance(op, loop.ForOp):
                self.check_body(op.body.block, samples.ranging(op.variable.data, op.start.data, op.stop.data))
            elif isinstance(op, loop.IfOp):
                self.check_body(op.body.block, samples.pick(samples.hold(_conditions_of(op))))
            elif isinstance(op, sched.BlockOp):
                self.check_body(op.body.block, samples)
            elif isinstance(op, loop.LetOp):
                samples = self._named(op, samples)
            elif isinstance(op, sched.AllocOp) and op.init is not None:
                self.written_so_far.add(op.result)
            elif not isinstance(op, sched.TouchOp | loop.PrefetchOp):
                for buffer in op.operands:
                    if isinstance(buffer.type, loop.BufferType):
                        self._check_access(op, buffer, samples)

    def _named(self, let: loop.LetOp, samples: Samples) -> Samples:
        name, found = let.variable.data, _range_of(let.value)
        if found is None:
            self.unclamped.add(name)
        return samples.ranging(name, *(found or _ANY_VALUE))

    def _check_access(self, op: Operation, buffer: SSAValue, samples: Samples) -> None:
        assert isinstance(op, sched.AccessOp | loop.AccessOp | loop.GridReduceOp | loop.UpdateSemaphoreOp)
        type, index, conditions = loop.buffer_of(buffer), op.index.data, _conditions_of(op)
        for name, extent in op.chunks.data if isinstance(op, loop.GridReduceOp) else ():
            samples = samples.ranging(name, ZERO, extent)
        if (lanes := lanes_of_op(op)) > 1:
            samples = samples.across_lanes(loop.LANE, lanes)
        active, reads = (
            samples.hold(conditions),
            isinstance(op, sched.LoadOp | loop.LoadOp | loop.GridReduceOp),
        )
        for position, extent in zip(index, type.shape if isinstance(op, sched.AccessOp) else [type.size]):
            value = samples.evaluate(position)
            point = samples.witness(active & ((value < 0) | (value >= samples.evaluate(extent))))
            if point is not None:
                raise self._out_of_bounds(op, buffer, index, point)
        if not reads:
            self.written_so_far.add(buffer)
        elif buffer not in self.written_so_far and active.any():
            # A condition may leave a load to later iterations, and a masked store blends with what was there.
            may_precede = bool(conditions) or not isinstance(op, sched.LoadOp)
            if not (may_precede and buffer in self.written_somewhere):
                outer = self.given.get(buffer)
                hint = None if outer is None else f"it is {name_of(outer)} of the host function"
                raise error(op, f"{op.name} reads {name_of(buffer)} before anything writes it", hint)

    def _out_of_bounds(
        self, op: Operation, buffer: SSAValue, index: Sequence[Expr], point: dict[str, int]
    ) -> Exception:
        reached = [position.evaluate(point) for position in index]
        loaded = sorted(self.unclamped & {symbol for position in index for symbol in position.symbols})
        return error(
            op,
            f"{op.name} is out of bounds{describe(point)}: "
            f"it reaches {reached} in {name_of(buffer)}, which is {loop.buffer_of(buffer).brief}",
            f"{loaded[0]} comes from data, so bound it on both sides with `where`" if loaded else None,
        )


def _conditions_of(op: Operation) -> Sequence[Expr]:
    if isinstance(op, loop.IfOp) and op.flag is not None and isinstance(op.flag.owner, loop.HoldsOp):
        return op.flag.owner.conditions.data
    if isinstance(op, loop.IfOp | sched.LoadOp | loop.AccessOp | loop.GridReduceOp):
        return op.conditions.data
    return ()


def _range_of(value: SSAValue) -> tuple[Expr, Expr] | None:
    """The start and stop of a constant, or of a gather's `where(index <u extent, index, 0)`."""
    op = _unsplat(value).owner
    if (constant := _fixed(value)) is not None:
        return constant, constant + ONE
    if not isinstance(op, loop.ApplyOp) or op.function.data != "where":
        return None
    valid, index, otherwise = map(_unsplat, op.arguments)
    test = valid.owner
    if not isinstance(test, loop.ApplyOp) or (test.function.data, test.dtype.data) != ("less", "u64"):
        return None
    extent = _fixed(test.arguments[1])
    clamps = _unsplat(test.arguments[0]) is index and _fixed(otherwise) == 0
    return (ZERO, extent) if clamps and extent is not None else None


def _fixed(value: SSAValue) -> Expr | None:
    """The expression that `value` is in every lane, if no data decides it."""
    op = _unsplat(value).owner
    if isinstance(op, arith.ConstantOp):
        return Expr.of(int(scalars.constant_value(op)))
    return op.value.data if isinstance(op, loop.IndexOp) and lanes_of_op(op) == 1 else None


def _unsplat(value: SSAValue) -> SSAValue:
    return value.owner.input if isinstance(value.owner, loop.SplatOp) else value
