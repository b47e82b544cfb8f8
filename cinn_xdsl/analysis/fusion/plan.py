"""A group of ops as a tree of loops, and what running it would cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from xdsl.ir import SSAValue

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.analysis.fusion.contractions import is_tiled, plain_tree
from cinn_xdsl.analysis.fusion.instances import Instances
from cinn_xdsl.analysis.fusion.nesting import NEGLIGIBLE, Nest, Nester, stages_in
from cinn_xdsl.analysis.fusion.stages import Stage, cost_of, find_stages
from cinn_xdsl.base.forks import cached_property
from cinn_xdsl.dialects import hlir

# Costs are in bytes moved from memory. An instruction handles about ten bytes in the time that one moves.
_BYTES_PER_INSTRUCTION = 10
_LAUNCH_COST = 4096


class Plan:
    """Raises `Unfusable` if `members`, in their order, cannot compute `outputs` as one kernel."""

    def __init__(self, members: Sequence[hlir.TensorOp], outputs: Sequence[SSAValue]) -> None:
        self.instances = Instances(members, outputs)
        self.extents = self.instances.variables.extents
        self.stages = find_stages(self.instances)
        self.nester = Nester(self.stages, self.extents)
        self.tiled = next(filter(is_tiled, members), None)
        plain = plain_tree(self.instances, self.stages) if self.tiled else None
        self.is_plain = plain is not None
        """Whether it has the loops that the register tiles of `tiled` need."""
        self.tree = plain or self.nester.arrange(self.stages)

    @cached_property
    def cost(self) -> float:
        return _LAUNCH_COST + sum(self.work([node]) for node in self.tree)

    @property
    def passes(self) -> int:
        """How many loop nests run over the bulk of the data."""
        return len(self.heavy(self.tree))

    def heavy(self, nodes: Sequence[Nest | Stage]) -> list[Nest]:
        """The nests among `nodes` whose work is not negligible beside the others'."""
        works = {node: self.work([node]) for node in nodes if isinstance(node, Nest)}
        least = max(works.values(), default=0) * NEGLIGIBLE
        return [node for node, work in works.items() if work >= least]

    def work(self, nodes: Iterable[Nest | Stage]) -> float:
        """The cost of one pass that runs `nodes`, over all the iterations of the loops around them."""
        stages = list(stages_in(nodes))
        arithmetic = sum(
            self.nester.points(stage.variables) * cost_of(instance.op) * _element_bytes(instance.value)
            for stage in stages
            for instance in stage.body
        )
        return self.traffic(stages) + arithmetic / _BYTES_PER_INSTRUCTION

    def traffic(self, stages: Sequence[Stage]) -> int:
        """The bytes that `stages` exchange with memory and with other stages."""
        points: dict[SSAValue, int] = defaultdict(int)
        inside = set(stages)
        for stage in stages:
            for instance in stage.body:
                if instance.op is None:
                    points[instance.value] += self.nester.points(stage.variables)
        crossing = {stage for stage in stages if stage.output is not None or not inside >= set(stage.readers)}
        crossing |= {read for stage in stages for read in stage.reads if read not in inside}
        loaded = (
            min(count, estimate(hlir.type_of(v).size)) * _element_bytes(v) for v, count in points.items()
        )
        return sum(loaded) + sum(
            self.nester.points(s.spatial) * _element_bytes(s.instance.value) for s in crossing
        )


def _element_bytes(value: SSAValue) -> int:
    return hlir.type_of(value).dtype.bytes
