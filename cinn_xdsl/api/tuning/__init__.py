"""Gives kernels the scripts that tuning has found."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.api.options import CompileOptions


class TunedScripts:
    """Runs just before `sched-auto`. Each later run adds the same scripts as the first."""

    def __init__(self, options: CompileOptions) -> None:
        self._options = options

    def __call__(self, module: ModuleOp) -> None:
        pass
