"""The class. `cinn_xdsl.schedule` has the primitives themselves."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import wraps
from numbers import Integral
from typing import Any, TypeVar, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.api.images import machine_for
from cinn_xdsl.api.modules import checked_module
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.scheduling.kernels import Kernels, Loop, LoopLike, Named
from cinn_xdsl.base.errors import CinnError, CinnTypeError, ScheduleError
from cinn_xdsl.base.expr import Expr, maximum
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.attributes import CountAttr, ExprAttr, ExprsAttr, WordAttr
from cinn_xdsl.dialects.module import choose_target, target_of
from cinn_xdsl.frontends.tracer import hide_library_frames
from cinn_xdsl.schedule.printing import format_kernel
from cinn_xdsl.schedule.tactics.estimates import power_of_two_above, widest

# A loop that is no longer than this is one vector. A longer one is split to the width of the machine.
_MAX_WHOLE_LANES = 64
# A loop of 24 is three vectors of this many lanes. One of 20 is a vector of 32 with a mask.
_MIN_LANES = 8
_GPU_VECTOR_BYTES = 16

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _step(method: _Method) -> _Method:
    @wraps(method)
    def whole_or_not_at_all(self: Schedule, *args: Any, **kwargs: Any) -> Any:
        try:
            with self._kernels.changing():
                return method(self, *args, **kwargs)
        except CinnError as error:
            hide_library_frames(error)
            raise

    return cast(_Method, whole_or_not_at_all)


class Schedule:
    """Transforms the loops of a module by hand. docs/schedules.md is its manual.

    `source` comes from `lang.lower` or a jitted function's `trace`, or is a path to textual IR. Each step
    keeps the result the same, or raises `ScheduleError` and changes nothing. A block is given by its name,
    and a loop by its handle or its name.
    """

    def __init__(self, source: ModuleOp | str | os.PathLike[str], target: str | None = None) -> None:
        module = checked_module(source)
        if target is not None:
            choose_target(module, machine_for(CompileOptions.of(target=target)))
        machine = target_of(module)
        self.vector_bytes: int = _GPU_VECTOR_BYTES if isinstance(machine, Gpu) else machine.vector_bytes
        """The width of the target's vector registers."""
        self._kernels = Kernels(module)

    def __str__(self) -> str:
        return "\n\n".join(format_kernel(each.kernel) for each in self._kernels.schedules.values())

    __repr__ = __str__

    @property
    def module(self) -> ModuleOp:
        """A new module with the plain kernels and the scripts. A kernel that has had no step has none."""
        return self._kernels.with_scripts()

    @property
    def blocks(self) -> list[str]:
        """The names of the blocks, in order."""
        kernels = (each.kernel for each in self._kernels.schedules.values())
        return [self._kernels.name_of(block) for kernel in kernels for block in loops.blocks_in(kernel)]

    @_step
    def loops(self, block: Named) -> list[Loop]:
        """The loops around a block, outermost first."""
        return [self._kernels.handle(loop) for loop in loops.loops_around(self._kernels.block(block))]

    @_step
    def split(
        self, loop: LoopLike, factor: int | None = None, *, parts: int | None = None
    ) -> tuple[Loop, Loop]:
        """Give a loop over tiles, of `factor` iterations or at most `parts` of them, and one within each."""
        if (factor is None) == (parts is None):
            raise CinnTypeError("split takes either a factor or parts=")
        if parts is None:
            size = Expr.of(_integer("the factor", factor))
        else:
            extent = loops.most_iterations(self._kernels.loop(loop))
            size = maximum(extent.ceil_div(_integer("parts", parts, least=1)), 1)
        outer, inner = self._on_loops(sched.SplitOp, [loop], factor=ExprAttr(size))
        return self._kernels.handle(outer), self._kernels.handle(inner)

    @_step
    def fuse(self, outer: LoopLike, *inner: LoopLike) -> Loop:
        """Make one loop of several, each of which is the whole body of the one before."""
        fused = self._kernels.handle(self._kernels.loop(outer))
        for loop in inner:
            fused = self._kernels.handle(self._on_loops(sched.FuseOp, [fused, loop]))
        return fused

    @_step
    def reorder(self, loop: LoopLike, *others: LoopLike) -> None:
        """Nest loops of one nest in this order. A statement that is in the way gets loops of its own."""
        self._on_loops(sched.ReorderOp, [loop, *others])

    @_step
    def tile(self, i: LoopLike, j: LoopLike, rows: int, columns: int) -> tuple[Loop, Loop, Loop, Loop]:
        """Split two loops, and give `io, jo, ii, ji`, which is how they then nest."""
        factors = ExprsAttr(tuple(Expr.of(_integer("a factor", size)) for size in (rows, columns)))
        io, jo, ii, ji = map(self._kernels.handle, self._on_loops(sched.TileOp, [i, j], factors=factors))
        return io, jo, ii, ji

    @_step
    def skew(self, outer: LoopLike, inner: LoopLike, factor: int = 1) -> tuple[Loop, Loop]:
        """Count `inner` from `factor` times `outer`, and give both. To reorder them then makes wavefronts."""
        self._on_loops(sched.SkewOp, [outer, inner], factor=ExprAttr(Expr.of(_integer("the factor", factor))))
        return self._kernels.handle(self._kernels.loop(outer)), self._kernels.handle(
            self._kernels.loop(inner)
        )

    @_step
    def sink(self, loop: LoopLike) -> None:
        """Make a loop the innermost around each of its blocks."""
        self._on_loops(sched.SinkOp, [loop])

    @_step
    def pad(self, loop: LoopLike, size: int) -> None:
        """Give a short loop `size` iterations. The new ones load zeros, and change no result."""
        self._on_loops(sched.PadOp, [loop], size=CountAttr(_integer("the size", size, least=1)))

    @_step
    def parallel(self, loop: LoopLike) -> None:
        """Make each iteration a task of the CPU, or a block of the GPU."""
        self._on_loops(sched.ParallelOp, [loop])

    @_step
    def unroll(self, loop: LoopLike) -> None:
        """Repeat the body for each of at most 256 iterations."""
        self._on_loops(sched.UnrollOp, [loop])

    @_step
    def vectorize(self, loop: LoopLike, lanes: int | None = None) -> Loop:
        """Run iterations at once, and give the loop that does. One that is too long is split first."""
        found = self._kernels.loop(loop)
        schedule, most = self._kernels.of(found), loops.constant_bound(found)
        if lanes is not None:
            lanes = _integer("lanes", lanes, least=2)
        elif most is None or most > _MAX_WHOLE_LANES:
            lanes = max(self.vector_bytes // widest(found), 2)
        # LLVM takes a vector apart lane by lane unless its length is a power of two.
        elif _MIN_LANES <= (lanes := most & -most) < most:
            outer, found = schedule.split(found, lanes)
            schedule.unroll(outer)
        else:
            lanes = power_of_two_above(max(most, 2))
        schedule.vectorize(found := schedule.tile_of(found, lanes), lanes)
        return self._kernels.handle(found)

    @_step
    def bind(self, loop: LoopLike, axis: str, threads: int | None = None) -> None:
        """Run a loop on a GPU's `threadIdx.x` or `threadIdx.y`. Any `blockIdx` axis makes it parallel."""
        count = None if threads is None else CountAttr(_integer("threads", threads, least=1))
        self._on_loops(sched.BindOp, [loop], axis=WordAttr(str(axis)), threads=count)

    @_step
    def compute_at(self, block: Named, loop: LoopLike) -> None:
        """Compute in each iteration of a later loop just the part of a temporary that it reads."""
        self._on_block(sched.ComputeAtOp, block, [loop])

    @_step
    def reverse_compute_at(self, block: Named, loop: LoopLike) -> None:
        """Run in each iteration of an earlier loop the part of a block that reads what it wrote."""
        self._on_block(sched.ReverseComputeAtOp, block, [loop])

    @_step
    def compute_inline(self, block: Named) -> None:
        """Compute a temporary again wherever it is read."""
        self._on_block(sched.ComputeInlineOp, block)

    @_step
    def reverse_compute_inline(self, block: Named) -> None:
        """Merge a block into the one that stores what it reads."""
        self._on_block(sched.ReverseComputeInlineOp, block)

    @_step
    def cache_read(
        self, block: Named, buffer: Named, scope: str | None = None, layout: Sequence[LoopLike] = ()
    ) -> str:
        """Make a block read a copy of a buffer, and give the block that copies.

        With a `layout`, the copy has an axis for each of those loops. Without one, it is of the whole buffer.
        """
        reader = self._kernels.block(block)
        numbers = [list(reader.loads()).index(load) for load in self._kernels.loads(reader, buffer)]
        copies = [
            self._on_block(sched.CacheReadOp, block, layout, load=CountAttr(number), scope=_scope(scope))
            for number in (numbers if layout else numbers[:1])
        ]
        return self._kernels.name_of(copies[0])

    @_step
    def cache_write(self, block: Named, scope: str | None = None, layout: Sequence[LoopLike] = ()) -> str:
        """Make a block write a temporary, and give the block that copies it out."""
        return self._kernels.name_of(self._on_block(sched.CacheWriteOp, block, layout, scope=_scope(scope)))

    @_step
    def prefetch(self, loop: LoopLike, buffer: Named, distance: int = 1) -> None:
        """In each iteration, ask for the first element of an input that is read `distance` later."""
        found = self._kernels.loop(loop)
        load, inputs = self._kernels.loads(found, buffer)[0], list[SSAValue](loops.kernel_of(found).inputs)
        if load.buffer not in inputs:
            raise ScheduleError(f"cannot prefetch {loops.element_name(load.buffer)}: it is not an input")
        ahead = {inner.var: Expr.of(0) for inner in loops.loops_in(found)}
        ahead[found.var] = Expr.of(found.var) + _integer("the distance", distance)
        index = [position.substitute(ahead) for position in load.index.data]
        self._kernels.of(found).prefetch(found, inputs.index(load.buffer), index)

    @_step
    def stream_store(self, block: Named) -> None:
        """Write an output past the caches."""
        self._on_block(sched.StreamStoreOp, block)

    @_step
    def rfactor(self, loop: LoopLike) -> str:
        """Give each iteration of a reduce loop its own accumulator, and give the block that folds them."""
        return self._factorise(sched.RfactorOp, loop)

    @_step
    def cascade(self, loop: LoopLike) -> str:
        """Start a new accumulator in each iteration of a reduce loop, and give the block that folds it in."""
        return self._factorise(sched.CascadeOp, loop)

    @_step
    def decompose_reduction(self, block: Named, loop: LoopLike) -> str:
        """Set a reduction's accumulators before a loop, and give the block that does."""
        return self._kernels.name_of(self._on_block(sched.DecomposeReductionOp, block, [loop]))

    @_step
    def two_pass(self, block: Named) -> None:
        """Take a variance as a mean, and then the squared distances from it."""
        self._on_block(sched.TwoPassOp, block)

    def _on_loops(
        self, kind: type[sched.StepOp], nest: Sequence[LoopLike], **properties: Attribute | None
    ) -> Any:
        found = [self._kernels.loop(loop) for loop in nest]
        return self._kernels.of(*found).step(kind, found, **properties)

    def _on_block(
        self,
        kind: type[sched.StepOp],
        block: Named,
        nest: Sequence[LoopLike] = (),
        **properties: Attribute | None,
    ) -> Any:
        if not isinstance(nest, list | tuple):
            raise CinnTypeError(f"the layout must be a list of loops, not {nest!r}")
        found: list[sched.BlockOp | sched.ForOp] = [
            self._kernels.block(block),
            *map(self._kernels.loop, nest),
        ]
        return self._kernels.of(*found).step(kind, found, **properties)

    def _factorise(self, kind: type[sched.StepOp], loop: LoopLike) -> str:
        blocks = self._kernels.of(self._kernels.loop(loop)).editor.blocks
        count = len(blocks)
        self._on_loops(kind, [loop])
        return self._kernels.name_of(list(blocks.values())[count])


def _integer(what: str, value: object, least: int = -(2**31)) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise CinnTypeError(f"{what} must be an integer, not {value!r}")
    if not least <= int(value) < 2**31:
        raise ScheduleError(f"{what} must be from {least} to 2**31 - 1, not {value}")
    return int(value)


def _scope(scope: str | None) -> WordAttr | None:
    return None if scope is None else WordAttr(str(scope))
