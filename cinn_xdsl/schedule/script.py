"""Runs a script's steps on a kernel, and writes a script by running them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Attribute, Operation, SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import Expr, ExprLike
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.attributes import ConditionsAttr, CountAttr, ExprAttr, ExprsAttr, WordAttr
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.schedule import loop_kinds, loop_order, memory, reductions
from cinn_xdsl.schedule.editing import Editor


def _find(editor: Editor, named: dict[str, Any], what: str, name: str) -> Any:
    if name not in named or not editor.kernel.is_ancestor(named[name]):
        present = ", ".join(other for other, op in named.items() if editor.kernel.is_ancestor(op))
        raise ScheduleError(f"@{editor.kernel.label} has no {what} `{name}`", hint=f"it has {present}")
    return named[name]


def _get_loop(editor: Editor, name: str) -> Any:
    return _find(editor, editor.loops, "loop", name)


def _get_block(editor: Editor, name: str) -> Any:
    return _find(editor, editor.blocks, "block", name)


# A primitive takes the editor, the step's first handle, its properties in order, and its other handles.
_PRIMITIVES: dict[type[sched.StepOp], Callable[..., Any]] = {
    sched.GetLoopOp: _get_loop,
    sched.GetBlockOp: _get_block,
    sched.SplitOp: loop_order.split,
    sched.FuseOp: loop_order.fuse,
    sched.ReorderOp: loop_order.reorder,
    sched.SinkOp: loop_order.sink,
    sched.ParallelOp: loop_kinds.parallel,
    sched.UnrollOp: loop_kinds.unroll,
    sched.VectorizeOp: loop_kinds.vectorize,
    sched.BindOp: loop_kinds.bind,
    sched.RfactorOp: reductions.rfactor,
    sched.CascadeOp: reductions.cascade,
    sched.TwoPassOp: reductions.two_pass,
    sched.ComputeInlineOp: memory.compute_inline,
    sched.CacheReadOp: memory.cache_read,
    sched.CacheWriteOp: memory.cache_write,
    sched.PrefetchOp: memory.prefetch,
    sched.StreamStoreOp: memory.stream_store,
}


def bucket_of(
    kernel: sched.KernelOp, conditions: Sequence[Expr], earlier: Sequence[sched.ScriptOp]
) -> sched.KernelOp:
    """A copy of `kernel` that runs where `conditions` hold and those of the earlier scripts do not."""
    failed = [-script.conditions.data[0] - 1 for script in earlier if len(script.conditions.data) == 1]
    copy = kernel.clone()
    copy.conditions = ConditionsAttr((*kernel.conditions.data, *failed, *conditions))
    return copy


class Interpreter:
    """Applies steps to a kernel, in place."""

    def __init__(self, kernel: sched.KernelOp) -> None:
        self.editor = Editor(kernel)
        self.payload: dict[SSAValue, Operation] = {}

    def run(self, step: sched.StepOp) -> Any:
        """Gives what the primitive does: nothing, one loop or block, or several."""
        try:
            handles = [self._resolve(handle) for handle in step.operands]
            values: list[Any] = [step.properties[name] for name in step.get_irdl_definition().properties]
            made = _PRIMITIVES[type(step)](
                self.editor, *handles[:1], *(value.data for value in values), *handles[1:]
            )
        except ScheduleError as error:
            error.place = place_of(step) or error.place
            raise
        self.payload.update(zip(step.results, made if isinstance(made, tuple) else [made]))
        return made

    def _resolve(self, handle: SSAValue) -> Operation:
        if not self.editor.kernel.is_ancestor(op := self.payload[handle]):
            raise ScheduleError(f"an earlier step replaced what %{handle.name_hint} stood for")
        return op


class KernelSchedule:
    """Applies primitives to a kernel, and records them as the steps of a script."""

    def __init__(self, kernel: sched.KernelOp) -> None:
        self.kernel = kernel
        self.steps: list[sched.StepOp] = []
        self._interpreter = Interpreter(kernel)
        self._handles: dict[Operation, SSAValue] = {}

    @property
    def made_loops(self) -> list[sched.ForOp]:
        """Every loop so far, oldest first, with those that steps have replaced."""
        return list(self._interpreter.editor.loops.values())

    def split(self, loop: sched.ForOp, factor: ExprLike) -> tuple[sched.ForOp, sched.ForOp]:
        outer, inner = self._step(sched.SplitOp, [loop], factor=ExprAttr(Expr.of(factor)))
        return outer, inner

    def tile_of(self, loop: sched.ForOp, most: int) -> sched.ForOp:
        """A loop of at most that many iterations: this one if it fits, and else the inner part of a split."""
        return loop if loops.ranges_at(loop).holds(most - loop.extent) else self.split(loop, most)[1]

    def fuse(self, outer: sched.ForOp, inner: sched.ForOp) -> sched.ForOp:
        fused: sched.ForOp = self._step(sched.FuseOp, [outer, inner])
        return fused

    def reorder(self, *order: sched.ForOp) -> None:
        self._step(sched.ReorderOp, order)

    def sink(self, loop: sched.ForOp) -> None:
        self._step(sched.SinkOp, [loop])

    def parallel(self, loop: sched.ForOp) -> None:
        self._step(sched.ParallelOp, [loop])

    def unroll(self, loop: sched.ForOp) -> None:
        self._step(sched.UnrollOp, [loop])

    def vectorize(self, loop: sched.ForOp, lanes: int) -> None:
        self._step(sched.VectorizeOp, [loop], lanes=CountAttr(lanes))

    def bind(self, loop: sched.ForOp, axis: str, threads: int) -> None:
        self._step(sched.BindOp, [loop], axis=WordAttr(axis), threads=CountAttr(threads))

    def rfactor(self, loop: sched.ForOp) -> None:
        self._step(sched.RfactorOp, [loop])

    def cascade(self, loop: sched.ForOp) -> None:
        self._step(sched.CascadeOp, [loop])

    def two_pass(self, block: sched.BlockOp) -> None:
        self._step(sched.TwoPassOp, [block])

    def compute_inline(self, block: sched.BlockOp) -> None:
        self._step(sched.ComputeInlineOp, [block])

    def cache_read(self, block: sched.BlockOp, load: int, layout: Sequence[sched.ForOp]) -> sched.BlockOp:
        copy: sched.BlockOp = self._step(sched.CacheReadOp, [block, *layout], load=CountAttr(load))
        return copy

    def cache_load(self, load: sched.LoadOp, layout: Sequence[sched.ForOp]) -> sched.BlockOp:
        """`cache_read`, for a caller that holds the load itself."""
        block = load.parent_op()
        assert isinstance(block, sched.BlockOp)
        return self.cache_read(block, list(block.loads()).index(load), layout)

    def cache_write(self, block: sched.BlockOp, layout: Sequence[sched.ForOp]) -> sched.BlockOp:
        copy: sched.BlockOp = self._step(sched.CacheWriteOp, [block, *layout])
        return copy

    def prefetch(self, loop: sched.ForOp, input: int, index: Sequence[Expr]) -> None:
        self._step(sched.PrefetchOp, [loop], input=CountAttr(input), index=ExprsAttr(tuple(index)))

    def stream_store(self, block: sched.BlockOp) -> None:
        self._step(sched.StreamStoreOp, [block])

    def _step(self, kind: type[sched.StepOp], targets: Sequence[Operation], **properties: Attribute) -> Any:
        operands = [self._handle(target) for target in targets]
        step = kind.create(operands=operands, properties=properties, result_types=kind.RESULTS)
        made = self._interpreter.run(step)
        self.steps.append(step)
        for handle in step.results:
            op = self._interpreter.payload[handle]
            handle.name_hint, self._handles[op] = _name(op).replace(".", "_"), handle
        return made

    def _handle(self, op: Operation) -> SSAValue:
        if op not in self._handles:
            self._step(
                sched.GetLoopOp if isinstance(op, sched.ForOp) else sched.GetBlockOp,
                [],
                title=WordAttr(_name(op)),
            )
        return self._handles[op]


def _name(op: Operation) -> str:
    assert isinstance(op, sched.ForOp | sched.BlockOp)
    return op.var if isinstance(op, sched.ForOp) else op.label
