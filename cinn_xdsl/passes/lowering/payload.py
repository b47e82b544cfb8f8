"""Builds the loops and temporary buffers of a kernel from a fusion's plan."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import Block, Operation

from cinn_xdsl.analysis.fusion.nesting import Nest, stages_in
from cinn_xdsl.analysis.fusion.plan import Plan
from cinn_xdsl.analysis.fusion.stages import Stage
from cinn_xdsl.dialects import hlir, loop, sched
from cinn_xdsl.dialects.attributes import ElementsAttr
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.passes.lowering.statements import StatementBuilder, Storage, stored_state


class PayloadBuilder:
    def __init__(self, fusion: hlir.FusionOp, plan: Plan, symbols: Iterable[str]) -> None:
        self.fusion, self.plan = fusion, plan
        self.variables, self.labels = Names(symbols), Names(())
        types = [hlir.type_of(value) for value in (*fusion.inputs, *fusion.outputs)]
        self.body = Block(arg_types=[loop.BufferType.of(type.dtype, type.shape) for type in types])
        self.storage: dict[Stage, Storage] = {}
        self.paths: dict[Stage, tuple[Nest, ...]] = {}
        self._find_paths(plan.tree, ())

    def build(self, name: str) -> sched.KernelOp:
        inputs = self.fusion.body.block.args
        for argument, hint in zip(
            self.body.args, [*(i.name_hint for i in inputs), *["out"] * len(self.fusion.outputs)]
        ):
            argument.name_hint = hint
        self.body.add_ops(self._level(self.plan.tree, {}))
        kernel = sched.KernelOp(name, self.body, len(inputs))
        kernel.location = self.fusion.location
        return kernel

    def _find_paths(self, nodes: Sequence[Nest | Stage], path: tuple[Nest, ...]) -> None:
        for node in nodes:
            if isinstance(node, Nest):
                self._find_paths(node.children, (*path, node))
            else:
                self.paths[node] = path

    def _level(self, nodes: Sequence[Nest | Stage], names: dict[str, str]) -> list[Operation]:
        """The ops for `nodes`. `names` has the loop that each of the plan's variables is here."""
        ops: list[Operation] = []
        for node in nodes:
            for stage in stages_in([node]):
                if stage.output is None and stage not in self.storage and self._read_outside(stage, node):
                    ops += self._allocate(stage, len(names))
            if isinstance(node, Nest):
                reduces = any(node.variable in stage.reduce for stage in stages_in([node]))
                op = sched.ForOp(
                    self.variables.fresh("r" if reduces else "i"), self.plan.extents[node.variable]
                )
                op.body.block.add_ops(self._level(node.children, {**names, node.variable: op.var}))
                ops.append(op)
            else:
                builder = StatementBuilder(node, self.body.args, len(self.fusion.inputs), self.storage, names)
                ops.append(builder.build(self.labels.fresh(_label(node))))
        return ops

    def _read_outside(self, stage: Stage, node: Nest | Stage) -> bool:
        return any(node not in self.paths[reader] for reader in stage.readers)

    def _allocate(self, stage: Stage, depth: int) -> list[sched.AllocOp]:
        axes = [nest.variable for nest in self.paths[stage][depth:] if nest.variable in stage.spatial]
        shape = [self.plan.extents[axis] for axis in axes]
        allocs = [
            sched.AllocOp(
                loop.BufferType.of(dtype, shape), None if init is None else ElementsAttr.of(init, dtype)
            )
            for dtype, init in stored_state(stage)
        ]
        for alloc in allocs:
            alloc.result.name_hint = _label(stage)
        self.storage[stage] = Storage([alloc.result for alloc in allocs], axes)
        return allocs


def _label(stage: Stage) -> str:
    if stage.output is not None or stage.instance.op is None:
        return f"output{stage.output}"
    return stage.instance.op.name.removeprefix("hlir.").removeprefix("reduce_")
