"""A program's module at each stage."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.api import explanations
from cinn_xdsl.api.building import source_of
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.reports import Table
from cinn_xdsl.api.tuning import TunedScripts
from cinn_xdsl.base import forks
from cinn_xdsl.base.launches import Launch
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.module import STAGES, stage_of
from cinn_xdsl.frontends.custom import registry
from cinn_xdsl.passes.joining import by_stage
from cinn_xdsl.passes.pipelines import run_pipeline, stages_between


class Stages:
    """A stage is made again when someone asks for it, which spares every compile their copies.

    A user's pass may not do the same twice, so it runs once, and the stage that it leaves is kept. A saved
    program brings such stages with it, as `later`.
    """

    def __init__(self, given: ModuleOp, options: CompileOptions, later: Sequence[ModuleOp] = ()) -> None:
        self.given, self._options = given, options
        self.tuned, self._registered = TunedScripts(options), registry.snapshot()
        self._passes = by_stage(options.passes, given) if options.passes else {}
        self._kept = {stage_of(module): module for module in later}
        self._keeping = forks.renewed(threading.RLock())

    def at(self, stage: str) -> ModuleOp:
        return self._advanced(self.settled(stage), stage, with_passes=False)

    def settled(self, stage: str = "loop") -> ModuleOp:
        """The module after the last of the user's passes up to `stage`. It must not be changed."""
        latest, start = self.given, stage_of(self.given)
        for passed in (start, *stages_between(start, stage)):
            if passed in self._passes:
                with self._keeping:
                    if passed not in self._kept:
                        self._kept[passed] = self._advanced(latest, passed, with_passes=True)
            latest = self._kept.get(passed, latest)
        return latest

    def has_custom_calls(self) -> bool:
        return any(isinstance(op, hlir.CustomCallOp) for op in self.settled().walk())

    def for_reference(self) -> ModuleOp:
        """What the reference evaluator runs. It lowers nothing, so it never reaches sched or loop."""
        stages = [stage for stage in ("hlir", "fused") if stage in self._passes or stage in self._kept]
        return self.at(stages[-1]) if stages else self.given

    def to_store(self, *, has_code: bool) -> tuple[list[ModuleOp], ModuleOp | None]:
        """The stages that another process needs to compile it, and the `sched` stage if only tuning made it.

        With the code go the registered kernels too.
        """
        modules = [self.given, *(self._kept[stage] for stage in STAGES if stage in self._kept)]
        if not has_code or stage_of(modules[-1]) in ("sched", "loop"):
            return modules, None
        if self.has_custom_calls():
            return [*modules, self.at("sched")], None
        if not self.tuned.may_add:
            return modules, None
        scheduled = self.at("sched")
        return modules, scheduled if self.tuned.may_add else None

    def source(self) -> str:
        return source_of(self.at("loop"), self._options)

    def explain(self, launches: Sequence[Launch]) -> Table:
        fused = self.at("fused") if stage_of(self.given) in ("hlir", "fused") else None
        return explanations.explanation(launches, fused)

    def _advanced(self, module: ModuleOp, stage: str, with_passes: bool) -> ModuleOp:
        module = module.clone()
        passes = {stage: self._passes[stage]} if with_passes else None
        with registry.using(self._registered):
            run_pipeline(module, until=stage, write_scripts=self.tuned, passes=passes)
        return module
