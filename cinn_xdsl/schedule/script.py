"""Runs a script's steps on a kernel, and writes a script by running them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from xdsl.ir import Attribute, Operation, SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import Expr, ExprLike
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.attributes import ConditionsAttr, CountAttr, ExprAttr, ExprsAttr, WordAttr
from cinn_xdsl.dialects.locations import inherit_location, place_of
from cinn_xdsl.schedule import distribution, inlining, loop_kinds, loop_order, memory, padding, reductions
from cinn_xdsl.schedule.editing import Editor


def _find(editor: Editor, named: dict[str, Any], what: str, name: str) -> Any:
    if name not in named or not editor.kernel.is_ancestor(named[name]):
        present = ", ".join(other for other, op in named.items() if editor.kernel.is_ancestor(op))
        since = ", since an earlier step replaced it" if name in named else ""
        raise ScheduleError(f"@{editor.kernel.label} has no {what} `{name}`{since}", hint=f"it has {present}")
    return named[name]


def get_loop(editor: Editor, name: str) -> Any:
    """A handle to the loop whose variable has this name."""
    return _find(editor, editor.loops, "loop", name)


def get_block(editor: Editor, name: str) -> Any:
    """A handle to the block of this name."""
    return _find(editor, editor.blocks, "block", name)


@cache
def primitive_of(kind: type[sched.StepOp]) -> Callable[..., Any]:
    """The function of the op's name. It takes the editor, the first handle, the properties, and the rest."""
    name = kind.name.removeprefix("sched.")
    homes = [
        sys.modules[__name__],
        loop_order,
        distribution,
        loop_kinds,
        inlining,
        memory,
        padding,
        reductions,
    ]
    # Placement brings isl with it, which no automatic schedule needs.
    home = next((home for home in homes if hasattr(home, name)), None) or import_module(
        f"{__package__}.placement"
    )
    found: Callable[..., Any] = getattr(home, name)
    return found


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

    def __init__(self, kernel: sched.KernelOp, exact: bool = True) -> None:
        self.editor = Editor(kernel, exact)
        self.payload: dict[SSAValue, Operation] = {}

    def run(self, step: sched.StepOp) -> Any:
        """Gives what the primitive does: nothing, one loop or block, or several."""
        try:
            handles = [self._resolve(handle) for handle in step.operands]
            values = (
                getattr(step.properties.get(name), "data", None)
                for name in step.get_irdl_definition().properties
            )
            made = primitive_of(type(step))(self.editor, *handles[:1], *values, *handles[1:])
            if "scope" in step.properties:
                # Only lowering can tell whether the scope is to be had, and it names this step if not.
                allocs = (op for op in loops.statements(self.editor.kernel) if isinstance(op, sched.AllocOp))
                inherit_location((alloc for alloc in allocs if alloc.scope), step)
            if self.editor.marks_in_doubt and handles:
                loop_kinds.check_marks(self.editor)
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
    """Applies primitives to a kernel, and records them as the steps of a script.

    A step that is refused may leave the kernel half changed.
    """

    def __init__(self, kernel: sched.KernelOp, exact: bool = True) -> None:
        self.kernel = kernel
        self.steps: list[sched.StepOp] = []
        self._interpreter = Interpreter(kernel, exact)
        self._handles: dict[Operation, SSAValue] = {}

    @property
    def editor(self) -> Editor:
        return self._interpreter.editor

    @property
    def made_loops(self) -> list[sched.ForOp]:
        """Every loop so far, oldest first, with those that steps have replaced."""
        return list(self.editor.loops.values())

    def split(self, loop: sched.ForOp, factor: ExprLike) -> tuple[sched.ForOp, sched.ForOp]:
        outer, inner = self.step(sched.SplitOp, [loop], factor=ExprAttr(Expr.of(factor)))
        return outer, inner

    def tile_of(self, loop: sched.ForOp, most: int) -> sched.ForOp:
        """A loop of at most that many iterations: this one if it fits, and else the inner part of a split."""
        return loop if loops.ranges_at(loop).holds(most - loop.extent) else self.split(loop, most)[1]

    def fuse(self, outer: sched.ForOp, inner: sched.ForOp) -> sched.ForOp:
        fused: sched.ForOp = self.step(sched.FuseOp, [outer, inner])
        return fused

    def reorder(self, *order: sched.ForOp) -> None:
        self.step(sched.ReorderOp, order)

    def sink(self, loop: sched.ForOp) -> None:
        self.step(sched.SinkOp, [loop])

    def pad(self, loop: sched.ForOp, size: int) -> None:
        self.step(sched.PadOp, [loop], size=CountAttr(size))

    def parallel(self, loop: sched.ForOp) -> None:
        self.step(sched.ParallelOp, [loop])

    def unroll(self, loop: sched.ForOp) -> None:
        self.step(sched.UnrollOp, [loop])

    def vectorize(self, loop: sched.ForOp, lanes: int) -> None:
        self.step(sched.VectorizeOp, [loop], lanes=CountAttr(lanes))

    def bind(self, loop: sched.ForOp, axis: str, threads: int) -> None:
        self.step(sched.BindOp, [loop], axis=WordAttr(axis), threads=CountAttr(threads))

    def rfactor(self, loop: sched.ForOp) -> None:
        self.step(sched.RfactorOp, [loop])

    def cascade(self, loop: sched.ForOp) -> None:
        self.step(sched.CascadeOp, [loop])

    def decompose_reduction(self, block: sched.BlockOp, loop: sched.ForOp) -> None:
        self.step(sched.DecomposeReductionOp, [block, loop])

    def two_pass(self, block: sched.BlockOp) -> None:
        self.step(sched.TwoPassOp, [block])

    def compute_inline(self, block: sched.BlockOp) -> None:
        self.step(sched.ComputeInlineOp, [block])

    def cache_read(
        self, block: sched.BlockOp, load: int, layout: Sequence[sched.ForOp], scope: str | None = None
    ) -> sched.BlockOp:
        copy: sched.BlockOp = self.step(
            sched.CacheReadOp,
            [block, *layout],
            load=CountAttr(load),
            scope=WordAttr(scope) if scope else None,
        )
        return copy

    def cache_load(self, load: sched.LoadOp, layout: Sequence[sched.ForOp]) -> sched.BlockOp:
        """`cache_read`, for a caller that holds the load itself."""
        return self.cache_read(load.block, list(load.block.loads()).index(load), layout)

    def cache_write(self, block: sched.BlockOp, layout: Sequence[sched.ForOp]) -> sched.BlockOp:
        copy: sched.BlockOp = self.step(sched.CacheWriteOp, [block, *layout])
        return copy

    def prefetch(self, loop: sched.ForOp, input: int, index: Sequence[Expr]) -> None:
        self.step(sched.PrefetchOp, [loop], input=CountAttr(input), index=ExprsAttr(tuple(index)))

    def stream_store(self, block: sched.BlockOp) -> None:
        self.step(sched.StreamStoreOp, [block])

    def step(
        self, kind: type[sched.StepOp], targets: Sequence[Operation], **properties: Attribute | None
    ) -> Any:
        """Any primitive, on its handles in order."""
        operands = [self._handle(target) for target in targets]
        given = {name: value for name, value in properties.items() if value is not None}
        step = kind.create(operands=operands, properties=given, result_types=kind.RESULTS)
        return self._run(step)

    def replay(self, steps: Sequence[sched.StepOp]) -> None:
        """Take copies of the steps of another script."""
        handles: dict[SSAValue, SSAValue] = {}
        for step in steps:
            self._run(step.clone(handles))

    def _run(self, step: sched.StepOp) -> Any:
        made = self._interpreter.run(step)
        self.steps.append(step)
        for handle in step.results:
            op = self._interpreter.payload[handle]
            handle.name_hint, self._handles[op] = _name(op).replace(".", "_"), handle
        return made

    def _handle(self, op: Operation) -> SSAValue:
        if op not in self._handles:
            self.step(
                sched.GetLoopOp if isinstance(op, sched.ForOp) else sched.GetBlockOp,
                [],
                title=WordAttr(_name(op)),
            )
        return self._handles[op]


def _name(op: Operation) -> str:
    assert isinstance(op, sched.ForOp | sched.BlockOp)
    return op.var if isinstance(op, sched.ForOp) else op.label
