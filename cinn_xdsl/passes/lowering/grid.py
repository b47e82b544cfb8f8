"""Lowers a kernel: its parallel loops become a grid of blocks, each of which runs all around them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.coverage import covers_reads
from cinn_xdsl.analysis.dependences import conflict, conflict_beside
from cinn_xdsl.analysis.phases import classify, has_open_grid_reduce, why_not_grouped
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import Expr, maximum, total
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import loop, reducers, sched
from cinn_xdsl.dialects.attributes import ElementsAttr
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.passes.lowering.buffers import NotOneLaunch
from cinn_xdsl.passes.lowering.cpu_buffers import CpuBuffers
from cinn_xdsl.passes.lowering.gpu_buffers import GpuBuffers
from cinn_xdsl.passes.lowering.nests import lower_statement, lower_statements
from cinn_xdsl.passes.lowering.pieces import tasks_by_tile
from cinn_xdsl.passes.lowering.scope import Scope


def lower_kernel(kernel: sched.KernelOp, target: Target | Gpu, host_loops: int = 0) -> loop.KernelOp:
    """The result takes the kernel's buffers, and then any scratch that it needs.

    The outermost `host_loops` of the kernel are left for the host function to run.
    """
    repeats = loops.loops_in(kernel)[:host_loops]
    root = repeats[-1] if repeats else kernel
    lowering = _GridLowering(kernel, root, target)
    threads = [(axis.symbol, Expr.of(axis.size)) for axis in lowering.buffers.threads.axes.values()]
    ranges = loops.assumptions(kernel).loops(
        [*((nest.var, nest.extent) for nest in repeats), *lowering.grid, *threads]
    )
    lowering.lower_level(root, 0, Scope(lowering.body, ranges, on_gpu=isinstance(target, Gpu)))
    result = loop.KernelOp(kernel.label, lowering.grid, threads, lowering.body)
    if has_open_grid_reduce(result) and (found := why_not_grouped(classify(result))):
        raise NotOneLaunch(found.message)
    result.attributes.update(kernel.attributes)
    result.location = kernel.location
    return result


class _GridLowering:
    def __init__(self, kernel: sched.KernelOp, root: loops.Parent, target: Target | Gpu) -> None:
        self.parallel: list[sched.ForOp] = []
        self.grid: list[tuple[str, Expr]] = []
        parent = root
        while nest := next((inner for inner in loops.inner_loops(parent) if inner.kind == "parallel"), None):
            if (folded := loops.reductions_over(nest)) and loops.constant_bound(nest) not in (0, 1):
                raise ScheduleError(
                    f"cannot run loop `{nest.var}` in parallel: block `{folded[0].label}` reduces over it",
                    place=place_of(nest),
                    hint="factorise the reduction first, with cascade and rfactor",
                )
            if found := conflict_beside(nest):
                raise NotOneLaunch(found)
            self.parallel.append(parent := nest)
            least = 1 if any(map(loops.stores_beside, self.parallel)) else 0
            extent = maximum(loops.most_iterations(nest), least)
            self.grid.append((nest.var, loops.assumptions(kernel).simplify(extent)))
        for nest in loops.loops_in(kernel):
            if nest.kind == "parallel" and nest not in self.parallel:
                raise NotOneLaunch(f"the parallel loop `{nest.var}` is not in the one outermost nest of them")
        self.body = Block(arg_types=[argument.type for argument in kernel.args])
        for old, new in zip(kernel.args, self.body.args):
            new.name_hint = old.name_hint
        place = kernel, self.body, self.grid
        self.buffers = GpuBuffers(*place, target) if isinstance(target, Gpu) else CpuBuffers(*place, target)

    def lower_level(self, parent: loops.Parent, depth: int, scope: Scope) -> None:
        if depth == len(self.parallel):
            for each in self._whole_and_ragged(scope):
                lower_statements(loops.children(parent), self.buffers, each)
            return
        nest = self.parallel[depth]
        late = self._share_partials(parent, depth, scope)
        first_block = replace(scope, once=(-total(name for name, _ in self.grid[depth:]),))
        for op in loops.children(parent):
            if op in self.buffers.threads.barriers:
                scope.add(loop.BarrierOp(), op)
            if op is nest:
                inside = scope
                if not scope.ranges.holds(nest.extent - 1 - nest.var):
                    inside = scope.only_if([nest.extent - 1 - nest.var], nest)
                    inside = inside.within(nest.var, 0, nest.extent - 1)
                self.lower_level(nest, depth + 1, inside)
            elif any(load.buffer in late for block in loops.blocks_in(op) for load in block.loads()):
                self._lower_late(op, late, scope)
            elif not (isinstance(op, sched.AllocOp) and op.result in late):
                lower_statement(op, self.buffers, first_block)

    def _whole_and_ragged(self, scope: Scope, depth: int = 0) -> Iterator[Scope]:
        """On a CPU, the tasks that have whole tiles get a copy of the body with no masks."""
        if scope.on_gpu or depth == len(self.parallel):
            yield scope
            return
        nest = self.parallel[depth]
        ranges = tasks_by_tile(nest, self.parallel[-1], scope)
        if len(ranges) < 2:
            yield from self._whole_and_ragged(scope, depth + 1)
            return
        for start, stop in ranges:
            if (conditions := scope.undecided([nest.var - start, stop - 1 - nest.var])) is None:
                continue
            inside = scope.only_if(conditions, nest)
            inside = replace(inside.within(nest.var, start, stop - 1), copies=scope.copies * len(ranges))
            yield from self._whole_and_ragged(inside, depth + 1)

    def _share_partials(self, parent: loops.Parent, depth: int, scope: Scope) -> set[SSAValue]:
        """Put in scratch the temporaries of `parent` that the parallel loop in it writes."""
        nest, shared = self.parallel[depth], set[SSAValue]()
        for block in loops.blocks_in(nest):
            for buffer in block.write.buffers:
                if not isinstance(buffer.owner, sched.AllocOp) or loops.scope_of(buffer) is not parent:
                    continue
                name = loops.element_name(buffer)
                if isinstance(block.write, sched.ReduceOp) and _revisits(block, parent):
                    raise NotOneLaunch(f"block `{block.label}` accumulates in memory that tasks share")
                if nest is not self.parallel[-1] or scope.block is not self.body:
                    raise NotOneLaunch(
                        "only the innermost parallel loop, in a tile that always runs, leaves results"
                    )
                if buffer.owner.init is not None and not _hides_initial_value(block, buffer.owner):
                    raise NotOneLaunch(f"tasks share {name}, and its initial value still matters")
                if sum(isinstance(use.operation, sched.StoreOp | sched.ReduceOp) for use in buffer.uses) > 1:
                    raise NotOneLaunch(f"tasks share {name}, and two blocks write it")
                if buffer.owner.wanted_scope not in (None, "scratch"):
                    raise NotOneLaunch(f"tasks share {name}, which has a scope")
                if buffer not in shared:
                    self.buffers.share(buffer.owner, self.grid[:depth])
                    shared.add(buffer)
        return shared

    def _lower_late(self, op: Operation, late: set[SSAValue], scope: Scope) -> None:
        """A statement that needs all the blocks' results. The fence pass will leave it to the last block."""
        blocks = loops.blocks_in(op)
        folds = any(
            self.buffers.memory[load.buffer].partial
            for b in blocks
            for load in b.loads()
            if load.buffer in self.buffers.memory
        )
        if len(blocks) > 1 and not folds:
            # Its blocks must not be sorted apart.
            scope = scope.inside(scope.add(loop.IfOp(), op))
        lower_statement(op, self.buffers, scope)
        late.update(buffer for block in blocks for buffer in block.write.buffers)


def _revisits(block: sched.BlockOp, within: loops.Parent) -> bool:
    """Whether two iterations may write one element. A partial result is stored, and never read back."""
    return any(conflict(nest, False, block.write.buffers) for nest in loops.loops_around(block, within))


def _hides_initial_value(block: sched.BlockOp, alloc: sched.AllocOp) -> bool:
    """Shared scratch is never filled, so the block must give each element a value that does not need it."""
    write = block.write
    if isinstance(write, sched.ReduceOp):
        number = write.buffers.index(alloc.result)
        identity = reducers.identity(write.reducer.data, write.dtypes[0])[number]
        if alloc.init != ElementsAttr.of(identity, write.dtypes[number]):
            return False
    return covers_reads(write, alloc.result)
