"""A program's module at each stage."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.tuning import TunedScripts
from cinn_xdsl.passes.pipelines import run_pipeline


class Stages:
    """A stage is made again when someone asks for it, which spares every compile their copies."""

    def __init__(self, given: ModuleOp, options: CompileOptions) -> None:
        self._given, self._options = given, options
        self._tuned = TunedScripts(options)

    def at(self, stage: str) -> ModuleOp:
        module = self._given.clone()
        run_pipeline(module, until=stage, write_scripts=self._tuned)
        return module

    def for_reference(self) -> ModuleOp:
        """What the reference evaluator runs."""
        return self._given
