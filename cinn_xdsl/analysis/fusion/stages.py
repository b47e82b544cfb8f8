"""Which instances become statements of the kernel. The rest are computed inside those statements."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from cinn_xdsl.analysis.fusion.instances import Instance, Instances, Unfusable
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.forks import cached_property
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir.views import Window

# From this many instructions on, a value is kept rather than computed again at each point it is broadcast to.
WORTH_KEEPING = 6


@dataclass(eq=False)
class Stage:
    """A statement: it stores an output, reduces, or keeps a value for other statements."""

    instance: Instance
    spatial: frozenset[str]
    reduce: frozenset[str] = frozenset()
    output: int | None = None
    window: Window | None = None
    """The part of the output that it stores, if not all."""
    body: list[Instance] = field(default_factory=list)
    """What it loads from the group's inputs, and computes."""
    reads: list[Stage] = field(default_factory=list)
    readers: list[Stage] = field(default_factory=list)

    @cached_property
    def variables(self) -> frozenset[str]:
        return self.spatial | self.reduce

    @property
    def is_reduction(self) -> bool:
        return self.output is None and isinstance(self.instance.op, hlir.FoldOp)

    @property
    def is_temporary(self) -> bool:
        return self.output is None and not self.is_reduction


def cost_of(op: hlir.TensorOp | None) -> int:
    """Roughly, the instructions that an op takes for each element."""
    if isinstance(op, hlir.ElementwiseOp):
        return op.COST
    if isinstance(op, hlir.ConcatOp | hlir.PadOp | hlir.UpdateSliceOp):
        return len(op.operands)
    return 8 if isinstance(op, hlir.GatherOp) else int(isinstance(op, hlir.FoldOp))


def find_stages(instances: Instances) -> list[Stage]:
    """The statements, each after those that it reads."""
    variables = instances.variables
    gathered = {instance.gathered for instance in instances.ordered} - {None}
    costs = _costs_since_reduction(instances)
    reductions = Counter(
        instance.op for instance in instances.ordered if isinstance(instance.op, hlir.FoldOp)
    )

    stores: dict[Instance, list[Stage]] = {}
    for position, instance in instances.outputs.items():
        window = instances.patches[position].window if position in instances.patches else None
        store = Stage(instance, frozenset(variables.among(instance.index)), output=position, window=window)
        stores.setdefault(instance, []).append(store)
    users: dict[Instance, dict[Stage, None]] = {instance: {} for instance in instances.ordered}
    stages: list[Stage] = []
    for instance in reversed(instances.ordered):
        stages += reversed(stores.get(instance, []))
        owners = {**users[instance], **dict.fromkeys(stores.get(instance, []))}
        spatial = frozenset(variables.among(instance.index))
        movable = not instance.guard and not any(position.symbols & gathered for position in instance.index)
        if isinstance(instance.op, hlir.FoldOp):
            # A call on extents alone, as in `max(0, m - 1) * i + j`, is only a stride.
            calls = (Expr.of(call) for position in instance.index for call in position.calls())
            if reductions[instance.op] > 1 or not movable or variables.among(calls):
                raise Unfusable(f"{instance.op.name} would be computed again wherever its result is read")
            keep = True
        else:
            broadcast = costs[instance] >= WORTH_KEEPING and any(
                spatial < owner.variables for owner in owners
            )
            keep = movable and cost_of(instance.op) > 0 and (len(owners) > 1 or broadcast)
        if keep:
            stage = Stage(
                instance, spatial, frozenset(variables.among(instance.reduced)), readers=list(owners)
            )
            for owner in owners:
                owner.reads.append(stage)
            stages.append(stage)
            owners = {stage: None}
        for owner in owners:
            owner.body.append(instance)
        for operand in instance.operands:
            users[operand].update(owners)
    return stages[::-1]


def _costs_since_reduction(instances: Instances) -> dict[Instance, int]:
    costs: dict[Instance, int] = {}
    for instance in instances.ordered:
        inherited = 0 if isinstance(instance.op, hlir.FoldOp) else sum(costs[o] for o in instance.operands)
        costs[instance] = min(cost_of(instance.op) + inherited, WORTH_KEEPING)
    return costs
