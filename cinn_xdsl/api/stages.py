"""A program's module at each stage."""

from __future__ import annotations

import threading
from collections.abc import Hashable

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.tuning import TunedScripts, records_version
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.module import stage_of
from cinn_xdsl.frontends.custom import registry
from cinn_xdsl.passes.joining import by_stage
from cinn_xdsl.passes.pipelines import run_pipeline, stages_between


class Stages:
    """A stage is made again when someone asks for it, which spares every compile their copies.

    A user's pass may not do the same twice, so it runs once, and the stage that it leaves is kept.
    """

    def __init__(self, given: ModuleOp, options: CompileOptions) -> None:
        self._given = given
        self.tuned, self._registered = TunedScripts(options), registry.snapshot()
        self._passes = by_stage(options.passes, given) if options.passes else {}
        self._kept: dict[str, ModuleOp] = {}
        self._keeping = threading.RLock()

    def at(self, stage: str) -> ModuleOp:
        return self._advanced(self.settled(stage), stage, with_passes=False)

    def settled(self, stage: str = "loop") -> ModuleOp:
        """The module after the last of the user's passes up to `stage`. It must not be changed."""
        latest, start = self._given, stage_of(self._given)
        for passed in (start, *stages_between(start, stage)):
            if passed in self._passes:
                with self._keeping:
                    if passed not in self._kept:
                        self._kept[passed] = self._advanced(latest, passed, with_passes=True)
                latest = self._kept[passed]
        return latest

    def surroundings(self, module: ModuleOp) -> Hashable:
        """What else the pipeline reads as it lowers `module`: tuning records and registered kernels."""
        # A registered kernel may call any other.
        has_calls = any(isinstance(op, hlir.CustomCallOp) for op in module.walk())
        return records_version(), frozenset(self._registered.items() if has_calls else ())

    def for_reference(self) -> ModuleOp:
        """What the reference evaluator runs. It lowers nothing, so it never reaches sched or loop."""
        stages = [stage for stage in ("hlir", "fused") if stage in self._passes]
        return self.at(stages[-1]) if stages else self._given

    def _advanced(self, module: ModuleOp, stage: str, with_passes: bool) -> ModuleOp:
        module = module.clone()
        passes = {stage: self._passes[stage]} if with_passes else None
        with registry.using(self._registered):
            run_pipeline(module, until=stage, write_scripts=self.tuned, passes=passes)
        return module
