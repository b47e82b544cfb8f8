"""The kernels that a `Schedule` works on: finding their parts by name, and undoing a refused step."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError, ScheduleError
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.locations import location_of, place_of
from cinn_xdsl.dialects.module import stage_of
from cinn_xdsl.dialects.partitions import first_for_host, is_partitioned
from cinn_xdsl.frontends.compute.nodes import here
from cinn_xdsl.frontends.compute.tensors import Tensor
from cinn_xdsl.passes.convert_hlir_to_sched import ConvertHlirToSched
from cinn_xdsl.passes.pipelines import run_pipeline
from cinn_xdsl.schedule.printing import buffer_names
from cinn_xdsl.schedule.script import KernelSchedule, get_block, get_loop


@dataclass(frozen=True)
class Loop:
    """A loop of a `Schedule`. It stands for the loop of its name until a step replaces that."""

    name: str
    extent: int | str = field(compare=False)
    """As it was when the handle was made."""


LoopLike: TypeAlias = Loop | str
Named: TypeAlias = str | Tensor


class Kernels:
    """Where there are several, a name may start with its kernel's, as in `kernel1/sum`."""

    def __init__(self, module: ModuleOp) -> None:
        """Takes `module` as far as plain loops, and takes its scripts out of it."""
        if op := module if is_partitioned(module) else first_for_host(module):
            raise CinnValueError(
                "cannot schedule a module with foreign ops or subgraphs",
                place=place_of(op),
                hint="print it with cinn-opt -p 'cinn-cpu{until=sched}', and edit the scripts as text",
            )
        if stage_of(module) == "hlir":
            run_pipeline(module, until="fused")
        if stage_of(module) == "fused":
            ConvertHlirToSched().apply(Context(), module)
        self._module = module
        self._plain = {op.label: op for op in module.ops if isinstance(op, sched.KernelOp)}
        if not self._plain:
            raise CinnValueError(
                "the module has no kernel to schedule",
                place=place_of(module),
                hint="give it at the hlir, fused or sched stage",
            )
        self.schedules = {name: KernelSchedule(kernel.clone()) for name, kernel in self._plain.items()}
        self._scripted: set[str] = set()
        for script in [op for op in module.ops if isinstance(op, sched.ScriptOp)]:
            if script.conditions.data or script.callee in self._scripted or script.callee not in self._plain:
                raise ScheduleError(
                    f"cannot go on from this script: @{script.callee} must have just one, with no `when`",
                    place=place_of(script),
                    hint="start from the fused stage, or edit the scripts as text",
                )
            self.schedules[script.callee].replay(script.steps)
            self._scripted.add(script.callee)
            Rewriter.erase_op(script)

    def with_scripts(self) -> ModuleOp:
        module = self._module.clone()
        for kernel in [op for op in module.ops if isinstance(op, sched.KernelOp)]:
            if (steps := self.schedules[kernel.label].steps) or kernel.label in self._scripted:
                handles: dict[SSAValue, SSAValue] = {}
                script = sched.ScriptOp(kernel.label, [step.clone(handles) for step in steps])
                Rewriter.insert_op(script, InsertPoint.after(kernel))
        return module

    @contextmanager
    def changing(self) -> Iterator[None]:
        """All of the steps within it are taken, or none. They have the user's line, and so does a refusal."""
        place, taken = here(), {name: len(schedule.steps) for name, schedule in self.schedules.items()}
        try:
            yield
        except BaseException as error:
            for name, schedule in self.schedules.items():
                self.schedules[name] = KernelSchedule(self._plain[name].clone())
                self.schedules[name].replay(schedule.steps[: taken[name]])
            if isinstance(error, ScheduleError | CinnTypeError):
                error.place = place
            raise
        for name, schedule in self.schedules.items():
            for step in schedule.steps[taken[name] :]:
                step.location = location_of(place) if place else step.location

    def of(self, *ops: sched.ForOp | sched.BlockOp) -> KernelSchedule:
        """The schedule of the kernel that they are all in."""
        first, *others = dict.fromkeys(loops.kernel_of(op).label for op in ops)
        if others:
            raise ScheduleError(f"one step cannot take parts of both @{first} and @{others[0]}")
        return self.schedules[first]

    def name_of(self, op: sched.ForOp | sched.BlockOp) -> str:
        name = op.var if isinstance(op, sched.ForOp) else op.label
        return name if len(self.schedules) == 1 else f"{loops.kernel_of(op).label}/{name}"

    def handle(self, loop: sched.ForOp) -> Loop:
        return Loop(self.name_of(loop), str(loop.extent) if loop.extent.const is None else loop.extent.const)

    def loop(self, loop: LoopLike) -> sched.ForOp:
        if not isinstance(loop, Loop | str):
            raise CinnTypeError(f"expected a loop, from `loops`, or its name, but got {loop!r}")
        schedule, name = self._home(loop if isinstance(loop, str) else loop.name, "loop")
        found: sched.ForOp = get_loop(schedule.editor, name)
        return found

    def block(self, block: Named) -> sched.BlockOp:
        schedule, name = self._home(_name(block, "a block"), "block")
        found: sched.BlockOp = get_block(schedule.editor, name)
        return found

    def loads(self, within: sched.BlockOp | sched.ForOp, buffer: Named) -> list[sched.LoadOp]:
        """Those of the buffer that has this name where the schedule is printed."""
        names, name = buffer_names(loops.kernel_of(within)), _name(buffer, "a buffer")
        loads = [load for block in loops.blocks_in(within) for load in block.loads()]
        if not (found := [load for load in loads if names[load.buffer] == name]):
            read = ", ".join(dict.fromkeys(names[load.buffer] for load in loads)) or "nothing"
            raise ScheduleError(f"`{self.name_of(within)}` does not read {name}", hint=f"it reads {read}")
        return found

    def _home(self, name: str, what: str) -> tuple[KernelSchedule, str]:
        kernel, _, name = name.rpartition("/")
        if kernel and kernel not in self.schedules:
            raise ScheduleError(
                f"there is no kernel @{kernel}", hint=f"there are {', '.join(self.schedules)}"
            )
        if kernel or len(self.schedules) == 1:
            return self.schedules[kernel or next(iter(self.schedules))], name
        parts = loops.loops_in if what == "loop" else loops.blocks_in
        names = [self.name_of(op) for schedule in self.schedules.values() for op in parts(schedule.kernel)]
        if len(found := [each for each in names if each.endswith(f"/{name}")]) != 1:
            problem = f"{len(found)} kernels have a" if found else "no kernel has a"
            raise ScheduleError(
                f"{problem} {what} `{name}`", hint=f"choose among {', '.join(found or names)}"
            )
        return self._home(found[0], what)


def _name(named: Named, what: str) -> str:
    if not isinstance(named, Tensor | str):
        raise CinnTypeError(f"expected the name of {what}, or a tensor of `lang`, but got {named!r}")
    return named if isinstance(named, str) else named.name
